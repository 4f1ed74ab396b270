"""What a user hands to a grader, prepared batch by batch exactly as in training."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from capkit.clinic.doubts import Familiar
from capkit.data.cache import warn_uncropped
from capkit.data.dataset import Dataset
from capkit.data.photographs import Pixels, find_photographs, prepare
from capkit.data.readers.tables import images_in
from capkit.runs.inputs import EVALUATION_BATCH
from capkit.utils.messages import progress_bar

Bytes = bytes | bytearray | memoryview
Picture = str | Path | Bytes | BinaryIO | Image.Image | np.ndarray | Tensor
Images: TypeAlias = Picture | Iterable[Picture] | pd.DataFrame | Dataset


class Pictures:
    """Iterating gives batches of pixels.

    Given what is `familiar`, each picture's flaw is noted in `flaws`, and an unreadable one is
    noted in `errors` and left black. Otherwise that is an error.
    """

    def __init__(self, images: Images, size: int, crop: bool, familiar: Familiar | None) -> None:
        self.items, self.size, self.crop, self.familiar = _listed(images), size, crop, familiar
        self.paths = [item for item in self.items if isinstance(item, Path)]
        self.names = [
            str(item) if isinstance(item, Path) else f"<image {row}>"
            for row, item in enumerate(self.items)
        ]
        self.errors: dict[int, str] = {}
        self.flaws: dict[int, str] = {}
        self._uncropped: list[int] = []

    def __iter__(self) -> Iterator[Tensor]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            parts = torch.arange(len(self.items)).split(EVALUATION_BATCH)
            for rows in progress_bar(parts, "Grading", True, delay=5):
                # Pillow reads an open image lazily, and not safely from two threads at once.
                from_files = all(isinstance(self.items[row], Path) for row in rows)
                each = pool.map if from_files else map
                yield torch.from_numpy(np.stack(list(each(self._pixels, rows.tolist()))))
        warn_uncropped([self.names[row] for row in sorted(self._uncropped)])

    def _pixels(self, row: int) -> Pixels:
        try:
            ready = prepare(self.items[row], self.size, self.crop)
        except ValueError as error:
            if self.familiar is None:
                raise
            self.errors[row] = str(error)
            return np.zeros((self.size, self.size, 3), np.uint8)
        if ready.whole_frame:
            self._uncropped.append(row)
        if self.familiar is not None:
            self.flaws[row] = self.familiar.flaw(ready, retinas=self.crop)
        return ready.pixels


def _listed(images: Any) -> list[Any]:
    """One item for each picture: a Path, a file's bytes, a PIL image or an array."""
    if isinstance(images, str | os.PathLike):
        return find_photographs(Path(images))
    if isinstance(images, Dataset | pd.DataFrame):
        images = images_in(images.table if isinstance(images, Dataset) else images)
    is_array = isinstance(images, Tensor) or (
        isinstance(images, np.ndarray) and images.dtype.kind in "buif"
    )
    is_one = isinstance(images, Image.Image | Bytes) or hasattr(images, "read")
    pictures = list(map(_plain, [images] if is_one or (is_array and images.ndim != 4) else images))
    if not pictures:
        raise ValueError("No photographs were given.")
    return pictures


def _plain(picture: Any) -> Any:
    if isinstance(picture, str | os.PathLike):
        return Path(picture).expanduser()
    if hasattr(picture, "read"):
        if getattr(picture, "seekable", bool)():  # one that was just written stands at its end
            picture.seek(0)
        return picture.read()
    return bytes(picture) if isinstance(picture, Bytes) else picture
