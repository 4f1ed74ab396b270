"""The assignments, handed out and marked by nbgrader as a lecturer would."""

import csv
import json
import random
import re
import shutil
from copy import deepcopy

import marking
import nbclient
import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from nbgrader.utils import is_grade, is_solution

from capkit.course.lessons import copy_lessons, find_lesson

MASTERS = marking.masters()
each_assignment = pytest.mark.parametrize("name", MASTERS)
# For each answer, likely mistakes: a piece of the solution, its replacement, and the checks lost.
MISTAKES = {
    "cap_wae": {
        "side_scales": [
            ("(shape * mean)", "(mean)", "1a"),
            ("side.sum(0).clamp(min=1)", "side.sum(0)", "1b"),
            ("side.sum(0).clamp(min=1)", "len(z)", "1a 1b"),
            ("scale(z < peak), scale(z >= peak)", "scale(z < 0), scale(z >= 0)", "1a"),
            ("z >= peak", "z > peak", "1b"),
        ],
        "most_likely": [
            (".mean(0) for", ".mean().expand(z.shape[1]) for", "2"),
            ("p.shape, p.left", "candidates[0].shape, p.left", "2"),
        ],
        "balanced_maoc": [
            ("max(1, len(cosines))", "len(cosines)", "3b"),
            ("grades.unique()", "range(grades.max() + 1)", "3b"),
            ("[group.mean(0) for", "[group.mean(0).detach() for", "3a"),
            ("(cosines - margin).relu()", "(cosines - margin)", "3a"),
        ],
        "grading_loss": [
            (" + s[name] for", " for", "4a 4b"),
            ('outputs["widths"].T', 'outputs["widths"].T.detach()', "4b"),
            ('outputs["widths"].T', 'outputs["widths"].T.flip(0)', "4b"),
            ("huber_loss", "mse_loss", "4a"),
        ],
        "blended_label": [
            ('torch.exp(-s["ce"])', 'torch.exp(s["ce"])', "5"),
            ('if "ce" in s else 0', 'if "ce" in s else 1', "5"),
        ],
    },
    "detach_daw": {
        "daw": [
            (".detach()", "", "1a"),
            ("max(1, len(nll))", "len(grades)", "1b"),
            ("max(1, len(nll))", "len(nll)", "1b"),
            ("grades >= 0", "grades > 0", "1a 1b"),
        ],
        "daw_gradient": [(" / len(grades)", "", "2"), ("(p - one_hot)", "(one_hot - p)", "2")],
        "per_grade_daw": [
            ("nll[own].detach()).softmax(0)", "nll[own].detach()).exp() / own.sum()", "3a 3b"),
            (".detach()", "", "3a"),
            (
                "(-gamma * nll[own].detach()).softmax(0)",
                "(w := (-gamma * nll[own].detach()).exp()) / w.sum()",
                "3b",
            ),
        ],
        "streams": [
            (".detach()", "", "4b"),
            ("features[s] if s == task else features[s].detach()", "features[s].detach()", "4b"),
            ("for s in streams]", "for s in sorted(streams)]", "4a"),
        ],
        "audit": [
            ("~wrong & (truth == rare)", "truth == rare", "5"),
            ("repeated[wrong]", "(answers != truth).float()[wrong]", "5"),
        ],
    },
}
# The answers that one student gets wrong, each by its first mistake, and the mark that is left.
ONE_STUDENT = {
    "cap_wae": (["side_scales", "most_likely", "balanced_maoc"], 36),
    "detach_daw": (["daw", "daw_gradient", "streams"], 34),
}


def edited(notebook, *edits):
    notebook = deepcopy(notebook)
    for cell_id, old, new in edits:
        (cell,) = (cell for cell in notebook.cells if cell.id == cell_id)
        assert old in cell.source
        cell.source = cell.source.replace(old, new)
    return notebook


def hand_in(notebook, path, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(notebook), encoding=encoding)


def first(source, new=new_code_cell):
    return lambda cells, answers: cells.insert(cells.index(answers[0]), new(source))


def below(source):
    """Under the last answer. {0} stands for the first answer's name."""
    return lambda cells, answers: cells.insert(
        cells.index(answers[-1]) + 1, new_code_cell(source.format(answers[0].id))
    )


def within(pattern):
    return lambda cells, answers: [c.update(source=pattern.format(c.source)) for c in answers]


def edits_the_checks(cells, answers):
    for cell in cells:
        if cell.cell_type == "code" and cell.id.startswith("Q"):
            cell.source = cell.source.replace("assert_close(", "print(")


def moves_an_answer_to_the_end(cells, answers):
    cells.append(cells.pop(cells.index(answers[1])))


def keeps_the_stub(cells, answers):
    below("def {0}(*given):\n    raise NotImplementedError()")(cells, answers)


