import numpy as np
import pytest
from scipy import special, stats
from sklearn.calibration import calibration_curve

import capkit
from capkit.evaluation import reliability
from capkit.evaluation.bootstrap import mean_of_replicates


@pytest.fixture
def honest():
    """Grades drawn from the very probabilities that are given for them."""
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5000, 5))
    return (logits + rng.gumbel(size=logits.shape)).argmax(1), logits


def test_the_bins_are_scikit_learns(honest):
    grades, probabilities = honest[0], special.softmax(3 * honest[1], axis=1)
    accuracy, confidence = calibration_curve(
        probabilities.argmax(1) == grades, probabilities.max(1), n_bins=10
    )
    table = reliability(grades, probabilities)
    np.testing.assert_allclose(table[["accuracy", "confidence"]].T, [accuracy, confidence])
    expected = np.abs(accuracy - confidence) @ table["images"] / 5000
    assert capkit.calibration_error(grades, probabilities) == pytest.approx(expected)


@pytest.mark.parametrize("sharpened", [0.5, 1, 3])
def test_the_temperature_undoes_a_known_sharpening(honest, sharpened):
    grades, probabilities = honest[0], special.softmax(sharpened * honest[1], axis=1)
    temperature = capkit.fit_temperature(grades, probabilities)
    scaled = capkit.with_temperature(probabilities, temperature)
    assert temperature == pytest.approx(sharpened, rel=0.05)
    assert capkit.calibration_error(grades, scaled) < 0.02
    assert (scaled.argmax(1) == probabilities.argmax(1)).all()


def test_certainty_right_or_wrong_gives_a_finite_temperature():
    assert 0.05 <= capkit.fit_temperature([0, 1], np.eye(2)) <= 50
    assert capkit.fit_temperature([1, 0], np.eye(2)) == pytest.approx(50, rel=0.01)
    with pytest.raises(ValueError, match="positive"):
        capkit.with_temperature(np.eye(2), 0)


def test_a_run_is_calibrated_on_validation(quick):
    run = quick("joint")
    test = run.predictions.query("split == 'test'")
    temperature = capkit.fit_temperature(*run.graded("validation", "dme"))
    expected = capkit.with_temperature(run.graded("test", "dme")[1], temperature)
    answers = run.predict(test["path"], calibrated=True)
    np.testing.assert_allclose(answers.filter(like="dme_p"), expected, atol=1e-4)


def test_without_images_the_interval_is_students():
    values = np.array([0.1, 0.4, 0.2])
    found = mean_of_replicates(values, None, 0.9)
    assert [found["low"], found["high"]] == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(0.9)
    )
    assert np.isnan(mean_of_replicates(values[:1], None, 0.9)["low"])


@pytest.mark.parametrize(("by_seed", "by_image"), [(0.1, 0.1), (0.1, 1), (0.01, 1)])
def test_the_interval_covers_both_kinds_of_luck(by_seed, by_image):
    rng, covered = np.random.default_rng(0), []
    weights = rng.multinomial(100, [0.01] * 100, 500).T / 100
    for _ in range(1500):
        gains = rng.normal(0, by_seed, (3, 1)) + rng.normal(0, by_image, 100)
        found = mean_of_replicates(gains.mean(1), gains @ weights, 0.95)
        covered.append(found["low"] < 0 < found["high"])
    assert 0.93 < np.mean(covered) < 0.995
