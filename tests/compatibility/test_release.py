"""What was written against, or stored by, an earlier release still works."""

import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

import capkit
from capkit.course.runner import run_lesson

user = SimpleNamespace(**runpy.run_path(Path(__file__).with_name("user.py")))
FIRST, SECOND = RELEASES = user.FIRST, user.SECOND
LESSONS = {FIRST: 11, SECOND: 12}
RELEASED_ENCODER, PRESENT_ENCODER = "resnet50.a1_in1k", "resnet50.tv_in1k"
# An earlier release's record of the user's code cannot be compared, and training again says so.
pytestmark = pytest.mark.filterwarnings("ignore:.*cannot tell whether")


@pytest.fixture
def upgraded(stored, releases_cache, monkeypatch):
    """`stored`, for a user who also still has the cache that those releases filled."""
    monkeypatch.setenv("CAPKIT_CACHE", str(releases_cache))
    return stored


def open_stored(folder, name):
    return capkit.open_run(folder / "runs" / name, method=user.Smoothed if name == "own" else None)


def assert_alike(ours, theirs):
    pd.testing.assert_frame_equal(ours[list(theirs)], theirs, atol=1e-5, rtol=0)


def assert_predicts_as_stored(run):
    expected = run.predictions.drop(columns=run.predictions.filter(regex="^(true_|split)"))
    assert_alike(run.predict(expected["path"]), expected)


def assert_same_run(ours, theirs):
    def predictions(run):  # each has its eyes in its own cache
        return run.predictions.assign(path=[Path(path).name for path in run.predictions["path"]])

    assert_alike(predictions(ours), predictions(theirs))
    assert_alike(ours.history, theirs.history.drop(columns="seconds"))
    assert theirs.config["settings"].items() <= ours.config["settings"].items()
    assert ours.method.state_dict().keys() == theirs.method.state_dict().keys()


def untrained_again(history):
    raise AssertionError("A finished run trained again.")


@pytest.mark.compatibility
@pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release in RELEASES for name in user.STORED[release]]
)
def test_a_stored_run_opens_and_predicts_alike(stored, release, name):
    assert_predicts_as_stored(open_stored(stored[release], name))


@pytest.mark.compatibility
@pytest.mark.parametrize("name", user.RUNS)
def test_the_same_call_trains_the_same_run(stored, name):
    ours = user.train(name)
    for release in RELEASES:
        if name in user.STORED[release]:
            assert_same_run(ours, open_stored(stored[release], name))


@pytest.mark.compatibility
@pytest.mark.parametrize("name", user.INTERRUPTED)
@pytest.mark.parametrize("release", RELEASES)
def test_an_interrupted_run_resumes_to_the_same_end(upgraded, release, name, tmp_path):
    folder, epochs = shutil.copytree(upgraded[release] / "interrupted" / name, tmp_path / "run"), []
    resumed = user.train(name, out=folder, on_epoch=lambda history: epochs.append(len(history)))
    assert epochs == [3]
    assert_alike(resumed.predictions, open_stored(upgraded[release], name).predictions)


@pytest.mark.compatibility
@pytest.mark.parametrize("release", RELEASES)
def test_a_stored_study_compares_alike_and_goes_on(upgraded, release, tmp_path):
    folder = shutil.copytree(upgraded[release] / "study", tmp_path / "study")
    before = capkit.open_study(folder).table
    differences = pd.read_csv(upgraded[release] / "differences.csv")
    assert_alike(capkit.open_study(folder).differences("ce"), differences)
    more = capkit.study(["ce", "cap-wae"], user.eyes(), out=folder, **user.STUDY | {"seeds": 2})
    assert len(more.table) == 2 * len(before)
    assert_alike(more.table.query("seed == 0"), before)


@pytest.mark.compatibility
def test_an_adapted_run_opens_and_a_stored_run_adapts_alike(stored, tmp_path):
    first = stored[SECOND] / "runs" / "cap-wae"
    folder = shutil.copytree(stored[SECOND] / "adapted", tmp_path / "run")
    theirs = user.adapt(first, out=folder, on_epoch=untrained_again)
    assert_predicts_as_stored(theirs)
    assert_same_run(user.adapt(first), theirs)


