"""A trained grader, opened from its folder."""

import copy
import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from capkit.clinic.activation_maps import activation_maps
from capkit.clinic.doubts import Familiar
from capkit.data.cache import Photographs, cached_photographs
from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.data.photographs import Pixels
from capkit.data.splits import patient_groups
from capkit.evaluation import intervals, with_temperature
from capkit.method import Method, Tensors, evaluate
from capkit.runs import folder as files
from capkit.runs.devices import prediction_device
from capkit.runs.folder import RunFolder
from capkit.runs.frozen import FrozenEncoder
from capkit.runs.grader import LITTLE_MEMORY, Grader, outputs_of, read_familiar, with_remarks
from capkit.runs.inputs import as_pixels, normalise
from capkit.runs.leaks import seen_by
from capkit.runs.pictures import Images, Pictures
from capkit.runs.predictions import (
    answers,
    graded_table,
    shared_tasks,
)
from capkit.runs.results import Results, split_of
from capkit.runs.stems import FrozenStem, Stem, new_stem, stored_stem
from capkit.utils.messages import memory_advice, some_of, unknown_name
from capkit.zoo.encoders import place, placed_copy
from capkit.zoo.recipes import Builder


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


class Run(Results):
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
        method: Builder | None,
        stem: Stem | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__(folder, method)
        self._device = device or self._config.settings.device  # a run may be resumed on another
        self._just_trained = stem is not None
        if stem is not None:  # training has it at hand
            self._stem = stem

    @cached_property
    def method(self) -> Method:
        """The trained `Method` at the kept epoch, on the CPU, in evaluation mode."""
        self._need(files.WEIGHTS)
        self._early = not (self._just_trained or self.finished)  # and so stay, if training goes on
        with torch.random.fork_rng(devices=[]):
            method = self._config.build(self._stem.setup(self.config["data"]["counts"], blank=True))
        method.load_state_dict(self._files.read_tensors(files.WEIGHTS)[0])
        return place(method).eval()

    def predict(self, images: Images, *, calibrated: bool = False) -> pd.DataFrame:
        """Grade photographs, prepared exactly as in training.

        Parameters
        ----------
        images : folder, DataFrame, Dataset, one picture, or a list of pictures
            A picture is a file's path, bytes or stream, a PIL image, or an array. An array is RGB
            (height, width, 3) or grey (height, width), of any size, from 0 to 255 or, as floats,
            from 0 to 1. One of four dimensions is a batch.
        calibrated : bool
            Apply the run's `temperature`, which changes no grade.

        Returns
        -------
        DataFrame
            A row for each, in order: path, dr, dr_p0, dr_p1, … A picture that is no file has its
            place in the list as its path, such as "<image 0>". If some cannot be read, it warns;
            their grades are empty and a column `error` says why. If some should not be trusted, a
            column `warning` says why: "blank", "very dark", "red and blue look swapped", "badly
            blurred", "unlike the training photographs" or "the run is unfinished". It is empty
            for the others.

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
        method, device = self.method, prediction_device(self._device)
        pictures = self._pictures(images, self._familiar)
        outputs, embeddings = outputs_of(self._stem, method, pictures, device)
        probabilities = method.probabilities(outputs)
        if calibrated:
            for task, raw in probabilities.items():
                probabilities[task] = torch.tensor(with_temperature(raw, self.temperature(task)))
        if self._early:
            warnings.warn(
                f"These grades are from a run that is unfinished, in {self.folder}. "
                "Train it again to resume, and then open it again.",
                stacklevel=2,
            )
        doubts = self._familiar.doubts(pictures.flaws, embeddings, self._early)
        return with_remarks(probabilities, pictures, doubts)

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
            data = replace(data, table=split_of(data.table, split))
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
        for pixels in self._pictures(images):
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
        pictures, device = self._pictures(images), prediction_device(self._device)
        if not cached or len(pictures.paths) < len(pictures.items):
            return outputs_of(self._stem, self.method, pictures, device)[0]
        with memory_advice(LITTLE_MEMORY):
            inputs = self._stem.inputs(self._photographs(pictures.paths), device)
            batches = inputs.batches(torch.arange(len(pictures.paths)))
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
        batches = list(self._pictures(images))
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
            torch.tensor(split_of(table, split).index),
            self._photographs(table["path"]),
        )
        if self._files.has(files.WEIGHTS):
            stem = self._stem
        else:  # a study dropped the weights
            stem = new_stem(self._config.settings, self._files)
            stem.fit(photographs, torch.tensor(split_of(table, "train").index), cpu, False)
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
        return torch.cat(list(self._pictures(images))).numpy()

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

    @cached_property
    def _stem(self) -> Stem:
        if self._config.settings.frozen:
            self._need(files.FROZEN_ENCODER)
        return stored_stem(self._config.settings, self._files)

    @cached_property
    def _familiar(self) -> Familiar:
        return Familiar() if self._early else read_familiar(self._files)

    def _pictures(self, images: Images, familiar: Familiar | None = None) -> Pictures:
        return Pictures(images, self._config.settings.size, self.config["data"]["crop"], familiar)

    def _photographs(self, paths: Iterable[str | Path]) -> Photographs:
        return cached_photographs(paths, self._config.settings.size, self.config["data"]["crop"])
