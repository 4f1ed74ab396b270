"""Random numbers that leave torch's global generator alone."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

SAMPLERS = (torch.randperm, torch._standard_gamma, nn.init.uniform_, nn.init.kaiming_uniform_)
LIKE: dict[Callable, Callable] = {torch.rand_like: torch.rand, torch.randn_like: torch.randn}


class OwnRandomness(TorchFunctionMode):
    """Within `with`, a small CAP-WAE on this thread draws from a generator of its own.

    A kernel may answer a widget on a second thread while a cell trains. `torch.random.fork_rng`
    would then change the cell's random numbers, since all threads share the global generator.
    """

    def __init__(self, seed: int) -> None:
        self.own = torch.Generator().manual_seed(seed)

    def __torch_function__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if call in LIKE:
            return LIKE[call](args[0].shape, generator=self.own).to(args[0])
        if call is nn.functional.dropout and kwargs["training"]:
            kept = 1 - kwargs["p"]
            return args[0] * (torch.empty_like(args[0]).bernoulli_(kept, generator=self.own) / kept)
        return call(*args, **(kwargs | {"generator": self.own} if call in SAMPLERS else kwargs))
