"""What a study keeps of each run: a folder, and beside it a record with its rows of the table."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from filelock import FileLock

from capkit.runs import identity
from capkit.runs.folder import CONFIG, PREDICTIONS, RunFolder
from capkit.runs.folder import FORMAT as RUN_FORMAT
from capkit.studies.plan import Job
from capkit.utils.exact_json import without_nan
from capkit.utils.storage import replacing

FORMAT = 1
MARKER, SCORES, FAILURES = "study.json", "scores.csv", "failures.csv"
EXTERNAL = "external.csv"  # in a run folder: predictions.csv for the external sets
GROUPS = "groups.csv"  # there too: which photographs are of one patient, or copies

Record = dict[str, Any]


def place(job: Job) -> str:
    """The run's folder, relative to the study's. Its record is that name with .json."""
    fold = "" if job.part.fold is None else f"-fold-{job.part.fold}"
    return f"{_file_name(job.part.label)}/{_file_name(job.arm.label)}/seed-{job.seed}{fold}"


def _file_name(label: str) -> str:
    """Readable, legal on any system, and different for different labels."""
    plain = re.sub(r"[^a-zA-Z0-9]+", "-", label).strip("-")[:60]
    digest = hashlib.sha256(label.encode(errors="backslashreplace")).hexdigest()[:6]
    return label if plain == label != "" else f"{plain}_{digest}"


def external_fingerprints(job: Job) -> dict[str, str]:
    return {
        part.label: identity.fingerprint(
            job.photographs(part.data).digests,
            identity.labels_of(part.data, part.data.tasks),
            part.data.crop,
        )
        for part in job.external
    }


class StudyFolder:
    def __init__(self, files: RunFolder, *, may_be_new: bool) -> None:
        self.files, self.path = files, files.path
        if files.has(MARKER):
            if (found := files.read(MARKER)["format"]) > FORMAT:
                raise ValueError(
                    f"{self.path} has format {found}, and this capkit reads up to {FORMAT}. "
                    "Upgrade capkit."
                )
        elif not may_be_new:
            raise FileNotFoundError(f"{self.path} is not a study: it has no {MARKER}.")
        elif self.path.is_file() or any(self.path.glob("[!.]*")):
            raise FileExistsError(f"{self.path} exists and is not a study. Choose a new folder.")

    def claim(self, jobs: Sequence[Job]) -> None:
        """Runs are averaged by label, so a label must mean one thing, also to other live studies.

        The first seed of each gets its config.json now, which any later study will check.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".lock"):
            if not self.files.has(MARKER):
                self.files.write(MARKER, {"format": FORMAT})
            firsts = {(job.arm.label, job.part.label, job.part.fold): job for job in jobs[::-1]}
            for job in firsts.values():
                self._refuse_other_runs(job)
            for job in filter(self.is_done, jobs):
                self._refuse_other_external(job)
            for job in firsts.values():
                run = RunFolder(self.path / place(job))
                if not run.begun and (not run.has(CONFIG) or self.record(place(job))):
                    (self.path / f"{place(job)}.json").unlink(missing_ok=True)  # an earlier failure
                    run.path.mkdir(parents=True, exist_ok=True)
                    run.write(CONFIG, _described(job))

    def _refuse_other_runs(self, job: Job) -> None:
        own = self.path / place(job)
        for run in (RunFolder(path.parent) for path in own.parents[1].glob(f"*/seed-*/{CONFIG}")):
            record = self.record(run.path.relative_to(self.path).as_posix()) or {}
            if "error" in record and not run.begun:  # it failed at once, and holds nothing
                continue
            fold = run.path.name.partition("fold")[2]
            if bool(fold) != (job.part.fold is not None):
                raise FileExistsError(
                    f"{self.path} cannot hold runs on {job.part.label} both with folds and "
                    "without. Choose another folder."
                )
            if run.path.parent == own.parent and fold == own.name.partition("fold")[2]:
                same = replace(job, seed=run.config()["seed"])
                run.refuse_differences(_described(same), same.data, job.photographs(same.data))

    def _refuse_other_external(self, job: Job) -> None:
        record, wanted = self.record(place(job)) or {}, external_fingerprints(job)
        stored = {label: wanted.get(label) for label in record["external"]}
        if not wanted.items() <= (stored | record.get("external_data", {})).items():
            raise FileExistsError(f"{job} was scored on other external sets. Use another folder.")

    def is_done(self, job: Job) -> bool:
        return "rows" in (self.record(place(job)) or {})

    def record(self, place: str) -> Record | None:
        if not self.files.has(f"{place}.json"):
            return None
        record = json.loads((self.path / f"{place}.json").read_bytes()) | {"folder": place}
        # Deleting a run's folder is the way to have it trained again.
        return record if "error" in record or self.files.has(f"{place}/{PREDICTIONS}") else None

    def records(self, places: Iterable[str] | None = None) -> list[Record]:
        """Those of some runs or of all, in the order in which their study listed them."""
        files = sorted(self.path.glob("*/*/seed-*.json"))
        every = (path.relative_to(self.path).with_suffix("").as_posix() for path in files)
        found = list(filter(None, map(self.record, every if places is None else places)))
        return sorted(found, key=lambda record: record["order"]) if places is None else found

    def write_record(self, job: Job, record: Record) -> None:
        with replacing(self.path / f"{place(job)}.json") as draft:
            draft.write_text(json.dumps(without_nan(record), indent=2) + "\n", encoding="utf-8")

    def publish(self, table: pd.DataFrame, failures: pd.DataFrame) -> None:
        """Copies for a spreadsheet. One that may have been edited is kept under another name."""
        with FileLock(self.path / ".lock"):
            for name, frame in ((SCORES, table), (FAILURES, failures)):
                found = self.files.checksum(name) if self.files.has(name) else None
                if found is not None and found not in self.files.checksums().get(name, ()):
                    kept = name.replace(".csv", f".{found:08x}.csv")
                    shutil.copy(self.path / name, self.path / kept)
                self.files.write(name, frame)


def _described(job: Job) -> dict[str, Any]:
    photographs = job.photographs(job.data)
    return {"format": RUN_FORMAT} | identity.describe(job.config, job.data, photographs)
