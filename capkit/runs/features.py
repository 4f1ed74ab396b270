"""A data set as tensors, for `fit` or a loop of your own."""

from typing import Any

from torch import Tensor

from capkit.data.cache import cached_photographs
from capkit.data.catalogue import Source, as_dataset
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
    data: Dataset | Source,
    *,
    preset: str = "laptop",
    seed: int = 0,
    progress: bool = True,
    **settings: Any,
) -> dict[str, tuple[Tensor, Tensor | Tensors]]:
    """A frozen encoder's features of every photograph, with the grades. They are computed once.

    The result has a pair for "train", "validation" and, if there is one, "test": the features
    (n, width), and the grades (n,) counted from 0. With several tasks the grades are a dict. The
    features are standardised over "train", and are what a run with `frozen=True` is fed.

    The arguments are `train`'s, and the settings may be task, encoder, weights, size, pooling,
    validation_fraction, device and precision.

    Examples
    --------
    >>> import capkit
    >>> inputs, grades = capkit.features(capkit.load("simulated", n=20), preset="smoke")["test"]
    >>> inputs.shape, grades.shape
    (torch.Size([5, 128]), torch.Size([5]))
    """
    for name in settings.keys() - SETTINGS:
        raise unknown_name("setting of features", name, SETTINGS)
    config, data = configure("ce", preset, seed, frozen=True, **settings), as_dataset(data)
    photographs = cached_photographs(data.table["path"], config.settings.size, data.crop, progress)
    split, device = Split(config, data, photographs), choose_device(config.settings.device)
    inputs = new_stem(config.settings).inputs(photographs, device, progress, split.rows("train"))
    found = {}
    for name in SPLITS:
        if len(rows := split.rows(name)):
            grades = {task: truth[rows] for task, truth in split.grades.items()}
            found[name] = (
                inputs.batch(rows).cpu(),
                grades if len(grades) > 1 else grades.popitem()[1],
            )
    return found
