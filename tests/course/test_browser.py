"""`capkit lab` on loopback, driven in Chromium as a reader would."""

import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
import uuid

import nbformat
import pytest
from playwright.sync_api import expect

from capkit.course.lessons import find_lesson
from capkit.explorers.explorer import WAITING

pytestmark = pytest.mark.browser
PATIENCE = 240_000  # ms


@pytest.fixture
def lab(tmp_path):
    """Gives the address of a lesson, set to the smoke preset, with more cells at its end.

    With `alone`, the lesson's own cells are left out.
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], uuid.uuid4().hex
    settings = tmp_path / "settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')  # so that cells off screen are in the page
    homes = ("JUPYTERLAB_WORKSPACES_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR")
    env = os.environ | {name: str(tmp_path / name) for name in homes}
    env |= {"JUPYTERLAB_SETTINGS_DIR": str(tmp_path / "settings"), "JUPYTER_TOKEN": token}
    options = ["--no-browser", "--ip=127.0.0.1", f"--port={port}", "--LabApp.news_url=None"]
    options += ["--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen(
        [sys.executable, "-m", "capkit", "lab", tmp_path / "lessons", *options], env=env
    )

    def address(number, *more, alone=False):
        lesson = tmp_path / "lessons" / find_lesson(number).name
        text = lesson.read_text(encoding="utf-8")
        notebook = nbformat.reads(text.replace(r"PRESET = \"laptop", r"PRESET = \"smoke"), 4)
        own = [] if alone else notebook.cells
        notebook.cells = own + [nbformat.v4.new_code_cell(cell) for cell in more]
        nbformat.write(notebook, lesson)
        return f"http://127.0.0.1:{port}/lab/tree/{lesson.name}?token={token}"

    try:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for _ in range(600):
            try:
                direct.open(f"http://127.0.0.1:{port}/api").close()
                break
            except OSError:
                assert server.poll() is None, "JupyterLab did not start"
                time.sleep(0.2)
        yield address
    finally:
        server.terminate()
        server.wait(60)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.set_default_timeout(PATIENCE)
    yield page
    page.close()


DOWNLOAD = "from huggingface_hub.utils import tqdm\nfor _ in tqdm(range(3)): pass"
CURVES = """import capkit, pandas
history = pandas.DataFrame({"epoch": [0, 1], "loss": [2, 1], "seconds": 1})
capkit.explorers.live_curves({"loss": ["loss"]})(history)
print("The", "end.")"""


def command(page, menu, name):
    page.get_by_role("menuitem", name=menu, exact=True).click()
    page.locator(f'.lm-Menu [data-command="{name}"]').click()


def test_sliders_move_the_picture_and_a_reopened_lesson_keeps_it(lab, page, tmp_path):
    expect.set_options(timeout=PATIENCE)
    address = lab("03", DOWNLOAD, CURVES)
    page.goto(address)
    page.get_by_text("| Idle").wait_for()
    command(page, "Run", "runmenu:run-all")
    page.get_by_text("The end.").wait_for()
    assert page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count() == 0
    explorers = page.locator(".jp-OutputArea:has([class^=capkit-still])").all()
    notes = page.get_by_text("To get its sliders").locator("visible=true")
    assert len(explorers) >= 2
    expect(notes).to_have_count(0)

    stated = []
    for explorer in explorers:
        live, still = explorer.locator(".widget-image"), explorer.locator("img[alt*=' = ']")
        before, values = live.screenshot(), still.get_attribute("alt")
        explorer.locator(".noUi-handle").first.press("ArrowRight")
        expect(still).not_to_have_attribute("alt", values)
        expect(still).to_be_hidden()
        assert live.screenshot() != before
        stated.append(still.get_attribute("alt"))

    with page.expect_response(lambda r: r.request.method == "PUT" and ".ipynb" in r.url):
        command(page, "File", "docmanager:save")
    command(page, "Kernel", "kernelmenu:restart")
    with page.expect_response(re.compile("/restart")):
        page.locator(".jp-Dialog .jp-mod-accept").click()
    expect(notes).to_have_count(len(explorers))  # dead sliders give way at once
    page.goto(address)
    page.get_by_text("| Idle").wait_for()

    widgets = page.locator(".jp-OutputArea-child:has(+ * [class^=capkit-still]) > :last-child")
    expect(widgets).to_have_count(len(explorers))
    expect(widgets.filter(has_text="Loading widget")).to_have_count(0)
    expect(widgets.locator("visible=true")).to_have_count(0)
    expect(notes).to_have_count(len(explorers))
    for explorer, values in zip(explorers, stated, strict=True):
        expect(explorer.get_by_alt_text(values)).to_be_visible()
    expect(page.locator(".jp-OutputArea").last.locator("img")).to_be_visible()  # the curves
    explorers[-1].scroll_into_view_if_needed()
    page.screenshot(path=tmp_path / "reopened.png")


PLAYGROUND = """import capkit.explorers.training
capkit.explorers.training.STEPS_A_FRAME = 2  # so that a click surely comes before the end
capkit.explorers.playground(capkit.load("simulated", n=60), preset="smoke")"""


def test_the_playground_trains_between_cells_and_obeys_its_buttons(lab, page, tmp_path):
    expect.set_options(timeout=PATIENCE)
    page.goto(lab("02", PLAYGROUND, alone=True))
    page.get_by_text("| Idle").wait_for()
    command(page, "Run", "runmenu:run-all")
    live, still = page.locator("[class*=capkit-live]"), page.locator("[class^=capkit-still] img")
    play, pause = (live.get_by_role("button", name=name) for name in ("Play", "Pause"))

    live.get_by_role("button", name="KL").click()
    pause.click()
    expect(still).to_have_attribute("alt", re.compile("^KL"))
    paused = still.get_attribute("src")
    live.get_by_role("button", name="Step").click()
    expect(still).not_to_have_attribute("src", paused)

    play.click()
    pause.wait_for()
    live.get_by_label("MAOC").uncheck()  # in mid-run
    expect(still).to_have_attribute("alt", re.compile("^KL.*regression$"))
    play.wait_for()
    page.screenshot(path=tmp_path / "playground.png")


# An explorer whose redraw, like the cell after it, lasts until the test makes a file.
HELD = """import os, time
from capkit.explorers.explorer import Explorer, Scene, slider
from capkit.plots.style import panels

