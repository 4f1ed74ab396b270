"""Give a lesson's checks the likely mistakes in wrong/NN.toml, each of which they must refuse."""

import ast
import tomllib
from pathlib import Path

from nbformat.v4 import new_code_cell

# Run after an exercise's solution, which is then put back for the cells that follow.
REFUSAL = """\
_solved = dict(globals())
{answer}
_verdict = {verdict}
assert not _verdict, "Exercise {number} accepts a wrong answer."
assert not any(words in repr(_verdict) for words in {excuses}), _verdict
globals().update(_solved)
"""
NOT_A_REFUSAL = ("Not solved yet", "NameError", "UnboundLocalError", "Answer with one of")


def wrong_answers(lesson):
    """Likely mistakes, as code, by the number of their exercise, from 1."""
    file = Path(__file__).with_name("wrong") / f"{lesson.name[:2]}.toml"
    tables = tomllib.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
    return {int(number): list(answers.values()) for number, answers in tables.items()}


def with_refusals(cells, wrong):
    """The cells, and after each solution one more for each of its exercise's wrong answers."""
    result, number = [], 0
    for cell in cells:
        result.append(cell)
        tags = cell.metadata.get("tags", [])
        if "exercise" in tags:
            verdict, number = ast.unparse(ast.parse(cell.source).body[-1]), number + 1
        for answer in wrong.get(number, ()) if "solution" in tags else ():
            parts = {"answer": answer, "verdict": verdict, "excuses": NOT_A_REFUSAL}
            result.append(new_code_cell(REFUSAL.format(number=number, **parts)))
    return result
