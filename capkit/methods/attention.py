"""Baselines that attend to an encoder's last feature map, and so train end to end only."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit.methods.base import Method, Setup, Tensors, require_both_tasks
from capkit.methods.encoders import Encoder
from capkit.methods.heads import Heads, dense

AUXILIARY_WEIGHT = 0.25


class Gcg(Heads):
    """Guided context gating (Cherukuri et al. 2024), then dense layers of 512 and 256."""

    needs_maps = True
    encoder: Encoder

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, lambda width, n: dense(width, 512, 256).append(nn.Linear(256, n)))
        channels = self.encoder.channels
        narrow = channels // 8
        self.where = nn.Conv2d(channels, 1, 1, bias=False)
        self.bottleneck = nn.Sequential(
            nn.Linear(channels, narrow),
            nn.LayerNorm(narrow),
            nn.ReLU(),
            nn.Linear(narrow, channels),
        )
        # One convolution over both maps is the sum of one over each: an additive gate.
        self.gate = nn.Sequential(
            nn.Conv2d(2 * channels, narrow, 1), nn.ReLU(), nn.Conv2d(narrow, 1, 1), nn.Sigmoid()
        )

    def features(self, inputs: Tensor) -> Tensor:
        *earlier, last = self.encoder.feature_maps(inputs)
        context = (last.flatten(2) * self.where(last).flatten(2).softmax(2)).sum(2)
        guide = last + self.bottleneck(context)[..., None, None]
        return self.encoder.from_maps([*earlier, last * self.gate(torch.cat([guide, last], dim=1))])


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
