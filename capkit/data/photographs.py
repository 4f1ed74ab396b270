"""From a file to the square of pixels that a network sees."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

Pixels = NDArray[np.uint8]

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff")
OTHER_PICTURES = (".bmp", ".gif", ".webp", ".heic", ".dcm")  # not read, but not passed over
FORMATS = ("JPEG", "PNG", "TIFF")
MOST_PIXELS = 80_000_000  # IDRiD's camera gives 12 million
WHITES = tuple(2**bits - 1 for bits in (1, 8, 10, 12, 14, 16))
THUMBNAIL = 64
DIMMEST_RETINA = 16  # of 255


@dataclass(frozen=True)
class Prepared:
    pixels: Pixels  # (size, size, 3)
    thumbnail: Pixels  # of the whole frame, to recognise a copy
    whole_frame: bool  # no retina's edge was found to crop to


def prepare(path: str | Path, size: int, crop: bool = True) -> Prepared:
    """Decode a photograph, crop it to the retina, pad it square and resize it."""
    picture = _decode(path, size)
    thumbnail = picture.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX)
    box = retina_box(np.asarray(picture)) if crop else None
    kept = picture.crop(box)
    if max(kept.size) > 16 * min(kept.size):  # padding a long strip square would fill the memory
        kept.thumbnail((size, size))
    side = max(kept.size)
    square = Image.new("RGB", (side, side))
    square.paste(kept, ((side - kept.width) // 2, (side - kept.height) // 2))
    square = square.resize((size, size), Image.Resampling.BICUBIC)
    return Prepared(np.array(square), np.array(thumbnail), crop and box is None)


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
    return float(np.partition(light, tenth := len(light) * 9 // 10)[tenth])


def find_photographs(source: str | Path | Iterable[str | Path]) -> list[Path]:
    """The photographs in and below a folder, or the files given, in their order."""
    if not isinstance(source, str | Path):
        found = [Path(path).expanduser() for path in source]
    elif (folder := Path(source).expanduser()).is_dir():
        found = photographs_in(folder, SUFFIXES + OTHER_PICTURES)
    elif folder.exists():
        found = [folder]
    else:
        raise FileNotFoundError(f"There is no file or folder {folder}.")
    if not found:
        raise ValueError(f"No photographs ({', '.join(SUFFIXES)}) in {source}.")
    return found


def photographs_in(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """Sorted. Links to folders are followed, since large data sets are often linked in."""
    found, seen = [], set()
    for parent, folders, files in os.walk(folder, onerror=_warn_closed, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        wanted = [name for name in files if name.lower().endswith(suffixes)]
        found += [Path(parent, name) for name in wanted if not is_hidden(name)]
    return sorted(found)


def _warn_closed(error: OSError) -> None:
    if isinstance(error, PermissionError):
        warnings.warn(f"Could not look inside {error.filename}: {error.strerror}.", stacklevel=2)


def is_hidden(name: str) -> bool:
    """Also true of the shadow copies that macOS puts in a zip file."""
    return name.startswith((".", "__MACOSX"))


def _decode(path: str | Path, size: int) -> Image.Image:
    try:
        with Image.open(path, formats=FORMATS) as file:
            if file.width * file.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            # A JPEG decodes several times faster at a reduced scale. Leave room for the crop.
            enough = max(size, 224) * 3 // 2
            file.draft("RGB", (enough, enough))
            picture = ImageOps.exif_transpose(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        if isinstance(error, UnidentifiedImageError):
            reason = "it is not a JPEG, PNG or TIFF picture"
        if isinstance(error, Image.DecompressionBombError):
            reason = f"it has more than {MOST_PIXELS:,} pixels"
        raise ValueError(f"Cannot read the photograph {path}: {reason}.") from error
    if picture.mode.startswith(("I", "F")):
        # Pillow would clip deep grey to white. X-rays often fill only 10 to 14 of their 16 bits.
        values = np.nan_to_num(np.asarray(picture, dtype=np.float32)).clip(0)
        white = next((w for w in WHITES if w >= values.max()), values.max())
        picture = Image.fromarray((values * (255 / white)).round().astype(np.uint8))
    if picture.has_transparency_data:
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    return picture.convert("RGB")
