"""`capkit lab` on loopback, driven in Chromium as a reader would."""

import io
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from base64 import b64decode

import nbformat
import numpy as np
import pytest
import torch
from PIL import Image
from playwright.sync_api import expect

import capkit
from capkit.explorers.widgets import WAITING

pytestmark = pytest.mark.browser
PATIENCE = 240_000  # ms


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def server(folder):
    """One JupyterLab for all the tests. Gives a function from a notebook's name to its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], uuid.uuid4().hex
    settings = folder / "settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')  # so that cells off screen are in the page
    homes = ("JUPYTERLAB_WORKSPACES_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR")
    env = os.environ | {name: str(folder / name) for name in homes}
    env |= {"JUPYTERLAB_SETTINGS_DIR": str(folder / "settings"), "JUPYTER_TOKEN": token}
    options = ["--no-browser", "--ip=127.0.0.1", f"--port={port}", "--LabApp.news_url=None"]
    options += ["--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    process = subprocess.Popen(
        [sys.executable, "-m", "capkit", "lab", folder / "lessons", *options], env=env
    )

    try:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(600):
            try:
                direct.open(f"http://127.0.0.1:{port}/api").close()
                break
            except OSError:
                assert process.poll() is None, "JupyterLab did not start"
                time.sleep(0.2)
        yield lambda name: f"http://127.0.0.1:{port}/lab/tree/{name}?token={token}&reset"
    finally:
        process.terminate()
        process.wait(60)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.set_default_timeout(PATIENCE)
    yield page
    page.close()


def command(page, menu, name):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.locator(f'.lm-Menu [data-command="{name}"]').click()


@pytest.fixture
def run_cells(server, folder, page):
    """Opens a new notebook of these cells, and runs them all. Gives its file."""

    def run(*cells):
        file = folder / "lessons" / f"{uuid.uuid4().hex}.ipynb"
        notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, file)
        expect.set_options(timeout=PATIENCE / 4)
        page.goto(server(file.name))
        page.get_by_text("| Idle").wait_for()
        command(page, "Run", "runmenu:run-all")
        return file

    return run


END = 'print("The", "end.")'
CURVES = """from capkit.course import begin
from huggingface_hub.utils import tqdm
import pandas
begin("simulated", "smoke", 0)
for _ in tqdm(range(3)): pass
history = pandas.DataFrame({"epoch": [0, 1], "loss": [2, 1], "seconds": 1})
explorers.live_curves({"loss": ["loss"]})(history)"""
# An explorer whose redraw, like the cell after it, lasts until the test makes a file.
HELD = """import os, time
from capkit import explorers
from capkit.explorers.explorer import Explorer, Scene, slider
from capkit.plots.style import panels

def wait_for(file):
    while not os.path.exists(file):
        time.sleep(0.05)

