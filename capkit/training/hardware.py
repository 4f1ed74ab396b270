"""Which device trains, and in what precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState

from capkit.training.settings import Settings


def choose_device(name: str = "auto") -> torch.device:
    """CUDA, then Apple's MPS, then the CPU, unless one is named."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, there in present.items() if there)
    if not present.get(name):
        raise ValueError(f"device={name!r} is not available on this machine. Use device='auto'.")
    return torch.device(name)


def choose_precision(device: torch.device, name: str = "auto") -> str:
    """Half precision only where the hardware has it: emulated, it is slower than float32."""
    if name == "fp16" and device.type != "cuda":
        raise ValueError("precision='fp16' needs a CUDA device. Use precision='auto'.")
    if name != "auto":
        return name
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability()[0]
        return "bf16" if generation >= 8 else "fp16" if generation == 7 else "fp32"
    return "bf16" if device.type == "cpu" and _processor_gains_by_bfloat16() else "fp32"


def _processor_gains_by_bfloat16() -> bool:
    # Intel's is slower than float32 without AMX, which a virtual machine may hide.
    described = hasattr(torch.cpu, "get_capabilities")  # not in older releases of torch
    name = torch.cpu.get_capabilities().get("cpu_name", "") if described else ""
    lacks_amx = "Intel" in name and not torch.cpu._is_amx_tile_supported()
    return torch.cpu._is_avx512_bf16_supported() and not lacks_amx


def new_accelerator(device: torch.device, precision: str) -> Accelerator:
    # accelerate fixes its choices for the life of a process, but a notebook trains many runs.
    AcceleratorState._reset_state(reset_partial_state=True)
    mixed = "no" if precision == "fp32" else precision
    return Accelerator(cpu=device.type == "cpu", mixed_precision=mixed)


def own_random_numbers(device: torch.device) -> AbstractContextManager[None]:
    """Leave the caller's generators as they were."""
    return torch.random.fork_rng([torch.cuda.current_device()] if device.type == "cuda" else [])


@contextmanager
def within_memory(settings: Settings) -> Iterator[None]:
    """Turn torch's ways of running out of memory into advice."""
    try:
        yield
    except RuntimeError as error:
        if not any(words in str(error) for words in ("out of memory", "can't allocate memory")):
            raise
        raise MemoryError(
            f"The device ran out of memory. Lower batch_size (now {settings.batch_size}) or size "
            f"(now {settings.size}), or take a smaller encoder than {settings.encoder}. "
            "Changed settings need a new run folder."
        ) from error
