"""Judge the claims from the records, and write the tables: python score.py

It needs IDRiD and Zenodo-DR-7 for their grades, and no GPU.
"""

import argparse
import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from inside import write_insides
from protocol import CLAIMS, CONTROL, EARLY, SCALES, verdict
from records import Scale, eyes
from scipy import stats

import capkit

HERE = Path(__file__).parent
SCORES = ("qwk", "accuracy", "macro_f1", "auc_ovr")
POWER = 0.8


def runs(scale: Scale) -> Iterator[dict]:
    """Every run by itself."""
    for record in scale.records:
        job, history = record.job, record.history
        for task in record.tasks("home"):
            row = {"arm": job.arm, "seed": job.seed, "fold": job.fold, "task": task}
            row |= {"epochs": len(history), "kept_epoch": record.facts["kept_epoch"]}
            row["train_accuracy"] = history[f"train_{task}_accuracy"].iloc[-1]
            for part in ("home", "away"):
                if task in record.tasks(part):
                    _, truth, p = record.answers(part, task)
                    found = capkit.score(truth, p / p.sum(1, keepdims=True))
                    row |= {f"{part}_{name}": found[name] for name in SCORES}
            yield row | {"card": record.facts["card"], **record.facts["hardware"]}


def arms(scale: Scale) -> Iterator[dict]:
    for arm, part, score in product(scale.arms, ("home", "away"), SCORES):
        seeds = scale.seeds(arm)
        for task in scale.repeats[arm, seeds[0]][0].tasks(part):
            found = scale.summary(scale.scores(arm, seeds, part, task, score), part)
            yield {"arm": arm, "part": part, "task": task, "score": score} | found


def gains(scale: Scale) -> Iterator[dict]:
    """Each claim on its paper's measure, which decides, and on the others, which do not."""
    for claim, score in product(CLAIMS, SCORES):
        if seeds := scale.seeds(claim.new, claim.old):
            where = (seeds, claim.part, claim.task, score)
            gain = scale.scores(claim.new, *where) - scale.scores(claim.old, *where)
            row = vars(claim) | {"score": score, "decides": score == claim.score}
            row["reported"] = claim.reported if row["decides"] else math.nan
            yield row | scale.summary(gain, claim.part)


def trends(scale: Scale) -> Iterator[dict]:
    """Che et al.'s Fig. 3b: DR, from early in the run to its end. Positive favours the paper."""
    seeds = scale.seeds("joint", "ce")

    def change(arm: str, part: str, score: str) -> np.ndarray:
        early = round(EARLY * len(scale.repeats[arm, seeds[0]][0].history)) - 1
        where = (arm, seeds, part, "dr", score)
        return scale.scores(*where) - scale.scores(*where, early)

    for score in ("auc_ovr", "qwk") if seeds else ():
        away = change("joint", "away", score)
        for words, old, part, values in (
            ("A shared encoder improves at home", "", "home", change("joint", "home", score)),
            ("It worsens in another clinic", "", "away", -away),
            (
                "It worsens there more than a single task's",
                "ce",
                "away",
                change("ce", "away", score) - away,
            ),
        ):
            row = {"claim": words, "new": "joint", "old": old, "part": part, "task": "dr"}
            yield (
                row | {"score": score, "decides": score == "auc_ovr"} | scale.summary(values, part)
            )


def first_epoch(scale: Scale, seed: int, task: str) -> pd.Series:
    """Each training eye's p_t under `joint` after one epoch, over the folds that trained on it."""
    each = []
    for record in scale.repeats["joint", seed]:
        rows, truth, p = record.answers("train", task, 0)
        each.append(pd.Series(p[np.arange(len(p)), truth], rows))
    return pd.concat(each).groupby(level=0).mean().reindex(range(len(eyes("train").table)))


