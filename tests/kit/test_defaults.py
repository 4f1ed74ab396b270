"""What people do with their own encoders and loaders. Each gets a right answer or a message."""

import copy
import io

import numpy as np
import pytest
import torch
from sklearn.datasets import load_diabetes, load_digits
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, StackDataset, TensorDataset

import capkit
from capkit import explorers, plots
from capkit.objectives import mmd
from capkit.schedule import Hyperparameters, learning_rate

DIGITS = load_digits(n_class=5)
X, Y = torch.tensor(DIGITS.data / 16).float(), torch.tensor(DIGITS.target)
BOTH = {"dr": Y, "dme": Y % 3}
SIZES = {"num_grades": 5, "input_shape": (64,)}
TWO = {"num_grades": {"dr": 5, "dme": 3}, "input_shape": (64,)}
KINDS = ["cap-wae", "detach", "ce", "daw"]
each_kind = pytest.mark.parametrize("kind", KINDS)


def dense():
    return nn.Sequential(nn.Linear(64, 32), nn.ReLU())


def build(kind, encoder=dense, **chosen):
    if kind == "cap-wae":
        return capkit.CapWae(encoder(), latent_dim=16, decoder_width=16, **SIZES | chosen)
    if kind == "detach":
        return capkit.Detach({"dr": encoder(), "dme": encoder()}, **TWO | chosen)
    return capkit.Classifier(encoder(), loss=kind, **SIZES | chosen)


def batches(kind, x=X, grades=BOTH, rows=range(0, 192, 32)):
    parts = [slice(start, start + 32) for start in rows]
    if kind == "detach":
        return [(x[part], {task: y[part] for task, y in grades.items()}) for part in parts]
    return [(x[part], grades["dr"][part]) for part in parts]


def fit(model, loader, **settings):
    return capkit.fit(model, loader, **{"epochs": 12, "lr": 0.01, "progress": False} | settings)


def accuracy(model, x=X, task="dr"):
    answers = model.predict_proba(x[500:])
    answers = answers[task] if isinstance(answers, dict) else answers
    return float((answers.argmax(1) == BOTH[task][500:]).float().mean())


def saved_and_loaded(model, kind):
    torch.save(model.state_dict(), file := io.BytesIO())
    file.seek(0)
    again = build(kind)
    again.load_state_dict(torch.load(file))
    return again


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


# The schedule


def test_the_readmes_call_with_validation_learns_long_tailed_grades():
    table, progression = load_diabetes(return_X_y=True)
    x = torch.tensor(table / table.std(0))
    y = torch.tensor(np.digitize(progression, np.quantile(progression, [0.45, 0.7, 0.85, 0.95])))
    model = capkit.CapWae(nn.Linear(10, 32), num_grades=5, input_shape=(10,), latent_dim=64)
    training, validation = TensorDataset(x[:300], y[:300]), TensorDataset(x[300:], y[300:])
    history = fit(model, training, validation=validation, epochs=20, lr=1e-3)
    assert history[-1]["lr"] >= 2e-4 and max(row["val_qwk"] for row in history) > 0.45


@pytest.mark.parametrize(
    ("before", "warming_up"), [(0.9, True), (0.0, False), (-0.1, False), (np.nan, False)]
)
def test_patience_starts_after_the_warm_up_and_once_the_model_grades(before, warming_up):
    settings = Hyperparameters(schedule="plateau", epochs=20, lr=1.0)
    history = [{"val_qwk": before, "warming_up": warming_up}] * 30
    stalled = [{"val_qwk": 0.5, "warming_up": False}]
    assert learning_rate(settings, 0, history + stalled * 8) == 1
    assert learning_rate(settings, 0, history + stalled * 9) == 0.2


# The inputs' scale


@each_kind
def test_bytes_that_the_encoder_normalises_are_learned(kind):
    pixels = (255 * X).byte()
    model = build(kind, lambda: nn.Sequential(Calling(lambda x: x / 255), dense()))
    history = fit(model, batches(kind, pixels))
    assert accuracy(model, pixels) > 0.75
    if kind == "cap-wae":
        assert history[0]["recon"] < 2
        rebuilt = model.decode(model.encode(pixels))
        assert (rebuilt - pixels).square().mean() < 1.2 * pixels.float().var(0).mean()
        assert saved_and_loaded_scale(model) == model.input_scale > 100


