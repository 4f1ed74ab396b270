import numpy as np

import capkit
from capkit.evaluation.bootstrap import RESAMPLES, resamples


def test_a_comparison_and_one_grader_draw_the_same_resamples():
    patients, grades = np.arange(60) // 3, np.arange(60) % 7 // 5
    once, *drawn = resamples(patients)
    assert (once == 1).all() and all(np.ptp(row.reshape(20, 3), axis=1).max() == 0 for row in drawn)
    accuracies = np.array(drawn) @ (grades == 0) / 60
    found = capkit.intervals(grades, [[0.9, 0.1]] * 60, patients=patients, resamples=RESAMPLES)
    np.testing.assert_allclose(
        found.loc["accuracy", ["low", "high"]], np.quantile(accuracies, [0.025, 0.975])
    )
