"""The one training loop. It knows a network only as a `Method`, and writes no file."""

import copy
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import length_hint
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from tqdm import tqdm

from capkit.checks import as_inputs, as_loader, as_tasks, is_batch_norm, weight_of
from capkit.method import Method, Tensors, joined
from capkit.objectives.tensors import MISSING, to_float32
from capkit.qwk import quadratic_kappa
from capkit.schedule import History, Hyperparameters, learning_rate, merit

Loader = Any  # batches of (inputs, grades)
Record = dict[str, Tensor | float]  # one step's loss terms and monitors


def fit(
    model: Method,
    loader: Loader,
    *,
    validation: Loader | None = None,
    progress: bool = True,
    on_epoch: Callable[[History], object] | None = None,
    **settings: Any,
) -> History:
    """Train a model on your own data, on the device where it is. A second call carries on.

    Parameters
    ----------
    model : CapWae, Detach, Classifier or another Method
    loader : DataLoader, Dataset or list
        Batches of (inputs, grades), with grades from 0. For several tasks, `grades` is a dict.
        A Dataset is shuffled into batches of 32.
    validation : DataLoader, Dataset or list, optional
        Held-out data, which are scored after each epoch. Without them the last epoch is kept.
    progress : bool
        Whether to show a progress bar.
    on_epoch : callable, optional
        Called with the history after each epoch, as `explorers.live_curves()` can be.
    **settings
        `epochs`, `lr`, `weight_decay`, `clip`, `schedule`, `patience_fraction` and `keep`, which
        `capkit.schedule.Hyperparameters` explains. Their defaults are those of the model's paper.

    Returns
    -------
    list of dict
        A row for each epoch, with each loss term and the validation scores. `plots.curves` draws
        it, and `pandas.DataFrame` makes a table of it. The model is left in evaluation mode.
    """
    if not hasattr(model, "losses"):
        raise ValueError("fit needs a model with a loss: wrap yours in capkit.Classifier.")
    chosen = Hyperparameters(**{**model.paper_settings, **settings})
    loader = as_loader(loader, shuffle=True)
    validation = None if validation is None else as_loader(validation, shuffle=False)
    stream = sys.stdout if "ipykernel" in sys.modules else None  # Jupyter paints stderr red

    def after_epoch(history: History) -> None:
        shown = {name: history[-1][name] for name in ("loss", "val_qwk") if name in history[-1]}
        bar.set_postfix(shown, refresh=False)
        bar.update()
        if on_epoch:
            on_epoch(history)

    # The caller's autocast, if any, is meant for the forward pass, so the trainer takes it over.
    device = weight_of(model).device.type
    half = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    torch.clear_autocast_cache()
    with torch.autocast(device, enabled=False), torch.inference_mode(False):  # with gradients
        trainer = Trainer(model, chosen, half)
        model.train().start_fit(next(trainer.batches(loader))[0])
        if model._is_trained and validation is not None and chosen.keep == "best":
            # The weights that it came with compete too, unless it never got past its warm-up.
            trainer.keep_if_best(trainer.validate(validation) | {"warming_up": model.warming_up})
        with tqdm(total=chosen.epochs, unit="epoch", disable=not progress, file=stream) as bar:
            return trainer.fit(loader, validation, on_epoch=after_epoch)


