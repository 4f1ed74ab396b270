"""A finished run as rows of a study's table."""

import json
from typing import Any

import numpy as np
import pandas as pd
import torch

from capkit import evaluation
from capkit.data.cache import surveyed
from capkit.data.dataset import Dataset
from capkit.data.splits import patient_groups
from capkit.evaluation.scores import weighted_recall
from capkit.method import Tensors
from capkit.runs.folder import RunFolder
from capkit.runs.predictions import answers, graded_table
from capkit.runs.run import Run
from capkit.studies.folder import EXTERNAL, GROUPS, Record
from capkit.studies.plan import OWN_PATIENT, Cell, Part


def scored(cell: Cell, run: Run) -> Record:
    """Grade the external sets into the run's folder, and describe and score every split."""
    rare = {task: _rare_grades(run.table, task, len(n)) for task, n in run.grade_names.items()}
    outside = [
        _graded_outside(run, part)
        for part in cell.external
        if set(part.data.tasks) & set(run.grade_names)
    ]
    if outside:
        RunFolder(run.folder).write_table(EXTERNAL, pd.concat(outside))
    splits = {"test": cell.part.data} | {part.label: part.data for part in cell.external}
    groups = [_groups(data, cell).assign(split=split) for split, data in splits.items()]
    RunFolder(run.folder).write_table(GROUPS, pd.concat(groups))
    own = [part for _, part in run.predictions.groupby("split", sort=False)]
    temperatures = {task: run.temperature(task) for task in run.grade_names}
    rows = []
    for part in [*own, *outside]:
        split = part["split"].iloc[0]
        tested = run.outputs(part["path"], cached=True) if split == "test" else {}
        for task in part.columns.intersection(list(run.grade_names)):
            truth, probabilities = answers(part, task)
            once = np.ones((1, len(truth)))
            counted = rare[task] if split in ("validation", "test") else []
            calibrated = evaluation.with_temperature(probabilities, temperatures[task])
            rows.append(
                {"split": split, "task": task, "images": len(truth)}
                | evaluation.score(truth, probabilities)
                | {
                    "rare_recall": weighted_recall(truth, probabilities.argmax(1), once, counted)[
                        0
                    ],
                    "grade_order": _order(tested, task, truth),
                    "ece": evaluation.calibration_error(truth, probabilities),
                    "ece_calibrated": evaluation.calibration_error(truth, calibrated),
                    "temperature": temperatures[task],
                }
            )
    return {"rows": rows, "rare": rare, "run": _described(cell, run)}


def _groups(data: Dataset, cell: Cell) -> pd.DataFrame:
    """A row for each test photograph. Those of one patient, and copies, share a number."""
    table = data.table
    if OWN_PATIENT in table:
        table = table.assign(patient=table[OWN_PATIENT])
    copies = surveyed(table["path"], cell.config.settings.size, data.crop, False).groups
    return pd.DataFrame({"group": patient_groups(table, copies)[table["split"] == "test"]})


def _rare_grades(table: pd.DataFrame, task: str, size: int) -> list[int]:
    """Those with less than an even share. Validation counts too, so that all seeds agree."""
    counts = np.bincount(table.loc[table["split"] != "test", task], minlength=size)
    return np.flatnonzero(counts < counts.mean()).tolist()


def _order(outputs: Tensors, task: str, truth: np.ndarray) -> float:
    latent = outputs.get(f"latent_{task}", outputs.get("latent"))
    return np.nan if latent is None else evaluation.grade_order(latent.flatten(1).numpy(), truth)


def _graded_outside(run: Run, part: Part) -> pd.DataFrame:
    probabilities = run.method.probabilities(run.outputs(part.data.table["path"], cached=True))
    table = graded_table(probabilities, run.grade_names, part.data)
    table.insert(1 + len(table.filter(regex="^true_").columns), "split", part.label)
    return table


def _described(cell: Cell, run: Run) -> dict[str, Any]:
    settings, hardware = cell.config.settings, run.config["hardware"]
    return {
        "encoder": settings.encoder,
        "size": settings.size,
        "frozen": settings.frozen,
        "preset": cell.config.preset,
        "epochs": settings.epochs,
        "best_epoch": run.best_epoch,
        "seconds": float(run.history["seconds"].sum()),
        "device": hardware["device"],
        "precision": hardware["precision"],
        "threads": torch.get_num_threads(),
        "folds": cell.part.folds,
        "repeated": cell.part.repeated,
        "trained": cell.config.recipe,
        "settings": json.dumps(cell.arm.chosen),
        "source": cell.part.source,
        "loading": json.dumps(cell.part.loading, default=str),
    }
