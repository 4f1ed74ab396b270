"""The files of a run. Each is replaced whole, is checked on reading, and holds no pickled code."""

import json
import shutil
import tempfile
import warnings
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from capkit.data.cache import Photographs
from capkit.data.dataset import Dataset
from capkit.runs import identity
from capkit.runs.leaks import Seen
from capkit.runs.upgrade import FORMAT, earlier_fingerprints, upgraded
from capkit.utils.spreadsheets import read_csv, write_csv
from capkit.utils.storage import replacing

CONFIG, HISTORY, SCORES = "config.json", "history.csv", "scores.json"
PREDICTIONS, SPLIT = "predictions.csv", "split.csv"
WEIGHTS, FROZEN_ENCODER = "weights.safetensors", "frozen_encoder.safetensors"
CHECKPOINT, FAMILIAR, SEEN = "checkpoint.safetensors", "familiar.safetensors", "seen.safetensors"
CHECKSUMS = ".checksums.json"


class RunFolder:
    """Of several processes, only one `writes`. A temporary folder is not `resumable`."""

    def __init__(self, path: str | Path, resumable: bool = True, writes: bool = True) -> None:
        self.path = Path(path).expanduser().absolute()
        self.resumable, self.writes = resumable, writes

    @classmethod
    def temporary(cls) -> "RunFolder":
        """A folder that lasts as long as the object."""
        private = tempfile.mkdtemp(prefix="capkit-")
        # One level down, since a copy of the folder would inherit that one's mode.
        folder = cls(Path(private, "run"), resumable=False)
        weakref.finalize(folder, shutil.rmtree, private, ignore_errors=True)
        return folder

    @property
    def begun(self) -> bool:
        """Whether an epoch of training has been kept."""
        return self.has(CHECKPOINT) or self.has(SCORES)

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def config(self) -> dict[str, Any]:
        if not self.has(CONFIG):
            raise FileNotFoundError(f"{self.path} is not a run folder: it has no {CONFIG}.")
        config = self._parsed(CONFIG)
        if not isinstance(config, dict) or not isinstance(config.get("format"), int):
            raise ValueError(f"{self.path} is not a run folder: its {CONFIG} is not capkit's.")
        if config["format"] > FORMAT:
            raise ValueError(
                f"{self.path} has format {config['format']}, and this capkit reads up to {FORMAT}. "
                "Upgrade capkit."
            )
        return self.read(CONFIG)

    def seen(self) -> Seen:
        stored = Seen.from_tensors(*self.read(SEEN)) if self.has(SEEN) else None
        return upgraded(SEEN, stored, self) or self.read(SEEN)  # which names the missing file

    def refuse_another_run(
        self, here: dict[str, Any], data: Dataset, photographs: Photographs
    ) -> None:
        """`here` is from `identity.describe`. A run that has kept no epoch may be replaced."""
        if not self.has(CONFIG):
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                raise FileExistsError(f"{self.path} exists and is not a run. Choose a new folder.")
        elif self.config() and self.begun:
            self.refuse_differences(here, data, photographs)

    def refuse_differences(
        self, here: dict[str, Any], data: Dataset, photographs: Photographs
    ) -> None:
        there = self.config()
        theirs, ours = there["data"]["fingerprint"], here["data"]["fingerprint"]
        if theirs != ours and theirs in earlier_fingerprints(self, data, photographs.digests):
            there["data"]["fingerprint"] = ours
        found = identity.differences(there, here)
        if found := found + (identity.code_differences(there, here) if self.begun else []):
            raise FileExistsError(
                f"{self.path} holds a different run: {'; '.join(found)}. "
                "Choose another folder, or delete that one."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        if not self.writes:
            yield
            return
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise FileExistsError(f"Another process is training in {self.path}.") from None
        with lock:
            for draft in self.path.glob(".draft-*"):  # left by a killed process
                draft.unlink()
            yield

    def read(self, name: str) -> Any:
        """By the file's suffix: a table, what JSON holds, or tensors with their notes."""
        file = self._newer(name) if self.has(self._newer(name)) else name
        if not self.has(file):
            advice = "" if self.has(SCORES) else " The run is unfinished: train it again to resume."
            raise FileNotFoundError(f"{self.path} has no {name}.{advice}")
        found, known = self.checksum(file), self.checksums()
        if found not in known.get(file, [found]):
            why = f"it has changed since it was written (if on purpose, delete {CHECKSUMS} there)"
            raise self._damaged(file, why)
        content = self._parsed(file)
        if file not in known and (why := self._plain_damage(name, content)):
            raise self._damaged(file, why)
        return upgraded(name, content, self)

    def write(self, name: str, content: Any, notes: Any = None) -> None:
        """On Windows a table that is open in Excel cannot be replaced: a newer lies beside it."""
        if not self.writes:
            return
        newer = self._newer(name)
        try:
            self._write(name, content, notes)
        except PermissionError:
            if not name.endswith(".csv"):
                raise
            if not self.has(newer):
                message = (
                    f"{self.path / name} may be open in another program, so capkit uses {newer}."
                )
                warnings.warn(message, stacklevel=2)
            self._write(newer, content, notes)
        else:
            (self.path / newer).unlink(missing_ok=True)

    def checksum(self, name: str) -> int:
        """CRC-32, since it is against accidents and a checkpoint can be most of a gigabyte."""
        checksum = 0
        with (self.path / name).open("rb") as file:
            while block := file.read(2**20):
                checksum = zlib.crc32(block, checksum)
        return checksum

    def checksums(self) -> dict[str, list[int]]:
        return self._parsed(CHECKSUMS) if self.has(CHECKSUMS) else {}

    def _write(self, name: str, content: Any, notes: Any) -> None:
        with replacing(self.path / name) as draft:
            if isinstance(content, pd.DataFrame):
                write_csv(content, draft)
            elif name.endswith(".json"):
                draft.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
            else:
                layout = {"memory_format": torch.contiguous_format, "copy": True}
                plain = {key: value.to("cpu", **layout) for key, value in content.items()}
                try:
                    save_file(plain, draft, {"notes": json.dumps(notes)})
                except SafetensorError as error:
                    raise OSError(str(error)) from error
            # The checksum goes first, with the old file's, so that a kill leaves either valid.
            known, new = self.checksums(), self.checksum(draft.name)
            if new not in known.get(name, ()):
                old = [self.checksum(name)] if self.has(name) else []
                with replacing(self.path / CHECKSUMS) as record:
                    record.write_text(json.dumps(known | {name: [*old, new]}), "utf-8")

    def _parsed(self, name: str) -> Any:
        try:
            if name.endswith(".csv"):
                return read_csv(self.path / name)
            if name.endswith(".json"):
                return json.loads((self.path / name).read_bytes())
            with safe_open(self.path / name, "pt") as file:
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
                return tensors, json.loads(file.metadata()["notes"])
        except (ValueError, SafetensorError) as error:
            raise self._damaged(name, error) from error

    def _plain_damage(self, name: str, content: Any) -> str:
        """What shows in a file without a checksum."""
        if name.endswith(".safetensors"):
            return "it holds NaN" if any(one.isnan().any() for one in content[0].values()) else ""
        if name not in (PREDICTIONS, HISTORY) or not self.has(SCORES):
            return ""
        held_out = (self.read(SPLIT)["split"] != "train").sum()
        rows = held_out if name == PREDICTIONS else self.config()["settings"]["epochs"]
        return "" if len(content) == rows else f"it has {len(content)} rows of {rows}"

    def _damaged(self, name: str, why: object) -> ValueError:
        advice = "Restore it, or train in a new folder."
        return ValueError(f"{self.path / name} is damaged: {why}. {advice}")

    def _newer(self, name: str) -> str:
        return f"{name.removesuffix('.csv')}.newer.csv"
