"""How quickly the atlas and the playground answer: python docs/benchmarks/atlas.py [DATA]

DATA is "idrid" unless it is given. This trains a frozen run, opens JupyterLab on loopback in
Chromium, and times everything by the clock, so the machine should be otherwise idle.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import numpy as np
from playwright.sync_api import Error, Page, sync_playwright

import capkit

CELLS = [
    "import capkit, torch\ncapkit.explorers.atlas(capkit.open_run('run'))",
    "grades = torch.arange(5000) % 5\n"
    "inputs = torch.randn(5000, 20) + grades[:, None]\n"
    "model = capkit.CapWae(torch.nn.Linear(20, 16), num_grades=5, input_shape=(20,))\n"
    "capkit.explorers.atlas(model, inputs, grades)",
    "capkit.explorers.playground()",
    "print('The', 'end.')",
]
# Points at places all over a map. Each time runs until the frame with the eye's card is painted.
POINT = """async (atlas, count) => {
  const frame = atlas.querySelector(".atlas-frame"), card = atlas.querySelector(".atlas-card");
  const { left, top, width } = frame.getBoundingClientRect(), times = [];
  const waits = () => card.querySelector("figure:not([hidden])")?.textContent === "Loading…";
  for (let k = 0; k < 1000 && times.length < count; k++) {
    const before = card.dataset.eye, started = performance.now();
    const [x, y] = [0.7549, 0.5698].map((step) => width * ((k * step) % 1));
    frame.dispatchEvent(new PointerEvent("pointermove", { clientX: left + x, clientY: top + y }));
    if (["", before].includes(card.dataset.eye)) continue;
    do await new Promise(requestAnimationFrame); while (waits());
    await new Promise((done) => setTimeout(done));
    times.push(performance.now() - started);
    await new Promise((done) => setTimeout(done, 100));
  }
  frame.dispatchEvent(new PointerEvent("pointerleave"));
  return times;
}"""


@contextmanager
def lab(folder: Path) -> Iterator[Page]:
    """A notebook of `CELLS`, which have all run."""
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, CELLS)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "a.ipynb")
    settings = folder / "settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    settings.parent.mkdir(parents=True)
    settings.write_text('{"windowingMode": "none"}')
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], uuid.uuid4().hex
    homes = ("JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR", "JUPYTER_RUNTIME_DIR")
    env = os.environ | dict.fromkeys(homes, str(folder / "settings")) | {"JUPYTER_TOKEN": token}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    options += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", *options]
    server = subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL)
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1400, "height": 1000})
            page.set_default_timeout(240_000)
            while server.poll() is None:
                try:
                    page.goto(f"http://127.0.0.1:{port}/lab/tree/a.ipynb?token={token}")
                    break
                except Error:  # it is still starting
                    time.sleep(0.5)
            page.get_by_text("| Idle").wait_for()
            page.get_by_role("menuitem", name="Run", exact=True).click()
            page.locator('.lm-Menu [data-command="runmenu:run-all"]').click()
            page.get_by_text("The end.").wait_for()
            yield page
    finally:
        server.terminate()
        server.wait(60)


def report(what: str, times: list[float]) -> None:
    print(f"Pointing, {what}: median {np.median(times):.0f} ms, slowest {max(times):.0f} ms")


def main(folder: Path, data: str) -> None:
    run = capkit.train("cap-wae", data, frozen=True, out=folder / "run", progress=False)
    for view in ("pca", "tsne"):
        started = time.perf_counter()
        capkit.explorers.atlas(run, view=view).still()
        print(f"{len(run.table)} images open with {view} in {time.perf_counter() - started:.1f} s")

    with lab(folder) as page:
        for atlas, what in zip(page.locator(".atlas").all(), (data, "5,000 rows"), strict=True):
            atlas.scroll_into_view_if_needed()
            report(f"{what}, at once", atlas.evaluate(POINT, 10))
            started = time.perf_counter()
            atlas.locator(".atlas-card:not([data-loading=true])").wait_for()
            print(f"Any photographs have all arrived {time.perf_counter() - started:.0f} s later")
            report(f"{what}, after that", atlas.evaluate(POINT, 60))

        playground = page.locator(".playground")
        playground.scroll_into_view_if_needed()
        started = time.perf_counter()
        playground.get_by_role("radio", name="Gaussian MMD").check()
        page.wait_for_selector(".playground[aria-busy=false]")
        print(f"The playground settles in {time.perf_counter() - started:.1f} s")

        with page.expect_response(lambda r: r.request.method == "PUT" and ".ipynb" in r.url):
            page.keyboard.press("Control+s")
    cells = nbformat.read(folder / "a.ipynb", 4).cells
    print(f"The atlas of 5,000 rows is saved in {len(json.dumps(cells[1])) / 1e6:.2f} MB")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1] if sys.argv[1:] else "idrid")
