"""`predict` says when a grade should not be trusted. All pictures here are simulated or drawn."""

import csv
import shutil

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter
from safetensors.torch import load_file
from sklearn.datasets import load_sample_image
from typer.testing import CliRunner

import capkit
from capkit.cli import app
from capkit.clinic.doubts import UNFAMILIAR
from capkit.zoo.encoders import Encoder


def marks(run, images):
    table = run.predict(images)
    return list(table["warning"]) if "warning" in table else [""] * len(table)


def knee(seed):
    """Two dim, soft bones with a gap between them."""
    rng, picture = np.random.default_rng(seed), Image.new("L", (160, 160), 15)
    pen, gap, left = ImageDraw.Draw(picture), 4 + seed % 2 * 6, rng.integers(30, 50)
    for top, bottom in ((-40, 80 - gap), (80 + gap, 200)):
        pen.rounded_rectangle((left, top, left + 80, bottom), 20, int(rng.integers(45, 58)))
    return picture.filter(ImageFilter.GaussianBlur(4))


@pytest.fixture(scope="module")
def knees(tmp_path_factory):
    folder = tmp_path_factory.mktemp("knees")
    for seed in range(40):
        (folder / str(seed % 2)).mkdir(exist_ok=True)
        knee(seed).save(folder / str(seed % 2) / f"{seed}.png")
    return capkit.load(folder, crop=False)


@pytest.fixture(scope="module")
def spoilt(eyes):
    with Image.open(eyes.table["path"].iloc[-1]) as eye:
        eye.load()
    soft = np.array(eye.filter(ImageFilter.GaussianBlur(eye.width / 50)))
    soft[np.array(eye).max(-1) < 20] = 0  # the rim is the camera's, and stays sharp
    blanks = [Image.new("RGB", (300, 200), colour) for colour in ("black", "white", "orange")]
    return [eye, *blanks, eye.point(lambda level: level // 8), soft]


@pytest.fixture(scope="module")
def run(quick):
    return quick(size=96)


@pytest.mark.parametrize("stored_earlier", [False, True])
def test_blank_dark_and_blurred_pictures_are_marked_and_only_retinas_are_graded(
    run, spoilt, tmp_path, stored_earlier
):
    folder = shutil.copytree(run.folder, tmp_path / "run")
    if stored_earlier:
        (folder / "familiar.safetensors").unlink()
    table = capkit.open_run(folder).predict(spoilt)
    first = [warning.split(";")[0] for warning in table["warning"]]
    assert first == ["", "blank", "blank", "blank", "very dark", "badly blurred"]
    assert table["dr"].isna().tolist()[:4] == [False, True, True, True]
    assert np.allclose(table.filter(like="dr_p").sum(axis=1), 1)
    assert table["warning"].str.contains(UNFAMILIAR).any() != stored_earlier


def test_a_retina_in_opencvs_order_is_marked_but_no_blue_picture_of_something_else(
    run, quick, knees, spoilt
):
    eye = np.array(spoilt[0])
    as_read, swapped, sky = marks(run, [eye, eye[..., ::-1], eye[99:199, 99:199, ::-1]])
    assert as_read == "" and swapped.startswith("red and blue look swapped") and "blue" not in sky
    assert "blue" not in marks(quick(data=knees, epochs=1), eye[..., ::-1])[0]


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("recipe", ["ce", "detach-daw"])
def test_a_picture_unlike_the_training_set_is_marked_and_held_out_eyes_are_not(
    quick, knees, recipe, frozen
):
    trained = quick(recipe, frozen=frozen, size=96)
    run = capkit.open_run(trained.folder)
    assert "warning" not in run.predict(run.predictions["path"])
    noise = np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype=np.uint8)
    assert all(UNFAMILIAR in mark for mark in marks(run, [noise, knees.table["path"][0]]))


@pytest.mark.parametrize("frozen", [False, True])
def test_a_run_on_dim_soft_knees_takes_knees_and_marks_eyes(quick, knees, spoilt, frozen):
    run = quick(data=knees, frozen=frozen, size=96)
    assert marks(run, [knee(100), knee(101), spoilt[0]]) == ["", "", UNFAMILIAR]


def test_enough_validation_eyes_stand_for_the_training_set(quick, knees, monkeypatch):
    graded, stages = [], Encoder.stages

    def counted(encoder, images):
        graded.append(0 if encoder.training else len(images))
        return stages(encoder, images)

    monkeypatch.setattr(Encoder, "stages", counted)
    data = capkit.load("simulated", n=120)
    run = quick(data=data, size=96, validation_fraction=0.6, on_epoch=lambda _: graded.clear())
    assert sum(graded) == len(run.predictions) + 8  # the pictures of noise
    assert all(UNFAMILIAR in mark for mark in marks(run, knees.table["path"][:8]))
    assert marks(run, data.table["path"]).count("") >= 118


def test_the_folder_keeps_a_few_averages_and_no_picture(run):
    (centres,) = load_file(run.folder / "familiar.safetensors").values()
    assert len(centres) <= 8 and centres.shape[1:] == (64,)


def test_a_method_without_an_encoder_gets_the_other_checks(quick, spoilt):
    class Colour(capkit.Method):
        def __init__(self, setup):
            super().__init__(setup)
            self.head = torch.nn.Linear(3, 5)

        def forward(self, inputs):
            return {"dr": self.head(inputs.mean((2, 3)))}

        def losses(self, outputs, grades, inputs):
            return {"ce": torch.nn.functional.cross_entropy(outputs["dr"], grades["dr"])}

    assert marks(quick(Colour, epochs=1), spoilt[:2]) == ["", "blank"]


def test_an_unfinished_run_grades_with_a_warning(quick, spoilt, tmp_path):
    def stop(history):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quick(out=tmp_path, on_epoch=stop)
    run = capkit.open_run(tmp_path)
    assert marks(run, spoilt[:1]) == ["the run is unfinished"]
    quick(out=tmp_path)
    assert marks(run, spoilt[:1]) == ["the run is unfinished"]  # it still holds the early weights
    assert marks(capkit.open_run(tmp_path), spoilt[:1]) == [""]


def test_the_command_counts_the_marked_rows(run, spoilt, tmp_path):
    for name, picture in zip("abc", spoilt, strict=False):
        picture.save(tmp_path / f"{name}.png")
    (tmp_path / "d.png").write_text("no picture")
    line = ["predict", run.folder, tmp_path, "--out", tmp_path / "o.csv"]
    said = CliRunner().invoke(app, list(map(str, line))).stdout.splitlines()[-1]
    assert "Graded 1 of 4" in said and "a warning on 2" in said
    rows = list(csv.DictReader((tmp_path / "o.csv").read_text("utf-8-sig").splitlines()))
    assert [row["warning"][:5] for row in rows] == ["", "blank", "blank", ""] and not rows[1]["dr"]


@pytest.mark.real_data
def test_on_idrid_photographs_of_other_things_are_marked_and_its_eyes_are_not(real_data):
    run = capkit.train("ce", "idrid", frozen=True, epochs=1, progress=False)
    assert marks(run, map(load_sample_image, ["china.jpg", "flower.jpg"])) == [UNFAMILIAR] * 2
    assert "warning" not in run.predict(run.table.query("split == 'test'")["path"][:16])
