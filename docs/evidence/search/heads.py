"""What the search trained and the library lacks: ensembles, and poolings that learn."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel
from views import View, network

from capkit.method import Method, Setup, Tensors
from capkit.zoo.encoders import Neck
from capkit.zoo.recipes import RECIPES


class Committee(Method):
    """Recipes trained side by side, whose log-probabilities are averaged.

    `members` names them, joined by "+". With `keep="last"` validation chooses no epoch; with
    "average" the weights at the ends of the last half of the epochs are averaged too.
    """

    def __init__(self, setup: Setup, *, members: str = "corn", keep: str = "best") -> None:
        super().__init__(setup)
        recipes = [RECIPES[name] for name in members.split("+")]
        self.members = nn.ModuleList(one.method(setup, **one.settings) for one in recipes)
        self.keep, self.averaged = keep, AveragedModel(self.members).requires_grad_(False)

    def forward(self, inputs: Tensor) -> Tensors:
        average = self.keep == "average" and not self.training
        members = self.averaged.module if average else self.members
        answers = [member(inputs) for member in members]
        own = {f"{at} {key}": value for at, one in enumerate(answers) for key, value in one.items()}
        return own | {
            task: torch.stack([one[task].log_softmax(1) for one in answers]).mean(0)
            for task in self.setup.tasks
        }

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        terms = {}
        for at, member in enumerate(self.members):
            mine = {k.split(" ")[1]: v for k, v in outputs.items() if k.startswith(f"{at} ")}
            terms[f"member {at}"] = member.total(member.losses(mine, grades, inputs))
        return terms

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        self.warming_up = self.keep != "best" and epoch < self.setup.epochs - 1
        if self.keep == "average" and epoch >= self.setup.epochs // 2:
            self.averaged.update_parameters(self.members)


@dataclass(frozen=True)
class Learned:
    """What to build a `Detectors` from."""

    detectors: int = 32
    dropout: float = 0.2


class Detectors(nn.Module):
    """Linear detectors that look at each place, pooled by their mean and their maximum."""

    def __init__(self, channels: int, design: Learned) -> None:
        super().__init__()
        self.width = 2 * design.detectors
        self.detectors = nn.Linear(channels, design.detectors)
        self.standardise = nn.Sequential(nn.BatchNorm1d(self.width), nn.Dropout(design.dropout))

    def forward(self, cells: Tensor) -> Tensor:
        answers = self.detectors(cells)
        return self.standardise(torch.cat([answers.relu().mean(1), answers.amax(1)], dim=1))


@dataclass(frozen=True)
class LastBlock:
    """DINOv2's last block is tuned too, on what the fixed blocks before it gave."""

    pace: float = 0.1  # its learning rate, as a share of the head's


class Tuned(nn.Module):
    def __init__(self, view: View, design: LastBlock) -> None:
        super().__init__()
        whole = network(view.encoder, view.size // view.tiles)
        self.block = nn.Sequential(deepcopy(whole.blocks[-1]), deepcopy(whole.norm))
        self.block.requires_grad_(False)
        self.changes = nn.ParameterList(torch.zeros_like(p) for p in self.block.parameters())
        self.pace, self.neck = design.pace, Neck(2 * whole.num_features)
        self.standardise, self.width = nn.BatchNorm1d(2 * whole.num_features), self.neck.width

    def forward(self, tokens: Tensor) -> Tensor:
        # Adam's steps do not depend on scale, so scaling the change scales the learning rate.
        pairs = zip(self.block.named_parameters(), self.changes, strict=True)
        weights = {name: given + self.pace * change for (name, given), change in pairs}
        cells = torch.func.functional_call(self.block, weights, tokens)[:, 1:]
        return self.neck(self.standardise(torch.cat([cells.mean(1), cells.amax(1)], dim=1)))
