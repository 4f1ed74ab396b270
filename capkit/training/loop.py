"""The one training loop. It knows a method only through `capkit.Method`."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from accelerate import Accelerator
from torch import Tensor

from capkit.data.progress import progress_bar
from capkit.evaluation import score
from capkit.methods.base import Method, Tensors
from capkit.training.folder import RunFolder
from capkit.training.inputs import EVALUATION_BATCH, Inputs, channels_last, evaluate
from capkit.training.schedules import learning_rate
from capkit.training.settings import Settings


@dataclass(frozen=True)
class Examples:
    """All that the loop sees of the data. The test split is not here."""

    inputs: Inputs
    grades: Tensors
    train: Tensor
    validation: Tensor


def fit(
    method: Method,
    examples: Examples,
    settings: Settings,
    seed: int,
    accelerator: Accelerator,
    folder: RunFolder,
    title: str | None,
    on_epoch: Callable[[pd.DataFrame], object] | None,
) -> None:
    """Train from the folder's last checkpoint, or from the start, to the last epoch."""
    method, optimiser = prepared(method, settings, accelerator)
    history = folder.resume(method, optimiser)
    # Batches of nearly equal size, so that none is a single image.
    steps = min(math.ceil(len(examples.train) / settings.batch_size), len(examples.train) // 2)

    def outputs_on(rows: Tensor) -> Tensors:
        batches = (examples.inputs(part, "none") for part in rows.split(EVALUATION_BATCH))
        return evaluate(method, batches)

    counts = {"initial": len(history) * steps, "total": settings.epochs * steps}
    with progress_bar(None, title or "", title is not None, **counts) as bar:
        for epoch in range(len(history), settings.epochs):
            started = time.perf_counter()
            # A seed for each epoch makes a resumed run the same as an unbroken one.
            torch.manual_seed(int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]))
            method.start_epoch(epoch, lambda: outputs_on(examples.train))
            method.train()
            shuffled = examples.train[torch.randperm(len(examples.train))]
            past_qwk, records = [row["val_qwk"] for row in history], []
            for step, rows in enumerate(shuffled.tensor_split(steps)):
                rate = learning_rate(settings, (epoch + step / steps) / settings.epochs, past_qwk)
                inputs = examples.inputs(rows, settings.augment)
                grades = {task: truth[rows] for task, truth in examples.grades.items()}
                records.append(
                    train_step(method, optimiser, accelerator, inputs, grades, rate, settings.clip)
                )
                bar.update()

            row = {"epoch": epoch, "lr": rate, **_means(records, epoch)}
            row |= _validate(method, outputs_on(examples.validation), examples, epoch)
            row |= {"warming_up": method.warming_up, "seconds": time.perf_counter() - started}
            history.append(row)
            folder.save_epoch(method, optimiser, history)
            bar.set_postfix_str(f"epoch {epoch + 1}, validation QWK {row['val_qwk']:.2f}", False)
            if on_epoch:
                on_epoch(pd.DataFrame(history))


def train_step(
    method: Method,
    optimiser: torch.optim.Optimizer,
    accelerator: Accelerator,
    inputs: Tensor,
    grades: Tensors,
    rate: float,
    clip: float,
) -> dict[str, Tensor | float]:
    """One update, and the values to record of it."""
    outputs = method(inputs)  # in mixed precision; accelerate hands back float32
    terms = method.losses(outputs, grades, inputs)
    loss = method.total(terms)
    accelerator.backward(loss)
    if clip:
        accelerator.clip_grad_norm_(method.parameters(), clip)
    with torch.no_grad():
        record = {name: term.detach() for name, term in (terms | {"loss": loss}).items()}
        monitors = method.monitors(outputs, grades)
    for group in optimiser.param_groups:
        group["lr"] = rate
    optimiser.step()
    optimiser.zero_grad()
    return {**record, **monitors}


def prepared(
    method: Method, settings: Settings, accelerator: Accelerator
) -> tuple[Method, torch.optim.Optimizer]:
    """The method on its device and in its precision, and its optimiser."""
    channels_last(method.to(accelerator.device))
    # Biases, normalisation gains and learned loss weights are not decayed.
    trained = [p for p in method.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return accelerator.prepare(method, torch.optim.AdamW(groups, lr=settings.lr, fused=True))


def _means(records: list[dict[str, Tensor | float]], epoch: int) -> dict[str, float]:
    """Read the steps' values once an epoch, since reading one makes a GPU wait."""
    values = pd.DataFrame([{name: float(v) for name, v in step.items()} for step in records])
    for step, record in enumerate(records):
        broken = [name for name in record if not math.isfinite(values[name].iloc[step])]
        if broken:
            raise _diverged(f"The term {broken[0]!r}", epoch)
    return {str(name): float(mean) for name, mean in values.mean().items()}


def _validate(method: Method, outputs: Tensors, examples: Examples, epoch: int) -> dict[str, float]:
    row: dict[str, float] = {}
    kappas, surprises = [], []
    for task, probabilities in method.probabilities(outputs).items():
        if not probabilities.isfinite().all():
            raise _diverged(f"A probability for {task}", epoch)
        truth = examples.grades[task][examples.validation]
        scores = score(truth, probabilities)
        row |= {f"val_{task}_{name}": scores[name] for name in ("qwk", "accuracy")}
        kappas.append(scores["qwk"])
        surprises.append(-float(probabilities.gather(1, truth[:, None]).clamp(1e-12).log().mean()))
    return row | {"val_qwk": float(pd.Series(kappas).mean()), "val_nll": float(np.mean(surprises))}


def _diverged(what: str, epoch: int) -> FloatingPointError:
    return FloatingPointError(
        f"{what} is not finite in epoch {epoch}, so the run stopped. "
        "Try a lower lr, or precision='fp32'."
    )
