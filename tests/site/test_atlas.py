"""The site's atlas in Chromium, against the recorded ablation."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from explorers import ablation
from PIL import Image
from playwright.sync_api import expect

import capkit
from capkit.data.scales import DR_GRADES

pytestmark = pytest.mark.browser
PICTURE = "(canvas) => canvas.toDataURL()"


@pytest.fixture(params=[(1400, "light"), (390, "dark")], ids=["wide", "phone"])
def atlas(request, browser, site_url):
    (width, scheme), errors = request.param, []
    size = {"width": width, "height": 844}
    page = browser.new_page(viewport=size, color_scheme=scheme, reduced_motion="reduce")
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda said: said.type in ("error", "warning") and errors.append(said.text))
    page.goto(f"{site_url}explorers.html#atlas")
    page.locator(".atlas").scroll_into_view_if_needed()
    yield page.locator("[data-explorer=atlas]")
    assert page.evaluate("document.documentElement.scrollWidth") <= width and not errors
    page.close()


def test_every_control_works_and_an_eye_is_the_recorded_one_in_both_maps(atlas):
    assert atlas.inner_text().startswith("Recorded results.")
    frames, heading = atlas.locator(".atlas-frame"), atlas.locator(".atlas-heading")
    frames.first.press("ArrowRight")
    eye = heading.locator("strong").inner_text()
    for k, arm in enumerate(ablation.SHOWN):
        arrays = ablation.record(arm)
        row = arrays["latents/photographs"].tolist().index(eye)
        chances = atlas.locator(".atlas-answer").nth(k).locator(".atlas-chance").all_inner_texts()
        expected = np.exp(arrays["latents/dr"][row].astype(float))
        np.testing.assert_allclose(np.float64(chances), expected, atol=0.0051)

    # The ring in the second map is on the same eye, which a click there keeps.
    rings = [frame.locator(".atlas-ring:not(.is-kept)").bounding_box() for frame in frames.all()]
    mouse, ring = atlas.page.mouse, rings[1]
    mouse.click(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
    mouse.move(0, 0)
    assert heading.inner_text().split() == [eye, "kept"]
    frames.last.press("Escape")
    expect(heading).to_contain_text("Point at a dot")

    canvas = atlas.locator("canvas").last
    pictures = [canvas.evaluate(PICTURE)]
    for move in (
        atlas.get_by_label("Draws from the prior").check,
        atlas.get_by_role("radio", name="t-SNE").check,
        atlas.get_by_role("radio", name="held out").check,
        atlas.get_by_role("button", name="2 Moderate").click,
        lambda: atlas.get_by_label("Colour").select_option("lean"),
        lambda: atlas.get_by_label("Model", exact=True).last.select_option(label="WAE-MMD"),
    ):
        move()
        pictures.append(canvas.evaluate(PICTURE))
    assert len(set(pictures)) == len(pictures)
    assert "with 133 images" in frames.last.get_attribute("aria-label")  # 50 and 83 are held out
    assert "This model has no soft labels." in atlas.inner_text()


@pytest.mark.real_data
def test_with_idrid_each_eye_has_its_own_grade_and_photograph(real_data, tmp_path):
    data, table = ablation.atlas(tmp_path), capkit.load("idrid").table.query("split == 'train'")
    table.index = pd.Index([Path(path).stem for path in table["path"]])
    for model in data["models"]:
        assert model["names"] == DR_GRADES
        assert model["truth"].tolist() == table.loc[data["eyes"], "dr"].tolist()
    # A model fits its training images, which it could not if the rows were out of step.
    plain = data["models"][0]
    is_training = np.array(plain["splits"]) == "train"
    assert (plain["probabilities"].argmax(1) == plain["truth"])[is_training].mean() > 0.9
    assert {file.stem for file in tmp_path.iterdir()} == set(data["eyes"])
    with Image.open(tmp_path / f"{data['eyes'][0]}.webp") as picture:
        red, _, blue = np.asarray(picture).mean((0, 1))
    assert data["photographs"] and red > blue + 20
