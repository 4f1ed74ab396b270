"""Rows that must stay together, such as a patient's photographs and all copies of them."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def joined_groups(
    *groupings: ArrayLike, pairs: Iterable[tuple[int, int]] = ()
) -> NDArray[np.int64]:
    """For each row, the first row of its group.

    Each grouping has a label for every row. Rows are in one group if any grouping gives them one
    label, if they are among `pairs`, or if a chain of these joins them. A missing label joins none.
    """
    firsts = [_first_alike(labels) for labels in groupings]
    links = [np.column_stack([np.arange(len(first)), first]) for first in firsts]
    ends = np.concatenate([*links, np.array(list(pairs), int).reshape(-1, 2)]).T
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(firsts[0]),) * 2)
    return _first_alike(connected_components(graph, directed=False)[1])


def _first_alike(labels: ArrayLike) -> NDArray[np.int64]:
    """For each row, the first with its label, or itself if it has none."""
    codes = pd.factorize(pd.Series(labels))[0]
    _, firsts, which = np.unique(codes, return_index=True, return_inverse=True)
    return np.where(codes < 0, np.arange(len(codes)), firsts[which])
