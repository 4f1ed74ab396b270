"""DETACH, the dual-stream disentangled architecture, under DAW (Che et al. 2022, Fig. 2).

              ┌─ DR encoder ── f_dr ───┐    [f_dr, detach(f_dme)] ─ linear ─ DR logits
    photograph┤                        ├──
              └─ DME encoder ─ f_dme ──┘    [detach(f_dr), f_dme] ─ linear ─ DME logits

Each classifier reads both streams, and trains only its own.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from capkit.method import Method, Setup, Tensors, check_shape, setup_of, width_of
from capkit.objectives import daw_loss, gamma_schedule

Loss = tuple[str, Callable[[Tensor, Tensor], Tensor]]  # a name, and a function of logits and grades


class Curriculum(Method):
    """DAW on each task's logits, with γ falling in a straight line; or another `loss`."""

    def __init__(
        self,
        setup: Setup,
        gamma_start: float,
        gamma_end: float,
        gamma_fraction: float,
        loss: Loss | None,
    ) -> None:
        super().__init__(setup)
        if min(gamma_start, gamma_end) < 0 or not 0 <= gamma_fraction <= 1:
            raise ValueError("γ must not be negative, and gamma_fraction must be from 0 to 1.")
        self.gammas, self.gamma_fraction = (gamma_start, gamma_end), gamma_fraction
        self.loss, self.criterion = loss or ("daw", self.daw)
        # The other losses weight no image by confidence, which is γ = 0.
        self.gamma = 0.0 if loss else gamma_start

    def daw(self, logits: Tensor, grades: Tensor) -> Tensor:
        return daw_loss(logits, grades, self.gamma)  # Eq. 2

    def start_epoch(self, epoch: int, training_outputs: Callable[[], Tensors]) -> None:
        if self.loss == "daw":
            falling = max(1, round(self.gamma_fraction * self.setup.epochs))
            self.gamma = gamma_schedule(epoch, *self.gammas, falling)

    def losses(self, outputs: Tensors, grades: Tensors, inputs: Tensor) -> Tensors:
        return {
            f"{self.loss}_{task}": self.criterion(outputs[task], grades[task])
            for task in self.setup.tasks
        }

    def monitors(self, outputs: Tensors, grades: Tensors) -> Mapping[str, Tensor | float]:
        return {"gamma": self.gamma} if self.loss == "daw" else {}


class Detach(Curriculum):
    """DETACH around your encoders, one for each task, under DAW. `fit` trains it.

    Parameters
    ----------
    encoders : dict of nn.Module
        For each of two or more tasks, a module of its own from a batch of inputs to vectors
        (n, width). The paper's are two ResNet-50s.
    num_grades : dict of int
        For each task. Its grades run from 0 to one less than this.
    input_shape : tuple of int
        Of one input, such as (3, 64, 64) or (20,).
    gamma_start, gamma_end, gamma_fraction : float
        γ falls from the first to the second over this share of the run.
    loss : (str, callable), optional
        Another loss than DAW, with its name for the history, as in `("ce", nn.CrossEntropyLoss())`.

    Attributes
    ----------
    gamma : float
        The present γ.

    Examples
    --------
    >>> import torch, capkit
    >>> grades = {"dr": torch.arange(60) % 5, "dme": torch.arange(60) % 3}
    >>> inputs = torch.randn(60, 20) + grades["dr"][:, None]
    >>> encoders = {task: torch.nn.Linear(20, 16) for task in grades}
    >>> model = capkit.Detach(encoders, num_grades={"dr": 5, "dme": 3}, input_shape=(20,))
    >>> history = capkit.fit(model, [(inputs, grades)], epochs=5)
    >>> model.gamma, model.predict_proba(inputs)["dme"].shape
    (0.15, torch.Size([60, 3]))
    """

    paper_settings: Mapping[str, Any] = dict(epochs=500, keep="last")

    def __init__(
        self,
        encoders: Mapping[str, nn.Module],
        *,
        num_grades: Mapping[str, int],
        input_shape: Sequence[int],
        gamma_start: float = 1.0,
        gamma_end: float = 0.15,
        gamma_fraction: float = 0.8,
        loss: Loss | None = None,
    ) -> None:
        are_dicts = isinstance(encoders, Mapping | nn.ModuleDict) and isinstance(
            num_grades, Mapping
        )
        if not are_dicts or len(encoders) < 2 or set(encoders) != set(num_grades):
            raise ValueError("encoders and num_grades must be dicts of the same two or more tasks.")
        if len({id(encoder) for encoder in encoders.values()}) < len(encoders):
            raise ValueError("Each task needs an encoder of its own, or nothing is detached.")
        setup = setup_of(num_grades, input_shape)
        super().__init__(setup, gamma_start, gamma_end, gamma_fraction, loss)
        self.encoders = nn.ModuleDict(encoders)
        width = sum(width_of(encoder, input_shape) for encoder in encoders.values())
        self.classifiers = nn.ModuleDict(
            {task: nn.Linear(width, count) for task, count in num_grades.items()}
        )

    def forward(self, inputs: Tensor) -> Tensors:
        check_shape("inputs", inputs, self.setup.input_shape)
        features = {task: encoder(inputs) for task, encoder in self.encoders.items()}
        outputs = {f"latent_{task}": vector for task, vector in features.items()}
        for task in self.setup.tasks:
            both = [f if source == task else f.detach() for source, f in features.items()]
            outputs |= self.read(task, torch.cat(both, dim=1))
        return outputs

    def read(self, task: str, both: Tensor) -> Tensors:
        return {task: self.classifiers[task](both)}
