"""Record what the site's explorers cannot compute in a page: python record.py [NAME ...]

The names are playground, soft_label_head, daw_head, mistakes and screening. Each lesson is run on
simulated eyes down to its explorer, and the function of that name here is called in its place.
"""

import io
import json
import sys
from base64 import b64encode
from collections.abc import Callable
from contextlib import chdir
from itertools import dropwhile, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
import nbformat
import numpy as np
from PIL import Image

from capkit import Dataset, Run
from capkit.clinic.screening import Screening
from capkit.explorers.clinic import signs
from capkit.explorers.curriculum import MAP_GAMMAS, MAP_SHARES, daw_head_numbers
from capkit.explorers.heads import head_eyes
from capkit.explorers.labels import soft_label_head_numbers
from capkit.explorers.plane import eyes_of
from capkit.plots.runs import draw_evidence, draw_lesions
from capkit.plots.style import blank_figure

HERE = Path(__file__).resolve().parent
WIDTHS = [tenths / 10 for tenths in range(2, 31)]
GAMMAS = sorted({*MAP_GAMMAS, 0.15})  # the map's, and the end of the paper's schedule
PHOTOGRAPHS_A_CELL, THUMBNAIL = 3, 256


def playground(data: Dataset, *, preset: str, seed: int, **_: Any) -> dict[str, Any]:
    """Only its eyes: the page trains on them itself."""
    eyes = eyes_of(data, preset, seed)
    inputs, grades = eyes.inputs.double().round(decimals=2).tolist(), eyes.grades.tolist()
    return {"seed": seed, "names": list(eyes.names), "grades": grades, "inputs": inputs}


def soft_label_head(data: Dataset, *, preset: str, seed: int) -> dict[str, Any]:
    eyes, rows = head_eyes(data, preset, seed), []
    for left, right in product(WIDTHS, WIDTHS):
        found = soft_label_head_numbers(*eyes, left, right)
        scores = {"cost": round(found["cost"], 5), "qwk": round(found["qwk"], 5)}
        counts = found["confusion"].tolist()
        rows.append({"sigma_left": left, "sigma_right": right, **scores, "confusion": counts})
    return {"rows": rows}


def daw_head(data: Dataset, *, preset: str, seed: int) -> dict[str, Any]:
    def shortened(curve: np.ndarray) -> list[float]:
        """Three places are enough for a line, but the last value is also written out."""
        if np.isnan(curve).all():
            return []
        return [*curve[:-1].astype(float).round(3), round(float(curve[-1]), 5)]

    eyes, rows = head_eyes(data, preset, seed), []
    for start, end, wrong in product(GAMMAS, GAMMAS, MAP_SHARES):
        found = daw_head_numbers(*eyes, seed, start, end, wrong)
        curves = {name: shortened(curve) for name, curve in found.items()}
        rows.append({"start": start, "end": end, "wrong": wrong, "curves": curves})
    return {"rows": rows}


def mistakes(run: Run, split: str) -> dict[str, Any]:
    """Every answer, and the pictures of the most confident few in each cell of the matrix."""
    grades, probabilities = run.graded(split)
    paths = run.predictions.loc[run.predictions["split"] == split, "path"].tolist()
    answers, finds_lesions = probabilities.argmax(1), run.config["settings"]["pooling"] == "lesions"
    rows = [
        {"file": Path(path).name, "truth": int(grade), "probabilities": chances.round(6).tolist()}
        for path, grade, chances in zip(paths, grades, probabilities.astype(float), strict=True)
    ]
    for truth, answer in set(zip(grades, answers, strict=True)):
        cell = np.flatnonzero((grades == truth) & (answers == answer))
        ranked = cell[np.argsort(-probabilities[cell, answer], kind="stable")]
        for row in ranked[:PHOTOGRAPHS_A_CELL]:
            pixels = run.pixels([paths[row]])[0]
            figure = blank_figure(5, 5)
            axis = figure.add_axes((0, 0, 1, 1), frame_on=False, xticks=[], yticks=[])
            if finds_lesions:
                draw_lesions(axis, pixels, run.lesions([paths[row]])[0])
            else:
                draw_evidence(axis, pixels, signs(run, split, row, "dr"))
            figure.set_layout_engine("none")
            figure.canvas.draw()
            seen = np.asarray(figure.canvas.buffer_rgba())
            rows[row] |= {"photograph": thumbnail(pixels), "evidence": thumbnail(seen)}
    names = next(iter(run.grade_names.values()))
    about = {"split": split, "names": list(names), "finds_lesions": finds_lesions}
    return about | {"photographs_a_cell": PHOTOGRAPHS_A_CELL, "rows": rows}


def thumbnail(pixels: np.ndarray) -> str:
    file, size = io.BytesIO(), (THUMBNAIL, THUMBNAIL)
    picture = Image.fromarray(pixels).convert("RGB").resize(size, Image.Resampling.LANCZOS)
    picture.save(file, "webp", quality=80)
    return f"data:image/webp;base64,{b64encode(file.getvalue()).decode()}"


def screening(found: Screening) -> dict[str, Any]:
    chosen = {name: getattr(found, name) for name in ("grade", "by", "threshold", "prevalence")}
    return chosen | {"rows": found.cases.to_dict("records")}


def in_its_lesson(recorder: Callable[..., dict[str, Any]]) -> dict[str, Any]:
    """Call `recorder` with the arguments that a lesson gives to the explorer of the same name."""
    name = recorder.__name__
    call = f"explorers.{name}("
    lesson = min(
        p for p in HERE.parents[2].glob("notebooks/*.ipynb") if call in p.read_text("utf-8")
    )
    cells = [cell for cell in nbformat.read(lesson, 4).cells if cell.cell_type == "code"]
    variables: dict[str, Any] = {}
    with TemporaryDirectory() as folder, chdir(folder):
        # What comes before the parameters only installs capkit.
        for cell in dropwhile(
            lambda cell: "parameters" not in cell.metadata.get("tags", ()), cells
        ):
            before, found, arguments = cell.source.partition(call)
            exec(before, variables)
            if found:
                return eval(f"recorder({arguments}", variables | {"recorder": recorder})
            variables["DATA"] = "simulated"  # no real photograph may reach the site
    raise ValueError(f"No code cell of {lesson.name} calls {call}…).")


if __name__ == "__main__":
    matplotlib.use("agg")
    functions = (playground, soft_label_head, daw_head, mistakes, screening)
    recorders = {each.__name__: each for each in functions}
    if not set(sys.argv[1:]) <= set(recorders):
        sys.exit(__doc__)
    for name in sys.argv[1:] or recorders:
        text = json.dumps(in_its_lesson(recorders[name]), separators=(",", ":"), allow_nan=False)
        (HERE / f"{name}.json").write_text(text.replace("},{", "},\n{") + "\n")  # a row a line