def difficulties(scale: Scale) -> Iterator[dict]:
    """Che et al.'s Fig. 3a. Eyes differ if two runs find the same eyes of a grade hard."""
    seeds, known = scale.seeds("joint"), eyes("train")
    if not seeds:
        return
    p_t = {task: [first_epoch(scale, seed, task) for seed in seeds] for task in ("dr", "dme")}

    def mean(values: pd.Series) -> np.ndarray:
        return known.weights @ values.fillna(0) / (known.weights @ values.notna())

    row = {"new": "joint", "part": "train", "decides": True}
    gaps = np.stack([mean(dme - dr) for dr, dme in zip(*p_t.values(), strict=True)])
    words = {"claim": "The tasks differ in difficulty", "task": "dme", "score": "p_t less DR's"}
    yield row | words | scale.summary(gaps, "home")
    for task, each in p_t.items() if len(seeds) > 1 else ():
        grades = known.table[task].to_numpy()
        own = [values - values.groupby(grades).transform("mean") for values in each]
        pairs = zip(own, own[1:] + own[:1], strict=True)
        alike = np.stack([mean(a * b) / np.sqrt(mean(a * a) * mean(b * b)) for a, b in pairs])
        words = {"claim": "Eyes differ in difficulty", "task": task, "score": "correlation of p_t"}
        yield row | words | scale.summary(alike, "home")


def claims(scale: Scale) -> list[dict]:
    rows = [*gains(scale), *trends(scale), *difficulties(scale)]
    controls = [row for row in rows if row.get("old") == CONTROL and row["part"] == "home"]
    can_tell = any(row["decides"] and row["low"] > 0 for row in controls)
    for row in rows:
        row["findable"] = row["high"] - row["value"] + stats.norm.ppf(POWER) * row["error"]
        if row["decides"] and scale.name == "folds":
            row["verdict"] = verdict(
                row["low"], row["high"], row.get("reported", math.nan), can_tell
            )
    return rows


def curves(scale: Scale) -> Iterator[dict]:
    """DR scores at home and away as training goes on, averaged over an arm's runs."""
    for arm in scale.arms:
        repeats = [scale.repeats[arm, seed] for seed in scale.seeds(arm)]
        history = pd.concat(record.history for repeat in repeats for record in repeat)
        if "away_dr_qwk" in history:
            means = history.dropna(subset="away_dr_qwk").groupby("epoch").mean()
            for epoch, part in product(means.index, ("home", "away")):
                scores = {name: means.loc[epoch, f"{part}_dr_{name}"] for name in SCORES}
                yield {"arm": arm, "epoch": epoch, "part": part} | scores


def difficulty(scale: Scale) -> Iterator[dict]:
    """The histogram of Fig. 3a, over all runs of `joint`."""
    joint, edges = [r for r in scale.records if r.job.arm == "joint"], np.linspace(0, 1, 21)
    for task in ("dr", "dme") if joint else ():
        p_t = [p[np.arange(len(p)), y] for _, y, p in (r.answers("train", task, 0) for r in joint)]
        counts = np.histogram(np.concatenate(p_t), edges)[0]
        for low, share in zip(edges, counts / counts.sum(), strict=False):
            yield {"task": task, "p_t": low + 0.025, "share": share}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=Path, default=HERE)
    parser.add_argument("--tables", type=Path, default=HERE.parent)
    given = parser.parse_args()
    scales = {name: Scale(name, given.records) for name in SCALES}
    if not any(scale.records for scale in scales.values()):
        parser.error(f"{given.records} has no records: run train.py first.")
    given.tables.mkdir(parents=True, exist_ok=True)
    for table in (runs, arms, claims, curves, difficulty):
        rows = [{"scale": name} | row for name, scale in scales.items() for row in table(scale)]
        file = given.tables / f"trained-{table.__name__}.csv"
        pd.DataFrame(rows).round(4).to_csv(file, index=False)
    write_insides(scales["paper"], given.tables)
    print(f"The tables are in {given.tables}.")


if __name__ == "__main__":
    main()