def saved_and_loaded_scale(model):
    again = build("cap-wae", lambda: nn.Sequential(nn.Identity(), dense()))
    again.load_state_dict(model.state_dict())
    return again.input_scale


@each_kind
@pytest.mark.parametrize(
    ("x", "said"),
    [
        (255 * X, "from 0 to 255"),
        (X + 2000, "standardise"),
        (X / 100, "to 0.01"),
        (X.byte(), "uint8"),
    ],
    ids=["pixels", "an offset", "faint", "bytes"],
)
def test_a_scale_that_cannot_be_learned_is_refused_and_batch_norm_mends_it(kind, x, said):
    model = build(kind)
    before = copy.deepcopy(model.state_dict())
    with pytest.raises(ValueError, match=said):
        fit(model, batches(kind, x))
    torch.testing.assert_close(model.state_dict(), before)
    if x.is_floating_point() and kind == "daw":
        model = build(kind, lambda: nn.Sequential(nn.BatchNorm1d(64, eps=1e-6), dense()))
        fit(model, batches(kind, x), epochs=40)
        assert accuracy(model, x) > 0.6


def test_a_scale_that_can_be_learned_is_not_refused():
    model = build("cap-wae")
    fit(model, batches("cap-wae", 16 * X))
    assert accuracy(model, 16 * X) > 0.75


def test_large_features_of_an_encoder_that_normalises_are_not_blamed_on_the_inputs():
    loud = nn.Sequential(nn.LayerNorm(64), Calling(lambda x: 10 * x))
    assert fit(capkit.Classifier(loud, **SIZES), batches("ce", 255 * X), epochs=1)


# The caller's set-up


@pytest.mark.parametrize("kind", ["cap-wae", "detach"])
@pytest.mark.parametrize("context", ["bfloat16", "float16", "no_grad", "inference_mode"])
def test_it_learns_in_the_callers_context(kind, context):
    model, dtypes = build(kind), set()
    layer = next(each for each in model.modules() if isinstance(each, nn.Linear))
    layer.register_forward_hook(lambda _, __, output: dtypes.add(output.dtype))
    half = getattr(torch, context) if "float" in context else None
    with torch.autocast("cpu", half) if half else getattr(torch, context)():
        before = accuracy(model)
        dtypes.clear()
        fit(model, batches(kind), validation=batches(kind, rows=[300]))
        assert (half or torch.float32) in dtypes
        assert before < 0.5 and accuracy(model) > 0.75


@each_kind
def test_a_frozen_encoder_does_not_drift(kind):
    frozen = nn.Sequential(nn.BatchNorm1d(64), nn.Dropout()).requires_grad_(False).eval()
    before, seen = frozen(X), []
    frozen.register_forward_hook(lambda layer, *_: seen.append(layer[1].training))
    model = build(kind, lambda: nn.Sequential(frozen, dense()))
    for _ in range(2):
        fit(model, batches(kind), epochs=2)
    assert frozen(X).equal(before) and not any(seen)
    frozen.requires_grad_(True)  # and once it is thawed it does learn
    if kind != "detach":
        fit(model, batches(kind), epochs=1)
        assert not frozen(X).equal(before) and any(seen)


def test_a_layer_that_was_put_in_evaluation_mode_stays_there_but_a_loaded_encoder_trains():
    singled_out, whole = (nn.Sequential(nn.BatchNorm1d(64), dense()) for _ in range(2))
    for encoder in (singled_out, nn.Sequential(whole.eval())):
        model = capkit.Classifier(encoder, **SIZES)
        singled_out[0].eval()
        for _ in range(2):
            fit(model, batches("ce"), epochs=1)
    assert not singled_out[0].running_mean.any() and whole[0].running_mean.any()


def test_freezing_alone_holds_the_statistics_and_leaves_the_layers_beside_it_training():
    frozen, after = nn.BatchNorm1d(64).requires_grad_(False), nn.BatchNorm1d(64, affine=False)
    fit(capkit.Classifier(nn.Sequential(frozen, after), **SIZES), batches("ce"), epochs=2)
    assert not frozen.running_mean.any() and after.running_mean.any()


def test_predicting_leaves_a_model_in_its_mode():
    model = build("cap-wae")
    model.predict_proba(X), model.decode(model.encode(X))
    assert all(layer.training for layer in model.modules())


# Carrying on


