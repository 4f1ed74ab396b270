"""What a study asks for, and the runs that this comes to."""

import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from capkit.data import splits
from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.data.readers.tables import FRAME_NAME
from capkit.method import Method
from capkit.runs.checks import checked, declared
from capkit.runs.config import Config, Settings, configure
from capkit.runs.hardware import Hardware
from capkit.runs.stems import untrained_method
from capkit.utils.messages import unknown_name

MOST_RUNS = 100_000
OWN_PATIENT = "own_patient"  # of an external set, whose column `patient` is the training set's

# One, several, or a mapping from labels to them. An entry may be a pair (thing, its keywords).
Entries = Any


@dataclass(frozen=True)
class Design:
    """The arguments of `capkit.study` that say which runs there are."""

    recipes: Entries
    data: Entries = "simulated"
    seeds: int | Iterable[int] = 3
    folds: int | None = None
    external: Entries = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    keep_weights: bool = True
    grid: Mapping[str, Iterable[Any]] = field(default_factory=dict, kw_only=True)
    repeated: bool = field(default=False, kw_only=True)
    named: bool = False  # its recipes are not the caller's choice, so some may fit none of the data


@dataclass(frozen=True)
class Arm:
    """A recipe under its label, with the settings that were chosen and the config that results."""

    label: str
    chosen: Mapping[str, Any]
    config: Config
    point: Mapping[str, Any] = field(default_factory=dict)  # the chosen ones that a grid gave


@dataclass(frozen=True)
class Part:
    """A data set, or one fold of it. If it has a source, `load(source, **loading)` gives it."""

    label: str
    data: Dataset
    fold: int | None = None
    folds: int | None = None
    source: str = ""
    loading: Mapping[str, Any] = field(default_factory=dict)
    repeated: bool = False  # its fold is dealt again by the run's seed


@dataclass(frozen=True)
class Cell:
    """One run."""

    arm: Arm
    part: Part
    seed: int
    external: Sequence[Part]

    @property
    def config(self) -> Config:
        return replace(self.arm.config, seed=self.seed)

    def __str__(self) -> str:
        fold = "" if self.part.fold is None else f", fold {self.part.fold}"
        return f"{self.arm.label} on {self.part.label}, seed {self.seed}{fold}"


def cells_of(design: Design, preset: str) -> list[Cell]:
    """Every run, checked, seed by seed: a study that is stopped early has all its recipes."""
    seeds = _seeds(design.seeds)
    checked("repeated", design.repeated, bool)
    arms = _arms(design, preset)
    data = labelled(design.data, "data sets")
    if not arms or not data:
        raise ValueError("A study needs at least one recipe and one data set.")
    parts = [part for entry in data for part in _parts(*entry, design.folds)]
    others = [_parts(*entry, None)[0] for entry in labelled(design.external, "external sets")]
    outside = {id(part): _outside(part, others) for part in parts}
    pairs = [(arm, part) for part in parts for arm in arms if _fits(arm, part)]
    for arm in arms:
        fitting = [part for own, part in pairs if own is arm]
        if fitting or not (design.named and pairs):
            _try_to_build(arm, [*fitting, *parts][0].data)
    for message in [*_left_out(arms, parts), *_without_effect(pairs, design.settings)]:
        warnings.warn(message, stacklevel=3)
    if len(seeds) * len(pairs) > MOST_RUNS:
        raise ValueError(f"A study may have at most {MOST_RUNS:,} runs.")
    cells = []
    for seed in seeds:
        dealt = {id(part): _dealt(part, seed) if design.repeated else part for part in parts}
        cells += [Cell(arm, dealt[id(part)], seed, outside[id(part)]) for arm, part in pairs]
    return cells


def _left_out(arms: Sequence[Arm], parts: Sequence[Part]) -> Iterator[str]:
    for part in {part.label: part for part in parts}.values():
        if unfit := [arm.label for arm in arms if not _fits(arm, part)]:
            yield f"Left out on {part.label}, which lacks their grades: {', '.join(unfit)}."


def _without_effect(pairs: Sequence[tuple[Arm, Part]], for_all: Mapping[str, Any]) -> list[str]:
    """A setting for all recipes need only act on one: the rest may be its baselines."""
    idle = [(arm, arm.config.warnings_on(part.data, arm.chosen)) for arm, part in pairs]
    messages = []
    for arm, found in idle:
        for name, message in found.items():
            is_own = name not in for_all or arm.chosen[name] != for_all[name]
            if is_own or all(name in others for _, others in idle):
                messages.append(f"{arm.label}: {message}")
    return list(dict.fromkeys(messages))


