"""What each release stored still opens, and gives the same answers. `store.py` made the files."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import store
import torch

import capkit

FINISHED = [(release, name) for release, (names, _) in store.STORED.items() for name in names]
INTERRUPTED = [(release, name) for release, (_, names) in store.STORED.items() for name in names]
pytestmark = pytest.mark.filterwarnings("ignore:.*cannot tell whether")


@pytest.fixture
def folder(release, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"{release}.zip"), tmp_path)
    return tmp_path


def assert_alike(ours, theirs, tolerance=1e-4):
    pd.testing.assert_frame_equal(ours[list(theirs)], theirs, atol=tolerance, rtol=0)


def answers(table):
    return table.filter(regex="^(dr|dme)_p")


@pytest.mark.parametrize(("release", "name"), FINISHED)
def test_a_run_opens_whole_and_predicts_alike(folder, name):
    place = folder / "runs" / name
    run = capkit.open_run(place, method=store.Smoothed if name == "own" else None)
    stored = pd.read_csv(place / "predictions.csv")
    files = [folder / "eyes" / Path(path).name for path in stored["path"]]
    assert_alike(run.predict(files), answers(stored))
    assert_alike(run.predictions, stored.drop(columns="path"))
    assert_alike(run.history, pd.read_csv(place / "history.csv"))
    scores = json.loads((place / "scores.json").read_text())
    assert run.scores.loc[("test", "dr"), "accuracy"] == scores["test"]["dr"]["accuracy"]


@pytest.mark.parametrize("release", ["8f2397a", "9cbacce"])
def test_a_runs_prior_prototypes_and_learned_weights_are_kept(folder):
    from safetensors.torch import load_file

    stored = load_file(folder / "runs/cap-wae/weights.safetensors")
    criterion = capkit.open_run(folder / "runs/cap-wae").method.criterion
    assert criterion.prior.is_fitted and criterion.prior.left.equal(stored["prior.left"])
    assert criterion.maoc.prototypes.equal(stored["prototypes"])
    assert criterion.maoc.seen.equal(stored["seen"].bool())
    assert criterion.log_variances.equal(stored["log_variances"])


@pytest.mark.parametrize(("release", "name"), INTERRUPTED)
def test_an_interrupted_run_is_finished_from_where_it_was(folder, name):
    epochs, place = [], folder / "interrupted" / name
    resumed = store.train(name, folder, out=place, keep="best", on_epoch=epochs.append)
    unbroken = capkit.open_run(folder / "runs" / name)
    assert [len(history) for history in epochs] == [3]
    assert_alike(resumed.history, unbroken.history.filter(regex="^(gamma|ce|recon|daw_dr)$"), 1e-3)
    assert_alike(resumed.predictions, answers(unbroken.predictions), 1e-3)


@pytest.mark.parametrize("release", ["8f2397a", "9cbacce"])
@pytest.mark.parametrize("name", ["cap-wae", "daw"])
def test_a_new_run_starts_from_a_stored_one(folder, name):
    first, (recipe, settings) = capkit.open_run(folder / "runs" / name), store.RUNS[name]
    new = capkit.load("simulated", n=20, seed=1)
    run = capkit.train(recipe, new, start_from=first, lr=0.0, **store.SMALL | settings)
    pairs = zip(run.method.parameters(), first.method.parameters(), strict=True)
    assert all(ours.equal(theirs) for ours, theirs in pairs)


@pytest.mark.parametrize("release", ["8f2397a"])
def test_a_study_opens_whole_compares_alike_and_goes_on(folder):
    found, stored = capkit.open_study(folder / "study"), pd.read_csv(folder / "study/scores.csv")
    assert_alike(
        found.table, stored.select_dtypes("number").drop(columns=["fold", "folds", "source"])
    )
    gaps = pd.read_csv(folder / "differences.csv")
    gaps[["low", "high"]] = gaps[["low", "high"]].clip(-2, 2)  # an interval stops where QWK does
    assert_alike(found.differences("ce"), gaps)
    more = store.study(folder, seeds=3).table
    assert more.query("seed < 2")["qwk"].tolist() == pytest.approx(stored["qwk"].tolist())
    assert len(more) == 1.5 * len(stored)


@pytest.mark.parametrize("release", ["9cbacce"])
def test_the_kits_state_dicts_load_and_answer_alike(folder):
    stored, modules = torch.load(folder / "kit.pt"), store.kit()
    for name, module in modules.items():
        state, expected = stored[name]
        inside = torch.nn.ModuleDict({"part": store.kit()[name]})  # as in a Lightning checkpoint
        inside.load_state_dict({f"part.{key}": value for key, value in state.items()})
        module.load_state_dict(state)
        for loaded in (module, inside["part"]):
            torch.testing.assert_close(store.answer(loaded, stored["x"], stored["y"]), expected)
    torch.testing.assert_close(modules["cap-wae"].decode(stored["x"][:, :4]), stored["decoded"])
    assert modules["cap-wae"].prior.is_fitted and modules["detach"].gamma == 0.15


def test_a_later_format_and_another_folder_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="is not a study"):
        capkit.open_study(tmp_path)
    (tmp_path / "study.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ValueError, match="Upgrade capkit"):
        capkit.open_study(tmp_path)


@pytest.mark.parametrize("release", ["9cbacce-clinic"])
def test_a_clinics_stored_run_and_study_open_in_its_own_numbers(folder):
    run, stored = (
        capkit.open_run(folder / "finished"),
        pd.read_csv(folder / "finished/predictions.csv"),
    )
    assert run.table["dr"].equals(store.clinic(folder).table["dr"])
    assert run.predictions[["true_dr", "dr"]].equals(stored[["true_dr", "dr"]] + 1)
    assert run.predictions["dr_p1"].equals(stored["dr_p0"])
    assert capkit.score(*run.graded()) == pytest.approx(dict(run.scores.loc["test", "dr"]))

    # The same call finds the run, and where its photographs have moved to.
    again = capkit.train("ce", store.clinic(folder), out=run.folder, **store.SMALL)
    assert_alike(again.predict(again.predictions["path"]), answers(again.predictions))
    assert again.predictions["true_dr"].equals(stored["true_dr"] + 1)
    with pytest.raises(ValueError, match="has learned from"):
        again.evaluate(store.clinic(folder), split="train")

    before = capkit.open_study(folder / "study").means()["value"].item()
    assert before == pytest.approx(
        pd.read_csv(folder / "study/scores.csv").query("split == 'test'")["qwk"].mean()
    )
    more = capkit.study(
        "ce", store.clinic(folder), out=folder / "study", **store.STUDY | {"seeds": 3}
    )
    assert more.means()["runs"].item() == 3


@pytest.mark.parametrize("release", ["9cbacce-clinic"])
def test_an_interrupted_run_that_leaked_is_finished_and_not_scored_on_that_patient(folder):
    with pytest.raises(ValueError, match="has learned from"):  # though the files have moved
        capkit.open_run(folder / "finished").evaluate(
            store.clinic(folder, patient=False), split="train"
        )
    resumed = capkit.train("ce", store.clinic(folder), out=folder / "interrupted", **store.SMALL)
    unbroken = capkit.open_run(folder / "finished").predictions
    assert_alike(resumed.predictions, answers(unbroken.query("patient != 'p0'")), 1e-3)
    assert "P0" not in set(resumed.predictions["patient"]) and "(1)" in resumed.notes[0]
