"""The one training loop. It knows a network only as a `Method`, and writes no file."""

import copy
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from capkit.method import Method, Tensors, joined, like
from capkit.objectives.tensors import as_grades, per_image

RISE = 0.15  # the share of a one-cycle run in which the learning rate climbs
PLATEAU_FACTOR = 0.2  # CAP-WAE §4.2

Loader = Any  # batches of (inputs, grades), with a length
Record = dict[str, Tensor | float]  # one step's loss terms and monitors
History = list[dict[str, Any]]  # a row for each epoch


def fit(
    model: Method,
    loader: Loader,
    *,
    validation: Loader | None = None,
    on_epoch: Callable[[History], object] | None = None,
    **settings: Any,
) -> History:
    """Train a network on your own batches, on the device where it is.

    Parameters
    ----------
    model : CapWae, Detach or another Method
    loader : DataLoader or list
        Batches of (inputs, grades), with grades from 0. For several tasks, `grades` is a dict.
    validation : DataLoader or list, optional
        Held-out batches, which are scored after each epoch. Without them the last epoch is kept,
        and "plateau" never cuts the rate.
    on_epoch : callable, optional
        Called with the history after each epoch.
    **settings
        Those below. Their defaults are the model's paper's.

    Returns
    -------
    list of dict
        A row for each epoch, with each loss term and the validation scores.
        `pandas.DataFrame(history)` makes a table of it. The model is left in evaluation mode.

    Other Parameters
    ----------------
    epochs : int
        100, or 500 for `Detach`. Schedules, such as γ's, stretch to fit.
    lr : float
        AdamW's rate. The papers' 1e-4 is for a pretrained encoder; try 1e-3 on a new one.
    weight_decay, clip : float
        AdamW's decay, and the largest norm of the gradient. Both are off at 0, as for `Detach`.
        `CapWae` has 1e-5 and 1.
    schedule : {"constant", "plateau", "one-cycle"}
        Of the rate. `CapWae` has "plateau", which cuts it to a fifth when validation QWK has
        stalled for `patience_fraction` (0.07) of the run.
    keep : {"best", "last"}
        The epoch whose weights the model ends with. "best" goes by validation QWK.
        `Detach` has "last", since a curriculum is judged at its end.

    Examples
    --------
    >>> import torch, capkit
    >>> grades = torch.arange(96) % 3
    >>> data = torch.utils.data.TensorDataset(torch.randn(96, 20) + grades[:, None], grades)
    >>> loader = torch.utils.data.DataLoader(data, batch_size=32, shuffle=True)
    >>> model = capkit.CapWae(torch.nn.Linear(20, 16), num_grades=3, input_shape=(20,))
    >>> history = capkit.fit(model, loader, epochs=10, lr=1e-3)
    >>> history[-1]["ce"] < history[0]["ce"]
    True
    """
    for batches in (loader, validation):
        if batches is not None and (not hasattr(batches, "__len__") or len(batches) == 0):
            raise ValueError("A loader is a DataLoader or a list, with at least one batch.")
    trainer = Trainer(model, Hyperparameters(**{**model.paper_settings, **settings}))
    return trainer.fit(loader, validation, on_epoch=on_epoch)


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """`fit` explains each."""

    epochs: int = 100
    lr: float = 1e-4
    weight_decay: float = 0.0
    clip: float = 0.0
    schedule: Literal["one-cycle", "plateau", "constant"] = "constant"
    patience_fraction: float = 0.07
    keep: Literal["best", "last"] = "best"

    def __post_init__(self) -> None:
        if self.epochs < 1 or self.clip < 0:
            raise ValueError("epochs must be at least 1, and clip at least 0.")
        if self.schedule not in ("one-cycle", "plateau", "constant"):
            raise ValueError("schedule must be 'one-cycle', 'plateau' or 'constant'.")
        if self.keep not in ("best", "last"):
            raise ValueError("keep must be 'best' or 'last'.")


