"""From a recipe and a data set to a finished run folder."""

import hashlib
import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from capkit import __version__
from capkit.data.cache import Photographs, cached_photographs
from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.data.splits import with_validation
from capkit.evaluation import score
from capkit.methods.base import Method
from capkit.training import folder as files
from capkit.training.assembly import build_method, chosen_tasks
from capkit.training.features import feature_inputs
from capkit.training.folder import RunFolder
from capkit.training.hardware import (
    choose_device,
    choose_precision,
    new_accelerator,
    own_random_numbers,
    within_memory,
)
from capkit.training.inputs import EVALUATION_BATCH, Inputs, evaluate, image_inputs
from capkit.training.learner import Learner
from capkit.training.loop import Examples, fit
from capkit.training.recipes import find_recipe, resolve
from capkit.training.run import Run, graded, probability_columns
from capkit.training.settings import checked

PACKAGES = ("torch", "timm", "accelerate", "numpy", "pandas", "pillow")


def train(
    recipe: str | type[Method],
    data: Dataset | str | Path = "simulated",
    *,
    preset: str = "laptop",
    out: str | Path | None = None,
    seed: int = 0,
    progress: bool = True,
    on_epoch: Callable[[pd.DataFrame], object] | None = None,
    **settings: Any,
) -> Run:
    """Train a recipe, or your own `Method` subclass, and score the best validation epoch.

    The same call with the same `out` resumes an interrupted run, and returns a finished one as it
    is. Without `out`, the folder is temporary and lasts as long as the returned run. `on_epoch` is
    given the history after each epoch. docs/settings.md lists the `settings`.

    Under `accelerate launch`, `batch_size` is that of all the processes together.
    """
    name, found = find_recipe(recipe)
    shared, own = resolve(found, preset, settings)
    seed = checked("seed", seed, int)
    device = choose_device(shared.device)
    accelerator = new_accelerator(device, precision := choose_precision(device, shared.precision))
    data = data if isinstance(data, Dataset) else load(data)
    tasks = chosen_tasks(name, shared.task, data)

    device, first = accelerator.device, accelerator.is_main_process
    if out is None and accelerator.num_processes > 1:
        raise ValueError("Several processes need a run folder that all can read: give out=.")
    progress = progress and first

    photographs = cached_photographs(data.table["path"], shared.size, data.crop, progress)
    table = with_validation(
        data.table, data.tasks[0], photographs.groups, shared.validation_fraction, seed
    )[["path", "split", *tasks]].astype(dict.fromkeys(tasks, int))
    table["path"] = table["path"].map(os.path.abspath)
    rows = {s: torch.tensor(np.flatnonzero(table["split"] == s)) for s in ("train", "validation")}

    config: dict[str, Any] = {
        "format": files.FORMAT,
        "recipe": name,
        "preset": preset,
        "seed": seed,
        "settings": asdict(shared) | own,
        "data": _describe(data, table, tasks, photographs),
        "hardware": {
            "device": device.type,
            "precision": precision,
            "processes": accelerator.num_processes,
        },
        "versions": {"capkit": __version__} | {name: version(name) for name in PACKAGES},
    }
    folder = temporary_folder() if out is None else RunFolder(out, writes=first)
    if first:
        folder.refuse_another_run(config)  # now, because features can take minutes

    with within_memory(shared), own_random_numbers(device):
        if shared.frozen:
            inputs, frozen = feature_inputs(photographs, rows["train"], shared, device, progress)
        else:
            inputs, frozen = image_inputs(photographs, device), None
        config["input_shape"] = list(inputs(rows["train"][:1], "none").shape[1:])
        torch.manual_seed(seed)
        begun = folder.has(files.CHECKPOINT) or folder.has(files.SCORES)
        method = build_method(found.method, config, blank=begun)
        with folder.claimed(config):
            accelerator.wait_for_everyone()
            run = Run(folder, found.method)
            if run.finished:
                return run
            folder.write_table(files.SPLIT, table)
            if frozen:
                folder.write_tensors(files.FROZEN_ENCODER, frozen.state_dict())
            grades = {task: torch.tensor(table[task].to_numpy(), device=device) for task in tasks}
            examples = Examples(inputs, grades, rows["train"], rows["validation"])
            learner = Learner(method, shared, accelerator)
            fit(learner, examples, shared, seed, folder, name if progress else None, on_epoch)
            if first:
                _finish(folder, run.method.to(device), inputs, table)
                run.method.cpu()
            accelerator.wait_for_everyone()
    return run


def fingerprint(data: Dataset, tasks: tuple[str, ...], photographs: Photographs) -> str:
    """Of contents and not paths, so that a data set may move between a run and its resumption."""
    labels = data.table.filter(["split", *tasks, "patient"]).to_numpy().tolist()
    return hashlib.sha256(repr((photographs.fingerprint, labels, data.crop)).encode()).hexdigest()


def temporary_folder() -> RunFolder:
    folder = RunFolder(tempfile.mkdtemp(prefix="capkit-"), resumable=False)
    weakref.finalize(folder, shutil.rmtree, folder.path, ignore_errors=True)
    return folder


def _describe(
    data: Dataset, table: pd.DataFrame, tasks: tuple[str, ...], photographs: Photographs
) -> dict[str, Any]:
    train = table[table["split"] == "train"]
    names = {task: list(data.grade_names[task]) for task in tasks}
    return {
        "name": data.name,
        "fingerprint": fingerprint(data, tasks, photographs),
        "crop": data.crop,
        "grade_names": names,
        "counts": {t: np.bincount(train[t], minlength=len(names[t])).tolist() for t in tasks},
    }


def _finish(folder: RunFolder, method: Method, inputs: Inputs, table: pd.DataFrame) -> None:
    """Grade the held-out splits with the saved weights, in float32, as `Run.predict` would."""
    held = table[table["split"] != "train"]
    batches = (inputs(rows, "none") for rows in torch.tensor(held.index).split(EVALUATION_BATCH))
    truth = held.rename(columns={task: f"true_{task}" for task in method.setup.tasks})
    predicted = graded(method.probabilities(evaluate(method, batches)))
    predictions = pd.concat([truth.reset_index(drop=True), predicted], axis=1)
    scores: dict[str, dict[str, Any]] = {}
    for split in ("validation", "test"):
        part = predictions[predictions["split"] == split]
        for task, grades in method.setup.tasks.items() if len(part) else ():
            values = score(part[f"true_{task}"], part[probability_columns(task, grades)])
            scores.setdefault(split, {})[task] = {
                name: None if math.isnan(value) else value for name, value in values.items()
            }
    folder.write_table(files.PREDICTIONS, predictions)
    folder.write_json(files.SCORES, scores)  # last, because it marks the run as finished
    (folder.path / files.CHECKPOINT).unlink(missing_ok=True)
