"""Explorers of DAW and its schedule."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import ipywidgets
import numpy as np
import pandas as pd
import torch
from torch import Tensor

from capkit import Dataset, objectives
from capkit.explorers.explorer import WIDE, Explorer, Scene, caption, draw_map, slider
from capkit.explorers.eyes import Eyes
from capkit.explorers.heads import EPOCHS, head_eyes, qwk_by_epoch, train_head
from capkit.plots.style import GREY, SERIES, key, label, panels

LR = 0.003  # as in lesson 04, whose head has no penalty and so can memorise
FALL = round(0.8 * EPOCHS)  # the paper's γ falls for four fifths of its run
MAP_GAMMAS, MAP_SHARES = (0, 0.25, 0.5, 0.75, 1), (0, 0.1, 0.2, 0.3, 0.4, 0.5)
EXAMPLES = {"easy, pₜ = 0.9": 0.9, "doubtful, pₜ = 0.3": 0.3, "hard, pₜ = 0.02": 0.02}


def daw_head_numbers(
    training: Eyes, held_out: Eyes, seed: int, start: float, end: float, wrong: float
) -> dict[str, np.ndarray]:
    """Train a head with the share `wrong` of its labels moved to any other grade.

    Gives, after each epoch, the validation `qwk` and the mean weight of the `right` and the
    `wrong` labels, which is NaN where there are none.
    """
    table = pd.DataFrame({"path": "", "split": "train", "grade": training.grades.numpy()})
    plain = Dataset("labels", table, {"grade": [*map(str, range(len(training.names)))]})
    labels = torch.tensor(plain.with_wrong_labels(wrong, seed=seed).table["grade"].to_numpy(int))
    gammas = [objectives.gamma_schedule(epoch, start, end, FALL) for epoch in range(EPOCHS)]
    head = train_head(training, lambda z, epoch: objectives.daw_loss(z, labels, gammas[epoch]), LR)
    p = head(training.inputs).softmax(2)[:, torch.arange(len(labels)), labels]
    weights, is_right = p ** torch.tensor(gammas)[:, None], labels == training.truth
    return {
        "qwk": qwk_by_epoch(head(held_out.inputs), held_out.truth),
        "right": weights[:, is_right].mean(1).numpy(),
        "wrong": weights[:, ~is_right].mean(1).numpy(),
    }


def daw() -> Explorer:
    """Explore DAW's weight, loss and gradient under γ, beside cross-entropy, focal loss and GCE."""
    figure, axes = panels(3, width=3.2, height=3.2)
    titles = ("weight on −log pₜ", "loss", "pull on the true grade's logit")
    for axis, title, top in zip(axes, titles, (1.05, 4, 1.25), strict=True):
        label(axis, x="pₜ, the true grade's probability", y=title, xlim=(0, 1), ylim=(0, top))

    p = torch.linspace(0.002, 0.998, 200)
    logits, grades = torch.stack([p, 1 - p], dim=1).log(), torch.zeros(len(p), dtype=torch.long)

    def plot(loss: Callable[[Tensor, Tensor], Tensor], **look: Any) -> None:
        slopes, values = torch.vmap(torch.func.grad_and_value(loss))(logits, grades)
        for axis, curve in zip(axes, (values / -p.log(), values, -slopes[:, 0]), strict=True):
            axis.plot(p.numpy(), curve.numpy(), **look)

    plot(partial(objectives.daw_loss, gamma=0.0), color=GREY)
    plot(objectives.focal_loss, color=SERIES[2])
    names = ["DAW", "cross-entropy", "focal loss", "GCE, q = 0.7"]
    key(figure, names, [SERIES[0], GREY, SERIES[2], SERIES[4]])

    def draw(gamma: float) -> None:
        plot(partial(objectives.daw_loss, gamma=gamma), color=SERIES[0], lw=4.5)
        plot(objectives.gce_loss, color=SERIES[4])  # last, as it may lie on DAW

    return Explorer(Scene(figure, draw), gamma=slider("γ", 1.0, 0, 1, step=0.05))


