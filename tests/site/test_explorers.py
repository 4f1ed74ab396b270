"""The site's explorers in Chromium, against capkit's own.

What a page draws is read back from its SVG, into the units of its axes, and set beside what the
notebook's explorer draws with matplotlib for the same values.
"""

import io
import json
import re
from base64 import b64decode
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from explorers.data import screening_of
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.patches import Rectangle, StepPatch
from PIL import Image
from scipy.spatial.distance import cdist

import capkit
from capkit import explorers
from capkit.data.simulated import HARDER
from capkit.explorers import curriculum, heads, labels

pytestmark = pytest.mark.browser
GRIDS = Path(__file__).parents[2] / "docs/site/recorded"
NAMES = sorted({*explorers.__all__} - {"Explorer", "atlas", "live_curves", "planes", "playground"})
NUMBER = re.compile(r"(-?\d+\.\d+)")

MOVE = """(explorer, places) => {
  const controls = [...explorer.querySelectorAll("input, select")];
  controls.forEach((control, i) => {
    control.opening ??= control.value;
    const last = control.max ?? control.length - 1;
    control.value = places ? Math.round(places[i] * last) : control.opening;
  });
  controls[0].dispatchEvent(new Event("input", { bubbles: true }));

  const panels = [...explorer.querySelectorAll(".explorer-panel")].map((panel) => {
    const svg = panel.querySelector("svg");
    const [x, y] = ["x", "y"].map((name) => svg.scale(name)?.invert ?? Number);
    const point = (left, top) => [x(+left), y(+top)];
    const all = (mark, tag, read) => [...svg.querySelectorAll(`[aria-label=${mark}] ${tag}`)].map(
      (each) => read((name) => each.getAttribute(name), each));
    const vertices = (get) => [...(get("d") ?? "").matchAll(/[ML]([^,]+),([^MLZ]+)/g)]
      .map(([, left, top]) => point(left, top));
    const frame = svg.getBoundingClientRect();
    const inside = ({ left, right, top, bottom }) => left > frame.left - 3
      && right < frame.right + 3 && top > frame.top - 3 && bottom < frame.bottom + 3;
    return {
      label: svg.getAttribute("aria-label"),
      reading: panel.querySelector(".explorer-reading").textContent,
      lines: all("line", "path:not(marker *)", vertices),
      dots: all("dot", "circle", (get) => point(get("cx"), get("cy"))),
      tops: all("rect", "rect", (get) => point(+get("x") + get("width") / 2, get("y"))),
      rules: all("rule", "line", (get) => x(+get("x1"))),
      texts: all("text", "text", (_, text) => text.textContent),
      images: [...svg.querySelectorAll("image")].map((image) => image.href.baseVal),
      outside: [...svg.querySelectorAll("text, circle, [aria-label=rect] rect")]
        .filter((each) => !inside(each.getBoundingClientRect())).map((each) => each.outerHTML),
    };
  });
  return JSON.stringify({ stated: explorer.querySelector(".explorer-stated").textContent, panels });
}"""


@pytest.fixture(scope="module")
def gallery(browser, site_url):
    """The page that gathers all the explorers."""
    page, errors = browser.new_page(viewport={"width": 1400, "height": 1000}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda said: said.type in ("error", "warning") and errors.append(said.text))
    page.goto(f"{site_url}explorers.html")
    fetch_all(page)
    yield page
    page.close()
    assert not errors


def fetch_all(page):
    page.keyboard.press("Tab")
    for name in NAMES:
        page.wait_for_selector(f"[data-explorer={name}] svg", state="attached")


def move(gallery, name, places=None):
    """Put each control at a share of its way. Gives the values that are stated, and the panels."""
    shown = json.loads(gallery.eval_on_selector(f"[data-explorer={name}]", MOVE, places))
    return dict(part.split(" = ") for part in shown["stated"].split(", ")), shown["panels"]


