import json
import random
import re
import shutil
from dataclasses import replace
from pathlib import Path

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
        assert set(run.predict(run.table["path"][:2])["warning"]) == {"the run is unfinished"}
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


@pytest.fixture(scope="module")
def whole(quick):
    return quick(frozen=True)


def use_every_file(path):
    run, others = capkit.open_run(path), capkit.load("simulated", n=20, seed=9)
    return (
        run.history,
        run.scores,
        run.table,
        run.predictions,
        run.predict(others.table["path"][0]),
        run.evaluate(others),
    )


def test_any_file_with_one_bit_flipped_is_named(whole, tmp_path):
    dice, names = random.Random(0), sorted(path.name for path in whole.folder.glob("[!.]*"))
    assert len(names) == 9
    for name in names:
        file = shutil.copytree(whole.folder, tmp_path / name) / name
        damaged = bytearray(file.read_bytes())
        damaged[dice.randrange(len(damaged) // 2, len(damaged))] ^= 1
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match=re.escape(f"{file} is damaged")):
            use_every_file(file.parent)


def less_two_rows(stored):
    return b"".join(stored.splitlines(keepends=True)[:-2])


@pytest.mark.parametrize("stored_earlier", [False, True])
@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("predictions.csv", less_two_rows),
        ("history.csv", less_two_rows),
        ("split.csv", lambda _: b""),
        ("weights.safetensors", lambda stored: stored[:-4096] + b"\xff" * 4096),
    ],
)
def test_plain_damage_is_named_even_without_checksums(
    whole, tmp_path, name, damage, stored_earlier
):
    file = shutil.copytree(whole.folder, tmp_path / "run") / name
    file.write_bytes(damage(file.read_bytes()))
    if stored_earlier:
        file.with_name(".checksums.json").unlink(missing_ok=True)
    with pytest.raises(ValueError, match=re.escape(f"{name} is damaged")):
        use_every_file(file.parent)


def test_an_edit_on_purpose_is_accepted_as_the_message_says(whole, tmp_path):
    file = shutil.copytree(whole.folder, tmp_path / "run") / "config.json"
    file.write_text(file.read_text().replace('"Mild"', '"Leve"'))
    with pytest.raises(ValueError, match=r"delete \.checksums\.json"):
        capkit.open_run(file.parent)
    file.with_name(".checksums.json").unlink()
    assert capkit.open_run(file.parent).grade_names["dr"][1] == "Leve"


def test_a_damaged_checkpoint_is_not_resumed(quick, unfinished):
    file = unfinished / "checkpoint.safetensors"
    file.write_bytes(file.read_bytes()[:-64] + bytes(64))
    with pytest.raises(ValueError, match=r"checkpoint\.safetensors is damaged"):
        quick(out=unfinished)


def test_stops_between_a_checksum_and_its_file_leave_the_old_file_valid(tmp_path, monkeypatch):
    files, replace = folder.RunFolder(tmp_path), Path.replace

    def stopping(draft, target):
        if target.name == "scores.json":
            raise KeyboardInterrupt
        return replace(draft, target)

    files.write("scores.json", 0)
    monkeypatch.setattr(Path, "replace", stopping)
    for attempt in range(1, 6):
        with pytest.raises(KeyboardInterrupt):
            files.write("scores.json", attempt)
        assert files.read("scores.json") == 0


def test_a_study_names_a_runs_damaged_table(eyes):
    found = capkit.study("ce", eyes, preset="smoke", size=32, epochs=1, seeds=1, progress=False)
    (file,) = found.folder.rglob("groups.csv")
    file.write_bytes(file.read_bytes().replace(b"1", b"2"))
    with pytest.raises(ValueError, match=r"groups\.csv is damaged"):
        found.means()
