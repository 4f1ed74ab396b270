"""The lessons as committed, and as run by papermill."""

import json
import re
import shutil
from pathlib import Path

import nbformat
import pytest
from typer.testing import CliRunner
from wrong_answers import with_refusals, wrong_answers

import capkit
from capkit.cli import app
from capkit.course.exercises import UNSOLVED
from capkit.course.lessons import find_lesson, lessons
from capkit.course.runner import run_lesson

SMOKE = {"DATA": "simulated", "PRESET": "smoke", "SEED": 0}
each_lesson = pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)


def printed(path):
    outputs = [o for cell in nbformat.read(path, 4).cells for o in cell.get("outputs", [])]
    return "".join(output.get("text", "") for output in outputs)


def tagged(tag, notebook):
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))


@each_lesson
def test_it_runs_with_its_solutions_and_no_download(lesson, offline, tmp_path):
    notebook, out = nbformat.read(lesson, 4), tmp_path / "out.ipynb"
    notebook.cells = with_refusals(notebook.cells, wrong_answers(lesson))
    nbformat.write(notebook, tmp_path / lesson.name)
    run_lesson(tmp_path / lesson.name, out, SMOKE, solutions=True, cell_seconds=300)
    assert "DATA='simulated', PRESET='smoke', SEED=0" in printed(out)


def test_lesson_10_takes_ones_own_photographs(eyes, offline, tmp_path):
    table, out = tmp_path / "mine.csv", tmp_path / "out.ipynb"
    eyes.table[["path", "dr"]].to_csv(table, index=False)
    run_lesson(find_lesson("10"), out, {"PRESET": "smoke", "OWN": str(table)})
    assert "mine.csv: " in printed(out)
    assert not re.search("^simulated: ", printed(out), re.MULTILINE)


@each_lesson
def test_each_check_is_given_wrong_answers(lesson):
    exercises = [cell.source for cell in tagged("exercise", nbformat.read(lesson, 4))]
    checked = {number for number, code in enumerate(exercises, 1) if "choose(" not in code}
    listed = {number for number, answers in wrong_answers(lesson).items() if answers}
    assert checked <= listed <= set(range(1, len(exercises) + 1))


@each_lesson
def test_it_is_committed_executed_on_simulated_eyes_and_fit_for_github(lesson):
    notebook = nbformat.read(lesson, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert lesson.stat().st_size < 1_500_000 and "jupyter.widget" not in json.dumps(notebook)
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    if any(re.search(r"\bdata = begin\(|\bdata\.table", cell.source) for cell in code):
        assert re.search(r"^simulated: \d+ train", printed(lesson), re.MULTILINE)
    assert not tagged("injected-parameters", notebook)
    assert len(tagged("exercise", notebook)) == len(tagged("solution", notebook))
    assert "assert " in code[-1].source
    for cell in tagged("exercise", notebook):
        assert cell.outputs[-1].data["text/plain"] == UNSOLVED
    for cell in tagged("fold", notebook):
        assert cell.metadata.jupyter.source_hidden
    for cell in code:
        assert not any(output.get("name") == "stderr" for output in cell.outputs)
        if cell.source.splitlines()[-1].startswith("explorers."):
            assert "image/png" in cell.outputs[-1].data


def test_the_sites_recorded_explorers_are_of_the_stored_runs():
    mistakes, screening = (
        json.loads(
            (Path(__file__).parents[2] / f"docs/site/recorded/{name}.json").read_text("utf-8")
        )
        for name in ("mistakes", "screening")
    )
    answers = [(max(row["probabilities"]), row) for row in mistakes["rows"]]
    surest = max(top for top, row in answers if row["probabilities"][row["truth"]] < top)
    assert f"{surest:.0%}" in find_lesson("10").read_text("utf-8")
    assert f"{screening['threshold']:.3f}" in find_lesson("11").read_text("utf-8")


@pytest.mark.parametrize(
    ("setting", "named"),
    [("PRESTE=smoke", "'PRESTE'"), ("PRESET=smok", "'smok'")],
)
def test_the_runner_names_a_bad_parameter(setting, named, tmp_path):
    result = CliRunner().invoke(app, ["run-lessons", "2", "--out", str(tmp_path), "--set", setting])
    assert result.exit_code == 1 and named in result.stderr and not list(tmp_path.iterdir())


def test_parameters_are_never_written_into_a_lesson_itself(tmp_path):
    lesson = Path(shutil.copy(find_lesson("2"), tmp_path))
    with pytest.raises(FileExistsError):
        run_lesson(lesson, lesson, SMOKE)


@pytest.mark.real_data
def test_the_first_lesson_clears_its_floor_on_idrid_and_an_untrained_model_does_not(
    real_data, tmp_path
):
    run_lesson(find_lesson("0"), tmp_path / "out.ipynb", {})
    assert "idrid: 413 train, 103 test" in printed(tmp_path / "out.ipynb")
    untrained = capkit.train("cap-wae", "idrid", frozen=True, lr=0, progress=False)
    assert untrained.scores["qwk"]["validation", "dr"] < 0.6


@pytest.mark.mutation
@pytest.mark.parametrize(
    ("lesson", "file", "right", "wrong"),
    [
        ("03", "objectives/soft_labels.py", "gap < 0, left, right", "gap < 0, right, left"),
        ("04", "objectives/daw.py", ").detach() * log_p", ") * log_p"),
        ("07", "detach.py", "else f.detach()", "else f"),
        (
            "04",
            "objectives/daw.py",
            "    return end if",
            "    start, end = end, start\n    return end if",
        ),
    ],
    ids=["swap-the-sigmas", "drop-daws-detach", "drop-detachs-detach", "reverse-the-schedule"],
)
def test_a_broken_equation_fails_the_lessons_own_assertion(
    lesson, file, right, wrong, tmp_path, monkeypatch
):
    source = shutil.copytree(Path(capkit.__file__).parent, tmp_path / "capkit") / file
    shutil.copytree(find_lesson(lesson).parent, tmp_path / "notebooks")  # its tables and answers
    text = source.read_text(encoding="utf-8")
    assert text.count(right) == 1
    source.write_text(text.replace(right, wrong), encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(ValueError, match="failed with AssertionError"):
        run_lesson(find_lesson(lesson), tmp_path / "out.ipynb", SMOKE)


def test_the_results_are_few():
    assert len([*find_lesson("0").parent.glob("results/*.*")]) <= 25
