"""The playground: its runs, its contours and its controls."""

import asyncio

import numpy as np
import pytest
import torch
from matplotlib.path import Path

import capkit
from capkit import explorers
from capkit.explorers import plane as module
from capkit.explorers.panels import draw_plane
from capkit.explorers.plane import MASSES, Choices, Eyes, Plane
from capkit.explorers.training import Playground
from capkit.plots.style import panels

STEPS = 20


@pytest.fixture
def eyes(monkeypatch):
    for name in ("plane", "training"):
        monkeypatch.setattr(f"capkit.explorers.{name}.STEPS", STEPS)
    grades = torch.arange(90) % 3
    noise = torch.randn(90, 6, generator=torch.Generator().manual_seed(0))
    return Eyes(noise + grades[:, None] - 1, grades, ["Low", "Middle", "High"])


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


def test_every_control_changes_the_run(eyes):
    changes = [{}, {"weight": 10}, {"sigma_left": 1.5}, {"sigma_right": 1.5}]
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
    playground = Playground(Eyes(eyes.inputs, eyes.grades, ["F1", "F2", "F3"]), Choices(), 0)
    plane, _, bars = playground._scene.figure.axes
    assert [text.get_text() for text in plane.texts if text.get_text().isdigit()] == [*"123"]
    assert [tick.get_text() for tick in bars.get_xticklabels()] == [*"123"]
    assert bars.get_xlabel() == "Soft label for grade 2"


def test_a_grade_is_numbered_on_its_centre_unless_another_lies_there_too(eyes):
    plane, (_, (axis,)) = Plane(eyes, Choices(), 0), panels()
    plane.outputs["latent"] = torch.tensor([[0.0, 0.0], [0.1, 0.0], [2.0, 1.0]])[eyes.grades]
    draw_plane(axis, plane, np.array([0, 0, 3]))
    numbers = {text.get_text(): text.get_position() for text in axis.texts}
    assert numbers == {"2": (2, 1)}


def test_a_change_in_mid_run_takes_over_and_the_buttons_do_as_they_say(eyes):
    async def use():
        playground = Playground(eyes, Choices(), 0)
        settled, controls = playground.plane, playground.controls
        controls["prior"].value = "kl"
        abandoned = playground.plane
        assert 0 < abandoned.steps < STEPS and playground.before is settled
        controls["maoc"].value = False
        taken, running = abandoned.steps, playground.plane
        assert running.choices == Choices(prior="kl", maoc=False)

        playground.buttons["play"].click()
        paused = running.steps
        await asyncio.sleep(0.05)
        playground.buttons["step"].click()
        assert running.steps == paused + 1
        playground.buttons["play"].click()
        while running.steps < STEPS:
            await asyncio.sleep(0.01)
        assert abandoned.steps == taken and playground.image.value[:4] == b"\x89PNG"
        assert torch.equal(running.latents, Plane(eyes, running.choices, 0).advance().latents)
        playground.buttons["reset"].click()
        assert playground.plane.steps == 0

    asyncio.run(use())


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"wieght": 1}, "Did you mean 'weight'"),
        ({"weight": 0}, "from 0.01"),
        ({"prior": "t"}, "kl"),
    ],
)
def test_a_bad_setting_is_named_before_any_work(settings, words, monkeypatch):
    monkeypatch.setattr(module, "features", None)
    with pytest.raises(ValueError, match=words):
        explorers.playground(**settings)
