"""Maximum likelihood for the AGGD, which is capkit's repair of the paper's estimator."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

SHAPE_RANGE = (0.3, 10.0)


def maximum_likelihood(z: Tensor, shape: float | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """μ, β, αℓ and αr for each column of `z`. β is `shape`, unless that is None.

    Given μ and β, the best scales have a closed form, so only those two are searched for.
    """

    def scales(loc: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
        # αℓ = a · (β(a + b))^(1/β), where a^(β + 1) is the mean of |z − μ|^β · [z < μ].
        offset = z - loc
        powers = (offset.abs().log() * beta).exp()
        a, b = ((powers * side).mean(0) ** (1 / (beta + 1)) for side in (offset < 0, offset >= 0))
        factor = (beta * (a + b)) ** (1 / beta)
        return a * factor, b * factor

    def log_likelihood(loc: Tensor, beta: Tensor) -> Tensor:
        left, right = scales(loc, beta)  # at these scales, Eq. 7's exponent averages 1/β
        return (beta / (left + right)).log() - torch.lgamma(1 / beta) - 1 / beta

    def best_loc(beta: Tensor) -> Tensor:
        return _maximise(lambda loc: log_likelihood(loc, beta), z.amin(0), z.amax(0))

    def best_shape(loc: Tensor) -> Tensor:
        low, high = (torch.full_like(loc, math.log(limit)) for limit in SHAPE_RANGE)
        return _maximise(lambda log_beta: log_likelihood(loc, log_beta.exp()), low, high).exp()

    beta = torch.full_like(z[0], shape or 1.5)
    loc = best_loc(beta)
    if shape is None:
        for _ in range(3):  # improve each in turn
            beta = best_shape(loc)
            loc = best_loc(beta)
    return loc, beta, *scales(loc, beta)


def _maximise(objective: Callable[[Tensor], Tensor], low: Tensor, high: Tensor) -> Tensor:
    """The best point from `low` to `high`, for each column: a coarse grid, then halving steps."""

    def best_of(points: list[Tensor]) -> Tensor:
        values = torch.stack([objective(point) for point in points])
        return torch.stack(points).gather(0, values.argmax(0, keepdim=True))[0]

    step = (high - low) / 16
    best = best_of([low + step * number for number in range(17)])
    for _ in range(12):
        step = step / 2
        best = best_of([best, (best + step).minimum(high), (best - step).maximum(low)])
    return best
