"""`capkit lab` on loopback, driven in Chromium as a reader would."""

import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright

from capkit.course.lessons import find_lesson

pytestmark = pytest.mark.browser
PATIENCE = 240_000  # ms


@pytest.fixture
def lab(tmp_path):
    """Gives the address of a lesson, set to the smoke preset."""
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

    def address(number):
        lesson = tmp_path / "lessons" / find_lesson(number).name
        text = lesson.read_text(encoding="utf-8")
        lesson.write_text(
            text.replace(r"PRESET = \"laptop\"", r"PRESET = \"smoke\""), encoding="utf-8"
        )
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
def page():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, "Install Chromium, or name it in $CHROMIUM."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found)
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(PATIENCE)
        yield page
        browser.close()


@pytest.mark.parametrize(
    ("number", "sliders"),
    [("03", [(0, "σℓ"), (0, "σr"), (1, "σℓ"), (1, "σr")]), ("04", [(0, "γ")])],
)
def test_moving_a_slider_changes_the_one_picture(lab, page, number, sliders, tmp_path):
    page.goto(lab(number))
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()
    explorers = page.locator(".jp-OutputArea-output:has(.widget-image)")
    expect(explorers).to_have_count(2, timeout=PATIENCE)
    last_prompt = page.locator(".jp-CodeCell .jp-InputPrompt").last
    expect(last_prompt).to_contain_text("]:")
    expect(last_prompt).not_to_contain_text("*", timeout=PATIENCE)
    assert page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count() == 0

    for which, label in sliders:
        explorer = explorers.nth(which)
        picture = explorer.locator("img")
        handle = explorer.locator(".widget-slider", has_text=label).locator(".noUi-handle")
        handle.hover()
        before, source = picture.screenshot(), picture.get_attribute("src")
        box = handle.bounding_box()
        page.mouse.move(box["x"] + 5, box["y"] + 5)
        page.mouse.down()
        page.mouse.move(box["x"] + (45 if label == "σℓ" else -35), box["y"] + 5, steps=4)
        page.mouse.up()
        expect(picture).not_to_have_attribute("src", source, timeout=PATIENCE)
        expect(picture).to_have_js_property("complete", True)
        assert picture.count() == 1 and picture.screenshot() != before
    page.screenshot(path=tmp_path / "lesson.png")
