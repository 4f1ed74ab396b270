"""The files of a study: a run folder for each run, and a record beside it once it is scored."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from capkit.runs.export import as_text
from capkit.runs.folder import CONFIG, PREDICTIONS, RunFolder
from capkit.studies.plan import Cell

FORMAT = 1
MARKER, SCORES, FAILURES = "study.json", "scores.csv", "failures.csv"
EXTERNAL = "external.csv"  # in a run folder: predictions.csv for the external sets
GROUPS = (
    "groups.csv"  # there too: which test and external photographs are of one patient, or copies
)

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
