"""Hooks that let the kit's models load a `state_dict` that capkit 0.1 saved."""

import re
from typing import Any

import torch
from torch import Tensor

GAMMA = "criterion._extra_state"  # where a `DawLoss` saves its place in the schedule
# The first two are for run folders, which held the loss's tensors beside the network's.
RENAMED = {
    r"(prior\..*|log_variances)": r"criterion.\1",
    r"(prototypes|seen)": r"criterion.maoc.\1",
    r"heads\.(?:log_sigma|width)\.(.*)": r"sigma_head.\1",
    r"heads\.severity\.(.*)": r"severity_head.\1",
}


def cap_wae(model: Any, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    if f"{prefix}heads.{model.task}.0.weight" not in state:
        return
    renamed = {rf"heads\.{re.escape(model.task)}\.(.*)": r"classifier.\1"} | RENAMED
    for key in [key for key in state if key.startswith(prefix)]:
        name, value = key.removeprefix(prefix), state.pop(key)
        for old, new in renamed.items():
            name = re.sub(f"^{old}$", new, name)
        if model.decoder or not name.startswith("decoder."):  # it had one even if it never trained
            state[prefix + name] = value
    state[f"{prefix}input_scale"] = torch.ones(())


def curriculum(model: Any, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """γ was not saved, and had ended its fall. Nor was the order of DETACH's streams."""
    if any(key.startswith(f"{prefix}classifiers.") for key in state):
        if model.loss == "daw":
            state.setdefault(prefix + GAMMA, torch.tensor(model.criterion.epochs))
        if hasattr(model, "order"):
            state.setdefault(f"{prefix}_extra_state", model.get_extra_state())
