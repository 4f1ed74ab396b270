import json
from dataclasses import replace

import pytest
from filelock import FileLock

import capkit
from capkit.runs import folder


def stop_after(epochs):
    def stop(history):
        if len(history) == epochs:
            raise KeyboardInterrupt

    return stop


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}


@pytest.fixture
def unfinished(quick, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        quick(out=tmp_path, on_epoch=stop_after(1))
    return tmp_path


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [("cap-wae", {}), ("cap-wae", {"frozen": True, "schedule": "plateau"}), ("detach-daw", {})],
)
def test_an_interrupted_run_opens_and_resumes_to_the_same_end(quick, tmp_path, recipe, settings):
    for epochs in (1, 3, 5):
        with pytest.raises(KeyboardInterrupt):
            quick(recipe, out=tmp_path, epochs=5, on_epoch=stop_after(epochs), **settings)
        run = capkit.open_run(tmp_path)
        assert not run.finished and len(run.history) == epochs
        with pytest.warns(UserWarning, match="unfinished"):
            assert len(run.predict(run.table["path"][:2])) == 2
    resumed = quick(recipe, out=tmp_path, epochs=5, **settings)
    assert resumed.predictions.equals(quick(recipe, epochs=5, **settings).predictions)


def test_a_stop_between_checkpoint_and_weights_is_mended(quick, unfinished):
    (unfinished / "weights.safetensors").unlink()
    assert quick(out=unfinished).predictions.equals(quick().predictions)


def test_a_failed_write_leaves_the_last_checkpoint(quick, unfinished, monkeypatch):
    def fill_the_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    before = contents(unfinished)
    monkeypatch.setattr(folder, "save_file", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        quick(out=unfinished)
    assert contents(unfinished) == before


def test_a_finished_run_is_returned_and_a_different_one_refused(quick, eyes, tmp_path):
    quick(out=tmp_path)
    before, relabelled = contents(tmp_path), replace(eyes, table=eyes.table.assign(dr=1))
    assert quick(out=tmp_path, on_epoch=lambda _: pytest.fail("trained again")).finished
    for change, named in (
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"lr": 0.1}, "lr is"),
        ({"recipe": "daw"}, "recipe is"),
        ({"data": relabelled}, "data is"),
    ):
        with pytest.raises(FileExistsError, match=named):
            quick(out=tmp_path, **change)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["thesis.tex", "config.json"])
def test_a_folder_of_other_things_is_left_alone(quick, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises((FileExistsError, ValueError), match="not a run"):
        quick(out=tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


def test_a_live_folder_is_refused(quick, unfinished):
    with FileLock(unfinished / ".lock"), pytest.raises(FileExistsError, match="Another process"):
        quick(out=unfinished)


def test_a_truncated_checkpoint_is_named(quick, unfinished):
    checkpoint = unfinished / "checkpoint.safetensors"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"checkpoint\.safetensors is damaged"):
        quick(out=unfinished)


def test_a_newer_format_and_an_unfinished_run_say_what_to_do(unfinished):
    with pytest.raises(FileNotFoundError, match="resume"):
        _ = capkit.open_run(unfinished).scores
    (unfinished / "config.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ValueError, match="Upgrade"):
        capkit.open_run(unfinished)


def test_a_temporary_folder_lasts_as_long_as_its_run(quick):
    run = quick(epochs=1)
    path = run.folder
    assert path.is_dir()
    del run
    assert not path.exists()
