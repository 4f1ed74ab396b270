"""The six published layouts, on generated trees and, where they are at hand, on real files."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
import xlwt

import capkit
from capkit.data.readers.published import PUBLISHED

DEEPDRID = "patient_id,image_id,image_path,left_eye_DR_Level,right_eye_DR_Level,patient_DR_Level\n"


@pytest.fixture
def tree(photograph, tmp_path, monkeypatch):
    """Write photographs, and texts given by name, under a data set's folder."""
    monkeypatch.setenv("CAPKIT_DATA", str(tmp_path))

    def write(root, pictures, texts=()):
        for seed, name in enumerate(pictures):
            photograph(f"{root}/{name}", seed)
        for name, text in dict(texts).items():
            (tmp_path / root / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / root / name).write_text(text)
        return tmp_path / root

    return write


def rows(data, *columns):
    return [[Path(row["path"]).name, *row[list(columns)]] for _, row in data.table.iterrows()]


def test_idrid_by_name_by_folder_and_by_auto(tree):
    header = "Image name,Retinopathy grade,Risk of macular edema "
    parts = ("a. Training Set/IDRiD_001", "a. Training Set/IDRiD_002", "b. Testing Set/IDRiD_001")
    labels = "2. Groundtruths/{}. IDRiD_Disease Grading_{} Labels.csv"
    root = tree(
        "idrid/B. Disease Grading",
        [f"1. Original Images/{name}.jpg" for name in parts],
        {
            labels.format("a", "Training"): f"{header},,,\nIDRiD_001,3,2,,,\nIDRiD_002,0,0,,,\n",
            labels.format("b", "Testing"): f"{header}\nIDRiD_001,4,1\n",
        },
    )
    for source in ("idrid", "IDRiD", "auto", root, str(root.parent)):
        data = capkit.load(source)
        assert data.table.iloc[:, 1:].to_numpy().tolist() == [
            ["train", 3, 2],
            ["train", 0, 0],
            ["test", 4, 1],
        ]
        assert data.table["path"].is_unique and "Porwal" in data.credit


@pytest.mark.parametrize("wrapper", ["", "/Dataset"])
def test_zenodo(tree, wrapper):
    folders = ["1. No DR signs", *(f"{number}. Some grade" for number in range(2, 8))]
    tree(f"zenodo-dr-7{wrapper}", [f"{folders[n // 5]}/{n}.jpg" for n in range(35)])
    assert capkit.load("zenodo-dr-7", neighbours=2).counts().sum().tolist() == [5] * 7
    assert capkit.load("zenodo-dr-7").table["patient"].nunique() == 4


def test_aptos_reads_ids_as_text_and_no_placeholder(tree):
    texts = {
        "train.csv": "id_code,diagnosis\n0709652336e2,4\n000c1434d8d7,2\n",
        "sample_submission.csv": "id_code,diagnosis\nabc,0\n",
    }
    pictures = [
        "train_images/0709652336e2.png",
        "train_images/000c1434d8d7.png",
        "test_images/abc.png",
    ]
    for source in (tree("aptos-2019", pictures, texts), "aptos-2019"):
        assert rows(capkit.load(source), "dr") == [["0709652336e2.png", 4], ["000c1434d8d7.png", 2]]


def test_anyones_train_csv_is_not_taken_for_aptos(tree):
    root = tree("mine", ["a.jpg", "b.jpg"], {"train.csv": "image,grade\na,0\nb,1\n"})
    assert capkit.load(root).name == "mine"


def test_messidor_has_corrections_and_five_folds(tree):
    bases = {"Base11/Annotation_Base11.xls": ["20051020_64007_0100_PP.tif", "b.tif", "c.tif"]}
    bases["Annotation Base12.xls"] = ["d.tif", "e.tif"]
    root = tree("messidor", [f"{path[-10:-4]}/{n}" for path, names in bases.items() for n in names])
    header = [
        "Image name",
        "Ophthalmologic department",
        "Retinopathy grade",
        "Risk of macular edema ",
    ]
    for path, names in bases.items():
        book = xlwt.Workbook()
        sheet = book.add_sheet("Sheet1")
        for row, cells in enumerate([header, *([name, "Brest", 1, 2] for name in names)]):
            for column, cell in enumerate(cells):
                sheet.write(row, column, cell)
        book.save(root / path)
    data = capkit.load(root)
    assert data.table["dr"].tolist() == [3, 1, 1, 1, 1] and len(data.grade_names["dr"]) == 4
    assert "fold 0 of 5" in repr(data) and "lacks Base13" in repr(data)


