"""A run, read from its folder."""

import copy
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor, nn

from capkit.clinic import screening
from capkit.clinic.activation_maps import activation_maps
from capkit.clinic.doubts import UNFAMILIAR, UNFINISHED, Familiar, watching
from capkit.data.cache import Photographs, cached_photographs, warn_uncropped
from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.data.photographs import Pixels, find_photographs, prepare
from capkit.data.splits import patient_groups
from capkit.evaluation import fit_temperature, intervals, score, with_temperature
from capkit.method import Method, Tensors
from capkit.runs import folder as files
from capkit.runs.config import Config
from capkit.runs.devices import prediction_device
from capkit.runs.folder import RunFolder
from capkit.runs.grader import FrozenEncoder, FrozenStem, Grader, Stem, new_stem, stored_stem
from capkit.runs.inputs import EVALUATION_BATCH, as_pixels, normalise
from capkit.runs.leaks import seen_by
from capkit.runs.predictions import (
    answers,
    graded_table,
    prediction_table,
    probability_columns,
    shared_tasks,
)
from capkit.runs.trainer import best_epoch, evaluate
from capkit.utils.messages import memory_advice, progress_bar, some_of, unknown_name
from capkit.zoo.encoders import place, placed_copy

HEADLINE_SCORES = ("qwk", "accuracy", "macro_f1", "auc_ovr")
LITTLE_MEMORY = (
    "Close other programs, or give fewer or smaller photographs at a time. If it was a GPU's "
    "memory, set CAPKIT_DEVICE=cpu."
)

Picture = str | Path | Image.Image | np.ndarray | Tensor
Images = Picture | Iterable[Picture]


def open_run(folder: str | Path, *, method: type[Method] | None = None) -> "Run":
    """Open a run folder, finished or not. It needs neither the data nor a download.

    Parameters
    ----------
    folder : str or Path
        What was given to `train` as `out`.
    method : subclass of Method, optional
        Your own class, if the run is of one and you want to grade with it.

    Returns
    -------
    Run

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> _ = capkit.train("ce", data, preset="smoke", out="runs/first", progress=False)
    >>> capkit.open_run("runs/first").finished
    True
    """
    return Run(RunFolder(folder), method)


