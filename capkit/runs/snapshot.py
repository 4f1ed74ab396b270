"""A look at a network between two epochs."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd
import torch

from capkit.data.dataset import Dataset
from capkit.method import Method, Tensors, evaluate
from capkit.runs.inputs import Inputs
from capkit.runs.predictions import graded_table
from capkit.runs.split import Split
from capkit.utils.messages import unknown_name


class Snapshot:
    """The network at the end of an epoch: what `train` hands to `watch`.

    It grades only what it is asked to, in float32 and without augmentation, and the run ends
    as it would have unwatched. Ask while `watch` runs: afterwards the network has moved on.
    Its `epoch` is counted from 0.
    """

    def __init__(
        self, epoch: int, method: Method, split: Split, inputs_of: Callable[[Dataset], Inputs]
    ) -> None:
        self.epoch, self._method, self._split, self._inputs_of = epoch, method, split, inputs_of
        self.expired = False

    def predictions(self, data: str | Dataset = "train") -> pd.DataFrame:
        """Grade the run's "train", "validation" or "test" split, or the whole of another data set.

        There is a row for each photograph: path, true_dr, dr, dr_p0, dr_p1, … Of two scales that
        capkit can merge, it uses the coarser.
        """
        probabilities, split = self._method.probabilities(self.outputs(data)), self._split
        if isinstance(data, str):
            rows = split.table[split.table["split"] == data]
            data = replace(split.data, table=rows, grade_names=split.scales)
        return graded_table(probabilities, split.scales, data)

    def outputs(self, data: str | Dataset = "train") -> Tensors:
        """All that the network gives, such as "latent", with the rows of `predictions`."""
        if self.expired:
            raise RuntimeError(
                f"The network has trained on since epoch {self.epoch}. Ask a snapshot inside "
                "`watch`, and keep its answers."
            )
        splits = list(self._split.table["split"].unique())
        if isinstance(data, Dataset):
            batches = self._inputs_of(data).batches(torch.arange(len(data.table)))
        elif isinstance(data, str) and data in splits:
            batches = self._inputs_of(self._split.data).batches(self._split.rows(data))
        else:
            error = unknown_name("split", data, splits)
            raise ValueError(f"{error} For other photographs, give a Dataset from capkit.load.")
        return {name: value.cpu() for name, value in evaluate(self._method, batches).items()}
