"""What every part of capkit says in the same way: lists, faults, progress and memory."""

import math
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import chain, islice, zip_longest
from numbers import Integral, Real
from typing import Any

from tqdm import tqdm

MOST_LISTED = 12
MOST_FAULTS = 14
_PARTICULARS = re.compile(r"'.*'|\".*\"|\S*[\d/\\]\S*")  # quoted cells, numbers and paths
# How torch's allocators on each system and device, and Python's threads, say it.
NO_MEMORY = re.compile(
    "out of memory|allocate memory|not enough memory|bad.alloc|ALLOC_FAILED|start new thread", re.I
)
RAN_OUT = "The device ran out of memory"
USUAL_ADVICE = "Close other programs and notebooks, or use fewer or smaller photographs."


def some_of(names: Collection[object]) -> str:
    """A list for a message, cut short if long."""
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(str, islice(names, MOST_LISTED))) + more


def unknown_name(kind: str, name: object, valid: Iterable[object]) -> ValueError:
    """The error for a `kind` of thing called `name`, which names the nearest valid ones."""
    choices = [str(choice) for choice in valid]
    few = len(choices) <= MOST_LISTED
    spellings = {choice.lower(): choice for choice in choices}
    close = get_close_matches(str(name).lower(), spellings, n=3, cutoff=0.6 if few else 0.0)
    nearest = [spellings[match] for match in close]
    message = f"Unknown {kind} {name!r}."
    if nearest:
        message += f" Did you mean {' or '.join(map(repr, nearest))}?"
    if few:
        message += f" Choose from: {', '.join(choices)}."
    return ValueError(message)


def progress_bar(items: Iterable[Any] | None, title: str, shown: bool, **options: Any) -> Any:
    """Plain text, because a saved progress widget can stop a notebook from rendering."""
    # Jupyter paints standard error red.
    notebook = "ipykernel" in sys.modules
    stream = sys.stdout if notebook else sys.stderr
    pause = 0.5 if notebook or stream.isatty() else 30  # a log file keeps every update
    layout = "{desc} {percentage:3.0f}%|{bar:12}| {elapsed}<{remaining}{postfix}"
    options = {"file": stream, "bar_format": layout, "mininterval": pause} | options
    return tqdm(items, desc=title, disable=not shown, **options)


@contextmanager
def memory_advice(advice: str = USUAL_ADVICE, doing: str = "") -> Iterator[None]:
    """However memory runs out, raise a MemoryError with `advice`, unless it already has some."""
    try:
        yield
    except (MemoryError, RuntimeError, OSError) as error:
        ran_out = isinstance(error, MemoryError) or NO_MEMORY.search(str(error))
        if not ran_out or str(error).startswith(RAN_OUT):
            raise
        raise MemoryError(f"{RAN_OUT}{doing and ' while '}{doing}. {advice}") from error


def summarised(faults: Sequence[str], fix: str = "") -> str:
    """A line for each of a few faults of every kind, a count of the rest, and `fix`.

    Each fault ends in its own fix. Without `fix`, a list that is cut short ends in the commonest.
    """
    if len(faults) <= MOST_FAULTS:
        return "\n".join(filter(None, [*faults, fix]))
    kinds = defaultdict(list)
    for at, fault in enumerate(faults):
        kinds[_PARTICULARS.sub("", fault.partition(": ")[2])].append(at)
    commonest_first = sorted(kinds.values(), key=len, reverse=True)
    in_turn = chain.from_iterable(zip_longest(*(kind[:5] for kind in commonest_first)))
    shown = sorted([at for at in in_turn if at is not None][:MOST_FAULTS])
    lines = [faults[at] for at in shown]
    lines.append(f"… and {len(faults) - len(shown):,} more, {len(faults):,} in all.")
    return "\n".join([*lines, fix or faults[commonest_first[0][0]].rpartition(". ")[2]])


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, whole: bool = False
) -> None:
    """Refuse a `value` that is not a finite number from `low` to `high`."""
    if not isinstance(value, Integral if whole else Real) or isinstance(value, bool):
        raise ValueError(f"{name} must be a {'whole ' if whole else ''}number, not {value!r}.")
    if not low <= float(value) <= high or math.isinf(value):
        allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {allowed}, not {value!r}.")
