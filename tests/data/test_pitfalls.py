"""Layouts and tables that once gave a wrong answer, or a poor message."""

import errno
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import xlwt
from PIL import Image

import capkit
from capkit.data import cache
from capkit.data.readers.workbooks import read_sheets


@pytest.fixture
def tree(tmp_path):
    """Write tiny photographs, and texts by their names; gives the folder."""

    def write(pictures, texts=()):
        root, random = tmp_path / "set", np.random.default_rng(0)
        for name in [*pictures, *dict(texts)]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
        for name in pictures:
            Image.fromarray(random.integers(256, size=(8, 8, 3), dtype="u1")).save(root / name)
        for name, text in dict(texts).items():
            (root / name).write_text(text)
        return root

    return write


def table(names, header="image,grade", row="{name},{grade}"):
    rows = [
        row.format(name=name, grade=n % 2, other=n // 2 % 3, n=n) for n, name in enumerate(names)
    ]
    return "\n".join([header, *rows]).strip()


def by_name(data, column):
    return {Path(row["path"]).name: row[column] for row in data.table.to_dict("records")}


SIX = [f"{n}.jpg" for n in range(6)]


@pytest.mark.parametrize(
    ("written", "files"),
    [
        (["1.jpg", "2.jpg", "3.jpg"], ["1.jpg", "2.jpg", "masks/3.png"]),
        (["1.jpg", "2.jpg", "3.jpg"], ["1.jpg", "2.jpg", "3.png"]),
        (["1.jpg", "2.jpg", "3.jpg"], ["1.jpg", "2.jpg", "other/3.jpg.png"]),
        (["1", "2", "3"], ["images/1.jpg", "images/2.jpg", "vessel_masks/3.jpg"]),
        (["a/1.jpg", "a/2.jpg", "b/3.jpg"], ["a/1.jpg", "a/2.jpg", "c/3.jpg"]),
        (["a/1.jpg", "a/2.jpg", "b/3.jpg"], ["a/1.jpg", "a/2.jpg", "3.jpg"]),
        (["C:/a/1.jpg", "C:/a/2.jpg", "C:/b/3.jpg"], ["a/1.jpg", "a/2.jpg", "a/3.jpg"]),
    ],
)
def test_a_file_that_the_table_did_not_name_never_stands_in(tree, written, files):
    root = tree(files, {"labels.csv": table(written)})
    with pytest.raises(ValueError, match="row 4: no photograph"):
        capkit.load(root)
    assert len(capkit.audit(root).missing) == 1


@pytest.mark.parametrize(
    ("header", "candidates"),
    [
        ("image,true_label,predicted_grade", "'true_label' and 'predicted_grade'"),
        ("image,referable_dr,final_label", "'referable_dr' and 'final_label'"),
        ("image,grade,ground_truth", "'grade' and 'ground_truth'"),
        ("image,referable_dr,outcome", "'referable_dr' and 'outcome'"),
        ("image,has_dr,target", "'has_dr' and 'target'"),
        ("image,Smith,model_grade", "'model_grade' looks like.*'Smith'"),
    ],
)
def test_two_columns_that_could_be_the_grade_are_asked_about(tree, header, candidates):
    root = tree(SIX, {"labels.csv": table(SIX, header, "{name},{grade},{other}")})
    with pytest.raises(ValueError, match=f"{candidates}.*grade="):
        capkit.load(root)
    assert capkit.load(root, grade=header.split(",")[2]).table["dr"].tolist() == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(
    ("header", "row", "keyword"),
    [
        ("image,file,grade", "{name},{other}.jpg,{grade}", "image="),
        ("image,grade,study_id,chart_no", "{name},{grade},{n},{other}", "patient="),
        ("image,grade,predicted_dme", "{name},{grade},{other}", "dme="),
    ],
)
def test_other_roles_are_asked_about_too(tree, header, row, keyword):
    with pytest.raises(ValueError, match=keyword):
        capkit.load(tree(SIX, {"labels.csv": table(SIX, header, row)}))


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("smoking_status", "{other}"),
        ("grader", "{other}"),
        ("eye label", "x"),
        ("final_label", "{grade}"),
        ("id", "{n}"),
    ],
)
def test_a_column_that_could_not_change_the_answer_is_no_rival(tree, header, cell):
    text = table(SIX, f"image,grade,{header}", "{name},{grade}," + cell)
    assert capkit.load(tree(SIX, {"labels.csv": text})).table["dr"].tolist() == [0, 1] * 3


