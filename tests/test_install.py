"""A wheel, and a lone notebook, outside the checkout. They borrow its dependencies."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from itertools import chain
from pathlib import Path

import nbformat
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from capkit.course.lessons import find_lesson, lessons

CHECKOUT = Path(__file__).parents[1]
# Colab's kernel and widgets, with the small packages that only those versions need.
COLABS = ["ipywidgets==7.7.1", "ipython==7.34.0", "ipykernel==6.17.1"]
COLABS += ["backcall", "decorator", "ipython-genutils", "nest-asyncio", "pickleshare"]
NOT_LENT = re.compile(
    r"(capkit|ipywidgets|ipython|ipykernel|jupyterlab|loky|lazy_loader)(-|$)", re.I
)
AFTER_THE_LESSON = """
import sys

import ipywidgets

assert capkit.__file__.startswith(sys.prefix) and ipywidgets.__version__ == "7.7.1"
assert find_spec("loky") and not find_spec("jupyterlab")
shown = [value for value in Out.values() if isinstance(value, capkit.explorers.Explorer)]
assert shown
for explorer in shown:
    before = explorer.image.value
    slider = next(control for control in explorer.controls.values() if hasattr(control, "min"))
    slider.value = slider.min if slider.value != slider.min else slider.max
    assert explorer.image.value != before
