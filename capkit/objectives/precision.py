"""Losses and distances are computed in float32 or better, whatever the network runs in."""

import torch
from torch import Tensor


def widen(values: Tensor | float) -> Tensor:
    """`values` as float32, or as float64 if they already are."""
    values = torch.as_tensor(values)
    return values.to(torch.promote_types(values.dtype, torch.float32))
