"""What `recommended` has beyond the contract of every recipe."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from coral_pytorch.losses import corn_loss
from scipy import special, stats

import capkit
from capkit.runs.config import configure
from capkit.runs.stems import FrozenEncoder, untrained_method
from capkit.zoo.encoders import Encoder

UNTRAINED_DINO = dict(preset="laptop", weights="random", size=42)


def only(task, eyes):
    other = "dme" if task == "dr" else "dr"
    return replace(
        eyes, table=eyes.table.drop(columns=other), grade_names={task: eyes.grade_names[task]}
    )


def test_it_grades_whatever_the_data_has(quick, eyes):
    assert list(quick("recommended").grade_names) == ["dr", "dme"]
    assert list(quick("recommended", task="dr").grade_names) == ["dr"]
    for task in ("dr", "dme"):
        assert list(quick("recommended", only(task, eyes)).grade_names) == [task]


def test_a_study_on_one_task_goes_on_and_leaves_nothing_out(eyes, tmp_path):
    small = dict(preset="smoke", size=32, epochs=1, out=tmp_path, progress=False)
    for seeds in (1, 2):
        found = capkit.study("recommended", only("dr", eyes), seeds=seeds, **small)
        assert found.failures.empty and set(found.table["seed"]) == set(range(seeds))


@pytest.mark.parametrize("num_grades", [2, 5, 7])
def test_the_two_heads_against_their_definitions(num_grades):
    torch.manual_seed(num_grades)
    method = untrained_method(configure("recommended", "smoke"), {"dr": [1] * num_grades})
    answer, truth = 2 * torch.randn(20, num_grades), torch.arange(20) % num_grades
    outputs = method.read("dr", answer)

    worse = special.expit(answer[:, :-1].double().numpy()).cumprod(1)
    chain = -np.diff(worse, prepend=1, append=0)
    severity = answer[:, -1:].numpy() + (num_grades - 1) / 2
    blend = np.sqrt(chain * stats.norm.pdf(np.arange(num_grades), severity, 0.7))
    chances = method.probabilities(outputs)["dr"]
    np.testing.assert_allclose(chances, blend / blend.sum(1, keepdims=True), atol=1e-5)

    terms = method.losses(outputs, {"dr": truth}, answer)
    huber = special.huber(1, severity[:, 0] - truth.numpy()).mean()
    assert float(terms["regression_dr"]) == pytest.approx(huber, rel=1e-5)
    torch.testing.assert_close(terms["corn_dr"], corn_loss(answer[:, :-1], truth, num_grades))


def test_mean_max_pools_the_patches_and_not_the_class_token():
    encoder = Encoder("facebook/dinov2-small", 42, "random", pooling="mean-max").eval()
    images = torch.randn(2, 3, 42, 42)
    patches = encoder.network.forward_features(images)[:, 1:]
    torch.testing.assert_close(encoder(images), torch.cat([patches.mean(1), patches.amax(1)], 1))


def test_another_encoder_keeps_the_pooling_if_it_can():
    for encoder, pooling in (("facebook/dinov2-base", "mean-max"), ("tiny", "last")):
        assert configure("recommended", encoder=encoder).settings.pooling == pooling


def test_with_its_transformer_it_reopens_predicts_and_shows_where_it_looks(quick, tmp_path):
    stored = quick("recommended", out=tmp_path, **UNTRAINED_DINO).predictions[:3]
    run = capkit.open_run(tmp_path)
    again = run.predict(stored["path"])
    np.testing.assert_allclose(again.filter(like="_p"), stored.filter(like="_p"), atol=1e-4)
    heat = run.activation_maps(stored["path"], "dme")[1]
    assert heat.shape == (3, 42, 42) and np.isfinite(heat).all() and heat.std() > 0


def test_a_folder_in_use_is_refused_before_any_feature_is_computed(quick, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    monkeypatch.setattr(FrozenEncoder, "features", None)
    with pytest.raises(FileExistsError, match="is not a run"):
        quick("recommended", out=tmp_path)


def test_its_estimate_is_one_pass_over_every_photograph(eyes, monkeypatch):
    monkeypatch.setattr("capkit.runs.estimate._seconds", lambda step: 60 + 0 * float(step()))
    found = capkit.estimate("recommended", eyes, preset="smoke", size=32)
    assert found["minutes"] == round(len(eyes.table) / 16, 1)


def test_the_recipe_is_the_one_that_was_searched_for_and_scored():
    config = configure("recommended")
    shared = config.settings
    evidence = Path(__file__).parents[2] / "docs/evidence"
    searched = pd.read_csv(evidence / "search.csv")
    chosen = searched.set_index("candidate").loc["DR with DME", "definition"]
    assert f"encoder='dinov2', size={shared.size}," in chosen and config.method.__name__ in chosen
    scored = pd.read_csv(evidence / "recommendation.csv").query("recipe == 'recommended'")
    assert set(scored["encoder"]) == {shared.encoder} and set(scored["size"]) == {shared.size}
    assert (scored.groupby("data")["seed"].nunique() == 3).all()


@pytest.mark.real_data
def test_it_learns_from_a_few_real_photographs(real_data):
    idrid = capkit.load("idrid")
    few = replace(idrid, table=idrid.table.query("split == 'train'").sample(160, random_state=0))
    run = capkit.train("recommended", few, size=224, validation_fraction=0.3, progress=False)
    assert (run.scores["qwk"]["validation"] > 0.55).all()
