"""Calls that once gave a wrong answer now give the right one, or a refusal that names the cause."""

import errno
import threading
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import timm
from PIL import Image, ImageDraw
from safetensors.torch import save_file
from sklearn.datasets import load_diabetes

import capkit
from capkit.data.photographs import prepare
from capkit.studies import runner
from capkit.zoo.encoders import Encoder

SMALL = {"preset": "smoke", "size": 32, "epochs": 1, "progress": False}


def test_a_run_made_without_a_folder_can_be_kept(quick, tmp_path):
    run = quick(epochs=1)
    expected, kept = run.predictions, run.save(tmp_path / "runs" / "kept")
    del run
    assert capkit.open_run(kept.folder).predictions.equals(expected)
    assert quick(
        epochs=1, out=kept.folder, on_epoch=lambda _: pytest.fail("trained again")
    ).finished
    with pytest.raises(FileExistsError, match="not empty"):
        quick(epochs=1).save(kept.folder)
    assert [path.name for path in kept.folder.parent.iterdir()] == ["kept"]


@pytest.mark.parametrize("frozen", [False, True])
def test_what_is_no_retina_gets_probabilities_and_no_grade(quick, eyes, frozen):
    eye = np.asarray(Image.open(eyes.table["path"][50]))
    board = np.kron(np.indices((8, 8)).sum(0) % 2, np.full((28, 28), 255)).astype("u1")
    found = quick(frozen=frozen, size=96).predict([eye, 0 * eye, board, eye[..., ::-1]])
    assert found["dr"].isna().tolist() == found["dr_name"].isna().tolist() == [False, *[True] * 3]
    assert np.allclose(found.filter(like="dr_p").sum(axis=1), 1)


def test_a_weights_file_must_fit_its_encoder(tmp_path):
    def saved(state):
        save_file(
            {key: value.contiguous() for key, value in state.items()}, tmp_path / "w.safetensors"
        )
        return str(tmp_path / "w.safetensors")

    for name, key in (("resnet10t", "conv1.0.weight"), ("test_vit", "patch_embed.proj.weight")):
        state = timm.create_model(name).state_dict()
        assert Encoder(name, 160, saved(state)).network.state_dict()[key].equal(state[key])
    right = timm.create_model("resnet18").state_dict()
    for state in (
        {f"model.{key}": right[key] for key in right},
        timm.create_model("resnet34").state_dict(),
    ):
        with pytest.raises(OSError, match="is of another network"):
            Encoder("resnet18", 32, saved(state))


def test_deep_pictures_share_one_depth_which_the_run_keeps(quick, eyes, tmp_path):
    def written(name, path, white, hot=False):
        values = (np.asarray(Image.open(path)) * (white / 255)).astype("u2")
        values[0, 0] = 1024 * hot
        (tmp_path / name).write_bytes(imagecodecs.png_encode(values))
        return tmp_path / name

    first = eyes.table["path"][0]
    plain, hot = (
        prepare(written(f"{hot}.png", first, 1023, hot), 32).pixels for hot in (False, True)
    )
    assert abs(plain.mean() - hot.mean()) < 0.1
    # The sensor has 12 bits, and the first picture is so dim that 10 would hold it.
    paths = [
        written(f"{n}.png", path, 4095 if n else 1000)
        for n, path in enumerate(eyes.table["path"][:20])
    ]
    data = capkit.load(pd.DataFrame({"image": paths, "grade": np.arange(20) % 2}))
    run = quick(data=data, epochs=1).save(tmp_path / "run")
    assert run.config["data"]["white"] == 4095
    assert run.pixels(paths[0]).mean() == pytest.approx(plain.mean() * 1000 / 4095, abs=1)
    with pytest.warns(UserWarning, match="Could not read"):
        assert "white was 4095" in run.predict(written("x.png", first, 60000))["error"].item()


def test_pictures_of_other_things_are_not_cropped_to_one_size(quick, tmp_path):
    for number in range(20):
        picture, radius = Image.new("RGB", (200, 200)), (15, 70)[number % 2] + number
        ImageDraw.Draw(picture).circle((100, 100), radius / (1 + (number % 2 == 0)), "orange")
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        picture.save(tmp_path / str(number % 2) / f"{number}.png")
    with pytest.raises(ValueError, match=r"10 of 20 pictures have no retina's edge.*crop=False"):
        quick(data=capkit.load(tmp_path))
    assert (
        not capkit.audit(tmp_path).trainable
        and quick(data=capkit.load(tmp_path, crop=False)).finished
    )


def test_simulated_eyes_recover_from_a_full_disk(tmp_path, monkeypatch):
    def half(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setenv("CAPKIT_CACHE", str(tmp_path))
    with monkeypatch.context() as full, pytest.raises(OSError, match="free some space"):
        full.setattr(Path, "write_bytes", half)
        capkit.load("simulated", n=20)
    file = Path(capkit.load("simulated", n=20).table["path"][0])
    whole = file.read_bytes()
    file.write_bytes(whole[:4096])
    assert capkit.audit("simulated", n=20).trainable and file.read_bytes() == whole


def test_a_study_returns_what_it_was_asked_for(eyes, tmp_path):
    capkit.study(["ce", "corn"], eyes, seeds=2, out=tmp_path, **SMALL)
    with (tmp_path / "scores.csv").open("a") as file:
        file.write("my note")
    found = capkit.study("ce", eyes, seeds=[1], out=tmp_path, **SMALL)
    assert found.means()[["recipe", "runs"]].to_numpy().tolist() == [["ce", 1]]
    assert capkit.open_study(tmp_path).means()["runs"].tolist() == [2, 2]
    assert [file for file in tmp_path.glob("scores*.csv") if "my note" in file.read_text("utf-8")]


def test_of_two_live_studies_with_other_settings_one_is_refused(eyes, tmp_path, monkeypatch):
    waiting, go_on, train_run = threading.Event(), threading.Event(), runner.train_run
    monkeypatch.setattr(
        runner, "train_run", lambda *a: (waiting.set(), go_on.wait(60), train_run(*a))[-1]
    )
    first = threading.Thread(
        target=capkit.study, args=("ce", eyes), kwargs={"seeds": 1, "out": tmp_path, **SMALL}
    )
    first.start()
    waiting.wait(60)
    try:
        with pytest.raises(FileExistsError, match="lr is"):
            capkit.study("ce", eyes, seeds=[5], lr=0.1, out=tmp_path, **SMALL)
    finally:
        go_on.set()
        first.join()
    assert set(capkit.open_study(tmp_path).table["seed"]) == {0}


def test_the_estimators_default_does_not_under_grade_a_long_tail():
    X, target = load_diabetes(return_X_y=True)
    y = np.digitize(target, np.quantile(target, [0.45, 0.7, 0.85, 0.95]))
    too_low = []
    for model in (capkit.OrdinalClassifier(), capkit.OrdinalClassifier("cap-wae")):
        said = model.set_params(random_state=0).fit(X[:300], y[:300]).predict(X[300:])
        too_low.append((said < y[300:]).mean())
    assert too_low[0] < too_low[1]
