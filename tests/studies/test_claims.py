from math import isnan, nan

import pytest
from claims import CLAIMS, judged, reported_gain, verdict

import capkit
from capkit.studies.catalogue import STUDIES


@pytest.mark.parametrize(
    ("low", "high", "reported", "expected"),
    [
        (0.01, 0.05, 0.04, "supported"),
        (0.05, 0.09, 0.04, "supported"),
        (0.01, 0.03, nan, "supported"),
        (0.01, 0.03, 0.04, "smaller than reported"),
        (-0.02, 0.03, 0.04, "smaller than reported"),
        (-0.02, 0.05, 0.04, "undecided"),
        (-0.02, 0.03, nan, "undecided"),
        (nan, nan, 0.04, "undecided"),
        (-0.05, -0.01, 0.04, "contradicted"),
        (-0.05, -0.01, nan, "contradicted"),
    ],
)
def test_a_verdict(low, high, reported, expected):
    assert verdict(low, high, reported) == expected


def test_reported_gains_are_the_papers():
    claims = {(one.words, one.task): one for paper in CLAIMS.values() for one in paper}
    assert reported_gain(claims["CAP-WAE beats CORN", "dr"], "zenodo-dr-7") == 0.06  # 0.94 − 0.88
    assert reported_gain(claims["DAW beats GCE", "dme"], "idrid") == 0.016  # 90.2 − 88.6
    assert isnan(reported_gain(claims["DAW beats GCE", "dr"], "zenodo-dr-7"))


def test_the_study_trains_both_recipes_of_every_claim():
    needed = {name for paper in CLAIMS.values() for one in paper for name in (one.new, one.old)}
    assert needed == set(STUDIES["folds"].recipes)


def test_less_under_grading_counts_as_a_gain(eyes):
    small = {"preset": "smoke", "frozen": True, "size": 32, "epochs": 2, "progress": False}
    unlike = {"wae-mmd-as": "ce", "wae-ag-soft": "regression"}  # the real pair would answer alike
    found = capkit.study(unlike, eyes, seeds=2, **small)
    row = judged({"folds": found}).set_index("claim").loc["Soft labels cut under-grading"]
    change = found.differences("wae-mmd-as", "under_grading").iloc[0]
    assert [row["low"], row["high"]] == [-change["high"], -change["low"]] != [0, 0]
