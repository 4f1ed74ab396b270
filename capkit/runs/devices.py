"""Which device to use, and why an accelerator that is there may be left alone."""

import os
import re
import shutil
import subprocess
import warnings
from functools import cache

import torch

from capkit.utils.messages import unknown_name

DEVICES = ("auto", "cpu", "cuda", "mps")
VARIABLE = "CAPKIT_DEVICE"
SOUND_MPS = (2, 14)  # until then, batch normalisation could give wrong gradients and no error
BUILDS = "https://pytorch.org/get-started/locally/"
# CUDA 13 dropped the cards before Turing, and torch 2.14 is the last release for CUDA 12.
FOR_OLD_CARDS = (
    'pip install --force-reinstall "torch<2.15" torchvision '
    "--index-url https://download.pytorch.org/whl/cu126"
)


def choose_device(name: str = "auto") -> torch.device:
    """The device on which capkit trains and predicts, for your own tensors too.

    `name` is "cpu", "cuda", "mps" or "auto". "auto" is what the environment variable CAPKIT_DEVICE
    names, and without that CUDA, then Apple's MPS, then the CPU. An accelerator that this torch
    cannot drive, or drives wrongly, is passed over with a warning that gives the remedy.
    """
    source = "device"
    if name == "auto":
        source, name = VARIABLE, _from_environment()
    if name not in DEVICES:
        raise unknown_name(source, name, DEVICES)
    if name == "auto":
        return torch.device(_best())
    fault = _cuda_fault() if name == "cuda" else _mps_fault() if name == "mps" else ""
    if fault or not getattr(torch, name).is_available():
        remedy = fault or f"Use {source}='auto'."
        raise ValueError(f"{source}={name!r} is not available on this machine. {remedy}")
    return torch.device(name)


def prediction_device(trained_with: str) -> torch.device:
    """A run that was told to keep to the CPU predicts there too, unless CAPKIT_DEVICE is set."""
    stays = trained_with == "cpu" and _from_environment() == "auto"
    return choose_device("cpu" if stays else "auto")


def device_name(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def _from_environment() -> str:
    return os.environ.get(VARIABLE, "").strip().lower() or "auto"


def _best() -> str:
    fault = _cuda_fault()
    if torch.cuda.is_available() and not fault:
        return "cuda"
    if torch.mps.is_available():
        fault = _mps_fault()
        if not fault:
            return "mps"
    if fault:
        _warn_once(f"Using the CPU ({VARIABLE}=cpu does so without this warning). {fault}")
    return "cpu"


def _mps_fault() -> str:
    release = tuple(int(number) for number in re.findall(r"\d+", torch.__version__)[:2])
    if release >= SOUND_MPS:
        return ""
    return (
        f"On Apple's GPU, torch {torch.__version__} lacks some operations and gets others wrong "
        "without an error. The remedy: pip install --upgrade torch torchvision"
    )


def _cuda_fault() -> str:
    """Why an NVIDIA card that is here cannot be used. Empty if it can, or if there is none."""
    ours = f"torch {torch.__version__}"
    if torch.cuda.is_available():
        if _has_kernels(capability := torch.cuda.get_device_capability()):
            return ""
        remedy = f"install a newer torch, from {BUILDS}" if capability >= (7, 5) else FOR_OLD_CARDS
        return (
            f"{ours} has no kernels for the {torch.cuda.get_device_name()}, of compute capability "
            f"{capability[0]}.{capability[1]}. The remedy: {remedy}"
        )
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not _has_nvidia_card():
        return ""
    if torch.version.cuda is None:
        return (
            f"There is an NVIDIA card, but {ours} was built without CUDA. The remedy: "
            f"pip uninstall torch torchvision, then install a CUDA build from {BUILDS}"
        )
    return (
        f"There is an NVIDIA card, but {ours} cannot reach it. Its driver may be too old for CUDA "
        f"{torch.version.cuda}. The remedy: update the driver, or {FOR_OLD_CARDS}"
    )


def _has_kernels(capability: tuple[int, int]) -> bool:
    """Compiled code ("sm") runs on later cards of its generation, and PTX on any later card."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(  # AMD's builds have other names
        (int(major), int(minor)) <= capability
        and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in built
    )


@cache
def _has_nvidia_card() -> bool:
    """The driver's own tool knows, whatever torch is installed."""
    tool = shutil.which("nvidia-smi")
    try:
        listed = tool and subprocess.run([tool, "-L"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False
    return bool(listed and listed.startswith(b"GPU "))


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=3)
