"""Ordinal, imbalanced grading of retinal photographs, for teaching and research, not diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

__all__ = [
    "AGGD",
    "Audit",
    "Dataset",
    "Method",
    "Run",
    "Study",
    "audit",
    "calibration_error",
    "compare",
    "daw_loss",
    "decide",
    "estimate",
    "fetch",
    "fit_temperature",
    "gamma_schedule",
    "grade_order",
    "grading_costs",
    "intervals",
    "load",
    "mmd2",
    "open_run",
    "open_study",
    "rerun",
    "score",
    "soft_labels",
    "study",
    "train",
    "with_temperature",
]

if TYPE_CHECKING:
    from capkit.auditing import Audit, audit
    from capkit.data.catalogue import load
    from capkit.data.dataset import Dataset
    from capkit.data.download import fetch
    from capkit.evaluation import (
        calibration_error,
        decide,
        fit_temperature,
        grade_order,
        grading_costs,
        intervals,
        score,
        with_temperature,
    )
    from capkit.methods.base import Method
    from capkit.objectives import AGGD, daw_loss, gamma_schedule, mmd2, soft_labels
    from capkit.studies.results import Study, open_study
    from capkit.studies.running import rerun, study
    from capkit.training.comparison import compare
    from capkit.training.estimate import estimate
    from capkit.training.run import Run, open_run
    from capkit.training.train import train

# Imported on first use: torch takes seconds, which `capkit --help` should not.
_HOMES = {
    "auditing": ("Audit", "audit"),
    "data.download": ("fetch",),
    "data.catalogue": ("load",),
    "data.dataset": ("Dataset",),
    "evaluation": ("decide", "grade_order", "grading_costs", "intervals", "score"),
    "evaluation.calibration": ("calibration_error", "fit_temperature", "with_temperature"),
    "studies.results": ("Study", "open_study"),
    "studies.running": ("rerun", "study"),
    "methods.base": ("Method",),
    "objectives": ("AGGD", "daw_loss", "gamma_schedule", "mmd2", "soft_labels"),
    "training.comparison": ("compare",),
    "training.estimate": ("estimate",),
    "training.run": ("Run", "open_run"),
    "training.train": ("train",),
}
_MODULES = ("explorers", "objectives", "plots")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"capkit.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"capkit.{home}"), name)
    raise AttributeError(f"module 'capkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
