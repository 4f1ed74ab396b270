"""The site's playground in Chromium: its training against capkit's own, and its controls."""

import json
from collections import defaultdict
from dataclasses import asdict

import numpy as np
import pandas as pd
import playground as claims
import pytest
import torch
from explorers import HERE, LIBRARIES
from explorers.data import data_of
from scipy import stats

import capkit
from capkit.explorers.plane import STEPS, Choices, Eyes, Plane

pytestmark = pytest.mark.browser
REPLAY = """(given) => {
  const { data, choices, weights, drawn, steps } = JSON.parse(given);
  const chance = { weights: (name, size) => weights[name] ?? zeros(size) };
  for (const name in drawn) chance[name] = () => drawn[name].shift();
  const plane = new Plane(data, choices, chance).advance(steps);
  const { latents, terms } = plane;
  const [readings, contours, clouds] = [plane.readings(), plane.contours(), plane.clouds()];
  return JSON.stringify({ latents, terms, readings, contours, clouds });
}"""
SETTINGS = {
    "whole": {},
    "vae": {"prior": "kl", "weight": 0.1, "ag": False},
    "gaussian": {"prior": "gaussian", "weight": 10, "ce": False, "sigma_left": 1.5},
    "no prior": {"prior": "none", "recon": False, "orm": False},
    "autoencoder": {"ce": False, "ag": False, "orm": False, "maoc": False},
}


@pytest.fixture(scope="module")
def data():
    return data_of("playground")


@pytest.fixture(scope="module")
def network(browser, site):
    """An empty page with the playground's network in it."""
    page = browser.new_page()
    libraries = [HERE.parent / "node_modules" / library for library in LIBRARIES]
    for script in (*libraries, HERE / "panels.js", HERE / "plane.js"):
        page.add_script_tag(path=script)
    yield page
    page.close()


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_with_the_same_random_numbers_it_trains_as_the_library_does(
    settings, data, network, monkeypatch
):
    eyes = Eyes(torch.tensor(data["inputs"]), torch.tensor(data["grades"]), data["names"])
    plane, drawn = Plane(eyes, Choices(**settings), 1), defaultdict(list)
    weights = {name: value.flatten().tolist() for name, value in plane.model.named_parameters()}

    def record(owner, function, name):
        original = getattr(owner, function)

        def recorded(*arguments):
            values = original(*arguments)
            drawn[name].append(values[: data["batch"]].tolist())
            return values

        monkeypatch.setattr(owner, function, recorded)

    def record_dropout(layer, _, output):
        if layer.training:
            drawn["kept"].append((output != 0).int().tolist())

    record(torch, "randperm", "rows")
    record(torch, "randn_like", "noise")
    record(capkit.AGGD, "sample", "draws")
    plane.model.encoder[0].register_forward_hook(record_dropout)
    # Past the fit of the prior. Much later, float32's rounding has sent the two their own ways.
    plane.advance(data["fittingStep"] + 5)

    given = {"data": data, "choices": asdict(plane.choices), "weights": weights, "drawn": drawn}
    found = json.loads(network.evaluate(REPLAY, json.dumps(given | {"steps": plane.steps})))
    np.testing.assert_allclose(found["latents"], plane.latents, atol=2e-3)
    np.testing.assert_allclose(np.ravel(found["contours"]), plane.contours().ravel(), atol=2e-3)
    assert dict(found["clouds"]).keys() == plane.clouds().keys()
    for grade, outline in found["clouds"]:
        np.testing.assert_allclose(outline, plane.clouds()[grade], atol=2e-3)
    assert found["terms"] and found["readings"]
    for name, value in found["terms"].items():
        assert value == pytest.approx(float(plane.terms[name]), abs=1e-3), name
    for name, value in found["readings"].items():
        assert value == pytest.approx(plane.readings()[name], abs=5e-3), name


