"""The replication's scripts, rehearsed on a few simulated eyes with a tiny network."""

import shutil
from dataclasses import replace
from functools import cache

import measures
import numpy as np
import pandas as pd
import protocol
import pytest
import records
import score
import torch
import train
from protocol import EXPERIMENTS, ONE_EPOCH, QUARTER, Job, verdict
from sklearn.metrics import calinski_harabasz_score, cohen_kappa_score, recall_score, roc_auc_score

import capkit
from capkit.course import recorded
from capkit.data.splits import with_test
from capkit.runs.config import configure

TINY = {"encoder": "tiny", "size": 32, "epochs": 5, "lr": 0.01, "precision": "fp32"}
NARROW = TINY | {"latent_dim": 16, "decoder_width": 8}
REHEARSED = {
    "ablation": ("vae-kl", "wae-mmd", "cap-wae", "balanced-ce"),
    "long": ("daw", "ce"),
    "short": ("canet", "joint", "ce", "daw", QUARTER, ONE_EPOCH),
    "vgg16": ("cap-wae",),
}


def scored(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.argv", ["score.py", f"--records={folder}", f"--tables={folder}"])
        score.main()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home, away = capkit.load("simulated", n=100), capkit.load("simulated", n=20, seed=1)
    away = replace(away, grade_names={"dr": away.grade_names["dr"]})

    @cache
    def idrid(seed=0, fold=None):
        return home if fold is None else with_test(home, seed, 2, fold)

    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        for module in (protocol, records):
            patch.setattr(module, "idrid", idrid)
        for module in (protocol, measures):
            patch.setattr(module, "FOLDS", 2)
        for module in (train, records):
            patch.setattr(module, "other_clinic", lambda: away)
        patch.setattr(records, "MERGES", dict.fromkeys(records.MERGES, range(5)))
        for name, arms in REHEARSED.items():
            for job in (job for job in protocol.jobs(name) if job.arm in arms):
                settings = NARROW if job.arm in protocol.TABLE_3 else TINY
                train.record(job, folder / "runs", folder, settings)
        scored(folder)
        yield folder
    records.eyes.cache_clear()


def folds_of(folder, experiment, arm, key="home/dr/kept"):
    """For each fold, the true grades and what was stored of those images."""
    for fold in (0, 1):
        stored = np.load(folder / f"{Job(experiment, arm, fold).name}.npz")
        truth = records.eyes("train").table.loc[stored["home/photographs"], "dr"].to_numpy(int)
        yield truth, stored[key].astype(float)


def pooled(*which):
    return map(np.concatenate, zip(*folds_of(*which), strict=True))


def test_a_gain_is_scikit_learns(folder):
    def auc(*arm):
        folds = folds_of(folder, "long", *arm)
        return np.mean(
            [np.mean([roc_auc_score(y == g, p[:, g]) for g in set(y)]) for y, p in folds]
        )

    def qwk(*arm):
        truth, p = pooled(folder, "long", *arm)
        return cohen_kappa_score(truth, p.argmax(1), weights="quadratic")

    rows = pd.read_csv(folder / "trained-claims.csv").query("experiment == 'long' and new == 'daw'")
    for name, measure in {"auc_ovr": auc, "qwk": qwk}.items():
        for old, key in {"ce": "home/dr/kept", "ce@best": "home/dr/best"}.items():
            row = rows.set_index(["old", "score"]).loc[old, name]
            assert row["value"] == pytest.approx(measure("daw") - measure("ce", key), abs=1e-4)
            assert row["low"] < row["value"] < row["high"] < row["value"] + row["findable"]
            assert pd.notna(row["verdict"]) == (name == "auc_ovr")


def test_early_stopping_takes_the_epoch_that_keeping_the_best_would(folder):
    job = Job("long", "ce", 0)
    settings = job.settings | TINY | {"keep": "best", "progress": False}
    run = capkit.train("ce", job.data(), preset="paper", **settings)
    stored = np.exp(next(folds_of(folder, "long", "ce", "home/dr/best"))[1])
    np.testing.assert_allclose(stored, run.graded("test")[1], atol=2e-3)


def test_each_mechanism_is_its_usual_definition(folder):
    table = pd.read_csv(folder / "trained-ablation.csv").fillna("")
    found = table.set_index(["arm", "against", "measure"])["value"].sort_index()
    expected, latents = {}, list(folds_of(folder, "ablation", "cap-wae", "home/latent"))
    ratios = [
        calinski_harabasz_score(z, y) * (len(set(y)) - 1) / (len(y) - len(set(y)))
        for y, z in latents
    ]
    expected["between_grades"] = np.mean([ratio / (1 + ratio) for ratio in ratios])
    expected["grade_order"] = np.mean([capkit.grade_order(z, y) for y, z in latents])
    truth, p = pooled(folder, "ablation", "cap-wae")
    expected["rare_recall"] = recall_score(truth, p.argmax(1), labels=[1, 3, 4], average="macro")
    expected["under_grading"] = (p.argmax(1) < truth).mean()
    truth, sigma = pooled(folder, "ablation", "cap-wae", "home/sigma")
    expected |= {"sigma_left_2": sigma[truth == 2, 0].mean()}
    expected |= {"sigma_right_2": sigma[truth == 2, 1].mean()}
    assert found["cap-wae", ""][[*expected]].to_dict() == pytest.approx(expected, abs=1e-4)
    step = found["wae-mmd", "", "mmd"] - found["vae-kl", "", "mmd"]
    assert found["wae-mmd", "vae-kl", "mmd"] == pytest.approx(step, abs=2e-4)


def test_weighted_mmd_is_the_librarys_on_the_rows_that_are_drawn():
    z, draws = np.random.default_rng(0).normal(size=(2, 30, 4))
    kept = np.arange(30) % 3 > 0
    found = measures.weighted_mmd2(z + 1, draws, np.stack([np.ones(30), kept]))
    expected = [capkit.mmd2(torch.tensor(x + 1), torch.tensor(draws)) for x in (z, z[kept])]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_fig_3b_is_judged_on_canets_curve(folder):
    claims = pd.read_csv(folder / "trained-claims.csv").query("decides").set_index("claim")
    curves = pd.read_csv(folder / "trained-curves.csv").query("arm == 'canet' and part == 'away'")
    first, *_, last = curves["auc_ovr"]
    worsening = claims.loc["CANet worsens in another clinic", "value"]
    assert worsening == pytest.approx(first - last, abs=0.01)  # float16 ties a few of the answers


@pytest.mark.parametrize("lacking", ["daw", QUARTER])
def test_there_is_no_verdict_while_an_arm_or_the_control_lacks_a_fold(
    folder, lacking, tmp_path, capsys
):
    shutil.copytree(folder / "short", tmp_path / "short")
    (tmp_path / f"{Job('short', lacking, 1).name}.npz").unlink()
    scored(tmp_path)
    rows = pd.read_csv(tmp_path / "trained-claims.csv").query("decides")
    assert set(rows.query("new == 'daw'")["verdict"]) == {"unfinished"}
    assert (rows["verdict"] != "unfinished").any() == (lacking == "daw")
    assert capsys.readouterr().out.count("unfinished") == (rows["verdict"] == "unfinished").sum()


def test_the_figures_describe_the_records_and_no_table_names_an_eye(folder):
    stored = [np.load(folder / f"{Job('short', 'joint', fold).name}.npz") for fold in (0, 1)]
    names = np.concatenate([each["train/photographs"] for each in stored])
    grades = records.eyes("train").table.loc[names, "dr"]
    logarithms = np.concatenate([each["train/dr/0"] for each in stored]).astype(float)
    p_t = np.exp(logarithms[range(len(grades)), grades])
    bars = pd.read_csv(folder / "trained-difficulty.csv").query("task == 'dr'")
    assert bars.query("p_t < 0.2")["share"].sum() == pytest.approx((p_t < 0.2).mean(), abs=1e-3)
    assert (folder / "trained-tsne.png").is_file()
    assert not any(names[0] in file.read_text("utf-8") for file in folder.glob("*.csv"))


def test_the_decoders_error_and_the_mean_images_are_those_of_the_run(folder):
    run = capkit.open_run(folder / "runs/vgg16/cap-wae-seed-0/run")
    tested, about = run.inputs("test"), pd.read_csv(folder / "paper-about.csv").iloc[0]
    guesses = run.method.decode(run.method.encode(tested)), run.inputs("train").mean(0)
    errors = [float((guess - tested).square().mean()) for guess in guesses]
    assert list(about[["decoder_error", "mean_image_error"]]) == pytest.approx(errors, rel=1e-3)
    assert about["qwk"] == pytest.approx(run.scores.loc[("test", "dr"), "qwk"], abs=1e-3)


def test_the_committed_tables_are_of_the_committed_records_each_in_one_precision():
    runs = recorded("trained-runs").query("task == 'dr'")
    listed = {
        Job(run.experiment, run.arm, None if pd.isna(run.fold) else int(run.fold)).name
        for run in runs.itertuples()
    }
    stored = {f"{file.parent.name}/{file.stem}" for file in train.RECORDS.glob("*/*.npz")}
    assert listed == stored, "run score.py"
    assert (runs.groupby("experiment")["precision"].nunique() == 1).all()


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_every_job_trains_every_layer_as_its_paper_does(experiment):
    for job in protocol.jobs(experiment):
        config = configure(job.recipe, "paper", **job.settings)
        chosen = config.settings
        assert (chosen.fixed_stages, chosen.lr) == (0, 1e-4)
        assert chosen.encoder.endswith(".tv_in1k")
        if job.arm in EXPERIMENTS["ablation"].arms:
            assert (chosen.keep, chosen.schedule) == ("best", "plateau")
            assert chosen.augment == "none"
        else:
            assert (chosen.keep, chosen.schedule) == ("last", "constant")


def test_stopping_the_preset_early_changes_none_of_its_first_epochs():
    data, seen = capkit.load("simulated", n=30), []
    small = {"encoder": "tiny", "size": 32, "latent_dim": 16, "decoder_width": 8, "progress": False}

    def stop_after_twenty(history):
        seen.append(history)
        if len(history) == 20:
            raise TimeoutError

    with pytest.raises(TimeoutError):
        capkit.train("cap-wae", data, preset="paper", on_epoch=stop_after_twenty, **small)
    short = capkit.train("cap-wae", data, preset="paper", **small, **protocol.shortened(20))
    assert short.history["mmd"].first_valid_index() == 10
    columns = ["lr", "loss", "mmd", "val_qwk"]
    pd.testing.assert_frame_equal(short.history[columns], seen[-1][columns])


def test_no_verdict_goes_against_a_paper_unless_the_control_was_found():
    intervals = [(-0.2, -0.1), (0.01, 0.04), (0.01, 0.2), (-0.1, 0.1)]
    found = {can: [verdict(*each, 0.05, can) for each in intervals] for can in (True, False)}
    assert found[True] == ["contradicted", "smaller than reported", "supported", "undecided"]
    assert found[False] == ["too weak a test", "too weak a test", "supported", "undecided"]
