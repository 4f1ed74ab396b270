"""Lesson 08's tables, and the lesson on a rehearsal of the VGG16 run."""

import math
from dataclasses import replace

import inside
import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import protocol
import pytest
import records
import score
import train
from protocol import Job
from sklearn.metrics import cohen_kappa_score

import capkit
from capkit.course import recorded
from capkit.course.lessons import find_lesson

TINY = {"encoder": "tiny", "size": 32, "epochs": 5, "latent_dim": 16, "decoder_width": 8}


def scores_of(confusions):
    truth, predicted, eyes = (confusions[name] for name in ("truth", "predicted", "eyes"))
    qwk = cohen_kappa_score(
        truth, predicted, labels=range(5), weights="quadratic", sample_weight=eyes
    )
    return [eyes.sum(), qwk, np.average(truth == predicted, weights=eyes)]


def test_the_committed_tables_are_those_of_the_first_fold():
    job = Job("cap-wae", 0, 0)
    record = records.Record(job, score.HERE / f"{job.name}.npz")
    history = recorded("fold-history").drop(columns="recipe").astype(float)
    np.testing.assert_allclose(history, record.history[history.columns].astype(float), rtol=1e-3)

    confusions, about = recorded("fold-confusions"), recorded("fold-about").iloc[0]
    given = np.bincount(confusions["predicted"], confusions["eyes"])
    assert given.tolist() == np.bincount(record.arrays["home/dr/kept"].argmax(1)).tolist()
    assert list(about[["eyes", "qwk", "accuracy"]]) == pytest.approx(scores_of(confusions), 1e-3)
    assert about["qwk_low"] < about["qwk"] < about["qwk_high"]


@pytest.fixture
def results(tmp_path, monkeypatch):
    home, away = capkit.load("simulated", n=60), capkit.load("simulated", n=20, seed=1)
    away = replace(away, grade_names={"dr": away.grade_names["dr"]})
    for module in (protocol, records):
        monkeypatch.setattr(module, "idrid", lambda: home)
    monkeypatch.setattr(train, "other_clinic", lambda: away)
    monkeypatch.setattr(train, "LATENT_EPOCHS", range(len(train.LATENT_EPOCHS)))
    monkeypatch.setattr(records, "eyes", records.eyes.__wrapped__)  # keep them out of its cache
    monkeypatch.setattr(inside, "eyes", records.eyes)
    folder = tmp_path / "results"
    train.record(Job("cap-wae", 0), tmp_path / "runs", folder, math.inf, TINY | {"lr": 0.01})
    inside.write_insides(records.Scale("paper", folder), folder)
    return folder


def test_lesson_08_turns_to_the_papers_network_once_it_is_recorded(results, monkeypatch):
    said, figures = [], []
    for module in ("utils.storage", "course.page"):
        monkeypatch.setattr(f"capkit.{module}.lessons_folder", lambda: results.parent)
    monkeypatch.setattr("capkit.course.say", said.append)
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: figures.append(plt.gcf()))

    cells = [c.source for c in nbformat.read(find_lesson("8"), 4).cells if c.cell_type == "code"]
    code = "\n".join([cells[2].partition("if RUNS")[0], *cells[3:]])
    exec(code.partition("device = capkit.choose_device()")[0], {})  # up to the live run
    for number, figure in enumerate(figures):
        figure.savefig(results / f"figure-{number}.png")
    plt.close("all")

    *_, latents, decoded = figures
    assert [len(axis.collections) for axis in latents.axes] == [1] * 6
    assert [axis.images[0].get_array().shape for axis in decoded.axes] == [(16, 16, 3)] * 5
    _, qwk, _ = scores_of(pd.read_csv(results / "paper-confusions.csv"))
    error = pd.read_csv(results / "paper-autoencoders.csv")["reconstruction_error"].item()
    for words in ("`tiny` at 32", "This is the paper's own", f"**{qwk:.2f}**", f"**{error:.3f}**"):
        assert words in "\n".join(said)
