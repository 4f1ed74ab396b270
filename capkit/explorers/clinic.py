"""Explorers of a finished model: its mistakes, and whom it would refer."""

import math
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import ipywidgets
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle

from capkit import Run
from capkit.clinic.screening import Screening
from capkit.data import scales
from capkit.evaluation import confusion
from capkit.explorers.explorer import WIDE, Explorer, Scene, caption, slider
from capkit.plots.runs import LESION_COLOURS, draw_confusion, draw_evidence, draw_lesions
from capkit.plots.style import GREY, SERIES, grade_colours, key, label, name_ticks, panels
from capkit.zoo.lesion_probe import LESIONS

PEOPLE = 1000
HEALTHY = 4  # each is encoded again for every map
OUTCOMES = {
    "ill, and referred": SERIES[0],
    "ill, and missed": SERIES[1],
    "well, and referred": "#F0C36B",
    "well, and sent home": "#E4E4E4",
}


def mistakes(run: Run, split: str = "test", task: str | None = None) -> Explorer:
    """Choose a cell of the confusion matrix of a held-out `split`, and page through its images.

    Each comes with its probabilities, and with its lesions if the run finds them, or else its
    class-activation map if the encoder has one. That is for the worse of the true and the predicted
    grade, against the split's healthiest photographs. It opens on the worst mistake, and the most
    confident answers come first. The run's photographs must still be where they were.
    """
    grades, probabilities = run.graded(split, task)
    task = task or next(iter(run.grade_names))
    names, answers = run.grade_names[task], probabilities.argmax(1)
    paths = run.predictions.loc[run.predictions["split"] == split, "path"].tolist()
    finds_lesions = run.config["settings"]["pooling"] == "lesions"

    figure, axes = panels(4, width=2.9, height=3.5, width_ratios=[2.6, 3.2, 3.2, 2.2])
    matrix, photograph, evidence, bars = axes
    counts = confusion(grades, answers, len(names))
    draw_confusion(matrix, counts, f"The {split} split", scales.own_numbers(names))
    titles = ("The photograph", "Lesions found" if finds_lesions else "Signs of the worse grade")
    size = run.pixels(paths[:1]).shape[1]
    for axis, title in zip((photograph, evidence), titles, strict=True):
        label(axis, title, xlim=(-0.5, size - 0.5), ylim=(size - 0.5, -0.5), aspect="equal")
        axis.set(xticks=[], yticks=[], frame_on=False)
    label(bars, "Probabilities", "grade", xlim=(-0.6, len(names) - 0.4), ylim=(0, 1))
    name_ticks(bars.xaxis, scales.own_numbers(names))
    if finds_lesions:
        key(figure, LESIONS, LESION_COLOURS)

    @lru_cache(maxsize=64)
    def evidence_in(row: int) -> np.ndarray | None:
        if finds_lesions:
            return run.lesions([paths[row]])[0]
        with suppress(ValueError):  # the encoder may have no map
            return signs(run, split, row, task)
        return None

    def draw(truth: int, predicted: int, number: int) -> None:
        matrix.add_patch(Rectangle((predicted, truth), 1, 1, fill=False, ec=SERIES[1], lw=3))
        rows = np.flatnonzero((grades == truth) & (answers == predicted))
        if not len(rows):
            caption(photograph, "No photograph is in this cell.", color=GREY)
            return
        number = min(number, len(rows))
        row = rows[np.argsort(-probabilities[rows, predicted], kind="stable")][number - 1]
        pixels, found = run.pixels([paths[row]])[0], evidence_in(row)
        photograph.imshow(pixels)
        which = f"{number} of {len(rows)}: {Path(paths[row]).name[-26:]}"
        caption(photograph, which, size=9, color="white", bbox={"fc": "black", "lw": 0, "pad": 2})
        if found is None:
            caption(evidence, "This encoder gives no map.", color=GREY)
        else:
            (draw_lesions if finds_lesions else draw_evidence)(evidence, pixels, found)
        bars.bar(range(len(names)), probabilities[row], color=grade_colours(len(names)))

    worst = np.argmax(np.abs(grades - answers))
    options = [(title, grade) for grade, title in enumerate(scales.titles(names))]
    truth, predicted = (
        ipywidgets.Dropdown(options=options, value=int(values[worst]), description=title, **WIDE)
        for title, values in (("true grade", grades), ("predicted grade", answers))
    )
    number = ipywidgets.BoundedIntText(1, min=1, description="photograph", **WIDE)

    def limit_number(_change: object = None) -> None:
        number.max = max(1, int(counts[truth.value, predicted.value]))

    limit_number()
    for control in (truth, predicted):
        control.observe(limit_number, "value")
    return Explorer(Scene(figure, draw, slow=True), truth=truth, predicted=predicted, number=number)


