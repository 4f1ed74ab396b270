"""From what a study asks for to a checked list of jobs, one for each run."""

import itertools
import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from capkit.data.cache import Photographs, cached_photographs
from capkit.data.catalogue import load, name_of
from capkit.data.dataset import SPLITS, Dataset
from capkit.data.merging import common_scales
from capkit.data.readers.tables import FRAME_NAME
from capkit.data.splits import dealt_again, with_test
from capkit.runs.config import Config, configure
from capkit.runs.folder import RunFolder
from capkit.runs.hardware import Hardware
from capkit.runs.leaks import Seen
from capkit.runs.settings import checked
from capkit.runs.stems import untrained_method
from capkit.utils.messages import check_number, unknown_name

MOST_RUNS = 100_000

# One, several, or a mapping from labels to them. An entry may be a pair (thing, its keywords).
Entries = Any
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Arm:
    """A recipe under its label, with the settings that were chosen and the config that results."""

    label: str
    chosen: Values
    config: Config
    point: Values  # the chosen settings that a grid gave


@dataclass(frozen=True)
class Part:
    """A data set, or one fold of it. If it has a source, `load(source, **loading)` gives it."""

    label: str
    data: Dataset
    fold: int | None = None
    folds: int | None = None
    source: str = ""
    loading: Values = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    arm: Arm
    part: Part
    seed: int
    repeated: bool  # whether the seed deals the fold again
    external: Sequence[Part]

    @property
    def config(self) -> Config:
        return replace(self.arm.config, seed=self.seed)

    @property
    def data(self) -> Dataset:
        part = self.part
        if self.repeated and part.folds and part.fold is not None:
            return dealt_again(part.data, self.seed, part.folds, part.fold)
        return part.data

    def photographs(self, data: Dataset) -> Photographs:
        size = self.arm.config.settings.size
        return cached_photographs(data.table["path"], size, data.crop, True)

    def __str__(self) -> str:
        fold = "" if self.part.fold is None else f", fold {self.part.fold}"
        return f"{self.arm.label} on {self.part.label}, seed {self.seed}{fold}"


def jobs_of(
    recipes: Entries,
    preset: str,
    settings: Values,
    data: Entries = "simulated",
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | Iterable[int] = 3,
    folds: int | None = None,
    repeated: bool = False,
    external: Entries = (),
    named: bool = False,
) -> list[Job]:
    """Seed by seed, so that a study which is stopped early has all its recipes.

    The recipes of a `named` study are not the caller's choice, so some may fit none of the data.
    """
    seeds, arms = _seeds(seeds), _arms(recipes, preset, settings, grid or {})
    parts = [part for entry in labelled(data, "data sets") for part in _parts(*entry, folds)]
    others = [_parts(*entry, None)[0] for entry in labelled(external, "external sets")]
    if not arms or not parts:
        raise ValueError("A study needs at least one recipe and one data set.")
    if checked("repeated", repeated, bool) and not all(part.folds for part in parts):
        raise ValueError("repeated=True deals folds again, and some data have none. Give folds.")

    jobs, left_out = [], dict[str, dict[str, Arm]]()
    for part, arm in itertools.product(parts, arms):
        if set(arm.config.settings.tasks(part.data.tasks)) <= set(part.data.tasks):
            # One list may serve both as the data and as the external sets.
            outside = [one for one in others if not _is_the_same(one, part)]
            jobs.append(Job(arm, part, seeds[0], repeated, outside))
        else:
            left_out.setdefault(part.label, {})[arm.label] = arm
    if len(seeds) * len(jobs) > MOST_RUNS:
        raise ValueError(f"A study may have at most {MOST_RUNS:,} runs.")
    for arm in arms:
        own = [job.data for job in jobs[::-1] if job.arm is arm]
        if own or not (named and jobs):
            _try_to_build(arm, [parts[0].data, *own][-1])
    for job in jobs:
        _check_external(job)
    for label, unfit in left_out.items():
        warnings.warn(
            f"Left out on {label}, which lacks their grades: {', '.join(unfit)}.", stacklevel=3
        )
    _warn_of_idle_settings(jobs, settings)
    return [replace(job, seed=seed) for seed in seeds for job in jobs]


