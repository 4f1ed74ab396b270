"""Lessons 03 and 04 on real photographs, with training labels made wrong: python wrong_labels.py

The lessons' heads and settings, which were chosen on simulated eyes, read frozen DINOv2 features.
Every eye outside IDRiD's test split is tested once in each of four repeats of five folds. Copies
stay in one fold, and so do Zenodo-DR-7's neighbouring files; its grades are merged into five.
A data set that wrong-labels.csv already has is skipped.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch import Tensor

import capkit
from capkit.data import splits
from capkit.data.cache import cached_photographs
from capkit.data.groups import patient_groups
from capkit.data.merging import merged
from capkit.data.scales import DR_GRADES, MERGES, SEVEN_GRADES
from capkit.explorers import curriculum, labels
from capkit.explorers.eyes import Eyes
from capkit.explorers.heads import qwk_by_epoch, train_head
from capkit.runs.inputs import standardisation
from capkit.zoo.recipes import RECOMMENDED

TABLE = Path(__file__).with_name("wrong-labels.csv")
FOLDS, REPEATS, VALIDATION_FRACTION = 5, 4, 0.15
COSTS = capkit.grading_costs(5, under=labels.COST_OF_TOO_LOW)
WIDTHS = {"one-hot": (0.01, 0.01), "symmetric": (0.7, 0.7), "wider above": (0.4, 1.0)}
GAMMAS = {"cross-entropy": (0, 0), "γ falls to 0.15": (1, 0.15), "γ held at 1": (1, 1)}

Answers = Iterator[tuple[str, str, Tensor]]  # the method, the epoch kept, and its test answers


def soft_label_answers(eyes: dict[str, Eyes]) -> Answers:
    training, given = eyes["train"], eyes["train"].grades
    for method, widths in WIDTHS.items():
        loss = capkit.SoftLabelLoss(*widths)
        head = train_head(
            training, lambda z, _, loss=loss: loss(z, given), labels.LR, labels.PENALTY
        )
        probabilities = head(eyes["test"].inputs)[-1].softmax(1)
        yield method, "last", probabilities.argmax(1)
        if method == "one-hot":
            yield "one-hot, least cost", "last", torch.tensor(capkit.decide(probabilities, COSTS))


def daw_answers(eyes: dict[str, Eyes]) -> Answers:
    training, given = eyes["train"], eyes["train"].grades
    # These labels are as often wrong as the others.
    held_out, held_out_labels = eyes["validation"].inputs, eyes["validation"].grades
    for method, (start, end) in GAMMAS.items():

        def loss(logits: Tensor, epoch: int, start: float = start, end: float = end) -> Tensor:
            gamma = capkit.gamma_schedule(epoch, start, end, curriculum.FALL)
            return capkit.daw_loss(logits, given, gamma)

        head = train_head(training, loss, curriculum.LR)
        answers = head(eyes["test"].inputs).argmax(2)
        yield method, "last", answers[-1]
        yield method, "best", answers[np.nanargmax(qwk_by_epoch(head(held_out), held_out_labels))]


EXPERIMENTS = [  # the lesson, the labels in words, their share and kind, and what is trained
    ("03", "as graded", 0.0, "low", soft_label_answers),
    ("03", "40% one too low", 0.4, "low", soft_label_answers),
    ("04", "as graded", 0.0, "any", daw_answers),
    ("04", "30% wrong", 0.3, "any", daw_answers),
]


def fold_scores(data: capkit.Dataset) -> Iterator[dict[str, object]]:
    table = data.table[data.table["split"] != "test"].reset_index(drop=True)
    run = capkit.train("recommended", replace(data, table=table), epochs=1, progress=False)
    order = pd.concat(run.table[run.table["split"] == split] for split in ("train", "validation"))
    features = torch.cat([run.inputs("train"), run.inputs("validation")])[order.index.argsort()]
    copies = cached_photographs(table["path"], RECOMMENDED["size"], data.crop).duplicates
    groups = patient_groups(table, copies)
    for repeat, fold in np.ndindex(REPEATS, FOLDS):
        seed = repeat * FOLDS + fold
        tested = splits.fold_numbers(table["dr"], groups, FOLDS, repeat) == fold
        part = replace(data, table=table.assign(split=np.where(tested, "test", "train")))
        for lesson, words, share, kind, answers in EXPERIMENTS:
            rows = part.with_wrong_labels(share, kind, seed).table
            held = splits.hold_out(rows["dr"][~tested], groups[~tested], VALIDATION_FRACTION, seed)
            rows.loc[rows.index[~tested][held], "split"] = "validation"
            mean, spread = standardisation(features[rows.index[rows["split"] == "train"]])
            eyes = {}
            for split, own in rows.groupby("split"):
                given, true = (torch.tensor(own[name].to_numpy(int)) for name in ("dr", "true_dr"))
                eyes[split] = Eyes((features[own.index] - mean) / spread, given, true, DR_GRADES)
            truth = eyes["test"].truth
            for method, epoch, said in answers(eyes):
                scores = {"qwk": capkit.score(truth, np.eye(5)[said])["qwk"]}
                scores["cost"] = COSTS[truth, said].mean()
                which = {"lesson": lesson, "labels": words, "epoch": epoch, "method": method}
                for score, value in scores.items():
                    yield which | {"score": score, "fold": seed, "value": value}


def summary(folds: pd.DataFrame) -> Iterator[dict[str, object]]:
    """Each method's `mean`, and its paired difference from the first method, with a 95% interval.

    Folds share training eyes, so the variance is corrected as in Nadeau and Bengio (2003).
    """
    keys = ["lesson", "labels", "epoch", "score"]
    test_to_train = 1 / (FOLDS - 1) / (1 - VALIDATION_FRACTION)
    for setting, part in folds.groupby(keys, sort=False):
        wide = part.pivot_table("value", "fold", "method", sort=False)
        for method, values in wide.items():
            gaps = values - wide.iloc[:, 0]
            error = np.sqrt(gaps.var() * (1 / len(gaps) + test_to_train))
            margin = stats.t.ppf(0.975, len(gaps) - 1) * error
            row = dict(zip(keys, setting, strict=True)) | {"method": method, "mean": values.mean()}
            gap = gaps.mean()
            yield row | {"value": gap, "low": gap - margin, "high": gap + margin}


def load(name: str) -> capkit.Dataset:
    if name == "idrid":
        return capkit.load(name)
    seven = capkit.load(name)
    five = merged(seven, MERGES[SEVEN_GRADES, DR_GRADES])
    return replace(five, table=five.table.assign(split="train"))  # it has no official test split


if __name__ == "__main__":
    for name in ("idrid", "zenodo-dr-7"):
        if not (TABLE.exists() and name in set(pd.read_csv(TABLE)["data"])):
            found = pd.DataFrame(summary(pd.DataFrame(fold_scores(load(name)))))
            found.insert(0, "data", name)
            found.round(4).to_csv(TABLE, mode="a", header=not TABLE.exists(), index=False)