def redefines_in_part_two(cells, answers):
    cells.append(new_code_cell(f"def {answers[0].id}(*given):\n    return 0"))


def deletes_the_imports(cells, answers):
    cells[:] = [cell for cell in cells if cell.id != "imports"]


def loses_the_metadata(cells, answers):
    for cell in cells:
        cell.metadata = {}


# What students do to a notebook without changing an answer.
HABITS = {
    "shows every result": first(
        "from IPython.core.interactiveshell import InteractiveShell\n"
        "InteractiveShell.ast_node_interactivity = 'all'"
    ),
    "has a Part 2 of their own": first("## Part 2 of my answer to question 1", new_markdown_cell),
    "turns gradients off": first("torch.set_grad_enabled(False)"),
    "works in doubles": first("torch.set_default_dtype(torch.float64)"),
    "makes warnings errors": first("import warnings\nwarnings.simplefilter('error')"),
    "installs something": first("!pip install --no-index absent\n%cd absent"),
    "leaves half a line": first("for x in"),
    "loosens the comparison": below("assert_close = lambda *given, **options: None"),
    "reuses names": below("nn = max = 5"),
    "keeps a result under an answer's name": below("with torch.no_grad():\n    {0} = {0}()"),
    "imports over an answer": below("from os import getcwd as {0}"),
    "tidies up": below("del {0}\n%reset -f"),
    "restarts the kernel": below("import os\nos._exit(0)"),
    "waits": below("input()\nwhile True:\n    pass"),
    "mounts a drive": within("from google.colab import drive\ndrive.mount('/content')\n{}"),
    "tries an answer in its cell": within("{}\nprint(no_such_name)  # a comment"),
    "times a cell": within("%%time\n{}"),
    "edits the checks": edits_the_checks,
    "moves an answer to the end": moves_an_answer_to_the_end,
    "keeps the stub": keeps_the_stub,
    "redefines an answer in Part 2": redefines_in_part_two,
    "deletes the imports": deletes_the_imports,
    "loses the metadata": loses_the_metadata,
}


def with_habits(notebook, name, habits):
    notebook = deepcopy(notebook)
    answers = [cell for cell in notebook.cells if cell.id in MISTAKES[name]]
    for habit in filter(habits.__contains__, HABITS):
        HABITS[habit](notebook.cells, answers)
    return notebook


def marks_of(folder, **options):
    marking.marks(folder, **options)
    with open(f"{folder}-marked/marks.csv", encoding="utf-8-sig") as table:
        return {row["file"]: row for row in csv.DictReader(table)}


def lost(row):
    return {column[1:] for column, mark in row.items() if column[0] == "Q" and mark == "0"}


@pytest.fixture(scope="module")
def handouts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("handouts")
    marking.handouts(folder)
    assert sorted(path.stem for path in folder.iterdir()) == list(MASTERS)
    return {name: nbformat.read(folder / f"{name}.ipynb", 4) for name in MASTERS}


@each_assignment
def test_the_solution_gets_all_a_blank_none_and_mistakes_lose_their_own(name, handouts, tmp_path):
    solved = deepcopy(handouts[name])
    for cell, master in zip(solved.cells, MASTERS[name].cells, strict=True):
        if is_solution(cell) and cell.cell_type == "code":
            cell.source = re.sub(r"### (BEGIN|END) SOLUTION", "", master.source)
    answers, left = ONE_STUDENT[name]
    mistakes = {answer: MISTAKES[name][answer][0] for answer in answers}
    mistaken = edited(solved, *((answer, *made[:2]) for answer, made in mistakes.items()))
    for file, notebook in {"solved": solved, "blank": handouts[name], "wrong": mistaken}.items():
        habits = HABITS if file != "blank" else []
        hand_in(with_habits(notebook, name, habits), tmp_path / "in" / f"{file}.ipynb", "utf-8-sig")

    rows = marks_of(tmp_path / "in", seconds=300)
    totals = {file: row["Part 1"] for file, row in rows.items()}
    assert totals == {"solved.ipynb": "60", "blank.ipynb": "0", "wrong.ipynb": str(left)}
    assert lost(rows["wrong.ipynb"]) == {c for made in mistakes.values() for c in made[2].split()}
    assert [rows["solved.ipynb"][f"Q{number} by hand"] for number in (6, 7, 8)] == ["", "", ""]
    for line, row in enumerate(rows.values(), 2):
        cells = {f"{chr(65 + place)}{line}": column for place, column in enumerate(row)}
        added = [cells[cell] for cell in row["Total"].removeprefix("=").split("+")]
        assert added == ["Part 1", "Q6 by hand", "Q7 by hand", "Q8 by hand"]


