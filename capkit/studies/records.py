"""What a study keeps of each run: a folder, and beside it a record with its rows of the table."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from capkit import evaluation
from capkit.data.cache import surveyed
from capkit.data.dataset import Dataset
from capkit.data.splits import patient_groups
from capkit.evaluation.scores import weighted_recall
from capkit.runs.export import as_text
from capkit.runs.folder import CONFIG, PREDICTIONS, RunFolder
from capkit.runs.leaks import refuse_known
from capkit.runs.predictions import answers, graded_table
from capkit.runs.run import Run
from capkit.studies.plan import OWN_PATIENT, Cell, Part
from capkit.utils import exact_json

FORMAT = 1
MARKER, SCORES, FAILURES = "study.json", "scores.csv", "failures.csv"
EXTERNAL = "external.csv"  # in a run folder: predictions.csv for the external sets
GROUPS = "groups.csv"  # there too: which photographs are of one patient, or copies

Record = dict[str, Any]


class StudyFolder:
    def __init__(self, files: RunFolder) -> None:
        self.files, self.path = files, files.path

    def check(self, *, may_be_new: bool) -> None:
        if self.files.has(MARKER):
            if (found := self.files.read_json(MARKER)["format"]) > FORMAT:
                raise ValueError(
                    f"{self.path} has format {found}, and this capkit reads up to {FORMAT}. "
                    "Upgrade capkit."
                )
        elif not may_be_new:
            raise FileNotFoundError(f"{self.path} is not a study: it has no {MARKER}.")
        elif self.path.is_file() or any(self.path.glob("[!.]*")):
            raise FileExistsError(f"{self.path} exists and is not a study. Choose a new folder.")

    def begin(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        if not self.files.has(MARKER):
            self.files.write_json(MARKER, {"format": FORMAT})

    def place(self, cell: Cell) -> str:
        """The run's folder, relative to the study's. Its record is that name with .json."""
        fold = "" if cell.part.fold is None else f"-fold-{cell.part.fold}"
        return f"{_file_name(cell.part.label)}/{_file_name(cell.arm.label)}/seed-{cell.seed}{fold}"

    def record(self, cell: Cell) -> Record | None:
        return self._read(self.place(cell))

    def siblings(self, cell: Cell) -> list[Path]:
        """The run folders of every recipe, seed and fold on this cell's data."""
        runs = (self.path / _file_name(cell.part.label)).glob(f"*/seed-*/{CONFIG}")
        return sorted(path.parent for path in runs)

    def write_record(self, cell: Cell, record: Record) -> None:
        plain = json.loads(json.dumps(record), parse_constant=lambda _: None)  # NaN is not JSON
        self.files.write_json(f"{self.place(cell)}.json", plain)

    def records(self) -> list[Record]:
        """In the order in which the study listed them, each with its run's `folder`."""
        names = sorted(path.relative_to(self.path) for path in self.path.glob("*/*/seed-*.json"))
        found = filter(None, (self._read(name.with_suffix("").as_posix()) for name in names))
        return sorted(found, key=lambda record: record["order"])

    def _read(self, place: str) -> Record | None:
        if not self.files.has(f"{place}.json"):
            return None
        record = self.files.read_json(f"{place}.json") | {"folder": place}
        # Deleting a run's folder is the way to have it trained again.
        return record if "error" in record or self.files.has(f"{place}/{PREDICTIONS}") else None

    def publish(self, table: pd.DataFrame, failures: pd.DataFrame) -> None:
        """Copies for a spreadsheet. capkit itself reads the records."""
        for name, frame in ((SCORES, table), (FAILURES, failures)):
            safe = frame.map(lambda value: as_text(value) if isinstance(value, str) else value)
            self.files.write_table(name, safe)


def _file_name(label: str) -> str:
    """Readable, legal on any system, and different for different labels."""
    plain = re.sub(r"[^a-zA-Z0-9]+", "-", label).strip("-")[:60]
    digest = hashlib.sha256(label.encode(errors="backslashreplace")).hexdigest()[:6]
    return label if plain == label != "" else f"{plain}_{digest}"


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
            counted = rare[task] if split in ("validation", "test") else []
            recall = weighted_recall(truth, probabilities.argmax(1), np.ones(len(truth)), counted)
            z = tested.get(f"latent_{task}", tested.get("latent"))
            order = np.nan if z is None else evaluation.grade_order(z.flatten(1), truth)
            calibrated = evaluation.with_temperature(probabilities, temperatures[task])
            rows.append(
                {"split": split, "task": task, "images": len(truth)}
                | evaluation.score(truth, probabilities)
                | {
                    "rare_recall": recall,
                    "grade_order": order,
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


def _graded_outside(run: Run, part: Part) -> pd.DataFrame:
    if run.config["settings"].get("start_from"):  # the plan has checked only the run's own data
        refuse_known(RunFolder(run.folder), part.data.table["path"], "external")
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
        "settings": exact_json.dumps(dict(cell.arm.chosen)),
        "source": cell.part.source,
        "loading": json.dumps(cell.part.loading, default=str),
    }
