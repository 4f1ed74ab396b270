"""What the site adds to Sphinx: above all, maths typeset while building, and the explorers."""

import json
import re
import subprocess
from pathlib import Path
from typing import Any

import explorers
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.errors import ExtensionError
from sphinx.writers.html5 import HTML5Translator

# The annotation is the TeX itself, which a search result would show.
KATEX = """
const katex = require("katex");
const typeset = ([tex, displayMode]) =>
  katex.renderToString(tex, {displayMode, strict: false})
    .replace(/<annotation.*<.annotation>/s, "");
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(typeset)));
"""


def typeset(app: Sphinx, page: nodes.document) -> None:
    found = list(page.findall(lambda node: isinstance(node, nodes.math | nodes.math_block)))
    if not found:
        return
    formulas = json.dumps([(_tex(node), isinstance(node, nodes.math_block)) for node in found])
    done = subprocess.run(
        ["node", "-e", KATEX], input=formulas, cwd=app.confdir, capture_output=True, encoding="utf8"
    )
    if done.returncode:
        raise ExtensionError(f"KaTeX cannot typeset {app.env.docname}:\n{done.stderr}")
    for node, html in zip(found, json.loads(done.stdout), strict=True):
        node["typeset"] = html


def _tex(formula: nodes.Element) -> str:
    """A formula takes in the comma or stop after it, which could otherwise begin a line."""
    after = formula.parent.children[formula.parent.index(formula) + 1 :]
    if after and isinstance(after[0], nodes.Text) and after[0].startswith(tuple(".,:;?")):
        formula.parent.replace(after[0], nodes.Text(after[0][1:]))
        return rf"{formula.astext()}\text{{{after[0][0]}}}"
    return formula.astext()


def write_maths(writer: HTML5Translator, node: nodes.Element) -> None:
    writer.body.append(node["typeset"])
    raise nodes.SkipNode


def keep_bars(app: Sphinx, _kind: str, _name: str, _: Any, _options: Any, lines: list[str]) -> None:
    """In our docstrings |x| is a size, which reStructuredText would take for a substitution."""
    code_or_bar = re.compile(r"(>>>.*|`+[^`]*`+)|\|")
    lines[:] = [code_or_bar.sub(lambda found: found[1] or r"\|", line) for line in lines]


def mark_lines(_app: Sphinx, _name: str, _template: str, context: Any, _page: Any) -> None:
    """Tell site.css how far each line of code is indented. No span of Pygments has two lines."""

    def marked(line: re.Match[str]) -> str:
        text = re.sub("<.*?>", "", line[0])
        indent = len(text) - len(text.lstrip(" "))
        return f'<span class="line" style="--indent: {indent}ch">{line[0]}</span>'

    code = re.compile(r"(?<=<pre><span></span>).*?(?=</pre>)", re.DOTALL)
    context["body"] = code.sub(lambda at: re.sub(".*\n", marked, at[0]), context.get("body", ""))


def load_explorers(app: Sphinx, _name: str, _template: str, context: Any, _page: Any) -> None:
    if '<div class="explorer' in context.get("body", ""):
        for file in (*explorers.LIBRARIES, "explorers.js", "explorers.css"):
            path = f"explorers/{Path(file).name}"
            if file.endswith(".css"):
                app.add_css_file(path, priority=900)
            else:
                app.add_js_file(path, loading_method="defer")


def mend_scripts(app: Sphinx, error: Exception | None) -> None:
    if error:
        return
    # Every page would load 1.5 MB of icons as a script, though the theme has them as a font too.
    for script in app.outdir.glob("_static/scripts/fontawesome.js*"):
        script.write_bytes(b"")
    # A search result would quote the theme's menus, which lie within its main element.
    search = app.outdir / "_static/searchtools.js"
    search.write_bytes(search.read_bytes().replace(b'[role="main"]', b"article"))


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("katex", (write_maths, None), (write_maths, None))
    app.connect("doctree-read", typeset, priority=400)  # before headings go into the contents
    app.connect("autodoc-process-docstring", keep_bars)
    app.connect("html-page-context", mark_lines)
    app.connect("html-page-context", load_explorers)
    app.connect("build-finished", mend_scripts)
    app.config.html_static_path.append(str(app.srcdir / "assets"))
