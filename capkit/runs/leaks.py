"""No score is given on a photograph that the grader has learned from."""

import os
import warnings
from collections.abc import Sequence

import numpy as np

from capkit.data.cache import surveyed
from capkit.runs import folder as files
from capkit.runs.folder import RunFolder


def trained_on(run: RunFolder | None) -> list[str]:
    """The digests of the files that a run, and any that it started from, has learned from."""
    return run.read_json(files.TRAINED_ON) if run and run.has(files.TRAINED_ON) else []


def seen_by(run: RunFolder, paths: Sequence[str], size: int, crop: bool) -> list[str]:
    """Those of `paths` that trained or validated the run.

    They are known by their files' digests, and by their pixels too where the run's are at hand.
    """
    table = run.read_table(files.SPLIT)
    taught = table.loc[table["split"] != "test", "path"].tolist()
    at_hand = list(filter(os.path.exists, taught))
    if len(at_hand) < len(taught) and not run.has(files.TRAINED_ON):
        warnings.warn(
            f"{run.path} is from an earlier release and its photographs have moved, so capkit "
            "cannot check that it never learned from these test photographs.",
            stacklevel=3,
        )
    both = surveyed([*at_hand, *paths], size, crop, False)
    digests = [summary.digest for summary in both.summaries[len(at_hand) :]]
    copied = both.groups[len(at_hand) :] < len(at_hand)  # a group's number is its first row
    seen = np.isin(digests, trained_on(run)) | copied
    return [path for path, is_seen in zip(paths, seen, strict=True) if is_seen]