def grid(name):
    return json.loads((GRIDS / f"{name}.json").read_text("utf-8"))


def notebook_explorer(name, monkeypatch):
    """capkit's explorer. One that would train is given the recorded results instead."""
    if name == "screening":
        return explorers.screening(screening_of(grid(name)))
    if name == "soft_label_head":
        rows = {(row["sigma_left"], row["sigma_right"]): row for row in grid(name)["rows"]}

        def recorded(*widths):
            counts = np.array(rows[widths]["confusion"])
            low, high = np.tril(counts, -1).sum(), np.triu(counts, 1).sum()
            errors = {"under_grading": low / counts.sum(), "over_grading": high / counts.sum()}
            return rows[widths] | errors | {"confusion": counts}

        monkeypatch.setattr(labels, "head_eyes", lambda *_: ())
        monkeypatch.setattr(labels, "soft_label_head_numbers", recorded)
        return explorers.soft_label_head(SimpleNamespace(tasks=["dr"], grade_names={"dr": "abcde"}))
    if name == "daw_head":
        rows = {(row["start"], row["end"], row["wrong"]): row for row in grid(name)["rows"]}

        def recorded(_seed, *values):
            curves = rows[values]["curves"].items()
            return {key: np.array(curve or [np.nan] * heads.EPOCHS) for key, curve in curves}

        monkeypatch.setattr(curriculum, "head_eyes", lambda *_: ())
        monkeypatch.setattr(curriculum, "daw_head_numbers", recorded)
        return explorers.daw_head(None)
    return getattr(explorers, name)()


def value_of(widget, text):
    """The widget's own value that `text` states to three digits."""
    if hasattr(widget, "options"):
        return text
    if hasattr(widget, "base"):
        powers = np.append(np.arange(widget.min, widget.max, widget.step), widget.max)
        stops = [widget.value, *widget.base**powers]
        return float(next(stop for stop in stops if f"{stop:.3g}" == text))
    return type(widget.value)(text)


def assert_same_words(found, wanted):
    """The same text, but float32 may round a decimal's last digit the other way."""
    found, wanted = (NUMBER.split(text.replace("\n", " ")) for text in (found, wanted))
    assert found[::2] == wanted[::2]
    for ours, theirs in zip(found[1::2], wanted[1::2], strict=True):
        last_digit = 10.0 ** -len(theirs.partition(".")[2])
        assert float(ours) == pytest.approx(float(theirs), abs=1.01 * last_digit)


def assert_same_picture(panel, axis):
    """Every line, dot, bar and word that matplotlib draws is in the page's panel."""
    low, high = np.sort([axis.get_xlim(), axis.get_ylim()]).T

    def in_frame(points):
        return (np.reshape(points, (-1, 2)).clip(low, high) - low) / (high - low)

    def has_line(points):
        others = (in_frame(line) for line in panel["lines"] if len(line) == len(points))
        return any(np.allclose(line, in_frame(points), atol=1e-3) for line in others)

    def has_points(points, kind, atol=3e-4):
        return cdist(in_frame(points), in_frame(panel[kind])).min(1).max() < atol

    for line in axis.lines:
        points = line.get_xydata()
        if line.get_transform() is not axis.transData:  # an upright rule
            mean = points[0, 0]
            assert panel["rules"] == pytest.approx([mean] if abs(mean) < high[0] else [], abs=1e-3)
            continue
        if line.get_marker() == "o":
            assert has_points(points[line.get_markevery() or slice(None)], "dots")
        if line.get_linestyle() != "None" and not np.isnan(points).any():
            assert has_line(points)
    for group in axis.collections:
        if isinstance(group, PathCollection):
            assert has_points(np.asarray(group.get_offsets()), "dots")
        if isinstance(group, LineCollection):
            assert all(has_line(ray) for ray in group.get_segments())
    for patch in axis.patches:
        if isinstance(patch, Rectangle):
            assert has_points([patch.get_center()[0], patch.get_height()], "tops")
        if isinstance(patch, StepPatch):  # one draw in 2,000 may fall into the next bin
            heights, edges, _ = patch.get_data()
            assert has_points(np.c_[edges[:-1] + np.diff(edges) / 2, heights], "tops", 3e-3)
    found = [*panel["texts"], *filter(None, [panel["reading"]])]
    wanted = [text.get_text() for text in axis.texts if text.get_visible()]
    for ours, theirs in zip(found, wanted, strict=True):
        assert_same_words(ours, theirs)


