"""Files of each format and depth, PIL images and arrays, as upright pictures of 8 bits."""

import io
import os
from importlib.util import find_spec
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from capkit.data.readers.depth import ROUNDING, Depth, is_rescaled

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
CHANNELS = (1, 3, 4)  # grey, RGB and RGBA
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def read_picture(source: Picture, enough: int, depth: Depth) -> Image.Image:
    """An RGB copy. A JPEG may be reduced to `enough` pixels a side."""
    if isinstance(source, str | os.PathLike | bytes):
        picture = _from_file(source, enough, depth)
    elif isinstance(source, Image.Image):
        picture = _from_image(source, depth)
    else:
        picture = _from_array(source, depth)
    if picture.has_transparency_data:
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    return picture.convert("RGB")


def _from_file(source: str | os.PathLike | bytes, enough: int, depth: Depth) -> Image.Image:
    """The format is told from the contents."""
    path = "in memory" if isinstance(source, bytes) else source
    try:
        # Given a path, Pillow maps a plain TIFF into memory, and scrambles one that is turned.
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as stream:
            head = stream.read(132)
            stream.seek(0)
            if head[128:] == b"DICM":
                return _dicom(stream, depth)
            if head.startswith(TIFF_STARTS):
                return _tiff(stream, depth)
            if head.startswith(b"\x89PNG") and head[24:25] == b"\x10":  # 16 bits
                return _deep_png(stream, depth)
            return _pillow(stream, enough)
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


def is_dicom(path: str) -> bool:
    """Cameras also export DICOM files with no suffix, such as IM000001 or 1.2.840.7."""
    name, suffix = os.path.basename(path), os.path.splitext(path)[1].lower()
    may_be = suffix in DICOM or not (suffix.strip(".0123456789") or name.upper() == "DICOMDIR")
    if not (may_be and os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(132)[128:] == b"DICM"


def _check_size(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise Image.DecompressionBombError


def _upright(picture: Image.Image, orientation: int) -> Image.Image:
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    return ImageOps.exif_transpose(picture)


def _pillow(stream: BinaryIO, enough: int) -> Image.Image:
    with Image.open(stream, formats=PILLOW_FORMATS) as file:
        _check_size(file.height, file.width)
        _check_one(getattr(file, "n_frames", 1) if file.format in ("PNG", "WEBP") else 1)
        file.draft("RGB", (enough, enough))  # a JPEG decodes several times faster when reduced
        return ImageOps.exif_transpose(file)


def _deep_png(stream: BinaryIO, depth: Depth) -> Image.Image:
    """Pillow would keep only the upper 8 bits."""
    import imagecodecs

    with Image.open(stream) as file:
        _check_size(file.height, file.width)
        _check_one(getattr(file, "n_frames", 1))
        orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
        stream.seek(0)
        return _upright(depth.picture(imagecodecs.png_decode(stream.read())), orientation)


def _tiff(stream: BinaryIO, depth: Depth) -> Image.Image:
    import tifffile

    with tifffile.TiffFile(stream) as file:
        pages = [page.aspage() for page in file.pages]
        if not pages:
            raise ValueError("it is cut short, or holds no picture")
        areas = [0 if page.is_mask else page.imagelength * page.imagewidth for page in pages]
        page = pages[areas.index(max(areas))]  # the others are previews
        _check_one(areas.count(max(areas)) * page.imagedepth)
        _check_size(page.imagelength, page.imagewidth)
        bits = int(np.max(page.bitspersample))
        if page is pages[0] and bits <= 8 and page.sampleformat == tifffile.SAMPLEFORMAT.UINT:
            return _pillow(stream, 0)

        kind = tifffile.PHOTOMETRIC(page.photometric).name
        channels = {"MINISBLACK": 1, "MINISWHITE": 1, "RGB": 3}.get(kind, 0)
        has_alpha = any(page.extrasamples[:1])
        if not channels or page.samplesperpixel not in (channels, channels + 1):
            raise ValueError(
                f"it is a {bits}-bit {kind} TIFF of {page.samplesperpixel} channels. "
                "Save it as grey or RGB"
            )
        values = np.atleast_3d(page.asarray())
        if page.axes.startswith("S"):  # one plane after another
            values = np.moveaxis(values, 0, -1)
        # 16 bits and a maximum of 65,535 are what writers put when they do not know.
        stated = min(2**bits - 1, np.max(page.tags.valueof("MaxSampleValue", 2**64 - 1)))
        is_known = values.dtype.kind == "u" and values[..., :channels].max() <= stated < 2**16 - 1
        picture = depth.picture(values[..., : channels + has_alpha], int(stated) if is_known else 0)
        if kind == "MINISWHITE":
            picture = ImageOps.invert(picture.convert("L"))
        return _upright(picture, int(page.tags.valueof("Orientation", 1)))


def _check_one(pictures: int) -> None:
    if pictures > 1:
        raise ValueError(f"it holds {pictures} pictures. Save the one to grade by itself")


def _dicom(stream: BinaryIO, depth: Depth) -> Image.Image:
    if not find_spec("pydicom"):
        raise ValueError(NEEDS_EXTRA)
    import pydicom

    from capkit.data.readers.dicom import displayed

    file = pydicom.dcmread(stream)
    if "PixelData" not in file:
        raise ValueError("it is a DICOM file without a picture")
    _check_one(int(file.get("NumberOfFrames") or 1))
    _check_size(file.Rows, file.Columns)
    return displayed(file, depth)


def _from_image(image: Image.Image, depth: Depth) -> Image.Image:
    _check_in_memory("image", image.height, image.width)
    unread = isinstance(image, TiffImageFile) and image.tile and image.filename
    if unread and image.getexif().get(ExifTags.Base.Orientation, 1) > 4:
        return _from_file(unread, 0, depth)  # lest Pillow scramble it
    try:
        picture = ImageOps.exif_transpose(image)
    except (AssertionError, AttributeError) as error:  # how Pillow meets a closed file
        raise ValueError("Cannot read the image: its file was closed. Open it again.") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise ValueError(f"Cannot read the image: {error}.") from error
    # These may hold any number, as an array may.
    return _from_array(np.asarray(picture), depth) if picture.mode[0] in "FI" else picture


def _from_array(source: Any, depth: Depth) -> Image.Image:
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
    return _from_integers(values, depth)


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
    if low < -ROUNDING or high > white + ROUNDING or is_rescaled(values):
        raise ValueError(
            f"Cannot read the array: its values run from {low:g} to {high:g}, and floats must run "
            "from 0 to 1 or from 0 to 255. Pass the photograph as it was before normalising."
        )
    return Image.fromarray((values.astype("f4") * (255 / white)).round().clip(0, 255).astype("u1"))


def _from_integers(values: np.ndarray, depth: Depth) -> Image.Image:
    low, high = int(values.min()), int(values.max())
    if low < 0 or high >= 2**16:
        raise ValueError(
            f"Cannot read the array: its values run from {low} to {high}, and whole numbers must "
            "run from 0 to 255, or to 65535 for 16 bits."
        )
    if high > 255 or values.dtype.itemsize == 2:
        return depth.picture(values.astype(np.uint16))
    is_mask = values.ndim == 2 and high == 1 and values.dtype.itemsize > 1
    return Image.fromarray(values.astype(np.uint8) * np.uint8(255 if is_mask else 1))
