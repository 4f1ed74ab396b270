"""Pictures under sliders. End a notebook cell with one to show it."""

from capkit.explorers.clinic import mistakes, screening
from capkit.explorers.curriculum import daw, daw_head, schedule
from capkit.explorers.explorer import Explorer, live_curves
from capkit.explorers.labels import soft_label_head, soft_labels
from capkit.explorers.latents import aggd, maoc, mmd
from capkit.explorers.panels import planes
from capkit.explorers.training import playground

__all__ = [
    "Explorer",
    "aggd",
    "daw",
    "daw_head",
    "live_curves",
    "maoc",
    "mistakes",
    "mmd",
    "planes",
    "playground",
    "schedule",
    "screening",
    "soft_label_head",
    "soft_labels",
]