def signs(run: Run, split: str, row: int, task: str) -> np.ndarray:
    """The map of one photograph of the split, for the worse of its true and predicted grades."""
    table = run.predictions[run.predictions["split"] == split]
    # Without these, the border that all photographs share can outshine every lesion.
    healthy = table.nsmallest(HEALTHY, f"true_{task}")["path"].tolist()
    grades, probabilities = run.graded(split, task)
    worse = scales.own_numbers(run.grade_names[task])[max(grades[row], probabilities[row].argmax())]
    return run.activation_maps([table["path"].iloc[row]], task, worse, against=healthy)[1][0]


def screening(found: Screening) -> Explorer:
    """Explore what a threshold and a prevalence mean for 1,000 people, from `Run.screening`."""
    figure, (curve, crowd) = panels(2, width=4.7, height=3.9, width_ratios=[3, 4.6])
    curve.plot(1 - found.roc["specificity"], found.roc["sensitivity"], color=SERIES[0])
    curve.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    title = f"ROC curve, AUC {found.scores['value']['auc']:.2f}"
    limits = {"xlim": (-0.03, 1), "ylim": (0, 1.03)}
    label(curve, title, "1 − specificity", "sensitivity", **limits)
    label(crowd, f"{PEOPLE:,} screened people", xlim=(-0.5, 49.5), ylim=(28, -0.5))
    crowd.set(xticks=[], yticks=[], frame_on=False)
    key(figure, list(OUTCOMES), list(OUTCOMES.values()), marker="s", linestyle="")
    ill, probability = found.cases["referable"].to_numpy(), found.cases["probability"].to_numpy()
    colours = ListedColormap(list(OUTCOMES.values()))

    def draw(threshold: float, prevalence: float) -> None:
        referred = probability >= threshold
        sensitivity, specificity = referred[ill].mean(), 1 - referred[~ill].mean()
        curve.plot(1 - specificity, sensitivity, "o", color="black")
        reading = f"sensitivity {sensitivity:.1%}\nspecificity {specificity:.1%}"
        curve.text(0.97, 0.05, reading, ha="right", size=10)

        caught, missed, alarmed, cleared = counts = screened(sensitivity, specificity, prevalence)
        people = np.repeat(range(4), counts).reshape(50, 20).T
        edges = (np.arange(51) - 0.5, np.arange(21) - 0.5)
        crowd.pcolormesh(*edges, people, cmap=colours, vmin=0, vmax=3, ec="white", lw=0.3)
        ppv, npv = (
            f"{right / (right + wrong):.1%}" if right + wrong else "undefined"
            for right, wrong in ((caught, alarmed), (cleared, missed))
        )
        reading = (
            f"{caught + alarmed} are referred, and {caught} of them are ill: PPV {ppv}\n"
            f"{cleared + missed} are sent home, and {missed} of them are ill: NPV {npv}"
        )
        crowd.text(-0.5, 21.5, reading, va="top", size=10, linespacing=1.6)

    # A confident model's useful thresholds are tiny, so the slider is logarithmic.
    start = max(found.threshold, 1e-12)
    # The browser moves it to the nearest step above its lowest value, so the start must be on one.
    lowest = math.log10(start) - max(0, math.ceil(3 + math.log10(start)))
    ends = {"min": lowest, "max": 0, "step": 0.02}
    threshold = ipywidgets.FloatLogSlider(start, description="threshold", **ends)
    low, high = min(0.01, found.prevalence), max(0.7, found.prevalence)
    prevalence = slider("prevalence", found.prevalence, low, high, step=0.01)
    return Explorer(Scene(figure, draw), threshold=threshold, prevalence=prevalence)


def screened(sensitivity: float, specificity: float, prevalence: float) -> list[int]:
    """Whole numbers of people, in the order of `OUTCOMES`."""
    ill = round(PEOPLE * prevalence)
    caught, cleared = round(ill * sensitivity), round((PEOPLE - ill) * specificity)
    return [caught, ill - caught, PEOPLE - ill - cleared, cleared]
