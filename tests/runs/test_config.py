"""A setting acts or is warned of, and a user's keywords are theirs."""

import random
import warnings
from dataclasses import replace

import pytest
import torch

import capkit


@pytest.mark.parametrize(
    ("recipe", "idle", "named", "remedy"),
    [
        ("cap-wae", {"sigma_right": 2}, "soft_labels='fixed'", {"soft_labels": "fixed"}),
        ("ce", {"gamma_end": 0.9}, "loss='daw'", {"loss": "daw"}),
        ("ce", {"gce_q": 0.1}, "loss='gce'", {"loss": "gce"}),
        ("vae-kl", {"kernel": "rbf"}, "divergence='mmd'", {"divergence": "mmd"}),
        ("wae-mmd", {"margin": -0.5}, "lambda_maoc above 0", {"lambda_maoc": 1.0}),
        ("wae-mmd", {"prior_shape": 3.0}, "prior='aggd'", {"prior": "aggd"}),
        ("ce", {"augment": "strong"}, "frozen=False", {"frozen": False}),
    ],
)
def test_an_idle_setting_names_the_one_that_gives_it_effect(quick, recipe, idle, named, remedy):
    def losses(**settings):
        return quick(recipe, **{"frozen": True} | settings).history["loss"].tolist()

    with pytest.warns(UserWarning, match=f"{next(iter(idle))} has no effect.*{named}"):
        assert losses(**idle) == losses()
    usual = {"augment": "light"} if "augment" in idle else {}
    with warnings.catch_warnings(action="error"):
        assert losses(**idle, **remedy) != losses(**usual, **remedy)


def test_a_study_warns_only_if_a_shared_setting_acts_on_no_recipe(eyes):
    small = dict(preset="smoke", size=32, epochs=1, seeds=1, progress=False, gamma_end=0.5)
    with warnings.catch_warnings(action="error"):
        capkit.study(["ce", "daw"], eyes, **small)
    with pytest.warns(UserWarning, match="ce: gamma_end has no effect"):
        capkit.study("ce", eyes, **small)


class Mine(capkit.Method):
    def __init__(self, setup, *, size: int = 7, margin: float = 5.0, latent_dim: int = 3):
        super().__init__(setup)
        self.given, self.encoder = (size, margin, latent_dim), setup.encoder()
        self.head = torch.nn.Linear(self.encoder.width, setup.tasks["dr"])

    def forward(self, inputs):
        return {"dr": self.head(self.encoder(inputs))}

    def losses(self, outputs, grades, inputs):
        return {"ce": torch.nn.functional.cross_entropy(outputs["dr"], grades["dr"])}


def test_a_users_keywords_are_theirs(eyes, tmp_path):
    small = dict(preset="smoke", epochs=1, progress=False)
    assert capkit.train(Mine, eyes, **small).method.given == (7, 5.0, 3)
    with pytest.warns(UserWarning, match="size is a keyword of Mine"):
        capkit.train(Mine, eyes, size=64, margin=9.0, out=tmp_path, **small)
    run = capkit.open_run(tmp_path, method=Mine)
    assert run.method.given == (64, 9.0, 3) and run.pixels(eyes.table["path"][:1]).shape[1] == 96
    stored = run.predictions
    assert run.predict(stored["path"])["dr_p0"].tolist() == pytest.approx(stored["dr_p0"], abs=1e-5)


def test_the_recipes_train_the_kits_own_classes(quick):
    for recipe in ("cap-wae", "wae-mmd", "wae-mmd-as", "wae-ag-soft", "wae-orm", "wae-maoc"):
        assert type(quick(recipe, epochs=1).method) is capkit.CapWae
    for recipe in ("detach-daw", "detach-ce"):
        assert type(quick(recipe, epochs=1).method) is capkit.Detach
    with pytest.raises(ValueError, match=r"`capkit\.fit` trains it"):
        quick(capkit.CapWae)


@pytest.mark.parametrize("task", ["dr", "both"])
def test_features_are_what_a_frozen_run_is_fed(quick, eyes, task):
    run = quick(frozen=True, seed=3, task=task)
    found = capkit.features(eyes, preset="smoke", size=32, seed=3, task=task)
    assert list(found) == ["train", "validation", "test"]
    for split, (inputs, grades) in found.items():
        assert inputs.equal(run.inputs(split))
        for name, truth in (grades if task == "both" else {"dr": grades}).items():
            assert truth.tolist() == run.table.loc[run.table["split"] == split, name].tolist()
    with pytest.raises(ValueError, match="Unknown setting of features 'lr'"):
        capkit.features(eyes, lr=0.1)


def test_folds_on_dme_alone(eyes):
    names = {"dme": eyes.grade_names["dme"]}
    dme = replace(eyes, table=eyes.table[["path", "split", "dme"]], grade_names=names)
    small = dict(preset="smoke", size=32, epochs=1, progress=False, task="dme")
    means = capkit.study("ce", dme, folds=2, seeds=1, **small).means()
    assert means[["task", "images"]].values.tolist() == [["dme", 45]]


class Keeping(Mine):
    def __init__(self, setup, *, kept=(8, 4)):
        super().__init__(setup)
        self.kept = kept


def nested(dice, depth=3):
    """Any of the values that a user might type."""
    kind = dice.choice([None, list, tuple, dict][: 4 if depth else 1])
    if kind is None:
        return dice.choice([2, 0.5, "2", True, None, float("inf")])
    items = [nested(dice, depth - 1) for _ in range(dice.randrange(4))]
    return {nested(dice, 0): item for item in items} if kind is dict else kind(items)


def test_a_users_keyword_comes_back_as_it_was_given(quick):
    dice = random.Random(0)
    kept = [{2: 50.0}, *(nested(dice) for _ in range(100))]
    run = quick(Keeping, kept=kept, epochs=1)
    for opened in (run, capkit.open_run(run.folder, method=Keeping)):
        assert repr(opened.method.kept) == repr(kept)
    assert quick(Keeping, epochs=1).method.kept == (8, 4)


def test_a_studys_row_is_rerun_with_the_keyword_as_it_was_given(eyes):
    small = dict(preset="smoke", epochs=1, seeds=1, progress=False, kept={2: (8, 4)})
    row = capkit.study(Keeping, eyes, **small).table.iloc[0]
    assert capkit.rerun(row, eyes, method=Keeping).method.kept == {2: (8, 4)}


@pytest.mark.parametrize("kept", [{1, 2}, torch.ones(2), torch.nn.ReLU, {(1, 2): 3}])
def test_a_keyword_that_cannot_be_stored_is_refused_by_name(eyes, kept):
    with pytest.raises(ValueError, match=r"kept=.* cannot be stored"):
        capkit.train(Keeping, eyes, preset="smoke", progress=False, kept=kept)


def test_the_advice_to_a_diverged_run_works(quick, tmp_path):
    with pytest.raises(FloatingPointError, match="Try a lower lr, in a new folder"):
        quick(lr=1e30, precision="fp32", out=tmp_path / "first")
    assert quick(lr=1e-3, precision="fp32", out=tmp_path / "new").finished

    def fit(lr):
        model = capkit.CapWae(torch.nn.Identity(), num_grades=2, input_shape=(2,), latent_dim=2)
        return capkit.fit(model, [(torch.randn(8, 2), torch.arange(8) % 2)], epochs=20, lr=lr)

    with pytest.raises(FloatingPointError, match="lower lr, on a new model"):
        fit(1e30)
    assert len(fit(1e-3)) == 20
