"""The two networks and `fit`, on scikit-learn's handwritten digits: ordered labels, and no eyes."""

import copy
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.metrics import cohen_kappa_score
from torch import nn
from torch.utils.data import DataLoader, StackDataset

import capkit
from capkit.qwk import quadratic_kappa

DIGITS = load_digits(n_class=5)
X, Y = torch.tensor(DIGITS.data / 16), torch.tensor(DIGITS.target)  # float64, as NumPy gives
BOTH = {"digit": Y, "third": Y % 3}
SMALL = {"latent_dim": 16, "decoder_width": 16}


def dense(width=64):
    return nn.Sequential(nn.Flatten(), nn.Linear(width, 64), nn.ReLU())


def cap_wae(**chosen):
    return capkit.CapWae(dense(), num_grades=5, input_shape=(64,), **SMALL | chosen)


def detach(**chosen):
    encoders = {"digit": dense(), "third": dense()}
    return capkit.Detach(encoders, num_grades={"digit": 5, "third": 3}, input_shape=(64,), **chosen)


def loader(inputs, grades, rows=slice(160)):
    if isinstance(grades, dict):
        own = StackDataset(**{task: truth[rows] for task, truth in grades.items()})
    else:
        own = grades[rows]
    return DataLoader(StackDataset(inputs[rows], own), batch_size=32, shuffle=True)


def accuracy(probabilities, truth):
    return (probabilities.argmax(1) == truth).float().mean()


def test_cap_wae_learns_at_every_default():
    model = capkit.CapWae(dense(), num_grades=5, input_shape=(64,))
    history = capkit.fit(model, loader(X, Y, slice(96)))
    assert len(history) == 100 and not model.training
    assert [row["epoch"] for row in history if "mmd" not in row] == [*range(10)]
    assert accuracy(model.predict_proba(X[400:]), Y[400:]) > 0.75
    rebuilt = model.decode(model.encode(X[400:]))
    assert (rebuilt - X[400:]).square().mean() < (X[:96].mean(0) - X[400:]).square().mean()


def test_detach_learns_at_every_default():
    model = detach()
    history = capkit.fit(model, loader(X, BOTH, slice(96)))
    gammas = [history[epoch]["gamma"] for epoch in (0, 200, 400, 499)]
    assert gammas == pytest.approx([1, 0.575, 0.15, 0.15])
    for task, probabilities in model.predict_proba(X[400:]).items():
        assert accuracy(probabilities, BOTH[task][400:]) > 0.75


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 40, 70), (2, 32), (64,)])
def test_decode_returns_the_inputs_shape(shape):
    inputs = torch.randn(5, *shape)
    model = capkit.CapWae(dense(inputs[0].numel()), num_grades=5, input_shape=shape, **SMALL)
    capkit.fit(model, [(inputs[:4], Y[:4]), (inputs[4:], Y[4:5])], epochs=2)
    assert model.decode(model.encode(inputs)).shape == inputs.shape


def test_fit_is_a_plain_adam_loop():
    ours, batch = (
        detach(gamma_start=0.5, gamma_end=0.5),
        (X[:32].float(), {t: y[:32] for t, y in BOTH.items()}),
    )
    theirs = copy.deepcopy(ours)
    capkit.fit(ours, [batch], epochs=5, lr=0.01)
    optimiser = torch.optim.Adam(theirs.parameters(), 0.01)
    for _ in range(5):
        optimiser.zero_grad()
        for task, truth in batch[1].items():
            p_t = theirs(batch[0])[task].softmax(1)[range(32), truth]
            (-(p_t.detach() ** 0.5) * p_t.log()).mean().backward()
        optimiser.step()
    torch.testing.assert_close([*ours.parameters()], [*theirs.parameters()], atol=1e-4, rtol=0)


@pytest.mark.parametrize("keep", ["best", "last"])
def test_validation_chooses_the_epoch_unless_the_last_is_asked_for(keep):
    model, seen = cap_wae(warmup_fraction=0), []
    backwards = [(X[200:300], 4 - Y[200:300])]  # so that learning makes it worse

    def note(_):
        seen.append(model.predict_proba(X[200:300]))

    history = capkit.fit(
        model, loader(X, Y), validation=backwards, on_epoch=note, epochs=8, lr=0.01, keep=keep
    )
    qwks = [cohen_kappa_score(backwards[0][1], p.argmax(1), weights="quadratic") for p in seen]
    assert [row["val_qwk"] for row in history] == pytest.approx(qwks)
    best = 1 + np.argmax(qwks[1:])  # the first is the warm-up
    assert best < 7 and torch.equal(
        model.predict_proba(X[200:300]), seen[best if keep == "best" else 7]
    )


@pytest.mark.parametrize("seed", range(5))
def test_quadratic_kappa_is_scikit_learns(seed):
    truth, said = np.random.default_rng(seed).integers(6, size=(2, 40))
    expected = cohen_kappa_score(truth, said, labels=range(6), weights="quadratic")
    tensors = map(torch.tensor, (1.0 * truth, 1.0 * said, np.ones(40)))
    assert quadratic_kappa(*tensors) == pytest.approx(expected)


