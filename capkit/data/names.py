"""Names as people type them, and one wording for every misspelt one."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal
from difflib import get_close_matches
from itertools import islice

MOST_LISTED = 12


def plain(text: str) -> str:
    """Lower-case words and numbers with one space between: "PatientID" is "patient id"."""
    spaced = re.sub(
        r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", folded(text, case=False)
    )
    return " ".join(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))


def folded(text: str, *, case: bool = True) -> str:
    """The same for any letter case, width of letter, or way of storing an accent."""
    composed = unicodedata.normalize("NFKC", text)
    return composed.casefold() if case else composed


def whole_number(text: str) -> int | None:
    """The number that a cell holds, be it written 7, 007, 7.0, 7,0 or 7E+00."""
    typed = folded(text).strip().replace(",", ".")
    if not re.fullmatch(r"-?[0-9]{1,25}(\.[0-9]*)?(e[+-][0-9]{1,2})?", typed):
        return None
    value = Decimal(typed)
    return int(value) if value == int(value) else None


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