def labelled(entries: Entries, kind: str) -> list[tuple[str, Any, Mapping[str, Any]]]:
    """Each entry as (label, thing, keywords)."""
    if isinstance(entries, str | Path | Dataset | pd.DataFrame | type) or _has_keywords(entries):
        entries = [entries]
    pairs = entries.items() if isinstance(entries, Mapping) else [(None, one) for one in entries]
    found: dict[str, tuple[str, Any, Mapping[str, Any]]] = {}
    for given, entry in pairs:
        thing, keywords = entry if _has_keywords(entry) else (entry, {})
        if isinstance(thing, Mapping):
            raise ValueError(f"Give keywords in a pair, as in ({given or 'name'!r}, {thing!r}).")
        label = _label(thing, keywords) if given is None else str(given)
        if label.casefold() in found:  # they would share a folder on Windows and macOS
            raise ValueError(
                f"Two {kind} are called {label!r}. Give a mapping from labels to them."
            )
        found[label.casefold()] = (label, thing, keywords)
    return list(found.values())


def _has_keywords(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[1], Mapping)


def _label(thing: Any, keywords: Mapping[str, Any]) -> str:
    name = thing.name if isinstance(thing, Dataset) else getattr(thing, "__name__", None)
    name = FRAME_NAME if isinstance(thing, pd.DataFrame) else name
    return _with_keywords(name or Path(str(thing)).name or str(thing), keywords)


def _with_keywords(name: str, keywords: Mapping[str, Any]) -> str:
    return " ".join([name, *(f"{key}={value}" for key, value in keywords.items())])