@pytest.mark.parametrize("adaptive", [True, False])
@pytest.mark.parametrize("without", [["recon"], ["mmd", "maoc"], ["ag"], ["ce", "ag", "orm"]])
def test_eq_13_with_terms_left_out(without, adaptive):
    model, x = cap_wae(without=without, adaptive=adaptive), X[:16].float()
    model.criterion.fit_prior(model.encode(x))
    terms = model.losses(model(x), {"grade": Y[:16]}, x)
    weights = dict(recon=1, mmd=0.1, maoc=0.05, ce=1, ag=1, orm=1 if adaptive else 0.5)
    assert set(terms) == set(weights) - set(without)
    torch.testing.assert_close(model.total(terms), sum(weights[n] * t for n, t in terms.items()))


def test_building_leaves_the_encoder_as_it_was_and_a_model_can_be_saved():
    encoder = nn.Sequential(nn.BatchNorm1d(64), nn.Dropout().eval(), nn.Linear(64, 8))
    before = copy.deepcopy(encoder.state_dict())
    for model in (capkit.CapWae(encoder, num_grades=5, input_shape=[64], **SMALL), detach()):
        assert [layer.training for layer in encoder] == [True, False, True]
        torch.testing.assert_close(encoder.state_dict(), before)
        again = pickle.loads(pickle.dumps(model))
        torch.testing.assert_close(again.predict_proba(X), copy.deepcopy(model).predict_proba(X))


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: capkit.fit(cap_wae(), [(X[:, :60], Y)]), r"shape \(n, 64\), not \(901, 60\)"),
        (lambda: cap_wae().predict_proba(X[0]), r"shape \(n, 64\), not \(64,\)"),
        (lambda: cap_wae().decode(X), r"must have shape \(n, 16\)"),
        (lambda: capkit.fit(cap_wae(), [(X, Y + 1)]), "whole numbers from 0 to 4"),
        (lambda: capkit.fit(cap_wae(), [(X, Y / 2)]), "whole numbers from 0 to 4"),
        (lambda: capkit.fit(cap_wae(), [(X, Y[:9])]), r"shape \(901,\), one for each"),
        (lambda: capkit.fit(cap_wae(), [(X, Y)], validation=[(X, Y[:9])]), "one for each"),
        (lambda: capkit.fit(cap_wae(), [(X, nn.functional.one_hot(Y))]), "one for each"),
        (lambda: capkit.fit(cap_wae(), [X]), "must be a pair"),
        (lambda: capkit.fit(cap_wae(), iter([(X, Y)])), "DataLoader or a list"),
        (lambda: capkit.fit(cap_wae(), [(X, Y)], schedule="cosine"), "schedule must be"),
        (lambda: capkit.fit(detach(), [(X, Y)]), "a dict with the tasks digit, third"),
        (lambda: capkit.fit(detach(), [(X, {"digit": Y, "third": Y})]), "from 0 to 2"),
        (lambda: cap_wae(without="mmd"), "without must list"),
        (lambda: capkit.CapWae(dense(), num_grades=5, input_shape=64), "input_shape is that of"),
        (lambda: capkit.CapWae(dense(), num_grades=5, input_shape=(9,)), "The encoder fails"),
        (lambda: capkit.CapWae(dense(), num_grades=1, input_shape=(64,)), "at least 2"),
        (lambda: capkit.CapWae(nn.Conv2d(1, 2, 3), num_grades=2, input_shape=(1, 8, 8)), "Flatten"),
        (lambda: capkit.Detach({"a": dense()}, num_grades={"a": 2}, input_shape=(64,)), "two or"),
        (
            lambda: capkit.Detach(
                dict.fromkeys("ab", dense()), num_grades=dict.fromkeys("ab", 2), input_shape=(64,)
            ),
            "an encoder of its own",
        ),
    ],
)
def test_a_wrong_shape_or_grade_is_named(call, said):
    with pytest.raises(ValueError, match=said):
        call()


@pytest.mark.cuda
def test_fit_trains_where_the_model_is():
    for model, grades in ((cap_wae().cuda(), Y), (detach().cuda(), BOTH)):
        batches = loader(X, grades)
        history = capkit.fit(model, batches, validation=batches, epochs=15, lr=0.01)
        assert history[-1]["val_qwk"] > 0.8


def test_the_kit_works_with_all_of_the_support_deleted(tmp_path):
    package = Path(capkit.__file__).parent
    shutil.copytree(package / "objectives", tmp_path / "capkit/objectives")
    for file in package.glob("*.py*"):
        if file.name != "cli.py":
            shutil.copy(file, tmp_path / "capkit")
    script = """if True:
        import sys, torch, capkit
        y = torch.arange(60) % 3
        x, linear = torch.randn(60, 8) + y[:, None], lambda: torch.nn.Linear(8, 8)
        wae = capkit.CapWae(linear(), num_grades=3, input_shape=(8,), latent_dim=8)
        streams = dict(a=linear(), b=linear())
        two = capkit.Detach(streams, num_grades=dict(a=3, b=3), input_shape=(8,))
        for model, grades in ((wae, y), (two, dict(a=y, b=y))):
            history = capkit.fit(model, [(x, grades)], validation=[(x, grades)], epochs=40, lr=0.01)
            assert history[-1]["val_qwk"] > 0.6
        assert not {"pandas", "timm", "accelerate", "matplotlib"} & set(sys.modules)
        for name, module in list(sys.modules.items()):
            if name.startswith("capkit"):
                print(module.__file__)
    """
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    loaded = [Path(line) for line in done.stdout.splitlines()]
    assert all(file.is_relative_to(tmp_path) for file in loaded)
