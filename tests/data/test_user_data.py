"""A user's own tables and folders."""

from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import capkit
from capkit.data.readers import sheets

CLEAN = "image,grade\na.jpg,0\nb.jpg,2\nc.jpg,1\nd.jpg,0\n"
EXPECTED = {"a.jpg": 0, "b.jpg": 2, "c.jpg": 1, "d.jpg": 0}


def grades(data, task="dr"):
    return dict(
        zip((Path(path).name for path in data.table["path"]), data.table[task], strict=True)
    )


def table_of(*written):
    return "image;grade\n" + "".join(f"{n};{g}\n" for n, g in zip("abcd", written, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper(),
        CLEAN.replace(".jpg", ""),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace("2\n", "2,0\n"),
        "Clinique Sainte-Thérèse, année 2024\n\n".encode("cp1252") + CLEAN.encode(),
        CLEAN.replace("b.jpg", "\n,\nimage,grade\nb.jpg"),
        CLEAN + "a.jpg,0.0\nb.jpg,2.00E+00\nTotal,3\n",
        CLEAN.replace("a.jpg", r"C:\exports\a.jpg"),
        CLEAN.replace("image,grade", "FileName,DR Grade (0-4)"),
        "ID,Image Name,note,Retinopathy grade,HbA1c level\n"
        '1,a,"two\nlines",0,7\n2,b,,2,8\n3,c,,1,6\n4,d,,0,9',
    ],
)
def test_a_table_as_people_save_it_loads_like_a_clean_one(clinic, text):
    assert grades(capkit.load(clinic(text))) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accented_name_finds_its_file(clinic, encoding):
    path = clinic("image,grade\nMüller,0\nb,1\n".encode(encoding), ["Mu\u0308ller.jpg", "b.jpg"])
    assert capkit.load(path).table["dr"].tolist() == [0, 1]


def test_a_workbook_with_a_title_numeric_names_and_a_second_sheet(clinic):
    path = clinic("", ["007.PNG", "010.tif", "0709652336e2.jpeg"], "labels.xlsx")
    rows = [
        ["Clinic", None, None],
        [None, None, None],
        [None, "Photo", "Severity"],
        [None, 7, 1.0],
        [None, 10, 0],
        [None, "0709652336e2", 2],
    ]
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="About", header=False, index=False)
        pd.DataFrame(rows).to_excel(book, sheet_name="Grades", header=False, index=False)
    assert grades(capkit.load(path.parent)) == {"007.PNG": 1, "010.tif": 0, "0709652336e2.jpeg": 2}
    (path.parent / "010.tif").unlink()
    with pytest.raises(ValueError, match="sheet Grades, row 5: no photograph '10'"):
        capkit.load(path)


def test_a_merged_patient_counts_for_both_eyes(clinic):
    path, book = clinic("", table="labels.xlsx"), openpyxl.Workbook()
    rows = [["Hospital number", "Fundus photo", "Grade"], [7, "a", 0], [None, "b", 1], [8, "c", 1]]
    for row in rows:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert capkit.load(path).table["patient"].tolist() == ["7", "7", "8"]


def test_a_patients_folder_tells_namesakes_apart_but_never_stands_in(clinic):
    names = ["v1/P1/OD.jpg", "v1/P2/OD.jpg", "v2/P1/OS.jpg"]
    table = capkit.load(clinic("patient,image,dr\nP2,OD,0\np1,OD,1\n", names)).table
    assert [Path(path).parent.name for path in table["path"]] == ["P2", "P1"]
    with pytest.raises(ValueError, match="row 2: no photograph"):
        capkit.load(clinic("image,dr\nv2/P2/OD.jpg,0\nv1/P1/OD,1\n", names))


@pytest.mark.parametrize(
    "names", [("Batch1/a.jpg", "Batch2/b.jpg"), ("1/Mild/a.jpg", "2/Severe/b.jpg")]
)
def test_batches_are_not_taken_for_grades(clinic, names):
    with pytest.raises(ValueError, match=r"(?s)do not look like grades.*\['Foto', 'Grad'\]"):
        capkit.load(clinic("Foto;Grad\na;0\nb;1\n", names).parent)


def test_predictions_beside_the_labels_are_passed_over(clinic):
    folder = clinic(CLEAN).parent
    (folder / "predicted.csv").write_text('"path","dr","dr_p0","dr_p1"\n"a.jpg",1,0.1,0.9\n')
    assert grades(capkit.load(folder)) == EXPECTED


