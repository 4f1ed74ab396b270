"""Run a lesson under papermill, more strictly than papermill would."""

import ast
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbclient.exceptions import CellTimeoutError, DeadKernelError

from capkit.utils.messages import unknown_name
from capkit.utils.storage import replacing

WIDGET = "application/vnd.jupyter.widget-view+json"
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


def check_parameters(lesson: Path, parameters: Mapping[str, Any]) -> None:
    """papermill only warns of a misspelt name, and then runs with the default."""
    cells = nbformat.read(lesson, as_version=4).cells
    sources = [cell.source for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    known = re.findall(r"^(\w+) =", "\n".join(sources), re.MULTILINE)
    for name in parameters:
        if name not in known:
            raise ValueError(f"{lesson.name}: {unknown_name('parameter', name, known)}")


def run_lesson(
    lesson: Path,
    out: Path,
    parameters: Mapping[str, Any],
    *,
    solutions: bool = False,
    wrong: Mapping[int, Sequence[str]] | None = None,
    cell_seconds: int | None = None,
    fresh: bool = False,
) -> None:
    """Execute `lesson` in a new kernel, and write it, tidied, to `out`.

    It runs in `out`'s folder, as if it had been opened there. So the runs that it keeps outlive it,
    and the same call resumes them. With `fresh`, it runs in an empty folder that is then removed.

    With `solutions`, each folded solution is run too and must pass its exercise's check, which
    must then refuse each piece of code that `wrong` lists under the exercise's number, from 1.
    """
    check_parameters(lesson, parameters)
    if (parameters or solutions) and out.resolve() == lesson.resolve():
        raise FileExistsError(f"That would write parameters or solutions into {lesson} itself.")
    notebook = nbformat.read(lesson, as_version=4)
    if solutions:
        notebook.cells = _with_solutions(notebook.cells, wrong or {})
    out.parent.mkdir(parents=True, exist_ok=True)
    # The kernel starts elsewhere, where a relative path would lead to nothing.
    for name in ("CAPKIT_DATA", "CAPKIT_CACHE"):
        if os.environ.get(name):
            os.environ[name] = os.path.abspath(os.path.expanduser(os.environ[name]))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = os.path.realpath(scratch if fresh else out.parent)
        source = Path(scratch, lesson.name)
        nbformat.write(notebook, source)
        try:
            done = papermill.execute_notebook(
                source, None, dict(parameters), cwd=folder, progress_bar=False,
                execution_timeout=cell_seconds, store_widget_state=False,
            )  # fmt: skip
        except papermill.PapermillExecutionError as error:
            raise ValueError(
                f"{lesson.name} failed with {error.ename}: {error.evalue}\n"
                f"in this cell:\n{error.source}"
            ) from error
        except CellTimeoutError as error:
            raise TimeoutError(f"A cell of {lesson.name} ran for over {cell_seconds} s.") from error
        except DeadKernelError as error:
            raise ChildProcessError(
                f"The kernel died in {lesson.name}, as it does if the system runs short of memory. "
                "Close other programs, or set a smaller PRESET."
            ) from error
    with replacing(out) as draft:
        nbformat.write(_tidied(done, folder), draft)


def _with_solutions(cells: list[Any], wrong: Mapping[int, Sequence[str]]) -> list[Any]:
    result, verdict, number = [], "", 0
    for cell in cells:
        result.append(cell)
        tags = cell.metadata.get("tags", [])
        if "exercise" in tags:  # its last line is its check
            verdict = ast.unparse(ast.parse(cell.source).body[-1])
            number += 1
        if "solution" in tags:
            code = "\n".join(re.findall(r"```python\n(.*?)```", cell.source, re.DOTALL))
            result.append(
                nbformat.v4.new_code_cell(f"{code}\nverdict = {verdict}\nassert verdict, verdict")
            )
            for answer in wrong.get(number, ()):
                parts = {"answer": answer, "verdict": verdict, "excuses": NOT_A_REFUSAL}
                result.append(nbformat.v4.new_code_cell(REFUSAL.format(number=number, **parts)))
    return result


def _tidied(notebook: Any, folder: str) -> Any:
    """Without widgets, which GitHub cannot show, time stamps, or the folder that it ran in."""
    notebook.metadata = {name: notebook.metadata[name] for name in ("kernelspec", "language_info")}
    for cell in notebook.cells:
        tags = cell.metadata.get("tags")
        cell.metadata = {"tags": tags} if tags else {}
        outputs: list[Any] = []
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            data.pop(WIDGET, None)
            if "capkit-still" in data.get("text/html", ""):  # an explorer's PNG, a second time
                del data["text/html"]
            if "text" in output and outputs and outputs[-1].get("name") == output.name:
                outputs[-1].text += output.text
            else:
                outputs.append(output)
        for output in outputs:
            if "text" in output:  # keep the last state of a progress bar
                text = re.sub(r"[^\n]*\r(?!\n)", "", output.text)
                output.text = text.replace(folder + os.sep, "." + os.sep)
        if outputs:
            cell.outputs = outputs
    return notebook