def _seeds(seeds: int | Iterable[int]) -> Sequence[int]:
    if not isinstance(seeds, Iterable):
        if not 1 <= checked("seeds", seeds, int) <= MOST_RUNS:
            raise ValueError(f"seeds must be a count from 1 to {MOST_RUNS:,}, or a list of seeds.")
        return range(seeds)
    listed = [checked("seed", seed, int) for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds must be one or more different numbers, not {listed}.")
    return listed


def _arms(design: Design, preset: str) -> list[Arm]:
    """Each recipe at each point of the grid, as far as the point's settings act on it."""
    grid = _checked_grid(design)
    arms: dict[str, Arm] = {}
    known = [*declared(Settings)]
    for label, recipe, own in labelled(design.recipes, "recipes"):
        chosen = {**design.settings, **own}
        theirs = _arm(label, recipe, preset, chosen).config.method_settings
        known += theirs
        names = [name for name in grid if name in {*declared(Settings), *theirs} - {*own}]
        made = {}
        for values in itertools.product(*(grid[name] for name in names)):
            point = dict(zip(names, values, strict=True))
            arm = _arm_at(point, label, recipe, preset, chosen)
            made[arm.label] = arm
        for arm in made.values():
            if arms.setdefault(arm.label.casefold(), arm) is not arm:
                raise ValueError(f"Two recipes are called {arm.label!r}. Give one another label.")
    for name in grid:
        if name not in known:
            raise unknown_name("setting in the grid", name, known)
        if not any(name in arm.point for arm in arms.values()):
            raise ValueError(
                f"The grid's {name} changes no recipe: each has a value of its own for it, or "
                "settings under which it has no effect."
            )
    return list(arms.values())


def _checked_grid(design: Design) -> dict[str, list[Any]]:
    example = "as in grid={'lr': [0.001, 0.01]}"
    if not isinstance(design.grid, Mapping):
        raise ValueError(f"grid maps settings to their values, {example}.")
    grid = {}
    for name, values in design.grid.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        grid[name] = list(values) if is_list else []
        if not grid[name]:
            raise ValueError(f"The grid needs a list of values for {name}, {example}.")
        if name in design.settings:
            raise ValueError(f"{name} is given both in the grid and as a setting for all.")
    if math.prod(map(len, grid.values())) > MOST_RUNS:
        raise ValueError(f"A study may have at most {MOST_RUNS:,} runs.")
    return grid


def _arm_at(
    point: Mapping[str, Any], label: str, recipe: Any, preset: str, chosen: Mapping[str, Any]
) -> Arm:
    """Settings without effect are dropped, so that a baseline is trained once."""
    arm = _arm(label, recipe, preset, {**chosen, **point})
    # A method's keyword with the name of a setting is warned of too, but it does act.
    shadowing = arm.config.method_settings.keys() & declared(Settings).keys()
    idle = arm.config.warnings.keys() - shadowing
    acting = {name: arm.chosen[name] for name in point if name not in idle}
    if len(acting) < len(point):
        arm = _arm(label, recipe, preset, {**chosen, **acting})
    return replace(arm, label=_with_keywords(label, acting), point=acting)


def _arm(label: str, recipe: str | type[Method], preset: str, chosen: Mapping[str, Any]) -> Arm:
    try:
        config = configure(recipe, preset, **chosen)
        Hardware(config.settings)  # refuses a device or a precision that this machine lacks
        file = config.settings.weights_file
        if file and not Path(file).is_file():
            raise ValueError(f"weights is 'pretrained', 'random' or a file, not {file!r}.")
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None
    checked_values = {**vars(config.settings), **config.method_settings}
    return Arm(label, {name: checked_values[name] for name in chosen}, config)


def _fits(arm: Arm, part: Part) -> bool:
    return set(arm.config.settings.tasks(part.data.tasks)) <= set(part.data.tasks)


def _try_to_build(arm: Arm, data: Dataset) -> None:
    """A method's own checks of its settings should not wait for its turn, hours later."""
    tasks = arm.config.tasks(data)
    counts = {task: data.counts(task).iloc[0].tolist() for task in tasks}
    if arm.config.is_built_in:  # a reader's own class may fail in any way: that is a failed run
        try:
            untrained_method(arm.config, counts)
        except ValueError as error:
            raise ValueError(f"{arm.label}: {error}") from None


def _parts(label: str, source: Any, loading: Mapping[str, Any], folds: int | None) -> list[Part]:
    folds = None if "fold" in loading else loading.get("folds", folds)
    if folds is not None and checked("folds", folds, int) < 2:
        raise ValueError(f"folds must be a whole number from 2, not {folds}.")
    if isinstance(source, list):  # folds that are already made
        return [Part(label, data, fold, len(source)) for fold, data in enumerate(source)]
    if isinstance(source, Dataset):
        if loading:
            raise ValueError(f"{label} is loaded already, so it takes no keywords.")
        if folds is None:
            return [Part(label, source)]
        return [Part(label, fold_of(source, folds, k), k, folds) for k in range(folds)]
    place = "" if isinstance(source, pd.DataFrame) else str(source)
    if folds is None:
        return [Part(label, load(source, **loading), source=place, loading=loading)]
    if "test" in loading:
        raise ValueError(f"{label}: with folds, give the other data set as external, not as test.")
    each = [{**loading, "folds": folds, "fold": fold} for fold in range(folds)]
    return [Part(label, load(source, **own), own["fold"], folds, place, own) for own in each]


def fold_of(data: Dataset, folds: int, fold: int, seed: int = 0) -> Dataset:
    table, _ = splits.split(data.table, data.crop, seed, folds, fold, data.tasks[0])
    return replace(data, table=table)


def dealt_again(data: Dataset, folds: int, fold: int, seed: int) -> Dataset:
    """`data` is a fold already, so its test split is no given one, and goes back into the pack."""
    return fold_of(replace(data, table=data.table.assign(split="train")), folds, fold, seed)


def _dealt(part: Part, seed: int) -> Part:
    if part.fold is None or part.folds is None:
        raise ValueError(f"repeated=True deals folds again, and {part.label} has none. Give folds.")
    return replace(part, data=dealt_again(part.data, part.folds, part.fold, seed), repeated=True)


def _outside(part: Part, others: Sequence[Part]) -> list[Part]:
    """The external sets of a data set, each on the tasks and the scale that the two share."""
    found = []
    for other in others:
        same_files = part.data.table["path"].isin(other.data.table["path"]).any()
        if other.label == part.label and same_files:  # one list may serve as data and as external
            continue
        if other.label in ("train", "validation", "test"):
            raise ValueError(f"An external set cannot be labelled {other.label!r}.")
        both = splits.across(part.data, other.data)
        tested = both.table["split"] == "test"
        if shared := (part.data.table["split"] != "test").sum() - (~tested).sum():
            raise ValueError(
                f"{other.label} is not external to {part.label}: it has the like of {shared} of "
                "its training photographs."
            )
        table = both.table[tested]
        if "patient" in other.data.table:
            table = table.assign(**{OWN_PATIENT: other.data.table["patient"].to_numpy()})
        found.append(replace(other, data=replace(both, table=table)))
    return found
