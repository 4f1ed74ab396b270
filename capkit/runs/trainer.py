"""The kit's loop on a run's examples, with several processes, and care for float16's overflows."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capkit.loop import Loader, Record, Trainer
from capkit.method import Method, Tensors
from capkit.runs.hardware import HALF, Hardware
from capkit.runs.inputs import Inputs, rows_of
from capkit.runs.settings import Settings
from capkit.schedule import History
from capkit.zoo.encoders import place

MOST_OVERFLOWS = 3  # in float16, this many batches in a row are no accident

Batch = tuple[Tensor, Tensors]  # this process's share of the inputs, and the whole batch's grades


@dataclass(frozen=True)
class Examples:
    """All that the loop sees of the data. `train` and `validation` are row numbers."""

    inputs: Inputs
    grades: Tensors
    train: Tensor
    validation: Tensor

    def steps(self, batch_size: int) -> int:
        """In one epoch. Batches are of nearly equal size, so that none is a single image."""
        return min(math.ceil(len(self.train) / batch_size), len(self.train) // 2)

    def batch(self, rows: Tensor, hardware: Hardware, augmentation: str = "none") -> Batch:
        grades = {task: rows_of(truth, rows) for task, truth in self.grades.items()}
        return self.inputs.batch(hardware.share(rows), augmentation), grades


@dataclass
class InOrder:
    """A loader of these rows as they are."""

    examples: Examples
    hardware: Hardware
    rows: Tensor

    def __iter__(self) -> Iterator[Batch]:
        size = self.examples.inputs.evaluation_batch * self.hardware.processes
        for rows in self.rows.split(size):
            yield self.examples.batch(rows, self.hardware)


@dataclass
class Shuffled:
    """The training loader. With a seed for each epoch, a resumed run is as an unbroken one."""

    examples: Examples
    hardware: Hardware
    seed: int
    on_step: Callable[[], object]

    def set_epoch(self, epoch: int) -> None:
        sequence = np.random.SeedSequence([self.seed, epoch])
        self.seeds = sequence.generate_state(self.hardware.processes).tolist()
        torch.manual_seed(self.seeds[0])

    def __len__(self) -> int:
        return self.examples.steps(self.hardware.settings.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        shuffled = self.examples.train[torch.randperm(len(self.examples.train))]
        if self.hardware.rank > 0:  # processes share one order, but each has its own augmentation
            torch.manual_seed(self.seeds[self.hardware.rank])
        for rows in shuffled.tensor_split(len(self)):
            yield self.examples.batch(rows, self.hardware, self.hardware.settings.augment)
            self.on_step()


class RunTrainer(Trainer):
    """A method on its device."""

    settings: Settings

    def __init__(self, method: Method, settings: Settings, hardware: Hardware) -> None:
        self.hardware, network = hardware, hardware.wrap(place(method, hardware.device))
        super().__init__(method, settings, HALF.get(hardware.precision))
        self.network = network
        self._overflows = 0

    def fit_examples(
        self,
        examples: Examples,
        seed: int,
        history: Sequence[dict[str, Any]] = (),
        on_epoch: Callable[[History], object] | None = None,
        on_step: Callable[[], object] = lambda: None,
    ) -> History:
        loader = Shuffled(examples, self.hardware, seed, on_step)
        validation = InOrder(examples, self.hardware, examples.validation)
        unaugmented = InOrder(examples, self.hardware, examples.train)
        return self.fit(loader, validation, history, on_epoch, unaugmented)

    def step(self, inputs: Tensor, grades: Tensors, lr: float) -> Record:
        """In float16, try again until the scaler has found its scale, or leave the batch out."""
        if not self.scaler.is_enabled():
            return super().step(inputs, grades, lr)
        buffers = {name: value.clone() for name, value in self.method.named_buffers()}
        while True:
            scale = self.scaler.get_scale()
            record = super().step(inputs, grades, lr)
            if self.scaler.get_scale() >= scale:
                self._overflows = 0
                return record | {"overflowed": 0.0}
            # The scaler skipped the update and halved its scale, but batch statistics have moved.
            for name, value in self.method.named_buffers():
                value.detach().copy_(buffers[name])
            if scale <= 1 or not math.isfinite(record["loss"]):  # so no scale would do
                self.scaler.update(max(scale, 1.0))
                self._overflows += 1
                if self._overflows >= MOST_OVERFLOWS:
                    raise self.diverged(f"The loss or gradient of {MOST_OVERFLOWS} batches")
                return {"overflowed": 1.0}

    def batches(self, loader: Loader) -> Iterator[Batch]:
        """These need no checks. The loss needs every process's inputs, to reconstruct them."""
        for mine, grades in loader:
            yield self.hardware.join(mine, len(next(iter(grades.values())))), grades

    def forward(self, inputs: Tensor) -> Tensors:
        """Each process runs the network on its share, and gets every process's outputs."""
        outputs = super().forward(self.hardware.share(inputs))
        return {name: self.hardware.join(mine, len(inputs)) for name, mine in outputs.items()}

    def outputs(self, loader: Loader) -> tuple[Tensors, Tensors]:
        self.hardware.agree_on_buffers(self.method)
        return super().outputs(loader)

    def diverged(self, what: str, advice: str = "") -> FloatingPointError:
        wider = "" if self.hardware.precision == "fp32" else ", or precision='fp32'"
        return super().diverged(what, f"Try a lower lr{wider}, in a new folder if you gave one.")
