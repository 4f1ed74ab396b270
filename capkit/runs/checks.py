"""What each setting may be, and which others it needs in order to have any effect."""

import inspect
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin

import numpy as np

from capkit.utils.messages import unknown_name
from capkit.zoo.ablations import cap_wae
from capkit.zoo.baselines import LabelDistribution
from capkit.zoo.classifiers import Classifier, detach
from capkit.zoo.recipes import Builder, Values

FROZEN_ALWAYS = {"augment": "none", "fixed_stages": 0}  # features are computed once
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
LIMITS: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "size": (32, 2048),
    "epochs": (1, math.inf),
    "batch_size": (2, math.inf),
    "validation_fraction": (0.01, 0.9),
    "margin": (-1, 1),
    "prior_shape": (0.3, 10),
    "spread": (0.01, math.inf),
    **dict.fromkeys(("latent_dim", "decoder_width"), (1, 8192)),
    **dict.fromkeys(("sigma_left", "sigma_right"), (0.01, 100)),
    **dict.fromkeys(("patience_fraction", "warmup_fraction", "gamma_fraction", "gce_q"), (0, 1)),
    **dict.fromkeys(("fixed_stages", "lr", "weight_decay", "clip"), (0, math.inf)),
    **dict.fromkeys(("gamma_start", "gamma_end", "focal_gamma"), (0, math.inf)),
    **dict.fromkeys(("lambda_reg", "lambda_maoc", "compactness_weight"), (0, math.inf)),
    **dict.fromkeys(("hard_weight", "soft_weight", "ranking_weight"), (0, math.inf)),
}


@dataclass(frozen=True)
class Need:
    """These `settings` of a `method`, or of the loop, do nothing unless the others meet a need."""

    method: Builder | None
    settings: tuple[str, ...]
    remedy: str
    is_met: Callable[[Values], bool]


def _needs(method: Builder | None, settings: tuple[str, ...], name: str, *any_of: Any) -> Need:
    remedy = f"{name}={' or '.join(map(repr, any_of))}"
    return Need(method, settings, remedy, lambda values: values[name] in any_of)


_GAMMAS, _SIGMAS = ("gamma_start", "gamma_end", "gamma_fraction"), ("sigma_left", "sigma_right")
_PRIOR = ("prior_fit", "prior_shape")
NEEDS = [
    _needs(None, ("augment", "fixed_stages"), "frozen", False),
    _needs(None, ("patience_fraction",), "schedule", "plateau"),
    Need(
        Classifier,
        ("gamma_fraction",),
        "gamma_start and gamma_end to differ",
        lambda values: values["gamma_start"] != values["gamma_end"],
    ),
    _needs(Classifier, _GAMMAS, "loss", "daw"),
    _needs(Classifier, ("focal_gamma",), "loss", "focal"),
    _needs(Classifier, ("gce_q",), "loss", "gce"),
    _needs(Classifier, _SIGMAS, "loss", "soft"),
    _needs(cap_wae, _SIGMAS, "soft_labels", "fixed", "anchored"),
    _needs(cap_wae, ("kernel",), "divergence", "mmd", "coordinate-mmd"),
    _needs(cap_wae, (*_PRIOR, "warmup_fraction"), "prior", "aggd"),
    Need(
        cap_wae,
        (*_PRIOR, "kernel"),
        "lambda_reg above 0",
        lambda values: values["lambda_reg"] > 0,
    ),
    Need(
        cap_wae,
        ("margin", "compactness_weight"),
        "lambda_maoc above 0",
        lambda values: values["lambda_maoc"] > 0,
    ),
    _needs(LabelDistribution, _SIGMAS, "spreads", "fixed"),
    Need(
        LabelDistribution,
        (*_SIGMAS, "spreads"),
        "a distance, or soft_weight above 0",
        lambda values: values["distance"] != "none" or values["soft_weight"] > 0,
    ),
]


def without_effect(chosen: Values, values: Values, method: Builder | None) -> dict[str, str]:
    """A warning for each chosen setting that the others leave with nothing to do."""
    found, owner = {}, method and _declarer(method)
    owner = Classifier if owner is detach else owner  # they have the same settings
    for need in NEEDS:
        if need.method is owner and not need.is_met(values):
            for name in need.settings:
                if name in chosen and (name, chosen[name]) not in FROZEN_ALWAYS.items():
                    found[name] = f"{name} has no effect here. It needs {need.remedy}."
    return found


def is_ours(owner: Callable[..., Any]) -> bool:
    """Whether capkit declared these settings. Presets and limits do not touch a user's keywords."""
    return _declarer(owner).__module__.startswith("capkit.")


def _declarer(owner: Callable[..., Any]) -> Callable[..., Any]:
    """The class whose `__init__` it has. A function is its own."""
    return next((base for base in getattr(owner, "__mro__", ()) if "__init__" in vars(base)), owner)


def declared(owner: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The arguments of `owner` that have a default, which are its settings."""
    parameters = inspect.signature(owner, eval_str=True).parameters
    return {name: p for name, p in parameters.items() if p.default is not p.empty}


def filled(owner: Callable[..., Any], given: Values) -> dict[str, Any]:
    """Every setting of `owner`, from `given` or its default, checked."""
    limits = LIMITS if is_ours(owner) else {}
    return {
        name: checked(name, given.get(name, parameter.default), parameter.annotation, limits)
        for name, parameter in declared(owner).items()
    }


def checked(name: str, value: Any, kind: Any, limits: Values = LIMITS) -> Any:
    """`value` as a plain `kind`, or an error that names the setting."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(kind, UnionType) and get_args(kind)[1:] == (NoneType,):
        return None if value is None else checked(name, value, get_args(kind)[0], limits)
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise unknown_name(name, value, get_args(kind))
    if kind not in KINDS:
        return value
    accepted: Any = {int: Integral, float: Real, str: str | os.PathLike}.get(kind, kind)
    if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
        raise ValueError(f"{name} must be {KINDS[kind]}, not {value!r}.")
    if name in limits:
        low, high = limits[name]
        if not (math.isfinite(value) and low <= value <= high):
            allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise ValueError(f"{name} must be {allowed}, not {value!r}.")
    return kind(value)
