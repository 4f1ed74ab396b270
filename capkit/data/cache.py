"""Each photograph is prepared once for each size, and its copies are recognised."""

import hashlib
import math
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from capkit.data.groups import joined_groups
from capkit.data.photographs import THUMBNAIL, Pixels, brightness, prepare
from capkit.data.readers.pictures import may_be_revised
from capkit.utils.messages import memory_advice, progress_bar, some_of, summarised
from capkit.utils.storage import cache_folder, replacing

PREPARATION = 2  # raise when `prepare` changes its output
USUAL_SIZE = 224  # looking for copies at this size also fills the cache for most runs
DAMAGED = (OSError, ValueError, EOFError, KeyError, BadZipFile)

# Mean difference of two 64 px thumbnails, of 255. A JPEG saved again stays well under it, and a
# second photograph of the same eye well over.
LARGEST_DIFFERENCE = 0.4
NEIGHBOURS = 6  # comparing only the nearest keeps the work linear when many pictures look alike


@dataclass(frozen=True)
class Summary:
    """What stays in memory of a photograph."""

    digest: str = ""
    sketch: NDArray[np.float64] | None = None
    brightness: float = math.nan
    whole_frame: bool = False
    fault: str = ""  # why it cannot be read


class Photographs:
    """Prepared photographs, read from the cache as they are asked for."""

    def __init__(self, entries: Sequence[tuple[str, Path]], size: int, crop: bool, progress: bool):
        self.entries, self.size, self.crop = entries, size, crop
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            work = pool.map(self._summary, range(len(entries)))
            self.summaries: list[Summary] = list(
                progress_bar(work, "Preparing photographs", progress, total=len(entries), delay=2)
            )
        digests = "".join(summary.digest for summary in self.summaries)
        self.fingerprint = hashlib.sha256(digests.encode()).hexdigest()

    def __len__(self) -> int:
        return len(self.entries)

    def pixels(self, rows: Iterable[int]) -> Pixels:
        """(rows, size, size, 3)"""
        return np.stack([self._read(row, "pixels")[0] for row in rows])

    @cached_property
    def groups(self) -> NDArray[np.int64]:
        """A number for each photograph, shared by its copies."""
        thumbnail = lru_cache(maxsize=4096)(lambda row: self._read(row, "thumbnail")[0])
        return _copy_groups([summary.sketch for summary in self.summaries], thumbnail)

    def _summary(self, row: int) -> Summary:
        try:
            small, digest, whole_frame = self._read(row, "thumbnail", "digest", "whole_frame")
        except ValueError as error:
            return Summary(fault=str(error))
        return Summary(str(digest), _sketch(small), brightness(small), bool(whole_frame))

    def _read(self, row: int, *names: str) -> list[np.ndarray]:
        path, cached = self.entries[row]
        try:
            with ZipFile(cached) as entry:
                return [self._array(name, entry.read(f"{name}.npy")) for name in names]
        except DAMAGED:
            pass
        with memory_advice(doing=f"reading {path}"):
            arrays = dict(vars(prepare(path, self.size, self.crop)))
            # Features are cached by digest, so a file whose pixels are read anew needs a new one.
            salt = b"revised" if arrays.pop("revised") else b""
            arrays["digest"] = hashlib.sha256(Path(path).read_bytes() + salt).hexdigest()
        cached.parent.mkdir(parents=True, exist_ok=True)
        with replacing(cached) as draft:
            np.savez(draft, **arrays)
        return [np.asarray(arrays[name]) for name in names]

    def _array(self, name: str, npy: bytes) -> np.ndarray:
        """The array that ends a .npy file. `np.load` would parse its header with `ast`, which is
        slow, and on Python 3.11 not safe in two threads at once."""
        dtype, shape = {
            "pixels": ("u1", (self.size, self.size, 3)),
            "thumbnail": ("u1", (THUMBNAIL, THUMBNAIL, 3)),
            "digest": ("U64", ()),
            "whole_frame": ("?", ()),
        }[name]
        length = np.dtype(dtype).itemsize * math.prod(shape)
        return np.frombuffer(npy, dtype, offset=len(npy) - length).reshape(shape)


def surveyed(
    paths: Iterable[str | Path], size: int = USUAL_SIZE, crop: bool = True, progress: bool = True
) -> Photographs:
    """Prepare what the cache lacks. An unreadable photograph's summary has a fault."""
    folder = cache_folder(f"photographs-{PREPARATION}/{size}-{'cropped' if crop else 'whole'}")
    entries = tuple((str(path), folder / f"{_identity(str(path))}.npz") for path in paths)
    return _remembered(entries, size, crop, progress)


def cached_photographs(
    paths: Iterable[str | Path], size: int, crop: bool = True, progress: bool = False
) -> Photographs:
    """The same, for training: unreadable photographs are named in one error."""
    photographs = surveyed(paths, size, crop, progress)
    if faults := [summary.fault for summary in photographs.summaries if summary.fault]:
        fix = "Replace these files, or leave them out. `capkit audit` lists them all."
        raise ValueError(summarised(faults, fix))
    pairs = zip(photographs.entries, photographs.summaries, strict=True)
    warn_uncropped([path for (path, _), summary in pairs if summary.whole_frame])
    return photographs


def warn_uncropped(paths: Sequence[str | Path]) -> None:
    if paths:
        warnings.warn(
            f"Found no retina's edge, so kept the whole frame of: {some_of(paths)}. "
            "Data that are not of retinas should be loaded with crop=False.",
            stacklevel=2,
        )


# Explorers and studies retrain on the same photographs again and again.
_remembered = lru_cache(maxsize=16)(Photographs)


def _identity(path: str) -> str:
    """Differs between files of one name, and changes when a file is edited in place."""
    try:
        stat, salt = os.stat(path), "revised again" if may_be_revised(path) else ""
    except OSError:
        return "missing"  # `prepare` reports it with the other faults
    facts = (os.path.abspath(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return hashlib.sha256(f"{facts!r}{salt}".encode()).hexdigest()[:32]


def _sketch(thumbnail: Pixels) -> NDArray[np.float64]:
    """16 block means, which cannot differ between two thumbnails more than their pixels do."""
    return thumbnail.reshape(4, len(thumbnail) // 4, 4, -1).mean((1, 3)).ravel()


def _copy_groups(
    sketches: Sequence[NDArray[np.float64] | None], thumbnail: Callable[[int], Pixels]
) -> NDArray[np.int64]:
    """For each photograph, the row of the first copy of it. One without a sketch is alone."""

    def alike(a: int, b: int) -> bool:
        return np.abs(thumbnail(a).astype(np.int16) - thumbnail(b)).mean() <= LARGEST_DIFFERENCE

    # Exact copies first, lest a crowd of them take up all of one another's neighbours.
    first: dict[bytes, int] = {}
    exact, points = list(range(len(sketches))), {}
    for row, point in enumerate(sketches):
        if point is not None:
            same = first.setdefault(point.tobytes(), row)
            if same != row and alike(same, row):
                exact[row] = same
            else:
                points[row] = point
    near = set()
    if rows := list(points):
        tree, reach = KDTree(list(points.values())), 16 * LARGEST_DIFFERENCE + 1e-9
        _, nearest = tree.query(tree.data, NEIGHBOURS + 1, p=1, distance_upper_bound=reach)
        for row, others in zip(rows, nearest, strict=True):
            near |= {(min(row, rows[at]), max(row, rows[at])) for at in others if at < len(rows)}
    return joined_groups(exact, pairs=[(a, b) for a, b in sorted(near) if a != b and alike(a, b)])
