"""Each explorer: a scene and its controls."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import ipywidgets
import numpy as np

from capkit.data.dataset import Dataset
from capkit.data.scales import DR_GRADES
from capkit.explorers.explorer import Explorer
from capkit.plots import scenes
from capkit.training.train import train


def aggd() -> Explorer:
    """The AGGD's density, draws and tails under μ, β, αℓ and αr."""
    return Explorer(
        scenes.aggd(),
        loc=_slider("μ", 0.0, -3, 3),
        shape=_slider("β", 1.2, 0.5, 4),
        left=_slider("αℓ", 0.5, 0.3, 3),
        right=_slider("αr", 2.0, 0.3, 3),
    )


def mmd() -> Explorer:
    """Two clouds, their witness function and MMD², under the kernel and its bandwidth."""
    return Explorer(
        scenes.mmd(),
        shift=_slider("shift", 1.5, -3, 3),
        spread=_slider("spread", 1.0, 0.2, 2),
        kernel=ipywidgets.Dropdown(options=["imq", "rbf"], description="kernel"),
        bandwidth=ipywidgets.FloatLogSlider(1.0, min=-1.5, max=1.5, description="bandwidth"),
    )


def soft_labels(names: Sequence[str] = DR_GRADES) -> Explorer:
    """The soft label of a grade under σℓ and σr."""
    grade = ipywidgets.IntSlider(len(names) // 2, min=0, max=len(names) - 1, description="grade")
    return Explorer(scenes.soft_labels(names), **_sigmas(), grade=grade)


def soft_label_head(data: Dataset, *, preset: str = "laptop", seed: int = 0) -> Explorer:
    """A head on frozen features, retrained whenever a slider for σℓ or σr is let go."""
    task = data.tasks[0]

    @cache
    def retrain(left: float, right: float) -> tuple[np.ndarray, np.ndarray]:
        soft: dict[str, Any] = {"loss": "soft", "sigma_left": left, "sigma_right": right}
        quick: dict[str, Any] = {"frozen": True, "epochs": 10, "progress": False}
        run = train("ce", data, preset=preset, seed=seed, task=task, **soft, **quick)
        return run.graded("validation")

    scene = scenes.soft_label_head(len(data.grade_names[task]), retrain)
    return Explorer(scene, **_sigmas(continuous_update=False))


def daw() -> Explorer:
    """DAW's weight, loss and gradient under γ, beside cross-entropy, focal loss and GCE."""
    return Explorer(scenes.daw(), gamma=_slider("γ", 1.0, 0, 1, step=0.05))


def schedule() -> Explorer:
    """γ, and the weights of easy and hard images, under the schedule's start, end and length."""
    return Explorer(
        scenes.schedule(),
        start=_slider("start", 1.0, 0, 1, step=0.05),
        end=_slider("end", 0.15, 0, 1, step=0.05),
        epochs=ipywidgets.IntSlider(400, min=10, max=500, step=10, description="epochs"),
    )


def maoc(names: Sequence[str] = DR_GRADES) -> Explorer:
    """Points on a plane moved by MAOC, under its margin and its compactness weight."""
    return Explorer(
        scenes.maoc(names),
        margin=_slider("margin δ", 0.1, 0, 1, step=0.05),
        compactness_weight=_slider("γ cmp", 0.5, 0, 2),
    )


def _sigmas(**options: Any) -> dict[str, ipywidgets.FloatSlider]:
    return {
        "sigma_left": _slider("σℓ", 0.4, 0.2, 3, **options),
        "sigma_right": _slider("σr", 1.2, 0.2, 3, **options),
    }


def _slider(name: str, value: float, low: float, high: float, **options: Any) -> Any:
    return ipywidgets.FloatSlider(value, min=low, max=high, description=name, **options)
