import pytest

import capkit
from capkit.data.cache import cached_photographs
from capkit.data.splits import with_validation

HEADER = "Image name,Retinopathy grade,Risk of macular edema "


@pytest.fixture
def labels(photograph, tmp_path, monkeypatch):
    """A generated tree in the published layout; gives its training table."""
    root = "idrid/B. Disease Grading"
    for name in ("a. Training Set/IDRiD_001", "a. Training Set/IDRiD_002", "b. Testing Set/IDRiD_001"):
        photograph(f"{root}/1. Original Images/{name}.jpg")
    truth = tmp_path / root / "2. Groundtruths"
    truth.mkdir()
    (truth / "b. IDRiD_Disease Grading_Testing Labels.csv").write_text(f"{HEADER}\nIDRiD_001,4,1\n")
    train = truth / "a. IDRiD_Disease Grading_Training Labels.csv"
    train.write_text(f"{HEADER},,,\nIDRiD_001,3,2,,,\nIDRiD_002,0,0,,,\n")
    monkeypatch.setenv("CAPKIT_DATA", str(tmp_path))
    return train


def test_by_name_by_folder_and_by_auto(labels):
    for source in ("idrid", "IDRiD", "auto", labels.parents[1], str(labels.parents[2])):
        table = capkit.load(source).table
        assert table.iloc[:, 1:].to_numpy().tolist() == [["train", 3, 2], ["train", 0, 0], ["test", 4, 1]]
        assert table["path"].is_unique


def test_a_table_saved_again_by_a_spreadsheet_reads_the_same(labels):
    clean = capkit.load("idrid").table
    text = f"Grades\r\n\r\n{HEADER.upper()}\r\nidrid_001.JPG, 3.0,2\r\n,,\r\nIDRiD_002,0,0\r\n"
    labels.write_text(text.replace(",", ";"), encoding="utf-8-sig")
    assert capkit.load("idrid").table.equals(clean)


def test_faulty_rows_are_reported_together(labels):
    labels.write_text(f"{HEADER}\nIDRiD_001,2.5,0\nIDRiD_009,1,0\nIDRiD_002,1,0\nIDRiD_002,2,0\n")
    with pytest.raises(ValueError, match=r"(?s)line 2.*2\.5.*line 3.*IDRiD_009.*line 5.*other grades"):
        capkit.load("idrid")


def test_a_missing_data_set_says_where_and_how(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPKIT_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"zenodo\.org.*CAPKIT_DATA") as error:
        capkit.load("idrid")
    assert str(tmp_path / "idrid") in str(error.value)


def test_a_dataset_refuses_a_grade_off_its_scale(eyes):
    with pytest.raises(ValueError, match="dr must be one of"):
        capkit.Dataset("mine", eyes.table, {"dr": ["well", "ill"]})


@pytest.mark.real_data
def test_the_published_counts_and_copies(real_data):
    data = capkit.load("idrid")
    assert data.counts("dr").to_numpy().tolist() == [[134, 20, 136, 74, 49], [34, 5, 32, 19, 13]]
    assert data.counts("dme").to_numpy().tolist() == [[177, 41, 195], [45, 10, 48]]
    groups = cached_photographs(data.table["path"], 224).groups
    assert len(set(groups)) == 516 - 6
    for seed in range(30):
        split = with_validation(data.table, "dr", groups, 0.15, seed)["split"]
        assert not set(groups[split == "train"]) & set(groups[split == "validation"])
