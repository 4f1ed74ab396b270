"""Class-activation maps: where in a photograph a grade's evidence lies."""

from contextlib import ExitStack
from threading import get_ident
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from capkit.zoo.encoders import Encoder, is_map


def activation_maps(
    grader: Any,
    pixels: Tensor,
    task: str,
    grade: int | None,
    against: Tensor | None,
) -> Tensor:
    """Gradient × activation over the feature maps that are pooled, summed over channels.

    For a mean and a linear classifier this is the map of Zhou et al. 2016. The score is the log
    odds of `grade`, or of each image's predicted grade. The mean activation of the pixels
    `against` is subtracted first.
    """
    maps: list[Tensor] = []
    thread = get_ident()  # a server's threads may share one run

    def tapped(_: nn.Module, __: object, stages: list[Tensor]) -> list[Tensor]:
        if get_ident() != thread:
            return stages
        if not all(is_map(stage.shape) for stage in stages):
            raise ValueError(
                "Class-activation maps need a convolutional encoder, or pooling='stages'."
            )
        # Detached, so that an early stage gets credit only for what is pooled from it.
        own = [stage.detach().requires_grad_() for stage in stages]
        maps.extend(own)
        return own

    with ExitStack() as hooks, torch.enable_grad():
        for module in grader.modules():
            if isinstance(module, Encoder):
                hooks.enter_context(module.tap.register_forward_hook(tapped))
        if against is not None:
            with torch.no_grad():
                grader.outputs(against)
        usual: list[Tensor | float] = [stage.detach().mean(0) for stage in maps]
        maps.clear()
        probabilities = grader.method.probabilities(grader.outputs(pixels))[task]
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
