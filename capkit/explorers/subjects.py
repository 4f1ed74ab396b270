"""What the atlas looks into: runs with their photographs, or the kit's models with tensors."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from capkit import Run
from capkit.checks import as_tasks
from capkit.data.scales import to_places


@dataclass
class Subject:
    """A model, and what it makes of the images that are shown."""

    model: Any
    outputs: dict[str, torch.Tensor]
    table: pd.DataFrame  # indexed by the images' names: the split, and each task's grade from 0
    names: Mapping[str, Sequence[str]]
    pixels: Callable[[int, bool], np.ndarray] | None  # of a row, or if True of its reconstruction


def of_run(run: Run, paths: list[str]) -> Subject:
    table = run.table.drop_duplicates("path").set_index("path").loc[paths]
    for task, names in run.grade_names.items():
        table[task] = to_places(table[task], names)
    folder = os.path.commonpath(paths)
    table.index = pd.Index([os.path.relpath(path, folder) for path in paths])

    def pixels(row: int, rebuilt: bool) -> np.ndarray:
        path = paths[row]
        return (run.reconstruct(path) if rebuilt else run.pixels(path, cached=True))[0]

    return Subject(run.method, run.outputs(paths, cached=True), table, run.grade_names, pixels)


def of_model(model: Any, rows: Any, inputs: Any, grades: Any, held_out: Any, names: Any) -> Subject:
    model, tasks = copy.deepcopy(model), model.setup.tasks  # the reader may train the original on
    table = pd.DataFrame({t: y.cpu() for t, y in as_tasks(grades, tasks, len(inputs)).items()})
    table["split"] = ""
    if held_out is not None:
        held_out = torch.as_tensor(held_out).cpu()
        if held_out.dtype != torch.bool or held_out.shape != (len(inputs),):
            raise ValueError(f"held_out must be True or False for each of {len(inputs)} inputs.")
        table["split"] = np.where(held_out, "held", "train")
    given = names if isinstance(names, Mapping) else dict.fromkeys(tasks, names)
    names = {t: range(size) if given.get(t) is None else given[t] for t, size in tasks.items()}
    if {task: len(each) for task, each in names.items()} != tasks:
        raise ValueError(f"names must have a name for each grade, of which there are {tasks}.")
    inputs, table = inputs[rows], table.iloc[rows].rename("Input {}".format)
    outputs = {name: value.cpu() for name, value in model._outputs(inputs).items()}
    if inputs.ndim != 4 or inputs.shape[1] not in (1, 3):
        return Subject(model, outputs, table, names, None)
    # Values from 0 to 1, or to 255, are shown as they are. Others are stretched to fit.
    low, high = (end((0, 2, 3)).float().cpu() for end in (inputs.amin, inputs.amax))
    if low.min() >= 0 and high.max() <= 255:
        low, high = torch.tensor(0), torch.tensor(1 if high.max() <= 1 else 255)

    def pixels(row: int, rebuilt: bool) -> np.ndarray:
        image = model.decode(outputs["latent"][[row]])[0] if rebuilt else inputs[row]
        shades = ((image.cpu().permute(1, 2, 0) - low) / (high - low)).clamp(0, 1)
        return (255 * shades).round().byte().expand(-1, -1, 3).numpy()

    return Subject(model, outputs, table, names, pixels)
