"""Run a lesson under papermill, more strictly than papermill would."""

import ast
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbclient.exceptions import DeadKernelError
from papermill import PapermillExecutionError, execute_notebook

from capkit.utils.messages import unknown_name
from capkit.utils.storage import replacing

PROGRESS_BAR = re.compile(r"^.*(\d%\|.*\n?|\r(?!\n))", re.MULTILINE)


def check_run(lesson: Path, out: Path, parameters: dict[str, Any], overwrite: bool) -> None:
    """Refuse a misspelt parameter, of which papermill only warns, and an `out` that was edited."""
    cells = nbformat.read(lesson, as_version=4).cells
    sources = [cell.source for cell in cells if "parameters" in cell.metadata.get("tags", [])]
    known = re.findall(r"^(\w+) =", "\n".join(sources), re.MULTILINE)
    if unknown := [name for name in parameters if name not in known]:
        raise ValueError(f"{lesson.name}: {unknown_name('parameter', unknown[0], known)}")
    ours = _receipt(out).read_text() if _receipt(out).exists() else None
    if out.exists() and not (overwrite or out.samefile(lesson) or _digest(out) == ours):
        raise FileExistsError(f"{out} may hold someone's work. Move it, or add --overwrite.")


def run_lesson(
    lesson: Path,
    out: Path,
    parameters: dict[str, Any],
    *,
    solutions: bool = False,
    cell_seconds: int | None = None,
    fresh: bool = False,
    overwrite: bool = False,
) -> None:
    """Execute `lesson` in a new kernel, and write it, tidied, to `out`.

    It runs in `out`'s folder, as if it had been opened there. So the runs that it keeps outlive it,
    and the same call resumes them. With `fresh`, it runs in an empty folder that is then removed.

    With `solutions`, each folded solution is run too, and must pass its exercise's check.
    """
    check_run(lesson, out, parameters, overwrite)
    in_place, before = out.resolve() == lesson.resolve(), out.exists() and out.read_bytes()
    if in_place and (parameters or solutions):
        raise FileExistsError(f"That would write parameters or solutions into {lesson} itself.")
    notebook = nbformat.read(lesson, as_version=4)
    if solutions:
        notebook.cells = list(_with_solutions(notebook.cells))
    out.parent.mkdir(parents=True, exist_ok=True)
    # The kernel starts elsewhere, where a relative path would lead to nothing.
    for name in filter(os.environ.get, ("CAPKIT_DATA", "CAPKIT_CACHE")):
        os.environ[name] = os.path.abspath(os.path.expanduser(os.environ[name]))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = os.path.realpath(scratch if fresh else out.parent)
        options = dict(cwd=folder, execution_timeout=cell_seconds, store_widget_state=False)
        try:
            done = execute_notebook(notebook, None, parameters, progress_bar=False, **options)
        except PapermillExecutionError as error:
            cause = f"{error.ename}: {error.evalue}\nin this cell:\n{error.source}"
            raise ValueError(f"{lesson.name} failed with {cause}") from error
        except DeadKernelError as error:
            advice = "If memory ran short, close other programs, or set a smaller PRESET."
            raise ChildProcessError(f"The kernel died in {lesson.name}. {advice}") from error
    _tidy(done, folder)
    if out.exists() and out.read_bytes() != before and not overwrite:
        raise FileExistsError(f"{out} was saved while the lesson ran, so it is left as it is.")
    with replacing(out) as draft:
        nbformat.write(done, draft)
    if not in_place:  # in place, the notebook is a person's own, and must never pass for ours
        _receipt(out).write_text(_digest(out))


def _receipt(notebook: Path) -> Path:
    """A hidden file beside a notebook, with the digest that it had when `run_lesson` wrote it."""
    return notebook.with_name(f".{notebook.name}.sha256")


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _with_solutions(cells: list[Any]) -> Iterator[Any]:
    """After each folded solution, a cell that runs it and asserts its exercise's check."""
    for cell in cells:
        yield cell
        if "exercise" in cell.metadata.get("tags", []):  # its last statement is its check
            verdict = ast.unparse(ast.parse(cell.source).body[-1])
        if "solution" in cell.metadata.get("tags", []):
            code = "\n".join(re.findall(r"```python\n(.*?)```", cell.source, re.DOTALL))
            yield nbformat.v4.new_code_cell(f"{code}\nverdict = {verdict}\nassert verdict, verdict")


def _tidy(notebook: Any, folder: str) -> None:
    """Fold the cells that ask for it. Drop widgets, progress bars, time stamps and `folder`."""
    notebook.metadata = {name: notebook.metadata[name] for name in ("kernelspec", "language_info")}
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", [])
        cell.metadata = {"tags": tags} if tags else {}
        if {"fold", "install"} & set(tags):  # for JupyterLab, and for Colab
            cell.metadata |= {"jupyter": {"source_hidden": True}, "cellView": "form"}
        outputs: list[Any] = []
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            data.pop("application/vnd.jupyter.widget-view+json", None)  # GitHub cannot show it
            if "capkit-still" in data.get("text/html", ""):  # an explorer's PNG, a second time
                del data["text/html"]
            if "text" in output and outputs and outputs[-1].get("name") == output.name:
                outputs[-1].text += output.text
            else:
                outputs.append(output)
        for stream in (output for output in outputs if "text" in output):
            stream.text = PROGRESS_BAR.sub("", stream.text).replace(folder + os.sep, "." + os.sep)
        if outputs:
            cell.outputs = [output for output in outputs if output.get("text") != ""]
