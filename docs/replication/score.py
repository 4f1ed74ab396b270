"""Judge the claims from the records, and write the tables: python score.py

It needs IDRiD and Zenodo-DR-7 for their grades, and no GPU. Any records will do: a claim that
lacks folds is listed as unfinished, and the tables that only describe use the runs that there are.
"""

import argparse
import math
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from inside import write_fold, write_insides
from protocol import CLAIMS, CONTROL, EARLY, FOLDS, ONE_EPOCH, SCALES, verdict
from records import Record, Scale, eyes
from scipy import stats

import capkit

HERE = Path(__file__).parent
SCORES = ("qwk", "accuracy", "macro_f1", "auc_ovr")
POWER = 0.8
THIRDS = ("hardest", "middle", "easiest")
TRENDS = (  # the words, the arm to compare with, where, and the sign that favours the paper
    ("A shared encoder improves at home", "", "home", 1),
    ("It worsens in another clinic", "", "away", -1),
    ("It worsens there more than a single task's", "ce", "away", -1),
)
# The table has the same columns however few claims are finished.
CLAIM_COLUMNS = (
    *("claim", "new", "old", "part", "task", "score", "decides", "reported"),
    *("folds", "folds_needed", "eyes", "repeats", "value", "low", "high", "error", "findable"),
    *("finished", "verdict", "standing"),
)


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
                    row[f"{part}_eyes"] = len(truth)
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
        row = vars(claim) | {"score": score, "decides": score == claim.score}
        row["reported"] = claim.reported if row["decides"] else math.nan
        if seeds := scale.seeds(claim.new, claim.old):
            where = (seeds, claim.part, claim.task, score)
            gain = scale.scores(claim.new, *where) - scale.scores(claim.old, *where)
            row |= scale.summary(gain, claim.part)
        yield row | progress(scale, claim.part, scale.of(claim.new, claim.old))


def trends(scale: Scale) -> Iterator[dict]:
    """Che et al.'s Fig. 3b: DR, from early in the run to its end. Positive favours the paper."""
    seeds = scale.seeds("joint", "ce")

    def change(arm: str, part: str, score: str) -> np.ndarray:
        early = round(EARLY * len(scale.repeats[arm, seeds[0]][0].history)) - 1
        where = (arm, seeds, part, "dr", score)
        return scale.scores(*where) - scale.scores(*where, early)

    for score, (words, old, part, sign) in product(("auc_ovr", "qwk"), TRENDS):
        row = {"claim": words, "new": "joint", "old": old, "part": part, "task": "dr"}
        row |= {"score": score, "decides": score == "auc_ovr"}
        if seeds:
            values = change("joint", part, score) - (change(old, part, score) if old else 0)
            row |= scale.summary(sign * values, part)
        yield row | progress(scale, part, scale.of("joint", "ce"))


def first_epoch(records: list[Record], task: str) -> pd.Series:
    """Each training eye's p_t after one epoch, over those of the records that trained on it."""
    each = pd.concat(record.p_t(task, 0) for record in records)
    return each.groupby(level=0).mean().reindex(range(len(eyes("train").table)))


def difficulties(scale: Scale) -> Iterator[dict]:
    """Che et al.'s Fig. 3a. Eyes differ if two runs find the same eyes of a grade hard."""
    arms, known = (ONE_EPOCH, "joint"), eyes("train")
    repeats = {seed: scale.repeats[arm, seed] for arm in arms for seed in scale.seeds(arm)}.values()
    first_epochs = list({(r.job.seed, r.job.fold): r for a in arms for r in scale.of(a)}.values())
    p_t = {task: [first_epoch(repeat, task) for repeat in repeats] for task in ("dr", "dme")}

    def mean(values: pd.Series) -> np.ndarray:
        return known.weights @ values.fillna(0) / (known.weights @ values.notna())

    about = {"new": "joint", "part": "train", "decides": True}
    row = {"claim": "The tasks differ in difficulty", "task": "dme", "score": "p_t less DR's"}
    if repeats:
        gaps = np.stack([mean(dme - dr) for dr, dme in zip(*p_t.values(), strict=True)])
        row |= scale.summary(gaps, "home")
    yield about | row | progress(scale, "train", first_epochs)
    for task, each in p_t.items():
        row = {"claim": "Eyes differ in difficulty", "task": task, "score": "correlation of p_t"}
        if len(repeats) > 1:
            grades = known.table[task].to_numpy()
            own = [values - values.groupby(grades).transform("mean") for values in each]
            pairs = zip(own, own[1:] + own[:1], strict=True)
            alike = np.stack([mean(a * b) / np.sqrt(mean(a * a) * mean(b * b)) for a, b in pairs])
            row |= scale.summary(alike, "home")
        yield about | row | progress(scale, "train", first_epochs, repeats=2)


def eyes_in(records: list[Record], part: str) -> int:
    return len({name for record in records for name in record.arrays[f"{part}/photographs"]})


