"""Scores, their intervals, and rules that turn probabilities into a grade."""

from capkit.evaluation.decisions import decide, grading_costs
from capkit.evaluation.intervals import intervals
from capkit.evaluation.order import grade_order
from capkit.evaluation.scores import Scores, confusion, score

__all__ = ["Scores", "confusion", "decide", "grade_order", "grading_costs", "intervals", "score"]
