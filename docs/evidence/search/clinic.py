"""The evidence on the recipe `lesions` and on `start_from`: python clinic.py MASKS [STEP …]

MASKS is IDRiD's "A. Segmentation". Its photographs taught the probe, so their copies in the grading
set are never scored. The steps are merit, adapting and blur; each writes its own tables.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from evidence import (
    IDRID,
    SEEDS,
    WAYS,
    Graded,
    cohort,
    gain,
    grades,
    interval,
    merit,
    resampled,
    trials,
)
from PIL import Image, ImageFilter
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

import capkit
from capkit.data.photographs import prepare
from capkit.data.scales import DR_GRADES

RESULTS = Path(__file__).parents[1]
ABROAD = ("idrid_to_zenodo", "zenodo_to_idrid")
CANDIDATES = {
    "recommended": ("recommended", {"precision": "fp32"}),
    "lesions": ("lesions", {}),
}


@cache
def unmasked(name: str) -> np.ndarray:
    """For each photograph of the cohort, whether the probe has never seen it."""
    masked, ours = (
        np.stack([prepare(path, 32).thumbnail.ravel() for path in paths])
        for paths in (Path(sys.argv[1]).rglob("IDRiD_??.jpg"), cohort(name).table["path"])
    )
    # The two releases were saved differently: copies differ by under 0.7, and others by over 3.
    unseen = cdist(ours, masked, "cityblock").min(1) / ours.shape[1] > 1.5
    print(f"{name}: {(~unseen).sum()} photographs have masks, and are not scored.", flush=True)
    return unseen


def dataset(name: str, way: str, train: np.ndarray, test: np.ndarray | None = None):
    """Those rows of a cohort, on the scale of `way`."""
    data = cohort(name).data
    table = data.table.assign(dr=grades(name, way))
    parts = {"train": train} if test is None else {"train": train, "test": test}
    table = pd.concat(table.iloc[rows].assign(split=split) for split, rows in parts.items())
    names = data.grade_names if way == "zenodo" else data.grade_names | {"dr": DR_GRADES}
    return capkit.Dataset(name, table.reset_index(drop=True), names)


def answers(run: capkit.Run, name: str, rows: np.ndarray) -> dict[str, np.ndarray]:
    """DR probabilities of the whole grader, and of each half if it has two."""
    outputs = run.outputs(cohort(name).table["path"].iloc[rows], cached=True)
    parts = {"": "dr", ", its pooled half": "pooled/dr", ", its lesion half": "lesions/dr"}
    return {part: outputs[key].softmax(1).numpy() for part, key in parts.items() if key in outputs}


def record_merit() -> None:
    found: dict[str, Graded] = {}
    for label, (recipe, settings) in CANDIDATES.items():
        for trial in (trial for seed in SEEDS for trial in trials(seed)):
            source, target = WAYS[trial.way]
            data = dataset(source, trial.way, trial.train)
            run = capkit.train(recipe, data, seed=trial.seed, progress=False, **settings)
            scored = trial.scored[unmasked(target)[trial.scored]]
            for part, probabilities in answers(run, target, scored).items():
                shape = (len(SEEDS), len(cohort(target).table), probabilities.shape[1])
                graded = found.setdefault(label + part, {})
                whole = graded.setdefault(f"{trial.way} dr", np.full(shape, np.nan))
                whole[trial.seed, scored] = probabilities

    rows = []
    for label, graded in found.items():
        measures = {f"qwk {way}": resampled(graded, way) for way in WAYS}
        measures |= {"merit": merit(graded), "gain": gain(graded, found["recommended"])}
        for measure, values in measures.items():
            seeds = {f"seed_{seed}": values[seed, 0] for seed in SEEDS}
            rows.append({"grader": label, "measure": measure, **interval(values), **seeds})
        for way in ABROAD:
            kept = unmasked(WAYS[way][1])
            referable = grades(WAYS[way][1], way)[kept] >= 2
            aucs = [roc_auc_score(referable, p[kept, 2:].sum(1)) for p in graded[f"{way} dr"]]
            seeds = {f"seed_{seed}": auc for seed, auc in enumerate(aucs)}
            rows.append({"grader": label, "measure": f"auc {way}", "value": np.mean(aucs), **seeds})
    pd.DataFrame(rows).round(4).to_csv(RESULTS / "lesions-merit.csv", index=False)


def record_adapting() -> None:
    """Ten draws of local eyes from two folds of the new clinic, scored on its other three."""
    rows = []
    for way in ABROAD:
        source, target = WAYS[way]
        home = dataset(source, way, np.arange(len(cohort(source).table)))
        first = capkit.train("lesions", home, progress=False)
        for draw in range(10):
            folds, rng = cohort(target).folds(draw), np.random.default_rng(draw)
            test = np.flatnonzero((folds < 3) & unmasked(target))
            truth = grades(target, way)[test]
            graders = {(0, "unadapted"): answers(first, target, test)[""]}
            local = rng.permutation(np.flatnonzero(folds >= 3))
            for eyes in (25, 100):
                data = dataset(target, way, local[:eyes], test)
                for label, start in {"alone": None, "start_from": first}.items():
                    options = {"task": "dr", "seed": draw, "start_from": start, "progress": False}
                    graders[eyes, label] = capkit.train("lesions", data, **options).graded()[1]
            for (eyes, label), probabilities in graders.items():
                scores = {
                    "qwk": capkit.score(truth, probabilities)["qwk"],
                    "referral_auc": roc_auc_score(truth >= 2, probabilities[:, 2:].sum(1)),
                    "offset": (probabilities.argmax(1) - truth).mean(),
                }
                rows.append({"way": way, "draw": draw, "eyes": eyes, "grader": label, **scores})
    pd.DataFrame(rows).round(4).to_csv(RESULTS / "lesions-adapting.csv", index=False)


def record_blur() -> None:
    """Healthy eyes of one fold of IDRiD, blurred as they are and after resizing to 448 px."""
    held = cohort(IDRID).folds(0) == 0
    healthy = np.flatnonzero(held & (grades(IDRID, IDRID) == 0))
    run = capkit.train("lesions", dataset(IDRID, IDRID, np.flatnonzero(~held)), progress=False)
    threshold, paths = run.screening(split="validation").threshold, cohort(IDRID).table["path"]
    files = [Image.open(path) for path in paths.iloc[healthy]]
    prepared = [Image.fromarray(pixels) for pixels in run.pixels(files)]
    rows = []
    for pictures, radius in ((files, 0), (files, 3), (prepared, 3)):
        table = run.predict([one.filter(ImageFilter.GaussianBlur(radius)) for one in pictures])
        warned = table.get("warning", pd.Series("", table.index)) != ""
        rules = {
            "likeliest grade": table["dr"] >= 2,
            "screening threshold": table.filter(regex="dr_p[2-4]").sum(axis=1) >= threshold,
        }
        for rule, referred in rules.items():
            counts = {"eyes": len(table), "referred": referred.sum(), "warned": warned.sum()}
            counts["referred_unwarned"] = (referred & ~warned).sum()
            rows.append({"width": pictures[0].width, "blur": radius, "rule": rule, **counts})
    pd.DataFrame(rows).to_csv(RESULTS / "lesions-blur.csv", index=False)


if __name__ == "__main__":
    steps = {"merit": record_merit, "adapting": record_adapting, "blur": record_blur}
    for step in sys.argv[2:] or steps:
        steps[step]()