@pytest.mark.parametrize("kind", ["detach", "daw"])
@pytest.mark.parametrize("first", [1, 2, 10])
def test_gamma_stays_where_it_fell_to(kind, first):
    model = build(kind)
    assert fit(model, batches(kind), epochs=first)[-1]["gamma"] == 0.15
    for same in (saved_and_loaded(model, kind), copy.deepcopy(model), model):
        assert {row["gamma"] for row in fit(same, batches(kind), epochs=3)} == {0.15}


def test_an_interrupted_fall_goes_on_from_there_and_an_untrained_model_starts_at_the_top():
    def stop(history):
        if len(history) == 5:
            raise KeyboardInterrupt

    model = saved_and_loaded(build("daw"), "daw")
    model.load_state_dict({"encoder.0.bias": torch.zeros(32)}, strict=False)
    assert model.gamma == 1
    with pytest.raises(KeyboardInterrupt):
        fit(model, batches("daw"), epochs=10, on_epoch=stop)
    gammas = [row["gamma"] for row in fit(saved_and_loaded(model, "daw"), batches("daw"), epochs=5)]
    assert gammas == pytest.approx([0.575, 0.575, 0.575, 0.3625, 0.15])


def test_detach_loads_into_a_model_that_lists_its_tasks_the_other_way():
    model, other = build("detach"), capkit.Detach({"dme": dense(), "dr": dense()}, **TWO)
    other.load_state_dict(model.state_dict())
    torch.testing.assert_close(other.predict_proba(X), model.predict_proba(X))


def test_the_prior_stays_fitted():
    model = build("cap-wae")
    fit(model, batches("cap-wae"))
    prior = copy.deepcopy(model.prior.state_dict())
    for same in (saved_and_loaded(model, "cap-wae"), model):
        assert all("mmd" in row for row in fit(same, batches("cap-wae"), epochs=3))
        torch.testing.assert_close(same.prior.state_dict(), prior, rtol=0, atol=0)


@pytest.mark.parametrize("kind", ["cap-wae", "ce"])
def test_the_incoming_weights_compete_for_best_unless_they_are_untrained(kind):
    model, validation = build(kind), batches(kind, rows=[300, 332])
    wrong = batches(kind, grades={"dr": 4 - Y})
    fit(model, batches(kind))
    before = model.predict_proba(X)
    for same in (saved_and_loaded(model, kind), model):
        fit(same, wrong, validation=validation, epochs=3, lr=0.05)
        assert same.predict_proba(X).equal(before)
    new = build(kind)
    before = new.predict_proba(X)
    fit(new, wrong, validation=validation, epochs=3)
    assert not new.predict_proba(X).equal(before)


# A model is what it claims


def test_streams_may_share_only_what_is_frozen():
    backbone = dense()
    for encoder in (lambda: nn.Sequential(backbone), nn.Identity):
        with pytest.raises(ValueError, match="nothing is detached"):
            build("detach", encoder)
    backbone.requires_grad_(False)
    model = build("detach", lambda: nn.Sequential(backbone, nn.Linear(32, 8)))
    fit(model, batches("detach"), epochs=1)
    backbone.requires_grad_(True)
    with pytest.raises(ValueError, match="nothing is detached"):
        fit(model, batches("detach"))


@pytest.mark.parametrize("task", ["severity", "log_sigma", "latent", "reconstruction", "type"])
def test_a_task_may_have_any_name(task):
    model = build("cap-wae", task=task)
    history = fit(model, batches("cap-wae"), validation=batches("cap-wae", rows=[300]))
    assert accuracy(model) > 0.75 and history[-1][f"val_{task}_qwk"] > 0.6
    assert model.encode(X).shape == (len(X), 16)


def test_without_reconstruction_there_is_no_decoder():
    volume = {"input_shape": (1, 128, 128, 128), "num_grades": 3}
    encoder = nn.Sequential(nn.AdaptiveAvgPool3d(2), nn.Flatten())
    model = capkit.CapWae(encoder, without=["recon"], **volume)
    assert sum(weight.numel() for weight in model.parameters()) < 1e6
    with pytest.raises(ValueError, match="no decoder"):
        model.decode(torch.zeros(1, 512))
    with pytest.raises(ValueError, match=r'1,073,741,824 weights.*without=\["recon"\]'):
        capkit.CapWae(encoder, **volume)


