"""The asymmetric generalised Gaussian distribution (CAP-WAE §3.2)."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.distributions import Distribution, Gamma, constraints
from torch.distributions.utils import broadcast_all

from capkit.objectives.precision import widen

SMALLEST_SCALE = 1e-6  # keeps the density of a constant coordinate finite
SHAPE_RANGE = (0.3, 10.0)


class AGGD(Distribution):
    """CAP-WAE Eq. 7: p(u) = β / ((αℓ + αr) Γ(1/β)) · exp(−(|u − μ| / α)^β).

    α is `left` (αℓ) below the mode `loc` (μ) and `right` (αr) from it on. `shape` (β) sets the
    tails: 2 is Gaussian, 1 is Laplace. The four parameters broadcast to the batch shape.

    >>> round(float(AGGD(0.0, 1.2, 0.5, 2.0).mean), 2)
    1.2
    """

    arg_constraints = {  # noqa: RUF012
        "loc": constraints.real,
        "shape": constraints.positive,
        "left": constraints.positive,
        "right": constraints.positive,
    }
    support = constraints.real

    def __init__(
        self,
        loc: Tensor | float,
        shape: Tensor | float,
        left: Tensor | float,
        right: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.shape, self.left, self.right = map(
            widen, broadcast_all(loc, shape, left, right)
        )
        super().__init__(self.loc.size(), validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "AGGD":
        return AGGD(self.loc.expand(batch_shape), self.shape, self.left, self.right, False)

    def _energy(self, value: Tensor) -> Tensor:
        offset = value - self.loc
        distance = offset.abs() / torch.where(offset < 0, self.left, self.right)
        # For β < 1 the slope at the mode is infinite.
        return distance.clamp_min(torch.finfo(distance.dtype).tiny) ** self.shape

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of Eq. 7; `value` broadcasts with the batch shape."""
        peak = (self.shape / (self.left + self.right)).log() - torch.lgamma(1 / self.shape)
        return peak - self._energy(widen(value))

    def cdf(self, value: Tensor) -> Tensor:
        """P(U ≤ value). Each side holds mass in proportion to its scale."""
        value = widen(value)
        beyond = torch.special.gammaincc(1 / self.shape, self._energy(value))
        beyond = beyond / (self.left + self.right)
        return torch.where(value < self.loc, self.left * beyond, 1 - self.right * beyond)

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile at probability `value`. It carries no gradient."""
        from scipy.special import gammainccinv

        value, total = widen(value).to(self.loc.device), self.left + self.right
        below = value < self.left / total
        beyond = torch.where(below, value / self.left, (1 - value) / self.right) * total
        energy = gammainccinv(
            1 / self.shape.numpy(force=True), beyond.clamp_max(1).numpy(force=True)
        )
        distance = torch.as_tensor(energy).to(beyond) ** (1 / self.shape)
        return (self.loc + torch.where(below, -self.left, self.right) * distance).detach()

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws of shape `sample_shape + batch_shape`: pick a side, then G^(1/β), G ~ Γ(1/β)."""
        gamma = Gamma(1 / self.shape, torch.ones_like(self.shape), validate_args=False)
        energy = gamma.sample(torch.Size(sample_shape))
        below = torch.rand_like(energy) < self.left / (self.left + self.right)
        return self.loc + torch.where(below, -self.left, self.right) * energy ** (1 / self.shape)

    def moment(self, order: int) -> Tensor:
        """E[(U − μ)^order], the moment about the mode."""
        sides = self.right ** (order + 1) + (-1) ** order * self.left ** (order + 1)
        gammas = torch.lgamma((order + 1) / self.shape) - torch.lgamma(1 / self.shape)
        return sides / (self.left + self.right) * gammas.exp()

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def mean(self) -> Tensor:
        return self.loc + self.moment(1)

    @property
    def variance(self) -> Tensor:
        return self.moment(2) - self.moment(1) ** 2

    @property
    def skewness(self) -> Tensor:
        shift = self.moment(1)
        return (self.moment(3) - 3 * shift * self.moment(2) + 2 * shift**3) / self.variance**1.5

    def entropy(self) -> Tensor:
        return 1 / self.shape - self.log_prob(self.loc)

    @classmethod
    def fit(cls, z: Tensor, shape: float | None = 1.2, method: str = "paper") -> "AGGD":
        """One AGGD for each column of `z`, which is (samples, dimensions).

        "paper" is the estimator printed under Eq. 7: the mean, and the root mean square on each
        side of it. It does not recover an AGGD from its own draws. "mle" is maximum likelihood,
        which does, and with `shape=None` fits β too, between 0.3 and 10.
        """
        z = widen(z).detach()
        if z.ndim == 0 or len(z) < 2 or not z.isfinite().all():
            raise ValueError("AGGD.fit needs at least two samples, all of them finite.")
        if shape is not None and shape <= 0:
            raise ValueError(f"shape must be positive, not {shape}.")
        if method == "mle":
            loc, beta, left, right = (p.to(z) for p in _likeliest(z.cpu().double(), shape))
        elif method != "paper":
            raise ValueError(f"Unknown method {method!r}. Choose 'paper' or 'mle'.")
        elif shape is None:
            raise ValueError("The printed estimator cannot fit the shape: use method='mle'.")
        else:
            loc = z.mean(0)
            beta = torch.full_like(loc, shape)
            left, right = (
                (((z - loc) ** 2 * side).sum(0) / side.sum(0).clamp_min(1)).sqrt()
                for side in (z < loc, z >= loc)
            )
        return cls(loc, beta, left.clamp_min(SMALLEST_SCALE), right.clamp_min(SMALLEST_SCALE))


def _likeliest(z: Tensor, shape: float | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Maximum likelihood. Given μ and β the scales have a closed form, so search only those."""

    def scales(loc: Tensor, beta: Tensor) -> tuple[Tensor, Tensor]:
        offset = z - loc
        powers = (offset.abs().log() * beta).exp()
        a, b = ((powers * side).mean(0) ** (1 / (beta + 1)) for side in (offset < 0, offset >= 0))
        factor = (beta * (a + b)) ** (1 / beta)
        return a * factor, b * factor

    def likelihood(loc: Tensor, beta: Tensor) -> Tensor:
        left, right = scales(loc, beta)
        return (beta / (left + right)).log() - torch.lgamma(1 / beta) - 1 / beta

    ones = torch.ones_like(z[0])
    beta = ones * (shape or 1.5)
    loc = _maximise(lambda m: likelihood(m, beta), z.amin(0), z.amax(0))
    for _ in range(3 if shape is None else 0):
        low, high = (ones * math.log(limit) for limit in SHAPE_RANGE)
        beta = _maximise(lambda b: likelihood(loc, b.exp()), low, high).exp()  # noqa: B023
        loc = _maximise(lambda m: likelihood(m, beta), z.amin(0), z.amax(0))  # noqa: B023
    return loc, beta, *scales(loc, beta)


def _maximise(objective: Callable[[Tensor], Tensor], low: Tensor, high: Tensor) -> Tensor:
    """The best point of each column's interval: a coarse grid, then steps of halving length."""
    step = (high - low) / 16
    best, best_value = low, objective(low)
    for trial in range(16 + 2 * 12):
        if trial < 16:
            point = low + step * (trial + 1)
        else:
            step = -step if trial % 2 else step / 2
            point = (best + step).clamp(low, high)
        value = objective(point)
        best = torch.where(value > best_value, point, best)
        best_value = torch.maximum(value, best_value)
    return best