def progress(scale: Scale, part: str, records: list[Record], repeats: int = 1) -> dict[str, int]:
    """How many folds a claim needs, how many of those its records have, and on how many eyes."""
    row = {"eyes": eyes_in(records, part)}
    if scale.name == "folds":
        fullest = Counter(record.job.seed for record in records).most_common(repeats)
        row |= {"folds": sum(count for _, count in fullest), "folds_needed": repeats * FOLDS}
    return row


def standing(row: dict) -> str:
    """A claim's verdict, or why it has none, in the words that the lessons quote."""
    if "value" not in row:
        return f"no verdict yet, with {row['folds']} of {row['folds_needed']} folds recorded"
    found = "{value:+z.3f}, 95% interval {low:+z.3f} to {high:+z.3f}".format(**row)
    size = f"{row['eyes']} eyes, {row['repeats']} × {FOLDS} folds"
    return f"{row.get('verdict', 'no verdict until the control is finished')} ({found}; {size})"


def claims(scale: Scale) -> Iterator[dict]:
    """A claim is finished, and has a verdict, once its arms and the control have every fold."""
    rows = [*gains(scale), *trends(scale), *difficulties(scale)]
    (control,) = (
        r for r in rows if r.get("old") == CONTROL and r["part"] == "home" and r["decides"]
    )
    for row in rows:
        if measured := "value" in row:
            row["findable"] = row["high"] - row["value"] + stats.norm.ppf(POWER) * row["error"]
        if row["decides"] and scale.name == "folds":
            row["finished"] = measured and "value" in control
        if row.get("finished"):
            reported = row.get("reported", math.nan)
            row["verdict"] = verdict(row["low"], row["high"], reported, control["low"] > 0)
        if "finished" in row:
            row["standing"] = standing(row)
        if measured or "finished" in row:
            yield dict.fromkeys(CLAIM_COLUMNS, math.nan) | row


def curves(scale: Scale) -> Iterator[dict]:
    """DR scores at home and away as training goes on. By run, so that arms can be paired."""
    for record in scale.records:
        if "away_dr_qwk" in record.history:
            seen = record.history.dropna(subset="away_dr_qwk").to_dict("records")
            for found, part in product(seen, ("home", "away")):
                row = vars(record.job) | {"epoch": found["epoch"], "part": part}
                row["eyes"] = eyes_in([record], part)
                yield row | {name: found[f"{part}_dr_{name}"] for name in SCORES}


def difficulty(scale: Scale) -> Iterator[dict]:
    """The histogram of Fig. 3a, over all runs of `joint`."""
    joint, edges = scale.of("joint"), np.linspace(0, 1, 21)
    size = {"runs": len(joint), "eyes": eyes_in(joint, "train")}
    for task in ("dr", "dme") if joint else ():
        p_t = pd.concat(record.p_t(task, 0) for record in joint)
        counts = np.histogram(p_t, edges)[0]
        for low, share in zip(edges, counts / counts.sum(), strict=False):
            yield {"task": task, "p_t": low + 0.025, "share": share} | size


def order(scale: Scale) -> Iterator[dict]:
    """When `daw` and `ce` learn their training eyes, in the one run of each that recorded it.

    `joint` sorts the eyes into thirds, so that neither arm is measured by its own ranking.
    """
    first = {r.job.arm: r for r in scale.records if r.job.seed == 0 and not r.job.fold}
    if not {"joint", "daw", "ce"} <= first.keys():
        return
    thirds = pd.qcut(first["joint"].p_t("dr", 0).rank(method="first"), 3, THIRDS)
    for arm in ("ce", "daw"):
        record = first[arm]
        for epoch in record.history["epoch"]:
            if f"train/dr/{epoch}" in record.arrays:
                rows, truth, p = record.answers("train", "dr", epoch)
                right = pd.Series(p.argmax(1) == truth, rows)
                for third, group in right.groupby(thirds, observed=True):
                    row = {"arm": arm, "epoch": epoch, "third": third}
                    yield row | {"eyes": len(group), "right": group.mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=Path, default=HERE)
    parser.add_argument("--tables", type=Path, default=HERE.parent)
    given = parser.parse_args()
    scales = {name: Scale(name, given.records) for name in SCALES}
    if not any(scale.records for scale in scales.values()):
        parser.error(f"{given.records} has no records: run train.py first.")
    given.tables.mkdir(parents=True, exist_ok=True)
    for table in (runs, arms, claims, curves, difficulty, order):
        rows = [{"scale": name} | row for name, scale in scales.items() for row in table(scale)]
        file = given.tables / f"trained-{table.__name__}.csv"
        pd.DataFrame(rows or {"scale": []}).round(4).to_csv(file, index=False)
    write_fold(scales["folds"], given.tables)
    write_insides(scales["paper"], given.tables)
    print(f"The tables are in {given.tables}.")


if __name__ == "__main__":
    main()
