"""Photographs and grades in one .npz file, as MedMNIST's RetinaMNIST has them."""

import hashlib
import zlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from numpy.lib.npyio import NpzFile
from PIL import Image

from capkit.data.readers.text import cell_text, split_within
from capkit.utils.messages import memory_advice
from capkit.utils.storage import cache_folder, write_picture


def rows_in(path: Path) -> pd.DataFrame:
    """A row for each picture, which is written to the cache as a PNG file."""
    arrays = _read(path)
    with path.open("rb") as whole:
        folder = cache_folder(f"arrays/{hashlib.file_digest(whole, 'sha256').hexdigest()[:32]}")
    rows = {}
    for key, (images, labels) in arrays.items():
        grey_or_colour = images.ndim == 3 or (images.ndim == 4 and images.shape[3] in (1, 3))
        if images.dtype != np.uint8 or not grey_or_colour or 0 in images.shape[1:]:
            raise ValueError(
                f"{path}: {key} is {images.dtype} of shape {images.shape}. "
                "Save it as uint8 of shape (N, H, W) or (N, H, W, 3)."
            )
        if labels.shape not in ((len(images),), (len(images), 1)):
            raise ValueError(
                f"{path}: {key} has {len(images)} pictures, and labels of shape {labels.shape}. "
                "Save one grade for each picture."
            )
        split = {"split": split_within(key)} if split_within(key) else {}
        for number, (image, label) in enumerate(zip(images, labels.ravel(), strict=True)):
            name, file = f"{key}[{number}]", folder / f"{list(arrays).index(key)}-{number:06d}.png"
            if not file.exists():
                pixels = image[..., 0] if 1 in image.shape[2:] else image
                write_picture(file, Image.fromarray(pixels))
            row = {"image": name, "path": str(file), "grade": cell_text(label)}
            rows[f"{path}, {name}"] = row | split
    return pd.DataFrame.from_dict(rows, "index")


def _read(path: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each array of images, with its labels."""
    try:
        with (
            memory_advice(doing=f"reading {path}"),
            path.open("rb") as stream,
            NpzFile(stream, allow_pickle=False) as file,
        ):
            names = file.files
            pairs = {key: key.replace("images", "labels") for key in names if "images" in key}
            arrays = {key: (file[key], file[pairs[key]]) for key in pairs if pairs[key] in names}
    except (ValueError, EOFError, BadZipFile, zlib.error) as error:
        pickled = "it holds Python objects, which are never unpickled"
        reason = pickled if "pickle" in str(error) else error
        raise ValueError(f"Cannot read {path}: {reason}. Save it again, as numbers.") from error
    splits = {split_within(key) is None for key in arrays}
    if len(arrays) < len(pairs) or len(splits) != 1:
        raise ValueError(
            f"{path} holds {names[:20]}. It needs train_images and train_labels, and the same "
            "for val and test; or just images and labels."
        )
    return arrays
