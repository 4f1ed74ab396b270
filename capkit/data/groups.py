"""Rows that must stay together: a patient's photographs, and all copies of them."""

from collections.abc import Iterable
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.cluster.hierarchy import DisjointSet

from capkit.data.readers.text import patient_key


def patient_keys(table: pd.DataFrame) -> pd.Series:
    """Each row's patient, in one spelling. It is missing where the row names none."""
    keys = map(patient_key, table["patient"]) if "patient" in table else [""] * len(table)
    return pd.Series([key or None for key in keys], table.index, dtype=object)


def patient_groups(table: pd.DataFrame, copies: ArrayLike) -> NDArray[np.int64]:
    """A number for each row, shared by a patient's photographs and by all copies of them."""
    keys = patient_keys(table)
    if "namesake" in table:  # a test patient who only shares an ID with one in training
        keys = keys.mask(table["namesake"], keys + " (test)")
    return joined_groups(copies, keys)


def joined_groups(
    *groupings: ArrayLike, pairs: Iterable[tuple[int, int]] = ()
) -> NDArray[np.int64]:
    """For each row, the first row of its group.

    Each grouping has a label for every row. Rows are in one group if any grouping gives them one
    label, if they are among `pairs`, or if a chain of these joins them. A missing label joins none.
    """
    firsts = [_first_alike(labels).tolist() for labels in groupings]
    groups = DisjointSet(range(len(firsts[0])))
    for a, b in chain(*map(enumerate, firsts), pairs):
        groups.merge(a, b)
    return _first_alike([groups[row] for row in range(len(groups))])


def _first_alike(labels: ArrayLike) -> NDArray[np.int64]:
    """For each row, the first with its label, or itself if it has none."""
    codes = pd.factorize(pd.Series(labels))[0]
    _, firsts, which = np.unique(codes, return_index=True, return_inverse=True)
    return np.where(codes < 0, np.arange(len(codes)), firsts[which])
