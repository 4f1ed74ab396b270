"""From a file, a PIL image or an array to the square of pixels that a network sees."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from capkit.data.readers.depth import DIMMEST_RETINA, Depth
from capkit.data.readers.files import photographs_in
from capkit.data.readers.pictures import PICTURES, SUFFIXES, Picture, read_picture

Pixels = NDArray[np.uint8]
THUMBNAIL = 64
VERY_DARK = 60  # of 255, for a picture's `brightness`


@dataclass(frozen=True)
class Prepared:
    pixels: Pixels  # (size, size, 3)
    thumbnail: Pixels  # of the whole frame, to recognise a copy
    whole_frame: bool  # no retina's edge was found to crop to
    needed_white: int  # see `Depth`


def prepare(source: Picture, size: int, crop: bool = True, white: int = 0) -> Prepared:
    """Decode a photograph, crop it to the retina, pad it square and resize it.

    `source` is a path, a PIL image, or an array or tensor of shape (H, W), (H, W, C) or (C, H, W)
    with 1, 3 or 4 channels. It may hold whole numbers of 8 or 16 bits, booleans, or floats from 0
    to 1 or from 0 to 255. It is not changed, and gives the pixels that its PNG file would.
    """
    depth = Depth(white)
    picture = read_picture(source, max(size, 224) * 3 // 2, depth)  # with room for the crop
    thumbnail = picture.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX)
    box = retina_box(np.asarray(picture)) if crop else None
    kept = picture.crop(box)
    if max(kept.size) > 16 * min(kept.size):  # padding a long strip square would fill the memory
        kept.thumbnail((size, size))
    side = max(kept.size)
    square = Image.new("RGB", (side, side))
    square.paste(kept, ((side - kept.width) // 2, (side - kept.height) // 2))
    square = square.resize((size, size), Image.Resampling.BICUBIC)
    return Prepared(np.array(square), np.array(thumbnail), crop and box is None, depth.needed)


def retina_box(pixels: Pixels) -> tuple[int, int, int, int] | None:
    """(left, top, right, bottom) of the lit disc; None if all is dark or there is no border."""
    light = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    bright = float(np.percentile(light[::4, ::4], 90))
    lit = light > max(DIMMEST_RETINA / 2, 0.15 * bright)
    if bright < DIMMEST_RETINA or lit.mean() > 0.98:
        return None
    # A share of each line, so that a date stamp or a speck in the border does not count.
    rows, columns = np.flatnonzero(lit.mean(1) > 0.04), np.flatnonzero(lit.mean(0) > 0.04)
    if min(len(rows), len(columns)) < min(light.shape) / 3:
        return None
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


def brightness(thumbnail: Pixels) -> float:
    """The level that a tenth of the frame exceeds, which a black border does not lower."""
    light = thumbnail.max(-1).ravel()
    rank = len(light) * 9 // 10
    return float(np.partition(light, rank)[rank])


def find_photographs(source: str | Path) -> list[Path]:
    """The photographs in and below a folder, or the one file."""
    place = Path(source).expanduser()
    if not place.exists():
        raise FileNotFoundError(f"There is no file or folder {place}.")
    found = photographs_in(place, PICTURES) if place.is_dir() else [place]
    if not found:
        raise ValueError(f"No photographs ({', '.join(SUFFIXES)}) in {source}.")
    return found
