"""Files of each format and depth, PIL images and arrays, as upright pictures of 8 bits."""

import io
import os
from importlib.util import find_spec
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

Picture = str | os.PathLike | bytes | Image.Image | ArrayLike

USUAL = (".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff")
DICOM = (".dcm", ".dicom")
SUFFIXES = (*USUAL, ".bmp", ".webp", *DICOM)
# Not read, but named and not passed over.
OTHER_PICTURES = (".gif", ".heic", ".heif", ".avif", ".jp2", ".jxl", ".ppm", ".pgm", ".dng", ".cr2")
PICTURES = SUFFIXES + OTHER_PICTURES
PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
READ = "JPEG, PNG, TIFF, BMP, WebP or DICOM"
NEEDS_EXTRA = 'DICOM needs pydicom, which is an extra: pip install "capkit[dicom]"'

MOST_PIXELS = 80_000_000  # IDRiD's camera gives 12 million
WHITES = tuple(2**bits - 1 for bits in (1, 8, 10, 12, 14, 16, 24, 32))
DIMMEST_RETINA = 16  # of 255
CHANNELS = (1, 3, 4)  # grey, RGB and RGBA
ROUNDING = 1e-3  # how far arithmetic on floats may carry them past black or white
# Marks, in `Image.info`, a picture that an earlier capkit read otherwise.
REVISED = "capkit revised"

PNG_START = b"\x89PNG"
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_picture(source: Picture, enough: int) -> tuple[Image.Image, bool]:
    """An RGB copy, and whether it is `REVISED`. A JPEG may be reduced to `enough` pixels a side."""
    if isinstance(source, str | os.PathLike | bytes):
        picture = _from_file(source, enough)
    else:
        picture = _from_image(source) if isinstance(source, Image.Image) else _from_array(source)
    revised = bool(picture.info.get(REVISED))
    if picture.mode.startswith(("I", "F")):  # Pillow would clip deep grey to white
        picture = _from_deep(np.asarray(picture))
    if picture.has_transparency_data:
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    return picture.convert("RGB"), revised


def _from_file(source: str | os.PathLike | bytes, enough: int) -> Image.Image:
    """The format is told from the contents."""
    path = "in memory" if isinstance(source, bytes) else source
    try:
        # Given a path, Pillow maps a plain TIFF into memory, and scrambles one that is turned.
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as stream:
            head = stream.read(132)
            stream.seek(0)
            if head[128:] == b"DICM":
                return _dicom(stream)
            if head.startswith(TIFF_STARTS):
                return _tiff(stream)
            return _pillow(stream, enough, _is_deep_colour_png(head))
    except MemoryError:
        raise
    except Exception as error:  # each decoder meets a damaged file with errors of its own
        reason = getattr(error, "strerror", None) or " ".join(str(error).split()).rstrip(".")
        if isinstance(error, UnidentifiedImageError):
            reason = why_unread(str(path)) or f"it is not a {READ} picture"
        if isinstance(error, Image.DecompressionBombError):
            reason = f"it has more than {MOST_PIXELS:,} pixels"
        raise ValueError(f"Cannot read the photograph {path}: {reason or 'damaged'}.") from error


def why_unread(name: str) -> str:
    """What a file's name alone shows to be in the way, if anything."""
    suffix = os.path.splitext(name)[1].lower()
    if suffix in OTHER_PICTURES:
        return f"{suffix[1:].upper()} files are not read. Convert them to PNG"
    return NEEDS_EXTRA if suffix in DICOM and not find_spec("pydicom") else ""


def is_bare_dicom(path: str) -> bool:
    """Cameras export DICOM files with no suffix, such as IM000001 or 1.2.840.7."""
    name = os.path.basename(path)
    if os.path.splitext(name)[1].strip(".0123456789") or name.upper() == "DICOMDIR":
        return False
    return os.path.isfile(path) and os.access(path, os.R_OK) and _head(path)[128:] == b"DICM"


def may_be_revised(path: str) -> bool:
    """Whether an earlier capkit's cache entry may be wrong."""
    if path.lower().endswith(".png"):
        return _is_deep_colour_png(_head(path))
    return path.lower().endswith((".tif", ".tiff", *DICOM)) or is_bare_dicom(path)


