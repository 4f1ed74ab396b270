"""The lessons' explorers as they run on the site, with no kernel.

`explorers.js` finds their places in a page, `panels.js` makes controls and panels, and the other
scripts hold the scenes, under the file names that they have in `capkit.explorers`.
"""

import json
import shutil
from pathlib import Path

HERE = Path(__file__).resolve().parent
NAMES = {
    "playground": "The playground: CAP-WAE on a plane",
    "aggd": "The AGGD prior",
    "mmd": "MMD between two clouds",
    "soft_labels": "A soft label and its two widths",
    "soft_label_head": "A head trained on soft labels",
    "daw": "DAW's weight, loss and pull",
    "schedule": "The schedule of γ",
    "daw_head": "A head trained with DAW on wrong labels",
    "maoc": "MAOC on a plane",
    "mistakes": "A grader's mistakes",
    "screening": "Screening 1,000 people",
}
LIBRARIES = [
    "d3/dist/d3.min.js",
    "@observablehq/plot/dist/plot.umd.min.js",
    "jstat/dist/jstat.min.js",  # for the AGGD's gamma functions
]
SCRIPT = """document.currentScript.fill = (element) => {{
"use strict";
{code}
{mount}(element, {data});
}};
"""


def write_assets(folder: Path) -> None:
    """Put explorers.js and explorers.css in `folder`, with a script and its data for each name."""
    import capkit.explorers  # slow, as it imports torch

    from .data import data_of

    folder.mkdir(parents=True, exist_ok=True)
    for file in ("explorers.js", "explorers.css"):
        shutil.copy(HERE / file, folder)
    for name in NAMES:
        module = getattr(capkit.explorers, name).__module__.rpartition(".")[2]
        files, mount = ["panels", module], "mount"
        if name == "playground":  # it has a network, and a layout of its own
            files, mount = [*files, "plane"], "mountPlayground"
        code = "\n".join((HERE / f"{file}.js").read_text("utf-8") for file in files)
        data = json.dumps(data_of(name), separators=(",", ":"), allow_nan=False)
        script = SCRIPT.format(code=code, mount=mount, data=data)
        (folder / f"{name}.js").write_text(script, "utf-8")
