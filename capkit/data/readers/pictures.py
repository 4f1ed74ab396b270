"""Files of each format and depth, PIL images and arrays, as upright pictures of 8 bits."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

Picture = str | os.PathLike | Image.Image | ArrayLike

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
    if isinstance(source, str | os.PathLike):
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


def _from_file(path: str | os.PathLike, enough: int) -> Image.Image:
    """The format is told from the contents."""
    try:
        head = _head(path)
        if head[128:] == b"DICM":
            return _dicom(path)
        if head.startswith(TIFF_STARTS):
            return _tiff(path)
        return _pillow(path, enough, _is_deep_colour_png(head))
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
    """Whether a cache entry from before `REVISED` may be wrong."""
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


def _pillow(path: str | os.PathLike, enough: int, deep_png: bool = False) -> Image.Image:
    with Image.open(path, formats=PILLOW_FORMATS) as file:
        _check_size(file.height, file.width)
        if deep_png:  # of which Pillow would keep the upper 8 bits
            import imagecodecs

            picture = _from_deep(imagecodecs.png_decode(Path(path).read_bytes()))
            return _upright(picture, file.getexif().get(ExifTags.Base.Orientation, 1))
        file.draft("RGB", (enough, enough))  # a JPEG decodes several times faster when reduced
        return ImageOps.exif_transpose(file)


def _tiff(path: str | os.PathLike) -> Image.Image:
    import tifffile

    with tifffile.TiffFile(path) as file:
        pages = [page.aspage() for page in file.pages]
        if not pages:
            raise ValueError("it is cut short, or holds no picture")
        areas = [0 if page.is_mask else page.imagelength * page.imagewidth for page in pages]
        page = pages[areas.index(max(areas))]  # the others are previews
        _check_one(areas.count(max(areas)) * page.imagedepth)
        _check_size(page.imagelength, page.imagewidth)
        depth = np.max(page.bitspersample)
        if page is pages[0] and depth <= 8 and page.sampleformat == tifffile.SAMPLEFORMAT.UINT:
            return _pillow(path, 0)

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
        return _upright(picture, int(page.tags.valueof("Orientation", 1)))


def _check_one(pictures: int) -> None:
    if pictures > 1:
        raise ValueError(f"it holds {pictures} pictures. Save the one to grade by itself")


def _dicom(path: str | os.PathLike) -> Image.Image:
    try:
        import pydicom
    except ImportError:
        raise ValueError(NEEDS_EXTRA) from None

    file = pydicom.dcmread(path)
    if "PixelData" not in file:
        raise ValueError("it is a DICOM file without a picture")
    _check_one(int(file.get("NumberOfFrames") or 1))
    _check_size(file.Rows, file.Columns)
    if file.file_meta.get("TransferSyntaxUID") == pydicom.uid.JPEGBaseline8Bit:
        file.pixel_array_options(decoding_plugin="pillow")  # the same pixels as a JPEG file's
    values, kind = file.pixel_array, file.PhotometricInterpretation  # YCbCr comes as RGB
    # Cameras that fill 12 bits of 16 often say 16.
    white = None if file.BitsStored == 16 else 2 ** (file.BitsStored - file.PixelRepresentation) - 1
    if kind == "PALETTE COLOR":
        return _from_deep(pydicom.pixels.apply_color_lut(values, file))
    if not kind.startswith("MONOCHROME"):
        return _from_deep(values, white)
    curve = "LINEAR"
    if file.get("WindowCenter") is not None and file.get("WindowWidth"):
        curve = file.VOILUTFunction = file.get("VOILUTFunction") or curve
        values = pydicom.pixels.apply_modality_lut(values, file)
        # pydicom's black and white depend on the file's depth and rescaling.
        low, high = pydicom.pixels.apply_windowing(np.array([-np.inf, np.inf]), file)
        values, white = (pydicom.pixels.apply_windowing(values, file) - low) / (high - low), 1
    elif values.min() < 0:
        values = values.astype(float) - values.min()
        white = values.max()
    picture = _from_deep(values, white)
    picture = ImageOps.invert(picture) if kind == "MONOCHROME1" else picture
    picture.info[REVISED] = curve != "LINEAR"
    return picture


def _from_image(image: Image.Image) -> Image.Image:
    _check_in_memory("image", image.height, image.width)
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