def wait_for(file):
    while not os.path.exists(file):
        time.sleep(0.05)

figure, _ = panels(2)
Explorer(Scene(figure, lambda x: x and wait_for("drawn")), x=slider("x", 0, 0, 1))"""


def test_an_explorer_says_that_it_waits_for_cells_but_not_for_itself(lab, page, tmp_path):
    expect.set_options(timeout=PATIENCE)
    page.goto(lab("03", HELD, 'wait_for("run")', 'print("The", "end.")', alone=True))
    page.get_by_text("| Idle").wait_for()
    command(page, "Run", "runmenu:run-all")
    live, still = page.locator("[class*=capkit-live]"), page.locator("img[alt*=' = ']")
    banner = "getComputedStyle(document.querySelector('[class*=capkit-live]'), '::after')"

    live.locator(".noUi-handle").press("ArrowRight")
    page.wait_for_function(f"{banner}.content.includes({WAITING!r}) && {banner}.opacity == 1")
    page.screenshot(path=tmp_path / "waiting.png")

    (tmp_path / "lessons/run").touch()
    page.get_by_text("The end.").wait_for()
    page.wait_for_function(f"{banner}.content == 'none'")
    indicator = page.locator(".jp-Notebook-ExecutionIndicator")
    expect(indicator).to_have_attribute("data-status", "busy")  # with the redraw
    assert page.evaluate(f"{banner}.content") == "none"

    (tmp_path / "lessons/drawn").touch()
    expect(still).to_have_attribute("alt", "x = 0.1")  # the move was not lost
