"""Class-activation maps: where in a photograph a grade's evidence lies."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit.zoo.encoders import is_map, tapped


def activation_maps(
    grader: nn.Module, pixels: Tensor, grade: int | None, against: Tensor | None
) -> Tensor:
    """Gradient × activation over the feature maps that are pooled, summed over channels.

    For a mean and a linear classifier this is the map of Zhou et al. 2016. The score is the log
    odds of `grade`, or of each image's predicted grade. The mean activation of the pixels
    `against` is subtracted first.
    """
    with torch.no_grad(), tapped(grader) as healthy:
        if against is not None:
            grader(against)
    usual: list[Tensor | float] = [stage.mean(0) for stages in healthy for stage in stages]
    # Detached, so that an early stage gets credit only for what is pooled from it.
    with torch.enable_grad(), tapped(grader, detached=True) as calls:
        probabilities = grader(pixels)
        maps = [stage for stages in calls for stage in stages]
        if not maps or not all(is_map(stage.shape) for stage in maps):
            raise ValueError("Activation maps need a convolutional encoder, or pooling='stages'.")
        chosen = probabilities.argmax(1) if grade is None else torch.full((len(pixels),), grade)
        asked = functional.one_hot(chosen, probabilities.shape[1])
        inside = (probabilities * asked).sum(1).clamp_min(1e-30).log()
        outside = (probabilities * (1 - asked)).sum(1).clamp_min(1e-30).log()
        gradients = torch.autograd.grad((inside - outside).sum(), maps, materialize_grads=True)
    size, heat = pixels.shape[1], torch.zeros(pixels.shape[:3])
    for stage, mean, gradient in zip(maps, usual or [0.0] * len(maps), gradients, strict=True):
        shares = ((stage.detach() - mean) * gradient).sum(1, keepdim=True)
        # Each cell's share is spread over the pixels that it covers.
        heat += (
            functional.interpolate(shares, size, mode="bilinear")[:, 0]
            * shares[0].numel()
            / size**2
        )
    return heat.detach()  # on torch 2.6, the zeros for an unused stage ask for a gradient
