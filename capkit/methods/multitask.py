"""DETACH's rivals that share one feature vector between DR and DME (Che et al. 2022, Table 1)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit import objectives
from capkit.methods.base import Method, Setup, Tensors, require_at_least, require_both_tasks
from capkit.methods.heads import Heads, dense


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
        require_at_least(0, ranking_weight=ranking_weight)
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
        chances = outputs["dr"].softmax(1)
        expected = (chances * torch.arange(chances.shape[1], device=chances.device)).sum(1)
        return terms | {"ranking": objectives.ranking_loss(expected, grades["dr"])}

    def total(self, terms: Tensors) -> Tensor:
        return terms["ce_dr"] + terms["ce_dme"] + self.ranking_weight * terms["ranking"]