@pytest.mark.parametrize(
    "pattern",
    [
        "{}_left {}_right",
        "P{}-OD P{}-OS",
        "{}_l1 {}_r2",
        "left_{} right_{}",
        "{}/OD {}/OS",
        "L/{} R/{}",
        "patient{}/a patient{}/b",
    ],
)
def test_a_patients_eyes_stay_together(tree, pattern):
    names = [f"{name}.jpeg" for n in range(10, 40) for name in pattern.format(n, n).split()]
    root = tree(names, {"labels.csv": table(names, "image,level")})
    splits = capkit.load(root).table["split"].tolist()
    assert splits[::2] == splits[1::2] and splits.count("test") == 12
    assert "patient" not in capkit.load(root, patient=False).table


def test_eyes_in_the_folders_of_their_grades_stay_together(tree):
    root = tree(
        [f"{g}/{n}_{eye}.png" for n in range(15) for g, eye in enumerate(["left", "right"])]
    )
    splits = by_name(capkit.load(root), "split")
    assert all(splits[f"{n}_left.png"] == splits[f"{n}_right.png"] for n in range(15))


def test_without_patients_their_leaks_are_unknown(tree):
    report = capkit.audit(tree(SIX, {"labels.csv": table(SIX)}))
    assert "Patients who leak across splits: unknown" in str(report)


STATED = ["train"] * 4 + ["test"] * 2


@pytest.mark.parametrize(
    ("file", "header", "row"),
    [
        ("{split}/{n}.jpg", "image,grade", "{split}/{n}.jpg,{grade}"),
        ("resized_{split}/{n}.jpg", "image,grade", "{n},{grade}"),
        ("{n}.jpg", "image,grade", "D:\\eyes\\{split}\\{n}.jpg,{grade}"),
        ("{split}_{n}.jpg", "image,grade", "{split}_{n},{grade}"),
        ("{n}.jpg", "image,grade,phase", "{n},{grade},{split}"),
        ("{n}.jpg", "image,grade,is_test", "{n},{grade},{test}"),
        ("{grade}/{split}/{n}.jpg", "", ""),
    ],
)
def test_a_split_that_the_data_state_is_kept(tree, file, header, row):
    facts = [
        {"split": s, "n": n, "grade": n % 2, "test": s == "test"} for n, s in enumerate(STATED)
    ]
    text = "\n".join([header, *(row.format(**one) for one in facts)])
    root = tree([file.format(**one) for one in facts], {"labels.csv": text} if header else {})
    data = capkit.load(root)
    splits = {name[-5]: split for name, split in by_name(data, "split").items()}
    assert [splits[str(n)] for n in range(6)] == STATED and "with seed" not in repr(data)
    assert "with seed" in repr(capkit.load(root, split=False))


def test_lists_of_names_state_a_split(tree):
    texts = {"labels.csv": table(SIX), "train.txt": "2\n3\n4\n5\n", "test.txt": "0.jpg\n1.jpg\n"}
    assert capkit.load(tree(SIX, texts)).table["split"].tolist() == STATED[::-1]


def test_a_split_stated_for_some_is_asked_about(tree):
    names = ["train/0.jpg", "train/1.jpg", "test/2.jpg", "extra/3.jpg"]
    with pytest.raises(ValueError, match=r"3\.jpg.*split=False"):
        capkit.load(tree(names, {"labels.csv": table(names)}))


def test_a_split_that_cannot_be_made_is_not_promised(tree):
    root = tree(SIX, {"labels.csv": table(SIX, "image,grade,patient", "{name},{grade},7")})
    assert "No test split could be made" in repr(capkit.load(root))
    notes = repr(capkit.load(tree([*SIX, "6.jpg"], {"labels.csv": table(SIX) + "\n6,2"})))
    assert "no photograph of grade 2" in notes


@pytest.mark.parametrize(
    "extra",
    ["@eaDir/{}.jpg/SYNOPHOTO_THUMB_M.jpg", "#recycle/{}.jpg", "thumbs/{}.jpg", "{}_mask.png"],
)
def test_files_that_are_not_data_are_passed_over(tree, extra):
    names = [f"{n % 2}/{name.format(n)}" for n in range(6) for name in ("{}.jpg", extra)]
    assert sorted(Path(path).name for path in capkit.load(tree(names)).table["path"]) == SIX


