"""The KL term of a variational autoencoder (CAP-WAE Eq. 4), per image and coordinate."""

import math

from torch import Tensor
from torch.distributions import Distribution

from capkit.objectives.precision import widen


def gaussian_kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(mean, variance) ‖ N(0, 1)) for two (n, d) tensors, averaged over n and d."""
    mean, log_variance = widen(mean), widen(log_variance)
    return (mean**2 + log_variance.exp() - 1 - log_variance).mean() / 2


def sampled_kl(draws: Tensor, log_variance: Tensor, prior: Distribution) -> Tensor:
    """The same KL to any factorised `prior`, estimated from one posterior draw (n, d) an image."""
    entropy = (widen(log_variance) + math.log(2 * math.pi * math.e)) / 2
    return -(entropy + prior.log_prob(widen(draws))).mean()
