"""Recognise one photograph saved twice, even when the files' bytes differ."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

# Mean difference of two 64 px thumbnails, of 255. A JPEG saved again stays well under it, and a
# second photograph of the same eye well over.
LARGEST_DIFFERENCE = 0.4


def copy_groups(thumbnails: NDArray[np.uint8]) -> NDArray[np.int64]:
    """For each of `thumbnails` (n, 64, 64, 3), the row of the first copy of it."""
    count, side = thumbnails.shape[:2]
    # Block means cannot differ more than the pixels do, so a tree of them misses no pair.
    blocks = thumbnails.reshape(count, 4, side // 4, 4, -1).mean((2, 4)).reshape(count, 16)
    groups = DisjointSet(range(count))
    for a, b in KDTree(blocks).query_pairs(16 * LARGEST_DIFFERENCE, p=1):
        if np.abs(thumbnails[a].astype(np.int16) - thumbnails[b]).mean() <= LARGEST_DIFFERENCE:
            groups.merge(a, b)
    first: dict[int, int] = {}
    return np.array([first.setdefault(groups[row], row) for row in range(count)])
