"""Multiple choice, and the run that gives a check its wrong answers."""

import tomllib

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell

from capkit.course import check, choose
from capkit.course.runner import _with_solutions
from capkit.utils.storage import lessons_folder


@pytest.mark.parametrize("file", sorted(lessons_folder().glob("answers/*.toml")), ids=str)
def test_each_option_has_its_own_explanation_and_one_is_right(file):
    for name, table in tomllib.loads(file.read_text(encoding="utf-8")).items():
        right = table.pop("right")
        verdicts = {letter: choose(f"{file.stem}/{name}", letter.upper()) for letter in table}
        assert [letter for letter, verdict in verdicts.items() if verdict] == [right]
        assert len(set(map(repr, verdicts.values()))) == len(table) > 1
        for other in ("right", 1, None, list(table)):
            assert repr(choose(f"{file.stem}/{name}", other)).startswith("Answer with one of")


def test_an_unknown_question_is_named():
    with pytest.raises(ValueError, match="00/absent"):
        choose("00/absent", "a")


def run(wrong):
    exercise = "def double(x): return ...\ncheck(lambda: double(2), 4, '')"
    solution = "```python\ndef double(x): return 2 * x\n```"
    cells = [
        new_code_cell(exercise, metadata={"tags": ["exercise"]}),
        new_markdown_cell(solution, metadata={"tags": ["solution"]}),
    ]
    names = {"check": check}
    for cell in _with_solutions(cells, {1: [f"def double(x): return {wrong}"]}):
        if cell.cell_type == "code":
            exec(cell.source, names)
    return names


def test_the_solution_is_back_after_a_wrong_answer_is_refused():
    assert run("x")["double"](5) == 10


@pytest.mark.parametrize(
    ("wrong", "words"), [("x**2", "accepts a wrong"), ("y", "NameError"), ("...", "Not solved")]
)
def test_a_wrong_answer_must_be_refused_for_being_wrong(wrong, words):
    with pytest.raises(AssertionError, match=words):
        run(wrong)
