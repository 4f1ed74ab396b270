"""Where data sets, derived files and lessons live, and how a file is replaced safely."""

import errno
import io
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path


def data_home() -> Path:
    """The folder of named data sets. It may be read-only."""
    return Path(os.environ.get("CAPKIT_DATA") or user_cache_path("capkit")).expanduser().absolute()


def cache_folder(name: str) -> Path:
    """A folder for things that capkit can derive again."""
    folder = _cache_home() / name
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _cache_home() -> Path:
    home = Path(os.environ.get("CAPKIT_CACHE") or user_cache_path("capkit") / "derived")
    return home.expanduser().absolute()


def lessons_folder() -> Path:
    """Inside the package when installed from a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    packed = package / "notebooks"
    return packed if packed.is_dir() else package.parent / "notebooks"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which then takes `path`'s place whole or not at all."""
    draft = path.with_name(f".draft-{uuid.uuid4().hex}{path.suffix}")
    try:
        with _writing(path):
            draft.touch()
            usual = draft.stat().st_mode
            yield draft
            if draft.stat().st_mode != usual:  # safetensors makes its files private
                draft.chmod(usual)
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_picture(path: Path, picture: Any, **options: Any) -> None:
    """Through memory, because Pillow does not notice when a full disk cuts its write short."""
    encoded = io.BytesIO()
    picture.save(encoded, "PNG" if path.suffix == ".png" else "JPEG", **options)
    with replacing(path) as draft:
        draft.write_bytes(encoded.getvalue())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """A failed write names the place, and not a draft or nothing, and says what to do."""
    try:
        yield
    except OSError as error:
        if type(error) not in (OSError, PermissionError):
            raise
        refused = isinstance(error, PermissionError) or error.errno == errno.EROFS
        advice = "If its disk is full, free some space."
        if refused:
            advice = "Check that you may write there, and that no other program has it open."
        if path.is_relative_to(_cache_home()):
            advice += " Or set CAPKIT_CACHE to another folder."
        failure = type(error)(f"Could not write {path}: {error.strerror or error}. {advice}")
        failure.errno = error.errno
        raise failure from error
