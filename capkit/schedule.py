"""The settings of the loop, the learning rate that they give, and the epoch that is kept."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from capkit.checks import check_choice

RISE = 0.15  # the share of a one-cycle run in which the learning rate climbs
PLATEAU_FACTOR, LEAST_PATIENCE = 0.2, 7  # CAP-WAE §4.2

History = list[dict[str, Any]]  # a row for each epoch


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """The keywords of `fit`. A model's `paper_settings` replace these defaults."""

    epochs: int = 100  # γ's fall and CAP-WAE's warm-up stretch to fit
    lr: float = 1e-4  # AdamW's. The papers' is for a pretrained encoder: try 1e-3 on a new one
    weight_decay: float = 0.0
    clip: float = 0.0  # the largest norm of the gradient, or 0 for no limit
    schedule: Literal["one-cycle", "plateau", "constant"] = "constant"  # of the learning rate
    patience_fraction: float = 0.07  # "plateau" waits this share of the run, and 7 epochs at least
    keep: Literal["best", "last"] = "best"  # whose weights are kept; "best" is by validation QWK

    def __post_init__(self) -> None:
        if self.epochs < 1 or self.clip < 0:
            raise ValueError("epochs must be at least 1, and clip at least 0.")
        check_choice("schedule", self.schedule, ("one-cycle", "plateau", "constant"))
        check_choice("keep", self.keep, ("best", "last"))


def learning_rate(settings: Hyperparameters, done: float, history: History) -> float:
    """The rate when the share `done` of the run is over. It has no state, so a run can resume."""
    if settings.schedule == "one-cycle":
        if done < RISE:
            return settings.lr * (0.04 + 0.96 * done / RISE)
        return settings.lr * (1 + math.cos(math.pi * (done - RISE) / (1 - RISE))) / 2
    if settings.schedule == "constant":
        return settings.lr
    lr, best, waited = settings.lr, 0.0, 0
    patience = max(LEAST_PATIENCE, round(settings.patience_fraction * settings.epochs))
    for row in history:
        qwk = row.get("val_qwk", math.nan)
        if row["warming_up"] or not qwk > 0:  # patience starts once the model has begun to grade
            continue
        best, waited = (qwk, 0) if qwk > best else (best, waited + 1)
        if waited > patience:
            lr, waited = lr * PLATEAU_FACTOR, 0
    return lr


def merit(row: Mapping[str, Any]) -> tuple[bool, float, float]:
    """An epoch is judged by validation QWK, and then by validation loss. A warm-up comes last."""
    qwk = -math.inf if math.isnan(row["val_qwk"]) else row["val_qwk"]
    return not row["warming_up"], qwk, -row["val_nll"]


def best_epoch(history: History, keep: str = "best") -> int:
    return len(history) - 1 if keep == "last" else int(max(history, key=merit)["epoch"])