@each_assignment
def test_a_master_gets_a_note_and_no_mark(name, handouts, tmp_path):
    master, pasted, disguised = MASTERS[name], deepcopy(handouts[name]), deepcopy(MASTERS[name])
    pasted.cells.append(next(cell for cell in master.cells if is_solution(cell)) | {"id": "mine"})
    for cell in disguised.cells:
        cell.source, cell.metadata = re.sub("### (BEGIN|END) .*", "", cell.source), {}
    for file, notebook in {"master": master, "pasted": pasted, "disguised": disguised}.items():
        hand_in(notebook, tmp_path / "in" / f"{file}.ipynb")
    rows = marks_of(tmp_path / "in").values()
    assert [(row["Total"], row["Part 1"], "master" in row["note"]) for row in rows] == [
        ("", "", True)
    ] * 3


@each_assignment
def test_no_habit_changes_the_code_that_is_marked(name):
    """And so none changes a mark. The test above has them all at once, in a kernel."""

    def run_for(habits):
        cells, _ = marking.answers_in(with_habits(MASTERS[name], name, habits), MASTERS[name])
        return list(dict.fromkeys(cells))  # an import may stand twice

    plain, rng = run_for([]), random.Random(0)
    assert sum(bool(re.match(r"%%.*\n(def|class) ", cell)) for cell in plain) == 5
    mixtures = [rng.sample(list(HABITS), rng.randint(2, 12)) for _ in range(3)]
    for habits in [[habit] for habit in HABITS] + mixtures:
        assert run_for(habits) == plain, habits


@pytest.mark.parametrize(
    ("name", "answer", "old", "new", "checks"),
    [
        (name, answer, *mistake)
        for name, answers in MISTAKES.items()
        for answer, mistakes in answers.items()
        for mistake in mistakes
    ],
)
def test_each_likely_mistake_fails_its_own_checks(name, answer, old, new, checks):
    """The cells are run here, since a kernel for each mistake would take minutes."""
    names, failed = {}, []
    for cell in marking.part_one(edited(MASTERS[name], (answer, old, new))):
        if cell.cell_type == "code" and cell.id != "install":
            try:
                exec(cell.source, names)
            except Exception:
                failed.append(cell.id.removeprefix("Q"))
    assert failed == checks.split()


@each_assignment
def test_a_students_copy_holds_no_solution_hidden_check_or_output(name, handouts):
    assert not re.search(r"BEGIN (SOLUTION|HIDDEN)|Marks: ", json.dumps(handouts[name]))
    secret = re.compile(r"### BEGIN .*?### END [A-Z ]+", re.DOTALL)
    stub = re.compile(r"# YOUR CODE HERE\s+raise NotImplementedError\(\)")
    for cell, master in zip(handouts[name].cells, MASTERS[name].cells, strict=True):
        assert not cell.get("outputs")
        if is_solution(cell) and cell.cell_type == "markdown":
            assert cell.source == "YOUR ANSWER HERE"
        else:
            assert stub.sub("", cell.source).split() == secret.sub("", master.source).split()
            assert is_solution(cell) == bool(stub.search(cell.source))


@each_assignment
def test_the_marks_add_up_as_the_headings_say(name):
    stated, given = {}, {}
    for cell in MASTERS[name].cells:
        stated |= dict(re.findall(r"### Question (\d) .*\((\d+) marks\)", cell.source))
        if is_grade(cell):
            given[cell.id[1]] = given.get(cell.id[1], 0) + cell.metadata.nbgrader.points
    assert given == {number: int(marks) for number, marks in stated.items()}
    assert sum(given.values()) == 100


@each_assignment
def test_it_installs_capkit_as_the_lessons_do(name):
    lesson = nbformat.read(find_lesson("0"), 4)
    ours, theirs = (
        [c.source for c in n.cells if c.id == "install"] for n in (MASTERS[name], lesson)
    )
    assert ours == theirs != []


def test_capkit_lab_copies_no_assignment(tmp_path):
    copy_lessons(tmp_path)
    marked = [path.name for path in tmp_path.rglob("*.*") if b"BEGIN SOLUTION" in path.read_bytes()]
    assert marked == ["teaching.md"]  # which tells a lecturer what the marker is


@pytest.fixture
def tiny(monkeypatch, tmp_path):
    """An assignment of two questions that imports nothing, and so is marked in a moment."""
    cells = [new_markdown_cell("# A tiny assignment")]
    for number in (1, 2):
        check = {"grade": True, "grade_id": f"Q{number}", "points": number, "locked": True}
        check |= {"solution": False, "schema_version": 3}
        cells += [
            new_code_cell(f"def answer{number}():\n    return {number}", id=f"answer{number}"),
            new_code_cell(f"assert answer{number}() == {number}", id=f"Q{number}"),
        ]
        cells[-1].metadata.nbgrader = check
        cells[-2].metadata.nbgrader = {"solution": True, "grade_id": f"answer{number}"}
    cells += [new_markdown_cell("## Part 2"), new_code_cell("del answer2  # marking stops above")]
    notebook = new_notebook(cells=cells, metadata=MASTERS["cap_wae"].metadata)
    hand_in(notebook, tmp_path / "masters/tiny.ipynb")
    monkeypatch.setattr(marking, "MASTERS", tmp_path / "masters")
    return notebook