scene = Scene(panels(2)[0], lambda x: x and wait_for("drawn"), slow=True)
Explorer(scene, x=slider("x", 0, 0, 1))"""


def test_a_slider_waits_for_cells_moves_its_picture_and_is_kept_on_reopening(
    run_cells, server, page
):
    file = run_cells(HELD, 'wait_for("run")', CURVES, END)
    live, still = page.locator("[class*=capkit-live]"), page.locator("img[alt*=' = ']")
    notes = page.get_by_text("To get its sliders").locator("visible=true")
    style = "getComputedStyle(document.querySelector('[class*=capkit-live]{}'), '::{}')".format
    waiting, stale = style("", "after"), style(" > *", "before")

    live.locator(".noUi-handle").press("ArrowRight")
    page.wait_for_function(f"{waiting}.content.includes({WAITING!r}) && {waiting}.opacity == 1")
    before = live.locator(".widget-image").get_attribute("src")
    file.with_name("run").touch()
    page.get_by_text("The end.").wait_for()
    page.wait_for_function(f"{waiting}.content == 'none' && {stale}.content.includes('Out of')")
    file.with_name("drawn").touch()
    expect(still).to_have_attribute("alt", "x = 0.1")  # the move was not lost
    page.wait_for_function(f"{stale}.content == 'none'")
    expect(live.locator(".widget-image")).not_to_have_attribute("src", before)
    expect(still).to_be_hidden()
    assert page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count() == 0

    save(page)
    restart(page)
    expect(notes).to_have_count(1)  # a dead slider gives way at once
    page.goto(server(file.name))
    page.get_by_text("| Idle").wait_for()
    widget = page.locator(".jp-OutputArea-child:has(+ * [class^=capkit-still]) > :last-child")
    expect(widget).to_have_count(1)
    expect(widget).not_to_contain_text("Loading widget")
    expect(widget).to_be_hidden()
    expect(page.get_by_alt_text("x = 0.1")).to_be_visible()
    expect(page.locator(".jp-OutputArea").nth(2).locator("img")).to_be_visible()  # the curves


def restart(page):
    command(page, "Kernel", "kernelmenu:restart")
    with page.expect_response(re.compile("/restart")):
        page.locator(".jp-Dialog .jp-mod-accept").click()


def save(page):
    with page.expect_response(lambda r: r.request.method == "PUT" and ".ipynb" in r.url):
        command(page, "File", "docmanager:save")


ATLAS = """import capkit
run = capkit.open_run({folder!r})
capkit.explorers.atlas({{"<img src=x> one": run, "two": run}})"""
PLAYGROUND = 'capkit.explorers.playground(capkit.load("simulated", n=60), preset="smoke")'


def test_the_atlas_and_the_playground_answer_from_the_kernel(run_cells, page, quick, tmp_path):
    run, errors = quick("cap-wae", size=64, out=tmp_path / "run"), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda said: said.type == "error" and errors.append(said.text))
    file = run_cells(ATLAS.format(folder=str(run.folder)), PLAYGROUND, END)
    page.get_by_text("The end.").wait_for()
    use_the_atlas(page, run)
    use_the_playground(page)

    save(page)
    assert "image/jpeg" not in file.read_text(encoding="utf-8")
    restart(page)
    for still in page.locator("[class^=capkit-still] img").all():
        expect(still).to_be_visible()
    expect(page.locator(".capkit").locator("visible=true")).to_have_count(0)
    assert not errors


def use_the_atlas(page, run):
    atlas, still = page.locator(".atlas"), page.locator("[class^=capkit-still] img").first
    frame, answer = atlas.locator(".atlas-frame").first, atlas.locator(".atlas-answer").first
    assert atlas.locator(".atlas-title").first.inner_text() == "<img src=x> one"
    for key in ("ArrowRight", "ArrowLeft", "PageDown"):
        frame.press(key)
        name = atlas.locator(".atlas-heading strong").inner_text()
        (path,) = [path for path in run.table["path"] if path.endswith(name)]
        chances = np.float64(answer.locator(".atlas-chance").all_inner_texts())
        expected = run.predict([path]).filter(regex=r"^dr_p\d").iloc[0]
        np.testing.assert_allclose(chances, expected, atol=0.0051)

        sigma = run.method.sigma(run.outputs([path]))[0]
        widths = re.findall(r"σ. ([\d.]+)", answer.locator(".atlas-widths").inner_text())
        np.testing.assert_allclose(np.float64(widths), sigma, atol=0.0051)
        grade = torch.tensor(run.table.set_index("path").loc[path, "dr"])
        marks = answer.locator("b").evaluate_all("all => all.map(b => parseFloat(b.style.left))")
        np.testing.assert_allclose(marks, 100 * capkit.soft_labels(grade, *sigma, 5), atol=0.1)

        photograph, rebuilt = atlas.locator(".atlas-photograph img"), answer.locator("img")
        for picture, source in ((photograph, run.pixels), (rebuilt, run.reconstruct)):
            encoded = b64decode(picture.get_attribute("src").partition(",")[2])
            pixels = np.asarray(Image.open(io.BytesIO(encoded)), float)
            errors = np.abs(source(run.table["path"]) - pixels).mean((1, 2, 3))
            assert errors[run.table["path"] == path] < 2  # JPEG changes it a little
            assert picture is rebuilt or run.table["path"].iloc[errors.argmin()] == path

    atlas.get_by_label("Draws from the prior").check()
    atlas.get_by_label("Colour").select_option("lean")
    atlas.get_by_role("radio", name="t-SNE").check()
    expect(still).to_have_attribute("alt", "view = tsne, colour = lean, prior = True")
    expect(atlas.locator(".atlas-caption")).to_have_text(["t-SNE"] * 2)


def use_the_playground(page):
    playground, still = page.locator(".playground"), page.locator("[class^=capkit-still] img").last
    play, step, reset = playground.locator("button").all()

    def readings():
        expect(playground).not_to_have_attribute("aria-busy", "true")
        cells = playground.locator("[role=cell]").all_inner_texts()
        return cells[1::3], cells[2::3]

    settled, _ = readings()
    reset.click()
    step.click()
    paused, _ = readings()
    playground.get_by_role("radio", name="KL").check()
    now, before = readings()
    assert now[0] == "1" and now != before == paused and play.inner_text() == "Play"
    expect(still).to_have_attribute("alt", re.compile("^prior = kl"))

    playground.get_by_role("radio", name="AGGD").check()
    play.click()
    playground.get_by_role("checkbox", name="MAOC").uncheck()  # in mid-run
    now, before = readings()
    assert now != before == settled
    expect(still).to_have_attribute("alt", re.compile("^prior = aggd.*maoc = False"))
