"""Judge the claims from the records, write the tables, and print the verdicts: python score.py

It needs IDRiD and Zenodo-DR-7 for their grades, and no GPU. A claim gets no verdict until its arms
and the control have every fold.
"""

import argparse
import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from inside import draw_tsne, write_insides
from measures import SCORES, mechanisms, score, summary
from protocol import CLAIMS, EARLY, ONE_EPOCH, QUARTER, STEPS, verdict
from records import Arms, Record, eyes, whole_arms
from scipy import stats

import capkit

HERE = Path(__file__).parent
HEADLINE = SCORES[:4]
POWER = 0.8
TRENDS = (  # Fig. 3b: the words, the arm to compare with, where, and the sign that favours it
    ("CANet improves at home", "", "home", 1),
    ("CANet worsens in another clinic", "", "away", -1),
    ("CANet worsens there more than a single task's network", "ce", "away", -1),
)


def runs(arms: Arms) -> Iterator[dict]:
    """Every run by itself."""
    for record in (record for records in arms.values() for record in records):
        job, history = record.job, record.history
        for task in record.tasks("home"):
            row = vars(job) | {"task": task, "epochs": len(history)}
            row["kept_epoch"] = record.facts["kept_epoch"]
            row["train_accuracy"] = history[f"train_{task}_accuracy"].iloc[-1]
            if "weight_ce" in history:
                row["weights_moved"] = (history.filter(like="weight_") - 1).abs().max(axis=None)
            for part in ("home", "away"):
                if task in record.tasks(part):
                    truth, p, _ = record.answers(part, task)
                    found = capkit.score(truth, p / p.sum(1, keepdims=True))
                    row[f"{part}_eyes"] = len(truth)
                    row |= {f"{part}_{name}": found[name] for name in HEADLINE}
            yield row | {"card": record.facts["card"], **record.facts["hardware"]}


def ablation(arms: Arms) -> Iterator[dict]:
    """Each arm's measures, and then what each step of Table 3 changes in them."""
    found = {arm: mechanisms(each) for (name, arm), each in arms.items() if name == "ablation"}
    for arm, measures in found.items():
        for name, values in measures.items():
            yield {"arm": arm, "against": "", "measure": name} | summary(values, True)
    for part, new, old, job in STEPS:
        for name in found.get(new, ()):
            if name in found.get(old, ()):
                row = {"arm": new, "against": old, "measure": name, "part": part}
                yield (
                    row
                    | {"is_its_job": name in job}
                    | summary(found[new][name] - found[old][name], True)
                )


def gains(arms: Arms) -> Iterator[dict]:
    """Each claim on its paper's measure, which decides, and on the others, which do not."""
    for claim, name in product(CLAIMS, HEADLINE):
        row = vars(claim) | {"score": name, "decides": name == claim.score}
        row["reported"] = claim.reported if row["decides"] else math.nan
        sides = [(*arm.split("@"), "kept")[:2] for arm in (claim.new, claim.old)]
        if all((claim.experiment, arm) in arms for arm, _ in sides):
            new, old = (
                score(arms[claim.experiment, arm], name, claim.part, claim.task, when)
                for arm, when in sides
            )
            row |= {"new_value": new[0], "old_value": old[0]}
            row |= summary(new - old, claim.part == "home")
        yield row


def trends(arms: Arms) -> Iterator[dict]:
    """Che et al.'s Fig. 3b: DR, from early in the run to its end. Positive favours the paper."""

    def change(arm: str, part: str, name: str) -> np.ndarray:
        records = arms["short", arm]
        early = round(EARLY * len(records[0].history)) - 1
        return score(records, name, part) - score(records, name, part, when=early)

    for name, (words, old, part, sign) in product(("auc_ovr", "qwk"), TRENDS):
        row = {"claim": words, "experiment": "short", "new": "canet", "old": old, "part": part}
        row |= {"task": "dr", "score": name, "decides": name == "auc_ovr"}
        if {("short", "canet"), ("short", "ce")} <= arms.keys():
            values = change("canet", part, name) - (change(old, part, name) if old else 0)
            row |= summary(sign * values, part == "home")
        yield row


def first_epoch(records: list[Record], task: str) -> pd.Series:
    """Each training image's p_t after one epoch, over those of the folds that trained on it."""
    each = pd.concat(record.p_t(task, 0) for record in records)
    return each.groupby(level=0).mean().reindex(range(len(eyes("train").table)))


