"""Ordinal, imbalanced grading of retinal photographs, for teaching and research, not diagnosis.

The kit is the two papers, `CapWae` and `Detach`, with their equations in `objectives`; a plain
`Classifier` to compare them with; and `fit`, which trains any of them on your own tensors. The rest
is support: for photographs, begin with `load`, `train` and `Run`, and for a table of numbers, with
`OrdinalClassifier`.
"""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi are imported on first use: torch takes seconds, and `--help` should not.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
_MODULES = ("course", "evaluation", "explorers", "objectives", "plots")
__all__ = [name for name in _names if name not in _MODULES]
