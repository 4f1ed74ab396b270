"""Training curves that grow while a run trains."""

import time
from collections.abc import Callable, Mapping, Sequence

import pandas as pd
from IPython.display import DisplayHandle, Markdown

from capkit.plots.results import curves


def live_curves(
    groups: Mapping[str, Sequence[str]] | None = None,
) -> Callable[[pd.DataFrame], None]:
    """An `on_epoch` for `capkit.train` that keeps one `plots.curves` picture up to date.

    Epochs shorter than half a second are drawn every other second, lest drawing outlast training.
    """
    handle, drawn = DisplayHandle(), None
    handle.display(Markdown(""))  # holds a place above the progress bar

    def redraw(history: pd.DataFrame) -> None:
        nonlocal drawn
        if drawn and history["seconds"].iloc[-1] < 0.5 and time.monotonic() - drawn < 2:
            return
        handle.update(curves(history, groups))
        drawn = time.monotonic()

    return redraw