class Run:
    """A trained grader with its history and scores: what `train` and `open_run` return.

    Attributes
    ----------
    folder : Path
    config : dict
        The recipe, every setting that applied, the data's fingerprint and the packages' versions.
    grade_names : dict
        For each task, its scale from the mildest grade.

    Examples
    --------
    >>> import capkit
    >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
    >>> list(run.scores.index)
    [('validation', 'dr'), ('test', 'dr')]
    """

    def __init__(
        self,
        folder: RunFolder,
        method: type[Method] | None,
        stem: Stem | None = None,
        device: str | None = None,
    ) -> None:
        self._files, self.folder, self.config = folder, folder.path, folder.config()
        self._config = Config.from_json(self.config, method)
        self.grade_names: dict[str, list[str]] = self.config["data"]["grade_names"]
        self._device = device or self._config.settings.device  # a run may be resumed on another
        self._just_trained = stem is not None
        if stem is not None:  # training has it at hand
            self._stem = stem

    def __repr__(self) -> str:
        """Names the recipe, data set, encoder, size, preset and seed."""
        config, settings = self._config, self._config.settings
        return (
            f"{config.recipe} on {self.config['data']['name']}: "
            f"{'frozen ' if settings.frozen else ''}{settings.encoder}, {settings.size} px, "
            f"preset {config.preset}, seed {config.seed}"
            f"{'' if self.finished else ' (unfinished)'}"
        )

    @property
    def finished(self) -> bool:
        """Whether training reached its last epoch. If not, the same call to `train` resumes it."""
        return self._files.has(files.SCORES)

    @property
    def history(self) -> pd.DataFrame:
        """A row for each epoch: raw loss terms, what the method monitors, and validation scores."""
        return self._table(files.HISTORY)

    @property
    def best_epoch(self) -> int:
        """The epoch whose weights were kept, counted from 0."""
        history = [dict(row) for row in self.history.to_dict("records")]
        return best_epoch(history, self._config.settings.keep)

    @property
    def table(self) -> pd.DataFrame:
        """The data's paths and grades, with the split (train, validation, test) this run used."""
        return self._table(files.SPLIT)

    @property
    def predictions(self) -> pd.DataFrame:
        """A row for each validation and test image: path, split, true_dr, dr, dr_p0, dr_p1, …"""
        return self._table(files.PREDICTIONS)

    @property
    def scores(self) -> pd.DataFrame:
        """A row for each (split, task) and a column for each score of `capkit.score`."""
        self._need(files.SCORES)
        stored = self._files.read_json(files.SCORES)
        rows = {(split, task): stored[split][task] for split in stored for task in stored[split]}
        index = pd.MultiIndex.from_tuples(list(rows), names=["split", "task"])
        return pd.DataFrame(list(rows.values()), index=index, dtype=float)

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """A row for each (split, task, score): value, and low and high of a 95% interval.

        It resamples patients where they are known, and else photographs.
        """
        parts = {
            (split, task): intervals(*self.graded(split, task), patients=self._patients(split))
            for split, task in self.scores.index
        }
        return pd.concat(parts, names=["split", "task"])

    @property
    def notes(self) -> list[str]:
        """Why a score is NaN or leaves a grade out."""
        return [
            f"{split}, {task}: {note}"
            for split, task in self.scores.index
            for note in score(*self.graded(split, task)).notes
        ]

    @cached_property
    def method(self) -> Method:
        """The trained `Method` at the kept epoch, on the CPU, in evaluation mode."""
        self._need(files.WEIGHTS)
        self._early = not (self._just_trained or self.finished)  # and so stay, if training goes on
        with torch.random.fork_rng(devices=[]):
            method = self._config.build(self._stem.setup(self.config["data"]["counts"], blank=True))
        method.load_state_dict(self._files.read_tensors(files.WEIGHTS)[0])
        return place(method).eval()

    def graded(self, split: str = "test", task: str | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The truth and the answers on a held-out split, as `capkit.score` and the plots take them.

        Parameters
        ----------
        split : {"test", "validation"}
        task : {"dr", "dme"}, optional
            By default the run's first.

        Returns
        -------
        grades : ndarray of shape (n,)
        probabilities : ndarray of shape (n, C)

        Examples
        --------
        >>> import capkit
        >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
        >>> run.graded("test")[1].shape
        (5, 5)
        """
        task, part = self._task(task), _split(self.predictions, split)
        columns = probability_columns(task, len(self.grade_names[task]))
        return part[f"true_{task}"].to_numpy(copy=True), part[columns].to_numpy(copy=True)

    def temperature(self, task: str | None = None) -> float:
        """The temperature that best calibrates the validation split.

        Parameters
        ----------
        task : {"dr", "dme"}, optional
            By default the run's first.

        Returns
        -------
        float
            Above 1, the grader was too sure.

        Examples
        --------
        >>> import capkit
        >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
        >>> run.temperature() > 0
        True
        """
        return fit_temperature(*self.graded("validation", task))

    def predict(self, images: Images, *, calibrated: bool = False) -> pd.DataFrame:
        """Grade photographs, prepared exactly as in training.

        Parameters
        ----------
        images : folder, file, PIL image or array, or a list of files, images and arrays
            An array is (height, width, 3) or (height, width), of any size, from 0 to 255 or, as
            floats, from 0 to 1. One of four dimensions is a batch.
        calibrated : bool
            Apply the run's `temperature`, which changes no grade.

        Returns
        -------
        DataFrame
            A row for each, in order: path, dr, dr_p0, dr_p1, … A picture that is no file has its
            place in the list as its path, such as "<image 0>". If some cannot be read, it warns;
            their grades are empty and a column `error` says why. If some should not be trusted, a
            column `warning` says why: "blank", "very dark", "badly blurred", "unlike the training
            photographs" or "the run is unfinished". It is empty for the others.

        Examples
        --------
        >>> import capkit
        >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
        >>> from PIL import Image
        >>> file = run.table["path"][0]
        >>> with Image.open(file) as picture:
        ...     answers = run.predict([file, picture])
        >>> list(answers)
        ['path', 'dr', 'dr_p0', 'dr_p1', 'dr_p2', 'dr_p3', 'dr_p4']
        """
        pictures = _listed(images)
        errors: dict[int, str] = {}
        flaws: dict[int, str] = {}
        outputs, embeddings = self._outputs(self._batches(pictures, errors, flaws))
        probabilities = self.method.probabilities(outputs)
        if calibrated:
            for task, raw in probabilities.items():
                probabilities[task] = torch.tensor(with_temperature(raw, self.temperature(task)))
        table = prediction_table(probabilities)
        table.insert(0, "path", [_name(picture, row) for row, picture in enumerate(pictures)])
        doubts = self._doubts(flaws, embeddings)
        if errors:
            unread = table["path"][sorted(errors)].tolist()
            warnings.warn(f"Could not read, so did not grade: {some_of(unread)}", stacklevel=2)
            table = table.astype(dict.fromkeys(self.grade_names, "Int64"))
            table.loc[list(errors), table.columns[1:]] = None
        if any(doubts.values()):
            table["warning"] = [doubts.get(row, "") for row in table.index]
        if errors:
            table["error"] = [errors.get(row, "") for row in table.index]
        return table

    def evaluate(self, data: Dataset | str | Path, *, split: str | None = None) -> pd.DataFrame:
        """Score the grader on other graded photographs, such as another clinic's.

        Photographs that it was trained or validated on are refused, and so are copies of them.

        Parameters
        ----------
        data : Dataset, str, Path or DataFrame
            A data set, or what `load` takes. It is scored on the tasks that it shares with the
            run. Of two published scales, such as five grades and seven, the coarser is used.
        split : {"train", "validation", "test"}, optional
            Only this split of `data`. By default, all of it.

        Returns
        -------
        DataFrame
            A row for each (task, score): value, and low and high of a 95% interval, which
            resamples patients where they are known, and keeps copies of a photograph together.

        Examples
        --------
        >>> import capkit
        >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
        >>> run.evaluate(capkit.load("simulated", n=20, seed=1)).loc["dr", "qwk"].index.tolist()
        ['value', 'low', 'high']
        """
        self._need(files.SCORES)
        data = data if isinstance(data, Dataset) else load(data)
        if split is not None:
            data = replace(data, table=_split(data.table, split))
        tasks, paths = shared_tasks(self.grade_names, data), data.table["path"].tolist()
        photographs = self._photographs(paths)
        if seen := seen_by(self._files, paths, photographs.size, photographs.crop):
            raise ValueError(
                f"This run learned from {len(seen)} of these {len(paths)} photographs, so they "
                f"would flatter it: {some_of(seen)}. Leave them out, or name a split without them."
            )
        probabilities = self.method.probabilities(self.outputs(paths, cached=True))
        table = graded_table(probabilities, self.grade_names, data)
        patients = patient_groups(data.table, photographs.groups)
        parts = {task: intervals(*answers(table, task), patients=patients) for task in tasks}
        return pd.concat(parts, names=["task"])

    def screening(
        self,
        grade: int = 2,
        sensitivity: float = 0.9,
        *,
        prevalence: float | None = None,
        by: str = "photograph",
        task: str | None = None,
        split: str = "test",
    ) -> screening.Screening:
        """Judge the grader as a screening test, which refers a case or sends it home.

        The threshold is chosen on the validation split, and the scores are those of `split`.

        Parameters
        ----------
        grade : int
            Refer this grade and worse ones. On the usual DR scale, 2 is "referable DR".
        sensitivity : float
            The share of the validation split's referable cases that the threshold must catch.
        prevalence : float, optional
            The share of referable cases among the people whom you would screen, for the predictive
            values. By default it is that of `split`, which is often far higher.
        by : {"photograph", "patient"}
            A patient is referable, and referred, if any of their photographs is.
        task : {"dr", "dme"}, optional
        split : {"test", "validation"}

        Returns
        -------
        Screening
            `.scores` has AUC, sensitivity, specificity, PPV and NPV with 95% intervals, which
            resample patients where they are known. It also has `.threshold` and `.roc`.

        Examples
        --------
        >>> import capkit
        >>> run = capkit.train("ce", capkit.load("simulated", n=60), preset="smoke", progress=False)
        >>> run.screening(grade=2, sensitivity=0.9, prevalence=0.1).scores.shape
        (5, 3)
        """
        if by not in ("photograph", "patient"):
            raise unknown_name("value for by", by, ("photograph", "patient"))
        if by == "patient" and "patient" not in self.predictions:
            raise ValueError(
                "This run knows no patients. Train on data with a column of them, as with "
                "load(…, patient=), or screen by='photograph'."
            )
        choosing, scored = (
            screening.cases_of(*self.graded(part, task), self._patients(part), grade, by)
            for part in ("validation", split)
        )
        return screening.screen(choosing, scored, grade, by, sensitivity, prevalence)

    @torch.no_grad()
    def lesions(self, images: Images) -> np.ndarray:
        """Where the recipe "lesions" sees each kind of lesion. `plots.lesions` outlines them.

        Parameters
        ----------
        images
            As in `predict`.

        Returns
        -------
        ndarray of shape (n, 4, size, size)
            Over `pixels(images)`, the probabilities of microaneurysms, haemorrhages, hard exudates
            and soft exudates. They are smoothed from cells of 7 px, so they give no exact outline.
            At the preset "smoke" the probe is untrained, and they mean nothing.

        Examples
        --------
        >>> import capkit
        >>> data = capkit.load("simulated", n=20)
        >>> run = capkit.train("lesions", data, preset="smoke", progress=False)
        >>> run.lesions(data.table["path"][:2]).shape
        (2, 4, 96, 96)
        """
        stem, device, found = self._stem, prediction_device(self._device), []
        if not isinstance(stem, FrozenStem) or stem.encoder.probe is None:
            raise ValueError(f"Only the recipe 'lesions' finds lesions, and this is {self}.")
        encoder: Any = placed_copy(stem.encoder, device)
        for pixels in self._batches(_listed(images)):
            maps = encoder.stages(normalise(pixels.to(device), normalisation=stem.normalisation))
            cells = encoder.probe(torch.cat(maps, dim=1)).sigmoid().cpu()
            found.append(nn.functional.interpolate(cells, pixels.shape[1:3], mode="bilinear"))
        return torch.cat(found).numpy()

    def module(self, task: str | None = None) -> nn.Module:
        """The whole grader as one module, with its normalisation and any frozen encoder.

        It is a copy, on the CPU and in evaluation mode, and passes through `torch.export` and ONNX.

        Parameters
        ----------
        task : {"dr", "dme"}, optional
            For a run of two tasks, the only one to give.

        Returns
        -------
        torch.nn.Module
            It takes what `pixels` gives, as a tensor (n, size, size, 3) from 0 to 255, and gives
            probabilities (n, C). With two tasks it gives a dict of them.

        Examples
        --------
        >>> import capkit
        >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
        >>> import torch
        >>> pixels = torch.from_numpy(run.pixels(run.table["path"][:2]))
        >>> run.module()(pixels).shape
        torch.Size([2, 5])
        """
        tasks = tuple(self.grade_names) if task is None else (self._task(task),)
        grader = copy.deepcopy(Grader(self._stem, self.method, tasks)).eval()
        for part in grader.modules():
            if isinstance(part, FrozenEncoder):
                part.mixed = False  # it may be bound for any machine
        return grader

    def outputs(self, images: Images, *, cached: bool = False) -> Tensors:
        """All that the network gives for some photographs.

        Parameters
        ----------
        images
            As in `predict`.
        cached : bool
            Keep prepared files, and their frozen features, for the next run that asks.

        Returns
        -------
        dict of Tensor
            Each has a row for each photograph: the task's logits (n, C), "latent" (n, d), and more.

        Examples
        --------
        >>> import capkit
        >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
        >>> run.outputs(run.table["path"][:2])["latent"].shape
        torch.Size([2, 128])
        """
        pictures = _listed(images)
        paths = [picture for picture in pictures if isinstance(picture, Path)]
        if not cached or len(paths) < len(pictures):
            return self._outputs(self._batches(pictures))[0]
        device = prediction_device(self._device)
        with memory_advice(LITTLE_MEMORY):
            inputs = self._stem.inputs(self._photographs(paths), device)
            batches = inputs.batches(torch.arange(len(paths)))
            outputs = evaluate(placed_copy(self.method, device), batches)
        return {name: value.cpu() for name, value in outputs.items()}

    def activation_maps(
        self,
        images: Images,
        task: str | None = None,
        grade: int | None = None,
        *,
        against: Images | None = None,
    ) -> tuple[Pixels, np.ndarray]:
        """Where in each photograph the evidence for a grade lies. `plots.activations` draws it.

        Parameters
        ----------
        images
            As in `predict`.
        task : {"dr", "dme"}, optional
            By default the run's first.
        grade : int, optional
            By default each photograph's predicted grade.
        against : optional
            A dozen or two healthy photographs, to see only what differs from them, and not the
            border that all share.

        Returns
        -------
        pixels : ndarray of shape (n, size, size, 3)
            The photographs as the network sees them.
        maps : ndarray of shape (n, size, size)
            Positive where a place speaks for the grade.

        Examples
        --------
        >>> import capkit
        >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
        >>> pixels, maps = run.activation_maps(run.table["path"][:2], grade=4)
        >>> maps.shape
        (2, 96, 96)
        """
        task = self._task(task)
        if grade is not None and grade not in range(len(self.grade_names[task])):
            raise unknown_name("grade", grade, range(len(self.grade_names[task])))
        batches = list(self._batches(_listed(images)))
        grader = Grader(self._stem, self.method, (task,))
        usual = None if against is None else torch.from_numpy(self.pixels(against))
        maps = [activation_maps(grader, pixels, task, grade, usual) for pixels in batches]
        return torch.cat(batches).numpy(), torch.cat(maps).numpy()

    def inputs(self, split: str) -> Tensor:
        """What the method was fed for a split of `table`, without augmentation. It needs the data.

        Parameters
        ----------
        split : {"train", "validation", "test"}

        Returns
        -------
        Tensor
            Normalised pictures (n, 3, size, size) or, from a frozen run, features (n, width).

        Examples
        --------
        >>> import capkit
        >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
        >>> run.method(run.inputs("test"))["latent"].shape  # the quick way to a split's latents
        torch.Size([5, 128])
        """
        table, cpu = self.table, torch.device("cpu")
        rows, photographs = (
            torch.tensor(_split(table, split).index),
            self._photographs(table["path"]),
        )
        if self._files.has(files.WEIGHTS):
            stem = self._stem
        else:  # a study dropped the weights
            stem = new_stem(self._config.settings, self._files)
            stem.fit(photographs, torch.tensor(_split(table, "train").index), cpu, False)
        return stem.inputs(photographs, cpu).batch(rows)

    def pixels(self, images: Images) -> Pixels:
        """Photographs as the network sees them: cropped to the retina, padded square and resized.

        Parameters
        ----------
        images
            As in `predict`.

        Returns
        -------
        ndarray of shape (n, size, size, 3) and of uint8

        Examples
        --------
        >>> import capkit
        >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
        >>> run.pixels(run.table["path"][:2]).shape
        (2, 96, 96, 3)
        """
        return torch.cat(list(self._batches(_listed(images)))).numpy()

    def reconstruct(self, images: Images) -> Pixels:
        """What an autoencoder that was trained on pixels rebuilds from its latent vectors.

        Parameters
        ----------
        images
            As in `predict`.

        Returns
        -------
        ndarray of shape (n, size, size, 3) and of uint8

        Examples
        --------
        >>> import capkit
        >>> data = capkit.load("simulated", n=20)
        >>> run = capkit.train("cap-wae", data, preset="smoke", epochs=1, progress=False)
        >>> run.reconstruct(data.table["path"][:2]).shape
        (2, 96, 96, 3)
        """
        decoder = getattr(self.method, "decoder", None)
        if decoder is None or len(self.method.setup.input_shape) != 3:
            raise ValueError(f"This run has no decoder to images ({self}).")
        with torch.no_grad():
            return as_pixels(decoder(self.outputs(images)["latent"]), self._stem.normalisation)

    def _doubts(self, flaws: dict[int, str], embeddings: list[Tensor]) -> dict[int, str]:
        """For each picture that could be read, why not to trust its grade."""
        far = set(self._familiar.unfamiliar(embeddings))
        unfinished = UNFINISHED if self._early else ""
        if unfinished:
            warnings.warn(
                f"These grades are from a run that is unfinished, in {self.folder}. "
                "Train it again to resume, and then open it again.",
                stacklevel=3,
            )
        return {
            row: "; ".join(filter(None, (flaw, UNFAMILIAR if row in far else "", unfinished)))
            for row, flaw in flaws.items()
        }

    def _batches(
        self,
        pictures: list[Any],
        errors: dict[int, str] | None = None,
        flaws: dict[int, str] | None = None,
    ) -> Iterator[Tensor]:
        """Prepared as in training. Given `errors`, an unreadable one is noted there, and black.

        Given `flaws`, each of the others is noted there, with its flaw or none.
        """
        familiar = Familiar() if flaws is None else self._familiar
        size, uncropped = self._config.settings.size, []

        def pixels(row: int) -> Pixels:
            try:
                ready = prepare(pictures[row], size, self.config["data"]["crop"])
            except ValueError as error:
                if errors is None:
                    raise
                errors[row] = str(error)
                return np.zeros((size, size, 3), np.uint8)
            if ready.whole_frame:
                uncropped.append(row)
            if flaws is not None:
                flaws[row] = familiar.flaw(ready)
            return ready.pixels

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            parts = torch.arange(len(pictures)).split(EVALUATION_BATCH)
            for rows in progress_bar(parts, "Grading", True, delay=5):
                # Pillow reads an open image lazily, and not safely from two threads at once.
                from_files = all(isinstance(pictures[row], Path) for row in rows)
                each = pool.map if from_files else map
                yield torch.from_numpy(np.stack(list(each(pixels, rows.tolist()))))
        warn_uncropped([_name(pictures[row], row) for row in sorted(uncropped)])

    def _outputs(self, batches: Iterable[Tensor]) -> tuple[Tensors, list[Tensor]]:
        """The method's outputs, and the embeddings by which unfamiliar pictures are known."""
        device = prediction_device(self._device)
        with memory_advice(LITTLE_MEMORY):
            stem, method = placed_copy(self._stem, device), placed_copy(self.method, device)
            with watching(stem, method) as embeddings:
                outputs = evaluate(method, (stem(pixels.to(device)) for pixels in batches))
        return {name: value.cpu() for name, value in outputs.items()}, embeddings

    @cached_property
    def _stem(self) -> Stem:
        if self._config.settings.frozen:
            self._need(files.FROZEN_ENCODER)
        return stored_stem(self._config.settings, self._files)

    def _patients(self, split: str) -> np.ndarray:
        """A number for each photograph of a held-out split, shared by one patient's."""
        part = _split(self.predictions, split)
        return patient_groups(part, np.arange(len(part)))

    @cached_property
    def _familiar(self) -> Familiar:
        return Familiar() if self._early else Familiar.read(self._files)

    def _photographs(self, paths: Iterable[str | Path]) -> Photographs:
        return cached_photographs(paths, self._config.settings.size, self.config["data"]["crop"])

    def _task(self, task: str | None) -> str:
        if task is not None and task not in self.grade_names:
            raise unknown_name("task", task, self.grade_names)
        return task or next(iter(self.grade_names))

    def _table(self, name: str) -> pd.DataFrame:
        self._need(name)
        return self._files.read_table(name)

    def _need(self, name: str) -> None:
        if not self._files.has(name):
            advice = "" if self.finished else " The run is unfinished: train it again to resume."
            raise FileNotFoundError(f"{self.folder} has no {name}.{advice}")


def compare(
    runs: Iterable[Run] | Mapping[str, Run],
    split: str = "test",
    scores: Sequence[str] = HEADLINE_SCORES,
) -> pd.DataFrame:
    """Set runs side by side, in a table to read. `Run.intervals` has the numbers.

    Parameters
    ----------
    runs : list or dict of Run
        Rows are named by the dict's keys, or else by what each run is.
    split : {"test", "validation"}
    scores : list of str
        Any of those of `capkit.score`.

    Returns
    -------
    DataFrame
        A row for each run and task, with each score and its 95% interval as "value (low to high)".

    Examples
    --------
    >>> import capkit
    >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
    >>> capkit.compare({"mine": run}, scores=["qwk", "accuracy"]).shape
    (1, 2)
    """
    named = list(runs.items()) if isinstance(runs, Mapping) else [(str(run), run) for run in runs]
    index, rows = [], []
    for name, run in named:
        for wanted in scores:
            if wanted not in run.scores:
                raise unknown_name("score", wanted, run.scores.columns)
        run.graded(split)  # names a split that the run lacks
        text = {
            key: "{:z.2f} ({:z.2f} to {:z.2f})".format(*row)
            for key, row in run.intervals.iterrows()
        }
        for task in run.grade_names:
            index.append((name, task))
            rows.append([text[split, task, wanted] for wanted in scores])
    return pd.DataFrame(
        rows,
        index=pd.MultiIndex.from_tuples(index, names=["run", "task"]),
        columns=pd.Index(scores, name=split),
    )


def _listed(images: Any) -> list[Any]:
    """One item for each picture: a Path, a PIL image or an array."""
    if isinstance(images, str | os.PathLike):
        return find_photographs(Path(images))
    is_array = isinstance(images, Tensor) or (
        isinstance(images, np.ndarray) and images.dtype.kind in "buif"
    )
    if isinstance(images, Image.Image) or (is_array and images.ndim != 4):
        images = [images]
    pictures = []
    for picture in images:
        if isinstance(picture, str | os.PathLike):
            picture = Path(picture).expanduser()
        pictures.append(picture.numpy(force=True) if isinstance(picture, Tensor) else picture)
    if not pictures:
        raise ValueError("No photographs were given.")
    return pictures


def _name(picture: Any, row: int) -> str:
    return str(picture) if isinstance(picture, Path) else f"<image {row}>"


def _split(table: pd.DataFrame, split: str) -> pd.DataFrame:
    if split not in set(table["split"]):
        raise unknown_name("split", split, table["split"].unique())
    return table[table["split"] == split]
