"""The trained replication's runs, claims and rule. docs/evidence.md gives the reasons."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import capkit
from capkit.data.cache import surveyed
from capkit.data.splits import hold_out

FOLDS, REPEATS = 5, 5
PATIENCE = 7  # CAP-WAE §4.2 counts it in epochs, so a shorter run does not shorten it
WARMUP = 10  # epochs of the `paper` preset before its prior is fitted
EPOCHS = 20
IN_FOLDS = {"encoder": "resnet18.tv_in1k", "size": 128, "epochs": EPOCHS}
EARLY = 0.2  # the share of a run from which Che et al.'s Fig. 3b is judged

CAP_WAE_ARMS = ("cap-wae", "balanced-ce")
CHE_ARMS = ("detach-daw", "joint", "daw", "ce")
CONTROL = "ce-quarter"
# Fig. 3a needs a second repeat of `joint`, but only its first epoch, which no later one changes.
ONE_EPOCH = "joint-one-epoch"
# For their latents: the rungs of CAP-WAE's Fig. 1b and Fig. 2.
LATENT_ARMS = ("wae-mmd-as", "wae-mmd", "vae-kl")
AUTOENCODERS = ("cap-wae", *LATENT_ARMS)


@dataclass(frozen=True)
class Job:
    """One run: in a fold of IDRiD's training split or, without one, the `paper` preset itself."""

    arm: str
    seed: int
    fold: int | None = None

    @property
    def name(self) -> str:
        if self.fold is None:
            return f"paper/{self.arm}-seed-{self.seed}"
        return f"folds/{self.arm}-seed-{self.seed}-fold-{self.fold}"

    @property
    def recipe(self) -> str:
        return {CONTROL: "ce", ONE_EPOCH: "joint"}.get(self.arm, self.arm)

    @property
    def settings(self) -> dict[str, Any]:
        """Whatever departs from the recipe's `paper` preset."""
        is_ches = self.recipe in CHE_ARMS
        chosen: dict[str, Any] = {"keep": "last"} if is_ches else {}
        if self.fold is not None:
            chosen |= IN_FOLDS
            chosen |= {"batch_size": 16} if is_ches else {"patience_fraction": PATIENCE / EPOCHS}
        return chosen | ({"epochs": 1} if self.arm == ONE_EPOCH else {})

    def data(self) -> capkit.Dataset:
        data = idrid(self.seed, self.fold) if self.fold is not None else idrid()
        if self.arm != CONTROL:
            return data
        table = data.table
        train = table[table["split"] == "train"]
        left_out = hold_out(train["dr"], surveyed(train["path"]).groups, 0.75, self.seed)
        return replace(data, table=table.drop(train.index[left_out]).reset_index(drop=True))


def first_epochs(count: int) -> dict[str, Any]:
    """Settings that end `cap-wae`'s `paper` preset early, and change none of the epochs before."""
    return {
        "epochs": count,
        "patience_fraction": PATIENCE / count,
        "warmup_fraction": WARMUP / count,
    }


def paper_jobs() -> Iterator[Job]:
    """Che et al.'s runs take ten to thirty times as long as CAP-WAE's, so they have one seed."""
    yield from (Job(arm, 0) for arm in (*CAP_WAE_ARMS, *CHE_ARMS, *LATENT_ARMS))
    yield from (Job(arm, seed) for seed in range(1, REPEATS) for arm in CAP_WAE_ARMS)


def fold_jobs() -> Iterator[Job]:
    """Repeat by repeat, so that a study which is cut short has whole ones."""
    for seed in range(REPEATS):
        for fold in range(FOLDS):
            yield from (Job(arm, seed, fold) for arm in (*CAP_WAE_ARMS, *CHE_ARMS, CONTROL))
        if seed == 0:
            yield from (Job(ONE_EPOCH, 1, fold) for fold in range(FOLDS))


SCALES = {"paper": paper_jobs, "folds": fold_jobs}


@dataclass(frozen=True)
class Claim:
    """The arm `new` beats `old` in `score`, by as much as was `reported` on IDRiD, if anything."""

    claim: str
    new: str
    old: str
    score: str
    reported: float = math.nan
    task: str = "dr"
    part: str = "home"


_DETACH = ("DETACH with DAW beats joint training", "detach-daw", "joint", "auc_ovr")
_CONTROL = ("Control: all the eyes beat a quarter of them", "ce", CONTROL, "auc_ovr")
CLAIMS = [
    Claim("CAP-WAE beats balanced cross-entropy", "cap-wae", "balanced-ce", "qwk", 0.09),
    Claim("DAW beats cross-entropy", "daw", "ce", "auc_ovr", 0.064),
    Claim(*_DETACH, 0.025),
    Claim(*_DETACH, 0.055, task="dme"),
    Claim(*_DETACH, part="away"),
    Claim(*_CONTROL),
    Claim(*_CONTROL, part="away"),
]


def verdict(low: float, high: float, reported: float, control_found: bool) -> str:
    """On a gain with this interval. A test that misses its control speaks against no paper."""
    if high < 0 or high < reported:
        if not control_found:
            return "too weak a test"
        return "contradicted" if high < 0 else "smaller than reported"
    return "supported" if low > 0 else "undecided"


@cache
def idrid(seed: int = 0, fold: int | None = None) -> capkit.Dataset:
    if fold is None:
        return capkit.load("idrid")
    return capkit.load("idrid", folds=FOLDS, fold=fold, seed=seed)


@cache
def other_clinic() -> capkit.Dataset:
    """Ten consecutive files often show one eye, so intervals resample them together."""
    return capkit.load("zenodo-dr-7", neighbours=10)