def assert_same_witness(panel, axis):
    picture = Image.open(io.BytesIO(b64decode(panel["images"][0].partition(",")[2])))
    red, _, blue, alpha = np.moveaxis(np.asarray(picture, float)[::-1], 2, 0)
    shades = np.sign(red - blue) * alpha / 0x99  # the opacity of the full colour
    wanted = np.asarray(axis.images[0].get_array() / 0.25).clip(-1, 1)
    np.testing.assert_allclose(shades, wanted, atol=0.01)


@pytest.mark.parametrize("name", sorted({*NAMES} - {"mistakes"}))
def test_it_draws_what_capkit_draws(name, gallery, monkeypatch):
    explorer = notebook_explorer(name, monkeypatch)
    widgets, axes = explorer.controls, explorer._scene.figure.axes

    # As it opens, in the middle, at both ends, and with each control alone at its far end.
    size = len(widgets)
    for places in (None, *([end] * size for end in (0, 0.5, 1)), *np.eye(size).tolist()):
        stated, panels = move(gallery, name, places)
        assert list(stated) == [widget.description for widget in widgets.values()]
        values = {key: value_of(each, stated[each.description]) for key, each in widgets.items()}
        if places is None:
            assert values == {key: widget.value for key, widget in widgets.items()}
        for (key, widget), place in zip(widgets.items(), places or (), strict=False):
            if place != 0.5 and hasattr(widget, "min"):
                end = widget.max if place else widget.min
                assert values[key] == pytest.approx(10**end if hasattr(widget, "base") else end)

        for artist in {each for axis in axes for each in axis.get_children()} - explorer._fixed:
            artist.remove()
        explorer._scene.draw(**values)
        for panel, axis in zip(panels, axes, strict=True):
            assert_same_picture(panel, axis)
            assert not panel["outside"]
            assert all(f"{label} = {value}" in panel["label"] for label, value in stated.items())
        if name == "mmd":
            assert_same_witness(panels[0], axes[0])


def test_mistakes_pages_through_the_recorded_answers(gallery):
    rows = grid("mistakes")["rows"]
    grades = np.array([row["truth"] for row in rows])
    probabilities = np.array([row["probabilities"] for row in rows])
    answers = probabilities.argmax(1)
    counts = capkit.evaluation.confusion(grades, answers, 5)

    stated, _ = move(gallery, "mistakes")
    opening = int(stated["true grade"][0]) - int(stated["predicted grade"][0])
    assert abs(opening) == np.abs(grades - answers).max()
    cases = [(truth, answer, (truth + answer) % 3) for truth, answer in np.ndindex(5, 5)]
    for truth, answer, number in cases:
        _, panels = move(gallery, "mistakes", [truth / 4, answer / 4, number / 2])
        matrix, photograph, evidence, bars = panels
        assert matrix["texts"] == counts.astype(str).ravel().tolist()
        assert matrix["tops"][-1] == pytest.approx([answer, truth - 0.5])  # the chosen cell
        cell = np.flatnonzero((grades == truth) & (answers == answer))
        if not len(cell):
            assert photograph["reading"] == "No photograph is in this cell."
            assert photograph["images"] == evidence["images"] == bars["tops"] == []
            continue
        number = min(number, len(cell) - 1)
        row = rows[cell[np.argsort(-probabilities[cell, answer], kind="stable")][number]]
        assert photograph["reading"] == f"{number + 1} of {len(cell)}: {row['file'][-26:]}"
        assert photograph["images"] + evidence["images"] == [row["photograph"], row["evidence"]]
        assert [top for _, top in bars["tops"]] == pytest.approx(row["probabilities"], abs=1e-6)


