"""Progress as plain text: a saved progress widget can stop a notebook from rendering."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(items: Iterable[Any] | None, title: str, shown: bool, **options: Any) -> Any:
    # Jupyter paints standard error red.
    notebook = "ipykernel" in sys.modules
    stream = sys.stdout if notebook else sys.stderr
    pause = 0.5 if notebook or stream.isatty() else 30  # a log file keeps every update
    layout = "{desc} {percentage:3.0f}%|{bar:12}| {elapsed}<{remaining}{postfix}"
    options = {"file": stream, "bar_format": layout, "mininterval": pause} | options
    return tqdm(items, desc=title, disable=not shown, **options)