def _to_eight_bits(values: np.ndarray, white: float | None = None) -> NDArray[np.uint8]:
    """(H, W) or (H, W, 3). Sensors fill 10 to 14 of 16 bits, and few files say how many."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    if low < -0.01 * high or _is_rescaled(values, high):
        raise ValueError(
            f"its values run from {low:g} to {high:g}, so black and white are not known. "
            "Save it with 8 bits"
        )
    white = white or _white(values, high)
    if white == 2**16 - 1 and values.ndim == 3 and values.dtype.kind in "ui":
        return (values.clip(0) >> 8).astype(np.uint8)  # as Pillow reads 16-bit colour
    return (values.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8)


def _is_rescaled(values: np.ndarray, high: float) -> bool:
    """Fractions a little above 1, which would be black on a scale of 255."""
    return 1 + ROUNDING < high < DIMMEST_RETINA and bool((values != values.round()).any())


def _white(values: np.ndarray, high: float) -> float:
    """That of the fewest usual bits that hold the brightest value."""
    if values.dtype.kind == "f":
        return next((white for white in WHITES if white + ROUNDING >= high), high)
    if 255 < high < 2**14 and not ((values % 257).any() and (values % 256).any()):
        return 2**16 - 1  # a dark picture of 8 bits, stretched to 16
    whites = WHITES[1:] if values.ndim == 3 else WHITES
    return min(next((white for white in whites if white >= high), high), np.iinfo(values.dtype).max)


def _from_deep(values: np.ndarray, white: float | None = None) -> Image.Image:
    """Grey or RGB, channels last, perhaps with alpha, which has a scale of its own."""
    values = np.atleast_3d(values)
    colour = values.shape[2] >= 3
    light, alpha = (
        (values[..., :3], values[..., 3:]) if colour else (values[..., 0], values[..., 1:])
    )
    picture = Image.fromarray(_to_eight_bits(light, white))
    if alpha.size:
        picture.putalpha(Image.fromarray(_to_eight_bits(alpha[..., 0])))
    full_range = values.dtype == np.uint16 and light.max() >= 2**14
    picture.info[REVISED] = colour and not full_range
    return picture


def _head(path: str | os.PathLike) -> bytes:
    with open(path, "rb") as file:
        return file.read(132)


def _is_deep_colour_png(head: bytes) -> bool:
    return head.startswith(PNG_START) and head[24:25] == b"\x10" and head[25:26] != b"\0"


def _check_size(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise Image.DecompressionBombError


def _upright(picture: Image.Image, orientation: int) -> Image.Image:
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    return ImageOps.exif_transpose(picture)


def _pillow(stream: BinaryIO, enough: int, deep_png: bool = False) -> Image.Image:
    with Image.open(stream, formats=PILLOW_FORMATS) as file:
        _check_size(file.height, file.width)
        _check_one(getattr(file, "n_frames", 1) if file.format in ("PNG", "WEBP") else 1)
        if deep_png:  # of which Pillow would keep the upper 8 bits
            import imagecodecs

            stream.seek(0)
            picture = _from_deep(imagecodecs.png_decode(stream.read()))
            return _upright(picture, file.getexif().get(ExifTags.Base.Orientation, 1))
        file.draft("RGB", (enough, enough))  # a JPEG decodes several times faster when reduced
        return ImageOps.exif_transpose(file)


def _tiff(stream: BinaryIO) -> Image.Image:
    import tifffile

    with tifffile.TiffFile(stream) as file:
        pages = [page.aspage() for page in file.pages]
        if not pages:
            raise ValueError("it is cut short, or holds no picture")
        areas = [0 if page.is_mask else page.imagelength * page.imagewidth for page in pages]
        page = pages[areas.index(max(areas))]  # the others are previews
        _check_one(areas.count(max(areas)) * page.imagedepth)
        _check_size(page.imagelength, page.imagewidth)
        depth, orientation = np.max(page.bitspersample), int(page.tags.valueof("Orientation", 1))
        if page is pages[0] and depth <= 8 and page.sampleformat == tifffile.SAMPLEFORMAT.UINT:
            picture = _pillow(stream, 0)
            # These are the files that Pillow would map.
            mapped = page.compression == len(page.dataoffsets) == 1 and page.samplesperpixel != 3
            picture.info[REVISED] = mapped and orientation > 4 and picture.width != picture.height
            return picture

        kind = tifffile.PHOTOMETRIC(page.photometric).name
        channels = {"MINISBLACK": 1, "MINISWHITE": 1, "RGB": 3}.get(kind, 0)
        has_alpha = any(page.extrasamples[:1])
        if not channels or page.samplesperpixel not in (channels, channels + 1):
            raise ValueError(
                f"it is a {depth}-bit {kind} TIFF of {page.samplesperpixel} channels. "
                "Save it as grey or RGB"
            )
        values = np.atleast_3d(page.asarray())
        if page.axes.startswith("S"):  # one plane after another
            values = np.moveaxis(values, 0, -1)
        white = None
        if values.dtype.kind == "u":
            # 16 bits and a maximum of 65,535 are what writers put when they do not know.
            stated = min(
                2 ** int(depth) - 1, np.max(page.tags.valueof("MaxSampleValue", 2**64 - 1))
            )
            if values[..., :channels].max() <= stated < 2**16 - 1:
                white = float(stated)
        picture = _from_deep(values[..., : channels + has_alpha], white)
        if kind == "MINISWHITE":
            picture = ImageOps.invert(picture.convert("L"))
        if white or kind == "MINISWHITE" or page is not pages[0] or page.axes.startswith("S"):
            picture.info[REVISED] = True
        return _upright(picture, orientation)


def _check_one(pictures: int) -> None:
    if pictures > 1:
        raise ValueError(f"it holds {pictures} pictures. Save the one to grade by itself")


def _dicom(stream: BinaryIO) -> Image.Image:
    if not find_spec("pydicom"):
        raise ValueError(NEEDS_EXTRA)
    import pydicom

    from capkit.data.readers.dicom import displayed

    file = pydicom.dcmread(stream)
    if "PixelData" not in file:
        raise ValueError("it is a DICOM file without a picture")
    _check_one(int(file.get("NumberOfFrames") or 1))
    _check_size(file.Rows, file.Columns)
    picture, revised = displayed(file, _from_deep)
    picture.info[REVISED] = revised or picture.info[REVISED]
    return picture


def _from_image(image: Image.Image) -> Image.Image:
    _check_in_memory("image", image.height, image.width)
    unread = isinstance(image, TiffImageFile) and image.tile and image.filename
    if unread and image.getexif().get(ExifTags.Base.Orientation, 1) > 4:
        return _from_file(unread, 0)  # lest Pillow scramble it
    try:
        picture = ImageOps.exif_transpose(image)
    except (AssertionError, AttributeError) as error:  # how Pillow meets a closed file
        raise ValueError("Cannot read the image: its file was closed. Open it again.") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise ValueError(f"Cannot read the image: {error}.") from error
    # These may hold any number, as an array may.
    return _from_array(np.asarray(picture)) if picture.mode in ("F", "I") else picture


def _from_array(source: Any) -> Image.Image:
    if hasattr(source, "detach"):  # a tensor may be on a GPU, or carry a gradient
        source = source.detach().cpu()
        if source.is_floating_point():
            source = source.float()  # numpy has no bfloat16
    try:
        values = np.asarray(source)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read the array: {error}.") from error
    if values.dtype.kind not in "buif":
        raise ValueError(
            "A photograph must be a path, a PIL image or an array of real numbers, "
            f"not {type(source).__name__} of dtype {values.dtype}."
        )
    values = _channels_last(values)
    _check_in_memory("array", *values.shape[:2])
    if values.dtype.kind in "bf":
        return _from_floats(values.astype(np.float32) if values.dtype.kind == "b" else values)
    return _from_integers(values)


def _channels_last(values: np.ndarray) -> np.ndarray:
    """(H, W) for grey, and (H, W, 3 or 4) for colour."""
    if values.ndim == 2:
        return values
    if values.ndim != 3 or not (values.shape[0] in CHANNELS or values.shape[2] in CHANNELS):
        raise ValueError(
            f"Cannot read an array of shape {values.shape}. One photograph is (H, W), (H, W, C) "
            "or (C, H, W), with 1, 3 or 4 channels."
        )
    if values.shape[2] not in CHANNELS:
        values = values.transpose(1, 2, 0)
    return values[..., 0] if values.shape[2] == 1 else values


def _check_in_memory(kind: str, height: int, width: int) -> None:
    if height * width == 0:
        raise ValueError(f"Cannot read the {kind}: it has no pixels.")
    if height * width > MOST_PIXELS:
        raise ValueError(f"Cannot read the {kind}: it has more than {MOST_PIXELS:,} pixels.")


def _from_floats(values: np.ndarray) -> Image.Image:
    if not np.isfinite(values).all():
        raise ValueError("Cannot read the array: it has NaN or infinite values.")
    low, high = float(values.min()), float(values.max())
    white = 1 if high <= 1 + ROUNDING else 255
    if low < -ROUNDING or high > white + ROUNDING or _is_rescaled(values, high):
        raise ValueError(
            f"Cannot read the array: its values run from {low:g} to {high:g}, and floats must run "
            "from 0 to 1 or from 0 to 255. Pass the photograph as it was before normalising."
        )
    return Image.fromarray(_to_eight_bits(values.clip(0), white))


def _from_integers(values: np.ndarray) -> Image.Image:
    low, high = int(values.min()), int(values.max())
    if low < 0 or high >= 2**16:
        raise ValueError(
            f"Cannot read the array: its values run from {low} to {high}, and whole numbers must "
            "run from 0 to 255, or to 65535 for 16 bits."
        )
    if high > 255 or (values.ndim == 2 and values.dtype.itemsize > 1):
        return _from_deep(values.astype(np.uint16))
    return Image.fromarray(values.astype(np.uint8))
