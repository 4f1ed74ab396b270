"""The trained replication's scripts, rehearsed on a few simulated eyes with a tiny network."""

import math
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import protocol
import pytest
import records
import score
import train
from protocol import Job, verdict
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import capkit
from capkit.course import recorded
from capkit.runs.config import configure
from capkit.studies.plan import fold_of

TINY = {"encoder": "tiny", "size": 32, "epochs": 5, "lr": 0.01}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home, away = capkit.load("simulated", n=60), capkit.load("simulated", n=20, seed=1)
    away = replace(away, grade_names={"dr": away.grade_names["dr"]})

    @cache
    def idrid(seed=0, fold=None):
        return home if fold is None else fold_of(home, 2, fold, seed)

    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        for module in (protocol, records):
            patch.setattr(module, "idrid", idrid)
        for module in (protocol, records, score):
            patch.setattr(module, "FOLDS", 2)
        for module in (train, records):
            patch.setattr(module, "other_clinic", lambda: away)
        patch.setattr(records, "MERGES", dict.fromkeys(records.MERGES, range(5)))
        jobs = [Job(arm, s, k) for arm in ("joint", "ce", "daw") for s in (0, 1) for k in (0, 1)]
        jobs += [Job(arm, 0, k) for arm in (protocol.CONTROL, "detach-daw") for k in (0, 1)]
        for job in [*jobs, Job("daw", 2, 0), Job("ce", 2, 0)]:  # the last repeat lacks a fold
            train.record(job, folder / "runs", folder, math.inf, TINY)
        small = TINY | {"latent_dim": 16, "decoder_width": 8}
        train.record(Job("cap-wae", 0), folder / "runs", folder, math.inf, small)
        patch.setattr("sys.argv", ["score.py", f"--records={folder}", f"--tables={folder}"])
        score.main()
        yield folder
    records.eyes.cache_clear()


def graded(folder, arm, seed, fold):
    stored = np.load(folder / f"{Job(arm, seed, fold).name}.npz")
    truth = records.eyes("train").table.loc[stored["home/photographs"], "dr"].to_numpy(int)
    return truth, stored["home/dr/kept"].astype(float)


def test_a_gain_is_scikit_learns_over_the_whole_repeats(folder):
    def auc(arm, seed):
        folds = [graded(folder, arm, seed, fold) for fold in (0, 1)]
        each = [[roc_auc_score(y == g, p[:, g]) for g in set(y)] for y, p in folds]
        return np.mean([np.mean(grades) for grades in each])

    def qwk(arm, seed):
        truth, p = map(
            np.concatenate, zip(*(graded(folder, arm, seed, k) for k in (0, 1)), strict=True)
        )
        return cohen_kappa_score(truth, p.argmax(1), weights="quadratic")

    rows = pd.read_csv(folder / "trained-claims.csv").query("new == 'daw'").set_index("score")
    for name, measure in {"auc_ovr": auc, "qwk": qwk}.items():
        gain = np.mean([measure("daw", seed) - measure("ce", seed) for seed in (0, 1)])
        row = rows.loc[name]
        assert row["value"] == pytest.approx(gain, abs=1e-4) and row["repeats"] == 2
        assert row["low"] < row["value"] < row["high"] < row["value"] + row["findable"]
    assert rows["verdict"].notna().to_dict() == {name: name == "auc_ovr" for name in rows.index}


def test_the_figures_claims_are_judged_and_every_run_is_listed(folder):
    claims = pd.read_csv(folder / "trained-claims.csv").query("new == 'joint' and decides")
    assert len(claims) == 6 and claims[["value", "low", "high"]].notna().all(axis=None)
    curves = pd.read_csv(folder / "trained-curves.csv").query("arm == 'joint' and part == 'away'")
    first, *_, last = curves.groupby("epoch")["auc_ovr"].mean()
    worsening = claims.query("claim == 'It worsens in another clinic'")["value"].item()
    assert worsening == pytest.approx(first - last, abs=0.01)  # float16 ties a few of the answers
    runs = pd.read_csv(folder / "trained-runs.csv").query("task == 'dr'")
    assert len(runs) == 19 and runs["train_accuracy"].between(0, 1).all()


def scored(folder, keep, into):
    """Score only the runs in folds whose job passes `keep`. Gives a reader of those tables."""
    (into / "folds").mkdir()
    for job in filter(keep, protocol.fold_jobs()):
        if (folder / f"{job.name}.npz").exists():
            shutil.copy(folder / f"{job.name}.npz", into / "folds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.argv", ["score.py", f"--records={into}", f"--tables={into}"])
        score.main()
    return lambda name: pd.read_csv(into / f"{name}.csv")


@pytest.mark.parametrize("lacking", ["daw", "ce", protocol.CONTROL])
def test_a_claim_has_no_verdict_while_an_arm_or_the_control_lacks_a_fold(folder, lacking, tmp_path):
    read = scored(folder, lambda j: j.seed == 0 and (j.arm, j.fold) != (lacking, 1), tmp_path)
    rows = read("trained-claims").query("decides")
    (daw,) = rows.query("new == 'daw'").itertuples()
    assert not daw.finished and pd.isna(daw.verdict) and daw.standing.startswith("no verdict")
    folds = 2 if lacking == protocol.CONTROL else 1
    assert (daw.folds, daw.folds_needed) == (folds, 2)
    assert daw.eyes == sum(len(graded(folder, "daw", 0, fold)[0]) for fold in range(folds))
    assert rows["verdict"].notna().any() == (lacking == "daw")
    assert len(rows) == 13 and rows.query("new == 'cap-wae'")["folds"].item() == 0


