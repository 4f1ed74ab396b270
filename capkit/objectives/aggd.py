"""The asymmetric generalised Gaussian distribution (CAP-WAE §3.2)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Distribution, Gamma, constraints
from torch.distributions.utils import broadcast_all

from capkit.objectives.aggd_fit import maximum_likelihood
from capkit.objectives.tensors import to_float32

SMALLEST_SCALE = 1e-6  # keeps the density of a constant coordinate finite


class AGGD(Distribution):
    """CAP-WAE's prior (Eq. 7): a hump whose two sides differ in width, as a torch distribution.

    p(u) = β / ((αℓ + αr) Γ(1/β)) · exp(−(|u − μ| / α)^β), where α is αℓ below μ and αr from it on.

    `loc` is μ, the place of the peak. `shape` is β, which sets the tails: 2 is Gaussian, 1 is
    Laplace, and less is heavier still. `left` and `right` are the scales αℓ and αr.

    Examples
    --------
    >>> import capkit
    >>> prior = capkit.AGGD(loc=0.0, shape=1.2, left=0.5, right=2.0)
    >>> round(float(prior.mean), 2)  # the long right side drags the mean away from the peak
    1.2
    >>> prior.sample((1000,)).shape
    torch.Size([1000])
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
            to_float32, broadcast_all(loc, shape, left, right)
        )
        super().__init__(self.loc.size(), validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: object = None) -> "AGGD":
        return AGGD(self.loc.expand(batch_shape), self.shape, self.left, self.right, False)

    def _energy(self, value: Tensor) -> Tensor:
        """The exponent of Eq. 7, (|u − μ| / α)^β."""
        offset = value - self.loc
        distance = offset.abs() / torch.where(offset < 0, self.left, self.right)
        # The clamp keeps the gradient finite at the peak, where for β < 1 it is not.
        return distance.clamp_min(torch.finfo(distance.dtype).tiny) ** self.shape

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of Eq. 7."""
        peak = (self.shape / (self.left + self.right)).log() - torch.lgamma(1 / self.shape)
        return peak - self._energy(to_float32(value))

    def cdf(self, value: Tensor) -> Tensor:
        """P(U ≤ value). Each side holds mass in proportion to its scale."""
        value = to_float32(value)
        beyond = torch.special.gammaincc(1 / self.shape, self._energy(value))
        beyond = beyond / (self.left + self.right)
        return torch.where(value < self.loc, self.left * beyond, 1 - self.right * beyond)

    def icdf(self, value: Tensor) -> Tensor:
        """The quantile at probability `value`. It carries no gradient."""
        from scipy.special import gammainccinv

        value, total = to_float32(value).to(self.loc.device), self.left + self.right
        below = value < self.left / total
        beyond = torch.where(below, value / self.left, (1 - value) / self.right) * total
        energy = gammainccinv(
            1 / self.shape.numpy(force=True), beyond.clamp_max(1).numpy(force=True)
        )
        distance = torch.as_tensor(energy).to(beyond) ** (1 / self.shape)
        return (self.loc + torch.where(below, -self.left, self.right) * distance).detach()

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Pick a side in proportion to its α, and go α · G^(1/β) from μ, with G ~ Gamma(1/β)."""
        shape = self.shape.cpu() if self.shape.is_mps else self.shape  # MPS: no Γ before torch 2.12
        gamma = Gamma(1 / shape, torch.ones_like(shape), validate_args=False)
        energy = gamma.sample(torch.Size(sample_shape)).to(self.shape.device)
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
        """Fit one AGGD to each column of the samples `z`.

        The "paper" `method` is the estimator printed under Eq. 7: μ is the mean, and each α is the
        root mean square distance on its side. It does not recover an AGGD from its own draws.
        "mle" is maximum likelihood, which does, and which fits β too if `shape` is None.
        """
        z = to_float32(z).detach()
        if z.ndim == 0 or len(z) < 2 or not z.isfinite().all():
            raise ValueError("AGGD.fit needs at least two samples, all of them finite.")
        if shape is not None and shape <= 0:
            raise ValueError(f"shape must be positive, not {shape}.")
        if method == "mle":
            loc, beta, left, right = (p.to(z) for p in maximum_likelihood(z.cpu().double(), shape))
        elif method != "paper":
            raise ValueError(f"Unknown method {method!r}. Choose 'paper' or 'mle'.")
        elif shape is None:
            raise ValueError("The printed estimator cannot fit the shape: use method='mle'.")
        else:
            loc = z.mean(0)
            beta = torch.full_like(loc, shape)
            left = _root_mean_square(z - loc, where=z < loc)
            right = _root_mean_square(z - loc, where=z >= loc)
        return cls(loc, beta, left.clamp_min(SMALLEST_SCALE), right.clamp_min(SMALLEST_SCALE))


class Prior(nn.Module):
    """An AGGD for each latent coordinate, held in buffers so that it is saved with the weights.

    It is the standard normal until it is fitted.
    """

    loc: Tensor
    shape: Tensor
    left: Tensor
    right: Tensor
    is_fitted = False

    def __init__(self, latent_dim: int) -> None:
        super().__init__()
        standard_normal = {"loc": 0.0, "shape": 2.0, "left": 2**0.5, "right": 2**0.5}
        for name, value in standard_normal.items():
            self.register_buffer(name, torch.full((latent_dim,), value))

    def fit(self, z: Tensor, shape: float | None, method: str) -> None:
        if z.shape[1:] != self.loc.shape:
            raise ValueError(f"z must have shape (n, {len(self.loc)}), not {tuple(z.shape)}.")
        fitted = AGGD.fit(z, shape, method)
        for name, buffer in self.named_buffers():
            buffer.copy_(getattr(fitted, name))
        self.is_fitted = True

    def _load_from_state_dict(self, *given: Any) -> None:
        super()._load_from_state_dict(*given)
        is_normal = (self.loc == 0) & (self.shape == 2) & (self.left == self.right)
        self.is_fitted = not is_normal.all()

    @property
    def distribution(self) -> AGGD:
        return AGGD(self.loc, self.shape, self.left, self.right, validate_args=False)


def _root_mean_square(values: Tensor, where: Tensor) -> Tensor:
    return ((values**2 * where).sum(0) / where.sum(0).clamp_min(1)).sqrt()
