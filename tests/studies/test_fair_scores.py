"""A score is against the true grades, and a figure says no more than it can."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import capkit
from capkit.clinic import screening
from capkit.data.splits import dealt_again, with_test

SMALL = {"preset": "smoke", "size": 32, "epochs": 1, "progress": False}
NOISY = {"n": 40, "label_noise": 0.5}


def truth_of(data, paths, column="true_dr"):
    return data.table.set_index("path").loc[paths, column].tolist()


@pytest.fixture(scope="module")
def noisy():
    return capkit.load("simulated", **NOISY)


def test_folds_train_on_spoiled_labels_and_test_on_true_ones(noisy):
    found = capkit.study("ce", [("simulated", NOISY)], folds=2, seeds=2, repeated=True, **SMALL)
    for folder in found.table["folder"].unique():
        table = capkit.open_run(found.folder / folder).table
        for split, part in table.groupby("split"):
            column = "true_dr" if split == "test" else "dr"
            assert part["dr"].tolist() == truth_of(noisy, part["path"], column)


@pytest.mark.parametrize("seed", range(4))
def test_however_spoiled_eyes_are_dealt_the_tested_ones_are_true(eyes, seed):
    kind, rng = ["any", "slip", "low"][seed % 3], np.random.default_rng(seed)
    data = eyes.with_wrong_labels(rng.uniform(0.3, 0.9), kind, seed)
    abroad = capkit.load("simulated", n=20, seed=9, test=data)
    joined = capkit.data.merging.across(data, capkit.load("simulated", n=20, seed=9))
    folds = [dealt_again(with_test(data, 0, 3, k), seed, 3, k) for k in range(3)]
    for made in (abroad, with_test(joined, 0, 3, seed % 3), *folds):
        tested = made.table.query("split == 'test'")
        for task in data.tasks:
            assert tested[task].tolist() == truth_of(eyes, tested["path"], task)
    tested = pd.concat(fold.table.query("split == 'test'") for fold in folds)
    assert len(tested) == tested["path"].nunique() == 45
    assert capkit.load(data.table).table["dr"].equals(data.table["dr"])


def test_a_grade_that_the_user_has_set_stands(eyes):
    table = with_test(
        replace(eyes, table=eyes.table.assign(dr=eyes.table["dr"] // 3)), 0, 3, 0
    ).table
    assert table["dr"].equals(table["true_dr"] // 3)


def test_evaluate_and_an_external_set_are_scored_on_true_labels(quick):
    clean = capkit.load("simulated", n=20, seed=9)
    spoiled, run = clean.with_wrong_labels(1.0), quick(epochs=1)
    assert run.evaluate(spoiled).equals(run.evaluate(clean))
    found = capkit.study("ce", ("simulated", {"n": 20}), external={"x": spoiled}, seeds=1, **SMALL)
    outside = pd.read_csv(found.folder / found.table["folder"][0] / "external.csv")
    assert outside["true_dr"].tolist() == clean.table["dr"].tolist()


def test_merging_merges_the_true_grades(noisy):
    onto = np.array([0, 0, 1, 1, 2])
    merged = capkit.load("simulated", merge=onto, **NOISY)
    for column in ("dr", "true_dr"):
        assert merged.table[column].tolist() == onto[noisy.table[column]].tolist()
    tested = with_test(merged, 0, 2, 0).table.query("split == 'test'")
    assert tested["dr"].tolist() == onto[truth_of(noisy, tested["path"])].tolist()


def test_runs_on_other_photographs_are_not_compared(quick, noisy):
    run, other = quick(epochs=1), quick(data=noisy, epochs=1)
    with pytest.raises(ValueError, match="differ in their test photographs"):
        capkit.compare({"one": run, "other": other})
    with warnings.catch_warnings(action="error"):
        capkit.compare([run, quick("joint", seed=1, epochs=1)])


def test_an_interval_stays_within_its_scores_range():
    found = capkit.study(["ce", "corn"], ("simulated", {"n": 20}), seeds=2, **SMALL)
    ranges = {"auc_ovr": (0, 1), "qwk": (-1, 1), "ece": (0, 1), "temperature": (0, np.inf)}
    means, gaps = found.means(list(ranges), level=0.999), found.differences("ce", list(ranges))
    for row in means.itertuples():
        assert ranges[row.score][0] <= row.low <= row.value <= row.high <= ranges[row.score][1]
    for row in gaps.itertuples():
        assert max(-row.low, row.high) <= np.ptp(ranges[row.score])
    assert means.query("score == 'auc_ovr'")[["low", "high"]].isin([0, 1]).any(axis=None)


def test_screening_says_how_few_eyes_set_its_threshold(quick):
    run = quick(epochs=1)
    few = (run.graded("validation")[0] >= 2).sum()
    assert f"set by {few} referable validation photographs" in str(run.screening())


def test_the_screening_explorers_shares_are_those_of_its_counts():
    rng = np.random.default_rng(0)
    ill = rng.random(97) < 0.4
    cases = pd.DataFrame({"referable": ill, "probability": (rng.random(97) + 0.5 * ill) / 1.5})
    scores, roc = screening.screening_scores(cases, 0.5, 0.1), screening.roc(cases)
    found = screening.Screening(2, "photograph", 0.5, 0.1, scores, roc, cases, "2", 9)
    explorer = capkit.explorers.screening(found)
    for threshold in np.linspace(0.3, 0.7, 15):
        explorer._scene.draw(threshold=threshold, prevalence=0.01)
        said = explorer._scene.figure.axes[1].texts[-1].get_text()
        referred, caught, ppv, home, missed, npv = map(float, re.findall(r"[\d.]+", said))
        assert (ppv, npv) == pytest.approx(
            (100 * caught / referred, 100 - 100 * missed / home), abs=0.051
        )
