"""From a file to the square of pixels that a network sees."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

Pixels = NDArray[np.uint8]

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
MOST_PIXELS = 80_000_000  # IDRiD's camera gives 12 million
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


def find_photographs(source: str | Path | Iterable[str | Path]) -> list[Path]:
    """The photographs in and below a folder, or the files given, in their order."""
    if not isinstance(source, str | Path):
        found = [Path(path).expanduser() for path in source]
    elif (folder := Path(source).expanduser()).is_dir():
        found = [
            path
            for path in sorted(folder.rglob("*"))
            if path.suffix.lower() in SUFFIXES
            and path.is_file()
            and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        ]
    else:
        found = [folder]
    if not found:
        raise ValueError(f"No photographs ({', '.join(SUFFIXES)}) in {source}.")
    return found


def _decode(path: str | Path, size: int) -> Image.Image:
    try:
        with Image.open(path) as file:
            if file.width * file.height > MOST_PIXELS:
                raise ValueError(f"it has more than {MOST_PIXELS:,} pixels")
            # A JPEG decodes several times faster at a reduced scale. Leave room for the crop.
            enough = max(size, 224) * 3 // 2
            file.draft("RGB", (enough, enough))
            picture = ImageOps.exif_transpose(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ValueError(f"Cannot read the photograph {path}: {reason}.") from error
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    return picture.convert("RGB")
