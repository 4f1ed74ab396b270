"""Referral: against scikit-learn, by hand, and through a run."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import capkit
from capkit.clinic import screening
from capkit.explorers.clinic import screened


def cases(n=200, seed=0, copies=1):
    rng = np.random.default_rng(seed)
    ill = rng.random(n) < 0.3
    table = pd.DataFrame({"referable": ill, "probability": (rng.random(n) + 0.4 * ill).round(1)})
    return pd.concat([table] * copies)


def test_the_scores_are_scikit_learns():
    table = cases()
    ill, referred = table["referable"], table["probability"] >= 0.6
    value = screening.screening_scores(table, 0.6, ill.mean())["value"]
    assert value.to_dict() == pytest.approx(
        {
            "auc": roc_auc_score(ill, table["probability"]),
            "sensitivity": recall_score(ill, referred),
            "specificity": recall_score(~ill, ~referred),
            "ppv": precision_score(ill, referred),
            "npv": precision_score(~ill, ~referred),
        }
    )


def test_predictive_values_follow_the_stated_prevalence():
    # Of 1,000, 10 are ill: 9 are found, and 99 of the 990 others are alarmed.
    ppv, npv = screening.predictive_values(np.float64(0.9), np.float64(0.9), 0.01)
    assert (ppv, npv) == pytest.approx((9 / 108, 891 / 892))
    assert screened(0.9, 0.9, 0.01) == [9, 1, 99, 891]


@pytest.mark.parametrize("wanted", [0.1, 0.5, 0.7, 0.9, 1])
def test_the_threshold_is_the_highest_that_reaches_the_sensitivity(wanted):
    table = cases(seed=1)
    ill = table.loc[table["referable"], "probability"]
    threshold = screening.threshold_for(table, wanted)
    assert (ill >= threshold).mean() >= wanted > (ill > threshold).mean()


def test_more_photographs_of_the_same_patients_do_not_narrow_an_interval():
    def width(table):
        scores = screening.screening_scores(table, 0.6, 0.3)
        return (scores["high"] - scores["low"])["auc"]

    assert width(cases(copies=4)) == pytest.approx(width(cases()), rel=0.05)
    assert width(cases(copies=4).reset_index(drop=True)) < 0.6 * width(cases())

    grades, probabilities = [0, 1, 1, 0] * 10, [[0.8, 0.2], [0.6, 0.4], [0.1, 0.9], [0.7, 0.3]] * 10
    once = capkit.intervals(grades, probabilities)
    thrice = capkit.intervals(grades * 3, probabilities * 3, patients=[*range(40)] * 3)
    pd.testing.assert_frame_equal(once, thrice)


def test_twenty_found_of_twenty_is_not_certainty():
    table = pd.DataFrame({"referable": [True, False] * 20, "probability": [0.9, 0.1] * 20})
    sensitivity = screening.screening_scores(table, 0.5, 0.5).loc["sensitivity"]
    assert sensitivity["value"] == sensitivity["high"] == 1 and 0.8 < sensitivity["low"] < 0.92


def test_a_run_keeps_its_patients_and_judges_each_by_the_worse_eye(quick, eyes, tmp_path):
    pairs = eyes.table.groupby("split").cumcount() // 2
    ids = ["NA", "007", "1e3", *(f"p{number}" for number in range(30))]
    tested = eyes.table["split"] == "test"
    patient = [ids[n] if test else f"t{n}" for test, n in zip(tested, pairs, strict=True)]
    data = replace(eyes, table=eyes.table.assign(patient=patient))
    run = capkit.open_run(quick(data=data, out=tmp_path).folder)
    assert run.table["patient"].tolist() == patient

    test = run.predictions.query("split == 'test'")
    risk = test.filter(regex="dr_p[2-4]").sum(axis=1).groupby(test["patient"], sort=False).max()
    worse = test.groupby("patient", sort=False)["true_dr"].max()
    found = run.screening(grade=2, by="patient")
    assert found.cases["referable"].tolist() == (worse >= 2).tolist()
    np.testing.assert_allclose(found.cases["probability"], risk)
    assert len(run.screening(grade=2).cases) == len(test) > len(found.cases) == len(worse)


def test_the_threshold_comes_from_validation_alone(quick, eyes):
    table = eyes.table.copy()
    tested = table["split"] == "test"
    table.loc[tested, "dr"] = 4 - table.loc[tested, "dr"]
    run, upside_down = quick(), quick(data=replace(eyes, table=table))
    assert run.screening().threshold == upside_down.screening().threshold
    assert run.screening(sensitivity=0.9, split="validation").scores["value"]["sensitivity"] >= 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grade": 0}, "grade must be from 1 to 4"),
        ({"grade": 5}, "grade must be from 1 to 4"),
        ({"sensitivity": 90}, "sensitivity is a share"),
        ({"prevalence": 10}, "prevalence is a share"),
        ({"by": "patient"}, "knows no patients"),
        ({"by": "patients"}, "Did you mean"),
    ],
)
def test_a_bad_question_is_refused(quick, options, message):
    with pytest.raises(ValueError, match=message):
        quick().screening(**options)
