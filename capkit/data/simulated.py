"""A data set of simulated eyes, whose truth is known."""

import hashlib
import math
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from capkit.data.dataset import Dataset
from capkit.data.fundus import CAMERAS, Lesions, paint
from capkit.data.scales import DME_GRADES, DR_GRADES
from capkit.utils.messages import check_number, progress_bar, unknown_name
from capkit.utils.storage import cache_folder, write_picture

PAINTING = 1  # raise when `paint` changes its output
FEWEST_TRAIN, FEWEST_TEST = 15, 5
FEWEST_EYES, MOST_EYES = FEWEST_TRAIN + FEWEST_TEST, 200_000
SCALES = {"dr": DR_GRADES, "dme": DME_GRADES}
# A row for each DR grade. Exudates leak from damaged vessels, so the first two have none.
DME_GIVEN_DR = np.array(
    [[1, 0, 0], [1, 0, 0], [0.25, 0.3, 0.45], [0.1, 0.2, 0.7], [0.05, 0.15, 0.8]]
)
# The lessons' harder eyes, on which a frozen ResNet-18 scores about as it does on real ones.
HARDER: dict[str, Any] = {"subtlety": 1, "n": 1600, "n_test": 1000}
FEW_HARDER = HARDER | {"n": 300, "n_test": 100}  # for the preset "smoke"


def simulate(
    *,
    n: int = 600,
    n_test: int | None = None,
    seed: int = 0,
    imbalance: float = 5.0,
    subtlety: float = 0.0,
    lesion_size: float = 1.0,
    aligned: bool = False,
    label_noise: float = 0.0,
    slip: float = 0.0,
    lean_low: float = 0.0,
    link: float = 1.0,
    camera: str = "standard",
    test_link: float | None = None,
    test_camera: str | None = None,
) -> Dataset:
    """`n` simulated eyes, `n_test` of them for testing. `load` explains each keyword."""
    links = {"train": link, "test": link if test_link is None else test_link}
    cameras = {"train": camera, "test": test_camera or camera}
    check_number("n", n, FEWEST_EYES, MOST_EYES, whole=True)
    n_test = n // 4 if n_test is None else n_test
    check_number(
        f"With n={n} eyes in all, n_test", n_test, FEWEST_TEST, n - FEWEST_TRAIN, whole=True
    )
    check_number("seed", seed, 0, 2**32 - 1, whole=True)
    check_number("imbalance", imbalance, 1, 1000)
    check_number("lesion_size", lesion_size, 1, 3)
    shares = dict(subtlety=subtlety, label_noise=label_noise, slip=slip, lean_low=lean_low)
    for name, share in shares.items():
        check_number(name, share, 0, 1)
    check_number("link", link, -1, 1)
    check_number("test_link", links["test"], -1, 1)
    if not isinstance(aligned, bool):
        raise ValueError(f"aligned must be True or False, not {aligned!r}.")
    for name in cameras.values():
        if name not in CAMERAS:
            raise unknown_name("camera", name, CAMERAS)

    folder = cache_folder(f"simulated-{PAINTING}")
    sizes = {"train": n - n_test, "test": n_test}
    # A file's name stands for all that decides its picture.
    look = f" {float(subtlety)}" if subtlety else ""
    look += f" size {float(lesion_size)}" if lesion_size != 1 else ""
    look += " aligned" if aligned else ""
    style = float(subtlety), float(lesion_size), aligned
    rows, unpainted = [], []
    for part, (split, count) in enumerate(sizes.items()):
        rng = np.random.default_rng([seed, part])
        dr = _long_tail(count, imbalance, rng)
        dme = _dme(dr, links[split], rng)
        for number in range(count):
            eye_rng = np.random.default_rng([seed, part, number + 1])
            lesions = draw_lesions(dr[number], dme[number], eye_rng)
            identity = f"{seed:d} {part} {lesions} {cameras[split]}{look}"
            key = hashlib.sha256(identity.encode()).hexdigest()
            path = folder / f"eye_{number:04d}_{key[:12]}.jpg"
            if not _is_whole(path):
                unpainted.append((path, (lesions, CAMERAS[cameras[split]], eye_rng, *style)))
            row = {"path": str(path), "split": split, "dr": lesions.dr, "dme": lesions.dme}
            rows.append(row | {"true_dr": lesions.dr, "true_dme": lesions.dme} | asdict(lesions))

    def save(job: tuple[Path, tuple]) -> None:
        write_picture(job[0], paint(*job[1]), quality=92, subsampling=0)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        work = pool.map(save, unpainted)
        list(progress_bar(work, "Simulating eyes", True, total=len(unpainted), delay=2))

    eyes = Dataset("simulated", pd.DataFrame(rows), dict(SCALES), "No real eye is shown.")
    for kind, share in {"low": lean_low, "slip": slip, "any": label_noise}.items():
        if share:
            eyes = eyes.with_wrong_labels(share, kind, seed)
    return replace(eyes, notes=())


