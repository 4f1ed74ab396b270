"""The two kinds of candidate, on frozen features and end to end, and how each grades."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import ridge
import torch
from evidence import IDRID, NAMES, SEEDS, WAYS, ZENODO, Graded, Trial, cohort, grades, trials
from heads import Detectors, LastBlock, Learned, Tuned
from views import View, covariances, places, statistics

import capkit
from capkit.data.splits import hold_out
from capkit.method import Method, Setup, evaluate
from capkit.runs.config import configure
from capkit.runs.hardware import Hardware
from capkit.runs.inputs import FeatureInputs
from capkit.runs.trainer import Examples, RunTrainer
from capkit.utils.storage import cache_folder
from capkit.zoo.encoders import Neck


@dataclass(frozen=True)
class Candidate:
    views: tuple[View, ...]  # side by side
    # Statistics of each stage, by name; a number is a power of the covariance.
    pooled: tuple[str | float, ...] | Learned | LastBlock
    stages: tuple[int, ...] = (3,)
    head: str | type[Method] = "ridge"  # or what `capkit.train` takes
    settings: Mapping[str, Any] = field(default_factory=dict)
    taught_also: tuple[str, ...] = ()  # changed copies of the training photographs
    asked_also: tuple[str, ...] = ()  # changed copies whose answers are averaged in
    thresholds: bool = False  # fitted out of fold; for the ridge probe
    outside: bool = False  # learn from the other data set first; for the ridge probe
    seeds: int = len(SEEDS)  # fewer for what is slow
    sources: tuple[str, ...] = NAMES  # the data sets to train on; likewise

    def features(self, name: str, change: str | None = None) -> np.ndarray:
        views = [replace(view, change=change or view.change) for view in self.views]
        if isinstance(self.pooled, LastBlock):
            return places(views[0], name, "places before the last block").numpy()
        if isinstance(self.pooled, Learned):
            parts = [places(v, name, f"places {stage}") for v in views for stage in self.stages]
            return torch.cat(parts, dim=2).numpy()
        return np.hstack(
            [
                statistics(view, name)[f"{kind} {stage}"]
                if isinstance(kind, str)
                else covariances(view, name, stage, kind)
                for view in views
                for stage in self.stages
                for kind in self.pooled
            ]
        )

    def encoder_seconds(self) -> float:
        """Of one core, for one photograph."""
        passes = 1 + len({*self.taught_also, *self.asked_also})
        return passes * sum(float(statistics(v, IDRID)["seconds"].median()) for v in self.views)

    def graded(self) -> Graded:
        changes = (None, *self.taught_also, *self.asked_also)
        features = {(name, c): self.features(name, c) for name in NAMES for c in changes}
        found: Graded = {}
        seconds = []
        for seed in SEEDS[: self.seeds]:
            for trial in trials(seed):
                source, target = WAYS[trial.way]
                if source not in self.sources:
                    continue
                if self.outside and source != target:
                    continue  # it would have learned the photographs that it is scored on
                started = time.process_time()
                for task, chances in self._answers(trial, features).items():
                    shape = (self.seeds, len(cohort(target).table), chances.shape[1])
                    whole = found.setdefault(f"{trial.way} {task}", np.full(shape, np.nan))
                    whole[seed, trial.scored] = chances
                if source == self.sources[0] != target or self.outside:
                    seconds.append(time.process_time() - started)
        return found | {"seconds": np.median(seconds)}

    def _answers(
        self, trial: Trial, features: Mapping[tuple[str, str | None], np.ndarray]
    ) -> dict[str, np.ndarray]:
        source, target = WAYS[trial.way]
        rows = np.tile(trial.train, 1 + len(self.taught_also))
        known = np.vstack([features[source, c][trial.train] for c in (None, *self.taught_also)])
        asked = np.stack([features[target, c][trial.scored] for c in (None, *self.asked_also)])
        both = source == IDRID and (self.head == "ridge" or self.settings.get("task") == "both")
        truth = {task: grades(source, trial.way, task)[rows] for task in ("dr", "dme")[: 1 + both]}
        groups = cohort(source).groups[rows]
        if self.outside:
            other = next(name for name in NAMES if name != source)
            first = features[other, None], grades(other, "idrid_to_zenodo")
        if self.head == "ridge":
            options = dict(thresholds=self.thresholds, first=first if self.outside else None)
            answers = {
                t: ridge.graded(known, y, groups, asked, **options) for t, y in truth.items()
            }
        else:
            answers = self._trained(known, truth, groups, asked, trial.seed)
        return {task: chances for task, chances in answers.items() if task in cohort(target).table}

    def _trained(
        self,
        known: np.ndarray,
        truth: Mapping[str, np.ndarray],
        groups: np.ndarray,
        asked: np.ndarray,
        seed: int,
    ) -> dict[str, np.ndarray]:
        """As `capkit.train` does with frozen=True, in the same loop."""
        config = configure(self.head, frozen=True, device="cpu", precision="fp32", **self.settings)
        settings = config.settings
        held = hold_out(truth["dr"], groups, settings.validation_fraction, seed)
        standard, neck = self._standardiser(known[~held]), self._neck(known.shape[-1])
        inputs = torch.cat([standard(known[at : at + 16]) for at in range(0, len(known), 16)])
        counts = {
            t: np.bincount(y[~held], minlength=y.max() + 1).tolist() for t, y in truth.items()
        }
        tasks = {task: len(each) for task, each in counts.items()}
        torch.manual_seed(seed)
        method = config.build(Setup(tasks, known.shape[1:], settings.epochs, counts, neck))
        examples = Examples(
            FeatureInputs(inputs),
            {task: torch.tensor(y) for task, y in truth.items()},
            *(torch.tensor(np.flatnonzero(side)) for side in (~held, held)),
        )
        RunTrainer(method, settings, Hardware(settings)).fit_examples(examples, seed)
        batches = [map(standard, np.array_split(copy, len(copy) // 16)) for copy in asked]
        answers = [method.probabilities(evaluate(method, copy)) for copy in batches]
        return {task: np.mean([one[task] for one in answers], axis=0) for task in truth}

    def _standardiser(self, known: np.ndarray) -> Callable[[np.ndarray], torch.Tensor]:
        if isinstance(self.pooled, LastBlock):
            return lambda tokens: torch.from_numpy(tokens).float()
        sample = known[:, ::16].reshape(-1, known.shape[-1]) if known.ndim == 3 else known
        mean, spread = map(torch.from_numpy, ridge.standard(sample.astype(np.float32)))
        return lambda features: (torch.from_numpy(features).float() - mean).div_(spread)

    def _neck(self, width: int) -> Callable[[], Any]:
        if isinstance(self.pooled, LastBlock):
            return partial(Tuned, self.views[0], self.pooled)
        if isinstance(self.pooled, Learned):
            return partial(Detectors, width, self.pooled)
        return partial(Neck, width)


@dataclass(frozen=True)
class EndToEnd:
    """Its encoder trains too. That is slow, so it gets one fold of IDRiD."""

    head: type[Method]
    settings: Mapping[str, Any]

    def graded(self) -> Graded:
        """The fold, and Zenodo-DR-7's cohort, as graded by a run on the other four folds."""
        ours = cohort(IDRID)
        held = ours.folds(0) == 0
        data = replace(ours.data, table=ours.table.assign(split=np.where(held, "test", "train")))
        out = cache_folder("search/runs") / "-".join(map(str, self.settings.values()))
        run = capkit.train(self.head, data, out=out, progress=False, **self.settings)
        chances = np.full((1, len(held), len(data.grade_names["dr"])), np.nan)
        chances[0, held] = run.graded("test")[1]
        abroad = run.predict(cohort(ZENODO).table["path"]).filter(like="dr_p").to_numpy()
        seconds = run.history["seconds"].sum()
        return {"idrid dr": chances, "idrid_to_zenodo dr": abroad[None], "seconds": seconds}

    def encoder_seconds(self) -> float:
        return 0.0  # they are part of training
