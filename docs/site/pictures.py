"""Alt text for the picture that a cell draws: its kind, its labels, and the point that it makes.

All three are read from the lesson, so that they cannot fall out of date.
"""

import ast
import re
from collections.abc import Iterator
from itertools import zip_longest

from nbformat import NotebookNode

KINDS = {  # by capkit's function
    "activations": "photographs, with maps of where the model looks",
    "audit": "an audit's findings, with the worst photographs",
    "clouds": "scatter plots of points, side by side",
    "confusions": "confusion matrices, of true against predicted grade",
    "curves": "training curves, epoch by epoch",
    "densities": "a histogram under fitted densities",
    "estimates": "a dot plot, with a bar at each mean",
    "eyes": "eyes, in a column for each grade",
    "forest": "a forest plot, of estimates with their intervals",
    "gains_and_costs": "each change's gain beside its cost",
    "histograms": "overlaid histograms",
    "lesions": "photographs, with their lesions outlined",
    "lines": "a line chart",
    "live_curves": "training curves, epoch by epoch",
    "long_tail": "a bar chart of the number of photographs in each grade",
    "matrices": "tables shaded as heat maps",
    "mistakes": "a confusion matrix, beside one photograph with its evidence and probabilities",
    "photographs": "a grid of photographs",
    "planes": "latent planes side by side, with a dot for each eye, coloured by grade",
    "quantiles": "Q–Q plots of latent coordinates against fitted priors",
    "reliability": "a chart of accuracy against confidence",
    "scores": "each run's validation and test score, with intervals",
    "screening": "a ROC curve, beside 1,000 screened people coloured by outcome",
    "weights_by_epoch": "each image's weight at each epoch, beside each grade's mean",
}
DRAWN = {  # by matplotlib's or seaborn's. The first that a cell uses names its picture.
    "images": ("imshow",),
    "a heat map": ("heatmap", "matshow", "pcolormesh"),
    "a histogram": ("hist", "histplot", "stairs"),
    "a bar chart": ("bar", "barh", "barplot"),
    "a dot plot": ("stripplot", "swarmplot"),
    "a scatter plot": ("scatter", "scatterplot"),
    "a contour plot": ("contour", "contourf"),
    "a chart of estimates with their intervals": ("errorbar", "hlines"),
    "a line chart": ("plot", "lineplot", "step", "semilogx", "semilogy", "loglog", "kdeplot"),
}
# Calls whose arguments, and keywords whose values, are written in the picture.
WRITERS = ("title", "suptitle", "xlabel", "ylabel", "supxlabel", "supylabel")
WRITERS += ("text", "annotate", "label", "legend", "caption", "key")
LABELS = ("title", "xlabel", "ylabel", "label", "labels", "text")
NOT_WORDS = ("colour", "row", "panel")  # these name columns, which the picture does not show
MOST_WORDS = 12  # labels in one description
Values = dict[str, list[ast.expr]]


def shows_a_picture(cell: NotebookNode) -> bool:
    return any("image/" in kind for output in cell.outputs for kind in output.get("data", ()))


def parsed(code: str) -> ast.Module:
    """A cell's code, with IPython's own lines, such as %pip, passed over."""
    return ast.parse(re.sub(r"^( *)[%!][%\w].*", r"\1pass", code, flags=re.MULTILINE))


def described(code: str, heading: str, earlier: str = "") -> str:
    """`earlier` is the code above, whose functions may do the drawing."""
    tree, above = parsed(code), parsed(earlier)
    named = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    tree.body += [
        node for node in above.body if isinstance(node, ast.FunctionDef) and node.name in named
    ]
    values = _values(above) | _values(tree)
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    ours, used, words = "", set(), []
    for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
        owner, _, name = ast.unparse(call.func).rpartition(".")
        used.add(name)
        if owner.endswith(("plots", "explorers")):
            ours = KINDS.get(name, ours)
            given = call.args + [each.value for each in call.keywords if each.arg not in NOT_WORDS]
        elif (owner, name) == ("capkit", "audit"):  # its report draws itself
            ours, given = KINDS["audit"], []
        else:
            given = [each.value for each in call.keywords if each.arg in LABELS]
            if name.removeprefix("set_") in WRITERS:
                given = call.args + given
        words += [word for node in given for word in _words(node, values)]
    kind = ours or next((kind for kind, names in DRAWN.items() if used & {*names}), "a chart")
    words = [word for word in dict.fromkeys(words) if re.search(r"[^\W\d]", word)]
    labels = ", ".join(f"“{word}”" for word in words[:MOST_WORDS])
    kind = kind[0].upper() + kind[1:]
    return f"{kind}{labels and f', labelled {labels}'}. It belongs to “{heading}”."


def _values(tree: ast.Module) -> Values:
    """What each name may stand for, by an assignment or in a loop over things written out."""
    values: Values = {}

    def bind(target: ast.expr, options: list[ast.expr]) -> None:
        if isinstance(target, ast.Name):
            values[target.id] = options
        for place, part in enumerate(getattr(target, "elts", ())):
            rows = [each.elts for each in options if isinstance(each, ast.Tuple | ast.List)]
            bind(part, [row[place] for row in rows if place < len(row)])

    def items(node: ast.expr) -> list[ast.expr]:
        if isinstance(node, ast.Name):
            node = next(iter(values.get(node.id, ())), node)
        match node:
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                return parts
            case ast.Dict(keys=keys):
                return [key for key in keys if key]
            case ast.Call(func=ast.Attribute(value=table, attr="items")):
                return [ast.Tuple([key]) for key in items(table)]
            case ast.Call(func=ast.Name(id="enumerate"), args=[inner, *_]):
                return [ast.Tuple([ast.Constant(0), each]) for each in items(inner)]
            case ast.Call(func=ast.Name(id="zip"), args=columns):
                rows = zip_longest(*map(items, columns), fillvalue=ast.Constant(None))
                return [ast.Tuple(list(row)) for row in rows]
        return []

    for node in ast.walk(tree):
        if isinstance(node, ast.Assign):
            bind(node.targets[0], [node.value])
        elif isinstance(node, ast.For):
            bind(node.target, items(node.iter))
    return values


def _words(node: ast.expr | None, values: Values) -> Iterator[str]:
    """The strings that an expression shows. What only a run can fill in becomes "…"."""
    match node:
        case ast.Constant(value=str(text)):
            yield " ".join(text.replace("$", "").replace("\\", "").split())
        case ast.JoinedStr(values=parts):
            blanks = [each.value for each in parts if isinstance(each, ast.FormattedValue)]
            yield from _words(ast.List(blanks), values)
            text = "".join(each.value if isinstance(each, ast.Constant) else "…" for each in parts)
            yield from _words(ast.Constant(text), values)
        case ast.Name(id=name):
            yield from _words(ast.List(values.get(name, [])), values | {name: []})
        case ast.Dict(keys=parts) | ast.List(elts=parts) | ast.Tuple(elts=parts):
            for part in parts:
                yield from _words(part, values)
