"""What the atlas gives its page. tests/course/test_browser.py reads that page."""

import io
import json
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from torch import nn

import capkit
from capkit.explorers import atlas, latent_atlas
from capkit.explorers.maps import Map

GRADES = torch.arange(60) % 3
TABLE = torch.randn(60, 8, generator=torch.Generator().manual_seed(0)) + GRADES[:, None]


def on_a_table(kind=capkit.CapWae, **settings):
    small = {"latent_dim": 6, "decoder_width": 8} if kind is capkit.CapWae else {}
    return kind(nn.Linear(8, 6), num_grades=3, input_shape=(8,), **small | settings)


def decoded(address):
    return np.asarray(Image.open(io.BytesIO(b64decode(address.partition(",")[2]))), float)


@pytest.mark.parametrize(
    ("recipe", "frozen", "parts"),
    [
        ("cap-wae", False, [{"sigma", "prior", "decodes"}]),
        ("cap-wae", True, [{"sigma", "prior"}]),
        ("vae-kl", True, [{"prior"}]),
        ("ce", False, [set()]),
        ("detach-daw", True, [set(), set()]),
    ],
)
def test_a_run_shows_what_it_has_and_agrees_with_predict(quick, recipe, frozen, parts):
    run = quick(recipe, frozen=frozen)
    shown, table = atlas(run), run.table.sort_values("path")
    data, answers = json.loads(shown.data), run.predict(table["path"])
    assert all(path.endswith(eye) for path, eye in zip(table["path"], data["eyes"], strict=True))
    for model, task, has in zip(data["models"], run.grade_names, parts, strict=True):
        assert {part for part in ("sigma", "prior", "decodes") if model[part]} == has
        expected = answers.filter(regex=rf"^{task}_p\d")
        np.testing.assert_allclose(model["probabilities"], expected, atol=1e-4)
        assert model["splits"] == table["split"].tolist()
        assert model["truth"] == table[task].tolist()
    assert "base64" not in json.dumps(shown.get_state(), default=str)  # so no photograph is saved


def test_detach_has_a_map_for_each_stream_and_models_side_by_side_share_their_images(quick, eyes):
    run = quick("detach-daw", frozen=True)
    outputs = run.outputs(sorted(run.table["path"]), cached=True)
    for shown, task in zip(atlas(run).maps, ("dr", "dme"), strict=True):
        expected = PCA(2, svd_solver="full").fit_transform(outputs[f"latent_{task}"])
        np.testing.assert_allclose(pdist(shown.points["pca"]), pdist(expected), atol=1e-2)
    assert [each.title for each in atlas(run, task="dme").maps] == ["detach-daw: DME"]

    fewer = quick("ce", replace(eyes, table=eyes.table.iloc[7:]), frozen=True)
    first, second = atlas({"DETACH": run, "plain": fewer}).maps
    assert (first.title, second.title) == ("DETACH: DR", "plain")
    assert len(first.truth) == len(fewer.table) and (first.truth == second.truth).all()


def test_a_table_in_the_users_own_numbers_is_read_on_their_scale(quick, monkeypatch):
    run, names = quick("ce", frozen=True), ["F1", "F2", "F3", "F4", "F5"]
    table = run.table.sort_values("path")
    monkeypatch.setattr(run, "grade_names", {"dr": names})
    monkeypatch.setattr(capkit.Run, "table", table.assign(dr=table["dr"] + 1))
    levels, shown, _ = atlas(run).maps[0].colourings()["grade"]
    assert levels.tolist() == table["dr"].tolist() and shown == names


def test_the_kit_on_a_table_and_its_priors_draws_on_the_same_plane():
    model = on_a_table(latent_dim=2)
    capkit.fit(model, [(TABLE, GRADES)], epochs=4, progress=False)
    state, held_out = torch.get_rng_state(), torch.arange(60) >= 50
    shown = atlas(model, TABLE.numpy(), GRADES, held_out=held_out, names=["$a_$", "<b>", "c"])
    (found,) = shown.maps
    assert torch.equal(state, torch.get_rng_state()) and not json.loads(shown.data)["photographs"]
    assert found.splits == ["train"] * 50 + ["held"] * 10
    np.testing.assert_allclose(found.probabilities, model.predict_proba(TABLE), atol=1e-6)
    np.testing.assert_allclose(found.sigma, model.sigma(model(TABLE)).detach(), atol=1e-6)
    # In two dimensions PCA only shifts and turns, so the draws keep the prior's variance.
    variance = model.prior.distribution.variance.sum()
    assert found.prior.var(0).sum() == pytest.approx(float(variance), rel=0.3)
    assert shown.still()[0].startswith(b"\x89PNG")


