"""Class-activation maps: where in a photograph a grade's evidence lies."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit.methods.base import Method
from capkit.methods.encoders import Encoder, is_map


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

    def tapped(_: nn.Module, __: object, stages: list[Tensor]) -> list[Tensor]:
        if not all(is_map(stage.shape) for stage in stages):
            raise ValueError(
                "Class-activation maps need a convolutional encoder, or pooling='stages'."
            )
        # Detached, so that an early stage gets credit only for what is pooled from it.
        maps.extend(own := [stage.detach().requires_grad_() for stage in stages])
        return own

    with ExitStack() as hooks, torch.enable_grad():
        for module in (*before.modules(), *method.modules()):
            if isinstance(module, Encoder):
                hooks.enter_context(module.tap.register_forward_hook(tapped))
        if against is not None:
            with torch.no_grad():
                method(before(against))
        usual: list[Tensor | float] = [stage.detach().mean(0) for stage in maps]
        maps.clear()
        chances = method.probabilities(method(before(images)))[task]
        chosen = chances.argmax(1) if grade is None else torch.full((len(images),), grade)
        asked = functional.one_hot(chosen, chances.shape[1])
        inside, outside = (
            (chances * side).sum(1).clamp_min(1e-30).log() for side in (asked, 1 - asked)
        )
        slopes = torch.autograd.grad((inside - outside).sum(), maps, materialize_grads=True)
    size, heat = images.shape[-1], torch.zeros_like(images[:, 0])
    for stage, mean, slope in zip(maps, usual or [0.0] * len(maps), slopes, strict=True):
        shares = ((stage.detach() - mean) * slope).sum(1, keepdim=True)
        # Each cell's share is spread over the pixels that it covers.
        heat += (
            functional.interpolate(shares, size, mode="bilinear")[:, 0]
            * shares[0].numel()
            / size**2
        )
    return heat
