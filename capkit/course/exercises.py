"""Exercises that check themselves and never stop a notebook."""

import textwrap
import tomllib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from capkit.evaluation.arrays import as_floats
from capkit.utils.messages import unknown_name
from capkit.utils.storage import lessons_folder

UNSOLVED = "Not solved yet. Replace the ... and run the cell again."
NO_GRADIENT = "it has no gradient, so it cannot train. Look for .detach(), .item() or NumPy"
WRONG_GRADIENT = "its gradient is wrong. Which parts should be detached, and which should not"


class Verdict(NamedTuple):
    """True if the answer is right. A notebook shows its message."""

    right: bool
    message: str

    def __bool__(self) -> bool:
        return self.right

    def __repr__(self) -> str:
        return self.message


def check(attempt: Callable[[], Any], expected: Any, hint: str, tolerance: float = 1e-4) -> Verdict:
    """Mark what `attempt()` returns, without raising whatever it does. ``...`` is not solved yet.

    `tolerance` is both relative and absolute. A refusal says nothing of the right answer.

    >>> check(lambda: [1, 3], [1, 2], "Count.")
    Not yet: you got [1. 3.], of shape (2,).
    Hint: Count.
    """
    try:
        answer = attempt()
        parts = answer if isinstance(answer, list | tuple) else [answer]
        if any(part is ... for part in parts):
            return Verdict(False, UNSOLVED)
        if any(part is None for part in parts):
            return Verdict(False, "Your function returned nothing. Does it end with `return`?")
        got, wanted = as_floats(answer), as_floats(expected)
    except Exception as error:  # whatever the reader's code raises
        return Verdict(False, f"Your code raised {type(error).__name__}: {error}\nHint: {hint}")
    if got.shape != wanted.shape or not np.allclose(got, wanted, rtol=tolerance, atol=tolerance):
        shown = np.array2string(got, precision=3, threshold=10)
        return Verdict(False, f"Not yet: you got {shown}, of shape {got.shape}.\nHint: {hint}")
    return Verdict(True, "Correct.")


def check_loss(
    attempt: Callable, reference: Callable, batch: Callable, hint: str, tolerance: float = 1e-4
) -> Verdict:
    """Mark a loss by its value and its gradients, against `reference`, on batches of 16 and 7.

    `batch(n)` gives a tuple of the arguments for n examples. Gradients are compared for each that
    is a tensor of floats. Both losses get the same random numbers, and yours are left alone.

    >>> square = lambda x: (x**2).mean()
    >>> check_loss(lambda x: (x * x).mean(), square, lambda n: (torch.randn(n, 5),), "Square.")
    Correct.
    """
    for size in (16, 7):
        value, wanted = _evaluate(reference, batch, size)
        verdict = check(lambda: _evaluate(attempt, batch, size)[0], value, hint, tolerance)  # noqa: B023
        if not verdict:
            return Verdict(False, verdict.message.replace("Not yet:", f"Not yet: for {size} rows,"))
        got = _evaluate(attempt, batch, size)[1]
        if not np.allclose(got, wanted, rtol=tolerance, atol=tolerance):
            fault = f"{WRONG_GRADIENT}?" if got.any() else f"{NO_GRADIENT}."
            return Verdict(False, f"Not yet: the value is right, but {fault}\nHint: {hint}")
    return verdict


def _evaluate(loss: Callable, batch: Callable, size: int) -> tuple[Any, np.ndarray]:
    """What `loss` returns, and all its gradients in a row, with zeros for any that it lacks."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(size)
        inputs = [x.detach().clone() if torch.is_tensor(x) else x for x in batch(size)]
        tensors = filter(torch.is_tensor, inputs)
        floats = [x.requires_grad_() for x in tensors if x.is_floating_point()]
        value, gradients = loss(*inputs), tuple(map(torch.zeros_like, floats))
        if getattr(value, "requires_grad", False):
            gradients = torch.autograd.grad(value.sum(), floats, materialize_grads=True)
    return value, np.concatenate([as_floats(gradient).ravel() for gradient in gradients])


def choose(question: str, answer: Any) -> Verdict:
    """Mark a multiple-choice exercise, and say why the chosen letter is right or wrong.

    The question "00/accuracy" is the table ``[accuracy]`` in ``answers/00.toml`` beside capkit's
    lessons. That holds an explanation under each letter, and the right letter under ``right``.
    """
    number, _, name = question.partition("/")
    tables = tomllib.loads((lessons_folder() / f"answers/{number}.toml").read_text("utf-8"))
    if (reasons := tables.get(name)) is None:
        raise unknown_name("question", question, [f"{number}/{known}" for known in tables])
    right, letter = reasons.pop("right"), str(answer).strip(" ().").lower()
    if answer is ...:
        return Verdict(False, UNSOLVED)
    if letter not in reasons:
        return Verdict(False, f"Answer with one of {', '.join(map(repr, reasons))}.")
    opening = "Correct." if letter == right else "Not yet."
    return Verdict(letter == right, textwrap.fill(f"{opening} {reasons[letter].strip()}", 88))
