"""Lesson 08's tables."""

import numpy as np
import pytest
import records
import score
from protocol import Job
from sklearn.metrics import cohen_kappa_score

from capkit.course import recorded


def scores_of(confusions):
    truth, predicted, eyes = (confusions[name] for name in ("truth", "predicted", "eyes"))
    qwk = cohen_kappa_score(
        truth, predicted, labels=range(5), weights="quadratic", sample_weight=eyes
    )
    return [eyes.sum(), qwk, np.average(truth == predicted, weights=eyes)]


@pytest.mark.parametrize(("prefix", "fold"), [("paper", None), ("fold", 0)])
def test_the_committed_tables_are_those_of_their_record(prefix, fold):
    job = Job("cap-wae", 0, fold)
    record = records.Record(job, score.HERE / f"{job.name}.npz")
    history = recorded(f"{prefix}-history").drop(columns="recipe").astype(float)
    np.testing.assert_allclose(history, record.history[history.columns].astype(float), rtol=1e-3)

    confusions, about = recorded(f"{prefix}-confusions"), recorded(f"{prefix}-about").iloc[0]
    given = np.bincount(confusions["predicted"], confusions["eyes"])
    assert given.tolist() == np.bincount(record.arrays["home/dr/kept"].argmax(1)).tolist()
    assert list(about[["eyes", "qwk", "accuracy"]]) == pytest.approx(scores_of(confusions), 1e-3)
    assert about["qwk_low"] < about["qwk"] < about["qwk_high"]


def test_the_recorded_prior_peaks_at_the_mean_of_the_latents_that_it_was_fitted_to():
    latents = recorded("paper-latents").query("split == 'train' and epoch == 9")[["z0", "z1"]]
    peaks = recorded("paper-prior")["loc"][:2]
    np.testing.assert_allclose(peaks, latents.mean(), atol=0.05 * latents.std().min())
