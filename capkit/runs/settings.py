"""The settings of a run: what each may be, and which others it needs in order to have any effect.

A setting is declared once, as a field of `Settings` or as a keyword of its method.
"""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

import numpy as np

from capkit.schedule import Hyperparameters
from capkit.utils.messages import check_number, unknown_name
from capkit.zoo.recipes import Values


@dataclass(frozen=True, kw_only=True)
class Settings(Hyperparameters):
    """The settings of the loop, which every method shares. `capkit.train` explains each."""

    task: str = "dr"
    encoder: str = "resnet18.a1_in1k"
    weights: str = "pretrained"
    fixed_stages: int = 0
    pooling: Literal["last", "stages", "mean-max", "lesions"] = "last"
    frozen: bool = False
    size: int = 224
    augment: Literal["light", "strong", "none"] = "strong"
    epochs: int = 7
    batch_size: int = 16
    lr: float = 1e-3
    weight_decay: float = 1e-2
    schedule: Literal["one-cycle", "plateau", "constant"] = "one-cycle"
    validation_fraction: float = 0.15
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    start_from: str = ""

    @property
    def weights_file(self) -> str:
        """The path of the encoder's weights, if they come from a file."""
        return "" if self.weights in ("pretrained", "random") else os.path.expanduser(self.weights)

    def tasks(self, graded: tuple[str, ...] = ("dr", "dme")) -> tuple[str, ...]:
        """The tasks that `task` names, on data that has these `graded`."""
        return {"both": ("dr", "dme"), "all": graded}.get(self.task, (self.task,))


# Any other number of capkit's is from 0 upwards.
LIMITS = {
    "seed": (0, 2**32 - 1),
    "size": (32, 2048),
    "epochs": (1, inf),
    "batch_size": (2, inf),
    "validation_fraction": (0.01, 0.9),
    "margin": (-1, 1),
    "prior_shape": (0.3, 10),
    "spread": (0.01, inf),
    **dict.fromkeys(("latent_dim", "decoder_width"), (1, 8192)),
    **dict.fromkeys(("sigma_left", "sigma_right"), (0.01, 100)),
    **dict.fromkeys(("patience_fraction", "warmup_fraction", "gamma_fraction", "gce_q"), (0, 1)),
}
# Some settings, another on which they depend, and the values that it needs: with none, above 0.
NEEDS: list[tuple[str, str, tuple[object, ...]]] = [
    ("augment fixed_stages", "frozen", (False,)),
    ("patience_fraction", "schedule", ("plateau",)),
    ("gamma_start gamma_end gamma_fraction", "loss", ("daw",)),
    ("focal_gamma", "loss", ("focal",)),
    ("gce_q", "loss", ("gce",)),
    ("sigma_left sigma_right", "loss", ("soft",)),
    ("sigma_left sigma_right", "soft_labels", ("fixed", "anchored")),
    ("sigma_left sigma_right", "spreads", ("fixed",)),
    ("kernel", "divergence", ("mmd", "coordinate-mmd")),
    ("prior_fit prior_shape warmup_fraction", "prior", ("aggd",)),
    ("prior_fit prior_shape kernel", "lambda_reg", ()),
    ("margin compactness_weight", "lambda_maoc", ()),
]


def idle(values: Values) -> dict[str, str]:
    """The settings that the others leave with nothing to do, each with what it needs."""
    found: dict[str, str] = {}
    for names, other, needed in NEEDS:
        if other in values and not (values[other] in needed if needed else values[other] > 0):
            need = f"{other}={' or '.join(map(repr, needed))}" if needed else f"{other} above 0"
            found |= dict.fromkeys(names.split(), need)
    return found


def declared(owner: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The arguments of `owner` that have a default, which are its settings."""
    parameters = inspect.signature(owner, eval_str=True).parameters
    return {name: p for name, p in parameters.items() if p.default is not p.empty}


def filled(owner: Callable[..., Any], given: Values, limited: bool = True) -> dict[str, Any]:
    """Every setting of `owner`, from `given` or its default. A user's own are not `limited`."""
    return {
        name: checked(name, given.get(name, parameter.default), parameter.annotation, limited)
        for name, parameter in declared(owner).items()
    }


def checked(name: str, value: Any, kind: Any, limited: bool = True) -> Any:
    """`value` as a plain `kind`, or an error that names the setting."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(kind, UnionType) and get_args(kind)[1:] == (NoneType,):
        return None if value is None else checked(name, value, get_args(kind)[0], limited)
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise unknown_name(name, value, get_args(kind))
    if kind in (int, float) and (limited or value not in (inf, -inf)):
        low, high = LIMITS.get(name, (0, inf)) if limited else (-inf, inf)
        check_number(name, value, low, high, whole=kind is int)
    elif kind is bool and not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, not {value!r}.")
    elif kind is str and not isinstance(value, str | os.PathLike):
        raise ValueError(f"{name} must be text, not {value!r}.")
    return kind(value) if kind in (int, float, str) else value
