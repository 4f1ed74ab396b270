"""How long a run would take on this machine, from a few real steps."""

import time
from typing import Any

import numpy as np
import pandas as pd
import torch

from capkit.data.dataset import Dataset
from capkit.methods.base import Method
from capkit.training.assembly import chosen_tasks, untrained_method
from capkit.training.hardware import (
    choose_device,
    choose_precision,
    new_accelerator,
    own_random_numbers,
    within_memory,
)
from capkit.training.inputs import normalised
from capkit.training.learner import Learner
from capkit.training.recipes import find_recipe, resolve

WARM_STEPS, TIMED_SECONDS = 2, 1.5


def estimate(
    recipe: str | type[Method], data: Dataset, *, preset: str = "laptop", **settings: Any
) -> pd.Series:
    """Time training steps on noise, with random weights, and scale up to the whole run.

    It downloads and writes nothing. Validation and checkpoints come on top of `minutes`.
    """
    name, found = find_recipe(recipe)
    shared, own = resolve(found, preset, settings)
    if shared.frozen:
        raise ValueError("A run on frozen features takes seconds: train it to see.")
    device = choose_device(shared.device)
    accelerator = new_accelerator(device, precision := choose_precision(device, shared.precision))
    counts = {
        t: data.counts(t).loc["train"].tolist() for t in chosen_tasks(name, shared.task, data)
    }
    with within_memory(shared), own_random_numbers(device):
        method = untrained_method(found.method, shared, own, counts)
        learner = Learner(method, shared, accelerator)
        shape = (shared.batch_size, shared.size, shared.size, 3)
        pixels = torch.randint(256, shape, dtype=torch.uint8, device=device)
        grades = {t: torch.randint(len(c), shape[:1], device=device) for t, c in counts.items()}
        seconds: list[float] = []
        while len(seconds) <= WARM_STEPS or sum(seconds[WARM_STEPS:]) < TIMED_SECONDS:
            started, inputs = time.perf_counter(), normalised(pixels, device, shared.augment)
            record = learner.step(inputs, grades, shared.lr)
            float(record["loss"])  # waits for the device
            seconds.append(time.perf_counter() - started)
    speed = shared.batch_size / float(np.median(seconds[WARM_STEPS:]))
    splits = data.table["split"]
    carved = 0 if (splits == "validation").any() else shared.validation_fraction
    images = (splits == "train").sum() * (1 - carved)
    return pd.Series(
        {
            "encoder": shared.encoder,
            "size": shared.size,
            "epochs": shared.epochs,
            "device": device.type,
            "precision": precision,
            "images_per_second": round(speed, 1),
            "minutes": round(float(images * shared.epochs / speed / 60), 1),
        },
        name=f"{name}, {preset}",
    )
