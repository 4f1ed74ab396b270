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
from capkit.explorers.eyes import Eyes
from capkit.explorers.plane import STEPS, Choices, Plane
from capkit.explorers.widgets import BROWSER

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
    "weak MAOC": {"maoc_weight": 0.05},
    "no prior": {"prior": "none", "recon": False, "orm": False},
    "autoencoder": {"ce": False, "ag": False, "orm": False, "maoc": False},
}


@pytest.fixture(scope="module")
def data():
    return data_of("playground")


@pytest.fixture(scope="module")
def network(browser):
    """An empty page with the playground's network in it."""
    page = browser.new_page()
    libraries = [HERE.parent / "node_modules" / library for library in LIBRARIES]
    for script in (*libraries, BROWSER / "common.js", HERE / "plane.js"):
        page.add_script_tag(path=script)
    yield page
    page.close()


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
def test_with_the_same_random_numbers_it_trains_as_the_library_does(
    settings, data, network, monkeypatch
):
    grades = torch.tensor(data["grades"])
    eyes = Eyes(torch.tensor(data["inputs"]), grades, grades, data["names"])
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


def opened(browser, address, width, height, **options):
    """A page whose playground is in sight, and the list that gathers its errors."""
    page, errors = browser.new_page(viewport={"width": width, "height": height}, **options), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda said: said.type in ("error", "warning") and errors.append(said.text))
    page.goto(address)
    page.locator("[data-explorer=playground]").scroll_into_view_if_needed()
    page.locator(".playground-now").scroll_into_view_if_needed()
    return page, errors


def readings(page):
    """Once it is at rest: the table's column for this run, and its column for the previous one."""
    page.wait_for_selector(".playground[aria-busy=false]")
    cells = page.locator(".playground-readings [role=cell]").all_inner_texts()
    return cells[1::3], cells[2::3]


@pytest.mark.parametrize(
    ("address", "width", "height"),
    [("notebooks/06_cap_wae.html", 390, 844), ("explorers.html#playground", 1920, 1080)],
)
def test_every_control_works_by_keyboard_and_the_plane_and_its_readings_stay_in_sight(
    address, width, height, browser, site_url
):
    # With less motion, each change gives its settled plane at once.
    options = {"reduced_motion": "reduce", "color_scheme": "dark"}
    page, errors = opened(browser, site_url + address, width, height, **options)
    canvas = page.locator(".playground-now")
    now, _ = readings(page)
    sliders = ("weight", "maoc_weight", "sigma_left", "sigma_right")
    moves = {f"[name={name}]": "ArrowRight" for name in sliders}
    moves["[name=prior]:checked"] = "ArrowLeft"
    moves |= {f"[name={name}]": "Space" for name in ("recon", "maoc", "ce", "orm", "ag")}
    pictures = set()
    for selector, key in moves.items():
        page.locator(f".playground {selector}").press(key)
        last, (now, before) = now, readings(page)
        assert before == last and now[0] == str(STEPS)
        pictures.add(canvas.evaluate("(canvas) => canvas.toDataURL()"))
        plane, table = canvas.bounding_box(), page.locator(".playground-readings").bounding_box()
        assert 0 < plane["y"] < plane["y"] + plane["height"] <= table["y"], selector
        assert table["y"] + table["height"] < height, selector
    assert len(pictures) == len(moves)
    assert "prior Gaussian MMD × 1.78" in canvas.get_attribute("aria-label")
    assert page.locator(".playground-difference").inner_text() == "had soft labels (0.5, 0.9)"
    assert page.evaluate("document.documentElement.scrollWidth") <= width and not errors
    page.close()


def test_a_change_while_paused_or_in_mid_run_keeps_the_previous_run(browser, site_url):
    page, errors = opened(browser, site_url, 1400, 1000)
    play, step, reset = page.locator(".playground-bar button").all()
    settled, _ = readings(page)

    reset.click()
    step.click(click_count=3)
    paused, _ = readings(page)
    page.locator("[name=prior][value=kl]").check()
    now, before = readings(page)
    assert now[0] == "3" and now != paused == before and play.inner_text() == "Play"

    page.locator("[name=prior][value=aggd]").check()
    # From within the page, so that the change surely comes before the end.
    page.evaluate("""async () => {
      document.querySelector(".playground-bar button").click();
      for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame);
      document.querySelector("[name=recon]").click();
    }""")
    now, before = readings(page)
    assert now != before == settled and not errors
    assert page.locator(".playground-difference").inner_text() == "had reconstruction on"
    page.close()


def test_a_lesson_opens_it_at_its_own_settings(page, site_url):
    page.goto(f"{site_url}notebooks/02_mmd.html")
    page.locator("[data-explorer=playground]").scroll_into_view_if_needed()
    assert page.locator(".playground [name=prior]:checked").input_value() == "kl"
    ticked = page.locator(".playground [type=checkbox]:checked")
    assert ticked.evaluate_all("(boxes) => boxes.map((box) => box.name)") == ["recon"]
