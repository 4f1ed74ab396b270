"""A record of a user's own code, by which a run can tell that its method was edited."""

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
    """A digest for each of a user's functions and values that `method` has or refers to.

    It is of the loaded bytecode, so comments and layout do not count, and a class that was typed
    into a notebook or a prompt needs no file. It is empty for a built-in method.
    """
    reader = _CodeReader(method.__module__.partition(".")[0])
    reader.value(method)
    return reader.digests


class _CodeReader:
    def __init__(self, package: str) -> None:
        self.package = package  # the method's own, which is the user's even if it is installed
        self.digests: dict[str, str] = {}
        self.met: dict[int, Any] = {}  # by id, so that a cycle ends

    def value(self, thing: Any) -> Any:
        """`thing` as plain values. What it refers to by name gets its own entry in `digests`."""
        if isinstance(thing, PLAIN):
            return str(thing)
        if isinstance(thing, Tensor):
            return digest(thing.detach().cpu().double().numpy().tobytes())
        if isinstance(thing, np.ndarray | pd.Series | pd.DataFrame):
            return digest(np.asarray(thing).tolist())
        if isinstance(thing, set | frozenset):
            return sorted(str(self.value(item)) for item in thing)
        if isinstance(thing, tuple):
            return [self.value(item) for item in thing]
        if isinstance(thing, CodeType):
            steps = [step for step in dis.get_instructions(thing) if step.opname != "NOP"]
            return [(step.opname, self.value(step.argval)) for step in steps]
        if id(thing) not in self.met:
            self.met[id(thing)] = thing
            return self._contents(thing)
        return getattr(thing, "__name__", None)

    def _contents(self, thing: Any) -> Any:
        if isinstance(thing, list):
            return self.value(tuple(thing))
        if isinstance(thing, Mapping):
            return self.value(tuple(thing.items()))
        if isinstance(thing, partial):
            return self.value((thing.func, thing.args, thing.keywords))
        if isinstance(thing, property):
            return self.value(thing.fget)
        if isinstance(thing, type):
            self._read_class(thing)
        elif hasattr(thing, "__wrapped__"):  # decorated
            return self.value(thing.__wrapped__)
        elif isinstance(thing, FunctionType):
            if self._is_users(thing.__module__):
                return self._read_function(thing)
        elif (
            isinstance(thing, nn.Module | SimpleNamespace)
            or is_dataclass(thing)
            or self._is_users(type(thing).__module__)
        ):
            return self.value((type(thing), getattr(thing, "__dict__", None)))
        return getattr(thing, "__name__", type(thing).__name__)

    def _read_class(self, kind: type) -> None:
        for base in kind.__mro__:
            if self._is_users(base.__module__):
                self._note(base.__name__, [parent.__name__ for parent in base.__bases__])
                for name, member in vars(base).items():
                    if isinstance(member, FunctionType) or not name.startswith("__"):
                        self._note(f"{base.__name__}.{name}", member)

    def _read_function(self, function: FunctionType) -> Any:
        steps = list(_instructions(function.__code__))
        scope = dict(inspect.getclosurevars(function).nonlocals)
        for step in steps:
            if step.opname == "LOAD_GLOBAL" and step.argval in function.__globals__:
                scope[step.argval] = function.__globals__[step.argval]
        for name, thing in scope.items():
            if not isinstance(thing, ModuleType):
                self._note(name, thing)
            elif self._is_users(thing.__name__):
                for step in steps:
                    if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in vars(thing):
                        self._note(f"{name}.{step.argval}", getattr(thing, step.argval))
        return self.value((function.__code__, function.__defaults__, function.__kwdefaults__))

    def _note(self, name: str, thing: Any) -> None:
        if name not in self.digests and name != "__class__":
            self.digests[name] = ""  # so that a function may call itself
            self.digests[name] = digest(self.value(thing))

    def _is_users(self, module: str | None) -> bool:
        package = (module or "__main__").partition(".")[0]
        if package == "capkit" or package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package == self.package or "-packages" not in file


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of its inner functions and comprehensions too."""
    for step in dis.get_instructions(code):
        yield step
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
