"""DETACH's rivals that share one encoder between DR and DME (Che et al. 2022, Table 1)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit import objectives
from capkit.method import Method, Setup, Tensors
from capkit.zoo.baselines import Heads, dense
from capkit.zoo.classifiers import require_both_tasks
from capkit.zoo.encoders import Encoder

AUXILIARY_WEIGHT = 0.25


class MultiTaskNet(Heads):
    """Chen et al. 2019: a shared layer of 1024, then layers of 256 and 128 for each task."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(
            setup,
            lambda _, grades: dense(1024, 256, 128, dropout=0.5).append(nn.Linear(128, grades)),
        )
        self.shared = dense(self.encoder.width, 1024, dropout=0.5)

    def features(self, inputs: Tensor) -> Tensor:
        return self.shared(self.encoder(inputs))


class MtmrNet(Method):
    """Liu et al. 2019: DR reads the layer that grades DME, and pairs are ranked by expected DR."""

    def __init__(self, setup: Setup, *, ranking_weight: float = 1.0) -> None:
        super().__init__(setup)
        require_both_tasks(setup, "MTMR-net")
        self.ranking_weight, self.encoder = ranking_weight, setup.encoder()
        self.attributes = dense(self.encoder.width, 256)
        self.dme = nn.Linear(256, setup.tasks["dme"])
        self.dr = nn.Linear(self.encoder.width + 256, setup.tasks["dr"])

    def forward(self, inputs: Tensor) -> Tensors:
        features = self.encoder(inputs)
        attributes = self.attributes(features)
        dr = self.dr(torch.cat([features, attributes], dim=1))
        return {"latent": features, "dr": dr, "dme": self.dme(attributes)}

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        terms = {f"ce_{t}": functional.cross_entropy(outputs[t], grades[t]) for t in grades}
        probabilities = outputs["dr"].softmax(1)
        scale = torch.arange(probabilities.shape[1], device=probabilities.device)
        expected = (probabilities * scale).sum(1)
        return terms | {"ranking": objectives.ranking_loss(expected, grades["dr"])}

    def total(self, terms: Tensors) -> Tensor:
        return terms["ce_dr"] + terms["ce_dme"] + self.ranking_weight * terms["ranking"]


class Cbam(nn.Module):
    """Woo et al. 2018: weigh the channels, and then the places, by their means and maxima."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.by_channel, self.by_place = _squeezed(channels), nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, maps: Tensor) -> Tensor:
        channels = self.by_channel(maps.mean((2, 3))) + self.by_channel(maps.amax((2, 3)))
        maps = maps * channels.sigmoid()[..., None, None]
        return maps * self.by_place(torch.stack([maps.mean(1), maps.amax(1)], dim=1)).sigmoid()


class CaNet(Method):
    """Li et al. 2019: each task attends in its own way, then adds the other's gated vector."""

    needs_maps = True
    encoder: Encoder

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        require_both_tasks(setup, "CANet")
        self.encoder, tasks = setup.encoder(), setup.tasks  # type: ignore[assignment]
        self.attend = nn.ModuleDict({task: Cbam(self.encoder.channels) for task in tasks})
        self.project = nn.ModuleDict({task: dense(self.encoder.width, 1024) for task in tasks})
        self.lend = nn.ModuleDict({task: _squeezed(1024) for task in tasks})
        self.auxiliary = nn.ModuleDict({task: nn.Linear(1024, n) for task, n in tasks.items()})
        self.classifiers = nn.ModuleDict({task: nn.Linear(1024, n) for task, n in tasks.items()})

    def forward(self, inputs: Tensor) -> Tensors:
        *earlier, last = self.encoder.feature_maps(inputs)
        # Pooled as one batch, so that the encoder's batch norm keeps one set of statistics.
        attended = torch.cat([attend(last) for attend in self.attend.values()])
        pooled = self.encoder.from_maps([*(torch.cat([m, m]) for m in earlier), attended]).chunk(2)
        own = {t: self.project[t](vector) for t, vector in zip(self.attend, pooled, strict=True)}
        outputs = {}
        for task, other in zip(own, reversed(own), strict=True):
            mixed = own[task] + own[other] * self.lend[other](own[other]).sigmoid()
            outputs[task], outputs[f"latent_{task}"] = self.classifiers[task](mixed), mixed
            outputs[f"auxiliary_{task}"] = self.auxiliary[task](own[task])
        return outputs

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        terms = {}
        for task, y in grades.items():
            terms[f"ce_{task}"] = functional.cross_entropy(outputs[task], y)
            terms[f"auxiliary_{task}"] = functional.cross_entropy(outputs[f"auxiliary_{task}"], y)
        return terms

    def total(self, terms: Tensors) -> Tensor:
        weighted = [
            terms[f"ce_{task}"] + AUXILIARY_WEIGHT * terms[f"auxiliary_{task}"]
            for task in self.setup.tasks
        ]
        return torch.stack(weighted).sum()


def _squeezed(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width // 16), nn.ReLU(), nn.Linear(width // 16, width))