def draw_lesions(dr: int, dme: int, rng: np.random.Generator) -> Lesions:
    """Lesions that earn these grades, from barely to plainly, so that some eyes are hard."""
    burden = rng.uniform()

    def some(least: int, most: int) -> int:
        return least + int(rng.binomial(most - least, burden))

    def quadrants(least: int, most: int) -> tuple[int, ...]:
        return tuple(some(least, most) for _ in range(4))

    # The order of the draws decides which eye a seed gives.
    haemorrhages, beaded, irma = quadrants(0, 0), 0, 0
    if dr == 2:
        haemorrhages = quadrants(1, 16)
        beaded = 1 if rng.uniform() < 0.15 else 0
    elif dr == 3:
        rule = rng.choice([4, 2, 1], p=[0.7, 0.15, 0.15])  # which part of the 4-2-1 rule is met
        haemorrhages = quadrants(21, 34) if rule == 4 else quadrants(10, 20)
        if rule == 2:
            beaded = some(2, 4)
        elif rule == 1:
            irma = some(1, 3)
    elif dr == 4:
        haemorrhages, beaded = quadrants(8, 34), some(0, 3)
    microaneurysms = some(2, 14) if dr >= 1 else 0
    cotton_wool_spots = some(0, dr + 1) if dr >= 2 else 0
    new_vessels = some(1, 4) if dr == 4 else 0
    preretinal_haemorrhages = 1 if dr == 4 and rng.uniform() < 0.5 else 0
    exudates = int(rng.integers(4, 30)) if dme >= 1 else 0
    distance_by_dme = {0: math.inf, 1: rng.uniform(1.15, 2.1), 2: rng.uniform(0.1, 0.9)}
    return Lesions(
        microaneurysms=microaneurysms,
        haemorrhages=haemorrhages,
        cotton_wool_spots=cotton_wool_spots,
        beaded_quadrants=beaded,
        irma=irma,
        new_vessels=new_vessels,
        preretinal_haemorrhages=preretinal_haemorrhages,
        exudates=exudates,
        exudate_distance=distance_by_dme[dme],
    )


def _long_tail(count: int, imbalance: float, rng: np.random.Generator) -> np.ndarray:
    """Grades in exact proportion, with at least one of each."""
    shares = imbalance ** -np.linspace(0, 1, len(DR_GRADES))
    counts = 1 + np.floor(shares / shares.sum() * (count - len(shares))).astype(int)
    counts[0] += count - counts.sum()
    return rng.permutation(np.repeat(np.arange(len(shares)), counts))


def _dme(dr: np.ndarray, link: float, rng: np.random.Generator) -> np.ndarray:
    """Deal out the clinic's DME grades, so that `link` changes who has DME and not how many."""
    dme = (rng.uniform(size=(len(dr), 1)) > DME_GIVEN_DR[dr].cumsum(1)[:, :-1]).sum(1)
    if link < 0:
        mildest_first = np.argsort(dr, kind="stable")
        dme[mildest_first] = dme[mildest_first[::-1]]
    loose = np.flatnonzero(rng.uniform(size=len(dr)) >= abs(link))
    dme[loose] = rng.permutation(dme[loose])
    return dme


def _is_whole(path: Path) -> bool:
    """Whether the JPEG is there and has its end marker, which a full disk may have cut off."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(-2, os.SEEK_END)
        return file.read() == b"\xff\xd9"
    return False