def test_one_epoch_stands_in_for_a_whole_repeat_in_fig_3a(folder, tmp_path):
    for fold in (0, 1):
        job = Job(protocol.ONE_EPOCH, 1, fold)
        train.record(job, tmp_path / "runs", tmp_path / "short", math.inf, TINY | {"epochs": 1})
        shutil.copy(folder / f"{Job('joint', 0, fold).name}.npz", tmp_path / "short/folds")
    short, whole = (
        pd.DataFrame(score.difficulties(records.Scale("folds", each)))
        for each in (tmp_path / "short", folder)
    )
    assert job.settings["epochs"] == 1 and short["value"].notna().all()
    pd.testing.assert_frame_equal(short, whole)


def test_one_fold_is_enough_to_describe_and_no_table_names_an_eye(folder, tmp_path):
    read = scored(folder, lambda job: (job.seed, job.fold) == (0, 0), tmp_path)
    stored = np.load(folder / "folds/joint-seed-0-fold-0.npz")
    names = stored["train/photographs"]
    grades = records.eyes("train").table.loc[names, "dr"]
    p_t = np.exp(stored["train/dr/0"][range(len(grades)), grades].astype(float))
    bars = read("trained-difficulty").query("task == 'dr'")
    assert set(zip(bars["runs"], bars["eyes"], strict=True)) == {(1, len(names))}
    assert bars.query("p_t < 0.2")["share"].sum() == pytest.approx((p_t < 0.2).mean(), abs=1e-3)

    stored = np.load(folder / "folds/daw-seed-0-fold-0.npz")
    right = pd.Series(stored["train/dr/4"].argmax(1), stored["train/photographs"])[names] == grades
    last = read("trained-order").query("arm == 'daw' and epoch == 4").set_index("third")
    hardest = np.argsort(p_t, kind="stable")[: last["eyes"]["hardest"]]
    assert last["right"]["hardest"] == pytest.approx(right.iloc[hardest].mean(), abs=1e-4)
    assert last["eyes"].sum() == len(names) and np.ptp(last["eyes"]) <= 1
    assert not any(names[0] in file.read_text("utf-8") for file in tmp_path.glob("*.csv"))


def test_the_committed_tables_are_of_the_committed_records():
    files = score.HERE.glob("*/*.npz")
    runs = recorded("trained-runs").query("task == 'dr'")
    jobs = [
        Job(run.arm, run.seed, int(run.fold) if run.scale == "folds" else None)
        for run in runs.itertuples()
    ]
    stored = {f"{file.parent.name}/{file.stem}" for file in files}
    assert {job.name for job in jobs} == stored, "run score.py"


def test_the_autoencoders_insides_are_tabled_without_names(folder):
    latents = pd.read_csv(folder / "paper-latents.csv")
    assert len(latents.query("kept")) == 60 and set(latents.query("~kept")["epoch"]) == {0, 2}
    assert latents.select_dtypes(exclude=["number", "bool"]).nunique().max() == 3  # the splits
    run = capkit.open_run(folder / "runs/paper/cap-wae-seed-0/run")
    tested = run.inputs("test")
    error = (run.method.decode(run.method.encode(tested)) - tested).square().mean()
    found = pd.read_csv(folder / "paper-autoencoders.csv")["reconstruction_error"].item()
    assert found == pytest.approx(float(error), rel=1e-3)


@pytest.mark.parametrize("scale", protocol.SCALES)
def test_every_job_trains_every_layer_with_its_papers_optimiser(scale):
    for job in protocol.SCALES[scale]():
        config = configure(job.recipe, "paper", **job.settings)
        chosen = config.settings
        assert not config.warnings and (chosen.fixed_stages, chosen.lr) == (0, 1e-4)
        assert chosen.encoder.endswith(".tv_in1k")
        if job.recipe in protocol.CHE_ARMS:
            assert (chosen.keep, chosen.schedule) == ("last", "constant")
        else:
            assert (chosen.keep, round(chosen.patience_fraction * chosen.epochs)) == ("best", 7)


def test_stopping_the_preset_early_changes_none_of_its_first_epochs():
    data, seen = capkit.load("simulated", n=30), []
    small = {"encoder": "tiny", "size": 32, "latent_dim": 16, "decoder_width": 8, "progress": False}

    def stop_after_twenty(history):
        seen.append(pd.DataFrame(history))
        if len(history) == 20:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        capkit.train("cap-wae", data, preset="paper", on_epoch=stop_after_twenty, **small)
    short = capkit.train("cap-wae", data, preset="paper", **small, **protocol.first_epochs(20))
    assert short.history["lr"].nunique() > 1 and short.history["mmd"].first_valid_index() == 10
    columns = ["lr", "loss", "mmd", "val_qwk"]
    pd.testing.assert_frame_equal(short.history[columns], seen[-1][columns])


def test_no_verdict_goes_against_a_paper_unless_the_control_was_found():
    intervals = [(-0.2, -0.1), (0.01, 0.04), (0.01, 0.2), (-0.1, 0.1)]
    found = {can: [verdict(*each, 0.05, can) for each in intervals] for can in (True, False)}
    assert found[True] == ["contradicted", "smaller than reported", "supported", "undecided"]
    assert found[False] == ["too weak a test", "too weak a test", "supported", "undecided"]
