"""How long a run would take on this machine, from a few real steps."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.methods.base import Method
from capkit.methods.encoders import Encoder
from capkit.training.assembly import chosen_tasks, untrained_method
from capkit.training.hardware import (
    choose_device,
    choose_precision,
    new_accelerator,
    own_random_numbers,
    within_memory,
)
from capkit.training.inputs import EVALUATION_BATCH, channels_last, normalised
from capkit.training.learner import Learner
from capkit.training.recipes import find_recipe, resolve
from capkit.training.settings import Settings

WARM_STEPS, TIMED_SECONDS = 2, 1.5


def estimate(
    recipe: str | type[Method],
    data: Dataset | str | Path,
    *,
    preset: str = "laptop",
    **settings: Any,
) -> pd.Series:
    """Time training steps on noise, with random weights, and scale up to the whole run.

    It downloads and writes nothing. Validation and checkpoints come on top of `minutes`. Of a
    frozen run it times the encoder's one pass over all photographs, which later runs are spared.
    """
    name, found = find_recipe(recipe)
    shared, own = resolve(found, preset, settings)
    data = data if isinstance(data, Dataset) else load(data)
    device = choose_device(shared.device)
    accelerator = new_accelerator(device, precision := choose_precision(device, shared.precision))
    counts = {
        t: data.counts(t).loc["train"].tolist() for t in chosen_tasks(name, shared.task, data)
    }
    splits = data.table["split"]
    with within_memory(shared), own_random_numbers(device):
        if shared.frozen:
            speed, images = _encoding_speed(shared, device), float(len(splits))
        else:
            method = untrained_method(found.method, shared, own, counts)
            speed = _training_speed(Learner(method, shared, accelerator), shared)
            carved = 0 if (splits == "validation").any() else shared.validation_fraction
            images = (splits == "train").sum() * (1 - carved) * shared.epochs
    return pd.Series(
        {
            "encoder": shared.encoder,
            "size": shared.size,
            "epochs": shared.epochs,
            "device": device.type,
            "precision": precision,
            "images_per_second": round(speed, 1),
            "minutes": round(float(images / speed / 60), 1),
        },
        name=f"{name}, {preset}",
    )


def _training_speed(learner: Learner, shared: Settings) -> float:
    device, count = learner.accelerator.device, shared.batch_size
    tasks, pixels = learner.method.setup.tasks, _noise(count, shared.size, device)
    grades = {task: torch.randint(most, (count,), device=device) for task, most in tasks.items()}

    def step() -> Tensor | float:
        return learner.step(normalised(pixels, device, shared.augment), grades, shared.lr)["loss"]

    return count / _seconds(step)


@torch.no_grad()
def _encoding_speed(shared: Settings, device: torch.device) -> float:
    encoder = Encoder(shared.encoder, shared.size, "random", pooling=shared.pooling)
    channels_last(encoder.to(device).eval())
    pixels = _noise(EVALUATION_BATCH, shared.size, device)
    return len(pixels) / _seconds(lambda: encoder(normalised(pixels, device)).sum())


def _noise(count: int, size: int, device: torch.device) -> Tensor:
    return torch.randint(256, (count, size, size, 3), dtype=torch.uint8, device=device)


def _seconds(step: Callable[[], Tensor | float]) -> float:
    seconds: list[float] = []
    while len(seconds) <= WARM_STEPS or sum(seconds[WARM_STEPS:]) < TIMED_SECONDS:
        started = time.perf_counter()
        float(step())  # waits for the device
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds[WARM_STEPS:]))
