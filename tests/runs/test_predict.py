"""Grading new photographs, and seeing where the network looks."""

import codecs
import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import capkit
from capkit.cli import app


@pytest.fixture(scope="module")
def run(quick):
    return quick("joint")


@pytest.fixture
def predict(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(
        app, ["predict", str(run.folder), *words, "--out", "o.csv"]
    )


def test_an_unreadable_photograph_gets_a_row_and_the_rest_are_graded(run, predict, photograph):
    good = photograph("=1+1.jpg")
    Path("broken.heic").write_text("no picture")
    assert predict(".").exit_code == 1
    first, second = csv.DictReader(Path("o.csv").read_text("utf-8-sig").splitlines())
    alone = run.predict(good).iloc[0]
    assert first["path"] == "'=1+1.jpg" and first["error"] == "" and first["dr"] == str(alone["dr"])
    assert float(first["dme_p2"]) == pytest.approx(alone["dme_p2"], abs=1e-5)
    assert first["dr_name"] == run.grade_names["dr"][alone["dr"]]
    assert "HEIC" in second["error"] and second["dr"] == second["dr_p0"] == ""
    before = Path("o.csv").read_bytes()
    assert "--replace" in predict(str(good)).stderr and Path("o.csv").read_bytes() == before
    assert predict(str(good), "--replace").exit_code == 0
    assert predict("broken.heic", "absent.jpg", "--replace").stdout.startswith("Graded 0 of 2")


def test_every_table_says_its_encoding_to_excel(eyes, predict, photograph):
    assert predict(photograph("Müller.jpg").name).exit_code == 0
    assert "Müller" in Path("o.csv").read_text("utf-8-sig")
    capkit.course.practice_clinic(eyes, "clinic")
    small = {"preset": "smoke", "size": 32, "epochs": 1, "progress": False}
    capkit.study("ce", eyes, seeds=1, out="study", **small)
    (folder,) = Path("study").glob("*/*/seed-0")
    tables = list(Path().rglob("*.csv"))
    assert len(tables) >= 8 and "path" in capkit.open_run(folder).table
    assert [table for table in tables if not table.read_bytes().startswith(codecs.BOM_UTF8)] == []


def test_a_files_bytes_or_stream_is_one_photograph(run, photograph):
    path = photograph("eye.jpg")
    data, written = path.read_bytes(), io.BytesIO()
    written.write(data)  # and so it stands at its end
    expected = run.predict(path).drop(columns="path")
    with path.open("rb") as opened:
        forms = [io.BytesIO(data), written, opened, data, bytearray(data), memoryview(data)]
        for form in forms:
            assert run.predict(form).drop(columns="path").equals(expected)
        assert (run.pixels(forms) == run.pixels(path)).all()
    with pytest.warns(UserWarning, match="Could not read"):
        assert "not a JPEG" in run.predict(b"no picture")["error"].item()


def test_a_frame_or_a_data_set_gives_a_row_for_each_photograph(run, eyes, photograph, monkeypatch):
    paths = [photograph(f"photos/{name}.png", seed) for seed, name in enumerate(["b", "a", "007"])]
    monkeypatch.chdir(paths[0].parents[1])
    expected, frame = run.predict(paths), pd.DataFrame({"age": [50, 60, 70], "File name": paths})
    by_stem = pd.DataFrame({"age": [50, 60, 70]}, index=["b", "a", "007"])
    for form in (frame, by_stem, frame.assign(**{"File name": ["photos/b.png", "a", 7]})):
        found = run.predict(form)
        assert found[list(form)].equals(form) and found[list(expected)].set_axis(range(3)).equals(
            expected
        )
    assert run.predict(eyes)["path"].tolist() == list(map(str, eyes.table["path"]))
    with pytest.warns(UserWarning, match="Could not read"):
        lacking = run.predict(pd.DataFrame({"image": ["absent.png", None, "a"]}))
    assert lacking["dr"].notna().tolist() == [False, False, True]
    with pytest.raises(ValueError, match=r"age.*column="):
        run.predict(frame[["age"]])


def test_a_study_takes_a_frame_as_train_does(eyes):
    frame = eyes.table[["path", "dr"]]
    small = {"preset": "smoke", "size": 32, "epochs": 1, "seeds": 1, "progress": False}
    other = capkit.load("simulated", n=20, seed=1).table[["path", "dr"]]
    found = capkit.study("ce", frame, external={"other": other}, **small)
    assert found.failures.empty and {"test", "other"} <= set(found.table["split"])
    row = capkit.study("ce", frame, folds=2, **small).table.query("split == 'test'").iloc[-1]
    assert capkit.rerun(row, frame).scores.loc[("test", "dr"), "qwk"] == pytest.approx(row["qwk"])


def test_a_label_table_is_never_overwritten(predict, photograph):
    Path("o.csv").write_text("image,grade\n")
    result = predict(str(photograph()))
    assert result.exit_code == 1 and Path("o.csv").read_text() == "image,grade\n"


def test_an_activation_map_is_the_classifiers_weights_over_the_feature_maps(quick):
    data = capkit.load(n=60, merge=[0, 0, 1, 1, 1])
    run = quick(data=data, encoder="resnet10t", weights="random", size=64, epochs=1)
    _, maps = run.activation_maps(run.table.query("split == 'test'")["path"], grade=1)
    with torch.no_grad():
        (features,) = run.method.encoder.feature_maps(run.inputs("test"))
        weights = run.method.classifiers["dr"].weight.diff(dim=0)[0]
        expected = torch.einsum("c,nchw->nhw", weights, features) / 64**2
    np.testing.assert_allclose(maps[:, ::63, ::63], expected, rtol=1e-2, atol=1e-7)


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("recipe", ["cap-wae", "detach-daw"])
def test_maps_differ_by_grade_and_leave_the_run_as_it_was(quick, recipe, frozen):
    run = quick(recipe, frozen=frozen)
    paths = run.table["path"][:2]
    before = run.predict(paths)
    (pixels, healthy), (_, worst) = (run.activation_maps(paths, grade=grade) for grade in (0, 4))
    assert pixels.shape[:3] == healthy.shape == (2, 32, 32) and not np.allclose(healthy, worst)
    assert run.predict(paths).equals(before)
    assert np.allclose(run.activation_maps(paths[:1], against=paths[:1])[1], 0)
