"""What the lessons need besides the library: finding, running and checking them."""

from importlib import import_module
from typing import Any

__all__ = ["begin", "check", "difference", "practice_clinic", "recorded", "say"]


def __getattr__(name: str) -> Any:
    # On first use, because the command line looks for lessons here and must start quickly.
    if name not in __all__:
        raise AttributeError(f"module 'capkit.course' has no attribute {name!r}")
    home = {"check": "exercises", "practice_clinic": "practice"}.get(name, "page")
    return getattr(import_module(f"capkit.course.{home}"), name)
