"""How long a run would take on this machine, from a few real steps."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from capkit.data.catalogue import Source, as_dataset
from capkit.data.dataset import Dataset
from capkit.method import Method, Tensors, evaluate
from capkit.runs.config import configure
from capkit.runs.hardware import find_hardware
from capkit.runs.inputs import EVALUATION_BATCH, normalise
from capkit.runs.stems import Stem, new_stem, untrained_method
from capkit.runs.trainer import RunTrainer
from capkit.zoo.encoders import place

WARM_STEPS, TIMED_SECONDS = 2, 1.5


def estimate(
    recipe: str | type[Method],
    data: Dataset | Source,
    *,
    preset: str = "laptop",
    **settings: Any,
) -> pd.Series:
    """Say how long a run would take, by timing a few steps on noise with random weights.

    It downloads and writes nothing. Of a frozen run it times the encoder's one pass over all the
    photographs, which later runs are spared.

    The arguments are `train`'s. The result gives the encoder, size, epochs, device, precision,
    images_per_second and minutes. Validation and checkpoints come on top of those minutes.
    """
    config, data = configure(recipe, preset, **settings), as_dataset(data)
    shared, splits = config.settings, data.table["split"]
    hardware = find_hardware(shared)
    counts = {task: data.counts(task).loc["train"].tolist() for task in config.tasks(data)}
    with hardware.in_use():
        if shared.frozen:
            speed = _encoding_speed(new_stem(shared, blank=True), hardware.device)
            images = float(len(splits))
        else:
            speed = _training_speed(RunTrainer(untrained_method(config, counts), shared, hardware))
            held_out = 0 if (splits == "validation").any() else shared.validation_fraction
            images = (splits == "train").sum() * (1 - held_out) * shared.epochs
    return pd.Series(
        {
            "encoder": shared.encoder,
            "size": shared.size,
            "epochs": shared.epochs,
            "device": hardware.device.type,
            "precision": hardware.precision,
            "images_per_second": round(speed, 1),
            "minutes": round(float(images / speed / 60), 1),
        },
        name=f"{config.recipe}, {preset}",
    )


def _training_speed(trainer: RunTrainer) -> float:
    settings, device = trainer.settings, trainer.hardware.device
    count, tasks = settings.batch_size, trainer.method.setup.tasks
    pixels = _noise(count, settings.size, device)
    grades = {task: torch.randint(most, (count,), device=device) for task, most in tasks.items()}

    def training_outputs() -> Tensors:
        return evaluate(trainer.method, [normalise(pixels)])

    trainer.method.start_epoch(settings.epochs - 1, training_outputs)  # so that every term is on

    def step() -> Tensor | float:
        return trainer.step(normalise(pixels, settings.augment), grades, settings.lr).get("loss", 0)

    return count / _seconds(step)


@torch.no_grad()
def _encoding_speed(stem: Stem, device: torch.device) -> float:
    pixels = _noise(EVALUATION_BATCH, stem.settings.size, device)
    place(stem, device)
    return len(pixels) / _seconds(lambda: stem(pixels).sum())


def _noise(count: int, size: int, device: torch.device) -> Tensor:
    return torch.randint(256, (count, size, size, 3), dtype=torch.uint8, device=device)


def _seconds(step: Callable[[], Tensor | float]) -> float:
    seconds: list[float] = []
    while len(seconds) <= WARM_STEPS or sum(seconds[WARM_STEPS:]) < TIMED_SECONDS:
        started = time.perf_counter()
        float(step())  # waits for the device
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds[WARM_STEPS:]))
