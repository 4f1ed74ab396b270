"""The papers' claims, and the rule for a verdict. Both were fixed in advance: docs/evidence.md."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from capkit.studies.results import Study

SUPPORTED, SMALLER = "supported", "smaller than reported"
CONTRADICTED, UNDECIDED = "contradicted", "undecided"
LESS_IS_BETTER = ("under_grading",)


@dataclass(frozen=True)
class Claim:
    """The recipe `new` beats `old` in `score`, by as much as the paper's `table` says, if any."""

    words: str
    new: str
    old: str
    score: str
    table: str = ""
    task: str = "dr"
    study: str = "folds"
    split: str = "test"


_TABLE_2, _TABLE_3 = "cap-wae-table-2", "cap-wae-table-3"
CAP_WAE = [
    Claim("CAP-WAE beats balanced cross-entropy", "cap-wae", "balanced-ce", "qwk", _TABLE_2),
    Claim("CAP-WAE beats CORN", "cap-wae", "corn", "qwk", _TABLE_2),
    Claim("CAP-WAE beats a VAE", "cap-wae", "vae-kl", "qwk", _TABLE_3),
    Claim("MMD beats KL", "wae-mmd", "vae-kl", "qwk", _TABLE_3),
    Claim("The asymmetric prior helps", "wae-mmd-as", "wae-mmd", "qwk", _TABLE_3),
    Claim("Soft labels help", "wae-ag-soft", "wae-mmd-as", "qwk", _TABLE_3),
    Claim("The regression head helps", "wae-orm", "wae-ag-soft", "qwk", _TABLE_3),
    Claim("MAOC helps", "wae-maoc", "wae-orm", "qwk", _TABLE_3),
    Claim("Learned loss weights help", "cap-wae", "wae-maoc", "qwk", _TABLE_3),
    Claim("The prior finds more rare grades", "wae-mmd-as", "wae-mmd", "rare_recall"),
    Claim("Soft labels cut under-grading", "wae-ag-soft", "wae-mmd-as", "under_grading"),
    Claim("Latents are better ordered than a VAE's", "cap-wae", "vae-kl", "grade_order"),
]
_RIVALS = {"ce": "cross-entropy", "focal": "focal loss", "gce": "GCE"}
_STEPS = {
    "DETACH with DAW beats joint training": ("detach-daw", "joint"),
    "DETACH alone beats joint training": ("detach-ce", "joint"),
    "DAW helps DETACH": ("detach-daw", "detach-ce"),
}
DETACH = [
    *(
        Claim(f"DAW beats {name}", f"daw{end}", f"{old}{end}", "auc_ovr", "detach-table-4", task)
        for old, name in _RIVALS.items()
        for task, end in (("dr", ""), ("dme", "-dme"))
    ),
    *(
        Claim(words, new, old, "auc_ovr", "detach-table-2", task)
        for words, (new, old) in _STEPS.items()
        for task in ("dr", "dme")
    ),
    Claim(
        "DETACH alone does better at another clinic",
        *("detach-ce", "joint", "auc_ovr"),
        study="official-split",
        split="zenodo-dr-7",
    ),
]
CLAIMS = {"CAP-WAE": CAP_WAE, "DAW and DETACH": DETACH}


def verdict(low: float, high: float, reported: float = math.nan) -> str:
    """On a gain with this interval. Without a `reported` gain, only its sign is judged."""
    if high < 0:
        return CONTRADICTED
    if high < reported:
        return SMALLER
    return SUPPORTED if low > 0 else UNDECIDED


def reported_gain(claim: Claim, data: str) -> float:
    table = pd.read_csv(Path(__file__).with_name("reported.csv"))
    table = table[(table["study"] == claim.table) & (table["data"] == data)]
    table = table[table["task"] == claim.task].set_index("recipe")
    if table.empty:
        return math.nan
    scores = table[claim.score.removesuffix("_ovr")]
    return round(scores[claim.new] - scores[claim.old], 3)


def judged(studies: Mapping[str, Study]) -> pd.DataFrame:
    """A row for each claim and data set. `strict` is the verdict that allows for their number."""
    table = _gains(studies, 0.95)
    strict = _gains(studies, 1 - 0.05 / len(table))
    return table.assign(strict=strict["verdict"])


def _gains(studies: Mapping[str, Study], level: float) -> pd.DataFrame:
    rows, ran = [], {name: set(found.table["recipe"]) for name, found in studies.items()}
    for paper, claims in CLAIMS.items():
        for claim in claims:
            if not {claim.new, claim.old} <= ran.get(claim.study, set()):
                continue
            found = studies[claim.study]
            gaps = found.differences(claim.old, claim.score, of=claim.new, level=level)
            gaps = gaps[(gaps["task"] == claim.task) & (gaps["split"] == claim.split)]
            for row in gaps.to_dict("records"):
                if claim.score in LESS_IS_BETTER:
                    row |= {"value": -row["value"], "low": -row["high"], "high": -row["low"]}
                row["reported"] = reported_gain(claim, row["data"])
                row["verdict"] = verdict(row["low"], row["high"], row["reported"])
                rows.append({"paper": paper, "claim": claim.words} | row)
    return pd.DataFrame(rows)
