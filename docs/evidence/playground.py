"""Test what the lessons say that the playground shows: python playground.py

The settings and claims were chosen with seed 100. This trains them with five other seeds, on the
training eyes of the simulator and of IDRiD, unless playground.csv has them already. It then counts
the seeds on which each claim holds.
"""

from pathlib import Path
from typing import Any

import pandas as pd
from torch import Tensor

from capkit import explorers

TABLE = Path(__file__).with_suffix(".csv")
UNGRADED = {"ce": False, "ag": False, "orm": False, "maoc": False}
CLASSIFIER = UNGRADED | {"prior": "gaussian", "ce": True}
SETTINGS: dict[str, dict[str, Any]] = {
    "gaussian x 10": {"prior": "gaussian", "weight": 10, "maoc": False},
    "aggd x 10": {"prior": "aggd", "weight": 10, "maoc": False},
    "gaussian x 0.1": {"prior": "gaussian", "weight": 0.1, "maoc": False},
    "aggd x 0.1": {"prior": "aggd", "weight": 0.1, "maoc": False},
    "autoencoder": UNGRADED | {"prior": "none"},
    "kl x 1": UNGRADED | {"prior": "kl"},
    "kl x 0.1": UNGRADED | {"prior": "kl", "weight": 0.1},
    "mmd x 1": UNGRADED | {"prior": "gaussian"},
    "classifier": CLASSIFIER,
    "maoc": CLASSIFIER | {"maoc": True},
    "classifier, no prior": CLASSIFIER | {"prior": "none"},
    "maoc, no prior": CLASSIFIER | {"prior": "none", "maoc": True},
    "ungraded": UNGRADED,
    "whole": {},
    "wide left": {"sigma_left": 2.0, "sigma_right": 0.2},
    "wide right": {"sigma_left": 0.2, "sigma_right": 2.0},
}


def with_reach(found: dict[str, float], z: Tensor, grades: Tensor) -> dict[str, float]:
    """`reach` is from the worst grade's centre to the other eyes', in units of the spread."""
    gap = z[grades == grades.max()].mean(0) - z[grades < grades.max()].mean(0)
    return found | {"reach": float(gap.norm()) / found["spread"]}


def readings(data: str, seed: int) -> pd.DataFrame:
    rows = []
    for setting, plane in explorers.planes(data, SETTINGS, seed=seed).items():
        found = with_reach(plane.readings(), plane.latents, plane.eyes.grades)
        rows.append({"data": data, "seed": seed, "setting": setting, **found})
    return pd.DataFrame(rows).round(4)


def seeds_that_agree(table: pd.DataFrame) -> pd.DataFrame:
    wide = table.pivot(index=["data", "seed"], columns="setting")
    explained, spread, reach = wide["explained"], wide["spread"], wide["reach"]
    lost = wide["error"].sub(wide["error"]["autoencoder"], axis=0)
    low, high = wide["too_low"], wide["too_high"]
    claims = {
        "01 a strong AGGD parts the grades": explained["aggd x 10"] > explained["gaussian x 10"],
        "01 and lets grade 4 lie further out": reach["aggd x 10"] > reach["gaussian x 10"],
        "01 weak priors are alike": abs(explained["aggd x 0.1"] - explained["gaussian x 0.1"])
        < 0.05,
        "02 KL collapses": (spread["kl x 1"] < 0.4) & (explained["kl x 1"] < 0.15),
        "02 MMD fills the prior": spread["mmd x 1"].between(0.8, 1.2) & (lost["mmd x 1"] < 0.1),
        "02 a weak KL is rescued": (spread["kl x 0.1"] > 0.6) & (lost["kl x 0.1"] < 0.15),
        "05 MAOC tightens the grades": explained["maoc"] > explained["classifier"],
        "05 with no prior it shrinks all": spread["maoc, no prior"]
        < spread["classifier, no prior"] / 2,
        "06 labels part the grades": explained["whole"] > explained["ungraded"],
        "06 a wide left grades too low": low["wide left"] > low["wide right"],
        "06 a wide right grades too high": high["wide right"] > high["wide left"],
    }
    return pd.DataFrame(claims).groupby("data").sum().T


if __name__ == "__main__":
    if not TABLE.exists():
        runs = [readings(data, seed) for data in ("simulated", "idrid") for seed in range(5)]
        pd.concat(runs).to_csv(TABLE, index=False)
    print(seeds_that_agree(pd.read_csv(TABLE)).to_string())