class Trainer:
    """A method with its optimiser. `half` is the dtype of its forward pass, if not its own."""

    def __init__(self, method: Method, settings: Hyperparameters, half: torch.dtype | None = None):
        self.method, self.settings, self.half = method, settings, half
        self.network: Callable[[Tensor], Tensors] = method  # or its distributed wrapper
        self.device = weight_of(method).device
        self.parameters = [p for p in method.parameters() if p.requires_grad]
        # Biases, normalisation gains and learned loss weights are not decayed.
        decayed = [p for p in self.parameters if p.ndim > 1]
        others = [p for p in self.parameters if p.ndim <= 1]
        groups: list[dict] = [{"params": decayed}, {"params": others, "weight_decay": 0.0}]
        self.optimiser = torch.optim.AdamW(
            groups, settings.lr, weight_decay=settings.weight_decay, fused=True
        )
        # float16's gradients underflow unless the loss is scaled up. Otherwise this does nothing.
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=half == torch.float16)
        self.epoch = 0
        self.best: Tensors = {}  # the best weights so far
        self.best_merit = (False, -math.inf, -math.inf)

    def step(self, inputs: Tensor, grades: Tensors, lr: float) -> Record:
        """One update. Nothing here reads a tensor's value, which would make a GPU wait."""
        outputs = self.forward(inputs)
        terms = self.method.losses(outputs, grades, inputs)
        loss = self.method.total(terms)

        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.unscale_(self.optimiser)
        if self.settings.clip:  # foreach is quicker, but on a CPU torch does not choose it
            clip_grad_norm_(self.parameters, self.settings.clip, foreach=inputs.is_cpu or None)
        for group in self.optimiser.param_groups:
            group["lr"] = lr
        self.scaler.step(self.optimiser)
        self.scaler.update()

        with torch.no_grad():
            record = {name: term.detach() for name, term in (terms | {"loss": loss}).items()}
            return {**record, **self.method.monitors(outputs, grades)}

    def forward(self, inputs: Tensor) -> Tensors:
        """The network's outputs, as float32. Only training uses float16, as it has a scaler."""
        is_half = self.half == torch.bfloat16 or (self.scaler.is_enabled() and self.method.training)
        with torch.autocast(self.device.type, self.half, is_half, cache_enabled=False):
            outputs = self.network(inputs)
        return {name: to_float32(v) if v.is_floating_point() else v for name, v in outputs.items()}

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
        method.setup, method._is_trained = replace(method.setup, epochs=settings.epochs), True
        steps = length_hint(loader) or math.inf  # a stream of unknown length gets one rate an epoch
        for epoch in range(len(history), settings.epochs):
            self.epoch, started, records = epoch, time.perf_counter(), []
            if hasattr(loader, "set_epoch"):  # so that it can give each epoch its own seed
                loader.set_epoch(epoch)
            method.start_epoch(epoch, lambda: self.outputs(unaugmented or loader)[0])
            method.train()
            for step, (inputs, grades) in enumerate(self.batches(loader)):
                lr = learning_rate(settings, (epoch + step / steps) / settings.epochs, history)
                records.append(self.step(inputs, grades, lr))

            row = {"epoch": epoch, "lr": lr, **self.means(records)}
            row |= {} if validation is None else self.validate(validation)
            row |= {"warming_up": method.warming_up, "seconds": time.perf_counter() - started}
            history.append(row)
            if validation is not None and settings.keep == "best":
                self.keep_if_best(row)
            if on_epoch:
                on_epoch(history)
        if self.best:
            method.load_state_dict(self.best)
        method.eval().zero_grad()
        return history

    def keep_if_best(self, scores: dict[str, Any]) -> None:
        if merit(scores) > self.best_merit:
            self.best, self.best_merit = copy.deepcopy(self.method.state_dict()), merit(scores)

    def batches(self, loader: Loader) -> Iterator[tuple[Tensor, Tensors]]:
        """The loader's batches, checked, and on the method's device."""
        setup, previous_size, ungraded = self.method.setup, 0, set(self.method.setup.tasks)
        has_statistics = any(is_batch_norm(m) and m.training for m in self.method.modules())
        for batch in loader:
            if not isinstance(batch, Sequence) or len(batch) != 2 or not hasattr(batch[0], "shape"):
                raise ValueError(
                    "Each batch must be a pair: a tensor of inputs, and their grades. If you have "
                    "two whole tensors, give torch.utils.data.TensorDataset(inputs, grades)."
                )
            inputs = as_inputs(batch[0], self.method, setup.input_shape)
            if len(inputs) == 1 and previous_size > 1 and has_statistics:
                continue  # batch normalisation cannot train on a last batch of one
            previous_size, grades = len(inputs), as_tasks(batch[1], setup.tasks, len(inputs))
            yield inputs, {task: truth.to(self.device) for task, truth in grades.items()}
            ungraded = {task for task in ungraded if (grades[task] == MISSING).all()}
        if ungraded and self.method.training:
            raise ValueError(f"No input has a grade for the task {ungraded.pop()!r}.")

    @torch.no_grad()
    def outputs(self, loader: Loader) -> tuple[Tensors, Tensors]:
        """The outputs in evaluation mode, and the true grades, of all the batches."""
        self.method.eval()
        pairs = [(self.forward(inputs), grades) for inputs, grades in self.batches(loader)]
        return joined([pair[0] for pair in pairs]), joined([pair[1] for pair in pairs])

    def validate(self, loader: Loader) -> dict[str, float]:
        """Each task's QWK and accuracy, and over the tasks the mean QWK and cross-entropy."""
        outputs, grades = self.outputs(loader)
        row, qwks, nlls = {}, [], []
        for task, probabilities in self.method.probabilities(outputs).items():
            if not probabilities.isfinite().all():
                raise self.diverged(f"A probability for {task}")
            graded = grades[task] != MISSING
            p, truth = probabilities[graded].cpu().double(), grades[task][graded].cpu()
            qwks.append(quadratic_kappa(truth.double(), p.argmax(1).double(), p.new_ones(len(p))))
            nlls.append(-p.gather(1, truth[:, None]).clamp(1e-12).log().mean())
            row[f"val_{task}_qwk"] = float(qwks[-1])
            row[f"val_{task}_accuracy"] = float((p.argmax(1) == truth).double().mean())
        qwk, nll = torch.stack(qwks).nanmean(), torch.stack(nlls).nanmean()
        return row | {"val_qwk": float(qwk), "val_nll": float(nll)}

    def means(self, records: list[Record]) -> dict[str, float]:
        """Each value's mean over an epoch's steps. They are read only now, so no step waits."""
        values: dict[str, list[float]] = {}
        for record in records:
            for name, value in record.items():
                values.setdefault(name, []).append(float(value))
                if not math.isfinite(values[name][-1]):
                    raise self.diverged(f"The term {name!r}")
        return {name: sum(numbers) / len(numbers) for name, numbers in values.items()}

    def diverged(self, what: str, advice: str = "") -> FloatingPointError:
        advice = advice or "Try a lower lr, on a new model and encoder: these weights are spoilt."
        return FloatingPointError(f"{what} is not finite in epoch {self.epoch}. {advice}")
