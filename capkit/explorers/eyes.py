"""Graded images as frozen features, on which an explorer can train while the reader watches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

import capkit


@dataclass(frozen=True, eq=False)
class Eyes:
    """One split of a data set, with its grades in the first task."""

    inputs: Tensor  # (n, width)
    grades: Tensor  # (n,), from 0
    truth: Tensor  # the grades before any were made wrong on purpose
    names: Sequence[str]


def frozen_eyes(data: capkit.Dataset, preset: str, seed: int, **settings: Any) -> dict[str, Eyes]:
    """Each split, with the features that `capkit.features` gives under these `settings`."""
    task, table = data.tasks[0], data.table
    names = data.grade_names[task]
    # As a second task, the true grades come back in the same order as the features.
    table = table.assign(truth=table.get(f"true_{task}", table[task]))
    data = replace(data, table=table, grade_names={task: names, "truth": names})
    settings |= {"preset": preset, "seed": seed, "task": "all", "progress": False}
    found: Any = capkit.features(data, **settings)
    return {split: Eyes(x, y[task], y["truth"], names) for split, (x, y) in found.items()}