def schedule() -> Explorer:
    """Explore γ, and the weights of easy and hard images, under DAW's schedule."""
    figure, (gamma_axis, weight_axis) = panels(2, width=4.3, height=3.2)
    limits = {"xlim": (0, 500), "ylim": (-0.03, 1.03)}
    label(gamma_axis, "The schedule", "epoch", "γ", **limits)
    label(weight_axis, "An image's weight", "epoch", "pₜ to the power γ", **limits)
    key(figure, list(EXAMPLES), SERIES)

    def draw(start: float, end: float, epochs: int) -> None:
        gammas = np.array([objectives.gamma_schedule(e, start, end, epochs) for e in range(501)])
        gamma_axis.plot(gammas, color="black", linewidth=2)
        for p, colour in zip(EXAMPLES.values(), SERIES, strict=False):
            weight_axis.plot(p**gammas, color=colour, linewidth=2)

    stops = {"min": 10, "max": 500, "step": 10}
    epochs = ipywidgets.IntSlider(400, description="epochs of the fall", **stops, **WIDE)
    return Explorer(Scene(figure, draw), **_gammas(), epochs=epochs)


def daw_head(data: Dataset, *, preset: str = "laptop", seed: int = 0) -> Explorer:
    """Explore a head on frozen features that DAW retrains whenever a slider is let go.

    It shows validation QWK by epoch beside cross-entropy's, and the weights of right and wrong
    labels. A map has the last QWK for each constant γ and share of wrong labels. On it, a line
    follows the sliders' γ from its start to a dot at its end.

    The head learns the first task of `data`, and is scored on the validation split or else on a
    quarter of the training split, whose labels stay right. `seed` also draws the wrong labels.
    """
    retrain = cache(partial(daw_head_numbers, *head_eyes(data, preset, seed), seed))

    figure, (scores, weights, last) = panels(3, width=3.4, height=3.6)
    frame = {"xlim": (0, EPOCHS), "ylim": (0, 1.2), "yticks": np.linspace(0, 1, 6)}
    label(scores, "Validation QWK", "epoch", "QWK", **frame)
    label(weights, "DAW's weights", "epoch", "mean weight", **frame)
    values = {g: {y: retrain(g, g, y)["qwk"][-1] for y in MAP_SHARES} for g in MAP_GAMMAS}
    mark = draw_map(last, pd.DataFrame(values), ".0%")
    label(last, "Last QWK if γ never changes", "γ (0 is cross-entropy)", "wrong labels")
    names = ["DAW", "cross-entropy", "correct labels", "wrong labels"]
    key(figure, names, [SERIES[0], GREY, SERIES[2], SERIES[1]], linewidth=2)

    def draw(start: float, end: float, wrong: float) -> None:
        wrong = round(wrong, 6)  # a slider's 0.30000000000000004 is the map's 0.3
        found, plain = retrain(start, end, wrong), retrain(0, 0, wrong)
        epochs = np.arange(1, EPOCHS + 1)
        scores.plot(epochs, plain["qwk"].clip(0), color=GREY, linewidth=2)
        scores.plot(epochs, found["qwk"].clip(0), color=SERIES[0], linewidth=2)
        ends = f"DAW ends at {found['qwk'][-1]:.2f},\ncross-entropy at {plain['qwk'][-1]:.2f}"
        caption(scores, ends)
        weights.plot(epochs, found["right"], color=SERIES[2], linewidth=2)
        weights.plot(epochs, found["wrong"], color=SERIES[1], linewidth=2)
        end_weight = f"wrong ones end at {found['wrong'][-1]:.2f}"
        caption(weights, "no label is wrong" if np.isnan(found["wrong"][-1]) else end_weight)
        mark([start, end], wrong)

    released = {"continuous_update": False}
    wrong = slider("share of wrong labels", 0.3, 0, MAP_SHARES[-1], step=0.1, **released)
    return Explorer(Scene(figure, draw, slow=True), **_gammas(**released), wrong=wrong)


def _gammas(**options: Any) -> dict[str, ipywidgets.FloatSlider]:
    return {
        "start": slider("γ at the start", 1.0, 0, 1, step=0.05, **options),
        "end": slider("γ at the end", 0.15, 0, 1, step=0.05, **options),
    }
