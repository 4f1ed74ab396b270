"""Find each answer in a student's notebook, with the statements that it needs and no others.

A mark depends on the answers alone. So settings, experiments and scratch work are never run.
"""

import ast
import builtins
import re
from dataclasses import dataclass
from functools import cache
from symtable import SymbolTable, symtable

from IPython.core.inputtransformer2 import TransformerManager

WRAPPER = re.compile(r"\A(\s*%%(time|capture|prun)\b.*)+")  # these magics run the cell as it is
# These may supply any name.
SUPPLIER = re.compile(r"from \S+ import \*|get_ipython\(\).run_cell_magic\('writefile'")
STUB = "raise NotImplementedError"
DEFINITIONS = ast.FunctionDef | ast.ClassDef
as_python = cache(TransformerManager().transform_cell)  # most cells are the same for all students


@dataclass(frozen=True, eq=False)
class Statement:
    cell: int
    code: str
    binds: set[str]
    changes: set[str]  # as in `table[key] = 1` and `table.append(1)`
    imports: set[str]
    uses: set[str]
    defines: bool  # as `def` and `daw = my_daw` do, unlike `audit = audit(…)`, `del` and `import`


def statements_in(cell: int, source: str) -> list[Statement]:
    """A cell's top-level statements. It raises SyntaxError where Jupyter would."""
    found = []
    for node in ast.parse(as_python(WRAPPER.sub("", source))).body:
        code = ast.unparse(node)
        table = symtable(code, "<cell>", "exec")
        imports = {name.get_name() for name in table.get_symbols() if name.is_imported()}
        binds = {name.get_name() for name in table.get_symbols() if name.is_assigned()}
        is_alias = isinstance(getattr(node, "value", None), ast.Name | ast.Lambda)
        defines = is_alias or any(isinstance(part, DEFINITIONS) for part in ast.walk(node))
        found.append(Statement(cell, code, binds, _changed(node), imports, _used(table), defines))
    return found


def definitions(name: str, statements: list[Statement], part_two: int) -> list[Statement]:
    """The student's own versions of an answer. Those in Part 1, if any, hide the others."""

    def rank(one: Statement) -> tuple[bool, bool, bool]:
        return STUB not in one.code or "return" in one.code, one.defines, one.cell < part_two

    found = [one for one in statements if name in one.binds | one.imports | one.changes]
    best = max(map(rank, found), default=None)
    return [one for one in found if rank(one) == best]


def needed_by(answer: Statement, statements: list[Statement]) -> list[Statement]:
    """Its names mean what they did when its cell had run. One unknown then is looked for below."""
    above = [one for one in statements if one.cell <= answer.cell]
    modules = set().union(*(one.imports for one in statements))  # changing these changes settings
    kept = [answer, *(one for one in above if SUPPLIER.match(one.code))]
    seen: set[str] = set()
    while names := set().union(*(one.uses for one in kept)) - seen:
        seen |= names
        for name in names:
            known = name in vars(builtins) or any(name in s.binds | s.imports for s in above)
            setters = [
                one
                for one in (above if known else statements)
                if name in one.binds | one.imports | (one.changes - modules)
            ]
            kept += [one for one in setters if known or one.cell == setters[0].cell]
    return [one for one in statements if one in kept]


def _used(table: SymbolTable) -> set[str]:
    """The global names that are read, here or in any function or class within."""
    own = {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return own.union(*map(_used, table.get_children()))


def _changed(node: ast.AST) -> set[str]:
    if isinstance(node, DEFINITIONS | ast.Lambda):
        return set()
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        part = node.value.func
    else:
        part = node if isinstance(getattr(node, "ctx", None), ast.Store) else None
    if not isinstance(part, ast.Attribute | ast.Subscript):
        return set().union(*map(_changed, ast.iter_child_nodes(node)))
    while isinstance(part, ast.Attribute | ast.Subscript):
        part = part.value
    return {part.id} if isinstance(part, ast.Name) else set()
