"""Pictures under sliders. End a notebook cell with one to show it."""

from capkit.explorers.catalogue import aggd, daw, maoc, mmd, schedule, soft_label_head, soft_labels
from capkit.explorers.explorer import Explorer
from capkit.explorers.live import live_curves

__all__ = [
    "Explorer",
    "aggd",
    "daw",
    "live_curves",
    "maoc",
    "mmd",
    "schedule",
    "soft_label_head",
    "soft_labels",
]
