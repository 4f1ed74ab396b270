"""No score is given on an eye, a copy or a patient that the grader has learned from."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
from PIL import Image

import capkit
from capkit.data.cache import surveyed
from capkit.zoo import lesion_probe

SMALL = {"preset": "smoke", "size": 32, "epochs": 1, "progress": False}


def tangled(eyes, folder, seed):
    """A table whose split ignores its patients and copies. `eye` and `who` tell the truth."""
    rng = np.random.default_rng(seed)
    eye, who = rng.integers(60, size=50), rng.integers(90, size=50)
    for row, number in enumerate(eye):
        Image.open(eyes.table["path"][number]).save(
            folder / f"{row}.jpg", quality=int(rng.choice([85, 95]))
        )
    return pd.DataFrame(
        {
            "image": [str(folder / f"{row}.jpg") for row in range(50)],
            "grade": 1 + eyes.table["dr"].to_numpy()[eye],
            "patient": [f"{rng.choice(['P', 'p'])}{number}" for number in who],
            "split": rng.choice(
                ["train", "test", "val"], 50, p=[0.8, 0.2 - seed % 2 / 10, seed % 2 / 10]
            ),
            "eye": eye,
            "who": who,
        }
    )


def assert_apart(used, truth):
    rows = truth.drop(columns="split").merge(
        used[["path", "split"]], left_on="image", right_on="path"
    )
    assert all(rows.groupby(key)["split"].nunique().max() == 1 for key in ("eye", "who"))


@pytest.mark.parametrize("seed", range(6))
def test_whoever_made_the_split_no_held_out_eye_is_known(eyes, tmp_path, seed):
    truth = tangled(eyes, tmp_path, seed)
    data = capkit.load(truth, grades=range(1, 6))
    run = capkit.train("ce", data, seed=seed, **SMALL)
    assert_apart(run.table, truth)
    tested = set(truth.query("split == 'test'")["image"])
    assert set(run.predictions.query("split == 'test'")["path"]) == tested
    assert f"({len(truth) - len(run.table)})" in run.notes[0]
    found = capkit.features(data, preset="smoke", size=32, seed=seed)
    assert sum(len(grades) for _, grades in found.values()) == len(run.table)

    for folds in (None, 2):
        study = capkit.study("ce", data, seeds=1, folds=folds, **SMALL)
        assert study.failures.empty
        for place in set(study.table["folder"]):
            assert_apart(capkit.open_run(study.folder / place).table, truth)

    # A row that training gave up is still the like of a test eye, and of no training eye.
    assert len(run.evaluate(data, split="test"))
    learned = truth[truth["image"].isin(run.table.query("split == 'train'")["path"])]
    fresh = capkit.load("simulated", n=20, seed=50 + seed)
    for leak in (
        {"path": learned["image"].iloc[0]},
        {"patient": learned["patient"].iloc[0].swapcase()},
    ):
        table = fresh.table.assign(patient="")
        table.loc[19, list(leak)] = list(leak.values())
        with pytest.raises(ValueError, match="has learned from"):
            run.evaluate(replace(fresh, table=table))
        with pytest.raises(ValueError, match="has learned from"):
            capkit.train("ce", replace(fresh, table=table), start_from=run, **SMALL)
        with pytest.raises(ValueError, match="has learned from"):
            capkit.study(
                "ce", replace(data, table=run.table), external=replace(fresh, table=table), **SMALL
            )


def test_a_copy_is_known_after_the_originals_are_gone(quick, eyes, tmp_path):
    (tmp_path / "home").mkdir()
    paths = [shutil.copy(path, tmp_path / "home") for path in eyes.table["path"]]
    run = quick(data=replace(eyes, table=eyes.table.assign(path=paths)), epochs=1)
    Image.open(paths[0]).save(tmp_path / "again.jpg", quality=80)
    shutil.rmtree(tmp_path / "home")
    other = capkit.load("simulated", n=20, seed=3)
    other.table.loc[0, "path"] = str(tmp_path / "again.jpg")
    with pytest.raises(ValueError, match=r"learned from 1 of these 20.*again"):
        run.evaluate(other)


def test_ids_that_may_match_by_chance_are_asked_about(quick, eyes):
    home = eyes.table[["path", "dr"]].assign(patient=np.arange(60) // 2)
    away = capkit.load("simulated", n=20, seed=3).table[["path", "dr"]].assign(patient=range(20))
    with pytest.raises(ValueError, match=r"same_patients=True.*same_patients=False"):
        capkit.load(home, test=away)
    for same, training in ((True, 20), (False, 60)):
        data = capkit.load(home, test=away, same_patients=same)
        assert (quick(data=data, epochs=1).table["split"] != "test").sum() == training
    run = quick(data=capkit.load(home), epochs=1)
    with pytest.raises(ValueError, match="same_patients=False"):
        run.evaluate(away)
    assert len(run.evaluate(capkit.load(away, same_patients=False)))


def test_guessed_patients_on_both_sides_of_a_given_split_are_asked_about(photograph, tmp_path):
    names = [
        f"{s}/{n % 2}/{n}_{e}.png"
        for s in ("train", "test")
        for n in range(4)
        for e in ("left", "right")
    ]
    for seed, name in enumerate(names):
        photograph(f"set/{name}", seed)
    with pytest.raises(ValueError, match="same_patients="):
        capkit.load(tmp_path / "set")
    assert capkit.load(tmp_path / "set", same_patients=False).table["namesake"].sum() == 8


@pytest.mark.parametrize("header", ["ID", "Name", "Pat_UID", "chart no"])
def test_a_column_that_may_name_the_patients_is_asked_about(eyes, header):
    frame = eyes.table[["path", "dr"]].assign(**{header: np.arange(60) // 2})
    with pytest.raises(ValueError, match=f"patient='{header}'.*patient=False"):
        capkit.load(frame)
    assert capkit.load(frame, patient=header).table["patient"].nunique() == 30
    assert "patient" not in capkit.load(frame.assign(**{header: range(60)})).table


def test_dicom_files_name_their_patients(eyes, tmp_path):
    for row, path in enumerate(eyes.table["path"][:30]):
        file = pydicom.Dataset()
        file.SOPClassUID, file.PatientID = (
            pydicom.uid.OphthalmicPhotography8BitImageStorage,
            f"P{row // 2}",
        )
        file.set_pixel_data(np.asarray(Image.open(path)), "RGB", 8)
        (tmp_path / str(row % 3)).mkdir(exist_ok=True)
        file.save_as(tmp_path / str(row % 3) / f"IM{row}", enforce_file_format=True)
    table = capkit.load(tmp_path).table
    assert (
        table["patient"].nunique() == 15 and table.groupby("patient")["split"].nunique().max() == 1
    )


def test_eyes_that_taught_the_probe_train_and_are_never_scored(quick, eyes, tmp_path, monkeypatch):
    taught = eyes.table["path"][::3]
    np.save(tmp_path / "taught.npy", surveyed(taught, 32).signatures)
    monkeypatch.setattr(lesion_probe, "SIGNATURES", tmp_path / "taught.npy")
    monkeypatch.setattr("capkit.runs.split.has_a_trained_probe", lambda s: s.pooling == "lesions")
    run = quick("lesions")
    assert not run.predictions["path"].isin(taught).any() and "lesion probe (5)" in run.notes[0]
    assert set(taught[:15]) <= set(run.table.query("split == 'train'")["path"])
    found = capkit.study(["recommended", "lesions"], eyes, folds=2, seeds=1, **SMALL)
    assert set(found.differences("recommended")["images"]) == {30}


def test_five_patients_ten_eyes_adapt_a_grader(quick):
    rows = capkit.load("simulated", n=40, seed=3).table.groupby("dr").head(2)
    local = capkit.load(rows[["path", "dr"]].assign(patient=rows["dr"]))
    run = quick(data=local, start_from=quick(epochs=1), epochs=1)
    assert run.table["split"].value_counts().to_dict() == {"train": 8, "validation": 2}


@pytest.mark.real_data
def test_the_published_sets_do_not_leak_by_default(real_data):
    settings = {"preset": "smoke", "epochs": 1, "progress": False}
    run = capkit.train("ce", "idrid", **settings)
    used = run.table.query("split != 'test'")["path"].map(lambda path: Path(path).stem)
    assert len(run.table) == 515 and "IDRiD_118" not in set(used)
    known = capkit.runs.split.are_among(
        np.load(lesion_probe.SIGNATURES), surveyed(run.table["path"]).signatures, 2
    )
    assert known.sum() == 42 and "test" not in set(run.table["split"][known])
    table = capkit.load("zenodo-dr-7").table
    tens = table["path"].map(lambda path: int(Path(path).stem) // 10)
    assert table["split"].groupby(tens).nunique().max() == 1
