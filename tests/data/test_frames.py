"""A DataFrame is read like a label table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import capkit
from capkit.data.readers import files

NAMES = ["a.jpg", "b.jpg", "c.jpg", "d.jpg"]


@pytest.fixture
def folder(clinic):
    return clinic("image,grade\na.jpg,0\nb.jpg,2\nc.jpg,1\nd.jpg,0\n").parent


@pytest.fixture
def frame(folder):
    return pd.DataFrame({"image": [str(folder / name) for name in NAMES], "grade": [0, 2, 1, 0]})


@pytest.fixture
def no_walking(monkeypatch):
    monkeypatch.setattr(files, "photographs_in", lambda folder, *_: pytest.fail(f"walked {folder}"))


def test_a_frame_loads_like_its_file_and_is_not_changed(frame, folder):
    before = frame.copy()
    data, from_file = capkit.load(frame, seed=3), capkit.load(folder, seed=3)
    assert data.name == "table" and data.grade_names == from_file.grade_names
    pd.testing.assert_frame_equal(data.table, from_file.table)
    pd.testing.assert_frame_equal(frame, before)


def test_paths_that_exist_as_given_are_not_searched_for(frame, folder, monkeypatch, no_walking):
    expected = frame["image"].tolist()
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("USERPROFILE", str(folder))
    for paths, settings in (
        (expected, {}),
        ([Path(path) for path in expected], {}),
        ([Path("clinic", name) for name in NAMES], {}),
        ([f"~/{name}" for name in NAMES], {}),
        (NAMES, {"images": "clinic"}),
    ):
        assert capkit.load(frame.assign(image=paths), **settings).table["path"].tolist() == expected
    monkeypatch.chdir(folder)
    assert capkit.load(frame.assign(image=NAMES)).table["path"].tolist() == expected


def test_other_names_are_searched_for(frame, folder, monkeypatch):
    moved = frame.assign(image=[f"/old/disk/{name}" for name in NAMES])
    assert capkit.load(moved, images=folder).table["path"].tolist() == frame["image"].tolist()
    monkeypatch.chdir(folder.parent)
    stems = frame.assign(image=list("ABCD"))
    assert capkit.load(stems).table["path"].tolist() == frame["image"].tolist()


def test_a_namesake_never_stands_in_for_a_lost_path(frame, folder, monkeypatch, no_walking):
    monkeypatch.chdir(folder)
    frame.loc[1, "image"] = str(folder.parent / "lost" / "b.jpg")
    with pytest.raises(ValueError, match=r"table, row 1: no photograph '.*b\.jpg'\. Put"):
        capkit.load(frame)


def test_absolute_paths_in_a_file(frame, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    frame.to_csv(tmp_path / "elsewhere/labels.csv")
    assert capkit.load(tmp_path / "elsewhere/labels.csv").table.equals(capkit.load(frame).table)


@pytest.mark.parametrize(
    "column",
    [
        [0.0, 2.0, 1.0, np.nan],
        np.array([0, 2, 1, np.nan], np.float32),
        pd.array([0, 2, 1, pd.NA], "Int64"),
        pd.array(["0", "2", "1", pd.NA], "string"),
        np.array([0, "2", np.float32(1), None], object),
        pd.Categorical(["None", "Moderate", "Mild", None]),
        pd.Categorical(["z", "a", "m", None], ["z", "m", "a"], ordered=True),
        pd.Categorical(["-", "++", "+", "ungradable"], ["-", "+", "++", "ungradable"], True),
        pd.cut([1, 25, 15, 99], [0, 10, 20, 30]),
    ],
)
def test_grades_of_any_dtype_with_a_blank(frame, column):
    data = capkit.load(frame.assign(grade=column))
    assert data.table["dr"].tolist() == [0, 2, 1] and "ungraded: 1" in repr(data)


def test_ordered_categories_are_the_scale_unless_one_is_given(frame):
    frame["grade"] = pd.Categorical([3, 1, 2, 3], [4, 3, 2, 1], ordered=True)
    frame["dme"] = pd.Categorical(["wet"] * 4, ["dry", "wet"], ordered=True)
    data = capkit.load(frame)
    assert data.grade_names == {"dr": ("4", "3", "2", "1"), "dme": ("dry", "wet")}
    assert data.table["dr"].tolist() == [3, 1, 2, 3] and data.grades().tolist() == [1, 3, 2, 1]
    assert capkit.load(frame, grades=[1, 2, 3]).grades().tolist() == [2, 0, 1, 2]
    with pytest.raises(ValueError, match="no known order"):
        capkit.load(frame.assign(grade=pd.Categorical(list("pqrp"))))


def test_odd_headers_and_file_names_in_the_index(frame):
    expected = capkit.load(frame).table
    levels = pd.MultiIndex.from_tuples([("image", ""), ("grade", "first")])
    paths = [Path(path) for path in frame["image"]]
    for odd, settings in (
        (frame.set_axis([0, 1], axis=1), {"image": 0, "grade": 1}),
        (frame.set_axis(levels, axis=1), {}),
        (frame.assign(x=1, y=[[1, 2]] * 4).set_axis(["image", "grade", 7, 7], axis=1), {}),
        (frame.set_index("image"), {}),
        (frame.set_index("image", drop=False), {}),
        (frame.set_index("image").rename_axis(None), {}),
        (frame[["grade"]].set_axis(paths), {}),
        (frame.assign(visit=1).set_index(["visit", "image"]), {}),
        (frame.set_axis([5, 5, 5, 5]), {}),
    ):
        pd.testing.assert_frame_equal(capkit.load(odd, **settings).table, expected)


def test_faults_name_rows_by_their_labels(frame):
    frame = frame.assign(grade=[0, 2.5, 1, 7.5]).set_axis(["w", "x", "y", "y"])
    frame.loc["w", "image"] = None
    with pytest.raises(ValueError) as error:
        capkit.load(frame)
    for fault in ("'w': a row without", "'x': the grade '2.5'", "'y' (position 3): the grade"):
        assert f"table, row {fault}" in str(error.value)


def test_bad_frames_name_their_cause(frame, no_walking):
    for bad, settings, message in (
        (pd.DataFrame(), {}, "The table is empty"),
        (frame[:0], {}, "^The table has too few graded"),
        (frame[["grade"]], {}, "no column for the image"),
        (frame.set_axis([0, 1], axis=1), {}, "image= and grade="),
        (frame[["image", "grade", "grade"]], {}, "Rename all but one"),
        (frame.assign(severity=0), {}, "Name one with grade="),
        (frame.assign(patient=[1, np.nan, 2, np.nan]), {}, "fill it down"),
        (frame, {"patient": 0}, "Unknown patient column"),
        (frame, {"grdae": "x"}, "Did you mean 'grade'"),
    ):
        with pytest.raises(ValueError, match=message):
            capkit.load(bad, **settings)


def test_a_datasets_table_loads_again(frame, no_walking):
    eyes = capkit.load("simulated", n=20, label_noise=0.5)
    columns = ["path", "split", "dr", "dme"]
    assert capkit.load(eyes.table).table.equals(eyes.table[columns])
    assert capkit.load(eyes.table, grade="true_dr").table["dr"].equals(eyes.table["true_dr"])
    loaded = capkit.load(frame.assign(patient=["p1", "unknown", "unknown", "p1"]))
    before = loaded.table.copy()
    assert capkit.load(loaded.table).table.equals(before) and loaded.table.equals(before)


def test_predictions_are_not_taken_for_labels(eyes):
    with pytest.raises(ValueError, match="Name one with grade="):
        capkit.load(eyes.table.assign(dr_p0=0.5))


def test_a_frame_as_the_test_set(frame, folder, eyes):
    frame = frame.assign(image=NAMES).rename(columns={"grade": "y"})
    data = capkit.load(frame[:2], test=frame[2:], images=folder, grade="y", grades=range(3))
    assert data.table["split"].tolist() == ["train", "train", "test", "test"]
    assert data.table["dr"].tolist() == [0, 2, 1, 0]
    assert capkit.load(n=20, seed=1, test=eyes.table).counts().sum(axis=1).tolist() == [15, 60]


def test_a_frame_is_audited(frame, folder):
    frame.loc[4] = [str(folder / "gone.jpg"), 1]
    frame.loc[5] = [None, 1]
    report = capkit.audit(frame)
    assert report.missing["path"].tolist() == [str(folder / "gone.jpg")]
    assert len(report.faults) == 1 and "row 5" in str(report) and not report.trainable