def labelled(entries: Entries, kind: str) -> list[tuple[str, Any, Values]]:
    """Each entry as (label, thing, keywords)."""
    if isinstance(entries, str | Path | Dataset | pd.DataFrame | type) or _has_keywords(entries):
        entries = [entries]
    pairs = entries.items() if isinstance(entries, Mapping) else [(None, one) for one in entries]
    found: list[tuple[str, Any, Values]] = []
    for label, entry in pairs:
        thing, keywords = entry if _has_keywords(entry) else (entry, {})
        if isinstance(thing, Mapping):
            raise ValueError(f"Give keywords in a pair, as in ({label or 'name'!r}, {thing!r}).")
        label = _with_keywords(_name(thing), keywords) if label is None else str(label)
        found.append((label, thing, keywords))
    _refuse_namesakes([label for label, *_ in found], kind)
    return found


def _has_keywords(entry: Any) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == 2 and isinstance(entry[1], Mapping)


def _name(thing: Any) -> str:
    if isinstance(thing, Dataset | pd.DataFrame):
        return thing.name if isinstance(thing, Dataset) else FRAME_NAME
    return getattr(thing, "__name__", None) or Path(str(thing)).name or str(thing)


def _with_keywords(name: str, keywords: Values) -> str:
    return " ".join([name, *(f"{key}={value}" for key, value in keywords.items())])


def _refuse_namesakes(labels: list[str], kind: str) -> None:
    """Labels that differ only in letter case would share a folder on Windows and macOS."""
    for label in pd.Index(labels)[pd.Index(map(str.casefold, labels)).duplicated()]:
        raise ValueError(f"Two {kind} are called {label!r}. Give a mapping from labels to them.")


def _seeds(seeds: int | Iterable[int]) -> Sequence[int]:
    if not isinstance(seeds, Iterable):
        check_number("seeds", seeds, 1, MOST_RUNS, whole=True)
        return range(seeds)
    listed = [checked("seed", seed, int) for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"seeds must be one or more different numbers, not {listed}.")
    return listed


def _arms(recipes: Entries, preset: str, settings: Values, grid: Any) -> list[Arm]:
    """Each recipe at each point of the grid, as far as the point's settings act on it."""
    grid, arms, known = _checked_grid(grid, settings), list[Arm](), set[str]()
    for label, recipe, own in labelled(recipes, "recipes"):
        chosen = {**settings, **own}
        valid = _arm(label, recipe, preset, chosen, {}).config.to_json()["settings"]
        known |= valid.keys()
        names, made = [name for name in grid if name in valid and name not in own], {}
        for values in itertools.product(*(grid[name] for name in names)):
            point = dict(zip(names, values, strict=True))
            idle = _arm(label, recipe, preset, chosen, point).config.idle
            arm = _arm(label, recipe, preset, chosen, {n: point[n] for n in names if n not in idle})
            made[arm.label] = arm  # so that a baseline is trained once
        arms += made.values()
    for name in grid.keys() - known:
        raise unknown_name("setting in the grid", name, known)
    for name in grid.keys() - {name for arm in arms for name in arm.point}:
        raise ValueError(
            f"The grid's {name} changes no recipe: each has a value of its own for it, or "
            "settings under which it has no effect."
        )
    _refuse_namesakes([arm.label for arm in arms], "recipes")
    return arms


def _checked_grid(grid: Any, settings: Values) -> dict[str, list[Any]]:
    example, listed = "as in grid={'lr': [0.001, 0.01]}", {}
    if not isinstance(grid, Mapping):
        raise ValueError(f"grid maps settings to their values, {example}.")
    for name, values in grid.items():
        is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        listed[name] = list(values) if is_list else []
        if not listed[name]:
            raise ValueError(f"The grid needs a list of values for {name}, {example}.")
        if name in settings:
            raise ValueError(f"{name} is given both in the grid and as a setting for all.")
    if math.prod(map(len, listed.values())) > MOST_RUNS:
        raise ValueError(f"A study may have at most {MOST_RUNS:,} runs.")
    return listed