def test_on_the_pages_own_seed_it_shows_what_the_lessons_say(data, network):
    run = """(given) => {
      const plane = new Plane(...JSON.parse(given)).advance(Infinity);
      return JSON.stringify([plane.readings(), plane.latents]);
    }"""
    rows = []
    for name, settings in claims.SETTINGS.items():
        found, z = json.loads(network.evaluate(run, json.dumps([data, data["start"] | settings])))
        found = claims.with_reach(found, torch.tensor(z), torch.tensor(data["grades"]))
        rows.append({"data": "page", "seed": data["seed"], "setting": name, **found})
    held = claims.seeds_that_agree(pd.DataFrame(rows))["page"]
    assert held.drop("06 a wide right grades too high").all(), held  # said only of real eyes


def test_its_draws_follow_the_aggd(network):
    prior = {"loc": [1.0, -2.0], "shape": 1.2, "left": [0.5, 1.5], "right": [2.0, 1.0]}
    draws = np.array(network.evaluate("(prior) => chanceOf(1).draws(4000, prior)", prior))
    aggd = capkit.AGGD(**{name: torch.tensor(value) for name, value in prior.items()})
    for shares in aggd.cdf(torch.tensor(draws)).T:
        assert stats.kstest(shares, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("address", "width", "height"),
    [
        ("index.html", 390, 844),
        ("notebooks/06_cap_wae.html", 390, 844),
        ("explorers.html#playground", 1920, 1080),
    ],
)
def test_every_control_works_by_keyboard_and_the_plane_stays_in_sight(
    address, width, height, browser, site_url
):
    # With less motion, each change gives its settled plane at once.
    size, errors = {"width": width, "height": height}, []
    page = browser.new_page(viewport=size, reduced_motion="reduce")
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda said: said.type in ("error", "warning") and errors.append(said.text))
    page.goto(site_url + address)
    page.locator("[data-explorer=playground]").scroll_into_view_if_needed()
    canvas, counter = page.locator(".playground-stage canvas"), page.locator(".playground-counter")
    canvas.scroll_into_view_if_needed()
    page.get_by_text(f"step {STEPS} of {STEPS}", exact=True).wait_for()

    def press(selector, key):
        page.locator(f".playground {selector}").press(key)
        return canvas.evaluate("(canvas) => canvas.toDataURL()")

    moves = {f"[name={name}]": "ArrowRight" for name in ("weight", "sigma_left", "sigma_right")}
    moves["[name=prior]:checked"] = "ArrowLeft"
    moves |= {f"[name={name}]": "Space" for name in ("recon", "maoc", "ce", "orm", "ag")}
    pictures = [canvas.evaluate("(canvas) => canvas.toDataURL()")]
    for selector, key in moves.items():
        pictures.append(press(selector, key))
        box = canvas.bounding_box()
        assert box["y"] > -box["height"] / 4 and box["y"] + 0.75 * box["height"] < height, selector
    assert len(set(pictures)) == len(pictures)
    assert "Gaussian MMD × 1.78. Step 150" in canvas.get_attribute("aria-label")
    assert "soft labels (0.5, 0.9)" in page.locator(".playground-difference").inner_text()

    untrained = press("button:text('Reset')", "Enter")
    assert counter.inner_text() == f"step 0 of {STEPS}"
    assert press("button:text('Step')", "Enter") != untrained
    assert counter.inner_text() == f"step 1 of {STEPS}"
    press("button:text('Play')", "Enter")
    press("button:text('Pause')", "Enter")
    paused = counter.inner_text()
    page.wait_for_timeout(200)
    assert counter.inner_text() == paused
    press("button:text('Play')", "Enter")
    page.get_by_text(f"step {STEPS} of {STEPS}", exact=True).wait_for()
    assert canvas.evaluate("(canvas) => canvas.toDataURL()") == pictures[-1]
    assert page.evaluate("document.documentElement.scrollWidth") <= width and not errors
    page.close()


def test_a_lesson_opens_it_at_its_own_settings(page, site_url):
    page.goto(f"{site_url}notebooks/02_mmd.html")
    page.locator("[data-explorer=playground]").scroll_into_view_if_needed()
    assert page.locator(".playground [name=prior]:checked").input_value() == "kl"
    ticked = page.locator(".playground [type=checkbox]:checked")
    assert ticked.evaluate_all("(boxes) => boxes.map((box) => box.name)") == ["recon"]
