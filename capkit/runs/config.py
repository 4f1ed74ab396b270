"""One run's configuration: made once from a recipe, a preset and the user's settings."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from inspect import signature
from typing import Any, Literal

from capkit.cap_wae import CapWae
from capkit.curriculum import Curriculum
from capkit.data.dataset import Dataset
from capkit.detach import Detach
from capkit.method import Method, Setup
from capkit.runs.checks import FROZEN_ALWAYS, checked, declared, filled, is_ours, without_effect
from capkit.schedule import Hyperparameters
from capkit.utils import exact_json
from capkit.utils.messages import unknown_name
from capkit.zoo import lesion_probe as lesions
from capkit.zoo.ablations import cap_wae
from capkit.zoo.baselines import WithLesions
from capkit.zoo.classifiers import detach
from capkit.zoo.encoders import TINY, check_encoder
from capkit.zoo.recipes import (
    ADAPTING,
    FROZEN,
    PRESETS,
    RECIPES,
    Builder,
    Recipe,
    Values,
)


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
    def weights_file(self) -> str | None:
        """The path of the encoder's weights, if they come from a file."""
        return (
            None if self.weights in ("pretrained", "random") else os.path.expanduser(self.weights)
        )

    def tasks(self, graded: tuple[str, ...] = ("dr", "dme")) -> tuple[str, ...]:
        """The tasks that `task` names, on data that has these `graded`."""
        return {"both": ("dr", "dme"), "all": graded}.get(self.task, (self.task,))


@dataclass(frozen=True, kw_only=True)
class Config:
    """All that was chosen for a run. A method's settings stay apart from the loop's."""

    recipe: str
    method: Builder | None  # None in a stored run of a class that is not at hand
    preset: str
    seed: int
    settings: Settings
    method_settings: Values
    warnings: Mapping[str, str] = field(default_factory=dict, repr=False)  # by setting

    @property
    def is_built_in(self) -> bool:
        return self.method is not None and self.method.__module__.startswith("capkit.")

    def build(self, setup: Setup) -> Method:
        if self.method is None:
            name = self.recipe
            raise ValueError(f"{name} is not built in: pass it, as in open_run(…, method={name}).")
        method = self.method(setup, **filled(self.method, self.method_settings))
        method.setup = replace(method.setup, epochs=setup.epochs)  # the kit's models ask for none
        return method

    def tasks(self, data: Dataset) -> tuple[str, ...]:
        """The tasks to learn, all of which `data` must have."""
        tasks = self.settings.tasks(data.tasks)
        for task in tasks:
            if task in data.tasks:
                continue
            if task not in ("dr", "dme"):
                raise unknown_name("task", task, [*data.tasks, "both", "all"])
            raise ValueError(
                f"{self.recipe} with task={self.settings.task!r} needs {task.upper()} grades, and "
                f"{data.name} has none. Train a one-task recipe such as 'daw' or 'cap-wae' with "
                f"task={data.tasks[0]!r}."
            )
        return tasks

    def warnings_on(self, data: Dataset, chosen: Values) -> dict[str, str]:
        """`warnings`, and one more if the data leave a `chosen` setting with nothing to do."""
        name, found = "validation_fraction", dict(self.warnings)
        if name in chosen and (data.table["split"] == "validation").any():
            found[name] = f"{name} has no effect here. It needs data without a validation split."
        return found

    def to_json(self) -> dict[str, Any]:
        """The settings are stored as one table, but for a method's that share a name with ours."""
        ours = asdict(self.settings)
        apart = {name: value for name, value in self.method_settings.items() if name in ours}
        stored = {"recipe": self.recipe, "preset": self.preset, "seed": self.seed}
        stored["settings"] = ours | dict(self.method_settings) | ours
        exact = {}
        for name, value in self.method_settings.items():
            try:
                if json.dumps(value) != exact_json.dumps(value):
                    exact[name] = value
            except TypeError:
                raise ValueError(
                    f"{name}={value!r} cannot be stored with the run. Give numbers, text, or "
                    "lists, tuples and dicts of those, and build the rest in your __init__."
                ) from None
        stored |= {"exact_settings": exact_json.dumps(exact)} if exact else {}
        return stored | ({"method_settings": apart} if apart else {})

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], method: Builder | None) -> "Config":
        if method is None and stored["recipe"] in RECIPES and "code" not in stored:
            method = RECIPES[stored["recipe"]].method
        values = filled(Settings, stored["settings"])
        if len(stored["input_shape"]) == 3:  # the first release let a method's `size` replace this
            values["size"] = stored["input_shape"][-1]
        exact = exact_json.loads(stored.get("exact_settings", "{}"))
        return cls(
            recipe=stored["recipe"],
            method=method,
            preset=stored["preset"],
            seed=stored["seed"],
            settings=Settings(**values),
            method_settings=stored["settings"] | stored.get("method_settings", {}) | exact,
        )


