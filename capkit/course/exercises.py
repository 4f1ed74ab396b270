"""Exercises that check themselves and never stop a notebook."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Verdict:
    right: bool
    message: str

    def __bool__(self) -> bool:
        return self.right

    def __repr__(self) -> str:
        return self.message


def check(attempt: Callable[[], Any], expected: Any, hint: str, tolerance: float = 1e-4) -> Verdict:
    """Compare `attempt()` with `expected`. An attempt that gives None or `...` is unsolved."""
    try:
        answer = attempt()
        if any(
            part is None or part is ...
            for part in (answer if isinstance(answer, list) else [answer])
        ):
            return Verdict(False, "Not solved yet. Replace the ... and run the cell again.")
        got, wanted = _numbers(answer), _numbers(expected)
    except Exception as error:  # whatever the reader's code raises
        return Verdict(False, f"Your code raised {type(error).__name__}: {error}\nHint: {hint}")
    if got.shape != wanted.shape:
        return Verdict(
            False, f"Not yet: the shape is {got.shape}, not {wanted.shape}.\nHint: {hint}"
        )
    if not np.allclose(got, wanted, rtol=tolerance, atol=tolerance):
        shown = np.array2string(got, precision=3, threshold=10)
        return Verdict(False, f"Not yet: you got {shown}.\nHint: {hint}")
    return Verdict(True, "Correct.")


def _numbers(value: Any) -> np.ndarray:
    return np.asarray(value.numpy(force=True) if hasattr(value, "detach") else value, dtype=float)
