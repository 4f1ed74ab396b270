import ast
import doctest
import graphlib
import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

import capkit

PACKAGE = Path(capkit.__file__).parent
MODULES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in sorted(PACKAGE.rglob("*.py"))
}
KIT = ["objectives", "qwk", "upgrade", "checks", "decoder", "method", "schedule", "loop"]
KIT += ["cap_wae", "curriculum", "classifier", "detach"]
# Each may import only those before it.
LAYERS = [
    *("__version__", *KIT, "utils", "data", "evaluation", "zoo", "clinic", "runs", "studies"),
    *("plots", "explorers", "course", "cli", "__main__"),
]


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                named = f"{node.module}.{alias.name}"
                yield named if named in MODULES or node.module == "capkit" else node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_imports_point_one_way(layer):
    for name, file in MODULES.items():
        if name.split(".")[1:2] == [layer]:
            used = {each.split(".")[1] for each in imported_by(file) if each.startswith("capkit.")}
            assert not used & set(LAYERS[LAYERS.index(layer) + 1 :]), name


def test_the_command_line_needs_no_torch_and_training_no_jupyter():
    script = (
        "import sys, capkit.cli; assert 'torch' not in sys.modules;"
        "sys.modules.update(dict.fromkeys(['IPython', 'ipywidgets', 'papermill', 'matplotlib']));"
        "capkit.train"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_every_public_name_has_a_docstring_and_is_on_the_sites_reference():
    import pages

    for suffix in ("", ".plots", ".explorers"):
        module, listed = import_module(f"capkit{suffix}"), pages._api(suffix)
        assert suffix in pages.MODULES
        for name in module.__all__:
            assert getattr(module, name).__doc__ and f":: {name}\n" in listed, name


def test_every_recipe_is_in_the_manual_and_every_setting_in_trains_docstring():
    from capkit.runs.settings import Settings, declared
    from capkit.zoo.recipes import RECIPES

    page = (PACKAGE.parent / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in RECIPES if f"`{name}`" not in page] == []

    entries = NumpyDocString(inspect.getdoc(capkit.train))["Other Parameters"]
    told = {name for entry in entries for name in (entry.name or entry.type).split(", ")}
    owners = {Settings, *(recipe.method for recipe in RECIPES.values())}
    assert {name for owner in owners for name in declared(owner)} == told


def test_no_modules_import_each_other_in_a_circle():
    imports = {name: set(imported_by(file)) for name, file in MODULES.items()}
    graphlib.TopologicalSorter(imports).prepare()  # raises on a cycle


def test_the_subpackages_need_no_import_of_their_own():
    script = "import capkit; capkit.course.begin, capkit.plots.lines, capkit.objectives.maoc"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("name", [name for name in MODULES if b">>>" in MODULES[name].read_bytes()])
def test_the_docstrings_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(import_module(name))
    assert result.failed == 0