@pytest.mark.parametrize("cell", ["#REF!", "#NULL!", "=B2"])
@pytest.mark.parametrize("column", [1, 2])
def test_a_broken_cell_is_a_fault(tree, cell, column):
    path, book = tree(SIX) / "labels.xlsx", openpyxl.Workbook()
    for row in [["image", "grade", "patient"], *([n, n % 2, n] for n in range(6))]:
        book.active.append(row)
    book.active.cell(4, column + 1, cell)
    book.save(path)
    with pytest.raises(ValueError, match=r"row 4: the \w+ '#.*formula"):
        capkit.load(path)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ('<c r="B2" s="0" t="e"><f>1/0</f><v>#DIV/0!</v></c>', "#DIV/0!"),
        ('<c t="n" r="B2"><f t="shared" si="0"/></c>', "#FORMULA!"),
        ('<c r="B2"><f>A1&lt;2</f><v></v></c>', "#FORMULA!"),
        ('<c r="B2"><f>1+1</f><v>2</v></c>', "2"),
        ('<c r="B2" t="str"><f>""</f><v></v></c>', ""),
    ],
)
def test_formulas_as_other_programs_write_them(tmp_path, cell, expected):
    book = openpyxl.Workbook()
    book.active.append(["image", "grade"])
    book.active.append([1, 7])
    book.save(tmp_path / "plain.xlsx")
    path = tmp_path / "labels.xlsx"
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub('<c r="B2".*?</c>', cell, old.read(name).decode()))
    assert read_sheets(path, None) == {"Sheet": [["image", "grade"], ["1", expected]]}


ODS_CELL = '<table:table-cell office:value-type="string"{}><text:p>{}</text:p></table:table-cell>'


def write_ods(path, rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "calcext")
    )
    with zipfile.ZipFile(path, "w") as ods:
        ods.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        ods.writestr("META-INF/manifest.xml", "<manifest/>")
        sheet = f'<table:table table:name="Grades">{"".join(rows)}</table:table>'
        ods.writestr("content.xml", f"<office:document {spaces}>{sheet}</office:document>")


@pytest.mark.filterwarnings("error")
def test_a_merged_cell_counts_in_each_row_of_every_kind_of_workbook(tmp_path):
    old, new = xlwt.Workbook(), openpyxl.Workbook()
    sheet, new.active.title = old.add_sheet("Grades"), "Grades"
    sheet.write_merge(2, 3, 2, 2, "P1")
    new.active["C3"] = "P1"
    new.active.merge_cells("C3:C4")
    for row, name in ((2, "a"), (3, "b")):
        sheet.write(row, 3, name)
        new.active.cell(row + 1, 4, name)
    old.save(tmp_path / "labels.xls")
    new.save(tmp_path / "labels.xlsx")

    empty = '<table:table-cell table:number-columns-repeated="2"/>'
    first = ODS_CELL.format(' table:number-rows-spanned="2"', "P1") + ODS_CELL.format("", "a")
    second = "<table:covered-table-cell/>" + ODS_CELL.format("", "b")
    rows = [f'<table:table-row table:number-rows-repeated="2">{empty}</table:table-row>']
    rows += [f"<table:table-row>{empty}{cells}</table:table-row>" for cells in (first, second)]
    write_ods(tmp_path / "labels.ods", rows)
    for kind in ("xls", "xlsx", "ods"):
        found = read_sheets(tmp_path / f"labels.{kind}", None)["Grades"]
        assert found[2:] == [["", "", "P1", "a"], ["", "", "P1", "b"]], kind


def test_a_broken_cell_in_the_other_workbooks(tree):
    root, book = tree(SIX), xlwt.Workbook()
    rows, sheet = [["image", "grade"], ["0", "0"], ["1", "1"], ["2"]], book.add_sheet("Grades")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    sheet.row(3).set_cell_error(1, "#REF!")
    book.save(root / "labels.xls")

    lines = ["".join(ODS_CELL.format("", text) for text in cells) for cells in rows]
    lines[3] += ODS_CELL.format(' office:string-value="" calcext:value-type="error"', "#REF!")
    write_ods(root / "labels.ods", (f"<table:table-row>{line}</table:table-row>" for line in lines))
    for name in ("labels.xls", "labels.ods"):
        with pytest.raises(ValueError, match="row 4: the grade '#REF!'"):
            capkit.load(root / name)


