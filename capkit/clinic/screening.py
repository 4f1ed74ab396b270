"""Screening asks one question of a model: should this eye go to a specialist?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from capkit.data.scales import own_numbers, titles
from capkit.evaluation.arrays import Floats
from capkit.evaluation.bootstrap import percentile_intervals
from capkit.evaluation.scores import weighted_auc


@dataclass(frozen=True, eq=False)
class Screening:
    """How well a model refers: what `Run.screening` returns.

    Attributes
    ----------
    grade : int
        The mildest grade that should be referred, by its number on your scale.
    by : {"photograph", "patient"}
        What was counted.
    threshold : float
        A case is referred if its probability of `grade` or worse is at least this.
    prevalence : float
        The share of cases that should be referred, at which the predictive values hold.
    scores : DataFrame
        `value`, and `low` and `high` of a 95% interval, for "auc", "sensitivity" (the share
        referred, of those who should be), "specificity" (the share sent home, of those who should
        be), "ppv" (the share who should be referred, of those who are) and "npv" (the same for
        those sent home).
    roc : DataFrame
        `sensitivity` and `specificity` at each `threshold`, from the highest to the lowest.
    cases : DataFrame
        For each photograph or patient, whether it is `referable`, and its `probability` of that.
        The index is the patient's ID, or else the photograph's path.
    title : str
        That grade with its name.
    set_by : int
        How many referable validation cases set the threshold. Few give a rough one.
    """

    grade: int
    by: str
    threshold: float
    prevalence: float
    scores: pd.DataFrame
    roc: pd.DataFrame
    cases: pd.DataFrame
    title: str
    set_by: int

    def __repr__(self) -> str:
        source = f", set by {self.set_by} referable validation {self.by}s"
        return (
            f"Referring grade {self.title} or worse, at a probability of "
            f"{self.threshold:.3g} or more{source}. {self.cases['referable'].sum()} of "
            f"{len(self.cases)} scored {self.by}s are referable. "
            f"PPV and NPV hold at a prevalence of {self.prevalence:.1%}.\n"
            f"{self.scores.round(3).to_string()}"
        )


def cases_of(
    truth: np.ndarray, probabilities: Floats, patients: np.ndarray, grade: int, by: str
) -> pd.DataFrame:
    """A row for each photograph, or for each patient, who is judged by the worse eye."""
    cases = pd.DataFrame(
        {"referable": truth >= grade, "probability": probabilities[:, grade:].sum(1)},
        index=pd.Index(patients, name="patient"),
    )
    return cases.groupby("patient", sort=False).max() if by == "patient" else cases


def screen(
    choosing: pd.DataFrame,
    scored: pd.DataFrame,
    names: Sequence[str],
    place: int,
    by: str,
    sensitivity: float,
    prevalence: float | None,
) -> Screening:
    """Choose the threshold on some cases, and score it on others."""
    grade, title = own_numbers(names)[place], titles(names)[place]
    if not 0 < sensitivity <= 1:
        raise ValueError(f"sensitivity is a share above 0 and up to 1, not {sensitivity!r}.")
    if prevalence is not None and not 0 < prevalence < 1:
        raise ValueError(f"prevalence is a share between 0 and 1, not {prevalence!r}.")
    if not choosing["referable"].any():
        raise ValueError(f"No validation case has grade {grade} or worse, to set a threshold by.")
    if scored["referable"].nunique() < 2:
        raise ValueError(f"Screening needs held-out cases both below grade {grade} and from it on.")
    threshold = threshold_for(choosing, sensitivity)
    prevalence = prevalence or float(scored["referable"].mean())
    scores = screening_scores(scored, threshold, prevalence)
    set_by = int(choosing["referable"].sum())
    return Screening(grade, by, threshold, prevalence, scores, roc(scored), scored, title, set_by)


def roc(cases: pd.DataFrame) -> pd.DataFrame:
    from sklearn.metrics import roc_curve  # slow to import

    false, true, thresholds = roc_curve(
        cases["referable"], cases["probability"], drop_intermediate=False
    )
    return pd.DataFrame({"threshold": thresholds, "sensitivity": true, "specificity": 1 - false})


def threshold_for(cases: pd.DataFrame, sensitivity: float) -> float:
    """The highest threshold that refers at least this share of the referable cases."""
    ill = np.sort(cases.loc[cases["referable"], "probability"])[::-1]
    found = np.arange(1, len(ill) + 1) / len(ill)
    return float(ill[np.argmax(found >= sensitivity)])


def predictive_values(
    sensitivity: Floats, specificity: Floats, prevalence: float
) -> tuple[Floats, Floats]:
    """PPV and NPV, by Bayes' rule. Either is NaN where nobody is referred, or nobody sent home."""
    found, missed = prevalence * sensitivity, prevalence * (1 - sensitivity)
    cleared, alarmed = (1 - prevalence) * specificity, (1 - prevalence) * (1 - specificity)
    with np.errstate(invalid="ignore"):
        return found / (found + alarmed), cleared / (cleared + missed)


def screening_scores(cases: pd.DataFrame, threshold: float, prevalence: float) -> pd.DataFrame:
    """Each score with its 95% interval, from resampling the patients."""
    ill, probability = cases["referable"].to_numpy(), cases["probability"].to_numpy()
    referred, rng = probability >= threshold, np.random.default_rng(0)
    outcomes = np.stack([ill & referred, ill & ~referred, ~ill & ~referred, ~ill & referred], 1)

    def scored(weights: Floats, extra: Floats | float) -> dict[str, Floats]:
        found, missed, cleared, alarmed = (weights @ outcomes + extra).T
        sensitivity, specificity = found / (found + missed), cleared / (cleared + alarmed)
        ppv, npv = predictive_values(sensitivity, specificity, prevalence)
        with np.errstate(invalid="ignore"):
            auc = weighted_auc(probability, ill, ~ill, weights)
        return dict(auc=auc, sensitivity=sensitivity, specificity=specificity, ppv=ppv, npv=npv)

    def resampled(weights: Floats) -> dict[str, Floats]:
        # Half a random case in each outcome (Jeffreys' prior), or 20 of 20 would be certainty.
        return scored(weights, rng.gamma(0.5, size=(len(weights), 4)))

    values = {name: value.item() for name, value in scored(np.ones((1, len(cases))), 0.0).items()}
    table = percentile_intervals(values, resampled, cases.index, rng)
    return table.assign(low=np.fmin(table.low, table.value), high=np.fmax(table.high, table.value))
