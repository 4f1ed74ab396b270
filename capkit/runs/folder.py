"""The files of a run. Each is replaced whole or not at all, and none holds pickled code.

Each is checked against its checksum before it is read. Earlier releases wrote none.
"""

import json
import shutil
import tempfile
import warnings
import weakref
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from capkit.runs.identity import code_differences, differences
from capkit.utils.storage import replacing
from capkit.zoo.encoders import IMAGENET, Normalisation

FORMAT = 3  # 1 had no normalisation of its own, and 2 had the names that `capkit.upgrade` changes
CONFIG, HISTORY, SCORES = "config.json", "history.csv", "scores.json"
PREDICTIONS, SPLIT = "predictions.csv", "split.csv"
WEIGHTS, FROZEN_ENCODER = "weights.safetensors", "frozen_encoder.safetensors"
CHECKPOINT, FAMILIAR = "checkpoint.safetensors", "familiar.safetensors"
TRAINED_ON, CHECKSUMS = "trained_on.json", ".checksums.json"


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
        self._check(CONFIG)
        settings = config.get("settings", {})
        if settings.get("keep", "best") not in ("best", "last"):
            # From before capkit had this setting, so it is a keyword of the user's own method.
            config.setdefault("method_settings", {})["keep"] = settings.pop("keep")
        return config

    def normalisation(self) -> Normalisation:
        stored = self.config().get("normalisation")
        return (tuple(stored["mean"]), tuple(stored["std"])) if stored else IMAGENET

    @contextmanager
    def claimed(self, config: dict[str, Any]) -> Iterator[None]:
        """Hold the folder for this run, which must be new or the one already there."""
        if not self.writes:
            yield
            return
        self.refuse_another_run(config)
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise FileExistsError(f"Another process is training in {self.path}.") from None
        try:
            self.refuse_another_run(config)  # one may have begun and ended meanwhile
            for draft in self.path.glob(".draft-*"):  # left by a killed process
                draft.unlink()
            if not self.begun:
                self.write_json(CONFIG, config)
            yield
        finally:
            lock.release()

    def refuse_another_run(self, config: dict[str, Any]) -> None:
        if self.has(CONFIG):
            there = self.config()
            found = differences(there, config)
            if self.begun:  # a method that failed in its first epoch may be mended
                found += code_differences(there, config)
            if found:
                raise FileExistsError(
                    f"{self.path} holds a different run: {'; '.join(found)}. "
                    "Choose another folder, or delete that one."
                )
        elif self.path.is_file() or any(self.path.glob("[!.]*")):
            raise FileExistsError(f"{self.path} exists and is not a run. Choose a new folder.")

    def write_tensors(
        self, name: str, tensors: Mapping[str, Tensor], notes: Mapping[str, Any] | None = None
    ) -> None:
        if not self.writes:
            return
        plain = {
            key: value.to("cpu", memory_format=torch.contiguous_format, copy=True)
            for key, value in tensors.items()
        }
        with self._replacing(name) as draft:
            try:
                save_file(plain, draft, {"notes": json.dumps(notes)})
            except SafetensorError as error:
                raise OSError(str(error)) from error

    def read_tensors(self, name: str) -> tuple[dict[str, Tensor], Any]:
        is_checked = self._check(name)
        try:
            with safe_open(self.path / name, "pt") as file:
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
                notes = json.loads(file.metadata()["notes"])
        except SafetensorError as error:
            raise self._damaged(name, error) from error
        if not is_checked and any(tensor.isnan().any() for tensor in tensors.values()):
            raise self._damaged(name, "it holds NaN")
        return tensors, notes

    def write_json(self, name: str, value: Any) -> None:
        with self._replacing(name) as draft:
            draft.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")

    def read_json(self, name: str) -> Any:
        self._check(name)
        return self._parsed(name)

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        """On Windows a table that is open in Excel cannot be replaced: a newer lies beside it."""
        if not self.writes:
            return

        def write(path: Path) -> None:
            with self._replacing(path.name) as draft:
                table.to_csv(draft, index=False, encoding="utf-8-sig", errors="backslashreplace")

        newer = self._newer(name)
        try:
            write(self.path / name)
        except PermissionError:
            told = newer.exists()
            write(newer)
            if not told:
                warnings.warn(
                    f"{self.path / name} could not be replaced, and may be open in another "
                    f"program. Meanwhile capkit writes and reads {newer.name}.",
                    stacklevel=2,
                )
        else:
            newer.unlink(missing_ok=True)

    def read_table(self, name: str) -> pd.DataFrame:
        name = self._newer(name).name if self._newer(name).exists() else name
        is_checked, texts = self._check(name), dict.fromkeys(("path", "split", "patient"), str)
        try:  # a patient may be called "NA"
            table = pd.read_csv(self.path / name, dtype=texts, keep_default_na=False, na_values="")
        except ValueError as error:
            raise self._damaged(name, error) from error
        if not is_checked and name in (PREDICTIONS, HISTORY) and self.has(SCORES):
            held_out = (self.read_table(SPLIT)["split"] != "train").sum()
            rows = held_out if name == PREDICTIONS else self.config()["settings"]["epochs"]
            if len(table) != rows:
                raise self._damaged(name, f"it has {len(table)} rows of {rows}")
        return table

    @contextmanager
    def _replacing(self, name: str) -> Iterator[Path]:
        """The checksum goes first, with the old file's, so that a kill leaves either valid."""
        with replacing(self.path / name) as draft:
            yield draft
            if name == CONFIG or self.has(CONFIG):  # a study's own folder has many writers
                known, new = self._checksums(), _checksum(draft)
                if new not in known.get(name, ()):
                    old = [_checksum(self.path / name)] if self.has(name) else []
                    with replacing(self.path / CHECKSUMS) as record:
                        record.write_text(json.dumps(known | {name: [*old, new]}), "utf-8")

    def _check(self, name: str) -> bool:
        """Whether the file has a checksum. If it fails that, raise."""
        found, known = _checksum(self.path / name), self._checksums()
        if found not in known.get(name, [found]):
            why = f"it has changed since it was written (if on purpose, delete {CHECKSUMS} there)"
            raise self._damaged(name, why)
        return name in known

    def _checksums(self) -> dict[str, list[int]]:
        return self._parsed(CHECKSUMS) if self.has(CHECKSUMS) else {}

    def _parsed(self, name: str) -> Any:
        try:
            return json.loads((self.path / name).read_bytes())
        except ValueError as error:
            raise self._damaged(name, error) from error

    def _damaged(self, name: str, why: object) -> ValueError:
        advice = "Restore it, or train in a new folder."
        return ValueError(f"{self.path / name} is damaged: {why}. {advice}")

    def _newer(self, name: str) -> Path:
        return (self.path / name).with_suffix(".newer.csv")


def _checksum(path: Path) -> int:
    """CRC-32, since it is against accidents and a checkpoint can be most of a gigabyte."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum
