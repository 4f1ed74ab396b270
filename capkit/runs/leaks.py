"""No score is given on an image, a copy or a patient that the model has learned from.

Within one data set, training gives up the rows that leak (see `Split`). Learning that is over
cannot be undone, so a run keeps a record of it, by which other data are checked.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch

from capkit.data.cache import Photographs
from capkit.data.copies import are_among
from capkit.data.groups import patient_keys
from capkit.method import Tensors
from capkit.utils.messages import some_of


@dataclass(frozen=True)
class Seen:
    """The photographs and patients that a model, or any that it started from, has learned from."""

    signatures: np.ndarray = field(default_factory=lambda: np.empty((0, 64)))
    files: Sequence[str] = ()  # digests or names, where there is no signature
    patients: Sequence[str] = ()
    validated: "Seen | None" = None  # these only chose an epoch, and so may validate again

    @classmethod
    def of(cls, table: pd.DataFrame, photographs: Photographs) -> "Seen":
        """From the training and validation rows of a table, whose index is into `photographs`."""

        def part(split: str, validated: Seen | None = None) -> Seen:
            rows = table[table["split"] == split]
            found = [photographs.summaries[row].signature for row in rows.index]
            signatures = np.array([one for one in found if one is not None]).reshape(-1, 64)
            return cls(signatures, (), sorted(set(patient_keys(rows).dropna())), validated)

        return part("train", part("validation"))

    def __add__(self, other: "Seen") -> "Seen":
        ours, theirs = self.validated, other.validated
        return Seen(
            np.concatenate([self.signatures, other.signatures]),
            [*self.files, *other.files],
            sorted({*self.patients, *other.patients}),
            ours + theirs if ours and theirs else ours or theirs,
        )

    def knows(
        self, table: pd.DataFrame, photographs: Photographs, same_patients: bool | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row: whether its photograph was trained on, and whether its patient's ID was."""
        names = table["path"].map(os.path.basename)
        digests = np.take(photographs.digests, table.index)
        images = are_among(self.signatures, photographs.signatures[table.index])
        images |= names.isin(self.files).to_numpy() | pd.Index(digests).isin(self.files)
        patients = patient_keys(table).isin(() if same_patients is False else self.patients)
        return images, patients.to_numpy()

    def refuse(
        self, table: pd.DataFrame, photographs: Photographs, same_patients: bool | None, role: str
    ) -> None:
        """Raise if a score on the rows of `table` would flatter the model."""
        seen = self if role == "validation" else self + (self.validated or Seen())
        images, patients = seen.knows(table, photographs, same_patients)
        if images.any():
            raise ValueError(
                f"The model has learned from {images.sum()} of these {len(table)} {role} "
                f"photographs, so they would flatter it: {some_of(table['path'][images])}. "
                "Leave them out."
            )
        if patients.any():
            raise ValueError(
                f"The model has learned from patients with the IDs of these {role} photographs: "
                f"{some_of(table['patient'][patients].unique())}. If they are the same people, "
                "leave them out. If not, load the data with same_patients=False."
            )

    def to_tensors(self) -> tuple[Tensors, dict[str, list[Sequence[str]]]]:
        parts = {"train": self, "validation": self.validated or Seen()}
        tensors = {name: torch.tensor(one.signatures).float() for name, one in parts.items()}
        return tensors, {name: [one.files, one.patients] for name, one in parts.items()}

    @classmethod
    def from_tensors(cls, tensors: Tensors, notes: dict[str, list[list[str]]]) -> "Seen":
        (files, patients), (_, validating) = notes["train"], notes["validation"]
        validated = cls(tensors["validation"].numpy(), (), validating)
        return cls(tensors["train"].numpy(), files, patients, validated)
