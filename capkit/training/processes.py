"""One batch over several processes. Each runs the network on a share, and all see the whole loss.

So MMD, prototypes and any other term that needs the whole batch work unchanged, and a method need
not know how many processes there are. With one process, each function does nothing.
"""

import math

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast
from torch import Tensor, nn


def share(rows: Tensor, accelerator: Accelerator) -> Tensor:
    """This process's rows. Shares are padded to one size, and to the two that batch norm needs."""
    if accelerator.num_processes == 1:
        return rows
    size = max(2, math.ceil(len(rows) / accelerator.num_processes))
    return rows[(torch.arange(size) + size * accelerator.process_index) % len(rows)]


def joined(mine: Tensor, count: int, accelerator: Accelerator) -> Tensor:
    """Every process's share in order, cut to `count` rows, so that no padding is counted."""
    if accelerator.num_processes == 1:
        return mine
    parts = list(accelerator.gather(mine.detach().contiguous()).split(len(mine)))
    if mine.requires_grad:
        # The shares' gradients should add up, but they will be averaged.
        scaled = mine.detach() + accelerator.num_processes * (mine - mine.detach())
        parts[accelerator.process_index] = scaled
    return torch.cat(parts)[:count]


def agree_on_buffers(module: nn.Module, accelerator: Accelerator) -> None:
    """Give all the first process's batch statistics, which are the ones that get saved."""
    if accelerator.num_processes > 1:
        broadcast(list(module.buffers()))