class Trainer:
    """A method with its optimiser. A subclass adds half precision and several processes."""

    def __init__(self, method: Method, settings: Hyperparameters) -> None:
        self.method, self.settings = method, settings
        self.parameters = [p for p in method.parameters() if p.requires_grad]
        # Biases, normalisation gains and learned loss weights are not decayed.
        decayed = [p for p in self.parameters if p.ndim > 1]
        others = [p for p in self.parameters if p.ndim <= 1]
        groups: list[dict] = [{"params": decayed}, {"params": others, "weight_decay": 0.0}]
        self.optimiser = torch.optim.AdamW(
            groups, settings.lr, weight_decay=settings.weight_decay, fused=True
        )
        self.epoch = 0
        self.best: Tensors = {}  # the weights of the best epoch so far

    def fit(
        self,
        loader: Loader,
        validation: Loader | None = None,
        history: Sequence[dict[str, Any]] = (),
        on_epoch: Callable[[History], object] | None = None,
        unaugmented: Loader | None = None,
    ) -> History:
        """Train from where `history` ends. A prior is fitted on `unaugmented`, or on `loader`."""
        method, settings, history = self.method, self.settings, [*history]
        method.setup = replace(method.setup, epochs=settings.epochs)
        for epoch in range(len(history), settings.epochs):
            self.epoch, started = epoch, time.perf_counter()
            if hasattr(loader, "set_epoch"):  # torch's way to give each epoch its own seed
                loader.set_epoch(epoch)
            method.start_epoch(epoch, lambda: self.outputs(unaugmented or loader)[0])
            method.train()
            past_qwk, records = [row["val_qwk"] for row in history if "val_qwk" in row], []
            for step, batch in enumerate(loader):
                done = (epoch + step / len(loader)) / settings.epochs
                lr = learning_rate(settings, done, past_qwk)
                records.append(self.step(*self.prepare(batch), lr))

            row = {"epoch": epoch, "lr": lr, **self.means(records)}
            row |= self.validate(validation) if validation else {}
            row |= {"warming_up": method.warming_up, "seconds": time.perf_counter() - started}
            history.append(row)
            if validation and settings.keep == "best" and best_epoch(history) == epoch:
                self.best = copy.deepcopy(method.state_dict())
            if on_epoch:
                on_epoch(history)
        if self.best:
            method.load_state_dict(self.best)
        method.eval().zero_grad()
        return history

    def step(self, inputs: Tensor, grades: Tensors, lr: float) -> Record:
        """One update. Nothing here reads a tensor's value, which would make a GPU wait."""
        outputs, inputs = self.forward(inputs, grades)
        terms = self.method.losses(outputs, grades, inputs)
        loss = self.method.total(terms)

        self.optimiser.zero_grad()
        self.backward(loss)
        with torch.no_grad():
            monitors = self.method.monitors(outputs, grades)
        if self.settings.clip:
            foreach = inputs.is_cpu or None  # quicker, but torch does not choose it on a CPU
            torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.clip, foreach=foreach)
        for group in self.optimiser.param_groups:
            group["lr"] = lr
        self.update()
        detached = {name: term.detach() for name, term in terms.items()}
        return {**detached, "loss": loss.detach(), **monitors}

    def prepare(self, batch: Any) -> tuple[Tensor, Tensors]:
        """A batch on the method's device, with its grades checked and under their tasks' names."""
        if not isinstance(batch, Sequence) or len(batch) != 2 or not isinstance(batch[0], Tensor):
            raise ValueError("Each batch must be a pair: a tensor of inputs, and their grades.")
        inputs, grades, tasks = like(batch[0], self.method), batch[1], self.method.setup.tasks
        if not isinstance(grades, Mapping):
            grades = dict.fromkeys(tasks if len(tasks) == 1 else (), grades)
        if not tasks.keys() <= grades.keys():
            raise ValueError(f"grades must be a dict with the tasks {', '.join(tasks)}.")
        checked = {}
        for task, count in tasks.items():  # before they move, since a GPU's errors say little
            truth = per_image("grades", grades[task], inputs.shape[:1])
            checked[task] = as_grades(truth, count).to(inputs.device)
        return inputs, checked

    def forward(self, inputs: Tensor, grades: Tensors) -> tuple[Tensors, Tensor]:
        """The outputs, and the inputs that they answer."""
        return self.method(inputs), inputs

    def backward(self, loss: Tensor) -> None:
        loss.backward()

    def update(self) -> None:
        self.optimiser.step()

    @torch.no_grad()
    def outputs(self, loader: Loader) -> tuple[Tensors, Tensors]:
        """The outputs in evaluation mode, and the true grades, of all the batches."""
        self.method.eval()
        outputs, truth = [], []
        for inputs, grades in map(self.prepare, loader):
            outputs.append(self.forward(inputs, grades)[0])
            truth.append(grades)
        return joined(outputs), joined(truth)

    def validate(self, loader: Loader) -> dict[str, float]:
        """Each task's QWK and accuracy, and over the tasks the mean QWK and cross-entropy."""
        outputs, grades = self.outputs(loader)
        row, qwks, nlls = {}, [], []
        for task, probabilities in self.method.probabilities(outputs).items():
            if not probabilities.isfinite().all():
                raise self.diverged(f"A probability for {task}")
            truth, size = grades[task], probabilities.shape[1]
            cells = (truth * size + probabilities.argmax(1)).cpu().bincount(minlength=size**2)
            counts = cells.view(size, size).numpy()
            qwk = float(quadratic_kappa(counts))
            row[f"val_{task}_qwk"] = qwk
            row[f"val_{task}_accuracy"] = float(counts.trace() / len(truth))
            qwks += [] if math.isnan(qwk) else [qwk]
            nlls.append(-float(probabilities.gather(1, truth[:, None]).clamp(1e-12).log().mean()))
        mean_qwk = float(np.mean(qwks)) if qwks else math.nan
        return row | {"val_qwk": mean_qwk, "val_nll": float(np.mean(nlls))}

    def means(self, records: list[Record]) -> dict[str, float]:
        """Read the steps' values once an epoch, since reading one makes a GPU wait."""
        values: dict[str, list[float]] = {}
        for record in records:
            for name, value in record.items():
                values.setdefault(name, []).append(float(value))
                if not math.isfinite(values[name][-1]):
                    raise self.diverged(f"The term {name!r}")
        return {name: float(np.mean(numbers)) for name, numbers in values.items()}

    def diverged(self, what: str, advice: str = "") -> FloatingPointError:
        advice = advice or "Try a lower lr, on a new model and encoder: these weights are spoilt."
        return FloatingPointError(
            f"{what} is not finite in epoch {self.epoch}, so the run stopped. {advice}"
        )


def learning_rate(settings: Hyperparameters, done: float, past_qwk: Sequence[float]) -> float:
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

    def merit(row: Mapping[str, Any]) -> tuple[bool, float, float]:
        qwk = -math.inf if math.isnan(row["val_qwk"]) else row["val_qwk"]
        return not row["warming_up"], qwk, -row["val_nll"]

    return len(history) - 1 if keep == "last" else int(max(history, key=merit)["epoch"])


def quadratic_kappa(counts: np.ndarray) -> np.ndarray:
    """QWK of confusion matrices (…, C, C). It is NaN where all are of one grade."""
    shares = counts / counts.sum((-2, -1), keepdims=True)
    by_chance = shares.sum(-1)[..., :, None] * shares.sum(-2)[..., None, :]
    grades = np.arange(counts.shape[-1])
    costs = (grades - grades[:, None]) ** 2
    with np.errstate(invalid="ignore", divide="ignore"):
        return 1 - (shares * costs).sum((-2, -1)) / (by_chance * costs).sum((-2, -1))
