"""No score is given on a photograph that the grader, or any before it, has learned from."""

import os
import warnings
from collections.abc import Iterable

import numpy as np

from capkit.data.cache import surveyed
from capkit.runs import folder as files
from capkit.runs.folder import RunFolder
from capkit.utils.messages import some_of


def trained_on(run: RunFolder) -> list[str]:
    """The paths and digests of the files that a run, and any that it started from, learned from."""
    config, paths = run.config(), _paths(run, "train", "validation")
    if run.has(files.TRAINED_ON) or config["settings"].get("start_from"):
        return [*paths, *run.read_json(files.TRAINED_ON)]
    at_hand = list(filter(os.path.exists, paths))
    if len(at_hand) < len(paths):
        warnings.warn(
            f"{run.path} is from an earlier release and its photographs have moved, so capkit "
            "cannot check that it is never scored on them.",
            stacklevel=4,
        )
    found = surveyed(at_hand, config["settings"]["size"], config["data"]["crop"], False)
    return [*paths, *(summary.digest for summary in found.summaries if summary.digest)]


def refuse_known(run: RunFolder, photographs: Iterable[str], role: str) -> None:
    """Raise if the run knows any of them: by its digest, or by its pixels while in place.

    What only validated it may have the `role` "validation" again.
    """
    config, known, paths = run.config(), trained_on(run), list(photographs)
    at_hand = [path for path in dict.fromkeys(known) if os.path.isfile(path)]
    both = surveyed([*at_hand, *paths], config["settings"]["size"], config["data"]["crop"], False)
    groups = both.groups[len(at_hand) :]  # a group's number is its first row
    digests = [summary.digest for summary in both.summaries[len(at_hand) :]]
    seen, advice = np.isin(digests, known) | (groups < len(at_hand)), "Score it without them."
    if role == "validation":
        own = set(_paths(run, "validation"))
        moved = [os.path.basename(path) for path in own.difference(at_hand)]
        seen &= ~np.isin(groups, both.groups[: len(at_hand)][np.isin(at_hand, list(own))])
        seen &= ~np.isin(list(map(os.path.basename, paths)), moved)
        advice = "Give the data a validation split of other photographs, or of that run's own."
    if leaked := [path for path, is_seen in zip(paths, seen, strict=True) if is_seen]:
        raise ValueError(
            f"The run in {run.path} learned from {len(leaked)} of these {len(paths)} {role} "
            f"photographs, so they would flatter it: {some_of(leaked)}. {advice}"
        )


def _paths(run: RunFolder, *splits: str) -> list[str]:
    table = run.read_table(files.SPLIT)
    return table.loc[table["split"].isin(splits), "path"].tolist()
