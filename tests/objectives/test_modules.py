"""The losses as modules, in somebody else's loop, and what they do with a wrong shape."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import capkit
from capkit import objectives

GRADES, WIDTH, STEPS = 5, 8, 6
MODULES = {
    "daw": lambda: capkit.DawLoss(1.0, 0.2, epochs=4),
    "soft": lambda: capkit.SoftLabelLoss(0.4, 1.2),
    "maoc": lambda: capkit.MaocLoss(GRADES, WIDTH),
    "cap-wae": lambda: capkit.CapWaeLoss(GRADES, WIDTH),
}


class Network(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(6, WIDTH), nn.Linear(WIDTH, 6)
        self.heads, self.loss = nn.Linear(WIDTH, GRADES + 3), MODULES[name]()

    def forward(self, x, y):
        z = self.encoder(x)
        logits, log_sigma, severity = self.heads(z).split([GRADES, 2, 1], 1)
        if isinstance(self.loss, capkit.CapWaeLoss):
            return self.loss(logits, y, z, log_sigma, severity, self.decoder(z), x)
        return self.loss(z if isinstance(self.loss, capkit.MaocLoss) else logits, y)


def batch(step):
    torch.manual_seed(step)
    return torch.randn(12, 6), torch.randint(GRADES, (12,))


def loop(network, steps):
    optimiser, values = torch.optim.SGD(network.parameters(), 0.05), []
    for step in steps:
        x, y = batch(step)
        if step == 1 and isinstance(network.loss, capkit.CapWaeLoss):
            network.loss.fit_prior(network.encoder(x))
        if step == 2 and isinstance(network.loss, capkit.DawLoss):
            network.loss.set_epoch(2)
        loss = network(x, y)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        values.append(loss.item())
    return values


@pytest.mark.parametrize("name", MODULES)
def test_a_reload_halfway_changes_nothing(name, tmp_path):
    first = Network(name)
    unbroken = loop(copy.deepcopy(first), range(STEPS))
    before = loop(first, range(3))
    torch.save(first.state_dict(), tmp_path / "state.pt")
    second = Network(name)
    second.load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    assert before + loop(second, range(3, STEPS)) == unbroken


@pytest.mark.parametrize("name", MODULES)
def test_it_moves_with_to_and_is_float32_under_autocast(name):
    network, (x, y) = Network(name), batch(0)
    torch.manual_seed(0)
    exact = copy.deepcopy(network)(x, y)
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16):
        half = copy.deepcopy(network)(x, y)
    assert half.dtype == torch.float32 and half.item() == pytest.approx(exact.item(), rel=0.03)
    assert network.double()(x.double(), y).dtype == torch.float64
    if torch.__version__.startswith("2.6."):
        return  # it cannot draw the prior's samples on "meta"
    assert network.to("meta")(x.double().to("meta"), y.to("meta")).is_meta  # so no value is read


def test_daw_and_soft_labels_equal_their_functions():
    logits, y = torch.randn(12, GRADES), torch.randint(GRADES, (12,))
    daw = MODULES["daw"]()
    for epoch, gamma in ((0, 1.0), (2, 0.6), (9, 0.2)):
        daw.set_epoch(epoch)
        torch.testing.assert_close(daw(logits, y), capkit.daw_loss(logits, y, gamma))
    targets = capkit.soft_labels(y, 0.4, 1.2, GRADES)
    expected = functional.cross_entropy(logits, targets)
    torch.testing.assert_close(MODULES["soft"]()(logits, y), expected)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_weight_and_reduction_mean_what_they_do_in_torch(reduction):
    logits, y, weight = torch.randn(12, GRADES), torch.randint(GRADES, (12,)), torch.rand(GRADES)
    expected = nn.CrossEntropyLoss(weight, reduction=reduction)(logits, y)
    like_cross_entropy = (
        capkit.DawLoss(0, 0, weight=weight, reduction=reduction),
        capkit.SoftLabelLoss(0.01, 0.01, weight=weight, reduction=reduction),
    )
    for loss in like_cross_entropy:
        torch.testing.assert_close(loss(logits, y), expected)


def test_maoc_equals_its_functions_step_after_step_and_rests_in_evaluation():
    loss, running, seen = MODULES["maoc"](), torch.zeros(GRADES, WIDTH), torch.zeros(GRADES).bool()
    for _ in range(3):  # the natural way to call them: nothing is detached by hand
        z, y = torch.randn(6, WIDTH, requires_grad=True), torch.randint(GRADES, (6,))
        running, seen = objectives.update_prototypes(z, y, running, seen)
        expected = objectives.maoc(z, y, running, seen=seen)
        value = loss(z, y)
        assert value == expected
        assert torch.equal(*(torch.autograd.grad(one, z)[0] for one in (value, expected)))
    loss.eval()(z + 1, y)
    assert torch.equal(loss.prototypes, running)


def test_cap_waes_loss_is_equation_13_of_the_functions():
    loss = MODULES["cap-wae"]()
    logits, log_sigma, severity, z, x, rebuilt = torch.randn(12, 28).split([5, 2, 1, 8, 6, 6], 1)
    y, s = torch.arange(12) % GRADES, torch.tensor([0.3, -0.2, 0.1])
    loss.log_variances.data = s
    loss.fit_prior(z)
    torch.manual_seed(1)
    value = loss(logits, y, z, log_sigma, severity, rebuilt, x)

    torch.manual_seed(1)
    mmd = capkit.mmd2(z, capkit.AGGD.fit(z).sample((12,)))
    maoc = objectives.maoc(z, y, torch.stack([z[y == grade].mean(0) for grade in range(GRADES)]))
    targets = capkit.soft_labels(y, *objectives.clamp_sigma(log_sigma).T, GRADES)
    supervised = [functional.cross_entropy(logits, target) for target in (y, targets)]
    supervised.append(functional.huber_loss(severity[:, 0], y.float()))
    learned = sum((-s_k).exp() * term + s_k for s_k, term in zip(s, supervised, strict=True))
    expected = ((rebuilt - x) ** 2).mean() + 0.1 * mmd + 0.05 * maoc + learned
    torch.testing.assert_close(value, expected)


@pytest.mark.parametrize("n", [3, GRADES])  # a square batch hides a wrong broadcast
def test_a_column_counts_as_one_value_for_each_image(n):
    y, values, logits = torch.arange(n) % GRADES, torch.rand(n) + 0.2, torch.randn(n, GRADES)
    calls = [
        lambda y, v: capkit.soft_labels(y, v, 2 * v, GRADES),
        lambda y, v: objectives.ordinal_loss(v, y),
        lambda y, v: capkit.daw_loss(logits, y, 0.5),
        lambda y, v: objectives.focal_loss(logits, y),
        lambda y, v: objectives.corn_loss(logits[:, 1:], y),
    ]
    for call in calls:
        assert torch.equal(call(y, values[:, None]), call(y, values))
        assert torch.equal(call(y[:, None], values), call(y, values))


@pytest.mark.parametrize("grade", [5, -1])
def test_a_grade_off_the_scale_is_refused(grade):
    y, logits = torch.tensor([0, grade]), torch.randn(2, GRADES)
    calls = [
        lambda: capkit.soft_labels(y, 0.4, 1.2, GRADES),
        lambda: MODULES["daw"]()(logits, y),
        lambda: MODULES["soft"]()(logits, y),
        lambda: MODULES["maoc"]()(torch.randn(2, WIDTH), y),
        lambda: objectives.gce_loss(logits, y),
        lambda: objectives.corn_loss(logits[:, 1:], y),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="from 0 to 4"):
            call()


def test_lengths_that_differ_are_refused():
    y = torch.tensor([0, 1, 2])
    with pytest.raises(ValueError, match="sigma_left must have shape"):
        capkit.soft_labels(y, torch.ones(2), 1.0, GRADES)
    with pytest.raises(ValueError, match="one for each image"):
        objectives.ordinal_loss(torch.ones(3, 2), y)