def difficulties(arms: Arms) -> Iterator[dict]:
    """Che et al.'s Fig. 3a. Images differ if two seeds find the same images of a grade hard."""
    if not {("short", "joint"), ("short", ONE_EPOCH)} <= arms.keys():
        return
    known, seeds = eyes("train"), (arms["short", "joint"], arms["short", ONE_EPOCH])
    p_t = {task: [first_epoch(records, task) for records in seeds] for task in ("dr", "dme")}

    def mean(values: pd.Series) -> np.ndarray:
        return known.weights @ values.fillna(0) / (known.weights @ values.notna())

    about = {"experiment": "short", "new": "joint", "part": "train", "decides": True}
    gaps = [mean(dme - dr) for dr, dme in zip(*p_t.values(), strict=True)]
    row = {"claim": "The tasks differ in difficulty", "task": "dme", "score": "p_t less DR's"}
    yield about | row | summary(np.stack(gaps), True)
    for task, each in p_t.items():
        grades = known.table[task].to_numpy()
        a, b = (values - values.groupby(grades).transform("mean") for values in each)
        row = {"claim": "Eyes differ in difficulty", "task": task, "score": "correlation of p_t"}
        yield about | row | summary(mean(a * b) / np.sqrt(mean(a * a) * mean(b * b)), True)


def claims(arms: Arms) -> Iterator[dict]:
    rows = [*gains(arms), *trends(arms), *difficulties(arms)]
    control = next(
        r for r in rows if (r["old"], r["part"], r["decides"]) == (QUARTER, "home", True)
    )
    for row in rows:
        if "value" in row:
            row["findable"] = row["high"] - row["value"] + stats.norm.ppf(POWER) * row["error"]
        if row["decides"]:
            row["verdict"] = "unfinished"
            if "value" in row and "value" in control:
                reported = row.get("reported", math.nan)
                row["verdict"] = verdict(row["low"], row["high"], reported, control["low"] > 0)
        yield dict.fromkeys(("value", "low", "high"), math.nan) | row


def curves(arms: Arms) -> Iterator[dict]:
    """DR scores on held-out images as training goes on, averaged over the folds."""
    for ((name, arm), records), part in product(arms.items(), ("home", "away")):
        columns = {f"{part}_dr_{each}": each for each in HEADLINE}
        if columns.keys() <= set(records[0].history):
            table = pd.concat(record.history for record in records).groupby("epoch")[[*columns]]
            means = table.mean().dropna().rename(columns=columns).reset_index()
            for row in means.to_dict("records"):
                yield {"experiment": name, "arm": arm, "part": part} | row


def difficulty(arms: Arms) -> Iterator[dict]:
    """The histogram of Fig. 3a, over the folds of `joint`."""
    joint, edges = arms.get(("short", "joint")), np.linspace(0, 1, 21)
    for task in ("dr", "dme") if joint else ():
        counts = np.histogram(pd.concat(record.p_t(task, 0) for record in joint), edges)[0]
        for low, share in zip(edges, counts / counts.sum(), strict=False):
            yield {"task": task, "p_t": low + 0.025, "share": share}


def answers(arms: Arms) -> Iterator[dict]:
    """How many images have each true grade and pair of answers, for lesson 09's bootstrap."""
    grades = {}
    for arm in ("cap-wae", "balanced-ce"):
        if ("ablation", arm) not in arms:
            return
        folds = [record.answers() for record in arms["ablation", arm]]
        grades["truth"] = np.concatenate([truth for truth, _, _ in folds])
        grades[arm] = np.concatenate([p.argmax(1) for _, p, _ in folds])
    counts = pd.DataFrame(grades).value_counts().sort_index().reset_index(name="eyes")
    yield from counts.to_dict("records")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=Path, default=HERE / "records")
    parser.add_argument("--tables", type=Path, default=HERE.parents[1] / "notebooks/results")
    given = parser.parse_args()
    arms = whole_arms(given.records)
    if not arms:
        parser.error(f"{given.records} has no arm with all of its runs: run train.py first.")
    given.tables.mkdir(parents=True, exist_ok=True)
    tables = {}
    for rows in (runs, claims, ablation, curves, difficulty, answers):
        tables[rows] = pd.DataFrame(rows(arms)).round(4)
        if len(tables[rows]):
            tables[rows].to_csv(given.tables / f"trained-{rows.__name__}.csv", index=False)
    write_insides(arms, given.tables)
    draw_tsne(arms, given.tables / "trained-tsne.png")
    shown = ["claim", "experiment", "task", "part", "reported", "value", "low", "high", "verdict"]
    print(tables[claims].query("decides")[shown].round(3).to_string(index=False, na_rep=""))


if __name__ == "__main__":
    main()
