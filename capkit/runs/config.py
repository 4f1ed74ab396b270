"""One run's configuration: made once from a recipe, a preset and the user's settings."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from inspect import signature
from typing import Any

from capkit.data.dataset import Dataset
from capkit.method import Method, Setup
from capkit.runs.settings import Settings, checked, declared, filled, idle
from capkit.utils import exact_json
from capkit.utils.messages import unknown_name
from capkit.zoo import lesion_probe as lesions
from capkit.zoo.encoders import TINY, check_encoder
from capkit.zoo.recipes import ADAPTING, FROZEN, PRESETS, RECIPES, Builder, Recipe, Values

FROZEN_ALWAYS = {"augment": "none", "fixed_stages": 0}  # features are computed once


@dataclass(frozen=True, kw_only=True)
class Config:
    """All that was chosen for a run. A method's settings stay apart from the loop's."""

    recipe: str
    method: Builder | None  # None in a stored run of a class that is not at hand
    preset: str
    seed: int
    settings: Settings
    method_settings: Values
    idle: Mapping[str, str] = field(default_factory=dict)  # chosen in vain, with what each needs

    @property
    def is_built_in(self) -> bool:
        return self.recipe in RECIPES and self.method is RECIPES[self.recipe].method

    def build(self, setup: Setup) -> Method:
        if self.method is None:
            name = self.recipe
            raise ValueError(f"{name} is not built in: pass it, as in open_run(…, method={name}).")
        method = self.method(setup, **filled(self.method, self.method_settings, self.is_built_in))
        method.setup = replace(method.setup, epochs=setup.epochs)  # the kit's models ask for none
        return method

    def tasks(self, data: Dataset) -> tuple[str, ...]:
        """The tasks to learn, all of which `data` must have."""
        tasks = self.settings.tasks(data.tasks)
        for task in set(tasks) - set(data.tasks):
            if task not in ("dr", "dme"):
                raise unknown_name("task", task, [*data.tasks, "both", "all"])
            raise ValueError(
                f"{self.recipe} with task={self.settings.task!r} needs {task.upper()} grades, and "
                f"{data.name} has none. Train a one-task recipe such as 'daw' or 'cap-wae' with "
                f"task={data.tasks[0]!r}."
            )
        return tasks

    def remarks(self, chosen: Values, data: Dataset | None = None) -> dict[str, str]:
        """A warning for each `chosen` setting that does not do what it seems to."""
        needs = dict(self.idle)
        if data is not None and (data.table["split"] == "validation").any():
            needs["validation_fraction"] = "data without a validation split"
        found = {name: f"{name} has no effect here. It needs {needs[name]}." for name in needs}
        for name in self.method_settings.keys() & vars(self.settings).keys():
            found[name] = (
                f"{name} is a keyword of {self.recipe}, so it went there, and capkit's own {name} "
                f"stays {getattr(self.settings, name)!r}. Rename your keyword to set both."
            )
        return {name: found[name] for name in chosen if name in found}

    def to_json(self) -> dict[str, Any]:
        """One table of settings is for reading. The exact one keeps a tuple as a tuple."""
        stored = {"recipe": self.recipe, "preset": self.preset, "seed": self.seed}
        settings = {**self.method_settings, **asdict(self.settings)}
        return stored | {
            "settings": settings,
            "exact_settings": exact_json.dumps(self.method_settings),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any], method: Builder | None) -> "Config":
        if method is None and stored["recipe"] in RECIPES and "code" not in stored:
            method = RECIPES[stored["recipe"]].method
        return cls(
            **{name: stored[name] for name in ("recipe", "preset", "seed")},
            method=method,
            settings=Settings(**filled(Settings, stored["settings"])),
            method_settings=exact_json.loads(stored["exact_settings"]),
        )


def configure(
    recipe: str | type[Method], preset: str = "laptop", seed: int = 0, /, **chosen: Any
) -> Config:
    """Check every choice. The user's win over the recipe's, and those over the preset's."""
    name, found = _find_recipe(recipe)
    is_built_in, theirs = isinstance(recipe, str), declared(found.method)
    if preset not in PRESETS:
        raise unknown_name("preset", preset, PRESETS)
    for setting in chosen.keys() - theirs.keys() - declared(Settings).keys():
        raise unknown_name("setting", setting, [*declared(Settings), *theirs])
    for_loop = {key: value for key, value in chosen.items() if key not in theirs}
    if first := for_loop.pop("start_from", None):  # a Run, or its folder
        for_loop["start_from"] = getattr(first, "folder", first)

    defaults = _defaults(found, preset, for_loop)
    own = filled(found.method, defaults | chosen if is_built_in else chosen, is_built_in)
    if is_built_in and "gamma_end" in own and own.get("loss", "daw") == "daw":
        defaults["keep"] = "last"  # an earlier epoch would be one from the middle of the curriculum
    values = filled(Settings, defaults | for_loop)
    values |= FROZEN_ALWAYS if values["frozen"] else {}
    _check_network(name, found, values)
    _check_storable(own)

    needs = idle(values | own if is_built_in else values)
    acting = {key for key, value in FROZEN_ALWAYS.items() if chosen.get(key) == value}
    acting |= set() if is_built_in else theirs.keys()
    return Config(
        recipe=name,
        method=found.method,
        preset=preset,
        seed=checked("seed", seed, int),
        settings=Settings(**values),
        method_settings=own,
        idle={key: needs[key] for key in chosen.keys() & needs.keys() - acting},
    )