assert any(choose("02/narrow-kernel", letter) for letter in "abcd")
assert len(capkit.course.recorded("paper-history"))
"""


@pytest.mark.parametrize(
    "how",
    [
        pytest.param(["--wheel"], marks=pytest.mark.install, id="from the checkout"),
        pytest.param([], marks=pytest.mark.packaging, id="from the source archive"),
    ],
)
def test_the_wheel_carries_the_lessons_and_trains(how, tmp_path):
    site = tmp_path / "site"

    def run(*line):
        env = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(line, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(sys.executable, "-m", "build", *how, "--outdir", tmp_path, CHECKOUT)
    (source,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, source)
    where = "from capkit.utils.storage import lessons_folder; print(lessons_folder())"
    assert run(sys.executable, "-c", where).startswith(str(site))

    run(site / "bin" / "capkit", "lab", "course", "--version")
    assert [path.name for path in lessons(tmp_path / "course")] == [path.name for path in lessons()]
    assert (tmp_path / "course/manual/evidence.md").is_file()
    assert not [*site.rglob("assignments")], "the solutions must stay out of the wheel"
    assert {path.suffix for path in (site / "capkit/docs").iterdir()} == {".md"}
    line = ["train", "cap-wae", "--preset", "smoke", "--load", "n=60", "--out", "run"]
    assert "qwk" in run(site / "bin" / "capkit", *line)


@pytest.mark.packaging
def test_a_lone_notebook_installs_from_git_and_its_explorers_respond(tmp_path):
    """The host, like Colab, has torch and old widgets but no JupyterLab. It installs HEAD."""
    host, alone, lent = tmp_path / "host", tmp_path / "alone", tmp_path / "lent-packages"
    alone.mkdir()
    lent.mkdir()
    venv.create(host, symlinks=os.name == "posix")
    paths = sysconfig.get_paths("venv", {"base": host, "platbase": host})
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if package.suffix != ".pth" and not NOT_LENT.match(package.name):
            (lent / package.name).symlink_to(package)
    Path(paths["purelib"], "lent.pth").write_text(str(lent))
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env |= {"CAPKIT_REPOSITORY": CHECKOUT.as_uri(), "IPYTHONDIR": str(tmp_path / "ipython")}
    env["PATH"] = os.pathsep.join(
        folder
        for folder in env["PATH"].split(os.pathsep)
        if not shutil.which("capkit", path=folder)
    )

    def run(*line):
        python = Path(paths["scripts"], "python")
        done = subprocess.run([python, *line], cwd=alone, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-4000:]

    run("-m", "pip", "install", "--no-deps", "--no-compile", *COLABS)
    notebook = nbformat.read(find_lesson("2"), 4)
    notebook.cells.append(nbformat.v4.new_code_cell(AFTER_THE_LESSON))
    nbformat.write(notebook, alone / "lesson.ipynb")
    smoke = ["-p", "DATA", "simulated", "-p", "PRESET", "smoke"]
    run("-m", "papermill", "lesson.ipynb", "out.ipynb", "--execution-timeout", "300", *smoke)
    assert not nbformat.read(alone / "out.ipynb", 4).metadata.papermill.exception


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("make"), reason="needs make and sh")
@pytest.mark.parametrize(
    ("mocked", "said"),
    [
        ("sys.version_info = (3, 9, 6)", "Python 3.11 or later, and old is 3.9"),
        ("sys.platform = 'darwin'; platform.machine = lambda: 'x86_64'", "Intel Macs"),
    ],
)
def test_make_refuses_a_mocked_python_that_cannot_work_at_once(tmp_path, mocked, said):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(CHECKOUT / name, tmp_path)
    pretend = f"import sys, platform; {mocked}; assert sys.argv[1] == '-c'; exec(sys.argv[2])"
    (tmp_path / "old").write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{pretend}" "$1" "$2"\n')
    (tmp_path / "old").chmod(0o755)
    done = subprocess.run(["make", "PYTHON=./old"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and said in done.stderr and not (tmp_path / ".venv").exists()


def test_conda_has_the_same_floors():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    text = (CHECKOUT / "environment.yml").read_text(encoding="utf-8").replace("_", "-")
    conda = text.replace("-base>", ">").replace("pytorch", "torch").split()
    assert [each for each in project["dependencies"] if each not in conda] == []


def test_every_dependency_but_torch_has_a_tested_version_that_it_allows():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = (CHECKOUT / "constraints.txt").read_text(encoding="utf-8").splitlines()[1:]
    tested = {canonicalize_name(name): v for name, v in (line.split("==") for line in lines)}
    listed = chain(project["dependencies"], *project["optional-dependencies"].values())
    needed = {canonicalize_name(each.name): each for each in map(Requirement, listed)}
    assert needed.keys() - tested.keys() == {"capkit", "torch", "torchvision"}
    assert [n for n in needed.keys() & tested.keys() if tested[n] not in needed[n].specifier] == []


def test_the_ipywidgets_that_colab_has_is_allowed():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    (widgets,) = [r for r in map(Requirement, project["dependencies"]) if r.name == "ipywidgets"]
    assert "7.7.1" in widgets.specifier


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("make"), reason="needs make and sh")
def test_each_target_installs_only_what_it_lacks(tmp_path):
    """pip and the other programs are mocks, which note their arguments."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(CHECKOUT / name, tmp_path)
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("python", "capkit", "jupyter", "pytest"):
        (tmp_path / ".venv/bin" / name).write_text('#!/bin/sh\necho "$@" >> calls\n')
        (tmp_path / ".venv/bin" / name).chmod(0o755)

    def extras_for(target, versions="tested"):
        (tmp_path / "calls").write_text("")
        line = ["make", target, "PYTHON=.venv/bin/python", f"VERSIONS={versions}"]
        subprocess.run(line, cwd=tmp_path, capture_output=True, check=True)
        return re.findall(r"pip install .* -e \.\[(.*)\]", (tmp_path / "calls").read_text())

    assert extras_for("lab") == ["dicom"] and extras_for("lab") == []
    assert extras_for("test-kit", "newest") == ["kit-tests"]
    assert "constraints.txt" not in (tmp_path / "calls").read_text()
    assert extras_for("test") == ["dev"]
    assert "-c constraints.txt" in (tmp_path / "calls").read_text()
    assert extras_for("handouts") == extras_for("install") == []
    os.utime(tmp_path / ".venv/with-marking", (0, 0))  # as if pyproject.toml had changed since
    assert extras_for("handouts") == ["marking"]
    assert "disable @jupyter/nbgrader" in (tmp_path / "calls").read_text()


def test_a_student_needs_no_tool_of_a_developer():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]

    def names(*lists):
        return {Requirement(each).name for listed in lists for each in listed}

    students = names(project["dependencies"], extras.pop("dicom"))
    assert not students & names(*extras.values())
    assert "playwright" in names(extras["dev"]) - names(extras["kit-tests"])
