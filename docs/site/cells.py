"""What the site reads from a notebook's cell."""

import ast
import re
from itertools import takewhile

from nbformat import NotebookNode


def tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def parsed(code: str) -> ast.Module:
    """A cell's code, with IPython's own lines, such as %pip, passed over."""
    return ast.parse(re.sub(r"^( *)[%!][%\w].*", r"\1pass", code, flags=re.MULTILINE))


def purpose(code: str) -> str:
    """The first sentence of the comment that opens a cell, or nothing."""
    comment = takewhile(lambda line: line.startswith("#"), code.splitlines())
    words = " ".join(line.lstrip("# ") for line in comment).replace("`", "")
    return re.split(r"(?<=\.) (?=[A-Z])", words)[0]
