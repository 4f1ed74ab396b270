import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import capkit


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """A temporary folder that is the same for every worker."""
    folder = tmp_path_factory.getbasetemp()
    return folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory, shared_folder):
    """Tests leave the user's cache alone, and see real data only where they ask for it."""
    real = os.environ.get("CAPKIT_DATA")
    with pytest.MonkeyPatch.context() as patch:
        if "PYTEST_XDIST_WORKER" in os.environ:  # workers have a core each
            patch.setenv("OMP_NUM_THREADS", "1")
            torch.set_num_threads(1)
        patch.setenv("CAPKIT_CACHE", str(shared_folder / "cache"))
        patch.setenv("CAPKIT_DATA", str(tmp_path_factory.mktemp("data")))
        patch.setenv("CAPKIT_DEVICE", os.environ.get("CAPKIT_DEVICE", "cpu"))
        yield real


@pytest.fixture
def real_data(own_folders, monkeypatch):
    assert own_folders, "Set CAPKIT_DATA to the folder that holds idrid."
    monkeypatch.setenv("CAPKIT_DATA", own_folders)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def eyes(own_folders):
    return capkit.load("simulated", n=60)


@pytest.fixture(scope="session")
def quick(eyes):
    """Train on a few small eyes, in well under a second."""

    def train(recipe="ce", data=eyes, **settings):
        small = {"preset": "smoke", "size": 32, "epochs": 3, "device": "cpu", "progress": False}
        return capkit.train(recipe, data, **small | settings)

    return train


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # which only these tests need

    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, "Install Chromium, or name it in $CHROMIUM."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found)
        yield browser
        browser.close()


@pytest.fixture
def clinic(photograph, tmp_path):
    """Write a table's text and its photographs; gives the table's path."""

    def write(text, names=("a.jpg", "b.jpg", "c.jpg", "d.jpg"), table="labels.csv"):
        for seed, name in enumerate(names):
            photograph(f"clinic/{name}", seed)
        path = tmp_path / "clinic" / table
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.fixture
def photograph(tmp_path):
    """Write a noisy orange disc of diameter 100 on a black 200 × 120 frame."""

    def write(name="eye.png", seed=0):
        y, x = np.mgrid[:120, :200]
        disc = (x - 120) ** 2 + (y - 60) ** 2 < 50**2
        colour = np.array([180, 90, 40]) + np.random.default_rng(seed).integers(
            60, size=(120, 200, 3)
        )
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((colour * disc[..., None]).astype(np.uint8)).save(path)
        return path

    return write
