"""Each photograph is prepared once for each size, and then read from the cache."""

import hashlib
import math
import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from capkit.data import copies
from capkit.data.groups import joined_groups
from capkit.data.photographs import Pixels, brightness, prepare
from capkit.utils.messages import memory_advice, progress_bar, some_of, summarised
from capkit.utils.storage import cache_folder, replacing

PREPARATION = 2  # raise when `prepare` changes its output
USUAL_SIZE = 224  # looking for copies at this size also fills the cache for most runs


@dataclass(frozen=True)
class Summary:
    """What stays in memory of a photograph."""

    digest: str = ""  # of its file
    sketch: NDArray[np.float64] | None = None
    signature: NDArray[np.float64] | None = None
    brightness: float = math.nan
    whole_frame: bool = False
    needed_white: int = 0
    fault: str = ""  # why it cannot be read


class Photographs:
    """Prepared photographs. Each of the `entries` is a file's path, and that of its cache entry."""

    def __init__(
        self,
        entries: tuple[tuple[str, Path], ...],
        size: int,
        crop: bool,
        white: int,
        progress: bool,
    ) -> None:
        self.entries, self.size, self.crop, self.white = entries, size, crop, white
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            work = pool.map(self._summary, range(len(entries)))
            bar = progress_bar(work, "Preparing photographs", progress, total=len(entries), delay=2)
            self.summaries: list[Summary] = list(bar)
        self.digests = [summary.digest for summary in self.summaries]
        self.whites = [each.needed_white for each in self.summaries if each.needed_white]
        self.white = white or max(self.whites, default=0)

    def __len__(self) -> int:
        return len(self.entries)

    def pixels(self, rows: Iterable[int]) -> Pixels:
        """(rows, size, size, 3)"""
        return np.stack([self._read(row, "pixels")[0] for row in rows])

    @cached_property
    def duplicates(self) -> NDArray[np.int64]:
        """A number for each photograph, shared by those with the same thumbnail."""
        thumbnail = lru_cache(maxsize=4096)(lambda row: self._read(row, "thumbnail")[0])
        return copies.duplicate_groups([summary.sketch for summary in self.summaries], thumbnail)

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """The same for all copies, the reduced and the much compressed ones too."""
        firsts = {row: self.summaries[row].signature for row in np.unique(self.duplicates).tolist()}
        points = {row: point for row, point in firsts.items() if point is not None}
        near = copies.near_pairs(points, copies.reach_among(list(points.values())))
        return joined_groups(self.duplicates, pairs=near)

    @cached_property
    def signatures(self) -> np.ndarray:
        return np.array([summary.signature for summary in self.summaries]).reshape(-1, 64)

    def objection(self) -> str:
        """Why no model should be trained or scored on these as a whole, if there is a reason."""
        pairs = zip(self.entries, self.summaries, strict=True)
        uncropped = [os.path.basename(path) for (path, _), each in pairs if each.whole_frame]
        if len(uncropped) > max(1, len(self) / 4):
            return (
                f"{len(uncropped)} of {len(self)} pictures have no retina's edge to crop to "
                f"({some_of(uncropped)}), so cropping the others would change their scale. Load "
                "pictures of anything else, or retinas that are already cropped, with crop=False."
            )
        shallow = sum(16 * white < self.white for white in self.whites)
        if shallow > max(1, len(self.whites) / 10):
            return (
                f"These pictures have several depths: white is {self.white} in some, and {shallow} "
                "stay below a sixteenth of that. Save them all with 8 bits."
            )
        return ""

    def _summary(self, row: int) -> Summary:
        names = "thumbnail", "digest", "whole_frame", "needed_white"
        try:
            small, digest, *facts = self._read(row, *names)
        except ValueError as error:
            return Summary(fault=str(error))
        looks = copies.sketch(small), copies.signature(small), brightness(small)
        return Summary(digest.tobytes().hex(), *looks, *(fact.item() for fact in facts))

    def _read(self, row: int, *names: str) -> list[np.ndarray]:
        path, cached = self.entries[row]
        with suppress(OSError, SafetensorError), safe_open(cached, "np") as entry:
            return [entry.get_tensor(name) for name in names]
        with memory_advice(doing=f"reading {path}"):
            prepared = prepare(path, self.size, self.crop, self.white)
            arrays = {name: np.atleast_1d(value) for name, value in vars(prepared).items()}
            arrays["digest"] = np.frombuffer(hashlib.sha256(Path(path).read_bytes()).digest(), "u1")
        cached.parent.mkdir(parents=True, exist_ok=True)
        with replacing(cached) as draft:
            draft.write_bytes(save(arrays))
        return [arrays[name] for name in names]


def surveyed(
    paths: Iterable[str | Path],
    size: int = USUAL_SIZE,
    crop: bool = True,
    progress: bool = True,
    white: int = 0,
) -> Photographs:
    """Prepare what the cache lacks. An unreadable photograph's summary has a fault.

    Deep pictures share one `white`. Unless it is given, it is the highest that any of them needs.
    """
    files = list(map(str, paths))
    folder = cache_folder(
        f"photographs-{PREPARATION}/{size}-{'cropped' if crop else 'whole'}-{white}"
    )
    entries = tuple((path, folder / f"{_identity(path)}.safetensors") for path in files)
    found = _remembered(entries, size, crop, white, progress)
    is_mixed = not white and len(set(found.whites)) > 1
    return surveyed(files, size, crop, progress, found.white) if is_mixed else found


def cached_photographs(
    paths: Iterable[str | Path],
    size: int,
    crop: bool = True,
    progress: bool = False,
    white: int = 0,
) -> Photographs:
    """The same, for training: unreadable photographs are named in one error."""
    photographs = surveyed(paths, size, crop, progress, white)
    if faults := [summary.fault for summary in photographs.summaries if summary.fault]:
        fix = "Replace these files, or leave them out. `capkit audit` lists them all."
        raise ValueError(summarised(faults, fix))
    return photographs


# Explorers and studies retrain on the same photographs again and again.
_remembered = lru_cache(maxsize=16)(Photographs)


def _identity(path: str) -> str:
    """Differs between files of one name, and changes when a file is edited in place."""
    try:
        stat = os.stat(path)
    except OSError:
        return "missing"  # `prepare` reports it with the other faults
    facts = (os.path.abspath(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]