@pytest.mark.parametrize("header", ["image_id,adjudicated_dr_grade", "id_code,diagnosis"])
def test_messidor_2_pairs_eyes_and_counts_the_ungradable(tree, header):
    texts = {
        "messidor_data.csv": f"{header},adjudicated_dme,adjudicated_gradable\n"
        "a_PP.png,4,1,1\nIM1.jpg,0,0,1\nIM2.jpg,1,0,1\nIM3.jpg,,,0\n",
        "messidor-2.csv": "left;right \nIM1.JPG;IM2.JPG\na_PP.png;IM3.JPG\n",
    }
    tree("messidor-2", [f"IMAGES/{name}" for name in ("a_PP.png", "IM1.JPG", "IM2.JPG")], texts)
    data = capkit.load("messidor-2")
    expected = [["a_PP.png", 4, 1, "2"], ["IM1.JPG", 0, 0, "1"], ["IM2.JPG", 1, 0, "1"]]
    assert rows(data, "dr", "dme", "patient") == expected and "ungraded: 1" in repr(data)
    (Path(os.environ["CAPKIT_DATA"]) / "messidor-2/messidor-2.csv").unlink()
    with pytest.raises(ValueError, match=r"lacks messidor-2\.csv.*patient=False"):
        capkit.load("messidor-2")
    assert len(capkit.load("messidor-2", patient=False).table) == 3


def test_deepdrid_takes_the_filled_eye(tree):
    train, validation, test = (
        "regular-fundus-training",
        "regular-fundus-validation",
        "Online-Challenge1&2-Evaluation",
    )
    root = tree(
        "deepdrid/regular_fundus_images",
        [
            f"{train}/Images/1/1_l1.jpg",
            f"{train}/Images/1/1_r1.jpg",
            f"{validation}/Images/2/2_l1.jpg",
            f"{test}/Images/3/3_l1.jpg",
        ],
        {
            f"{train}/{train}.csv": DEEPDRID + "1,1_l1,\\x\\1\\1_l1.jpg,1,,3\n1,1_r1,\\x,,3,3\n",
            f"{validation}/{validation}.csv": DEEPDRID + "2,2_l1,\\x,,2,4\n",
        },
    )
    training = [["1_l1.jpg", "train", 1], ["1_r1.jpg", "train", 3]]
    assert rows(capkit.load("deepdrid"), "split", "dr") == [*training, ["2_l1.jpg", "test", 2]]
    pd.DataFrame({"image_id": ["3_l1"], "DR_Levels": [4]}).to_excel(
        root / test / "Challenge1_labels.xlsx"
    )
    held = [["2_l1.jpg", "validation", 2], ["3_l1.jpg", "test", 4]]
    assert rows(capkit.load(root), "split", "dr") == training + held


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_missing_data_set_says_where_and_how(name, tree, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"https://.*CAPKIT_DATA") as error:
        capkit.load(name)
    assert str(tmp_path / name) in str(error.value)


@pytest.mark.real_data
def test_idrids_counts(real_data):
    data = capkit.load("idrid")
    assert data.counts("dr").to_numpy().tolist() == [[134, 20, 136, 74, 49], [34, 5, 32, 19, 13]]
    assert data.counts("dme").to_numpy().tolist() == [[177, 41, 195], [45, 10, 48]]


@pytest.mark.real_data
def test_zenodos_counts_and_its_workbook_as_anyones_table(real_data):
    data = capkit.load("zenodo-dr-7")
    assert data.counts().sum().tolist() == [187, 4, 80, 176, 108, 88, 114]
    (workbook,) = Path(os.environ["CAPKIT_DATA"], "zenodo-dr-7").rglob("*.xlsx")
    assert sorted(rows(capkit.load(workbook), "dr")) == sorted(rows(data, "dr"))


@pytest.mark.real_data
def test_the_real_tables_of_messidor_2_and_deepdrid(real_data, tmp_path):
    """Their photographs are not at hand, and an audit counts rows without them."""
    labels = shutil.copytree(Path(os.environ["CAPKIT_DATA"], "label-files"), tmp_path / "labels")
    messidor = capkit.audit(labels / "messidor-2")
    assert messidor.data.counts().sum().tolist() == [1017, 270, 347, 75, 35]
    assert "ungraded: 4" in str(messidor) and len(messidor.missing) == 1744
    deepdrid = capkit.audit(labels / "deepdrid")
    assert deepdrid.data.counts().to_numpy().tolist() == [
        [540, 140, 234, 214, 72],
        [174, 46, 92, 68, 20],
    ]
    assert len(messidor.faults) <= 1 and not deepdrid.faults and deepdrid.patient_leaks.empty
