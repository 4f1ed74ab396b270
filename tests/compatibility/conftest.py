import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from filelock import FileLock

RELEASES = ("8f2397a", "654cb1e")
HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def sources(shared_folder):
    """Each release's files, from this clone's history."""
    folders = {release: shared_folder / "sources" / release for release in RELEASES}
    with FileLock(shared_folder / "sources.lock"):
        for release, folder in folders.items():
            if folder.exists():
                continue
            command = ["git", "archive", release, "capkit", "notebooks"]
            archive = subprocess.run(command, cwd=HERE.parents[1], capture_output=True)
            assert not archive.returncode, f"This clone lacks {release}: run git fetch --unshallow."
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
                files.extractall(folder, filter="data")
    return folders


@pytest.fixture(scope="session")
def releases_cache(shared_folder):
    """Apart from the tests' own, where it would hide a change in how eyes are painted or read."""
    return shared_folder / "releases-cache"


@pytest.fixture(scope="session")
def stored(sources, releases_cache, shared_folder):
    """What a user of each release would have on disk: see `user.py`. One worker makes it all."""
    folders = {release: shared_folder / "stored" / release for release in RELEASES}

    def start(release):
        env = {"PYTHONPATH": str(sources[release]), "CAPKIT_CACHE": str(releases_cache)}
        folders[release].mkdir(parents=True)
        with open(folders[release] / "log.txt", "wb") as log:
            command = [sys.executable, HERE / "user.py", release, folders[release]]
            return subprocess.Popen(command, env=os.environ | env, stdout=log, stderr=log)

    with FileLock(shared_folder / "stored.lock"):
        for process in [start(release) for release in RELEASES if not folders[release].exists()]:
            process.wait()
    for release, folder in folders.items():
        log = (folder / "log.txt").read_text(errors="replace")
        assert (folder / "interface.json").exists(), log  # which is written last
        assert f"Imported {sources[release]}" in log, "the checkout was imported, not the release"
    return folders
