"""Other users, other programs, full disks and little memory."""

import errno
import json
import os
import shutil
import stat
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import capkit
from capkit.cli import app
from capkit.data import cache
from capkit.runs import checkpoints, stems
from capkit.runs.folder import RunFolder
from capkit.zoo.encoders import IMAGENET, Tiny, normalisation_of

HALVES = {"encoder": "test_resnet.r160_in1k", "weights": "random", "epochs": 2}  # mean 0.5


def stop(history):
    raise KeyboardInterrupt


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no umask")
def test_every_file_of_a_run_and_a_study_has_the_umasks_mode(quick, eyes, tmp_path):
    before = os.umask(0o027)
    try:
        with pytest.raises(KeyboardInterrupt):
            quick(frozen=True, out=tmp_path / "unfinished", on_epoch=stop)
        temporary = quick(epochs=1)
        shutil.copytree(temporary.folder, tmp_path / "copied")
        small = {"preset": "smoke", "size": 32, "epochs": 1, "seeds": 1, "progress": False}
        capkit.study(["ce"], eyes, out=tmp_path / "study", keep_weights=True, **small)
    finally:
        os.umask(before)
    paths = list(tmp_path.rglob("[!.]*"))
    assert sum(path.suffix == ".safetensors" for path in paths) >= 5
    for path in paths:
        assert stat.S_IMODE(path.stat().st_mode) == (0o750 if path.is_dir() else 0o640), path


def test_a_table_that_a_mocked_excel_holds_open_stops_no_run(quick, tmp_path, monkeypatch):
    replace = Path.replace

    def as_on_windows(draft, target):
        if target.name in ("history.csv", "split.csv") and target.exists():
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(draft, target)

    with pytest.raises(KeyboardInterrupt):
        quick(out=tmp_path, on_epoch=stop)
    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.warns(UserWarning, match="may be open in another program") as heard:
        run = quick(out=tmp_path)
    assert len(heard) == 2 and len(capkit.open_run(tmp_path).history) == 3
    assert run.predictions.equals(quick().predictions)


@pytest.mark.parametrize(
    "exhaust", [lambda: torch.empty(2**58), lambda: np.empty(2**58), lambda: bytearray(2**58)]
)
def test_memory_running_out_in_predict_or_audit_gives_advice(
    quick, photograph, tmp_path, monkeypatch, exhaust
):
    run, eye = quick(epochs=1), photograph("clinic/0/a.png")
    photograph("clinic/1/b.png", 1)
    monkeypatch.setattr(Tiny, "forward_features", lambda *_: exhaust())
    monkeypatch.setattr(cache, "prepare", lambda *_: exhaust())
    with pytest.raises(MemoryError, match=r"ran out of memory\. Close other programs"):
        run.predict(eye)
    for line in (
        ["predict", run.folder, eye, "--out", tmp_path / "o.csv"],
        ["audit", eye.parents[1]],
    ):
        result = CliRunner().invoke(app, list(map(str, line)))
        assert result.exit_code == 1 and isinstance(result.exception, SystemExit)
        assert result.stderr.count("out of memory") == result.stderr.count("Close other") == 1


@pytest.mark.parametrize(
    "full",
    [OSError(errno.ENOSPC, "No space left on device"), OSError("64 requested and 0 written")],
)
def test_a_mocked_full_disk_is_named(quick, photograph, tmp_path, monkeypatch, full):
    def fail(*_, **__):
        raise full

    run, eye, out = quick(epochs=1), photograph("clinic/0/a.png"), tmp_path / "o.csv"
    photograph("clinic/1/b.png", 1)
    monkeypatch.setattr("pathlib.Path.write_bytes", fail)
    monkeypatch.setattr("pandas.DataFrame.to_csv", fail)
    audited = CliRunner().invoke(app, ["audit", str(eye.parents[1])]).stderr
    assert os.environ["CAPKIT_CACHE"] in audited and audited.count("set CAPKIT_CACHE") == 1
    said = CliRunner().invoke(app, ["predict", str(run.folder), str(eye), "--out", str(out)]).stderr
    assert f"Could not write {out}" in said and "free some space" in said
    assert not list(tmp_path.glob("*.csv"))


def test_each_encoder_has_its_own_normalisation():
    halves = ((0.5,) * 3,) * 2
    assert normalisation_of("timm/vit_base_patch16_224.augreg2_in21k_ft_in1k") == halves
    assert normalisation_of("resnet18") == normalisation_of("facebook/dinov2-small") == IMAGENET


@pytest.mark.parametrize("frozen", [False, True])
def test_a_run_trains_and_predicts_with_it(quick, frozen):
    trained = quick(frozen=frozen, **HALVES)
    run, paths = capkit.open_run(trained.folder), trained.predictions["path"]
    pixels, module, fed = torch.from_numpy(run.pixels(paths)), run.module(), []
    encoder = module.stem.encoder if frozen else module.method.encoder
    encoder.register_forward_pre_hook(lambda _, inputs: fed.extend(inputs))
    np.testing.assert_allclose(module(pixels)[:, 0].detach(), run.predictions["dr_p0"], atol=1e-4)
    torch.testing.assert_close(fed[0], pixels.permute(0, 3, 1, 2) / 127.5 - 1)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_run_stored_without_it_keeps_imagenets_and_resumes(quick, tmp_path, monkeypatch, frozen):
    with monkeypatch.context() as earlier:
        earlier.setattr(stems, "normalisation_of", lambda _: IMAGENET)
        expected = quick(frozen=frozen, **HALVES).predictions
        with pytest.raises(KeyboardInterrupt):
            quick(frozen=frozen, out=tmp_path, on_epoch=stop, **HALVES)
    config = json.loads((tmp_path / "config.json").read_bytes())
    del config["normalisation"]
    config |= {"format": 1, "input_shape": [1]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / ".checksums.json").unlink()
    assert quick(frozen=frozen, out=tmp_path, **HALVES).predictions.equals(expected)
    again = capkit.open_run(tmp_path).predict(expected["path"])
    np.testing.assert_allclose(again["dr_p0"], expected["dr_p0"], atol=1e-5)
    assert not quick(frozen=frozen, **HALVES).predictions.equals(expected)


@pytest.mark.parametrize(("place", "saves"), [("runs", 12), ("drive/MyDrive/runs", 2)])
def test_a_cloud_drive_is_spared_most_checkpoints(quick, tmp_path, monkeypatch, place, saves):
    """Epochs of a minute, and a checkpoint that the ration makes as dear as a paper preset's."""
    clock, written, write = [0.0], [], RunFolder.write
    monkeypatch.setattr(checkpoints, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(checkpoints, "CLOUD_BYTES_PER_SECOND", 400)

    def counted(folder, name, *rest):
        written.append(name)
        write(folder, name, *rest)

    monkeypatch.setattr(RunFolder, "write", counted)
    run = quick(out=tmp_path / place, epochs=12, on_epoch=lambda _: clock.insert(0, clock[0] + 60))
    assert run.finished and written.count("checkpoint.safetensors") == saves
