"""A lesson's exercises on a page that runs no code.

A choice is answered in the page. Any other exercise says where it can be checked.
"""

import re
import tomllib
from html import escape

from cells import tags
from links import ROOT
from nbformat import NotebookNode
from nbformat.v4 import new_output

ANSWERS = ROOT / "notebooks/answers"
CHOICE = re.compile(r'^choose\(\s*"(\w+)/([^"]+)",\s*(\w+),?\s*\).*', re.MULTILINE)
OPTION = re.compile(r"^- \*\*([a-z])\.\*\* (.*(?:\n +\S.*)*)\n*", re.MULTILINE)
ELSEWHERE = """<p class="aside">This page runs no code. Write your answer in
<a href="{}" download>the notebook</a>, which checks it.</p>"""
# Details that share a name open one at a time, and need no script for a mouse or a keyboard.
FOLD = """<details name="{name}" class="{kind}"><summary>

**{letter}.** {words}

</summary><p><strong>{verdict}</strong> {reason}</p>

{more}

</details>"""


def for_reading(cells: list[NotebookNode], download: str) -> list[NotebookNode]:
    """`download` is the address of the lesson's notebook."""
    for place, cell in enumerate(cells):
        if cell.cell_type != "code":
            continue
        if choice := CHOICE.search(cell.source):
            *_, question = (each for each in cells[:place] if each.cell_type == "markdown")
            more = "".join(_explanation(each) for each in cells[place + 1 : place + 2])
            question.source = _answerable(question.source, choice[1], choice[2], more)
            blank = rf"(?m)^{choice[3]} = \.\.\..*"
            cell.source, cell.outputs = re.sub(blank, "", CHOICE.sub("", cell.source)).strip(), []
        elif "exercise" in tags(cell):  # in place of "Not solved yet"
            cell.outputs = [new_output("display_data", {"text/html": ELSEWHERE.format(download)})]
    return [cell for cell in cells if cell.source]


def _explanation(cell: NotebookNode) -> str:
    """Empty a choice's solution. Gives what it says besides the letter."""
    if "solution" not in tags(cell):
        return ""
    words, cell.source = cell.source, ""
    words = re.sub(r"</?details>|<summary>.*?</summary>", "", words)
    return re.sub(r'```python\n\w+ = "\w"\n```', "", words).strip()


def _answerable(question: str, lesson: str, name: str, more: str) -> str:
    """Each option unfolds to what `choose` would say of it, and the right one to `more` too."""
    reasons = tomllib.loads((ANSWERS / f"{lesson}.toml").read_text(encoding="utf-8"))[name]
    right, options = reasons.pop("right"), list(OPTION.finditer(question))
    if [option[1] for option in options] != sorted(reasons):
        raise ValueError(
            f"The Markdown before the question {lesson}/{name} must list its options "
            f'{", ".join(sorted(reasons))}, each as "- **a.** …".'
        )
    folds = "\n".join(
        FOLD.format(
            name=name,
            letter=letter,
            words=" ".join(words.split()),
            kind="right" if letter == right else "wrong",
            verdict="Correct." if letter == right else "Not yet.",
            reason=re.sub("`(.*?)`", r"<code>\1</code>", escape(" ".join(reasons[letter].split()))),
            more=more if letter == right else "",
        )
        for letter, words in (option.groups() for option in options)
    )
    before, after = question[: options[0].start()], question[options[-1].end() :]
    group = '<div class="choice" role="group" aria-label="Choose an answer">'
    return f"{before}\n{group}\n{folds}\n</div>\n\n{after}"
