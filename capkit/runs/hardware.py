"""Where a run trains: on which device, in what precision, and over how many processes."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from capkit.runs.devices import choose_device
from capkit.runs.settings import Settings
from capkit.utils.messages import memory_advice

HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}
# Turing cards without the tensor cores that make float16 pay. The T4 has them.
NO_TENSOR_CORES = re.compile(r"GTX 16|MX ?[45]\d0|\bT\d{3,4}\b")
# What accelerate, torchrun and the MPI launchers call the number of processes.
WORLD_SIZES = ("WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


def choose_precision(device: torch.device, name: str = "auto") -> str:
    """Half precision only where the hardware has it: emulated, it is slower than float32."""
    if name == "fp16" and device.type != "cuda":
        raise ValueError("precision='fp16' needs a CUDA device. Use precision='auto'.")
    if name != "auto":
        return name
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability()[0]
        if generation >= 8:
            return "bf16"
        if generation == 7 and not NO_TENSOR_CORES.search(torch.cuda.get_device_name()):
            return "fp16"
    return "bf16" if device.type == "cpu" and _processor_gains_by_bfloat16() else "fp32"


def _processor_gains_by_bfloat16() -> bool:
    has: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()  # old torch does not say
    # Intel's is slower than float32 without AMX, which a virtual machine may hide.
    lacks_amx = "Intel" in has.get("cpu_name", "") and not has.get("amx_tile")
    return bool(has.get("avx512_bf16")) and not lacks_amx


def launched() -> bool:
    """Whether this is one of several processes that a launcher started."""
    return any(int(os.environ.get(name, "1")) > 1 for name in WORLD_SIZES)


class Hardware:
    """One process on one device. Its methods that concern other processes have nothing to do."""

    processes, rank = 1, 0

    def __init__(self, settings: Settings) -> None:
        self.settings, self.device = settings, choose_device(settings.device)
        self.precision = choose_precision(self.device, settings.precision)

    def describe(self) -> dict[str, object]:
        return {
            "device": self.device.type,
            "precision": self.precision,
            "processes": self.processes,
        }

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Leave the caller's random numbers as they were, and advise when memory runs out."""
        gpus = [torch.cuda.current_device()] if self.device.type == "cuda" else []
        now = self.settings
        advice = (
            f"Lower batch_size (now {now.batch_size}) or size (now {now.size}), or take a smaller "
            f"encoder than {now.encoder}. Changed settings need a new run folder."
        )
        with memory_advice(advice), torch.random.fork_rng(gpus):
            yield

    def wrap(self, network: nn.Module) -> nn.Module:
        return network

    def share(self, rows: Tensor) -> Tensor:
        return rows

    def join(self, mine: Tensor, count: int) -> Tensor:
        return mine

    def agree_on_buffers(self, network: nn.Module) -> None:
        pass

    def wait(self) -> None:
        pass


class SeveralProcesses(Hardware):
    """Each process runs the network on a share of the batch, and all see the whole loss.

    So MMD, prototypes and any other term that needs the whole batch work unchanged, and a method
    need not know how many processes there are.
    """

    def __init__(self, settings: Settings) -> None:
        from accelerate import Accelerator

        super().__init__(settings)
        # Precision stays with `autocast`, since accelerate fixes it for the life of a process.
        self.accelerator = Accelerator(cpu=self.device.type == "cpu", mixed_precision="no")
        self.device = self.accelerator.device
        self.processes, self.rank = self.accelerator.num_processes, self.accelerator.process_index

    def wrap(self, network: nn.Module) -> nn.Module:
        """So that gradients are averaged over the processes."""
        return self.accelerator.prepare(network)

    def share(self, rows: Tensor) -> Tensor:
        """This process's rows. Shares are padded to one size, and to the two of batch norm."""
        size = max(2, math.ceil(len(rows) / self.processes))
        return rows[(torch.arange(size) + size * self.rank) % len(rows)]

    def join(self, mine: Tensor, count: int) -> Tensor:
        """Every process's share in order, cut to `count` rows, so that no padding is counted."""
        parts = list(self.accelerator.gather(mine.detach().contiguous()).split(len(mine)))
        if mine.requires_grad:
            # The shares' gradients should add up, but they will be averaged.
            parts[self.rank] = mine.detach() + self.processes * (mine - mine.detach())
        return torch.cat(parts)[:count]

    def agree_on_buffers(self, network: nn.Module) -> None:
        """Give all the first process's batch statistics, which are the ones that get saved."""
        from accelerate.utils import broadcast

        broadcast(list(network.buffers()))

    def wait(self) -> None:
        self.accelerator.wait_for_everyone()


def find_hardware(settings: Settings) -> Hardware:
    return SeveralProcesses(settings) if launched() else Hardware(settings)
