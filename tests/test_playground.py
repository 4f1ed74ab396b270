"""The playground: its runs, its contours and its controls."""

import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from matplotlib.path import Path

import capkit
from capkit import explorers
from capkit.explorers import plane as module
from capkit.explorers.eyes import Eyes
from capkit.explorers.panels import draw_plane
from capkit.explorers.plane import MASSES, Choices, Plane
from capkit.explorers.training import Playground
from capkit.plots.style import panels

STEPS = 20


@pytest.fixture
def eyes(monkeypatch):
    for name in ("plane", "training"):
        monkeypatch.setattr(f"capkit.explorers.{name}.STEPS", STEPS)
    grades = torch.arange(90) % 3
    noise = torch.randn(90, 6, generator=torch.Generator().manual_seed(0))
    return Eyes(noise + grades[:, None] - 1, grades, grades, ["Low", "Middle", "High"])


def test_it_trains_with_the_librarys_own_objective_and_step(eyes):
    plane = Plane(eyes, Choices(), 0).advance()
    assert type(plane.model.criterion) is capkit.CapWaeLoss
    assert type(plane.trainer) is capkit.loop.Trainer
    assert {"recon", "mmd", "maoc", "ce", "ag", "orm"} <= plane.terms.keys()


def test_pauses_and_other_random_numbers_change_nothing_either_way(eyes):
    whole, paused = Plane(eyes, Choices(), 0).advance(), Plane(eyes, Choices(), 0)
    while paused.steps < STEPS:
        torch.rand(3)
        state = torch.get_rng_state()
        with torch.no_grad():
            paused.advance(3)
        assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(whole.latents, paused.latents)


@pytest.mark.parametrize("prior", ["aggd", "kl"])
def test_a_cell_that_draws_random_numbers_in_mid_step_is_not_disturbed(eyes, prior):
    """As on a kernel that answers widgets on a second thread."""
    expected, drawn = torch.rand(STEPS, generator=torch.Generator().manual_seed(1)), []
    torch.manual_seed(1)
    plane = Plane(eyes, Choices(prior=prior), 0)
    plane.trainer.optimiser.register_step_pre_hook(lambda *_: drawn.append(torch.rand(1)))
    latents = plane.advance().latents
    assert torch.equal(torch.cat(drawn), expected)
    assert torch.equal(latents, Plane(eyes, Choices(prior=prior), 0).advance().latents)


def test_every_control_changes_the_run(eyes):
    changes = [{}, {"weight": 10}, {"maoc_weight": 0.05}, {"sigma_left": 1.5}, {"sigma_right": 1.5}]
    changes += [{"prior": prior} for prior in ("none", "kl", "gaussian")]
    changes += [{name: False} for name in ("recon", "ce", "ag", "orm", "maoc")]
    planes = [Plane(eyes, Choices(**change), 0).advance() for change in changes]
    assert len({plane.latents.sum().item() for plane in planes}) == len(changes)


def test_with_everything_off_nothing_moves(eyes):
    off = dict.fromkeys(["recon", "ce", "ag", "orm", "maoc"], False)
    plane = Plane(eyes, Choices(prior="none", **off), 0)
    start = plane.latents
    assert torch.equal(plane.advance().latents, start)


@pytest.mark.parametrize("prior", ["gaussian", "aggd"])
def test_each_contour_holds_its_share_of_the_prior(eyes, prior):
    plane = Plane(eyes, Choices(prior=prior), 0).advance()
    torch.manual_seed(0)
    draws = plane.model.prior.distribution.sample((20_000,)).numpy()
    inside = [Path(contour).contains_points(draws).mean() for contour in plane.contours()]
    np.testing.assert_allclose(inside, MASSES, atol=0.012)


def test_grades_are_shown_by_their_own_numbers(eyes):
    playground = Playground(replace(eyes, names=["F1", "F2", "F3"]), Choices(), 0)
    _, (axis,) = panels()
    draw_plane(axis, playground.plane, playground.plane.view())
    assert [text.get_text() for text in axis.texts if text.get_text().isdigit()] == [*"123"]
    assert json.loads(playground.data)["numbers"] == [1, 2, 3]


def test_a_grade_is_numbered_on_its_centre_unless_another_lies_there_too(eyes):
    plane, (_, (axis,)) = Plane(eyes, Choices(), 0), panels()
    plane.outputs["latent"] = torch.tensor([[0.0, 0.0], [0.1, 0.0], [2.0, 1.0]])[eyes.grades]
    draw_plane(axis, plane, np.array([0, 0, 3]))
    numbers = {text.get_text(): text.get_position() for text in axis.texts}
    assert numbers == {"2": (2, 1)}


def test_a_frame_depends_only_on_its_choices_and_its_step(eyes):
    playground, vae = Playground(eyes, Choices(), 0), Choices(prior="kl")
    for choices, steps in [(vae, 5), (Choices(), 7), (vae, 12), (vae, 3), (vae, 0)]:
        found = playground.on_train(asdict(choices), steps)
        assert torch.equal(found["latents"], Plane(eyes, choices, 0).advance(steps).latents)


def test_the_saved_picture_has_a_before_and_an_after(eyes):
    playground = Playground(eyes, Choices(), 0)
    assert (playground.before.steps, playground.plane.steps) == (0, STEPS)
    first, _ = playground.still()
    runs = [{"choices": asdict(Choices(prior=prior)), "steps": 9} for prior in ("kl", "aggd")]
    playground.on_keep(*runs)
    picture, words = playground.still()
    assert picture != first and words.startswith("prior = kl")
    assert (playground.before.choices.prior, playground.before.steps) == ("aggd", 9)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"wieght": 1}, "Did you mean 'weight'"),
        ({"weight": 0}, "from 0.01"),
        ({"prior": "t"}, "kl"),
        ({"maoc": 0.05}, "True, False"),
    ],
)
def test_a_bad_setting_is_named_before_any_work(settings, words, monkeypatch):
    monkeypatch.setattr(module, "frozen_eyes", None)
    with pytest.raises(ValueError, match=words):
        explorers.playground(**settings)
