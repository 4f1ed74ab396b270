"""Each photograph is prepared once for each size, into a file of its own."""

import hashlib
import os
import warnings
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from capkit.data.copies import copy_groups
from capkit.data.photographs import Pixels, prepare
from capkit.data.progress import progress_bar
from capkit.data.storage import cache_folder, replacing

PREPARATION = 1  # raise when `prepare` changes its output
DAMAGED = (OSError, ValueError, EOFError, KeyError, BadZipFile)


class Photographs:
    """Prepared photographs, read from the cache as they are asked for."""

    def __init__(self, entries: Sequence[tuple[str, Path]], size: int, crop: bool, progress: bool):
        self.entries, self.size, self.crop = entries, size, crop
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            work = pool.map(self._summary, range(len(entries)))
            found = list(
                progress_bar(work, "Preparing photographs", progress, total=len(entries), delay=2)
            )
        faults = [item for item in found if isinstance(item, str)]
        if faults:
            raise ValueError("\n".join(faults))
        digests, self._thumbnails, whole = zip(*found, strict=True)
        self.fingerprint = hashlib.sha256("".join(map(str, digests)).encode()).hexdigest()
        warn_uncropped([path for (path, _), kept in zip(entries, whole, strict=True) if kept])

    def __len__(self) -> int:
        return len(self.entries)

    def pixels(self, rows: Iterable[int]) -> Pixels:
        """(rows, size, size, 3)"""
        return np.stack([self._read(row)["pixels"] for row in rows])

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """A number for each photograph, shared by its copies."""
        return copy_groups(np.stack(self._thumbnails))

    def _summary(self, row: int) -> list[np.ndarray] | str:
        try:
            entry = self._read(row)
        except ValueError as error:
            return str(error)
        return [entry["digest"], entry["thumbnail"], entry["whole_frame"]]

    def _read(self, row: int) -> dict[str, np.ndarray]:
        path, cached = self.entries[row]
        try:
            with cached.open("rb") as file:
                return dict(np.load(file))
        except DAMAGED:
            entry = vars(prepare(path, self.size, self.crop))
        entry = entry | {"digest": hashlib.sha256(Path(path).read_bytes()).hexdigest()}
        cached.parent.mkdir(parents=True, exist_ok=True)
        with replacing(cached) as draft:
            np.savez(draft, **entry)
        return {name: np.asarray(value) for name, value in entry.items()}


def cached_photographs(
    paths: Iterable[str | Path], size: int, crop: bool = True, progress: bool = False
) -> Photographs:
    """Prepare what the cache lacks. Every unreadable photograph is named in one error."""
    folder = cache_folder(f"photographs-{PREPARATION}/{size}-{'cropped' if crop else 'whole'}")
    entries = tuple((str(path), folder / f"{_identity(path)}.npz") for path in paths)
    return _remembered(entries, size, crop, progress)


def warn_uncropped(paths: Sequence[str | Path]) -> None:
    if paths:
        names = ", ".join(map(str, paths))
        warnings.warn(f"Found no retina's edge, so kept the whole frame of: {names}", stacklevel=2)


# Explorers retrain on the same photographs again and again.
_remembered = lru_cache(maxsize=4)(Photographs)


def _identity(path: str | Path) -> str:
    """Differs between files of one name, and changes when a file is edited in place."""
    try:
        stat = Path(path).stat()
    except OSError:
        return "missing"  # `prepare` reports it with the other faults
    facts = (os.path.abspath(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
