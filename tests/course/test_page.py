import pytest
import torch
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
        (lambda: (..., ...), "Not solved"),
        (lambda: None, "returned nothing"),
        (lambda: [None, None], "returned nothing"),
        (lambda: [1, 3], "Hint: count"),
        (lambda: 1, "of shape ()"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_wrong_answer_gets_a_message_and_stops_nothing(attempt, message):
    verdict = check(attempt, [1, 2], "count")
    assert not verdict and message in repr(verdict)
    assert check(lambda: (1.0, 2.0), [1, 2], "count")


@pytest.mark.parametrize(
    "attempt", [lambda: [0, 0], lambda: 0, lambda: [[0]], lambda: "x", lambda: 1 / 0, lambda: ...]
)
def test_a_refusal_is_the_same_whatever_the_right_answer(attempt):
    right_answers = ([1, 2], [0, 7], [5.5, -3], 4, [1, 2, 3], torch.ones(2, 2))
    verdicts = {check(attempt, right, "count") for right in right_answers}
    assert len({verdict.message for verdict in verdicts}) == 1 and not any(verdicts)


def test_a_difference_has_the_paired_t_interval():
    new, old = [0.8, 0.83, 0.9], [0.7, 0.75, 0.79]
    low, high = stats.ttest_rel(new, old).confidence_interval()
    assert f"{low:+.3f} to {high:+.3f}" in difference(new, old)
    assert "above zero" in difference(new, old) and "below zero" in difference(old, new)
    assert "within noise" in difference(new, [0.9, 0.7, 0.8])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("new", "old", "words"),
    [
        ([0.8], [0.7], "+0.100 (one seed gives no interval)"),
        (0.7, 0.8, "-0.100 (one seed gives no interval)"),
        ([0.8, 0.9, 0.4], [0.7, 0.8, 0.3], "+0.100 (the same for all 3 seeds, which gives no"),
        (torch.tensor([0.8, 0.4]), torch.tensor([0.7, 0.3]), "+0.100 (the same for all 2 seeds"),
        ([0, 0], [0, 0], "+0.000 (the same for all 2 seeds"),
        ([0.8, 0.81, 0.82], 0.7, "+0.110 (95% interval"),
        ([0.8, float("nan")], [0.7, 0.7], "an amount that is undefined"),
        ([float("inf")], [float("inf")], "an amount that is undefined"),
    ],
)
def test_a_difference_claims_no_interval_that_it_lacks(new, old, words):
    assert difference(new, old).startswith(words)


@pytest.mark.parametrize(
    ("new", "old"), [([], []), ([], 1), ([1, 2], [1, 2, 3]), ([1], [1, 2]), ([[1], [2]], [1, 2])]
)
def test_a_difference_needs_paired_seeds(new, old):
    with pytest.raises(ValueError, match="seed"):
        difference(new, old)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_with_gradient_and_lists_of_them_are_taken(dtype):
    new, old = [0.5, 0.75, 1.0], [0.25, 0.25, 0.125]
    tensor = torch.tensor(new, dtype=dtype, requires_grad=True)
    for given in (tensor, list(tensor)):
        assert difference(given, old) == difference(new, old)
        assert check(lambda given=given: given, new, "") and check(lambda: new, given, "")
