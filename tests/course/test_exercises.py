"""Multiple choice, losses, the run that gives a check wrong answers, and the practice clinic."""

import subprocess
import sys
import tomllib
from types import SimpleNamespace

import pytest
import torch
from nbformat.v4 import new_code_cell, new_markdown_cell
from wrong_answers import with_refusals

from capkit.course import check, check_loss, choose, practice_clinic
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


def run(wrong, verdict="check(lambda: double(2), 4, '')"):
    exercise = f"def double(x): return ...\n{verdict}"
    solution = "```python\ndef double(x): return 2 * x\n```"
    cells = [
        new_code_cell(exercise, metadata={"tags": ["exercise"]}),
        new_markdown_cell(solution, metadata={"tags": ["solution"]}),
    ]
    names = {"check": check, "check_loss": check_loss, "torch": torch}
    for cell in _with_solutions(with_refusals(cells, {1: [f"def double(x): return {wrong}"]})):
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


def batch(size):
    return torch.randn(size, 5), torch.randint(5, (size,)), 0.5


def daw(logits, grades, gamma, held=torch.Tensor.detach, mean=torch.mean):
    nll = torch.nn.functional.cross_entropy(logits, grades, reduction="none")
    return mean(held((-gamma * nll).exp()) * nll)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda *given: daw(*given).detach(), "no gradient"),
        (lambda *given: daw(*given).item(), "no gradient"),
        (lambda *given: daw(*given).detach().requires_grad_(), "no gradient"),
        (lambda *given: daw(*given, held=lambda weight: weight), "gradient is wrong"),
        (lambda *given: daw(*given, mean=lambda losses: losses.sum() / 16), "7 rows"),
        (lambda *given: daw(*given, mean=torch.sum), "16 rows"),
        (lambda *given: ..., "Not solved"),
        (lambda *given: None, "returned nothing"),
        (lambda logits, *rest: daw(logits.mul_(1), *rest), "RuntimeError"),
    ],
)
def test_a_loss_needs_the_right_value_and_gradient_at_two_sizes(attempt, words):
    verdict = check_loss(attempt, daw, batch, "a hint")
    assert not verdict and words in repr(verdict)


def test_a_random_loss_passes_with_gradients_off_and_leaves_the_readers_numbers_alone():
    def noisy(logits, *rest):
        return daw(logits + torch.randn_like(logits), *rest)

    before = torch.get_rng_state()
    with torch.no_grad():
        assert check_loss(noisy, noisy, batch, "")
        assert not check_loss(lambda *given: noisy(*given).detach(), noisy, batch, "")
    assert torch.get_rng_state().equal(before)


def test_the_check_of_a_loss_takes_solutions_and_wrong_answers():
    verdict = "check_loss(double, lambda x: x + x, lambda n: (torch.randn(n),), '')"
    assert run("2 * x.detach()", verdict)["verdict"]
    with pytest.raises(AssertionError, match="accepts a wrong"):
        run("x * 2", verdict)


def test_the_practice_clinic_names_grades_that_count_from_one(eyes, tmp_path):
    rows = eyes.table.query("split == 'train'").head(15).assign(dr=[1, 2, 3] * 5)
    data = SimpleNamespace(table=rows, tasks=["dr"], grade_names={"dr": list("123")}, crop=True)
    table = practice_clinic(data, tmp_path)
    written = [line.split(";")[2] for line in table.read_text("utf-8-sig").splitlines()[3:]]
    assert written[:4] == rows["dr"].sample(frac=1, random_state=0).astype(str).tolist()[:4]


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of a file")
def test_a_full_disk_leaves_the_practice_clinic_no_truncated_picture(tmp_path):
    script = (
        "import resource, sys, capkit; data = capkit.load('simulated', n=60);"
        "write = capkit.course.practice_clinic;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)); write(data, sys.argv[1])"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert "0001.JPG" in done.stderr and not [*tmp_path.rglob("*.*")]
