"""From a slider's move to the new picture, on the site: python docs/benchmarks/site_sliders.py DIR

DIR holds the pages that `make site` built. Each slider takes up to twelve values in Chromium.
A move is timed from its event until the frame that shows it has been laid out and painted: by the
clock, and by the processor time of the page's thread, which other programs disturb less.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

# It moves as a frame begins, so that no time goes on waiting for the screen.
MOVE = """(slider, place) => new Promise((done) => requestAnimationFrame(() => {
  const started = performance.now();
  slider.value = place;
  slider.dispatchEvent(new Event("input", { bubbles: true }));
  setTimeout(() => done(performance.now() - started));
}))"""

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    page.goto(Path(sys.argv[1], "explorers.html").resolve().as_uri())
    page.keyboard.press("Tab")  # which fetches every explorer
    page.wait_for_function("!document.querySelector('.explorer img')")
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy():
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    for explorer in page.locator(".explorer:has(.explorer-panels)").all():
        explorer.locator(".explorer-panels").scroll_into_view_if_needed()
        times = []
        for slider in explorer.locator("input").element_handles():
            usual, last = slider.input_value(), int(slider.get_attribute("max"))
            for place in [*np.unique(np.linspace(0, last, 12).round()), usual]:
                before = busy()
                times.append((slider.evaluate(MOVE, int(place)), busy() - before))
        median, slowest = np.median(times, axis=0), np.max(times, axis=0)
        print(
            f"{explorer.get_attribute('data-explorer'):16} {len(times):2} moves.  "
            f"Clock: median {median[0]:3.0f} ms, slowest {slowest[0]:3.0f}.  "
            f"Processor: median {median[1]:3.0f} ms, slowest {slowest[1]:3.0f}."
        )
