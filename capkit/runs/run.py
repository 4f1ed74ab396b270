"""A trained model, opened from its folder."""

import copy
import os
import shutil
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from capkit.clinic import doubts
from capkit.clinic.activation_maps import activation_maps
from capkit.data.cache import Photographs, cached_photographs
from capkit.data.catalogue import Source, as_dataset
from capkit.data.dataset import Dataset, true_where
from capkit.data.groups import patient_groups
from capkit.data.photographs import Pixels, Prepared, prepare
from capkit.data.scales import place_of
from capkit.evaluation import intervals, with_temperature
from capkit.method import Method, Tensors
from capkit.runs import folder as files
from capkit.runs.devices import prediction_device
from capkit.runs.folder import RunFolder
from capkit.runs.grader import Grader, grade
from capkit.runs.inputs import EVALUATION_BATCH, as_pixels, normalise
from capkit.runs.pictures import Images, beside, listed, names_of
from capkit.runs.predictions import answers, graded_table, prediction_table, with_names
from capkit.runs.results import Results, split_of
from capkit.runs.split import taught_the_probe
from capkit.runs.stems import Stem, new_stem, stored_stem
from capkit.utils.messages import memory_advice, progress_bar, some_of
from capkit.zoo.encoders import CPU, place, placed_copy
from capkit.zoo.recipes import Builder

LITTLE_MEMORY = (
    "Close other programs, or give fewer or smaller photographs at a time. If it was a GPU's "
    "memory, set CAPKIT_DEVICE=cpu."
)


def open_run(folder: str | Path, *, method: type[Method] | None = None) -> "Run":
    """Open a run folder, finished or not. It needs neither the data nor a download.

    To grade with a run of your own class, pass that class as `method`.
    """
    return Run(RunFolder(folder), method)