def test_a_second_table_tests_on_the_same_scale_or_not_at_all(clinic):
    first, second = (
        clinic("image,grade\na,0\nb,1\n"),
        clinic("image,grade\nc,1\nd,2\n", table="2.csv"),
    )
    with pytest.raises(ValueError, match="one scale"):
        capkit.load(first, test=second)
    assert capkit.load(first, test=second, grades=[0, 1, 2]).table["dr"].tolist() == [0, 1, 1, 2]


def test_labels_on_two_sheets_need_one_named(clinic):
    path = clinic("", table="labels.xlsx")
    with pd.ExcelWriter(path) as book:
        for sheet, values in (("first", [0, 1]), ("second", [1, 0])):
            pd.DataFrame({"image": ["a", "b"], "grade": values}).to_excel(book, sheet_name=sheet)
    with pytest.raises(ValueError, match="sheet="):
        capkit.load(path)
    assert grades(capkit.load(path, sheet="Second")) == {"a.jpg": 1, "b.jpg": 0}


@pytest.mark.parametrize(
    ("written", "expected", "size"),
    [
        (("Mild", "No DR", "Severe", "no_dr"), [1, 0, 3, 0], 5),
        (("None", "MILD", "severe", "Moderate"), [0, 1, 3, 2], 4),
        (("Proliferate_DR", "Mild NPDR", "PDR", "Normal"), [4, 1, 4, 0], 5),
        (("Advanced PDR", "PDR", "No DR signs", "Very Severe NPDR"), [6, 5, 0, 4], 7),
        (("F4", "F0", "f1", "F2"), [4, 0, 1, 2], 5),
        (("2 - Moderate", "0 - None", "1 - Doubtful", "0 - None"), [2, 0, 1, 0], 3),
        (("yes", "No", "no", "Yes"), [1, 0, 0, 1], 2),
        ((0, 4, 1, 0), [0, 4, 1, 0], 5),
        ((9, 10, 8, 11), [9, 10, 8, 11], 4),
    ],
)
def test_grades_take_their_clinical_order(clinic, written, expected, size):
    data = capkit.load(clinic(table_of(*written)))
    assert data.table["dr"].tolist() == expected and len(data.grade_names["dr"]) == size


def test_unknown_names_ask_for_their_order(clinic):
    path = clinic(table_of("++", "-", "+", "Gross"))
    with pytest.raises(ValueError, match="grades=, mildest first"):
        capkit.load(path)
    for order in (["-", "+", "++", "gross"], "-, +, ++, gross"):
        assert capkit.load(path, grades=order).table["dr"].tolist() == [2, 0, 1, 3]


@pytest.mark.parametrize("odd", ["2.5", "2,5", "-1", "9", "Mild", "2?", "1-2", "see note 3"])
def test_an_odd_grade_is_never_guessed(clinic, odd):
    path = clinic(table_of(0, 1, 2, odd))
    with pytest.raises(ValueError, match="row 5: the grade"):
        capkit.load(path)
    assert len(capkit.load(path, ungraded=[odd]).table) == 3


def test_all_faulty_rows_are_reported_at_once(clinic):
    text = CLEAN + "e.jpg,1\nb.jpg,1\nc.jpg,2.5\n,1\nd.jpg,0,5\n"
    with pytest.raises(ValueError) as error:
        capkit.load(clinic(text))
    for fault in (
        "6: no photograph",
        "7: 'b.jpg' has another grade",
        "8: the grade '2.5'",
        "9: a row without",
        "10: more cells",
    ):
        assert f"labels.csv, row {fault}" in str(error.value)


def test_ungraded_rows_are_left_out_and_counted(clinic):
    data = capkit.load(clinic(CLEAN + "e.jpg,\nf.jpg,N/A\ng.jpg,ungradable\n"))
    assert grades(data) == EXPECTED and "ungraded: 3" in repr(data)


def test_two_grade_columns_are_an_error_until_one_is_named(clinic):
    path = clinic("image,grade,DR level\na,0,1\nb,1,0\n")
    with pytest.raises(ValueError, match=r"row 1: 'grade' and 'DR level'.*grade="):
        capkit.load(path)
    data = capkit.load(path, grade="dr_level")
    assert data.table["dr"].tolist() == [1, 0] and "grade='DR level'" in repr(data)