def _arm(label: str, recipe: Any, preset: str, chosen: Values, point: Values) -> Arm:
    try:
        config = configure(recipe, preset, **chosen, **point)
        Hardware(config.settings)  # refuses a device or a precision that this machine lacks
        if (file := config.settings.weights_file) and not Path(file).is_file():
            raise ValueError(f"weights is 'pretrained', 'random' or a file, not {file!r}.")
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None
    plain = {**vars(config.settings), **config.method_settings}
    chosen, point = ({name: plain[name] for name in each} for each in ({**chosen, **point}, point))
    return Arm(_with_keywords(label, point), chosen, config, point)


def _try_to_build(arm: Arm, data: Dataset) -> None:
    """A method's own checks of its settings should not wait for its turn, hours later."""
    counts = {task: data.counts(task).iloc[0].tolist() for task in arm.config.tasks(data)}
    if arm.config.is_built_in:  # a reader's own class may fail in any way: that is a failed run
        try:
            untrained_method(arm.config, counts)
        except ValueError as error:
            raise ValueError(f"{arm.label}: {error}") from None


def _parts(label: str, source: Any, loading: Values, folds: int | None) -> list[Part]:
    folds = None if "fold" in loading else loading.get("folds", folds)
    if folds is not None:
        check_number("folds", folds, 2, whole=True)
    if isinstance(source, list):  # folds that are already made
        return [Part(label, data, fold, len(source)) for fold, data in enumerate(source)]
    if isinstance(source, Dataset):
        if loading:
            raise ValueError(f"{label} is loaded already, so it takes no keywords.")
        dealt = [Part(label, with_test(source, 0, folds, k), k, folds) for k in range(folds or 0)]
        return dealt or [Part(label, source)]
    place = "" if isinstance(source, pd.DataFrame) else _absolute(source)
    loading = {k: _absolute(v) if k in ("images", "test") else v for k, v in loading.items()}
    if folds is None:
        return [Part(label, load(source, **loading), source=place, loading=loading)]
    if "test" in loading:
        raise ValueError(f"{label}: with folds, give the other data set as external, not as test.")
    each = [{**loading, "folds": folds, "fold": fold} for fold in range(folds)]
    return [Part(label, load(source, **own), own["fold"], folds, place, own) for own in each]


def _absolute(source: Any) -> Any:
    """So that `rerun` finds the same data from any folder. A data set's name stays as it is."""
    is_path = isinstance(source, str | Path) and name_of(source) is None
    return str(Path(source).expanduser().absolute()) if is_path else source


def _is_the_same(one: Part, other: Part) -> bool:
    return one.label == other.label and other.data.table["path"].isin(one.data.table["path"]).all()


def _check_external(job: Job) -> None:
    """Now, and not when the training is over."""
    for part in job.external:
        if part.label in SPLITS:
            raise ValueError(f"An external set cannot be labelled {part.label!r}.")
        data, first = job.part.data, RunFolder(job.config.settings.start_from)
        common_scales(data.grade_names, data.name, part.data)
        table = data.table.reset_index(drop=True)
        if job.repeated:  # in some deal of the folds, any photograph may train
            table = table.assign(split="train")
        seen = Seen.of(table, job.photographs(data))
        if job.config.settings.start_from and first.begun:
            seen += first.seen()
        rows = part.data.table.reset_index(drop=True)
        seen.refuse(rows, job.photographs(part.data), part.data.same_patients, "external")


def _warn_of_idle_settings(jobs: Sequence[Job], for_all: Values) -> None:
    """A setting for all recipes need only act on one: the rest may be its baselines."""
    remarks = [(job.arm, job.config.remarks(job.arm.chosen, job.part.data)) for job in jobs]
    messages = [
        f"{arm.label}: {message}"
        for arm, found in remarks
        for name, message in found.items()
        if for_all.get(name) != arm.chosen[name] or all(name in others for _, others in remarks)
    ]
    for message in dict.fromkeys(messages):
        warnings.warn(message, stacklevel=4)
