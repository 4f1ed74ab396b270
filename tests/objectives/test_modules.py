"""The losses as modules, in somebody else's loop, and what they do with a wrong shape."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import capkit
from capkit import objectives

GRADES, WIDTH, STEPS = 5, 8, 6


def started(loss):
    if isinstance(loss, capkit.DawLoss):
        loss.set_epoch(0)
    else:
        loss.fit_prior(torch.linspace(-2, 3, 5 * WIDTH).view(5, WIDTH))
    return loss


MODULES = {
    "daw": lambda: started(capkit.DawLoss(1.0, 0.2, epochs=4)),
    "soft": lambda: capkit.SoftLabelLoss(0.4, 1.2),
    "maoc": lambda: capkit.MaocLoss(GRADES, WIDTH),
    "cap-wae": lambda: started(capkit.CapWaeLoss(GRADES, WIDTH)),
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
def test_weight_reduction_and_ignore_index_mean_what_they_do_in_torch(reduction):
    for seed in range(12):
        torch.manual_seed(seed)
        logits, y = torch.randn(12, GRADES, requires_grad=True), torch.randint(GRADES, (12,))
        options = {"reduction": reduction, "weight": torch.rand(GRADES) if seed % 2 else None}
        options |= [{}, {"ignore_index": 255}, {"ignore_index": 0}][seed % 3]
        y[torch.rand(12) < 0.3] = options.get("ignore_index", -100)
        expected = nn.CrossEntropyLoss(**options)(logits, y)
        for loss in (capkit.DawLoss(0, 0, **options), capkit.SoftLabelLoss(0.01, 0.01, **options)):
            both = loss(logits, y), expected
            torch.testing.assert_close(*both)
            slopes = [torch.autograd.grad(one.sum(), logits, retain_graph=True) for one in both]
            torch.testing.assert_close(*slopes)


@pytest.mark.parametrize("shape", [(2, 5, 5), (2, 5, 3), (2, 5, 5, 5)])
def test_torchs_class_axis_is_refused_with_advice_that_works(shape):
    logits, y = torch.randn(shape), torch.randint(GRADES, (2, *shape[2:]))
    rows = logits.movedim(1, -1).flatten(0, -2), y.flatten()
    for loss in (
        capkit.DawLoss(0, 0),
        capkit.SoftLabelLoss(0.01, 0.01),
        lambda *batch: objectives.focal_loss(*batch, 0),
        lambda *batch: objectives.gce_loss(*batch, 0),
    ):
        with pytest.raises(ValueError, match=r"logits\.movedim\(1, -1\)\.flatten\(0, -2\)"):
            loss(logits, y)
        torch.testing.assert_close(loss(*rows), functional.cross_entropy(logits, y))


@pytest.mark.parametrize("seed", range(4))
def test_in_evaluation_a_batch_is_the_mean_of_its_rows(seed):
    torch.manual_seed(seed)
    whole = capkit.CapWaeLoss(GRADES, WIDTH, without=["mmd"])  # which only a batch has
    whole.maoc(torch.randn(2 * seed + 1, WIDTH), torch.randint(GRADES, (2 * seed + 1,)))
    logits, log_sigma, severity, z = torch.randn(9, 16).split([GRADES, 2, 1, WIDTH], 1)
    y = torch.randint(GRADES, (9,))  # some of which have no prototype
    for loss, given in [
        (whole.maoc, (z, y)),
        (whole, (logits, y, z, log_sigma, severity)),
        (MODULES["daw"](), (logits, y)),
        (MODULES["soft"](), (logits, y)),
    ]:
        rows = [loss.eval()(*(part[[row]] for part in given)) for row in range(9)]
        torch.testing.assert_close(loss(*given), torch.stack(rows).mean())


def test_training_on_the_terms_is_training_on_the_loss():
    called, logged = (MODULES["cap-wae"]() for _ in range(2))
    for step in range(3):
        logits, log_sigma, severity, z = torch.randn(9, 16).split([GRADES, 2, 1, WIDTH], 1)
        given = logits, torch.randint(GRADES, (9,)), z, log_sigma, severity
        torch.manual_seed(step)
        loss = called(*given)
        torch.manual_seed(step)
        assert logged.total(logged.terms(*given)) == loss
    assert called.maoc.prototypes.any() and called.maoc.prototypes.equal(logged.maoc.prototypes)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", MODULES)
def test_it_trains_and_reloads_after_a_batch_without_gradients(name, mode):
    network = Network(name)
    twin = copy.deepcopy(network)
    twin(*batch(9))
    with mode():
        network(*batch(9))
    network.load_state_dict(copy.deepcopy(network).state_dict())
    assert loop(network, range(3)) == loop(twin, range(3))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("name", MODULES)
def test_it_works_in_any_dtype(name, dtype):
    network, (x, y) = Network(name), batch(0)
    cast = copy.deepcopy(network).to(dtype)
    for training in (True, False):
        expected = network.train(training)(x, y).item()
        assert cast.train(training)(x.to(dtype), y).item() == pytest.approx(expected, rel=0.05)


def test_soft_labels_are_exact_in_float64():
    logits, gap = torch.randn(1, GRADES).double(), torch.arange(GRADES).double() - 2
    target = (-(gap**2) / (2 * torch.where(gap < 0, 0.4**2 + 0 * gap, 1.2**2) + 1e-8)).softmax(0)
    expected = functional.cross_entropy(logits, target[None])
    found = MODULES["soft"]()(logits, torch.tensor([2]))
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("average", [None, get_ema_multi_avg_fn(0.5)], ids=["swa", "ema"])
@pytest.mark.parametrize("name", MODULES)
def test_it_is_averaged_with_its_buffers(name, average):
    network, states = Network(name), []
    averaged = AveragedModel(network, multi_avg_fn=average, use_buffers=True)
    for step in range(2):
        loop(network, [step])
        averaged.update_parameters(network)
        states.append(copy.deepcopy(network.state_dict()))
    mean = {key: (states[0][key] + states[1][key]) / 2 for key in states[0]}
    torch.testing.assert_close(dict(averaged.module.state_dict()), mean)
    assert averaged.eval()(*batch(3)).isfinite()


def test_a_state_with_bools_from_an_earlier_release_loads():
    loss, seen = capkit.MaocLoss(2, 1), torch.tensor([True, False])
    loss.load_state_dict({"prototypes": torch.tensor([[3.0], [0.0]]), "seen": seen})
    assert loss.prototypes[loss.seen].tolist() == [[3.0]]


@pytest.mark.parametrize(("name", "call"), [("daw", "set_epoch"), ("cap-wae", "fit_prior")])
def test_a_forgotten_call_is_an_error_at_the_first_training_step(name, call):
    forgetful, told = Network(name), Network(name)
    forgetful.loss = capkit.DawLoss() if name == "daw" else capkit.CapWaeLoss(GRADES, WIDTH)
    forgetful.load_state_dict(forgetful.state_dict())
    with pytest.raises(RuntimeError, match=call):
        forgetful(*batch(0))
    assert forgetful.eval()(*batch(0)).isfinite()
    forgetful.load_state_dict(told.state_dict())
    assert forgetful.train()(*batch(0)).isfinite()


def test_a_fixed_gamma_and_a_gaussian_prior_need_no_call():
    (x, y), fixed = batch(0), capkit.DawLoss(0.5, 0.5)
    sizes = {"num_grades": GRADES, "input_shape": (6,), "latent_dim": 4, "decoder_width": 4}
    model = capkit.CapWae(nn.Identity(), prior="gaussian", **sizes)
    assert fixed(x.requires_grad_(), y) > 0 and "mmd" in model.losses(model(x), {"grade": y}, x)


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