def test_every_column_can_be_named(clinic):
    path = clinic("w,x,y,z,v\na,0,no,P1,Train\nb,1,yes,p1,VAL\nc,1,no,2,testing\n")
    with pytest.raises(ValueError, match="image= and grade="):
        capkit.load(path)
    table = capkit.load(path, image="w", grade="x", dme="y", patient="z", split="v").table
    assert table.iloc[:, 1:].to_numpy().tolist() == [
        ["train", 0, 0, "P1"],
        ["validation", 1, 1, "p1"],
        ["test", 1, 0, "2"],
    ]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("", {}, "is empty"),
        ("image,grade\n", {}, "too few graded"),
        ("image,grade\na,1\nb,1\n", {}, "two or more grades"),
        ('image,grade,note\na,0,"blurred\nb,1,\nc,1,\n', {}, "never closed"),
        ("image,grade,split\na,0,train\nb,1,\n", {}, "row 3: the split"),
        ("image,grade\nx,0\ny,1\n", {}, "images="),
        ('image,grade,note\na,0,"hazy\nb,1\nc,1\n', {}, "row 2 is never closed"),
        ('image,grade,note\na,0,"hazy\nb,1,"dim"\nc,1,\n', {}, "row 2 is never closed"),
        ("image,grade,patient\na,0,1\nb,1,\nc,1,2\nd,1,\n", {}, "fill it down"),
        (CLEAN, {"patient": "who"}, "Unknown patient column"),
        (CLEAN, {"grdae": "x"}, "Did you mean 'grade'"),
        (CLEAN, {"fold": 5}, "from 0 to 4"),
        (CLEAN, {"merge": "0,2,1"}, "rising from 0"),
    ],
)
def test_bad_input_names_its_cause(clinic, text, settings, message):
    with pytest.raises(ValueError, match=message):
        capkit.load(clinic(text), **settings)


def test_a_table_past_the_limit_is_refused(clinic, monkeypatch):
    monkeypatch.setattr(sheets, "MOST_BYTES", 10)
    with pytest.raises(ValueError, match="too large"):
        capkit.load(clinic(CLEAN))


def test_namesakes_are_told_apart_by_folder_and_never_guessed(clinic):
    names = ["left/1.jpg", "right/1.jpg", "right/2.jpg"]
    data = capkit.load(clinic("path,dr\nRIGHT\\1,0\nleft/1.jpg,1\n", names))
    assert [Path(path).parent.name for path in data.table["path"]] == ["right", "left"]
    with pytest.raises(ValueError, match=r"(?s)row 2: '1' could be.*row 3: no photograph"):
        capkit.load(clinic("path,dr\n1,0\nleft/2.jpg,1\n", names))


def test_a_folder_for_each_grade(photograph, tmp_path):
    for seed, name in enumerate(["Severe/a.jpg", "No_DR/b.PNG", "Mild/visit 1/c.tiff", "logo.png"]):
        photograph(f"eyes/wrapper/{name}", seed)
    data = capkit.load(tmp_path / "eyes" / "wrapper")
    assert grades(data) == {"a.jpg": 3, "b.PNG": 0, "c.tiff": 1} and "logo.png" in repr(data)
    (tmp_path / "eyes/wrapper/logo.png").unlink()
    assert grades(capkit.load(tmp_path / "eyes")) == grades(data)


def test_folders_of_splits_and_grades(photograph, tmp_path):
    for name in ("train/0/a.jpg", "train_images/1/b.jpg", "val/1/c.jpg", "Test/0/d.jpg"):
        photograph(f"knees/{name}")
    table = capkit.load(tmp_path / "knees").table
    assert table["split"].tolist() == ["test", "train", "train", "validation"]


def test_another_grading_trains_and_the_users_folder_is_left_alone(clinic, quick):
    names = [f"{number}.png" for number in range(20)]
    path = clinic("file,KL grade\n" + "".join(f"{n},{n % 2 + 1}\n" for n in range(20)), names)

    def state():
        return {file: file.stat().st_mtime_ns for file in [path.parent, *path.parent.rglob("*")]}

    before, data = state(), capkit.load(path, crop=False)
    capkit.audit(data)
    run = quick("cap-wae", data)
    again = run.predict(run.predictions["path"])
    assert list(again) == ["path", "dr", "dr_p1", "dr_p2"] and run.grade_names == {"dr": ["1", "2"]}
    assert again["dr_p1"].tolist() == pytest.approx(run.predictions["dr_p1"].tolist(), abs=1e-5)
    assert state() == before