@pytest.mark.parametrize("scale", [1, 255])
def test_the_kits_pictures_are_those_of_the_model_as_it_was(scale):
    ramp = torch.linspace(0, 1, 8).expand(8, 8)
    images = scale * torch.rand(60, 1, 1, 1) * ramp
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(64, 6))
    model = capkit.CapWae(encoder, num_grades=3, input_shape=(1, 8, 8), latent_dim=4)
    nn.init.constant_(model.decoder.layers[-1].bias, 0.1 * scale)
    shown, rebuilt = atlas(model, images, GRADES), model.decode(model.encode(images))
    nn.init.zeros_(model.decoder.layers[-1].bias)
    for number, expected in ((None, images), (0, rebuilt)):
        picture = decoded(shown.on_pictures([5], number)[0])[..., 0]
        np.testing.assert_allclose(picture, expected[5, 0] * 255 / scale, atol=3)


def test_each_colouring_means_what_its_key_says():
    probabilities = np.array([[0.95, 0.05, 0], [0.2, 0.8, 0], [0.95, 0.05, 0], [0, 0, 1.0]])
    sigma = np.array([[1, 1], [1, 3], [1.5, 1], [3, 1]])
    found = Map("", "abc", [""] * 4, np.array([0, 0, 2, -100]), probabilities, {}, 1, sigma)
    said = {
        name: [names[level] if level >= 0 else None for level in levels]
        for name, (levels, names, _) in found.colourings().items()
    }
    assert said["error"] == ["correct", "1 too high", "2 or more too low", None]
    assert said["difficulty"] == ["above 0.9 (easy)", "0.1 to 0.3", "below 0.1 (hard)", None]
    assert said["lean"] == ["within 10%", "σr over twice σℓ", "σℓ wider", "σℓ over twice σr"]


def test_tsne_is_computed_when_it_is_chosen_and_the_still_picture_follows():
    shown = atlas(on_a_table(capkit.Classifier), TABLE, GRADES)
    before, _ = shown.still()
    assert list(shown.maps[0].points) == ["pca"]
    (points,) = shown.on_choose(view="tsne", colour="error", prior=False)
    picture, words = shown.still()
    assert points.shape == (60, 2) and picture != before and "view = tsne" in words


def test_many_images_are_sampled_and_stay_small():
    rows = torch.arange(latent_atlas.MOST_EYES + 1000) % 60
    inputs, model = TABLE[rows] + torch.randn(len(rows), 8), on_a_table()
    shown = atlas(model, inputs, GRADES[rows])
    data = json.loads(shown.data)
    assert data["note"] == "A random sample of 5,000 of the 6,000 images."
    chosen = [int(eye.removeprefix("Input ")) for eye in data["eyes"]]
    expected = model.predict_proba(inputs[chosen])
    np.testing.assert_allclose(shown.maps[0].probabilities, expected, atol=1e-6)
    assert len(json.dumps([shown.get_state(), shown._still_bundle()], default=str)) < 2e6


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"view": "tnse"}, "Did you mean 'tsne'"),
        ({"colour": "lean"}, "Choose from: predicted, grade, error, difficulty"),
        ({"task": "dme"}, "Unknown task 'dme'"),
        ({"names": ["a", "b"]}, "a name for each grade"),
        ({"held_out": [3, 4]}, "True or False for each of 60"),
        ({"grades": GRADES + 1}, "from 0 to 2"),
        ({"grades": None}, r"atlas\(model, inputs, grades\)"),
        ({"inputs": None}, r"atlas\(model, inputs, grades\)"),
        ({"models": {}}, r"atlas\(run\)"),
        ({"inputs": TABLE[:2], "grades": GRADES[:2]}, "three images"),
        ({"inputs": 0 * TABLE}, "all alike"),
    ],
)
def test_a_mistake_is_named(given, words):
    usual = {"models": on_a_table(capkit.Classifier), "inputs": TABLE, "grades": GRADES}
    with pytest.raises(ValueError, match=words):
        atlas(**usual | given)
