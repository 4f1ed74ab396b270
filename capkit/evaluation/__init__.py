"""Scores, their intervals, and rules that turn probabilities into a grade."""

from capkit.evaluation.calibration import (
    calibration_error,
    fit_temperature,
    reliability,
    with_temperature,
)
from capkit.evaluation.decisions import decide, grading_costs
from capkit.evaluation.intervals import intervals
from capkit.evaluation.order import grade_order
from capkit.evaluation.scores import Scores, confusion, score

__all__ = [
    "Scores",
    "calibration_error",
    "confusion",
    "decide",
    "fit_temperature",
    "grade_order",
    "grading_costs",
    "intervals",
    "reliability",
    "score",
    "with_temperature",
]
