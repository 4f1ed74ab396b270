"""Which runs the replication makes, and the rule for its verdicts. docs/evidence.md says why."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import capkit
from capkit.data.cache import surveyed
from capkit.data.splits import hold_out

FOLDS = 5
EARLY = 0.2  # the share of a run from which Che et al.'s Fig. 3b is judged
WARMUP = 10  # epochs of CAP-WAE's `paper` preset before its prior is fitted

# CAP-WAE's Table 3, from its first row to its last.
TABLE_3 = (
    *("vae-kl", "vae-kl-as", "wae-mmd", "wae-mmd-as"),
    *("wae-ag-soft", "wae-orm", "wae-maoc", "cap-wae"),
)
QUARTER = "ce-quarter"  # the control: `ce` on a quarter of the training images
ONE_EPOCH = "joint-one-epoch"  # Fig. 3a needs a second seed of `joint`, but only its first epoch


def shortened(epochs: int) -> dict[str, Any]:
    """Settings that end CAP-WAE's `paper` preset early, and change none of the epochs before."""
    return dict(epochs=epochs, warmup_fraction=WARMUP / epochs)


@dataclass(frozen=True)
class Experiment:
    """Arms that are trained alike, with these departures from their `paper` presets."""

    arms: tuple[str, ...]
    settings: dict[str, Any]
    in_folds: bool = True


RESNET = dict(encoder="resnet18.tv_in1k", precision="bf16")
EXPERIMENTS = {
    "ablation": Experiment(
        (*TABLE_3, "balanced-ce", "cap-wae-repaired"),
        RESNET | dict(size=128, epochs=20),
    ),
    "long": Experiment(("daw", "ce"), RESNET | dict(size=64, epochs=150, batch_size=16)),
    "short": Experiment(
        ("canet", "detach-ce", "detach-daw", "joint", "ce", "daw", QUARTER, ONE_EPOCH),
        RESNET | dict(size=128, epochs=20, batch_size=16),
    ),
    # The rest use IDRiD's official split. "vgg16" is as much of "paper" as a CPU can train.
    "vgg16": Experiment(("cap-wae",), shortened(25), in_folds=False),
    "paper": Experiment(
        ("cap-wae", "balanced-ce", "detach-daw", "joint", "daw", "ce"), {}, in_folds=False
    ),
}


@dataclass(frozen=True)
class Job:
    """One run: in a fold of IDRiD's training split or, without a fold, on the official split."""

    experiment: str
    arm: str
    fold: int | None = None

    @property
    def seed(self) -> int:
        return 1 if self.arm == ONE_EPOCH else 0

    @property
    def name(self) -> str:
        fold = "" if self.fold is None else f"-fold-{self.fold}"
        return f"{self.experiment}/{self.arm}-seed-{self.seed}{fold}"

    @property
    def recipe(self) -> str:
        return {QUARTER: "ce", ONE_EPOCH: "joint"}.get(self.arm, self.arm)

    @property
    def settings(self) -> dict[str, Any]:
        settings = EXPERIMENTS[self.experiment].settings
        if self.experiment == "ablation" and self.arm != "balanced-ce":
            return settings | {"decoder_width": 256}  # at 512 it would cost as much as the encoder
        return settings | {"epochs": 1} if self.arm == ONE_EPOCH else settings

    def data(self) -> capkit.Dataset:
        data = idrid() if self.fold is None else idrid(self.seed, self.fold)
        table = data.table
        train = table[table["split"] == "train"]
        if self.fold is None:  # training image 118 is a copy of test image 064
            copies = surveyed(table["path"]).duplicates
            tested = set(copies[table["split"] == "test"])
            left_out = [group in tested for group in copies[train.index]]
        elif self.arm == QUARTER:
            left_out = hold_out(train["dr"], surveyed(train["path"]).duplicates, 0.75, self.seed)
        else:
            return data
        return replace(data, table=table.drop(train.index[left_out]).reset_index(drop=True))


def jobs(name: str) -> Iterator[Job]:
    """An experiment's runs, arm by arm, so that one which is cut short has whole arms."""
    experiment = EXPERIMENTS[name]
    for arm in experiment.arms:
        for fold in range(FOLDS) if experiment.in_folds else [None]:
            yield Job(name, arm, fold)


@dataclass(frozen=True)
class Claim:
    """The arm `new` beats `old` in `score`, by as much as was `reported` on IDRiD, if anything.

    "ce@best" is that arm at its best validation epoch, in place of its last.
    """

    claim: str
    experiment: str
    new: str
    old: str
    score: str = "auc_ovr"
    reported: float = math.nan
    task: str = "dr"
    part: str = "home"  # or "away", in the other clinic


_BOTH = ("DETACH with DAW beats joint training", "short", "detach-daw", "joint")
_DETACH = ("DETACH alone beats joint training", "short", "detach-ce", "joint")
_DAW = ("DAW helps DETACH", "short", "detach-daw", "detach-ce")
_CANET = ("DETACH with DAW beats CANet", "short", "detach-daw", "canet")
_CAP_WAE = ("CAP-WAE beats balanced cross-entropy", "ablation", "cap-wae", "balanced-ce")
_CONTROL = ("Control: all the images beat a quarter of them", "short", "ce", QUARTER)
CLAIMS = [
    Claim(*_CAP_WAE, "qwk", 0.09),
    Claim("CAP-WAE beats a VAE", "ablation", "cap-wae", "vae-kl", "qwk", 0.08),
    Claim("DAW beats cross-entropy", "long", "daw", "ce", reported=0.064),
    Claim("DAW beats cross-entropy stopped early", "long", "daw", "ce@best"),
    Claim("Stopping early helps cross-entropy", "long", "ce@best", "ce"),
    Claim("DAW beats cross-entropy", "short", "daw", "ce", reported=0.064),
    Claim(*_BOTH, reported=0.025),
    Claim(*_BOTH, reported=0.055, task="dme"),
    Claim(*_BOTH, part="away"),
    Claim(*_DETACH),  # for DR on IDRiD, the paper itself reports a loss of 0.021
    Claim(*_DETACH, reported=0.037, task="dme"),
    Claim(*_DETACH, part="away"),
    Claim(*_DAW, reported=0.046),
    Claim(*_CANET, reported=0.059),
    Claim(*_CANET, reported=0.016, task="dme"),
    Claim(*_CANET, part="away"),
    Claim(*_CONTROL),
    Claim(*_CONTROL, part="away"),
]

# Each step of Table 3: the part, the arm with it, the arm without it, and the measures of its job.
_PRIOR = ("mmd", "shuffled_mmd", "rare_recall")
_GEOMETRY = ("grade_order", "between_grades")
STEPS = [
    ("The AGGD prior, under KL", "vae-kl-as", "vae-kl", _PRIOR),
    ("MMD in place of KL", "wae-mmd", "vae-kl", _PRIOR),
    ("The AGGD prior", "wae-mmd-as", "wae-mmd", _PRIOR),
    ("Soft labels", "wae-ag-soft", "wae-mmd-as", ("under_grading", "over_grading")),
    ("Regression", "wae-orm", "wae-ag-soft", _GEOMETRY),
    ("MAOC", "wae-maoc", "wae-orm", _GEOMETRY),
    ("Learned weights", "cap-wae", "wae-maoc", ()),
    ("Our repairs", "cap-wae-repaired", "cap-wae", ("under_grading", "over_grading", *_PRIOR)),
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
    return capkit.load("zenodo-dr-7")
