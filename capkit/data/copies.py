"""Recognise one photograph saved twice, even when the files' bytes differ."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from capkit.data.photographs import Pixels

# Mean difference of two 64 px thumbnails, of 255. A JPEG saved again stays well under it, and a
# second photograph of the same eye well over.
LARGEST_DIFFERENCE = 0.4
NEIGHBOURS = 6  # comparing only the nearest keeps the work linear when many pictures look alike


def sketch(thumbnail: Pixels) -> NDArray[np.float64]:
    """16 block means, which cannot differ between two thumbnails more than their pixels do."""
    return thumbnail.reshape(4, len(thumbnail) // 4, 4, -1).mean((1, 3)).ravel()


def copy_groups(
    sketches: Sequence[NDArray[np.float64] | None], thumbnail: Callable[[int], Pixels]
) -> NDArray[np.int64]:
    """For each photograph, the row of the first copy of it. One without a sketch is alone."""
    groups = DisjointSet(range(len(sketches)))

    def compare(a: int, b: int) -> bool:
        if not groups.connected(a, b):
            difference = np.abs(thumbnail(a).astype(np.int16) - thumbnail(b)).mean()
            return bool(difference <= LARGEST_DIFFERENCE and groups.merge(a, b))
        return True

    # Exact copies first, lest a crowd of them take up all of one another's neighbours.
    alike: dict[bytes, int] = {}
    rows, points = [], []
    for row, point in enumerate(sketches):
        if point is not None:
            same = alike.setdefault(point.tobytes(), row)
            if same == row or not compare(same, row):
                rows.append(row)
                points.append(point)
    if rows:
        reach = 16 * LARGEST_DIFFERENCE + 1e-9
        _, nearest = KDTree(points).query(points, NEIGHBOURS + 1, p=1, distance_upper_bound=reach)
        for at, rank in np.argwhere(nearest < len(rows)):
            compare(rows[at], rows[nearest[at, rank]])
    first: dict[int, int] = {}
    return np.array([first.setdefault(groups[row], row) for row in range(len(sketches))])
