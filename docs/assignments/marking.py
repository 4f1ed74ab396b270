"""Hand out and mark the assignments beside this file, with nbgrader. See docs/teaching.md."""

import csv
import os
import re
import shutil
import sysconfig
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import nbformat
import typer
from extraction import Statement, definitions, needed_by, statements_in
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook
from nbgrader.converters import GenerateAssignment
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import Execute, LimitOutput
from nbgrader.utils import is_grade, is_solution

MASTERS = Path(__file__).parent
MARKERS = re.compile(r"#\s*(BEGIN|END) (SOLUTION|HIDDEN TESTS)")
APART = """# Each answer has names of its own, which no other answer and no check can touch.
spaces = {}
def part_of(answer, cell):
    exec(cell, spaces.setdefault(answer, {"__name__": "__main__"}))
get_ipython().register_magic_function(part_of, "cell")"""
GATHER = "globals().update({answer: space.get(answer) for answer, space in spaces.items()})"
app = typer.Typer(add_completion=False)
# nbgrader runs the program alembic, and make does not activate the environment that has it.
os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")


@app.command()
def handouts(out: Path) -> None:
    """Write the students' copies, without solutions or hidden checks, to the new folder OUT."""
    refuse_if_used(out)
    with tempfile.TemporaryDirectory() as course, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* not in session")  # nbgrader's use of its database
        for name, master in masters().items():
            (source := Path(course, "source", name)).mkdir(parents=True)
            nbformat.write(master, source / f"{name}.ipynb")
            GenerateAssignment(coursedir=CourseDirectory(root=course, assignment_id=name)).start()
            shutil.copytree(Path(course, "release", name), out, dirs_exist_ok=True)
    print(f"The students' copies are in {out}.")


@app.command()
def marks(submissions: Path, seconds: int = 60) -> None:
    """Mark Part 1 of each notebook under SUBMISSIONS, allowing SECONDS for each cell."""
    submissions = submissions.expanduser()
    files = list(handed_in(submissions))
    if not files:
        raise SystemExit(f"{submissions} is not a folder with files in it. Unzip it, if it is one.")
    out = Path(f"{submissions.resolve()}-marked")
    refuse_if_used(out)
    out.mkdir(exist_ok=True)
    rows = []
    for file in files:
        name = file.relative_to(submissions)
        row = mark(file, out / name, seconds)
        print(f"{name}: {row.get('Part 1', 'NOT MARKED.')} {row['note']}", flush=True)
        rows.append({"file": as_text(name.as_posix()), **row})

    first = ["file", "assignment", "note", "Total", "Part 1"]
    columns = first + sorted({column for row in rows for column in row} - set(first))
    for line, row in enumerate(rows, 2):
        row["Total"] = total_of(row, columns, line)
    with (out / "marks.csv").open("w", newline="", encoding="utf-8-sig") as table:  # for Excel
        writer = csv.DictWriter(table, columns)
        writer.writeheader()
        writer.writerows(rows)
    print(f"The marks are in {out / 'marks.csv'}. Part 2 is left for you to mark by hand.")


def total_of(row: dict[str, Any], columns: list[str], line: int) -> str:
    """A spreadsheet's formula, so that the total follows the marks that are entered by hand."""
    if "Part 1" not in row:
        return ""
    parts = ["Part 1", *(column for column in row if column.endswith("by hand"))]
    places = [divmod(columns.index(part), 26) for part in parts]
    letters = [(chr(64 + high) if high else "") + chr(65 + low) for high, low in places]
    return "=" + "+".join(f"{letter}{line}" for letter in letters)  # SUM differs by language


def as_text(name: str) -> str:
    """With a leading ' if a spreadsheet would take it for a formula."""
    return f"'{name}" if name.lstrip(" ").startswith(tuple("=+-@\t\r")) else name


