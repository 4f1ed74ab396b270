"""One network from pixels to probabilities: a stem that is never trained, and then the method."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import asdict

import pandas as pd
import torch
from torch import Tensor, nn

from capkit.clinic.doubts import Familiar, summarise, watching
from capkit.data.cache import Photographs
from capkit.method import Method, Tensors, evaluate
from capkit.runs.folder import FAMILIAR, RunFolder
from capkit.runs.inputs import Inputs
from capkit.runs.pictures import Pictures
from capkit.runs.predictions import prediction_table
from capkit.runs.split import Split
from capkit.runs.stems import FrozenStem, Stem
from capkit.utils.messages import memory_advice, some_of
from capkit.zoo.encoders import placed_copy

FEWEST_FAMILIAR = 50  # validation eyes that can stand for the training set
LITTLE_MEMORY = (
    "Close other programs, or give fewer or smaller photographs at a time. If it was a GPU's "
    "memory, set CAPKIT_DEVICE=cpu."
)


class Grader(nn.Module):
    """What `Run.module` gives: bytes (n, size, size, 3) in, and probabilities (n, C) out.

    With several `tasks` it gives a dict of them.
    """

    def __init__(self, stem: Stem, method: Method, tasks: tuple[str, ...]) -> None:
        super().__init__()
        self.stem, self.method, self.tasks = stem, method, tasks

    def forward(self, pixels: Tensor) -> Tensor | Tensors:
        probabilities = self.method.probabilities(self.outputs(pixels))
        if len(self.tasks) == 1:
            return probabilities[self.tasks[0]]
        return {task: probabilities[task] for task in self.tasks}

    def outputs(self, pixels: Tensor) -> Tensors:
        """All that the method gives, such as its latents and logits."""
        return self.method(self.stem(pixels))


def outputs_of(
    stem: Stem, method: Method, batches: Iterable[Tensor], device: torch.device
) -> tuple[Tensors, list[Tensor]]:
    """The method's outputs on pixels, and the embeddings by which unfamiliar ones are known."""
    with memory_advice(LITTLE_MEMORY):
        stem, method = placed_copy(stem, device), placed_copy(method, device)
        with _embeddings(stem, method) as embeddings:
            outputs = evaluate(method, (stem(pixels.to(device)) for pixels in batches))
    return {name: value.cpu() for name, value in outputs.items()}, embeddings


def with_remarks(
    probabilities: Tensors, pictures: Pictures, doubts: dict[int, str]
) -> pd.DataFrame:
    """`Run.predict`'s table, with its columns `warning` and `error` where they are needed."""
    table, errors = prediction_table(probabilities), pictures.errors
    table.insert(0, "path", pictures.names)
    if errors:
        unread = table["path"][sorted(errors)].tolist()
        warnings.warn(f"Could not read, so did not grade: {some_of(unread)}", stacklevel=3)
        table = table.astype(dict.fromkeys(probabilities, "Int64"))
        table.loc[list(errors), table.columns[1:]] = None
    for column, remarks in {"warning": doubts, "error": errors}.items():
        if any(remarks.values()):
            table[column] = [remarks.get(row, "") for row in table.index]
    return table


def grade_held_out(grader: Grader, split: Split, inputs: Inputs) -> tuple[Tensors, Familiar]:
    """The outputs for validation and test, and a summary of what is familiar."""
    stem, method, held_out = grader.stem, grader.method, split.rows("validation", "test")
    with _embeddings(stem, method) as graded:
        outputs = evaluate(method, inputs.batches(held_out))
    # An encoder takes seconds over the training eyes, and has just passed over the validation eyes.
    reuse = not isinstance(stem, FrozenStem) and sum(map(len, graded)) == len(held_out)
    reuse = reuse and len(split.rows("validation")) >= FEWEST_FAMILIAR

    def embed(photographs: Photographs, rows: Tensor) -> list[Tensor]:
        fed = inputs
        if photographs is not split.photographs:
            fed = stem.inputs(photographs, next(method.parameters()).device)
        elif reuse:
            return [torch.cat(graded)[torch.isin(held_out, rows)]]
        with _embeddings(stem, method) as embeddings:
            evaluate(method, fed.batches(rows))
        return embeddings

    rows = split.rows("validation" if reuse else "train")
    return outputs, summarise(split.photographs, rows, embed)


def write_familiar(folder: RunFolder, familiar: Familiar) -> None:
    limits = asdict(familiar)
    folder.write_tensors(FAMILIAR, {"centres": limits.pop("centres")}, limits)


def read_familiar(folder: RunFolder) -> Familiar:
    if not folder.has(FAMILIAR):
        return Familiar()
    tensors, limits = folder.read_tensors(FAMILIAR)
    return Familiar(**limits, centres=tensors["centres"])


def _embeddings(stem: Stem, method: Method) -> AbstractContextManager[list[Tensor]]:
    return watching(method, stem.last_stage if isinstance(stem, FrozenStem) else None)
