"""Real retinas in place of simulated ones, for a site that is built where IDRiD is present.

A code cell tagged "eyes" is run again, on IDRiD. It may use `data`, and its lesson's parameters
and imports. Only the site gets the new picture.
"""

import ast
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from cells import parsed, tags
from nbclient import NotebookClient
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook, new_output

import capkit
from capkit.data.readers.published import PUBLISHED
from capkit.utils.storage import data_home

IDRID = PUBLISHED["idrid"]
SOURCE = f"""<a href="https://doi.org/10.21227/H25W98">IDRiD</a> ({IDRID.credit}), under
<a href="https://creativecommons.org/licenses/by/4.0/">CC BY 4.0</a>"""
CREDIT = f"""<p class="aside credit">Real retinas from {SOURCE}, cropped and reduced. Any outlines
are capkit's. Select the picture to enlarge it.</p>"""
# What a stored run prints of its data, and what is true of its page on a site with real retinas.
ABSENT = re.compile(r"IDRiD is not in .*\n")
NONE_REAL, SOME_REAL = "No real eye is shown.", "Pictures credited to IDRiD are real."
DPI = 144  # half as many pixels again as in the notebook, for a reader who enlarges a picture


def has_idrid() -> bool:
    return bool(IDRID.find(data_home() / "idrid"))


def idrid_rows(eyes: list[str]) -> pd.DataFrame:
    """The rows of IDRiD's training split with these names. Its test split repeats the names."""
    table = capkit.load("idrid").table.query("split == 'train'")
    return table.set_index(table["path"].map(lambda path: Path(path).stem)).loc[eyes]


def show_real(lessons: dict[str, NotebookNode]) -> None:
    """Replace the outputs of the lessons' tagged cells. Without IDRiD, nothing changes."""
    if not has_idrid():
        return
    script, pairs = [], []  # one kernel for all, since starting it is most of the work
    for name, lesson in lessons.items():
        for place, cell in enumerate(lesson.cells):
            for output in cell.get("outputs", []):
                if "text" in output:
                    output.text = ABSENT.sub("", output.text).replace(NONE_REAL, SOME_REAL)
            if "eyes" in tags(cell):
                again = new_code_cell(cell.source)
                script += [new_code_cell(_setting(lesson.cells[:place])), again]
                pairs.append((name, cell, again))
    if not script:
        return
    client = NotebookClient(new_notebook(cells=script), kernel_name="python3", allow_errors=True)
    env = {"CAPKIT_DATA": str(data_home().resolve()), "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    with TemporaryDirectory() as scratch:  # or a cell might leave a photograph in the repository
        client.execute(cwd=scratch, env=os.environ | env)

    for (name, cell, again), setting in zip(pairs, script[::2], strict=True):
        outputs = [*setting.outputs, *again.outputs]
        errors = [f"{each.ename}: {each.evalue}" for each in outputs if "ename" in each]
        kinds = (kind for each in again.outputs for kind in each.get("data", ()))
        if errors or not any(kind.startswith("image/") for kind in kinds):
            fault = errors[0] if errors else "It drew no picture."
            raise ValueError(
                f'A cell of {name} is tagged "eyes", and fails on IDRiD with only `data`, the '
                f"parameters and the imports. {fault}\n{cell.source}"
            )
        cell.outputs = [each for each in again.outputs if "data" in each]  # no progress bar
        cell.outputs.append(new_output("display_data", {"text/html": CREDIT}))


def _setting(above: list[NotebookNode]) -> str:
    """Code that leaves only the parameters and imports of the cells above, and `data`."""
    lines = ["%reset -f"]
    for cell in above:
        if "parameters" in tags(cell):
            lines.append(cell.source)
        elif cell.cell_type == "code" and "install" not in tags(cell):
            body = parsed(cell.source).body
            lines += [ast.unparse(s) for s in body if isinstance(s, ast.Import | ast.ImportFrom)]
    lines += ["import matplotlib", f"matplotlib.rcParams['savefig.dpi'] = {DPI}"]
    return "\n".join([*lines, "import capkit", 'DATA = "idrid"', "data = capkit.load(DATA)"])
