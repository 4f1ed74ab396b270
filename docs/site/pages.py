"""Lay out the site's sources: the lessons, README and manual as committed, and what joins them."""

import ast
import json
import os
import re
import shutil
from base64 import b64decode
from html import escape
from pathlib import Path

import exercises
import explorers
import front
import hosts
import nbformat
import retinas
from cells import parsed, purpose, tags
from links import LESSONS, ROOT, relinked

import capkit
from capkit.explorers.widgets import NOTE

HERE = Path(__file__).resolve().parent
README, GLOSSARY = ROOT / "README.md", ROOT / "notebooks/glossary.md"
MODULES = ("", ".objectives", ".evaluation", ".plots", ".explorers", ".course")
PROJECTOR = """\
# The explorers

The pictures that move in [the course](index.md), large enough for a projector.
Each one's lesson says what to look for.
"""
STORED = """<p class="aside">This page shows a stored run, and its explorers work here.
To run or change the code, open the notebook with
<a href="../docs/install.html">capkit installed</a>.</p>"""


def write(source: Path, repository: str) -> None:
    manual = _manual()
    pages = {README: source / "overview.md"}
    pages |= {page: source / page.relative_to(ROOT) for page in [*LESSONS, GLOSSARY, *manual]}
    _write_assets(source / "assets")

    def text_for(page: Path, text: str) -> str:
        def address(target: Path, _picture: bool) -> str | None:
            path = target.relative_to(ROOT)
            if target == explorers.HERE:  # site/explorers#NAME is that one's place on their page
                return ""
            if target in pages:
                copy = pages[target]
            elif target.is_file():  # Sphinx shows a picture, and offers any other for download
                copy = source / "files" / path
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(target, copy)
            else:
                folder = f"{hosts.GITHUB}{repository}/tree/HEAD/{path.as_posix()}"
                return folder if repository else None
            return Path(os.path.relpath(copy, pages[page].parent)).as_posix()

        return relinked(text, page, address)

    for page in (README, GLOSSARY, *manual):
        _put(pages[page], text_for(page, page.read_text(encoding="utf-8")))
    readme = pages[README].read_text(encoding="utf-8")
    _put(pages[README], readme.replace("# capkit", "# Overview", 1))

    gathered: dict[str, str] = {}
    notebooks = {lesson.name: nbformat.read(lesson, as_version=4) for lesson in LESSONS}
    retinas.show_real(notebooks)
    (source / "assets/notebooks").mkdir()
    for lesson, notebook in zip(LESSONS, notebooks.values(), strict=True):
        hosts.write_download(lesson, source / "assets/notebooks", repository)
        download = f"../_static/notebooks/{lesson.name}"
        notebook.cells = _for_reading(notebook.cells, download)
        for name, section in _place_explorers(notebook, lesson, source):
            gathered.setdefault(name, section)
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = text_for(lesson, cell.source)
        title, _, rest = notebook.cells[0].source.partition("\n")
        buttons = hosts.buttons(lesson, download, repository)
        notebook.cells[0].source = "\n\n".join([title, buttons, STORED, rest])
        nbformat.write(notebook, pages[lesson])
    for name, title in explorers.NAMES.items():  # any that no lesson opens
        place = f'<div class="explorer projector" data-explorer="{name}"></div>'
        gathered.setdefault(name, f"({name})=\n## {title}\n\n{place}")
    jumps = " · ".join(f"[](#{name})" for name in gathered)
    _put(source / "explorers.md", "\n\n".join([PROJECTOR, jumps, *gathered.values()]))

    contents = {
        "Lessons": [pages[lesson] for lesson in LESSONS],
        "Beside the lessons": [source / "explorers.md", pages[GLOSSARY]],
        "Manual": [pages[page] for page in (README, *manual)],
        "Library": [_put(source / f"api/capkit{name}.rst", _api(name)) for name in MODULES],
    }
    index = front.page(readme, source)
    for caption, files in contents.items():
        names = "\n".join(file.relative_to(source).with_suffix("").as_posix() for file in files)
        index += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{names}\n```\n"
    _put(source / "index.md", index)


def _manual() -> list[Path]:
    """In the order of the README's table, and then any page that it leaves out."""
    listed = re.findall(r"^\| \[.*?\]\(docs/(\S+\.md)\)", README.read_text(encoding="utf-8"), re.M)
    found = sorted(ROOT.glob("docs/*.md"))
    return sorted(found, key=lambda page: [*listed, page.name].index(page.name))


def _for_reading(cells: list[nbformat.NotebookNode], download: str) -> list[nbformat.NotebookNode]:
    """A page cannot install capkit or run an answer. A folded cell's toggle says what it does."""
    cells = exercises.for_reading(cells, download)
    for cell in cells:
        if "fold" in tags(cell):
            toggle = f"Code: {purpose(cell.source)}".removesuffix(": ")
            cell.metadata["tags"] = [*tags(cell), "hide-input"]
            cell.metadata["mystnb"] = {"code_prompt_show": toggle, "code_prompt_hide": toggle}
    return [cell for cell in cells if "install" not in tags(cell)]


def _place_explorers(
    notebook: nbformat.NotebookNode, lesson: Path, source: Path
) -> list[tuple[str, str]]:
    """Mark the explorers' places in a lesson. Gives their sections of the explorers' page."""
    title = notebook.cells[0].source.splitlines()[0].lstrip("# ")
    sections = []
    for number, cell in enumerate(notebook.cells):
        name, start = _explorer_of(cell.source if cell.cell_type == "code" else "")
        if name not in explorers.NAMES:
            continue
        still = ""
        cell.outputs = [each for each in cell.outputs if each.get("data") != {"text/plain": NOTE}]
        for output in [each for each in cell.outputs if "image/png" in each.get("data", {})]:
            cell.outputs.remove(output)
            file = f"stills/{lesson.name[:2]}-{number}.png"
            (source / "assets" / file).write_bytes(b64decode(output.data["image/png"]))
            alt = escape(f"{explorers.NAMES[name]}. {' '.join(output.data['text/plain'].split())}")
            still = f'<img src="../_static/{file}" alt="{alt}" loading="lazy">'
        place = f'<div class="explorer" data-explorer="{name}">{still}</div>'
        opened = place.replace(">", f' data-start="{escape(json.dumps(start))}">', 1)
        cell.outputs.append(nbformat.v4.new_output("display_data", {"text/html": opened}))
        large = place.replace('"explorer"', '"explorer projector"', 1).replace('"../', '"', 1)
        origin = f"From [lesson {title}](notebooks/{lesson.name})."
        sections.append((name, f"({name})=\n## {explorers.NAMES[name]}\n\n{origin}\n\n{large}"))
    return sections


def _explorer_of(code: str) -> tuple[str, dict[str, object]]:
    """The name of the `explorers` function that ends a cell, and its constant keywords."""
    match parsed(code).body:
        case [*_, ast.Expr(ast.Call(ast.Attribute(ast.Name("explorers"), name), _, keywords))]:
            return name, {k.arg: k.value.value for k in keywords if type(k.value) is ast.Constant}
    return "", {}


def _api(suffix: str) -> str:
    """The docstrings of a module's public names."""
    module = getattr(capkit, suffix[1:]) if suffix else capkit
    names = [name for name in module.__all__ if callable(getattr(module, name))]
    lines = [module.__name__, "=" * len(module.__name__), f".. automodule:: {module.__name__}", ""]
    for name in names:
        thing = getattr(module, name)
        if isinstance(thing, type):
            lines += [f".. autoclass:: {name}", "   :members:"]
            if thing is capkit.Run:  # half of it is Results; other classes would list torch's
                lines.append("   :inherited-members:")
            if suffix and thing is getattr(capkit, name, None):  # Sphinx wants one home for a class
                lines.append("   :no-index:")
        else:
            lines.append(f".. autofunction:: {name}")
    return "\n".join(lines) + "\n"


def _write_assets(folder: Path) -> None:
    katex = HERE / "node_modules/katex"
    other_formats = shutil.ignore_patterns("*.ttf", "*.woff")
    shutil.copytree(katex / "dist/fonts", folder / "katex/fonts", ignore=other_formats)
    for file in (katex / "dist/katex.min.css", katex / "LICENSE"):
        shutil.copy(file, folder / "katex")
    for file in ("site.css", "site.js"):
        shutil.copy(HERE / file, folder)
    (folder / "stills").mkdir()
    (folder / "explorers").mkdir()
    explorers.write_assets(folder / "explorers")
    for library in explorers.LIBRARIES:
        shutil.copy(HERE / "node_modules" / library, folder / "explorers")


def _put(file: Path, text: str) -> Path:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding="utf-8")
    return file
