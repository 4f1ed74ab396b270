"""What `run-lessons` keeps, resumes and stores, on a notebook that needs no torch."""

import nbformat
import pytest
from typer.testing import CliRunner

from capkit.cli import app
from capkit.course import runner

WORK = """\
import os, pathlib
epochs = pathlib.Path("runs/long/epochs")
epochs.parent.mkdir(parents=True, exist_ok=True)
with epochs.open("a") as file:
    file.write(".")
assert os.path.isdir(os.environ["CAPKIT_DATA"])
assert epochs.read_text() == "..", "stopped half way"
"""


@pytest.fixture
def run_lessons(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAPKIT_DATA", "data")
    (tmp_path / "data").mkdir()
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [nbformat.v4.new_code_cell(WORK)]
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), "l.ipynb"
    )
    return lambda *more: CliRunner().invoke(app, ["run-lessons", "l.ipynb", "--out", "o", *more])


def test_a_run_outlives_the_command_and_the_same_command_resumes_it(run_lessons, tmp_path):
    assert "stopped half way" in run_lessons().stderr
    assert "stopped half way" in run_lessons("--fresh").stderr
    assert run_lessons().exit_code == 0
    assert (tmp_path / "o/runs/long/epochs").read_bytes() == b".."


@pytest.mark.parametrize(("flags", "limit"), [((), None), (("--cell-seconds", "5"), 5)])
def test_a_cell_has_a_time_limit_only_if_asked(run_lessons, monkeypatch, flags, limit):
    asked = {}

    def execute(*_, **options):
        asked.update(options)
        raise KeyboardInterrupt

    monkeypatch.setattr(runner, "execute_notebook", execute)
    result = run_lessons(*flags)
    assert asked["execution_timeout"] == limit
    assert result.exit_code == 130 and "The same command resumes" in result.stderr


@pytest.fixture
def no_kernel(monkeypatch):
    """papermill is mocked, and gives the notebook back as it is."""

    def execute(notebook, *_, **__):
        notebook.metadata.language_info = {"name": "python"}
        execute.meanwhile()
        return notebook

    execute.meanwhile = lambda: None
    monkeypatch.setattr(runner, "execute_notebook", execute)
    return execute


def edit(path, source="mine = 1"):
    notebook = nbformat.read(path, 4)
    notebook.cells[0].source = source
    nbformat.write(notebook, path)
    return path.read_bytes()


def test_an_edited_output_is_replaced_only_if_asked(run_lessons, no_kernel, tmp_path):
    assert run_lessons().exit_code == 0
    edit(tmp_path / "l.ipynb", "a_newer_lesson = 1")
    assert run_lessons().exit_code == 0
    mine = edit(out := tmp_path / "o/l.ipynb")
    refused = run_lessons()
    assert refused.exit_code == 1 and "--overwrite" in refused.stderr and out.read_bytes() == mine
    assert run_lessons("--overwrite").exit_code == 0 and "a_newer_lesson" in out.read_text()


def test_a_run_in_place_works_and_leaves_the_notebook_its_owners(run_lessons, no_kernel, tmp_path):
    assert run_lessons().exit_code == 0
    edit(out := tmp_path / "o/l.ipynb")
    assert CliRunner().invoke(app, ["run-lessons", str(out), "--out", "o"]).exit_code == 0
    assert run_lessons().exit_code == 1 and "mine = 1" in out.read_text()


def test_an_edit_saved_during_the_run_is_kept(run_lessons, no_kernel, tmp_path):
    no_kernel.meanwhile = lambda: edit(tmp_path / "l.ipynb")
    assert CliRunner().invoke(app, ["run-lessons", "l.ipynb", "--out", "."]).exit_code == 1
    assert "mine = 1" in (tmp_path / "l.ipynb").read_text()


def test_tagged_cells_are_folded_and_no_progress_bar_is_stored(run_lessons, tmp_path):
    bar = "from capkit.utils.messages import progress_bar as bar\n_ = [*bar(range(3), 'A', True)]"
    notebook = nbformat.read("l.ipynb", 4)
    notebook.cells = [
        nbformat.v4.new_code_cell(bar, metadata={"tags": ["install"]}),
        nbformat.v4.new_code_cell(f"print('50%')\n{bar}\nprint(1)", metadata={"tags": ["fold"]}),
        nbformat.v4.new_code_cell("pass", metadata={"jupyter": {"source_hidden": True}}),
    ]
    nbformat.write(notebook, "l.ipynb")
    assert run_lessons().exit_code == 0
    install, folded, plain = nbformat.read(tmp_path / "o/l.ipynb", 4).cells
    assert install.metadata.jupyter.source_hidden and folded.metadata.jupyter.source_hidden
    assert folded.metadata.cellView == "form" and not plain.metadata
    assert install.outputs == [] and [output.text for output in folded.outputs] == ["50%\n1\n"]