@pytest.mark.parametrize("soft_labels", ["fixed", "anchored"])
def test_our_repairs_keep_the_widths_that_were_asked_for(soft_labels):
    model = build("cap-wae", soft_labels=soft_labels, prior_fit="mle", adaptive=False)
    last = fit(model, batches("cap-wae"))[-1]
    assert (last["sigma_left"], last["sigma_right"]) == pytest.approx((0.4, 1.2), rel=0.25)
    assert ("width" in last) == (soft_labels == "anchored")
    model.criterion.fit_prior(z := model.encode(X))
    torch.testing.assert_close(model.prior.loc, capkit.AGGD.fit(z, method="mle").loc)


@pytest.mark.parametrize("kind", ["cap-wae", "detach", "daw"])
def test_a_model_in_a_loop_that_forgets_its_schedule_says_so(kind):
    model = build(kind)
    with pytest.raises(RuntimeError, match=r"capkit\.fit"):
        model.losses(model(X), BOTH | {"grade": Y}, X)


# Cost


def test_mmd_costs_in_proportion_to_the_batch(monkeypatch):
    pairs, kernel_matrix = [], mmd.kernel_matrix

    def counted(a, b, *rest):
        pairs.append(len(a) * len(b))
        return kernel_matrix(a, b, *rest)

    monkeypatch.setattr(mmd, "kernel_matrix", counted)
    loss, totals = capkit.CapWaeLoss(5, 4, prior="gaussian"), []
    for count in (448, 4480):
        pairs.clear()
        value = loss.distance_to_prior(torch.randn(count, 4) + 1)
        totals.append(sum(pairs))
    assert totals[1] == 10 * totals[0]
    whole = capkit.mmd2(torch.randn(1000, 4) + 1, torch.randn(1000, 4))
    in_order = torch.randn(640, 4)
    assert abs(loss.distance_to_prior(in_order[in_order[:, 0].argsort()])) < 0.05
    assert float(value) == pytest.approx(float(whole), rel=0.15)


# Ordinary input


class Stream(IterableDataset):
    def __iter__(self):
        return zip(X[:192], Y[:192], strict=True)


@pytest.mark.parametrize(
    "loader",
    [
        Stream(),
        DataLoader(Stream(), 32),
        TensorDataset(X[:193], Y[:193]),  # which leaves one over
        [(x.double().numpy(), y.numpy().astype(np.uint8)) for x, y in batches("ce")],
        [(x, y[:, None].float()) for x, y in batches("ce")],
    ],
    ids=["a stream", "its loader", "a data set", "arrays", "a column of floats"],
)
def test_any_ordinary_loader_works(loader):
    model = build("cap-wae", lambda: nn.Sequential(dense(), nn.BatchNorm1d(32)))
    fit(model, loader, validation=loader, schedule="one-cycle")
    assert accuracy(model, X.numpy()) > 0.75


@each_kind
def test_a_float64_encoder_works(kind):
    model = build(kind, lambda: dense().double())
    fit(model, batches(kind))
    assert accuracy(model) > 0.75


WITH_NAN = X.index_put((torch.tensor(70), torch.tensor(3)), torch.tensor(np.nan))


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: build("ce", lambda: Calling(lambda x: {"pooled": x})), "gives a dict.*picks"),
        (lambda: build("cap-wae", lambda: Calling(lambda x: (x, x))), "gives a tuple.*picks"),
        (lambda: build("ce", lambda: torch.relu), "instance of nn.Module"),
        (lambda: build("ce", lambda: dense().half()), "torch.autocast"),
        (lambda: fit(dense(), batches("ce")), "capkit.Classifier"),
        (lambda: fit(build("ce"), (X, Y)), "TensorDataset"),
        (lambda: fit(build("ce"), [{"x": X, "y": Y}]), "must be a pair"),
        (lambda: fit(build("ce"), []), "with batches"),
        (lambda: fit(build("ce"), batches("ce", WITH_NAN)), "NaN"),
        (lambda: build("ce").predict_proba(WITH_NAN), "NaN"),
        (lambda: fit(build("ce"), [(X, Y - 100)]), "leave the input out"),
        (lambda: fit(build("detach"), [(X, BOTH | {"dme": -Y})]), "'dme'.*write -100"),
        (lambda: fit(build("detach"), [(X, BOTH | {"dme": 0 * Y - 100})]), "No input has.*'dme'"),
        (lambda: fit(build("cap-wae"), DataLoader(TensorDataset(X, Y))), "at least two"),
        (lambda: build("cap-wae", without=["ce", "ag"]).predict_proba(X), "does not learn"),
        (lambda: build("cap-wae", sigma_right=2.0), 'need soft_labels="fixed"'),
        (lambda: build("cap-wae", soft_labels="anchored", without=["orm"]), "need both"),
        (lambda: build("ce", gamma_end=0.5), 'need loss="daw"'),
        (lambda: build("focus"), "loss must be 'ce' or"),
        (lambda: build("ce", num_grades={"type": 3}), "rename that task"),
    ],
)
def test_the_message_names_the_cause(call, said):
    with pytest.raises(ValueError, match=said):
        call()


