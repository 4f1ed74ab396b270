"""Which device trains, and in what precision."""

import os

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState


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
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bf16" if native else "fp32"


def new_accelerator(device: torch.device, precision: str) -> Accelerator:
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        raise ValueError("capkit trains in one process. Start it without a distributed launcher.")
    # accelerate fixes its choices for the life of a process, but a notebook trains many runs.
    AcceleratorState._reset_state(reset_partial_state=True)
    mixed = "no" if precision == "fp32" else precision
    return Accelerator(cpu=device.type == "cpu", mixed_precision=mixed)