def mark(file: Path, marked: Path, seconds: int) -> dict[str, Any]:
    """One row of the table. The answers and checks, as they were run, go to `marked`."""
    try:
        work = nbformat.reads(file.read_bytes(), 4)  # as bytes, so that a BOM is understood
        text, (theirs, notes) = set(prose(work.cells)), code_of(work.cells)
    except Exception:  # nbformat has no one error for a file that is not a notebook
        return {"note": "Not a readable notebook. Unzip it, or ask for the .ipynb file."}
    # Students rename files, so what a notebook shares with an assignment decides.
    defined = {name for statement in theirs for name in statement.binds}
    shared = {
        name: len(text & set(prose(master.cells))) + (set(asked_in(master)) <= defined)
        for name, master in masters().items()
    }
    name = max(shared, key=shared.__getitem__)
    if not shared[name]:
        return {"note": "Not a copy of an assignment."}
    master = masters()[name]
    written = [cell for cell in master.cells if is_grade(cell) and is_solution(cell)]
    row = {"assignment": name} | {f"{c.metadata.nbgrader.grade_id} by hand": "" for c in written}
    if any(MARKERS.search(cell.source) for cell in work.cells) or text & set(prose(written)):
        return row | {"note": "A master, or copied from one: it has its markers or model answers."}

    answers, remarks = answers_in(work, master)
    # The master's own checks are run, so that none can be edited, moved or deleted.
    ours = [cell for cell in part_one(master) if cell.cell_type == "code" and not is_solution(cell)]
    cells = [*map(new_code_cell, answers), *ours]
    notebook = new_notebook(cells=cells, metadata=master.metadata)
    kernel = Execute(timeout=seconds, extra_arguments=["--log-level=ERROR"])
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            kernel.preprocess(notebook, {"metadata": {"path": folder}})
    except (DeadKernelError, TimeoutError):
        return row | {"note": "An answer killed Python, or could not be stopped."}
    marked.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(LimitOutput().preprocess(notebook, {})[0], marked)

    errors = [[o.ename for o in c.outputs if o.output_type == "error"] for c in notebook.cells]
    scores = {
        cell.metadata.nbgrader.grade_id: 0 if failed else cell.metadata.nbgrader.points
        for cell, failed in zip(notebook.cells, errors, strict=True)
        if is_grade(cell)
    }
    if any("CellTimeoutError" in names for names in errors):
        remarks.append(f"A cell was stopped after {seconds} seconds.")
    elif failed := next(filter(None, errors[: len(answers)]), None):
        remarks.append(f"A line that an answer needs raised {failed[0]}.")
    scores["Part 1"] = sum(scores.values())
    return row | {k: f"{v:g}" for k, v in scores.items()} | {"note": " ".join(notes + remarks)}


def answers_in(work: NotebookNode, master: NotebookNode) -> tuple[list[str], list[str]]:
    """Cells that leave the student's answers defined and nothing else, and notes on them."""
    first = list(part_one(master))
    given, _ = code_of([cell for cell in first if not (is_grade(cell) or is_solution(cell))])
    statements = [replace(one, cell=-1) for one in given] + code_of(work.cells)[0]
    later = {text.splitlines()[0] for text in prose(master.cells[len(first) :])}
    starts = [{text.splitlines()[0] for text in prose([cell])} for cell in work.cells]
    part_two = next((at for at, start in enumerate(starts) if start & later), len(starts))
    cells, notes = [], []
    for name in asked_in(master):
        versions = definitions(name, statements, part_two)
        if not versions:
            notes.append(f"{name} is not defined.")
            continue
        if len({one.code for one in versions if name in one.binds}) > 1:
            notes.append(f"{name} has several versions, and the last was marked.")
        cells += [f"%%part_of {name}\n{one.code}" for one in needed_by(versions[-1], statements)]
    return [APART, *cells, GATHER], notes


def asked_in(master: NotebookNode) -> list[str]:
    """The names that Part 1's solutions define and its other cells use."""
    solved, _ = code_of([cell for cell in part_one(master) if is_solution(cell)])
    others, _ = code_of([cell for cell in part_one(master) if not is_solution(cell)])
    used = {name for one in others for name in one.uses}
    return sorted(used & {name for one in solved for name in one.binds})


def code_of(cells: list[NotebookNode]) -> tuple[list[Statement], list[str]]:
    """Their statements, and a note for each cell that is not Python."""
    statements, notes = [], []
    for at, cell in enumerate(cells):
        if cell.cell_type == "code":
            try:
                statements += statements_in(at, cell.source)
            except (SyntaxError, ValueError):
                notes.append(f"Cell {at + 1} has a SyntaxError.")
    return statements, notes


def masters() -> dict[str, NotebookNode]:
    return {path.stem: nbformat.read(path, 4) for path in sorted(MASTERS.glob("*.ipynb"))}


def handed_in(folder: Path) -> Iterator[Path]:
    """Every file, but for what Jupyter and macOS leave behind."""
    for file in sorted(folder.rglob("*")):
        parts = file.relative_to(folder).parts
        if file.is_file() and not any(part.startswith((".", "__MACOSX")) for part in parts):
            yield file


def prose(cells: list[NotebookNode]) -> list[str]:
    texts = (cell.source.strip() for cell in cells if cell.cell_type == "markdown")
    return ["\n".join(map(str.rstrip, text.splitlines())) for text in texts if text]


def part_one(notebook: NotebookNode) -> Iterator[NotebookNode]:
    for cell in notebook.cells:
        if cell.cell_type == "markdown" and cell.source.startswith("## Part 2"):
            return
        yield cell


def refuse_if_used(folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*")):
        raise SystemExit(f"{folder} may hold someone's work. Move or delete it first.")


if __name__ == "__main__":
    app()
