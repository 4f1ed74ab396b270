"""Which photographs are one photograph, saved again."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from capkit.data.groups import joined_groups
from capkit.data.photographs import Pixels

# Two limits, in levels of 255. A photograph that was saved again has nearly the same thumbnail. One
# that was also reduced or much compressed still has a nearby signature: we measured up to 1.05 for
# such copies, and at least 4.3 between different photographs of IDRiD.
LARGEST_DIFFERENCE, LARGEST_DISTANCE = 0.4, 1.25
NEIGHBOURS = 6  # comparing only the nearest keeps the work linear when many pictures look alike
# Runs store signatures, so these directions must never change. NumPy keeps RandomState's stream.
DIRECTIONS = np.random.RandomState(0).choice([-1.0, 1.0], (768, 64)) / np.sqrt(768 * 64)


def signature(thumbnail: np.ndarray) -> NDArray[np.float64]:
    """64 numbers that show no picture, but by which a copy is known.

    Averaging to 16 × 16 removes the noise of compression. The distance between two signatures
    then estimates the root mean square difference between those averages.
    """
    return thumbnail.reshape(16, 4, 16, 4, 3).mean((1, 3)).ravel() @ DIRECTIONS


def reach_among(signatures: Sequence[np.ndarray] | np.ndarray) -> float:
    """How far a copy may lie. It is less among pictures that differ only in fine detail."""
    spread = np.sqrt(np.var(signatures, axis=0).sum()) if len(signatures) else 0
    return float(np.clip(spread / 4, LARGEST_DISTANCE / 2, LARGEST_DISTANCE))


def are_among(known: np.ndarray, new: np.ndarray, within: float | None = None) -> np.ndarray:
    """For each of the `new` signatures, whether it is a copy of a `known` one."""
    within = within or reach_among(known)
    return np.isfinite(KDTree(known).query(new, distance_upper_bound=within)[0])


def sketch(thumbnail: Pixels) -> NDArray[np.float64]:
    """16 block means, which cannot differ between two thumbnails more than their pixels do."""
    return thumbnail.reshape(4, len(thumbnail) // 4, 4, -1).mean((1, 3)).ravel()


def duplicate_groups(
    sketches: list[NDArray[np.float64] | None], thumbnail: Callable[[int], Pixels]
) -> NDArray[np.int64]:
    """For each photograph, the first row that has its thumbnail. One without a sketch is alone."""

    def alike(a: int, b: int) -> bool:
        difference = thumbnail(a).astype(np.int16) - thumbnail(b)
        return bool(np.abs(difference).mean() <= LARGEST_DIFFERENCE)

    # Exact copies first, lest a crowd of them take up all of one another's neighbours.
    first: dict[bytes, int] = {}
    exact, points = list(range(len(sketches))), {}
    for row, point in enumerate(sketches):
        if point is not None:
            same = first.setdefault(point.tobytes(), row)
            if same != row and alike(same, row):
                exact[row] = same
            else:
                points[row] = point
    near = near_pairs(points, 16 * LARGEST_DIFFERENCE, norm=1)
    return joined_groups(exact, pairs=[(a, b) for a, b in near if alike(a, b)])


def near_pairs(points: dict[int, np.ndarray], reach: float, norm: int = 2) -> list[tuple[int, int]]:
    """The pairs of rows whose points are within `reach`, among each one's nearest few."""
    rows, near = list(points), set()
    if rows:
        tree = KDTree(list(points.values()))
        _, nearest = tree.query(tree.data, NEIGHBOURS + 1, p=norm, distance_upper_bound=reach)
        for row, others in zip(rows, nearest, strict=True):
            near |= {(min(row, rows[at]), max(row, rows[at])) for at in others if at < len(rows)}
    return sorted((a, b) for a, b in near if a != b)
