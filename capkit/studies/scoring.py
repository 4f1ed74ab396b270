"""A finished run's record: its rows of the study's table."""

import json

import numpy as np
import pandas as pd
import torch

from capkit import evaluation
from capkit.data.cache import cached_photographs
from capkit.data.groups import patient_groups
from capkit.data.scales import to_places
from capkit.evaluation.scores import weighted_recall
from capkit.runs.folder import RunFolder
from capkit.runs.predictions import answers
from capkit.runs.run import Run
from capkit.studies.folder import EXTERNAL, GROUPS, Record, external_fingerprints
from capkit.studies.plan import Job
from capkit.utils import exact_json


def scored(job: Job, run: Run) -> Record:
    """Grade the external sets into the run's folder, and describe and score every split."""
    files, parts = RunFolder(run.folder), dict(list(run.predictions.groupby("split", sort=False)))
    if (test := parts.get("test")) is not None:
        photographs = cached_photographs(test["path"], job.config.settings.size, job.part.data.crop)
        parts["test"] = test.assign(group=patient_groups(test, photographs.groups))
    gradable = [one for one in job.external if set(one.data.tasks) & set(run.grade_names)]
    outside = {one.label: run.graded_on(one.data).assign(split=one.label) for one in gradable}
    if outside:
        files.write(EXTERNAL, pd.concat(outside.values()).drop(columns="group"))
    parts |= outside
    resampled = pd.concat(parts.values()).query("split != 'validation'")
    files.write(GROUPS, resampled.filter(["group", "split"]))

    rows, rare = [], {task: _rare_grades(run, task) for task in run.grade_names}
    temperatures = {task: run.temperature(task) for task in run.grade_names}
    for split, part in parts.items():
        outputs = run.outputs(part["path"], cached=True) if split == "test" else {}
        for task in part.columns.intersection(list(run.grade_names)):
            latents = outputs.get(f"latent_{task}", outputs.get("latent"))
            counted = [] if split in outside else rare[task]  # its scale may be another
            scores = _scores(*answers(part, task), latents, counted, temperatures[task])
            rows.append({"split": split, "task": task} | scores)
    return {
        "rows": rows,
        "rare": rare,
        "run": _described(job, run),
        "external_data": external_fingerprints(job),
    }


def _scores(
    truth: np.ndarray, p: np.ndarray, z: torch.Tensor | None, rare: list[int], temperature: float
) -> Record:
    calibrated = evaluation.with_temperature(p, temperature)
    return {
        "images": len(truth),
        **evaluation.score(truth, p),
        "rare_recall": weighted_recall(truth, p.argmax(1), np.ones(len(truth)), rare),
        "grade_order": np.nan if z is None else evaluation.grade_order(z.flatten(1), truth),
        "ece": evaluation.calibration_error(truth, p),
        "ece_calibrated": evaluation.calibration_error(truth, calibrated),
        "temperature": temperature,
    }


def _rare_grades(run: Run, task: str) -> list[int]:
    """Those with less than an even share. Validation counts too, so that all seeds agree."""
    grades, names = run.table.query("split != 'test'")[task], run.grade_names[task]
    counts = np.bincount(to_places(grades, names), minlength=len(names))
    return np.flatnonzero(counts < counts.mean()).tolist()


def _described(job: Job, run: Run) -> Record:
    settings, hardware = job.config.settings, run.config["hardware"]
    return {
        "encoder": settings.encoder,
        "size": settings.size,
        "frozen": settings.frozen,
        "preset": job.config.preset,
        "epochs": settings.epochs,
        "best_epoch": run.best_epoch,
        "seconds": float(run.history["seconds"].sum()),
        "device": hardware["device"],
        "precision": hardware["precision"],
        "threads": torch.get_num_threads(),
        "folds": job.part.folds,
        "repeated": job.repeated,
        "trained": job.config.recipe,
        "settings": exact_json.dumps(dict(job.arm.chosen)),
        "source": job.part.source,
        "loading": json.dumps(job.part.loading, default=_for_json),
    }


def _for_json(value: object) -> object:
    is_list = isinstance(value, range | np.ndarray | pd.Index | pd.Series)
    return np.asarray(value).tolist() if is_list else str(value)
