"""The files of a run. Each is replaced whole or not at all, and none holds pickled code."""

import json
import shutil
import tempfile
import warnings
import weakref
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

FORMAT = 2  # 1, which earlier releases read too, has ImageNet's normalisation for every encoder
CONFIG, HISTORY, SCORES = "config.json", "history.csv", "scores.json"
PREDICTIONS, SPLIT = "predictions.csv", "split.csv"
WEIGHTS, FROZEN_ENCODER = "weights.safetensors", "frozen_encoder.safetensors"
CHECKPOINT, FAMILIAR = "checkpoint.safetensors", "familiar.safetensors"
TRAINED_ON = "trained_on.json"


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
        config = self.read_json(CONFIG)
        if not isinstance(config, dict) or not isinstance(config.get("format"), int):
            raise ValueError(f"{self.path} is not a run folder: its {CONFIG} is not capkit's.")
        if config["format"] > FORMAT:
            raise ValueError(
                f"{self.path} has format {config['format']}, and this capkit reads up to {FORMAT}. "
                "Upgrade capkit."
            )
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
        with replacing(self.path / name) as draft:
            try:
                save_file(plain, draft, {"notes": json.dumps(notes)})
            except SafetensorError as error:
                raise OSError(str(error)) from error

    def read_tensors(self, name: str) -> tuple[dict[str, Tensor], Any]:
        (self.path / name).open("rb").close()  # safetensors calls any refusal "No such file"
        try:
            with safe_open(self.path / name, "pt") as file:
                tensors = {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
                return tensors, json.loads(file.metadata()["notes"])
        except SafetensorError as error:
            raise ValueError(
                f"{self.path / name} is damaged: {error}. Restore it, or train in a new folder."
            ) from error

    def write_json(self, name: str, value: Any) -> None:
        with replacing(self.path / name) as draft:
            draft.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")

    def read_json(self, name: str) -> Any:
        try:
            return json.loads((self.path / name).read_bytes())
        except ValueError as error:
            raise ValueError(f"{self.path / name} is damaged: {error}.") from error

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        """On Windows a table that is open in Excel cannot be replaced: a newer lies beside it."""
        if not self.writes:
            return

        def write(path: Path) -> None:
            with replacing(path) as draft:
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
        newer = self._newer(name)
        return pd.read_csv(
            newer if newer.exists() else self.path / name,
            dtype={"path": str, "patient": str},
            keep_default_na=False,  # a patient may be called "NA"
            na_values="",
        )

    def _newer(self, name: str) -> Path:
        return (self.path / name).with_suffix(".newer.csv")


def describe_format(normalisation: Normalisation) -> dict[str, Any]:
    """For config.json. An earlier release must refuse a run that it would normalise wrongly."""
    mean, std = normalisation
    number = 1 if normalisation == IMAGENET else FORMAT
    return {"format": number, "normalisation": {"mean": mean, "std": std}}
