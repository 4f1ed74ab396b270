"""Hand out and mark the assignments beside this file, with nbgrader. See docs/teaching.md."""

import csv
import os
import shutil
import sysconfig
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
import typer
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_notebook
from nbgrader.api import Gradebook
from nbgrader.converters import Autograde, GenerateAssignment, NbGraderException
from nbgrader.coursedir import CourseDirectory
from nbgrader.utils import is_grade, is_solution
from traitlets.config import Config

from capkit.runs.export import as_text

MASTERS = Path(__file__).parent
app = typer.Typer(add_completion=False)
# nbgrader runs the program alembic, and make does not activate the environment that has it.
os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")


@app.command()
def handouts(out: Path) -> None:
    """Write the students' copies, without solutions or hidden checks, to the new folder OUT."""
    refuse_if_used(out)
    with tempfile.TemporaryDirectory() as course:
        for name, master in masters().items():
            shutil.copytree(generate(Path(course), name, master), out, dirs_exist_ok=True)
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
    with tempfile.TemporaryDirectory() as course:
        for number, file in enumerate(files):
            name = file.relative_to(submissions)
            row = mark(file, out / name, Path(course), str(number), seconds)
            print(f"{name}: {row.get('Part 1', 'NOT MARKED.')} {row['note']}", flush=True)
            rows.append({"file": as_text(name.as_posix()), **row})

    first = ["file", "assignment", "note", "Part 1"]
    questions = sorted({column for row in rows for column in row} - set(first))
    with (out / "marks.csv").open("w", newline="", encoding="utf-8-sig") as table:  # for Excel
        writer = csv.DictWriter(table, first + questions)
        writer.writeheader()
        writer.writerows(rows)
    print(f"The marks are in {out / 'marks.csv'}. Part 2 is left for you to mark by hand.")


def mark(file: Path, marked: Path, course: Path, student: str, seconds: int) -> dict[str, Any]:
    """One row of the table. The notebook as it was run goes to `marked`."""
    try:
        work = nbformat.read(file, as_version=4)
        text = prose(work)
        code = [c.source for c in part_one(work) if c.cell_type == "code" and not is_grade(c)]
    except Exception:  # nbformat has no one error for a file that is not a notebook
        return {"note": "Not a readable notebook. Unzip it, or ask for the .ipynb file."}
    # Students rename files, so the text that a notebook shares with an assignment decides.
    shared = {name: len(text & prose(master)) for name, master in masters().items()}
    name = max(shared, key=shared.__getitem__)
    if not shared[name]:
        return {"note": "Not a copy of an assignment."}
    master = masters()[name]
    written = [cell for cell in master.cells if is_grade(cell) and is_solution(cell)]
    row = {"assignment": name} | {f"{c.metadata.nbgrader.grade_id} by hand": "" for c in written}

    # The master's checks follow the student's code, so that none can be edited, moved or deleted.
    checks = [cell for cell in part_one(master) if is_grade(cell)]
    if not (course / "source" / name).exists():
        generate(course, name, new_notebook(cells=checks, metadata=master.metadata))
    cells = [*map(new_code_cell, code), *checks]
    save(new_notebook(cells=cells), course / "submitted" / student, name)
    kernel = {"timeout": seconds, "extra_arguments": ["--log-level=ERROR"]}
    try:
        run(Autograde, course, name, student, Execute=kernel)
    except NbGraderException:
        return row | {"note": "Its code killed Python, or could not be stopped."}
    marked.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(course / "autograded" / student / name / f"{name}.ipynb", marked)
    with Gradebook(f"sqlite:///{course / 'gradebook.db'}") as book:
        found = book.find_submission_notebook(name, name, student)
        row |= {grade.name: f"{grade.score:g}" for grade in found.grades}
        row["Part 1"] = f"{found.score:g}"
    late = "CellTimeoutError" in marked.read_text(encoding="utf-8")
    return row | {"note": f"A cell was stopped after {seconds} seconds." if late else ""}


def masters() -> dict[str, NotebookNode]:
    return {path.stem: nbformat.read(path, 4) for path in sorted(MASTERS.glob("*.ipynb"))}


def handed_in(folder: Path) -> Iterator[Path]:
    """Every file, but for what Jupyter and macOS leave behind."""
    for file in sorted(folder.rglob("*")):
        parts = file.relative_to(folder).parts
        if file.is_file() and not any(part.startswith((".", "__MACOSX")) for part in parts):
            yield file


def prose(notebook: NotebookNode) -> set[str]:
    return {cell.source.strip() for cell in notebook.cells if cell.cell_type == "markdown"}


def part_one(notebook: NotebookNode) -> Iterator[NotebookNode]:
    for cell in notebook.cells:
        if cell.cell_type == "markdown" and cell.source.startswith("## Part 2"):
            return
        yield cell


def generate(course: Path, name: str, master: NotebookNode) -> Path:
    """Enter an assignment in nbgrader's course. Returns the folder with the students' copy."""
    save(master, course / "source", name)
    run(GenerateAssignment, course, name)
    return course / "release" / name


def save(notebook: NotebookNode, step: Path, name: str) -> None:
    (step / name).mkdir(parents=True)
    nbformat.write(notebook, step / name / f"{name}.ipynb")


def run(converter: type, course: Path, name: str, student: str = "*", **settings: Any) -> None:
    # Left to itself, nbgrader fails a check that only prints a warning.
    config = Config(IgnorePattern={"enabled": True, "pattern": "(?s)."}, **settings)
    directory = CourseDirectory(root=str(course), assignment_id=name, student_id=student)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* not in session")  # nbgrader's use of its database
        converter(coursedir=directory, config=config).start()


def refuse_if_used(folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*")):
        raise SystemExit(f"{folder} may hold someone's work. Move or delete it first.")


if __name__ == "__main__":
    app()
