"""What each explorer needs from capkit: its controls, its constants, and any recorded grid."""

import json
from pathlib import Path
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
import torch

from capkit import explorers
from capkit.clinic.screening import Screening, roc, screening_scores
from capkit.data.scales import DR_GRADES
from capkit.explorers import clinic, curriculum, labels, latents, plane, training
from capkit.explorers.eyes import Eyes
from capkit.objectives.mmd import IMQ_SCALES
from capkit.plots.runs import LESION_COLOURS
from capkit.schedule import learning_rate
from capkit.zoo.lesion_probe import LESIONS

GRIDS = Path(__file__).resolve().parents[1] / "recorded"
Data = dict[str, Any]


def data_of(name: str) -> Data:
    if name == "playground":
        return playground(grid_of(name))
    recorded = {each.__name__: each for each in (soft_label_head, daw_head, mistakes, screening)}
    if name in recorded:
        return recorded[name](grid_of(name)) | {"recorded": True}
    base, prior = latents.mmd_clouds()
    clusters = latents.maoc_clusters(len(DR_GRADES)).tolist()
    constants: dict[str, Data] = {
        "aggd": {"levels": sorted(latents.aggd_levels().double().round(decimals=6).tolist())},
        "mmd": {"base": base.tolist(), "prior": prior.tolist(), "scales": IMQ_SCALES},
        "soft_labels": {"names": DR_GRADES},
        "daw": {},
        "schedule": {"examples": curriculum.EXAMPLES},
        "maoc": {
            "names": DR_GRADES,
            "clusters": clusters,
            "steps": latents.STEPS,
            "rate": latents.RATE,
        },
    }
    return constants[name] | {"controls": controls_of(getattr(explorers, name)().controls)}


def grid_of(name: str) -> Data:
    return json.loads((GRIDS / f"{name}.json").read_text("utf-8"))


def playground(grid: Data) -> Data:
    """The eyes, and every constant of the library's own run on them."""
    grades = torch.tensor(grid["grades"])
    eyes = Eyes(torch.tensor(grid["inputs"]), grades, grades, grid["names"])
    run = plane.Plane(eyes, plane.Choices(), grid["seed"])
    settings, maoc = run.trainer.settings, run.model.criterion.maoc
    constants = {
        "hidden": plane.HIDDEN,
        "head": run.model.classifier[0].out_features,
        "dropout": plane.DROPOUT,
        "batch": plane.BATCH,
        "rates": [learning_rate(settings, step / plane.STEPS, []) for step in range(plane.STEPS)],
        "clip": settings.clip,
        "shape": run.model.criterion.prior_shape,
        "scales": IMQ_SCALES,
        "maoc": {
            "margin": maoc.margin,
            "compactness": maoc.compactness_weight,
            "momentum": maoc.momentum,
        },
    }
    return training.described(run) | grid | constants


def soft_label_head(grid: Data) -> Data:
    controls = {
        "sigma_left": control("σℓ", stops(grid, "sigma_left"), 0.4),
        "sigma_right": control("σr", stops(grid, "sigma_right"), 1.2),
    }
    return grid | {"controls": controls, "widths": labels.MAP_WIDTHS}


def daw_head(grid: Data) -> Data:
    controls = {
        "start": control("γ at the start", stops(grid, "start"), 1),
        "end": control("γ at the end", stops(grid, "end"), 0.15),
        "wrong": control("share of wrong labels", stops(grid, "wrong"), 0.3),
    }
    for row in grid["rows"]:
        row["curves"] = {name: steps_of(curve) for name, curve in row["curves"].items()}
    return grid | {
        "controls": controls,
        "gammas": curriculum.MAP_GAMMAS,
        "shares": curriculum.MAP_SHARES,
    }


def steps_of(curve: list[float]) -> list[float]:
    """Its rise at each epoch in thousandths, which takes less than half the room of its values."""
    steps = (1000 * np.diff(curve, prepend=0)).round(2).tolist()
    return [int(step) if step.is_integer() else step for step in steps]


def mistakes(grid: Data) -> Data:
    rows = [row | {"predicted": int(np.argmax(row["probabilities"]))} for row in grid["rows"]]
    worst = max(rows, key=lambda row: abs(row["truth"] - row["predicted"]))
    options = {f"{grade} {name}": grade for grade, name in enumerate(grid["names"])}
    controls = {
        "truth": menu("true grade", options, worst["truth"]),
        "predicted": menu("predicted grade", options, worst["predicted"]),
        "number": control("photograph", list(range(1, grid["photographs_a_cell"] + 1)), 1),
    }
    lesions = dict(zip(LESIONS, LESION_COLOURS, strict=True)) if grid["finds_lesions"] else None
    return grid | {"controls": controls, "rows": rows, "lesions": lesions}


def screening(grid: Data) -> Data:
    found = screening_of(grid)
    return grid | {
        "controls": controls_of(explorers.screening(found).controls),
        "roc": found.roc[["specificity", "sensitivity"]].round(4).to_numpy().tolist(),
        "auc": found.scores["value"]["auc"],
        "people": clinic.PEOPLE,
        "outcomes": list(clinic.OUTCOMES),
    }


def screening_of(grid: Data) -> Screening:
    cases, threshold, prevalence = pd.DataFrame(grid["rows"]), grid["threshold"], grid["prevalence"]
    scores = screening_scores(cases, threshold, prevalence)
    found = (grid["grade"], grid["by"], threshold, prevalence, scores, roc(cases), cases)
    return Screening(*found, title="", set_by=0)  # the explorer shows neither


def controls_of(widgets: dict[str, Any]) -> dict[str, Data]:
    """Each widget as the list of the values at which it stops."""
    controls = {}
    for name, widget in widgets.items():
        if isinstance(widget, ipywidgets.Dropdown):
            options = {option: option for option in widget.options}
            controls[name] = menu(widget.description, options, widget.value)
            continue
        steps = np.arange(widget.min, widget.max - 1e-9, widget.step)  # the last may be short
        values = np.append(steps, widget.max).round(9) + 0.0  # which is never −0
        if isinstance(widget, ipywidgets.FloatLogSlider):
            values = widget.base**values
        controls[name] = control(widget.description, values.tolist(), widget.value)
    return controls


def control(label: str, values: list[float], start: float) -> Data:
    values = sorted([start, *(each for each in values if not np.isclose(each, start, atol=0))])
    texts = [f"{value:.3g}" for value in values]
    return {"label": label, "values": values, "texts": texts, "start": values.index(start)}


def menu(label: str, options: Data, start: object) -> Data:
    values = list(options.values())
    place = values.index(start)
    return {"label": label, "values": values, "texts": list(options), "start": place, "menu": True}


def stops(grid: Data, name: str) -> list[float]:
    return sorted({row[name] for row in grid["rows"]})