@pytest.mark.compatibility
@pytest.mark.parametrize("recipe", user.ESTIMATED)
def test_the_estimator_predicts_alike(stored, recipe):
    assert_alike(user.estimated(recipe), pd.read_csv(stored[SECOND] / f"estimated-{recipe}.csv"))


@pytest.mark.compatibility
class TestThePaperPresetsEarlierEncoder:
    """A call that began on it stays on it, though the preset now names another."""

    @pytest.fixture
    def paper(self, upgraded):
        return upgraded[SECOND] / "paper"

    def test_a_finished_run_opens_and_is_returned(self, paper, tmp_path):
        folder = shutil.copytree(paper / "finished", tmp_path / "run")
        assert_predicts_as_stored(capkit.open_run(folder))
        again = user.train_paper(out=folder, on_epoch=untrained_again)
        assert again.config["settings"]["encoder"] == RELEASED_ENCODER

    def test_an_interrupted_run_resumes(self, paper, tmp_path):
        folder, epochs = shutil.copytree(paper / "interrupted", tmp_path / "run"), []
        resumed = user.train_paper(out=folder, on_epoch=lambda history: epochs.append(len(history)))
        assert epochs == [2] and resumed.config["settings"]["encoder"] == RELEASED_ENCODER
        assert_alike(resumed.predictions, capkit.open_run(paper / "finished").predictions)

    @pytest.mark.parametrize("adaptations", [1, 2])
    def test_a_run_starts_from_it(self, paper, adaptations):
        first = paper / "finished"
        for _ in range(adaptations):
            first = user.train_paper(start_from=first, epochs=1)
            assert first.config["settings"]["encoder"] == RELEASED_ENCODER

    def test_a_run_that_started_from_it_stands_alone(self, paper, tmp_path):
        first = shutil.copytree(paper / "finished", tmp_path / "first")
        call = {"start_from": first, "epochs": 1, "out": tmp_path / "run"}
        user.train_paper(**call)
        shutil.rmtree(first)
        assert user.train_paper(on_epoch=untrained_again, **call).finished

    def test_a_row_of_a_study_is_rerun(self, paper):
        again = capkit.rerun(capkit.open_study(paper / "study").table.iloc[0], user.few_eyes())
        assert again.config["settings"]["encoder"] == RELEASED_ENCODER
        assert_alike(again.predictions, capkit.open_run(paper / "finished").predictions)

    def test_a_study_goes_on(self, paper, tmp_path):
        folder = shutil.copytree(paper / "study", tmp_path / "study")
        before = capkit.open_study(folder).table
        more = user.study_paper(folder, seeds=2).table
        assert len(more) == 2 * len(before) and set(more["encoder"]) == {RELEASED_ENCODER}
        assert_alike(more.query("seed == 0"), before)

    def test_a_fresh_folder_gets_the_present_one(self, tmp_path):
        fresh = user.train_paper(out=tmp_path, epochs=1)
        assert fresh.config["settings"]["encoder"] == PRESENT_ENCODER


@pytest.mark.compatibility
@pytest.mark.filterwarnings("ignore:Widget.*is deprecated")
@pytest.mark.parametrize("release", RELEASES)
def test_names_signatures_and_flags_hold(stored, release):
    released, now = json.loads((stored[release] / "interface.json").read_text()), user.interface()
    assert [name for name in released if name not in now] == []
    for name, old in released.items():
        if old is None:
            continue
        if name.endswith("Run.screening"):  # still the third grade, which need not be called 2
            old = [[*one[:2], "None"] if one[0] == "grade" else one for one in old]
        by_position = [one for one in old if one[1].startswith("POSITIONAL")]
        assert now[name][: len(by_position)] == by_position, name
        assert all(one in now[name] for one in old), name
        added = [one for one in now[name] if one not in old and not one[1].startswith("VAR")]
        assert all(default is not None for _, _, default in added), name


@pytest.mark.released_lessons
@pytest.mark.parametrize(
    ("release", "number"), [(release, n) for release in RELEASES for n in range(LESSONS[release])]
)
def test_a_students_copy_of_a_released_lesson_runs(sources, release, number, tmp_path):
    (lesson,) = (sources[release] / "notebooks").glob(f"{number:02d}_*.ipynb")
    smoke = {"DATA": "simulated", "PRESET": "smoke"}
    run_lesson(lesson, tmp_path / lesson.name, smoke, solutions=True, cell_seconds=300)
    assert (tmp_path / lesson.name).is_file()
