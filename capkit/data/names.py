"""One wording for every misspelt name."""

from collections.abc import Iterable
from difflib import get_close_matches

MOST_LISTED = 12


def unknown_name(kind: str, name: object, valid: Iterable[object]) -> ValueError:
    """The error for a `kind` of thing called `name`, which names the nearest valid ones."""
    choices = [str(choice) for choice in valid]
    few = len(choices) <= MOST_LISTED
    nearest = get_close_matches(str(name).lower(), choices, n=3, cutoff=0.6 if few else 0.0)
    message = f"Unknown {kind} {name!r}."
    if nearest:
        message += f" Did you mean {' or '.join(map(repr, nearest))}?"
    if few:
        message += f" Choose from: {', '.join(choices)}."
    return ValueError(message)