class Run(Results):
    """A trained model with its history and scores: what `train` and `open_run` return.

    Attributes
    ----------
    folder : Path
    config : dict
        The recipe, every setting that applied, the data's fingerprint and the packages' versions.
    grade_names : dict
        For each task, its scale from the mildest grade.
    """

    def __init__(
        self, folder: RunFolder, method: Builder | None, device: str = "", stem: Stem | None = None
    ) -> None:
        super().__init__(folder, method)
        self._device = device or self._config.settings.device  # a run may be resumed on another
        if stem is not None:  # training has it at hand
            self._stem = stem

    @cached_property
    def method(self) -> Method:
        """The trained `Method` at the kept epoch, on the CPU, in evaluation mode."""
        self._early = not self.finished  # and so stay, if training goes on
        weights = self._files.read(files.WEIGHTS)[0]
        with memory_advice(LITTLE_MEMORY), torch.random.fork_rng(devices=[]):
            method = self._config.build(self._stem.setup(self.config["data"]["counts"], blank=True))
        method.load_state_dict(weights)
        return place(method).eval()

    def save(self, folder: str | Path) -> "Run":
        """Copy the run to a new or empty folder, and return it there. `open_run` opens it later."""
        target = Path(folder).expanduser().absolute()
        if target.resolve() != self.folder.resolve():
            if target.exists() and (target.is_file() or any(target.iterdir())):
                raise FileExistsError(f"{target} exists and is not empty. Choose a new folder.")
            draft = target.with_name(f".draft-{os.getpid()}-{target.name}")
            try:  # so that the folder appears whole or not at all
                passed_over = shutil.ignore_patterns(".lock", ".draft-*")
                shutil.copytree(self.folder, draft, ignore=passed_over)
                if target.exists():
                    target.rmdir()
                draft.rename(target)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        return Run(RunFolder(target), self._config.method, self._device)

    def predict(
        self, images: Images, *, calibrated: bool = False, column: str | None = None
    ) -> pd.DataFrame:
        """Grade photographs, prepared exactly as in training.

        Parameters
        ----------
        images : folder, table, Dataset, one picture, or a list of pictures
            A table is a DataFrame, a CSV file or a workbook. A picture is a file's path, bytes or
            stream, a PIL image, or an array. An array is RGB (height, width, 3) or grey, from 0 to
            255 or, as floats, from 0 to 1. One of four dimensions is a batch.
        calibrated : bool
            Apply the run's `temperature`, which changes no grade.
        column : str, optional
            The table's column of photographs, if its header is not a usual one.

        Returns
        -------
        DataFrame
            A row for each, in order, after a table's own columns: path, the likeliest grade dr, and
            the probabilities dr_p0, dr_p1, …, all in your own numbers. If the grades have names,
            dr_name has them. A table's own dr is kept as true_dr.

            A picture that is blank, unlike the training photographs, or has red and blue swapped
            gets no grade. Then, or if it is very dark or blurred, a column `warning` says so. If
            it cannot be read, a column `error` says why.

        Examples
        --------
        >>> import capkit
        >>> run = capkit.train("ce", capkit.load("simulated", n=20), preset="smoke", progress=False)
        >>> list(run.predict(run.table["path"][:2]))[:4]
        ['path', 'dr', 'dr_p0', 'dr_p1']
        """
        items, own = listed(images, column)
        method, tasks, flaws, errors = self.method, list(self.grade_names), [], []
        blank = np.zeros((self._config.settings.size,) * 2 + (3,), "u1")

        def noted(ready: Prepared | ValueError) -> Pixels:
            if isinstance(ready, ValueError):
                errors.append(str(ready))
                flaws.append("")
                return blank
            errors.append("")
            flaws.append(self._familiar.flaw(ready, self._crop))
            return ready.pixels

        batches = (np.stack([noted(one) for one in part]) for part in self._prepared(items))
        outputs, embeddings = self._grade(batches)
        probabilities: dict[str, Any] = method.probabilities(outputs)
        for task in tasks if calibrated else ():
            probabilities[task] = with_temperature(probabilities[task], self.temperature(task))
        table = prediction_table(probabilities, self.grade_names)

        reasons, withheld = self._familiar.doubts(flaws, embeddings, self._early)
        unread = np.array(errors) != ""
        if (withheld | unread).any():
            table = table.astype(dict.fromkeys(tasks, "Int64"))
            table.loc[withheld, tasks] = None
            table.loc[unread] = None
        table.insert(0, "path", names_of(items))
        table = with_names(table, self.grade_names)
        remarks = {"warning": np.where(unread, "", reasons).tolist(), "error": errors}
        table = table.assign(**{name: texts for name, texts in remarks.items() if any(texts)})
        if unread.any():
            message = f"Could not read, so did not grade: {some_of(table['path'][unread])}"
            warnings.warn(message, stacklevel=2)
        return beside(own, table)

    def evaluate(self, data: Dataset | Source, *, split: str | None = None) -> pd.DataFrame:
        """Score the model on other graded photographs, such as another clinic's.

        It is scored on all of `data`, or on one `split`, for the tasks that the two share. Of two
        published scales, such as five grades and seven, the coarser is used. Photographs, copies
        and patients that it has learned from are refused.

        There is a row for each (task, score): value, and low and high of a 95% interval, which
        resamples whole patients and keeps copies together.
        """
        data = as_dataset(data)
        if split is not None:
            data = replace(data, table=split_of(data.table, split))
        table = self.graded_on(data)
        tasks = table.columns.intersection(list(self.grade_names))
        parts = {task: intervals(*answers(table, task), patients=table["group"]) for task in tasks}
        return pd.concat(parts, names=["task"])

    def graded_on(self, data: Dataset) -> pd.DataFrame:
        """What `evaluate` scores: `predictions` for other data, with each photograph's `group`."""
        self._files.read(files.SCORES)  # which refuses an unfinished run
        rows = true_where(data.table.reset_index(drop=True), True)
        photographs = self._photographs(rows["path"])
        if objection := photographs.objection():
            raise ValueError(objection)
        self._files.seen().refuse(rows, photographs, data.same_patients, "test")
        probabilities = self.method.probabilities(self.outputs(rows["path"], cached=True))
        table = graded_table(probabilities, self.grade_names, replace(data, table=rows))
        taught = taught_the_probe(self._config.settings, photographs)
        if taught.any():
            message = f"Left out {taught.sum()} photographs whose masks taught the lesion probe."
            warnings.warn(message, stacklevel=3)
        return table.assign(group=patient_groups(rows, photographs.groups))[~taught]

    def outputs(self, images: Images, *, cached: bool = False) -> Tensors:
        """All that the network gives, with a row for each image: the task's logits, "latent", …

        With `cached`, prepared files and their frozen features are kept for the next run that asks.
        """
        items, device = listed(images)[0], prediction_device(self._device)
        if not cached or not items or not all(isinstance(item, Path) for item in items):
            return self._grade(self._pixels(items))[0]
        with memory_advice(LITTLE_MEMORY):
            inputs = self._stem.inputs(self._photographs(items), device)
            batches = inputs.batches(torch.arange(len(items)))
            return grade(self._stem, placed_copy(self.method, device), batches)[0]

    def inputs(self, split: str) -> Tensor:
        """What the method was fed for a split of `table`, without augmentation. It needs the data.

        That is normalised pictures (n, 3, size, size) or, in a frozen run, features (n, width).
        """
        table = self.table
        rows, train = (torch.tensor(split_of(table, name).index) for name in (split, "train"))
        photographs = self._photographs(table["path"])
        if self._files.has(files.WEIGHTS):
            return self._stem.inputs(photographs, CPU).batch(rows)
        stem = new_stem(self._config.settings, self._files)  # a study has dropped the weights
        return stem.inputs(photographs, CPU, fit_on=train).batch(rows)

    def pixels(self, images: Images, *, cached: bool = False) -> Pixels:
        """Photographs as the network sees them, cropped and resized: bytes (n, size, size, 3).

        With `cached`, they are files, and are prepared only once, as those of training are.
        """
        if cached:
            photographs = self._photographs(listed(images)[0])
            return photographs.pixels(range(len(photographs)))
        return np.concatenate(list(self._pixels(listed(images)[0])))

    @torch.no_grad()
    def reconstruct(self, images: Images) -> Pixels:
        """What an autoencoder rebuilds from its latent vectors, in the shape of `pixels`."""
        decoder = getattr(self.method, "decoder", None)
        if decoder is None or len(self.method.setup.input_shape) != 3:
            raise ValueError(f"This run has no decoder to images ({self}).")
        return as_pixels(decoder(self.outputs(images)["latent"]), self._stem.normalisation)

    @torch.no_grad()
    def lesions(self, images: Images) -> np.ndarray:
        """Where the recipe "lesions" sees each kind of lesion. `plots.lesions` outlines them.

        Over `pixels(images)`, it gives the probabilities (n, 4, size, size) of microaneurysms,
        haemorrhages, hard exudates and soft exudates. They are smoothed from cells of 7 px. At the
        preset "smoke" the probe is untrained, and they mean nothing.
        """
        stem, device, found = self._stem, prediction_device(self._device), []
        if not stem.encoder or stem.encoder.probe is None:
            raise ValueError(f"Only the recipe 'lesions' finds lesions, and this is {self}.")
        encoder: Any = placed_copy(stem.encoder, device)
        for pixels in map(torch.from_numpy, self._pixels(listed(images)[0])):
            maps = encoder.stages(normalise(pixels.to(device), normalisation=stem.normalisation))
            cells = encoder.probe(torch.cat(maps, dim=1)).sigmoid().cpu()
            found.append(nn.functional.interpolate(cells, pixels.shape[1:3], mode="bilinear"))
        return torch.cat(found).numpy()

    def activation_maps(
        self,
        images: Images,
        task: str | None = None,
        grade: int | str | None = None,
        *,
        against: Images | None = None,
    ) -> tuple[Pixels, np.ndarray]:
        """The photographs' `pixels`, and maps (n, size, size) of where each speaks for a `grade`.

        `grade` is as in `screening`, and by default each photograph's predicted one. Give a dozen
        healthy photographs as `against` to see only what differs from them, and not their border.
        """
        task, pixels = self._task(task), torch.from_numpy(self.pixels(images))
        place = None if grade is None else place_of(grade, self.grade_names[task])
        usual = None if against is None else torch.from_numpy(self.pixels(against))
        grader = Grader(self._stem, self.method, (task,))
        parts = pixels.split(EVALUATION_BATCH)
        maps = [activation_maps(grader, part, place, usual) for part in parts]
        return pixels.numpy(), torch.cat(maps).numpy()

    def module(self, task: str | None = None) -> nn.Module:
        """The whole model as one module, which passes through `torch.export` and ONNX.

        It takes `pixels` as a tensor, and gives probabilities (n, C). With two tasks it gives a
        dict of them, unless you name one. It is a copy, on the CPU and in evaluation mode.
        """
        tasks = tuple(self.grade_names) if task is None else (self._task(task),)
        grader = copy.deepcopy(Grader(self._stem, self.method, tasks)).eval()
        if grader.stem.encoder:
            grader.stem.encoder.mixed = False  # it may be bound for any machine
        return grader

    @cached_property
    def _stem(self) -> Stem:
        return stored_stem(self._config.settings, self._files)

    @cached_property
    def _familiar(self) -> doubts.Familiar:
        if self._early or not self._files.has(files.FAMILIAR):
            return doubts.Familiar()
        tensors, limits = self._files.read(files.FAMILIAR)
        return doubts.Familiar(**limits, **tensors)

    @property
    def _crop(self) -> bool:
        return self.config["data"]["crop"]

    def _grade(self, batches: Iterable[Pixels]) -> tuple[Tensors, Tensor | None]:
        device = prediction_device(self._device)
        with memory_advice(LITTLE_MEMORY):
            stem, method = placed_copy(self._stem, device), placed_copy(self.method, device)
            return grade(stem, method, (stem(torch.from_numpy(one).to(device)) for one in batches))

    def _prepared(self, items: list[Any]) -> Iterator[list[Prepared | ValueError]]:
        """Batch by batch, each picture as in training, or else why it cannot be read."""

        def ready(item: Any) -> Prepared | ValueError:
            if isinstance(item, ValueError):
                return item
            size, white = self._config.settings.size, self.config["data"]["white"]
            try:
                return prepare(item, size, self._crop, white)
            except ValueError as error:
                return error

        if not items:
            raise ValueError("No photographs were given.")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            # Pillow reads an open image lazily, and not safely from two threads at once.
            each = pool.map if all(isinstance(item, Path) for item in items) else map
            starts = range(0, len(items), EVALUATION_BATCH)
            for start in progress_bar(starts, "Grading", True, delay=5):
                yield list(each(ready, items[start : start + EVALUATION_BATCH]))

    def _pixels(self, items: list[Any]) -> Iterator[Pixels]:
        for part in self._prepared(items):
            for error in (one for one in part if isinstance(one, ValueError)):
                raise error
            yield np.stack([one.pixels for one in part if isinstance(one, Prepared)])

    def _photographs(self, paths: Iterable[str | Path]) -> Photographs:
        size, white = self._config.settings.size, self.config["data"]["white"]
        return cached_photographs(paths, size, self._crop, white=white)
