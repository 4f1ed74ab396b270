"""The one training loop. It knows a method only through `capkit.Method`, and writes no file."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from capkit.evaluation.scores import weighted_scores
from capkit.method import Method, Tensors
from capkit.runs.config import Settings
from capkit.runs.hardware import Hardware
from capkit.runs.inputs import Inputs, rows_of
from capkit.zoo.encoders import place

RISE = 0.15  # the share of a one-cycle run in which the learning rate climbs
PLATEAU_FACTOR = 0.2  # CAP-WAE §4.2
MOST_OVERFLOWS = 3  # in float16, this many batches in a row are no accident

Record = dict[str, Tensor | float]  # one step's loss terms and monitors
History = list[dict[str, Any]]  # a row for each epoch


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


class Trainer:
    """A method on its device, with its optimiser."""

    def __init__(self, method: Method, settings: Settings, hardware: Hardware) -> None:
        self.method, self.settings, self.hardware = method, settings, hardware
        place(method, hardware.device)
        self.network = hardware.wrap(method)
        self.parameters = [p for p in method.parameters() if p.requires_grad]
        # Biases, normalisation gains and learned loss weights are not decayed.
        decayed = [p for p in self.parameters if p.ndim > 1]
        others = [p for p in self.parameters if p.ndim <= 1]
        groups: list[dict] = [{"params": decayed}, {"params": others, "weight_decay": 0.0}]
        self.optimiser = torch.optim.AdamW(
            groups,
            lr=settings.lr,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        # float16's gradients underflow unless the loss is scaled up. Otherwise this does nothing.
        self.scaler = torch.amp.GradScaler(
            hardware.device.type, enabled=hardware.precision == "fp16"
        )
        self._overflows = 0

    def fit(
        self,
        examples: Examples,
        seed: int,
        history: Sequence[dict[str, Any]] = (),
        on_step: Callable[[], object] = lambda: None,
    ) -> Iterator[History]:
        """Train from where `history` ends to the last epoch, and yield the history after each."""
        method, settings, hardware, history = self.method, self.settings, self.hardware, [*history]
        steps = examples.steps(settings.batch_size)
        for epoch in range(len(history), settings.epochs):
            started = time.perf_counter()
            # A seed for each epoch makes a resumed run the same as an unbroken one.
            seeds = np.random.SeedSequence([seed, epoch]).generate_state(hardware.processes)
            torch.manual_seed(int(seeds[0]))
            method.start_epoch(epoch, lambda: self.outputs(examples.inputs, examples.train))
            method.train()
            shuffled = examples.train[torch.randperm(len(examples.train))]
            if hardware.rank > 0:  # processes share one order, but each has its own augmentation
                torch.manual_seed(int(seeds[hardware.rank]))

            past_qwk, records = [row["val_qwk"] for row in history], []
            for step, rows in enumerate(shuffled.tensor_split(steps)):
                lr = learning_rate(settings, (epoch + step / steps) / settings.epochs, past_qwk)
                inputs = examples.inputs.batch(hardware.share(rows), settings.augment)
                grades = {task: rows_of(truth, rows) for task, truth in examples.grades.items()}
                records.append(self.step(inputs, grades, lr))
                if self._overflows >= MOST_OVERFLOWS:
                    raise _diverged(f"The loss or gradient of {MOST_OVERFLOWS} batches", epoch)
                on_step()

            row = {"epoch": epoch, "lr": lr, **_means(records, epoch)}
            if self.scaler.is_enabled():
                row["overflows"] = records.count({})
            row |= self.validate(examples, epoch)
            row |= {"warming_up": method.warming_up, "seconds": time.perf_counter() - started}
            history.append(row)
            yield history

    def step(self, inputs: Tensor, grades: Tensors, lr: float) -> Record:
        """One update, from this process's `inputs` and the whole batch's `grades`.

        Returns the values to record, or none if the batch overflowed float16 and was left out.
        """
        if not self.scaler.is_enabled():
            return self._update(inputs, grades, lr)
        buffers = {name: value.clone() for name, value in self.method.named_buffers()}
        while True:
            scale = self.scaler.get_scale()
            record = self._update(inputs, grades, lr)
            if self.scaler.get_scale() >= scale:
                self._overflows = 0
                return record
            # The scaler skipped the update and halved its scale, but batch statistics have moved.
            for name, value in self.method.named_buffers():
                value.detach().copy_(buffers[name])
            if scale <= 1 or not math.isfinite(record["loss"]):  # so no scale would do
                self.scaler.update(max(scale, 1.0))
                self._overflows += 1
                return {}

    def _update(self, inputs: Tensor, grades: Tensors, lr: float) -> Record:
        """Nothing here reads a tensor, which would make a GPU wait."""
        method, count = self.method, len(next(iter(grades.values())))
        with self.hardware.autocast():
            outputs = self.network(inputs)
        outputs = self._whole_batch(outputs, count)
        terms = method.losses(outputs, grades, self.hardware.join(inputs, count))
        loss = method.total(terms)

        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        with torch.no_grad():
            monitors = method.monitors(outputs, grades)
        if self.settings.clip:
            self.scaler.unscale_(self.optimiser)
            foreach = inputs.is_cpu or None  # quicker, but torch does not choose it on a CPU
            torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.clip, foreach=foreach)
        for group in self.optimiser.param_groups:
            group["lr"] = lr
        self.scaler.step(self.optimiser)
        self.scaler.update()
        detached = {name: term.detach() for name, term in terms.items()}
        return {**detached, "loss": loss.detach(), **monitors}

    def outputs(self, inputs: Inputs, rows: Tensor) -> Tensors:
        """The method's outputs in evaluation mode, with exactly one row for each of `rows`."""
        self.hardware.agree_on_buffers(self.method)
        batches = inputs.batches(self.hardware.share(rows))
        # No scaler guards float16 here, and one overflow would end the run.
        with nullcontext() if self.scaler.is_enabled() else self.hardware.autocast():
            outputs = evaluate(self.method, batches)
        return self._whole_batch(outputs, len(rows))

    def validate(self, examples: Examples, epoch: int) -> dict[str, float]:
        """Each task's QWK and accuracy, and over the tasks the mean QWK and cross-entropy."""
        outputs = self.outputs(examples.inputs, examples.validation)
        row: dict[str, float] = {}
        qwks, nlls = [], []
        for task, probabilities in self.method.probabilities(outputs).items():
            if not probabilities.isfinite().all():
                raise _diverged(f"A probability for {task}", epoch)
            truth = examples.grades[task][examples.validation]
            y, p = truth.numpy(force=True), probabilities.numpy(force=True)
            scores = weighted_scores(y, p, p.argmax(1), np.ones((1, len(y))), ["qwk", "accuracy"])
            row |= {f"val_{task}_{name}": float(value[0]) for name, value in scores.items()}
            if not np.isnan(scores["qwk"][0]):  # it is undefined where all are of one grade
                qwks.append(scores["qwk"][0])
            nlls.append(-float(probabilities.gather(1, truth[:, None]).clamp(1e-12).log().mean()))
        mean_qwk = float(np.mean(qwks)) if qwks else math.nan
        return row | {"val_qwk": mean_qwk, "val_nll": float(np.mean(nlls))}

    def _whole_batch(self, outputs: Tensors, count: int) -> Tensors:
        """With every process's rows, and in float32, as losses need."""
        whole = {}
        for name, values in outputs.items():
            is_half = values.dtype in (torch.float16, torch.bfloat16)
            whole[name] = self.hardware.join(values.float() if is_half else values, count)
        return whole


