"""The losses of the papers' baselines, against other people's code and against plain loops."""

import itertools

import numpy as np
import pytest
import torch
from coral_pytorch.dataset import corn_label_from_logits
from coral_pytorch.losses import corn_loss
from scipy.spatial.distance import jensenshannon
from scipy.stats import wasserstein_distance
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight
from torch.nn import functional

from capkit import objectives

COUNTS = torch.tensor([134, 20, 136, 74, 49])


@pytest.fixture(params=range(3))
def batch(request):
    torch.manual_seed(request.param)
    return 3 * torch.randn(12, 5, dtype=torch.float64), torch.randint(5, (12,))


def test_corn_is_coral_pytorchs(batch):
    conditionals, grades = batch[0][:, :4], batch[1]
    for some in (grades, grades.clamp_max(1)):  # the second leaves some questions unasked
        expected = corn_loss(conditionals, some, 5)
        assert objectives.corn_loss(conditionals, some) == pytest.approx(expected)
    chances = objectives.corn_log_probabilities(conditionals).exp()
    torch.testing.assert_close(1 - chances.cumsum(1)[:, :4], conditionals.sigmoid().cumprod(1))
    assert torch.equal((chances.cumsum(1) < 0.5).sum(1), corn_label_from_logits(conditionals))


def test_what_dlordinal_also_has(batch):
    from dlordinal import losses

    logits, grades = batch[0].float(), batch[1]
    assert objectives.corn_loss(logits[:, :4], grades) == pytest.approx(
        losses.CORNLoss(5)(logits[:, :4], grades).item(), rel=1e-5
    )
    # For errors that sum to zero, eᵀAe is 2 / (C − 1) times the squared earth mover's distance.
    similarity = objectives.qfd(torch.eye(5)[grades], logits.softmax(1), similarity=True)
    assert 2 * similarity == pytest.approx(losses.EMDLoss(5)(logits, grades).item(), rel=1e-4)
    labels = objectives.soft_labels(torch.arange(5), 1.0, 1.0, 5)
    dgn = losses.CustomTargetsLoss(torch.nn.CrossEntropyLoss(), labels, eta=0.1)(logits, grades)
    soft = objectives.soft_label_loss(logits, labels[grades])
    assert 0.9 * functional.cross_entropy(logits, grades) + 0.1 * soft == pytest.approx(
        dgn.item(), 1e-5
    )


def test_the_distances(batch):
    q, d = batch[0].softmax(1), objectives.soft_labels(batch[1], 0.5, 0.9, 5).double()
    pairs = list(zip(d.numpy(), q.numpy(), strict=True))
    moved = [wasserstein_distance(range(5), range(5), a, b) for a, b in pairs]
    assert objectives.cad(d, q) == pytest.approx(np.mean(moved), rel=1e-5)
    split = [
        jensenshannon(*([p[:k].sum(), p[k:].sum()] for p in pair)) ** 2
        for pair in pairs
        for k in range(1, 5)
    ]
    assert objectives.cumulative_js(d, q) == pytest.approx(sum(split) / 12, rel=1e-5)
    edges = itertools.combinations(range(5), 2)
    laplacian = sum((j - i) * ((d - q)[:, i] - (d - q)[:, j]) ** 2 for i, j in edges)
    assert objectives.qfd(d, q) == pytest.approx(laplacian.mean())


def test_the_long_tail_losses(batch):
    logits, grades = batch
    population = np.repeat(range(5), COUNTS.tolist())
    weights = compute_sample_weight("balanced", population)[
        np.searchsorted(population, grades.tolist())
    ]
    balanced = log_loss(grades, logits.softmax(1), sample_weight=weights, labels=range(5))
    assert objectives.balanced_loss(logits, grades, COUNTS) == pytest.approx(balanced)

    posterior = functional.normalize(logits.exp() * COUNTS, p=1)
    adjusted = log_loss(grades, posterior, labels=range(5))
    assert objectives.logit_adjusted_loss(logits, grades, COUNTS) == pytest.approx(adjusted)

    each, shares = [], []
    for cosines, y in zip(logits.numpy() / 30, grades, strict=True):
        true = np.exp(30 * (cosines[y] - 0.5 * (20 / COUNTS[y].item()) ** 0.25))
        each.append(-np.log(true / (true + np.exp(30 * np.delete(cosines, y)).sum())))
        shares.append(1 / sum(0.9999**k for k in range(COUNTS[y])))
    for reweight, expected in ((False, np.mean(each)), (True, np.average(each, weights=shares))):
        assert objectives.ldam_loss(*batch, COUNTS, reweight=reweight) == pytest.approx(expected)


def test_ranking_is_torchs_on_every_ordered_pair(batch):
    severity, grades = batch[0][:, 0], batch[1]
    worse, milder = (grades[:, None] > grades).nonzero().T
    expected = functional.margin_ranking_loss(
        severity[worse], severity[milder], torch.ones(len(worse)), 0.5
    )
    assert objectives.ranking_loss(severity, grades) == pytest.approx(expected)
    assert objectives.ranking_loss(severity, grades * 0) == 0


def test_anchored_widths_cannot_all_shrink_and_follow_the_errors():
    raw, errors = torch.zeros(4, requires_grad=True), torch.tensor([0.8, -1, 1.2, 1.5])
    optimiser = torch.optim.SGD([raw], 1.0)
    for _ in range(200):
        optimiser.zero_grad()
        objectives.width_loss(widths := objectives.anchored_widths(raw), errors).backward()
        optimiser.step()
    torch.testing.assert_close(
        widths, errors.abs() / errors.abs().prod() ** 0.25, atol=1e-3, rtol=0
    )
    assert objectives.anchored_widths(torch.full((3,), -100.0)).tolist() == [1, 1, 1]


def test_huge_logits_and_an_absent_grade_leave_everything_finite():
    logits = torch.tensor([[200.0, -200, 0], [-200, 0, 200]], requires_grad=True)
    grades, counts = torch.tensor([2, 2]), torch.tensor([5, 0, 1])
    tail = (objectives.balanced_loss, objectives.logit_adjusted_loss, objectives.ldam_loss)
    distances = (objectives.cad, objectives.qfd, objectives.cumulative_js)
    for loss in (
        *(function(logits, grades, counts) for function in tail),
        *(function(torch.eye(3)[grades], logits.softmax(1)) for function in distances),
        objectives.corn_loss(logits[:, :2], grades),
    ):
        assert loss.isfinite() and torch.autograd.grad(loss, logits)[0].isfinite().all()
