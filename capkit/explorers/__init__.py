"""Pictures that answer to the reader. End a notebook cell with one to show it."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that a slider does not wait for t-SNE.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