def test_the_recorded_heads_train_again(gallery):
    """With room for another processor's arithmetic, which can change a few of 150 answers."""
    training = HARDER["n"] - HARDER["n_test"]  # the test eyes are not used, so few are painted
    data = capkit.load("simulated", **HARDER | {"n": training + 5, "n_test": 5})

    eyes = heads.head_eyes(data.with_wrong_labels(0.4, "low", seed=0), "laptop", 0)
    for places in ([0, 0], [0.1, 0.4], [1, 0.5]):
        stated, (_, matrix, *_) = move(gallery, "soft_label_head", places)
        found = labels.soft_label_head_numbers(*eyes, *map(float, stated.values()))
        assert np.abs(np.int_(matrix["texts"]) - found["confusion"].ravel()).sum() <= 6
        shown = np.float64(NUMBER.findall(matrix["reading"]))
        assert shown == pytest.approx([found["cost"], found["qwk"]], abs=0.04)

    eyes = heads.head_eyes(data, "laptop", 0)
    for places in ([1, 0.2, 0.6], [0.6, 1, 1]):
        stated, (scores, weights, _) = move(gallery, "daw_head", places)
        found = curriculum.daw_head_numbers(*eyes, 0, *map(float, stated.values()))
        shown = dict(zip(found, (scores["lines"][1], *weights["lines"]), strict=True))
        for curve, points in shown.items():
            assert np.abs(np.array(points)[:, 1] - found[curve].clip(0)).mean() < 0.015


@pytest.mark.parametrize("name", NAMES)
def test_every_control_works_from_the_keyboard(name, gallery):
    explorer = gallery.locator(f"[data-explorer={name}]")
    controls = explorer.locator("input, select")
    controls.first.focus()
    for _ in range(controls.count()):
        label, seen = gallery.evaluate("document.activeElement.ariaLabel"), []
        for key in ("End", "Home", "ArrowRight"):
            gallery.keyboard.press(key)
            picture = explorer.locator("svg").first.get_attribute("aria-label")
            seen.append(re.search(f"{label} = (.+?)[,.] ", picture)[1])
        assert seen[0] != seen[1] != seen[2]
        gallery.keyboard.press("Tab")


def test_they_fit_a_phone_and_say_what_is_recorded(gallery):
    gallery.set_viewport_size({"width": 390, "height": 800})
    for name in NAMES:
        explorer = gallery.locator(f"[data-explorer={name}]")
        assert explorer.evaluate("e => e.scrollWidth <= e.clientWidth && e.clientWidth <= 390")
        recorded = (GRIDS / f"{name}.json").exists()
        assert ("simulated" in explorer.inner_text()) == recorded
        assert explorer.inner_text().startswith("Recorded results.") == recorded
    gallery.set_viewport_size({"width": 1400, "height": 1000})


@pytest.mark.parametrize(("width", "height"), [(1920, 1080), (1280, 720)])
def test_on_a_projector_each_fits_the_screen_and_its_readings_are_large(gallery, width, height):
    gallery.set_viewport_size({"width": width, "height": height})
    for name in NAMES:
        explorer = gallery.locator(f"[data-explorer={name}]")
        assert explorer.bounding_box()["height"] < height - 62, name  # under the theme's bar
        sizes = "all => all.map(each => parseFloat(getComputedStyle(each).fontSize))"
        assert min(explorer.locator(".explorer-reading").evaluate_all(sizes)) >= height / 31, name
    gallery.set_viewport_size({"width": 1400, "height": 1000})
