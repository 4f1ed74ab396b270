"""Class-activation maps: where in a photograph a grade's evidence lies."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit.methods.base import Method
from capkit.methods.encoders import Encoder


def activation_maps(
    method: Method,
    before: nn.Module,
    images: Tensor,
    task: str,
    grade: int | None,
    against: Tensor | None,
) -> Tensor:
    """Gradient × activation over the feature maps that are pooled, summed over channels.

    For a mean and a linear classifier this is the map of Zhou et al. 2016. The score is the log
    odds of `grade`, or of each image's predicted grade. `before` is a frozen encoder, or nothing.
    The mean activation of the images `against` is subtracted first.
    """
    maps: list[Tensor] = []
    usual: list[Tensor | float] = []

    def through_maps(encoder: Encoder, inputs: tuple[Tensor], _: Tensor) -> Tensor:
        # Detached, so that an early stage gets credit only for what is pooled from it.
        with torch.no_grad():
            own = [stage.requires_grad_() for stage in encoder.feature_maps(*inputs)]
            others = [] if against is None else encoder.feature_maps(against)
        usual.extend([stage.mean(0) for stage in others] or [0.0] * len(own))
        if any(stage.ndim != 4 or len(stage[0, 0]) != len(stage[0, 0, 0]) for stage in own):
            raise ValueError("Class-activation maps need a convolutional encoder.")
        maps.extend(own)
        return encoder.from_maps(own)

    with ExitStack() as hooks, torch.enable_grad():
        for module in (*before.modules(), *method.modules()):
            if isinstance(module, Encoder):
                hooks.enter_context(module.register_forward_hook(through_maps))
        chances = method.probabilities(method(before(images)))[task]
        chosen = chances.argmax(1) if grade is None else torch.full((len(images),), grade)
        asked = functional.one_hot(chosen, chances.shape[1])
        inside, outside = (
            (chances * side).sum(1).clamp_min(1e-30).log() for side in (asked, 1 - asked)
        )
        slopes = torch.autograd.grad((inside - outside).sum(), maps, materialize_grads=True)
    size, heat = images.shape[-1], torch.zeros_like(images[:, 0])
    for stage, mean, slope in zip(maps, usual, slopes, strict=True):
        shares = ((stage.detach() - mean) * slope).sum(1, keepdim=True)
        # Each cell's share is spread over the pixels that it covers.
        heat += (
            functional.interpolate(shares, size, mode="bilinear")[:, 0]
            * shares[0].numel()
            / size**2
        )
    return heat