@pytest.mark.parametrize("blank", ["NaN", "UnGradable", "non-gradable"])
def test_a_blank_in_any_spelling_is_ungraded(tree, blank):
    data = capkit.load(tree(SIX, {"labels.csv": table(SIX[:5]) + f"\n5,{blank}"}))
    assert len(data.table) == 5 and "ungraded: 1" in repr(data)


@pytest.mark.parametrize(
    ("where", "text"),
    [
        ("{}.txt", "1.jpg 0\n2.jpg 1\n"),
        ("DR_grading/{}.txt", "1.jpg\t0\r\n2.jpg\t1\r\n"),
        ("{}_labels.csv", "image,grade\n1,0\n2,1\n"),
        ("{}/labels.csv", "image,grade\n1,0\n2,1\n"),
        ("labels/{}.csv", "1.jpg,0\n2.jpg,1\n"),
    ],
)
def test_a_table_for_each_split(tree, where, text):
    splits = {"test": "test", "train": "train", "valid": "validation"}
    names = [f"{split}/{n}.jpg" for split in splits for n in (1, 2)]
    root = tree(names, {where.format(split): text for split in splits})
    assert capkit.load(root).table.to_numpy().tolist() == [
        [str(root / name), splits[name[:-6]], int(name[-5]) - 1] for name in names
    ]
    (root / "train/1.jpg").unlink()
    (root / "valid/1.jpg").unlink()
    assert len(capkit.audit(root).missing) == 2


@pytest.mark.parametrize(
    ("name", "row", "message"),
    [
        ("test.csv", "{name},0", "placeholders"),
        ("test_predictions.csv", "{name},{grade}", "several"),
    ],
)
def test_a_table_of_answers_is_not_the_test_split(tree, name, row, message):
    with pytest.raises(ValueError, match=message):
        capkit.load(tree(SIX, {"train.csv": table(SIX), name: table(range(30), row=row)}))


def test_a_list_without_a_header_does_not_overrule_the_folders(tree):
    names = [f"{n % 2}/{n}.jpg" for n in range(6)]
    root = tree(names, {"list.txt": table(SIX, "", "{name} {grade}")})
    assert "folders' names" in repr(capkit.load(root))
    (root / "list.txt").write_text(table(SIX, "", "{name} {other}"))
    with pytest.raises(ValueError, match="different grades"):
        capkit.load(root)
    assert capkit.load(root / "list.txt").table["dr"].tolist() == [0, 0, 1, 1, 2, 2]


def test_a_sheet_for_each_split(tree):
    path, book = tree(SIX) / "labels.xlsx", openpyxl.Workbook()
    for name, numbers in (("Train", range(4)), ("Test set", range(4, 6))):
        sheet = book.create_sheet(name)
        for row in [["image", "grade"], *([n, n % 2] for n in numbers)]:
            sheet.append(row)
    book.save(path)
    assert capkit.load(path).table["split"].tolist() == STATED


def test_ddrs_sixth_grade_is_queried(tree, recwarn):
    text = "".join(f"{n}.jpg {n}\n" for n in range(6))
    names = [f"{split}/{name}" for split in ("train", "test") for name in SIX]
    root = tree(names, {"train.txt": text, "test.txt": text})
    with pytest.raises(ValueError, match=r"Is 5 a grade.*ungraded=\[5\]"):
        capkit.load(root)
    assert capkit.load(root, ungraded=[5]).counts().to_numpy().tolist() == [[1] * 5] * 2
    assert len(capkit.load(root, grades=range(6)).table) == 12 and not recwarn


def test_eyepacs(tree):
    train, test = (
        [f"{n}_{eye}" for n in ns for eye in ("left", "right")] for ns in ((10, 13), (1,))
    )
    files = [f"train/{n}.jpeg" for n in train] + [f"test/{n}.jpeg" for n in test]
    texts = {"trainLabels.csv": table(train, "image,level")}
    texts["sampleSubmission.csv"] = table(test, "image,level", "{name},0")
    root = tree([*files, "sample/10_left.jpeg"], texts)
    assert capkit.load(root).table["patient"].tolist() == ["10", "10", "13", "13"]
    solution = table(test, "image,level,Usage", "{name},{grade},Public")
    (root / "retinopathy_solution.csv").write_text(solution)
    assert capkit.load(root).table["split"].tolist() == ["test"] * 2 + ["train"] * 4