def configure(
    recipe: str | type[Method], preset: str = "laptop", seed: int = 0, /, **chosen: Any
) -> Config:
    """Check every choice. The user's win over the recipe's, and those over the preset's."""
    name, found = _find_recipe(recipe)
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    theirs = declared(found.method)
    for setting in chosen:
        if setting not in theirs and setting not in declared(Settings):
            raise unknown_name("setting", setting, [*declared(Settings), *theirs])
    for_method = {key: value for key, value in chosen.items() if key in theirs}
    for_loop = {key: value for key, value in chosen.items() if key not in theirs}

    if "start_from" in for_loop:  # a Run, its folder, or None
        first = for_loop["start_from"]
        for_loop["start_from"] = getattr(first, "folder", first) or ""
    defaults = _defaults(found, preset, for_loop)
    if is_ours(found.method) and (defaults | for_method).get("loss") == "daw":
        defaults["keep"] = "last"  # an earlier epoch would be one from the middle of the curriculum
    values = filled(Settings, {**defaults, **for_loop})
    if values["frozen"]:
        if found.needs_maps:
            kind = found.method.__name__
            raise ValueError(f"{kind} attends to feature maps: it cannot be frozen.")
        values |= FROZEN_ALWAYS
    check_encoder(values["encoder"])
    if values["pooling"] == "lesions" or found.method is WithLesions:
        _check_lesions(values)
    own = filled(found.method, defaults | for_method if is_ours(found.method) else for_method)

    warnings = without_effect(for_loop, values, None)
    warnings |= without_effect(for_method, own, found.method)
    if isinstance(recipe, type):
        warnings |= _not_inherited(recipe, preset, for_loop, values)
    for key in for_method.keys() & values.keys():
        warnings[key] = (
            f"{key} is a keyword of {name}, so it went there, and capkit's own {key} stays "
            f"{values[key]!r}. Rename your keyword to set both."
        )
    return Config(
        recipe=name,
        method=found.method,
        preset=preset,
        seed=checked("seed", seed, int),
        settings=Settings(**values),
        method_settings=own,
        warnings=warnings,
    )


def _not_inherited(method: type, preset: str, chosen: Values, values: Values) -> dict[str, str]:
    """A warning, if the recipes of its parent class agree on settings that this run lacks."""
    builders: dict[type, Builder] = {CapWae: cap_wae, Detach: detach}
    for parent in method.__mro__:
        like = [one for one in RECIPES.values() if one.method is builders.get(parent, parent)]
        if like:
            first, *rest = (_defaults(one, preset, chosen).items() for one in like)
            shared = dict(pair for pair in first if all(pair in others for others in rest))
            lost = [n for n in shared if n not in chosen and values.get(n, shared[n]) != shared[n]]
            given = ", ".join(f"{name}={shared[name]!r}" for name in lost)
            message = f"{parent.__name__}'s recipes set {given}. A subclass must be given that."
            return {"recipe": message} if lost else {}
    return {}


def _check_lesions(values: Values) -> None:
    needed: dict[str, Any] = {"pooling": "lesions", "frozen": True}
    if values["encoder"] not in TINY:
        needed |= {"encoder": lesions.ENCODER, "size": lesions.SIZE}
    if unmet := [f"{name}={value!r}" for name, value in needed.items() if values[name] != value]:
        raise ValueError(
            f"The lesion probe reads the patches of one frozen encoder, so it needs "
            f"{' and '.join(unmet)}. The recipe 'recommended' has no such limit."
        )


def _find_recipe(recipe: str | type[Method]) -> tuple[str, Recipe]:
    if isinstance(recipe, type) and issubclass(recipe, Method):
        is_the_kits = issubclass(recipe, CapWae | Curriculum)
        if is_the_kits and "input_shape" in signature(recipe).parameters:
            raise ValueError(
                f"{recipe.__name__} takes an encoder of yours, and `capkit.fit` trains it. "
                "Here, name a recipe such as 'cap-wae' or 'detach-daw'."
            )
        return recipe.__name__, Recipe(recipe)
    if not isinstance(recipe, str) or recipe not in RECIPES:
        raise unknown_name("recipe", recipe, RECIPES)
    return recipe, RECIPES[recipe]


def _defaults(recipe: Recipe, preset: str, chosen: Values) -> dict[str, Any]:
    """What applies where the user is silent."""
    sized = {**PRESETS[preset], **recipe.presets.get(preset, {})}
    frozen = chosen.get("frozen", recipe.settings.get("frozen"))
    for_mode = FROZEN[preset] if frozen else {}
    for_start = ADAPTING if chosen.get("start_from") else {}
    return {**sized, **_for_encoder(sized, chosen), **for_mode, **for_start, **recipe.settings}


def _for_encoder(preset: Values, chosen: Values) -> dict[str, Any]:
    """A preset's weights, fixed stages and pooling suit its own encoder, and maybe no other."""
    changes: dict[str, Any] = {}
    if "encoder" in chosen and chosen["encoder"] != preset.get("encoder"):
        encoder = str(chosen["encoder"])
        changes["weights"] = "random" if encoder in TINY else "pretrained"
        same_stages = "resnet18" in encoder and "resnet18" in preset.get(
            "encoder", Settings.encoder
        )
        if not same_stages:
            changes["fixed_stages"] = 0
            if preset.get("pooling") != "mean-max" or encoder in TINY:
                changes["pooling"] = "last"
    if chosen.get("weights") == "random":  # nothing is worth keeping
        changes["fixed_stages"] = 0
    return changes