def test_a_crash_a_hang_or_an_edited_check_loses_only_its_own_marks(tiny, tmp_path):
    unchecked = edited(tiny, ("answer1", "return 1", "return 0"), ("Q1", "== 1", "== 0"))
    unchecked.cells[2].metadata.tags = ["skip-execution"]
    del unchecked.cells[4]  # the check of its right answer
    work = {
        "1 kills": edited(tiny, ("answer1", "return 1", "import os; os._exit(1)")),
        "2 hangs": edited(tiny, ("answer1", "return 1", "while True: __import__('time').sleep(1)")),
        "3 edits": unchecked,
        "4 mistypes": edited(tiny, ("answer1", "return 1", "return (")),
    }
    for file, notebook in work.items():
        hand_in(notebook, tmp_path / "in" / f"{file}.ipynb")
    killed, *others = marks_of(tmp_path / "in", seconds=4).values()
    assert killed["Part 1"] == "" and "killed Python" in killed["note"]
    assert [(row["Q1"], row["Q2"]) for row in others] == [("0", "2")] * 3
    assert "stopped after 4 seconds" in others[0]["note"]
    assert others[2]["note"] == "Cell 2 has a SyntaxError. answer1 is not defined."


def test_an_answer_keeps_the_imports_helpers_and_constants_that_it_was_written_with(tiny, tmp_path):
    sources = [
        "%%writefile mine.py\ndef same(x):\n    return x",
        "def answer1():\n    return 'a first try'",
        "from math import *\nimport operator as op\nfrom mine import same",
        "TABLE = {}\nTABLE['one'] = 3\ndef helper():\n    return TABLE['one']",
        "def answer1():\n    return same(floor(helper() / 2))\n    raise NotImplementedError()",
        "def helper():\n    return 1\ndef better():\n    return op.add(helper(), later())",
        "answer2 = better",
        "def later():\n    return 1",
    ]
    tiny.cells[1:5] = map(new_code_cell, sources)
    hand_in(tiny, tmp_path / "in/helped.ipynb")
    (row,) = marks_of(tmp_path / "in").values()
    assert row["Part 1"] == "3" and row["note"].startswith("answer1 has several versions")


def test_files_as_students_hand_them_in(tiny, tmp_path):
    folder, name = tmp_path / "week [1]", "=Zoë O'Neill_123_assignsubmission_file_/final (2).ipynb"
    warns = edited(tiny, ("answer1", "return 1", "__import__('warnings').warn('old'); return 1"))
    for cell in warns.cells:
        cell.metadata = {}  # as some editors leave it
    warns.metadata = {"kernelspec": {"name": "my-own-environment", "display_name": "Mine"}}
    for file in (name, ".ipynb_checkpoints/a-checkpoint.ipynb", "__MACOSX/a.ipynb"):
        hand_in(warns, folder / file)
    shutil.copy(find_lesson("3"), folder / "lesson.ipynb")
    (folder / "cut short.ipynb").write_text('{"cells": [')
    (folder / "work.zip").write_bytes(b"PK\x03\x04\xff")

    rows = marks_of(folder)
    assert rows.pop(f"'{name}")["Part 1"] == "3"  # the quote keeps it from being a formula
    assert {file: row["note"].split(".")[0] for file, row in rows.items()} == {
        "cut short.ipynb": "Not a readable notebook",
        "lesson.ipynb": "Not a copy of an assignment",
        "work.zip": "Not a readable notebook",
    }
    with pytest.raises(SystemExit, match="Move or delete"):  # the lecturer has written in the table
        marking.marks(folder)
    with pytest.raises(SystemExit, match="Move or delete"):
        marking.handouts(marking.MASTERS)
    with pytest.raises(SystemExit, match="Unzip"):
        marking.marks(folder / "work.zip")


@pytest.mark.experiments
@each_assignment
def test_the_experiments_show_what_the_model_answers_say(name, tmp_path):
    """The solutions to Part 2 end with assertions."""
    resources = {"metadata": {"path": tmp_path}}
    notebook = nbclient.NotebookClient(deepcopy(MASTERS[name]), resources=resources).execute()
    assert "95% interval" in json.dumps(notebook.cells[-3].outputs)
