"""Spreadsheets and photographs as two clinics might hand them over."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

import capkit
from capkit.cli import app

SMALL = {"preset": "smoke", "size": 32, "epochs": 1, "progress": False}


def clinic(folder, seed=0, name="{n:03d}.jpg", grade=lambda n: 1 + n % 4):
    """Twenty patients with two photographs each, and their grades.csv."""
    rows = []
    for n, path in enumerate(capkit.load("simulated", n=40, seed=70 + seed).table["path"]):
        file = name.format(n=n, who=n // 2, eye=("left", "right")[n % 2])
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / file)
        rows.append({"Image": file, "Grade": grade(n // 2), "Patient": f"{n // 2:03d}"})
    (table := pd.DataFrame(rows)).to_csv(folder / "grades.csv", index=False)
    return table


@pytest.fixture(scope="module")
def home(tmp_path_factory, own_folders):
    folder = tmp_path_factory.mktemp("home")
    table = clinic(folder)
    return folder, table, capkit.train("ce", folder / "grades.csv", **SMALL)


@pytest.mark.parametrize(
    "header",
    ["Patient Ref", "Patient ID Number", "Medical Record Number", "MRN No.", "Patient_ID_anon"],
)
def test_an_ordinary_header_names_the_patients(home, header):
    folder, table, _ = home
    given = table.rename(columns={"Patient": header}).assign(**{"Patient age": 60})
    assert capkit.load(given, images=folder).table["patient"].tolist() == list(table["Patient"])


def test_one_eye_of_a_known_patient_is_asked_about(tmp_path):
    first, later = (clinic(tmp_path / f"{n}", n, "{who}_{eye}.jpg") for n in (0, 1))
    first = capkit.load(first.drop(columns="Patient"), images=tmp_path / "0")
    later = capkit.load(later.drop(columns="Patient")[::2], images=tmp_path / "1")
    with pytest.raises(ValueError, match="same_patients=False"):
        capkit.train("ce", first, **SMALL).evaluate(later)


@pytest.mark.parametrize(("scale", "quality"), [(0.75, 90), (1, 50)])
def test_a_reduced_or_compressed_copy_is_not_scored(home, tmp_path, scale, quality):
    _, _, run = home
    learned = run.table.query("split == 'train'")
    for n, path in enumerate(learned["path"]):
        with Image.open(path) as picture:
            side = round(scale * picture.width), round(scale * picture.height)
            picture.resize(side).save(tmp_path / f"{n}.jpg", quality=quality)
    copies = pd.DataFrame({"path": [tmp_path / f"{n}.jpg" for n in range(len(learned))]})
    copies["dr"] = learned["dr"].to_numpy()
    with pytest.raises(ValueError, match=f"from {len(learned)} of these {len(learned)}"):
        run.evaluate(copies)
    both = pd.concat([learned[["path", "dr", "split"]], copies[:6].assign(split="test")])
    assert len(capkit.train("ce", both, **SMALL).table) == len(learned)


def test_namesakes_keep_their_ids_and_all_train(home, tmp_path):
    theirs = clinic(tmp_path, 1)
    data = capkit.load(home[0] / "grades.csv", test=tmp_path / "grades.csv", same_patients=False)
    run = capkit.train("ce", data, **SMALL)
    assert run.predictions.query("split == 'test'")["patient"].tolist() == list(theirs["Patient"])
    assert len(run.table) == len(data.table) > 40 and not run.notes


def test_scales_with_other_numbers_do_not_meet(home, tmp_path):
    clinic(tmp_path, 1, grade=lambda n: f"Grade {n % 4}")
    with pytest.raises(ValueError, match="on one scale"):
        home[2].evaluate(capkit.load(tmp_path / "grades.csv", same_patients=False))


def test_a_file_comes_back_with_its_rows_and_numbers(home):
    folder, table, run = home
    given = table.assign(Modality="Fundus", HbA1c=7.5, Grade=table["Grade"].astype("Int64"))
    given.loc[3, "Grade"] = None
    given.to_csv(folder / "indexed.csv")  # with a blank first header
    with (folder / "indexed.csv").open("a") as file:
        file.write("Total,,,,,\n")
    found = run.predict(folder / "indexed.csv")
    pd.testing.assert_frame_equal(found[list(given)], given, check_dtype=False)
    assert "error" not in found

    with pd.ExcelWriter(folder / "book.xlsx") as book:
        table.to_excel(book, sheet_name="Grades", index=False)
        pd.DataFrame({"Name": ["A", "B"]}).to_excel(book, sheet_name="Staff", index=False)
    assert run.predict(folder / "book.xlsx")["dr"].equals(found["dr"])


def test_earlier_answers_never_become_the_truth(home):
    folder, _, run = home
    again = run.predict(run.predict(run.predict(folder / "grades.csv")), column="path")
    assert "true_dr" not in again and again.columns.is_unique
    assert list(again.filter(regex="^dr_p")) == ["dr_p1", "dr_p2", "dr_p3", "dr_p4"]


def test_files_of_one_name_are_not_the_same_test_split(tmp_path):
    clinic(tmp_path, name="patient{who}/{eye}.jpg")
    runs = [capkit.train("ce", capkit.load(tmp_path, seed=seed), **SMALL) for seed in (0, 1)]
    with pytest.raises(ValueError, match="differ in their test photographs"):
        capkit.compare(runs)
    assert len(capkit.compare(runs[0])) == 1


def test_an_external_set_with_a_few_shared_files_is_refused(home, tmp_path):
    folder, table, _ = home
    shared = table[:8].assign(Image=[folder / name for name in table["Image"][:8]])
    pd.concat([clinic(tmp_path, 1), shared]).to_csv(tmp_path / "grades.csv", index=False)
    with pytest.raises(ValueError, match="would flatter"):
        capkit.study("ce", folder / "grades.csv", external=tmp_path / "grades.csv", **SMALL)


def test_a_row_is_rerun_on_its_own_data_from_any_folder(home, tmp_path, monkeypatch):
    clinic(tmp_path, 1)
    monkeypatch.chdir(home[0])
    found = capkit.study("ce", ("grades.csv", {"grades": range(1, 5)}), seeds=1, **SMALL)
    monkeypatch.chdir(tmp_path)
    assert Path(capkit.rerun(found.table.iloc[0]).table["path"][0]).parent == home[0]


def test_the_command_line_takes_the_answer_that_it_asks_for(home, tmp_path):
    clinic(tmp_path, 1)
    words = ["study", "ce", "--data", home[0] / "grades.csv", "--seeds", 1]
    words += ["--external", tmp_path / "grades.csv"]
    words += ["--preset", "smoke", "--set", "epochs=1", "size=32", "--out", tmp_path / "study"]
    assert CliRunner().invoke(app, list(map(str, words))).exit_code == 1
    answered = CliRunner().invoke(app, [*map(str, words), "--load", "same_patients=false"])
    assert answered.exit_code == 0, answered.output

    words = ["predict", home[2].folder, home[0], "--out", tmp_path / "answers.xlsx"]
    assert "answers.csv" in CliRunner().invoke(app, list(map(str, words))).output
