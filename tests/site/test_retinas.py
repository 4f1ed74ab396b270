"""Cells tagged "eyes" are drawn again from IDRiD, where it is present."""

import io
from base64 import b64decode
from copy import deepcopy
from pathlib import Path

import front
import nbformat
import numpy as np
import pytest
import retinas
from links import LESSONS, ROOT
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

from capkit.course import begin
from capkit.data.readers.published import IDRID_COLUMNS, IDRID_PARTS

GREEN = (20, 200, 20)
DRAW = """import matplotlib.pyplot as plt
print("A progress bar")
display([data.name, SEED])
Picture.open(data.table["path"][0]).save("eye.png")
plt.imshow(Picture.open("eye.png"));"""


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
def printed(capsys):
    """What a lesson says of its data where there is no IDRiD."""
    begin("auto", "smoke", 0)
    return capsys.readouterr().out


@pytest.fixture
def green_idrid(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAPKIT_DATA", ".")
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
def test_a_tagged_cell_is_drawn_again_with_credit_or_its_fault_is_named(printed, green_idrid):
    lessons = {"a": lesson(DRAW), "b": lesson("plt.figure()")}  # only a's cell imports plt
    before = deepcopy(lessons["a"])
    lessons["a"].cells.insert(0, new_code_cell(outputs=[new_output("stream", text=printed)]))
    with pytest.raises(ValueError, match=r"(?s)A cell of b .* NameError.*plt\.figure"):
        retinas.show_real(lessons)

    first, *others, cell = lessons["a"].cells
    assert others == before.cells[:-1] and not Path("eye.png").exists()
    assert "CAPKIT_DATA" in printed and "CAPKIT_DATA" not in first.outputs[0].text
    assert retinas.SOME_REAL in first.outputs[0].text
    assert cell.outputs[0].data["text/plain"] == "['idrid', 7]"
    assert (np.abs(pixels(cell) - GREEN).max(2) < 5).mean() > 0.5
    credit = " ".join(cell.outputs[-1].data["text/html"].split())
    assert all(words in credit for words in ("Porwal", "CC BY 4.0", "cropped and reduced"))


@pytest.mark.real_data
def test_the_front_page_has_a_large_real_retina_of_each_grade_that_it_names(real_data, tmp_path):
    (tmp_path / "files").mkdir()
    text = front.page((ROOT / "README.md").read_text(encoding="utf-8"), tmp_path)
    assert "Porwal" in text and "(simulated)" not in text
    for grade in front.SIGNS:
        with Image.open(tmp_path / f"files/grade-{grade}.jpg") as picture:
            assert picture.width > 800


@pytest.mark.real_data
def test_every_tagged_cell_of_the_lessons_draws_from_idrid(real_data):
    lessons = {each.name: nbformat.read(each, 4) for each in LESSONS}
    lessons["own"] = lesson("capkit.plots.eyes(data, seed=SEED)")
    cells = [cell for each in lessons.values() for cell in each.cells]
    for cell in cells:
        if "parameters" in cell.metadata.get("tags", []):
            cell.source += '\nPRESET = "smoke"'
    retinas.show_real(lessons)
    tagged = [cell for cell in cells if "eyes" in cell.metadata.get("tags", [])]
    assert all(cell.outputs[-1].data["text/html"] == retinas.CREDIT for cell in tagged)
    red, _, blue = pixels(tagged[-1]).mean((0, 1))
    assert red > blue + 20
