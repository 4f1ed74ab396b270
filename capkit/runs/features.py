"""A data set as tensors, for `fit` or a loop of your own."""

from pathlib import Path
from typing import Any

from torch import Tensor

from capkit.data.catalogue import load
from capkit.data.dataset import SPLITS, Dataset
from capkit.method import Tensors
from capkit.runs.config import configure
from capkit.runs.devices import choose_device
from capkit.runs.split import Split
from capkit.runs.stems import new_stem
from capkit.utils.messages import unknown_name

SETTINGS = (
    *("task", "encoder", "weights", "size", "pooling"),
    *("validation_fraction", "device", "precision"),
)


def features(
    data: Dataset | str | Path,
    *,
    preset: str = "laptop",
    seed: int = 0,
    progress: bool = True,
    **settings: Any,
) -> dict[str, tuple[Tensor, Tensor | Tensors]]:
    """A frozen encoder's features of every photograph, with the grades. They are computed once.

    Parameters
    ----------
    data, preset, seed, progress
        As in `train`. The seed draws the validation split.
    **settings
        `train`'s task, encoder, weights, size, pooling, validation_fraction, device and precision.

    Returns
    -------
    dict
        For "train", "validation" and, if there is one, "test": the features (n, width) and the
        grades (n,), on the CPU. With several tasks the grades are a dict. The features are
        standardised over "train", and are what a run with `frozen=True` is fed.

    Examples
    --------
    >>> import capkit
    >>> inputs, grades = capkit.features(capkit.load("simulated", n=20), preset="smoke")["test"]
    >>> inputs.shape, grades.shape
    (torch.Size([5, 128]), torch.Size([5]))
    """
    for name in settings.keys() - SETTINGS:
        raise unknown_name("setting of features", name, SETTINGS)
    config = configure("ce", preset, seed, frozen=True, **settings)
    split = Split(config, data if isinstance(data, Dataset) else load(data), progress)
    stem, device = new_stem(config.settings), choose_device(config.settings.device)
    stem.fit(split.photographs, split.rows("train"), device, progress)
    inputs, found = stem.inputs(split.photographs, device), {}
    for name in SPLITS:
        if len(rows := split.rows(name)):
            grades = {task: truth[rows] for task, truth in split.grades.items()}
            found[name] = (
                inputs.batch(rows).cpu(),
                grades if len(grades) > 1 else grades.popitem()[1],
            )
    return found