def _find_recipe(recipe: str | type[Method]) -> tuple[str, Recipe]:
    if isinstance(recipe, type) and issubclass(recipe, Method):
        if "input_shape" in signature(recipe).parameters:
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
    values = {**PRESETS[preset], **recipe.presets.get(preset, {})}
    # A preset's weights, fixed stages and pooling suit its own encoder, and maybe no other.
    usual, encoder = values.get("encoder", Settings.encoder), str(chosen.get("encoder", ""))
    if encoder not in ("", usual):
        values["weights"] = "random" if encoder in TINY else "pretrained"
        if not ("resnet18" in encoder and "resnet18" in usual):
            keeps_pooling = values.get("pooling") == "mean-max" and encoder not in TINY
            values |= {"fixed_stages": 0, "pooling": "mean-max" if keeps_pooling else "last"}
    if chosen.get("weights") == "random":  # nothing is worth keeping
        values["fixed_stages"] = 0
    values |= FROZEN[preset] if chosen.get("frozen", recipe.settings.get("frozen")) else {}
    values |= ADAPTING if chosen.get("start_from") else {}
    return values | dict(recipe.settings)


def _check_network(name: str, recipe: Recipe, values: Values) -> None:
    check_encoder(values["encoder"])
    if values["frozen"] and recipe.needs_maps:
        raise ValueError(f"{name} attends to feature maps: it cannot be frozen.")
    if "lesions" in (values["pooling"], recipe.settings.get("pooling")):
        needed: dict[str, Any] = {"pooling": "lesions", "frozen": True}
        if values["encoder"] not in TINY:
            needed |= {"encoder": lesions.ENCODER, "size": lesions.SIZE}
        if unmet := [f"{key}={value!r}" for key, value in needed.items() if values[key] != value]:
            raise ValueError(
                f"The lesion probe reads the patches of one frozen encoder, so it needs "
                f"{' and '.join(unmet)}. The recipe 'recommended' has no such limit."
            )


def _check_storable(settings: Values) -> None:
    for name, value in settings.items():
        try:
            json.dumps(value)
        except TypeError:
            raise ValueError(
                f"{name}={value!r} cannot be stored with the run. Give numbers, text, or lists, "
                "tuples and dicts of those, and build the rest in your __init__."
            ) from None
