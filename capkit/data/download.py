"""Fetch the data sets that need no account."""

import os
import tempfile
import time
import zipfile
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pooch
import requests

from capkit import __version__
from capkit.data.catalogue import published_named
from capkit.data.readers.published import Archive
from capkit.utils.messages import progress_bar
from capkit.utils.storage import data_home

ZENODO = "https://zenodo.org"
# Zenodo refuses the default name of `requests`, and asks each client for its own.
REQUEST: dict[str, Any] = {"headers": {"User-Agent": f"capkit/{__version__}"}, "timeout": 60}
PAUSES = (1, 4, 10)  # seconds before each further try
LONGEST_PAUSE = 60


def fetch(name: str, *, progress: bool = True) -> Path:
    """Download a published data set, unless it is there already.

    `name` is "idrid" or "zenodo-dr-7". The other sets need an account or a form, and the error
    gives the steps. The folder, ``$CAPKIT_DATA/<name>``, appears only when it is whole. A broken
    connection or a busy server is tried three more times. ``$CAPKIT_ZENODO`` names a mirror.
    """
    source = published_named(name)
    home = data_home() / source.name
    if source.find(home):
        return home
    if source.archive is None:
        raise PermissionError(
            f"capkit cannot download {source.name} for you. {source.how_to_get} in {home}. "
            f"Credit: {source.credit}; {source.terms}."
        )
    if home.exists() and any(home.iterdir()):
        raise FileExistsError(f"{home} holds something else. Move it away, and fetch again.")
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=home.parent) as scratch:
        unpacked = Path(scratch, "unpacked")
        try:
            with zipfile.ZipFile(_with_retries(source.archive, Path(scratch), progress)) as archive:
                archive.extractall(unpacked)
            root = source.find(unpacked)
            manifest = source.read(root) if root else None
            if manifest is None or manifest.faults or manifest.absent:
                raise ValueError("the archive does not hold the whole data set")
        except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise OSError(
                f"Could not fetch {source.name}, and kept nothing of it: {error}\n"
                f"To get it by hand, download {_address(ZENODO, source.archive)} in a browser, "
                f"and unzip it in {home}."
            ) from error
        if home.exists():
            home.rmdir()
        unpacked.rename(home)
    return home


def _address(host: str, archive: Archive) -> str:
    return f"{host}/records/{archive.record}/files/{quote(archive.file)}?download=1"


def _with_retries(archive: Archive, scratch: Path, progress: bool) -> Path:
    for pause in PAUSES:
        try:
            return _download(archive, scratch, progress)
        except requests.HTTPError as error:
            reply = error.response
            if reply is None or (reply.status_code < 500 and reply.status_code not in (408, 429)):
                raise
            asked = reply.headers.get("Retry-After", "")
            time.sleep(min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else pause)
        except requests.RequestException:
            time.sleep(pause)
    return _download(archive, scratch, progress)


def _download(archive: Archive, scratch: Path, progress: bool) -> Path:
    host = os.environ.get("CAPKIT_ZENODO", ZENODO).rstrip("/")
    checksum = archive.md5
    if checksum is None:
        record = requests.get(f"{host}/api/records/{archive.record}", **REQUEST)
        record.raise_for_status()
        try:
            files = record.json()["files"]
            checksum = {f.get("key") or f["filename"]: f["checksum"] for f in files}[archive.file]
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"the record gives no checksum for {archive.file}") from None
    # pooch takes a bar only if it is true, as tqdm is once it has a total.
    with progress_bar(None, "Downloading", progress, total=1) as bar:
        url = _address(host, archive)
        downloader = pooch.HTTPDownloader(progressbar=progress and bar, chunk_size=2**16, **REQUEST)
        known = f"md5:{checksum.removeprefix('md5:')}"
        return Path(pooch.retrieve(url, known, "archive.zip", scratch, downloader=downloader))
