"""A record of a user's own code, by which a run can tell that its method was edited.

It reads bytecode, since a class that was typed at a prompt has no source. So comments, docstrings
and layout do not count. The functions and classes of capkit and of libraries count by name only.
"""

import dis
import hashlib
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import partial
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

PLAIN = (type(None), int, float, complex, str, bytes, range, os.PathLike, np.generic)


def code_of(method: type) -> dict[str, str]:
    """A digest of each variable that a user's `method` leads to, by name. Empty if built in."""
    package = method.__module__.partition(".")[0]
    record: dict[str, str] = {}
    read, variables = set(), list(_variables(method, package))
    for owner, name, value in variables:  # which grows as it is read
        if (id(owner), name) in read:
            continue
        read.add((id(owner), name))
        while name in record:  # another variable of the same name
            name += "'"
        met: dict[int, Any] = {}
        record[name] = digest(_plain(value, package, met))
        variables += [each for thing in met.values() for each in _variables(thing, package)]
    return record


def _variables(thing: Any, package: str) -> Iterator[tuple[object, str, Any]]:
    """Owner, name and value of a user's class's members, or of what their function reads."""
    if isinstance(thing, type) and _is_users(thing.__module__, package):
        yield thing, thing.__name__, thing.__bases__
        for name, member in vars(thing).items():
            if isinstance(member, FunctionType) or not name.startswith("__"):
                yield thing, f"{thing.__name__}.{name}", member
    elif isinstance(thing, FunctionType) and _is_users(thing.__globals__.get("__name__"), package):
        steps, scope = list(_steps(thing.__code__)), thing.__globals__
        names = [name for step, name in steps if step == "LOAD_GLOBAL" and name in scope]
        attributes = [name for step, name in steps if step in ("LOAD_ATTR", "LOAD_METHOD")]
        enclosed = inspect.getclosurevars(thing).nonlocals
        found: list[Any] = [(scope, name, scope[name]) for name in names]
        found += [(thing, name, enclosed[name]) for name in enclosed if name != "__class__"]
        for owner, name, value in found:
            if not isinstance(value, ModuleType):
                yield owner, name, value
            elif _is_users(value.__name__, package):
                for attribute in filter(vars(value).__contains__, attributes):
                    yield value, f"{name}.{attribute}", getattr(value, attribute)


def _plain(thing: Any, package: str, met: dict[int, Any]) -> Any:
    """`thing` as lists of text. `met` gathers all that is inside it, and ends a cycle."""
    if isinstance(thing, PLAIN):
        return repr(thing)
    if isinstance(thing, set | frozenset):
        return sorted(str(_plain(item, package, met)) for item in thing)
    if isinstance(thing, tuple):
        return [_plain(item, package, met) for item in thing]
    if id(thing) in met:
        return getattr(thing, "__name__", None)
    met[id(thing)] = thing
    return _plain(_contents(thing, package), package, met)


def _contents(thing: Any, package: str) -> Any:
    """What counts of each kind of thing. Of any other kind, only its name does."""
    match thing:
        case Tensor():
            return digest(thing.detach().cpu().double().numpy().tobytes())
        case np.ndarray() | pd.Series() | pd.DataFrame():
            return digest(np.asarray(thing).tolist())
        case list():
            return tuple(thing)
        case Mapping():
            return tuple(thing.items())
        case partial():
            return thing.func, thing.args, thing.keywords
        case property():
            return thing.fget
        case type():
            return thing.__name__
        case FunctionType() if _is_users(thing.__globals__.get("__name__"), package):
            return tuple(_steps(thing.__code__)), thing.__defaults__, thing.__kwdefaults__
        case _ if hasattr(thing, "__wrapped__"):  # by a library's decorator
            return thing.__wrapped__
    is_record = isinstance(thing, nn.Module | SimpleNamespace) or is_dataclass(thing)
    if is_record or _is_users(type(thing).__module__, package):
        return type(thing), getattr(thing, "__dict__", None)
    return getattr(thing, "__name__", type(thing).__name__)


def _steps(code: CodeType) -> Iterator[tuple[str, Any]]:
    """Each instruction and its argument, through inner functions and comprehensions too."""
    for step in dis.get_instructions(code):
        argument = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if isinstance(argument, CodeType):
            yield from _steps(argument)
        elif step.opname != "NOP":
            yield step.opname, argument


def _is_users(module: str | None, package: str) -> bool:
    """Whether `module` is not installed, or is in `package`, the method's own."""
    top = (module or "__main__").partition(".")[0]
    if top == "capkit" or top in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    return top == package or "-packages" not in file


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
