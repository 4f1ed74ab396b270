"""The one contract that every recipe keeps."""

import shutil

import numpy as np
import pandas as pd
import pytest

import capkit
from capkit.runs.config import configure
from capkit.zoo.recipes import PRESETS, RECIPES

each_recipe = pytest.mark.parametrize("recipe", RECIPES)


def stop_after_one(history):
    raise KeyboardInterrupt


def assert_a_moved_folder_grades_alike(folder):
    run = capkit.open_run(shutil.move(folder, folder.with_name("moved")))
    stored = run.predictions
    again = run.predict(stored["path"]).drop(columns="warning", errors="ignore")
    assert list(again)[:4] == ["path", "dr", "dr_p0", "dr_p1"]
    pd.testing.assert_frame_equal(again, stored[list(again)], atol=1e-4)
    for task, names in run.grade_names.items():
        chances = run.graded("test", task)[1]
        assert chances.shape[1] == len(names) and (chances >= 0).all()
        np.testing.assert_allclose(chances.sum(1), 1, 1e-5)


@each_recipe
def test_it_learns_but_not_perfectly_and_reopens(recipe, quick, tmp_path):
    frozen = not RECIPES[recipe].needs_maps
    settings = {"frozen": frozen, "size": 96, "epochs": 10 if frozen else 8}
    scores = quick(recipe, capkit.load(n=240), out=tmp_path / "run", **settings).scores.loc["test"]
    assert (scores["qwk"] > 0.4).all() and scores.loc["dr", "accuracy"] < 0.95
    assert_a_moved_folder_grades_alike(tmp_path / "run")


# One for each kind of state: none, γ, a prior, a VAE's draws, late weights, and two streams.
@pytest.mark.parametrize(
    "recipe", ["ce", "daw", "cap-wae-repaired", "vae-kl-as", "ldam-drw", "detach-daw-cap"]
)
def test_it_resumes_end_to_end_to_the_same_answers_and_reopens(recipe, quick, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        quick(recipe, out=tmp_path / "run", on_epoch=stop_after_one)
    resumed, unbroken = quick(recipe, out=tmp_path / "run"), quick(recipe)
    assert resumed.predictions.equals(unbroken.predictions)
    assert resumed.history.drop(columns="seconds").equals(unbroken.history.drop(columns="seconds"))
    assert_a_moved_folder_grades_alike(tmp_path / "run")


@pytest.mark.parametrize("preset", PRESETS)
def test_no_two_recipes_are_the_same(preset):
    configs = [configure(recipe, preset) for recipe in RECIPES]
    assert len({repr((c.method, c.settings, c.method_settings)) for c in configs}) == len(RECIPES)


@pytest.mark.parametrize("recipe", ["gcg", "canet"])
def test_attention_needs_maps_and_can_show_where_it_looks(recipe, quick, eyes):
    with pytest.raises(ValueError, match="cannot be frozen"):
        quick(recipe, frozen=True)
    heat = quick(recipe, epochs=1).activation_maps(eyes.table["path"][:2])[1]
    assert heat.shape == (2, 32, 32) and heat.std() > 0


def test_the_repair_keeps_sigma_informative_and_under_grades_less(quick):
    data, settings = capkit.load(n=240), {"frozen": True, "size": 96, "epochs": 25}
    printed, repaired = (quick(name, data, **settings) for name in ("cap-wae", "cap-wae-repaired"))
    last = repaired.history.iloc[-1]
    assert last["label_peak"] < 0.7 < 0.9 < printed.history["label_peak"].iloc[-1]
    assert last["sigma_right"] > 2 * last["sigma_left"]
    outputs = repaired.method(repaired.inputs("train"))
    errors = (
        outputs["severity"][:, 0].detach().numpy() - repaired.table.query("split == 'train'").dr
    )
    assert errors.abs().corr(pd.Series(outputs["log_sigma"][:, 0].detach(), errors.index)) > 0.2
    under = [run.scores["under_grading"].mean() for run in (repaired, printed)]
    assert under[0] < under[1]
