"""The lessons' explorers as they run on the site, with no kernel.

`explorers.js` finds their places in a page, `panels.js` makes controls and panels, and the other
scripts hold the scenes, under the file names that they have in `capkit.explorers`.
The atlas and the playground are drawn by the same scripts as in Jupyter.
"""

import json
import shutil
from pathlib import Path

HERE = Path(__file__).resolve().parent
NAMES = {
    "playground": "The playground: a small CAP-WAE",
    "atlas": "The atlas: inside trained models",
    "aggd": "The AGGD prior",
    "mmd": "MMD between two clouds",
    "soft_labels": "A soft label and its two widths",
    "soft_label_head": "A head trained on soft labels",
    "daw": "DAW's weight, loss and pull",
    "schedule": "The schedule of γ",
    "daw_head": "A head trained with DAW on wrong labels",
    "maoc": "MAOC on a plane",
    "mistakes": "A model's mistakes",
    "screening": "Screening 1,000 people",
}
LIBRARIES = [
    "d3/dist/d3.min.js",
    "@observablehq/plot/dist/plot.umd.min.js",
    "jstat/dist/jstat.min.js",  # for the AGGD's gamma functions
]
SCRIPT = """document.currentScript.fill = (element, here) => {{
"use strict";
{code}
mount(element, {data});
}};
"""


def write_assets(folder: Path) -> None:
    """Put explorers.js and explorers.css in `folder`, with a script and its data for each name."""
    import capkit.explorers  # slow, as it imports torch
    from capkit.explorers.widgets import BROWSER, as_json, read

    from . import ablation
    from .data import data_of

    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "explorers.js", folder)
    styles = (HERE / "explorers.css").read_text("utf-8") + read("style.css")
    (folder / "explorers.css").write_text(styles, "utf-8")
    shared = BROWSER / "common.js"
    beneath = {
        "atlas": [shared, BROWSER / "atlas.js"],
        "playground": [shared, BROWSER / "playground.js", HERE / "plane.js"],
    }
    for name in NAMES:
        module = getattr(capkit.explorers, name).__module__.rpartition(".")[2]
        files = [*beneath.get(name, [HERE / "panels.js"]), HERE / f"{module}.js"]
        code = "\n".join(file.read_text("utf-8") for file in files)
        if name == "atlas":
            data = as_json(ablation.atlas(folder / "eyes"))
        else:
            data = json.dumps(data_of(name), separators=(",", ":"), allow_nan=False)
        (folder / f"{name}.js").write_text(SCRIPT.format(code=code, data=data), "utf-8")
