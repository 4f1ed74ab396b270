"""Lessons 10 and 11 on a clinic's spreadsheet, whose grades and patient IDs must stay its own."""

import nbformat
import pandas as pd
import pytest

from capkit.course.lessons import find_lesson
from capkit.course.runner import run_lesson

# Each is run as a lesson's last cell, with the spreadsheet in `sheet` and its grades in `scale`.
READ_THE_SHEET = """
sheet = pd.read_csv({table!r}, dtype=str).set_index("Photo")
scale = {scale!r}
numbers = [int(grade) if grade.isdecimal() else place for place, grade in enumerate(scale)]
sheet["number"] = sheet["Grade"].map(dict(zip(scale, numbers)))

def agrees(table, grade):
    theirs = sheet.loc[table["path"]]
    same_ids = list(table["patient"]) == list(theirs["Patient ID"])
    return len(table) and same_ids and list(table[grade]) == list(theirs["number"])
"""
LESSON_10 = """
assert agrees(clinic.table, "dr") and agrees(run.table, "dr") and agrees(held_out, "true_dr")
assert list(answers["Photo"]) == list(sheet.index)
for column in ("Patient ID", "Grade"):
    assert list(answers[column].astype(str)) == list(sheet[column])
chances = answers[[f"dr_p{number}" for number in numbers]].to_numpy()
graded = answers["dr"].notna().to_numpy()
assert graded.any()
assert list(answers["dr"][graded]) == list(np.take(numbers, chances.argmax(1))[graded])
assert list(title_of) == numbers and all(map(str.endswith, title_of.values(), scale))
assert capkit.open_run(run.save(new_folder(FOLDER)).folder).folder.name == "model-2"
"""
LESSON_11 = """
tested = plain.predictions.query("split == 'test'")
assert agrees(data.table, "dr") and agrees(shown, "dr") and agrees(tested, "true_dr")
for heading, (_, row) in zip(headings, sheet.loc[shown["path"]].iterrows(), strict=True):
    assert heading.endswith(f" {row['Grade']}, patient {row['Patient ID']}")
theirs = sheet.loc[tested["path"]]
assert found.grade == numbers[2] and f"{scale[2]} or worse" in repr(found)
assert list(found.cases.index) == list(theirs["Patient ID"])
assert list(found.cases["referable"]) == list(theirs["Grade"].isin(scale[2:]))
worse = tested[[f"dr_p{number}" for number in numbers[2:]]].sum(axis=1)
assert np.allclose(found.cases["probability"], worse, atol=1e-6)
slider = explorers.screening(found).controls["threshold"]
steps = (np.log10(found.threshold) - slider.min) / slider.step
assert np.isclose(steps, round(steps)), "a browser moves the slider to its nearest step"
"""


@pytest.mark.parametrize("scale", [["1", "2", "3", "4", "5"]], ids=["1-to-5"])
@pytest.mark.parametrize(
    ("number", "parameter", "checks"),
    [("10", "OWN", LESSON_10), ("11", "DATA", LESSON_11)],
    ids=["10", "11"],
)
def test_every_grade_and_id_is_the_spreadsheets(
    number, parameter, checks, scale, eyes, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    table, lesson = tmp_path / "clinic.csv", tmp_path / "lesson.ipynb"
    rows = eyes.table.sort_values("dr", kind="stable")  # so that a patient's two eyes are alike
    columns = {
        "Patient ID": [f"{row // 2:03d}" for row in range(len(rows))],
        "Photo": rows["path"],
        "Grade": [scale[place] for place in rows["dr"]],
    }
    pd.DataFrame(columns).sample(frac=1, random_state=0).to_csv(table, index=False)

    notebook = nbformat.read(find_lesson(number), 4)
    reading = READ_THE_SHEET.format(table=str(table), scale=scale)
    notebook.cells.append(nbformat.v4.new_code_cell(reading + checks))
    nbformat.write(notebook, lesson)
    run_lesson(lesson, tmp_path / "out.ipynb", {"PRESET": "smoke", parameter: str(table)})
