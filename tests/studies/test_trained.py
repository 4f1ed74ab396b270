"""The trained replication's scripts, rehearsed on a few simulated eyes with a tiny network."""

import math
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
            patch.setattr(module, "FOLDS", 2)
        for module in (train, records):
            patch.setattr(module, "other_clinic", lambda: away)
        patch.setattr(records, "MERGES", dict.fromkeys(records.MERGES, range(5)))
        jobs = [Job(arm, s, k) for arm in ("joint", "ce", "daw") for s in (0, 1) for k in (0, 1)]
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
    first, *_, last = curves["auc_ovr"]
    worsening = claims.query("claim == 'It worsens in another clinic'")["value"].item()
    assert worsening == pytest.approx(first - last, abs=0.01)  # float16 ties a few of the answers
    runs = pd.read_csv(folder / "trained-runs.csv").query("task == 'dr'")
    assert len(runs) == 15 and runs["train_accuracy"].between(0, 1).all()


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


def test_no_verdict_goes_against_a_paper_unless_the_control_was_found():
    intervals = [(-0.2, -0.1), (0.01, 0.04), (0.01, 0.2), (-0.1, 0.1)]
    found = {can: [verdict(*each, 0.05, can) for each in intervals] for can in (True, False)}
    assert found[True] == ["contradicted", "smaller than reported", "supported", "undecided"]
    assert found[False] == ["too weak a test", "too weak a test", "supported", "undecided"]
