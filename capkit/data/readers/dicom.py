"""A DICOM picture as the standard displays it (PS3.3, C.7.6.3 and C.11), or the tag in the way."""

from contextlib import suppress

import numpy as np
from PIL import Image, ImageOps
from pydicom import Dataset, dcmread, pixels, uid

from capkit.data.readers.depth import Depth

COLOURS = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")  # all are decoded to RGB


def patient_of(path: str) -> str:
    with suppress(Exception):  # a damaged file is named when its picture is read
        return str(dcmread(path, stop_before_pixels=True).get("PatientID") or "").strip()
    return ""


def displayed(file: Dataset, depth: Depth) -> Image.Image:
    """A shutter is not applied. It only hides the edge of the field, as a retina's border does."""
    if file.get("PresentationLUTSequence"):
        raise ValueError("its PresentationLUTSequence is not applied. Export it as PNG")
    if file.file_meta.get("TransferSyntaxUID") == uid.JPEGBaseline8Bit:
        file.pixel_array_options(decoding_plugin="pillow")  # the same pixels as a JPEG file's
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            if file.get(groups) and file[groups][0].get(name):  # enhanced files keep the tags there
                file.update(file[groups][0][name][0])

    # Cameras that fill 12 bits of 16 often say 16.
    white = 0 if file.BitsStored == 16 else 2 ** (file.BitsStored - file.PixelRepresentation) - 1
    kind = file.PhotometricInterpretation
    if kind in COLOURS:
        picture = depth.picture(file.pixel_array, white)
    elif kind == "PALETTE COLOR":
        picture = depth.picture(pixels.apply_color_lut(file.pixel_array, file))
    elif kind in ("MONOCHROME1", "MONOCHROME2"):
        picture = depth.picture(*_grey(file, white))
        # With MONOCHROME1, this shape only says the same again.
        inverse = kind == "MONOCHROME2" and file.get("PresentationLUTShape") == "INVERSE"
        picture = ImageOps.invert(picture) if inverse or kind == "MONOCHROME1" else picture
    else:
        raise ValueError(f"its PhotometricInterpretation, {kind}, is not read. Export it as PNG")

    sides = np.ravel(file.get("PixelAspectRatio") or file.get("PixelSpacing") or 1).astype(float)
    if 0 < sides.min() < 0.99 * sides.max():  # a pixel's height and width differ
        size = np.ceil(sides[::-1] / sides.max() * picture.size).astype(int)
        return picture.resize(tuple(size.tolist()))
    return picture


def _grey(file: Dataset, white: float) -> tuple[np.ndarray, float]:
    """Through the modality's table, and then the first window or else the first VOI table."""
    values = file.pixel_array
    if file.get("WindowCenter") is not None and file.get("WindowWidth"):
        file.VOILUTFunction = file.get("VOILUTFunction") or "LINEAR"
        # pydicom's black and white depend on the file's depth and rescaling.
        low, high = pixels.apply_windowing(np.array([-np.inf, np.inf]), file)
        values = pixels.apply_windowing(pixels.apply_modality_lut(values, file), file)
        return (values - low) / (high - low), 1
    if file.get("VOILUTSequence"):
        table = file.VOILUTSequence[0]
        entries, first, bits = table.LUTDescriptor
        if isinstance(table.LUTData, bytes) and len(table.LUTData) == entries:  # a byte for each
            table.LUTData = np.frombuffer(table.LUTData, "u1").astype("<u2").tobytes()
        table.LUTDescriptor = [entries, first, 16]  # at 8, pydicom's index wraps around at 256
        values = pixels.apply_modality_lut(values, file).round().astype(int)
        return pixels.apply_voi(values.clip(max=first + 2**16 - 1), file), 2**bits - 1
    if file.get("ModalityLUTSequence"):
        bits = file.ModalityLUTSequence[0].LUTDescriptor[2]
        return pixels.apply_modality_lut(values, file), 2**bits - 1
    if values.min() < 0:
        values = values.astype(float) - values.min()
        white = values.max()
    if (file.get("RescaleSlope") or 1) < 0:  # any other rescaling leaves the picture as it is
        white = white or 2**16 - 1
        return white - values.astype(float), white
    return values, white