def test_retinamnist(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(9, 28, 28, 3), dtype="u1")
    arrays = {}
    for split, rows in (("train", slice(5)), ("val", slice(5, 7)), ("test", slice(7, 9))):
        arrays |= {f"{split}_images": images[rows], f"{split}_labels": np.c_[:9][rows] % 5}
    np.savez_compressed(tmp_path / "retinamnist.npz", **arrays)
    data = capkit.load(tmp_path / "retinamnist.npz", crop=False)
    assert data.table["dr"].tolist() == [0, 1, 2, 3, 4, 0, 1, 2, 3]
    assert data.counts().sum(axis=1).tolist() == [5, 2, 2]
    assert (np.stack([Image.open(path) for path in data.table["path"]]) == images).all()

    for change, message in (
        ({"val_labels": np.array([{}, {}])}, "never unpickled"),
        ({"val_labels": np.ones((2, 14))}, "one grade for each"),
        ({"val_images": np.ones((2, 28, 28, 28), "u1")}, "shape"),
        ({"more_images": images}, "It needs train_images"),
    ):
        np.savez(tmp_path / "odd.npz", **arrays | change)
        with pytest.raises(ValueError, match=message):
            capkit.load(tmp_path / "odd.npz")


def test_a_binary_file_is_not_printed_as_a_header(tmp_path):
    np.save(tmp_path / "images.npy", np.arange(999))
    with pytest.raises(ValueError, match="not text"):
        capkit.load(tmp_path / "images.npy")


@pytest.mark.parametrize(
    ("row", "fix"),
    [
        ("x{n}.jpg,{grade}", "images="),
        ("{grade}.jpg,g{n}x{n}", "ungraded="),
        (",{grade}", "the row."),
    ],
)
def test_an_error_about_many_rows_is_short_and_ends_in_the_fix(tree, row, fix):
    with pytest.raises(ValueError, match="2,000 in all") as error:
        capkit.load(tree(SIX, {"labels.csv": table(range(2000), row=row)}))
    lines = str(error.value).splitlines()
    assert len(lines) <= 20 and fix in lines[-1]


def test_a_rare_fault_is_shown_among_many(tree):
    text = table(range(100, 200)) + "\n1.jpg,2.5"
    with pytest.raises(ValueError, match=r"(?s)'2\.5'.*no photograph"):
        capkit.load(tree(SIX, {"labels.csv": text}))


def test_an_error_about_many_unreadable_files_is_short(tmp_path):
    with pytest.raises(ValueError, match=r"lists them all\.$") as error:
        cache.cached_photographs([tmp_path / f"{n}.jpg" for n in range(100)], 32)
    assert len(str(error.value).splitlines()) <= 20


def test_messidor_2s_split_archive_is_explained(tree):
    texts = {"messidor_data.csv": table(SIX), "IMAGES.zip.001": "PK", "IMAGES.zip.002": ""}
    with pytest.raises(ValueError, match=r"cat IMAGES\.zip\.0\* > IMAGES\.zip$"):
        capkit.load(tree([], texts))
    with pytest.raises(PermissionError, match=r"IMAGES\.zip\.001"):
        capkit.fetch("messidor-2")


@pytest.mark.parametrize(
    ("target", "error", "advice"),
    [
        (
            "pathlib.Path.write_bytes",
            OSError(errno.ENOSPC, "No space left"),
            "photographs-.*CAPKIT_CACHE",
        ),
        ("PIL.ImageOps.exif_transpose", MemoryError(), r"memory.*\.jpg.*Close other"),
        ("capkit.data.copies.KDTree", MemoryError(), "memory.*Close other"),
    ],
)
def test_running_out_of_room_gives_advice(tree, monkeypatch, target, error, advice):
    root = tree(SIX, {"labels.csv": table(SIX)})

    def fail(*_, **__):
        raise error

    monkeypatch.setattr(target, fail)
    with pytest.raises(type(error), match=advice):
        capkit.audit(root)
