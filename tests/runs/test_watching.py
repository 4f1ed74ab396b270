"""`keep`, `watch` and `Run.evaluate`."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.metrics import accuracy_score, cohen_kappa_score

import capkit
from capkit.data.scales import MESSIDOR_GRADES, SEVEN_GRADES


@pytest.fixture(scope="module")
def others():
    return capkit.load("simulated", n=30, seed=7)


def stop_after(epochs):
    def on_epoch(history):
        if len(history) == epochs:
            raise KeyboardInterrupt

    return on_epoch


@pytest.mark.parametrize("settings", [{}, {"frozen": True}])
@pytest.mark.parametrize("recipe", ["cap-wae", "vae-kl", "detach-daw"])
def test_a_watched_run_and_an_unwatched_one_are_the_same(quick, others, recipe, settings):
    epochs = []

    def watch(snapshot):
        torch.rand(5)  # a watcher's own draws must not count either
        epochs.append(snapshot.epoch)
        assert len(snapshot.predictions(others)) == 30
        assert len(snapshot.outputs()["dr"]) == len(snapshot.predictions("train"))

    watched, plain = quick(recipe, watch=watch, **settings), quick(recipe, **settings)
    assert epochs == [0, 1, 2]
    pd.testing.assert_frame_equal(watched.predictions, plain.predictions, check_exact=True)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("keep", ["best", "last"])
def test_the_kept_epoch_is_the_one_that_was_watched(quick, eyes, keep, device, tmp_path):
    seen = {}

    def watch(snapshot):
        seen[snapshot.epoch] = snapshot.predictions("test")

    # Validated on eyes with their grades reversed, the run gets worse as it learns.
    backwards = capkit.load(n=60, seed=8).table.eval("dr = 4 - dr").assign(split="validation")
    data = replace(eyes, table=pd.concat([eyes.table, backwards]))
    chosen = dict(data=data, keep=keep, epochs=8, out=tmp_path, device=device)
    with pytest.raises(KeyboardInterrupt):
        quick("daw", watch=watch, on_epoch=stop_after(3), **chosen)
    run = quick("daw", watch=watch, **chosen)
    best = run.history.sort_values(["val_qwk", "val_nll"], ascending=[False, True]).index[0]
    assert best < 7
    assert list(seen) == [*range(8)] and run.best_epoch == {"best": best, "last": 7}[keep]
    tested = run.predictions.query("split == 'test'").reset_index(drop=True)
    tolerance = 1e-5 if device == "cpu" else 5e-3  # a GPU may round float32 convolutions to TF32
    watched = seen[run.best_epoch].filter(regex="path|true_|_p")
    pd.testing.assert_frame_equal(watched, tested[list(watched)], atol=tolerance)


def test_a_snapshot_names_its_splits_and_is_not_kept_for_later(quick):
    kept = []
    quick(watch=kept.append, epochs=1)
    with pytest.raises(RuntimeError, match="trained on since epoch 0"):
        kept[0].predictions()
    with pytest.raises(ValueError, match=r"Unknown split 'idrid'.*give a Dataset"):
        quick(watch=lambda snapshot: snapshot.predictions("idrid"))
    with pytest.raises(ValueError, match="watch must be a function"):
        quick(watch="train")


def test_the_estimator_keeps_its_last_epoch_too():
    table = np.random.default_rng(0).normal(size=(60, 4))
    model = capkit.OrdinalClassifier("ce", keep="last", epochs=9).fit(table, np.arange(60) % 3)
    assert model.best_epoch_ == 8 != model.history_["val_qwk"].idxmax()


def test_evaluate_scores_what_predict_says(quick, eyes, others):
    run = quick("joint")
    found, said = run.evaluate(others), run.predict(others.table["path"])
    for task, names in others.grade_names.items():
        pair, labels = (others.table[task], said[task]), range(len(names))
        kappa = cohen_kappa_score(*pair, labels=labels, weights="quadratic")
        assert found.loc[(task, "qwk"), "value"] == pytest.approx(kappa)
        assert found.loc[(task, "accuracy"), "value"] == pytest.approx(accuracy_score(*pair))
    own = run.evaluate(eyes, split="test")
    pd.testing.assert_frame_equal(own, run.intervals.loc["test"], atol=0.03)


def test_evaluate_uses_the_coarser_of_two_scales(quick, others):
    run = quick()
    truth, said = others.table["dr"], run.predict(others.table["path"]).filter(like="dr_p").values
    finer = np.array([0, 1, 2, 4, 6])[truth]
    seven = capkit.Dataset("seven", others.table.assign(dr=finer), {"dr": SEVEN_GRADES})
    pd.testing.assert_frame_equal(run.evaluate(seven), run.evaluate(others))
    four = capkit.Dataset("four", others.table.assign(dr=truth.clip(0, 3)), {"dr": MESSIDOR_GRADES})
    merged = np.column_stack([said[:, :3], said[:, 3:].sum(1)])
    expected = capkit.score(truth.clip(0, 3), merged)["auc_ovr"]
    assert run.evaluate(four).loc[("dr", "auc_ovr"), "value"] == pytest.approx(expected)
    backwards = {"dr": others.grade_names["dr"][::-1]}
    with pytest.raises(ValueError, match="on one scale"):
        run.evaluate(replace(others, grade_names=backwards))
    with pytest.raises(ValueError, match="share no task"):
        run.evaluate(replace(others, grade_names={"dme": others.grade_names["dme"]}))


def test_evaluate_refuses_every_eye_that_the_run_learned_from(quick, eyes, others, tmp_path):
    first = quick(out=tmp_path / "first")
    with pytest.raises(ValueError, match="learned from 45 of these 60"):
        first.evaluate(eyes)
    validated = first.table.query("split == 'validation'")["path"].iloc[0]
    with Image.open(validated) as picture:
        picture.save(tmp_path / "again.bmp")
    paths = [str(tmp_path / "again.bmp"), *others.table["path"][1:]]
    with pytest.raises(ValueError, match=r"learned from 1 of these 30.*again\.bmp"):
        first.evaluate(replace(others, table=others.table.assign(path=paths)))
    second = quick(data=others, start_from=first)
    shutil.rmtree(tmp_path / "first")
    with pytest.raises(ValueError, match="learned from 45 of these 60"):
        second.evaluate(eyes)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("frozen", [False, True])
def test_threads_may_share_a_run(quick, eyes, frozen, device, monkeypatch):
    monkeypatch.setenv("CAPKIT_DEVICE", device)
    run, paths = quick(frozen=frozen, device=device), eyes.table["path"][:20]
    alone, maps = run.predict(paths), run.activation_maps(paths)[1]

    def work(turn):
        if turn % 4:
            pd.testing.assert_frame_equal(run.predict(paths), alone, atol=1e-4)
        else:
            np.testing.assert_allclose(run.activation_maps(paths)[1], maps, atol=1e-6)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(16)))
    assert all(value.is_cpu for value in run.method.parameters())
