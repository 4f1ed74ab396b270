"""Cells tagged "eyes" are drawn again from IDRiD, where it is present."""

import io
from base64 import b64decode
from copy import deepcopy

import nbformat
import numpy as np
import pytest
import retinas
from links import LESSONS
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

from capkit.data.readers.published import IDRID_COLUMNS, IDRID_PARTS

GREEN = (20, 200, 20)
DRAW = """import matplotlib.pyplot as plt
print(data.name, SEED)
plt.imshow(Picture.open(data.table["path"][0]));"""


def lesson(code):
    painted = [new_output("display_data", {"image/png": "painted"})]
    cells = [
        new_markdown_cell("import nothing"),
        new_code_cell("import absent\n%pip list", metadata={"tags": ["install"]}),
        new_code_cell('DATA = "simulated"\nSEED = 7', metadata={"tags": ["parameters"]}),
        new_code_cell("from PIL import Image as Picture\n\nrun = train()", outputs=painted),
        new_code_cell(code, metadata={"tags": ["eyes"]}, outputs=painted),
    ]
    return new_notebook(cells=cells)


def pixels(cell):
    shown = (each.get("data", {}) for each in cell.outputs)
    picture, *_ = (data[kind] for data in shown for kind in data if kind.startswith("image/"))
    return np.asarray(Image.open(io.BytesIO(b64decode(picture))).convert("RGB"), int)


@pytest.fixture
def green_idrid(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPKIT_DATA", str(tmp_path))
    (tmp_path / "idrid/2. Groundtruths").mkdir(parents=True)
    for size, (images, labels) in enumerate(IDRID_PARTS.values(), 64):
        folder = tmp_path / "idrid/1. Original Images" / images
        folder.mkdir(parents=True)
        Image.new("RGB", (size, size), GREEN).save(folder / "IDRiD_001.jpg")
        table = f"{','.join(IDRID_COLUMNS.values())}\nIDRiD_001,1,0\n"
        (tmp_path / "idrid/2. Groundtruths" / labels).write_text(table)


def test_without_idrid_nothing_changes():
    lessons = {"a": lesson(DRAW)}
    before = deepcopy(lessons)
    retinas.show_real(lessons)
    assert lessons == before


@pytest.mark.browser  # with the site's other slow tests
def test_a_tagged_cell_is_drawn_again_with_credit_or_its_fault_is_named(green_idrid):
    lessons = {"a": lesson(DRAW), "b": lesson("plt.figure()")}  # only a's cell imports plt
    before = deepcopy(lessons["a"])
    with pytest.raises(ValueError, match=r"(?s)A cell of b .* NameError.*plt\.figure"):
        retinas.show_real(lessons)

    *others, cell = lessons["a"].cells
    assert others == before.cells[:-1]
    assert cell.outputs[0].text == "idrid 7\n"
    assert (np.abs(pixels(cell) - GREEN).max(2) < 5).mean() > 0.5
    credit = " ".join(cell.outputs[-1].data["text/html"].split())
    assert all(words in credit for words in ("Porwal", "CC BY 4.0", "cropped and reduced"))


@pytest.mark.real_data
def test_every_tagged_cell_of_the_lessons_draws_from_idrid(real_data):
    lessons = {each.name: nbformat.read(each, 4) for each in LESSONS}
    lessons["own"] = lesson("capkit.plots.eyes(data, seed=SEED)")
    retinas.show_real(lessons)
    cells = (cell for each in lessons.values() for cell in each.cells)
    tagged = [cell for cell in cells if "eyes" in cell.metadata.get("tags", [])]
    assert all(cell.outputs[-1].data["text/html"] == retinas.CREDIT for cell in tagged)
    red, _, blue = pixels(tagged[-1]).mean((0, 1))
    assert red > blue + 20