@torch.no_grad()
def evaluate(method: Method, batches: Iterable[Tensor]) -> Tensors:
    """The method's outputs in evaluation mode, with a row for every image."""
    method.eval()
    parts = [method(batch) for batch in batches]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def learning_rate(settings: Settings, done: float, past_qwk: Sequence[float]) -> float:
    """The rate when the share `done` of the run is over, after epochs that scored `past_qwk`.

    It is a function of the run so far, so resuming has no scheduler to restore.
    """
    if settings.schedule == "one-cycle":
        if done < RISE:
            return settings.lr * (0.04 + 0.96 * done / RISE)
        return settings.lr * (1 + math.cos(math.pi * (done - RISE) / (1 - RISE))) / 2
    lr, best, waited = settings.lr, -math.inf, 0
    if settings.schedule == "plateau":
        patience = max(1, round(settings.patience_fraction * settings.epochs))
        for qwk in past_qwk:
            if qwk > best:  # NaN is no gain
                best, waited = qwk, 0
            else:
                waited += 1
            if waited > patience:
                lr, waited = lr * PLATEAU_FACTOR, 0
    return lr


def best_epoch(history: History, keep: str = "best") -> int:
    """The one to keep: the last, or that of the highest validation QWK after warm-up.

    Ties and undefined QWKs go by validation loss.
    """
    if keep == "last":
        return len(history) - 1

    def merit(row: Mapping[str, Any]) -> tuple[bool, float, float]:
        qwk = -math.inf if math.isnan(row["val_qwk"]) else row["val_qwk"]
        return not row["warming_up"], qwk, -row["val_nll"]

    return int(max(history, key=merit)["epoch"])


def _means(records: list[Record], epoch: int) -> dict[str, float]:
    """Read the steps' values once an epoch, since reading one makes a GPU wait."""
    values: dict[str, list[float]] = {}
    for record in records:
        for name, value in record.items():
            number = float(value)
            if not math.isfinite(number):
                raise _diverged(f"The term {name!r}", epoch)
            values.setdefault(name, []).append(number)
    return {name: float(np.mean(numbers)) for name, numbers in values.items()}


def _diverged(what: str, epoch: int) -> FloatingPointError:
    return FloatingPointError(
        f"{what} is not finite in epoch {epoch}, so the run stopped. "
        "Try a lower lr, or precision='fp32'."
    )
