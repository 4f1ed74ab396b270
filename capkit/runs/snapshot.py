"""A look at a network between two epochs."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import pandas as pd
import torch

from capkit.data.cache import cached_photographs
from capkit.data.dataset import Dataset
from capkit.method import Method, Tensors, evaluate
from capkit.runs.inputs import Inputs
from capkit.runs.predictions import graded_table
from capkit.runs.stems import Stem
from capkit.utils.messages import unknown_name


class Snapshot:
    """The network at the end of an epoch: what `train` hands to `watch`.

    It grades only what it is asked to, in float32 and without augmentation, and the run ends
    as it would have unwatched. Ask while `watch` runs: afterwards the network has moved on.

    Attributes
    ----------
    epoch : int
        Counted from 0.

    Examples
    --------
    >>> import capkit
    >>> seen = []
    >>> def watch(snapshot):
    ...     seen.append(snapshot.predictions("train").assign(epoch=snapshot.epoch))
    >>> data = capkit.load("simulated", n=20)
    >>> run = capkit.train("daw", data, preset="smoke", epochs=2, watch=watch, progress=False)
    >>> len(seen), list(seen[0])[:4]
    (2, ['path', 'true_dr', 'dr', 'dr_p0'])
    """

    def __init__(
        self, epoch: int, method: Method, data: Dataset, inputs_of: Callable[[Dataset], Inputs]
    ) -> None:
        self.epoch, self._data, self._inputs_of = epoch, data, inputs_of
        self._method: Method | None = method

    def predictions(self, data: str | Dataset = "train") -> pd.DataFrame:
        """Grade a split of the run's own data, or the whole of another data set.

        Parameters
        ----------
        data : {"train", "validation", "test"} or Dataset

        Returns
        -------
        DataFrame
            A row for each photograph: path, true_dr, dr, dr_p0, dr_p1, … Of two scales that
            capkit can merge, it uses the coarser.
        """
        probabilities = self._network().probabilities(self.outputs(data))
        if isinstance(data, str):
            data = replace(self._data, table=self._data.table.iloc[self._rows(data).numpy()])
        return graded_table(probabilities, self._data.grade_names, data)

    def outputs(self, data: str | Dataset = "train") -> Tensors:
        """All that the network gives, such as "latent" and each task's logits.

        Parameters
        ----------
        data : {"train", "validation", "test"} or Dataset

        Returns
        -------
        dict of Tensor
            On the CPU, with the rows of `predictions`.
        """
        if isinstance(data, Dataset):
            batches = self._inputs_of(data).batches(torch.arange(len(data.table)))
        else:
            batches = self._inputs_of(self._data).batches(self._rows(data))
        return {name: value.cpu() for name, value in evaluate(self._network(), batches).items()}

    def expire(self) -> None:
        """Called when training goes on."""
        self._method = None

    def _network(self) -> Method:
        if self._method is None:
            raise RuntimeError(
                f"The network has trained on since epoch {self.epoch}. Ask a snapshot inside "
                "`watch`, and keep its answers."
            )
        return self._method

    def _rows(self, split: str) -> torch.Tensor:
        splits = self._data.table["split"]
        if not isinstance(split, str) or split not in set(splits):
            raise ValueError(
                f"{unknown_name('split', split, splits.unique())} For other photographs, give a "
                "Dataset from capkit.load."
            )
        return torch.tensor(splits.index[splits == split])


class Watcher:
    """Hands `watch` a snapshot after each epoch. Other data sets are prepared only once."""

    def __init__(
        self,
        watch: Callable[[Snapshot], object],
        method: Method,
        stem: Stem,
        data: Dataset,
        inputs: Inputs,
        device: torch.device,
    ) -> None:
        @lru_cache(maxsize=4)
        def inputs_of(wanted: Dataset) -> Inputs:
            if wanted is data:
                return inputs
            photographs = cached_photographs(wanted.table["path"], stem.settings.size, data.crop)
            return stem.inputs(photographs, device)

        self.watch, self.given = watch, (method, data, inputs_of)

    def show(self, epoch: int) -> None:
        snapshot = Snapshot(epoch, *self.given)
        try:
            self.watch(snapshot)
        finally:
            snapshot.expire()
