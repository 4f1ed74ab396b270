"""Grading new photographs, and seeing where the network looks."""

import csv
from pathlib import Path

import numpy as np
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
    return lambda *images: CliRunner().invoke(
        app, ["predict", str(run.folder), *images, "--out", "o.csv"]
    )


def test_an_unreadable_photograph_gets_a_row_and_the_rest_are_graded(run, predict, photograph):
    good = photograph("=1+1.jpg")
    Path("broken.heic").write_text("no picture")
    assert predict(".").exit_code == 1
    first, second = csv.DictReader(Path("o.csv").read_text().splitlines())
    alone = run.predict(good).iloc[0]
    assert first["path"] == "'=1+1.jpg" and first["error"] == "" and first["dr"] == str(alone["dr"])
    assert float(first["dme_p2"]) == pytest.approx(alone["dme_p2"], abs=1e-5)
    assert first["dr_name"] == run.grade_names["dr"][alone["dr"]]
    assert "HEIC" in second["error"] and second["dr"] == second["dr_p0"] == ""
    assert predict(str(good)).exit_code == 0  # and replaces the earlier predictions
    assert predict("broken.heic", "absent.jpg").stdout.startswith("Graded 0 of 2")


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