@pytest.mark.parametrize(
    "loss", ["daw", "ce", "focal", "gce", "soft", nn.MultiMarginLoss()], ids=str
)
def test_an_eye_that_lacks_one_grade_trains_the_other_task_alone(loss):
    dme = BOTH["dme"].clone()
    dme[:32] = dme[32::2] = -100  # a whole batch, and every other eye after it
    grades, model = BOTH | {"dme": dme}, build("detach", loss=loss)
    model.start_epoch(0, None)
    outputs, known = model(X), dme != -100
    terms = list(model.losses(outputs, grades, X).values())
    torch.testing.assert_close(terms[1], model.criterion(outputs["dme"][known], dme[known]))
    history = fit(model, batches("detach", grades=grades), validation=[(X, grades)], epochs=20)
    right = (model.predict_proba(X)["dme"].argmax(1) == dme)[known]
    assert history[-1]["val_dme_accuracy"] == pytest.approx(float(right.float().mean()))
    assert accuracy(model) > 0.5 and accuracy(model, task="dme") > 0.5


def test_a_data_set_of_two_tasks_and_a_loss_of_ones_own():
    weighted = capkit.DawLoss(0.8, 0.2, weight=torch.ones(5))
    history = fit(capkit.Classifier(dense(), loss=weighted, **SIZES), batches("daw"), epochs=3)
    assert [row["gamma"] for row in history] == pytest.approx([0.8, 0.5, 0.2])
    joint = capkit.Classifier(dense(), **TWO)
    fit(joint, StackDataset(X[:192], StackDataset(**{t: y[:192] for t, y in BOTH.items()})))
    assert accuracy(joint, task="dme") > 0.75


def test_the_classifier_under_cross_entropy_is_a_plain_adam_loop():
    ours = build("ce")
    theirs = copy.deepcopy(ours)
    fit(ours, [(X[:32], Y[:32])], epochs=5)
    optimiser = torch.optim.Adam(theirs.parameters(), 0.01)
    for _ in range(5):
        optimiser.zero_grad()
        nn.functional.cross_entropy(theirs(X[:32])["grade"], Y[:32]).backward()
        optimiser.step()
    torch.testing.assert_close([*ours.parameters()], [*theirs.parameters()], atol=1e-4, rtol=0)


# The parts fit together


@pytest.mark.parametrize(
    "validation", [None, batches("ce", rows=[300])], ids=["alone", "validated"]
)
def test_the_history_draws_and_progress_shows(validation, capsys):
    live = explorers.live_curves()
    history = fit(build("ce"), batches("ce"), validation=validation, on_epoch=live, progress=True)
    assert "12/12" in "".join(capsys.readouterr())
    drawn = [axis.lines[0].get_ydata().tolist() for axis in plots.curves(history).axes]
    names = ["loss", "val_qwk"] if validation else ["loss"]
    assert drawn == [[row[name] for row in history] for name in names]


def test_latents_and_priors_draw():
    from sklearn.decomposition import PCA

    model = build("cap-wae")
    fit(model, batches("cap-wae"))
    z = model.encode(X)
    (axis,) = plots.clouds({"z": z}, Y, list("abcde")).axes
    drawn, expected = axis.collections[0].get_offsets(), PCA(2).fit_transform(z.double().numpy())
    np.testing.assert_allclose(abs(drawn), abs(expected), atol=1e-4)
    (axis,) = plots.densities(z, {"prior": model.prior}).axes
    grid, density = axis.lines[0].get_data()
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.1)
    with pytest.raises(ValueError, match="16 coordinates"):
        plots.densities(z[:, 0], {"prior": model.prior})
