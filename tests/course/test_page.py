import pytest
from scipy import stats

from capkit.course import begin, check, difference


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"data": "idird"}, "DATA"),
        ({"data": 3}, "DATA"),
        ({"preset": "fast"}, "PRESET"),
        ({"seed": "one"}, "SEED"),
        ({"seed": -1}, "SEED"),
        ({"FROZEN": "no"}, "FROZEN"),
    ],
)
def test_a_bad_value_is_named(arguments, named):
    with pytest.raises(ValueError, match=named):
        begin(**{"data": "simulated", "preset": "smoke", "seed": 0} | arguments)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ..., "Not solved"),
        (lambda: [..., ...], "Not solved"),
        (lambda: [1, 3], "Hint: count"),
        (lambda: 1, "shape"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_wrong_answer_gets_a_message_and_stops_nothing(attempt, message):
    verdict = check(attempt, [1, 2], "count")
    assert not verdict and message in repr(verdict)
    assert check(lambda: (1.0, 2.0), [1, 2], "count")


def test_a_difference_has_the_paired_t_interval():
    new, old = [0.8, 0.83, 0.9], [0.7, 0.75, 0.79]
    low, high = stats.ttest_rel(new, old).confidence_interval()
    assert f"{low:+.3f} to {high:+.3f}" in difference(new, old)
    assert "a gain" in difference(new, old) and "a loss" in difference(old, new)
    assert "within noise" in difference(new, [0.9, 0.7, 0.8])
