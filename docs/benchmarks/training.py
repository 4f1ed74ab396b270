"""One network trained four ways: python docs/benchmarks/training.py FOLDER [RECIPE …]

FOLDER holds two or more full-size JPEGs, which are repeated to make up the number. Each way runs in
its own process, with the same network, size, batch and images. Its time begins after the imports.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import timm  # noqa: F401  (so that no way is charged for importing it)
import torch
from PIL import Image
from torchvision import transforms

import capkit
from capkit.data.photographs import find_photographs
from capkit.data.scales import DME_GRADES, DR_GRADES
from capkit.runs.config import configure
from capkit.runs.hardware import Hardware, choose_device, choose_precision
from capkit.runs.stems import untrained_method
from capkit.runs.train import train
from capkit.runs.trainer import RunTrainer
from capkit.zoo.encoders import IMAGENET

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("recipes", nargs="*", default=["ce", "cap-wae", "detach-daw"])
parser.add_argument("--preset", default="laptop")
parser.add_argument("--images", type=int, default=96)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--ways", default="usual,tuned,capkit,bare", help="also: compiled")
parser.add_argument("--way", help=argparse.SUPPRESS)
given = parser.parse_args()
device = choose_device()
precision = choose_precision(device)


class Files(torch.utils.data.Dataset):
    def __init__(self, paths, size):
        self.paths = paths
        self.transform = transforms.Compose(
            [
                transforms.Resize((size, size)),
                transforms.RandomHorizontalFlip(),
                transforms.RandomVerticalFlip(),
                transforms.ColorJitter(0.1, 0.1, 0.1),
                transforms.ToTensor(),
                transforms.Normalize(*IMAGENET),
            ]
        )

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        return self.transform(Image.open(self.paths[row]).convert("RGB")), row % 3


def network(recipe):
    config = configure(recipe, given.preset)
    counts = {"dr": [1] * 5} | ({"dme": [1] * 3} if config.settings.task == "both" else {})
    method, settings = untrained_method(config, counts).to(device), config.settings
    # As in the last epoch, so that CAP-WAE has a prior to compute MMD against.
    latents = {
        "latent": torch.randn(64, config.method_settings.get("latent_dim", 1), device=device)
    }
    method.start_epoch(settings.epochs - 1, lambda: latents)
    return method, settings


def script(recipe, paths, tuned):
    """A DataLoader worker for each core. Tuned: small files, channels-last, half precision."""
    method, settings = network(recipe)
    layout = torch.channels_last if tuned else torch.contiguous_format
    optimiser = torch.optim.AdamW(method.to(memory_format=layout).parameters(), settings.lr)
    loader = torch.utils.data.DataLoader(
        Files(paths, settings.size),
        settings.batch_size,
        shuffle=True,
        num_workers=min(8, os.cpu_count()),
        persistent_workers=tuned,
    )
    for _ in range(given.epochs):
        for inputs, grades in loader:
            inputs, grades = inputs.to(device, memory_format=layout), grades.to(device)
            with torch.autocast(device.type, torch.bfloat16, tuned and precision == "bf16"):
                outputs = {name: value.float() for name, value in method(inputs).items()}
            loss = method.total(method.losses(outputs, {"dr": grades, "dme": grades}, inputs))
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(method.parameters(), settings.clip or torch.inf)
            optimiser.step()
        loss.item()
        yield time.perf_counter()


def whole(recipe, paths):
    grades = [row % 3 for row in range(len(paths))]
    splits = ["train"] * given.images + ["validation"] * (len(paths) - given.images)
    table = pd.DataFrame({"path": paths, "split": splits, "dr": grades, "dme": grades})
    data, ends = capkit.Dataset("benchmark", table, {"dr": DR_GRADES, "dme": DME_GRADES}), []
    with tempfile.TemporaryDirectory() as os.environ["CAPKIT_CACHE"]:
        options = {"preset": given.preset, "epochs": given.epochs, "progress": False}
        out = Path(os.environ["CAPKIT_CACHE"], "run")
        train(recipe, data, out=out, on_epoch=lambda _: ends.append(time.perf_counter()), **options)
    return ends


def bare(recipe, compiled):
    method, settings = network(recipe)
    trainer = RunTrainer(method, settings, Hardware(settings))
    if compiled:
        trainer.network = torch.compile(trainer.network)
    inputs = torch.randn(settings.batch_size, 3, settings.size, settings.size, device=device)
    inputs = inputs.contiguous(memory_format=torch.channels_last)
    grades = {task: torch.arange(len(inputs), device=device) % 3 for task in method.setup.tasks}
    for _ in range(given.epochs):
        for _ in range(given.images // settings.batch_size):
            record = trainer.step(inputs, grades, settings.lr)
        record["loss"].item()
        yield time.perf_counter()


def measure(recipe):
    full, small = (find_photographs(given.folder / name) for name in ("full", "small"))
    ways = {
        "usual": lambda: script(recipe, full[: given.images], tuned=False),
        "tuned": lambda: script(recipe, small[: given.images], tuned=True),
        "capkit": lambda: whole(recipe, full),
        "bare": lambda: bare(recipe, compiled=False),
        "compiled": lambda: bare(recipe, compiled=True),
    }
    started = time.perf_counter()
    ends = list(ways[given.way]())
    return {
        "overall": given.images * given.epochs / (time.perf_counter() - started),
        "once started": given.images * (given.epochs - 1) / (ends[-1] - ends[0]),
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


def compare(scratch):
    for name in ("full", "small"):
        (scratch / name).mkdir()
    sources = find_photographs(given.folder)
    small = [Image.open(path).resize((336, 224)) for path in sources]
    # capkit also validates, on the 15% that it would hold out. Those may not be copies of the rest.
    for number in range(round(given.images / 0.85)):
        at = number % (len(sources) - 1) if number < given.images else -1
        shutil.copyfile(sources[at], scratch / "full" / f"{number:05d}.jpg")
        small[at].save(scratch / "small" / f"{number:05d}.jpg", quality=95)
    print(f"{device.type}, {precision}, {os.cpu_count()} cores; images a second")
    for recipe in given.recipes:
        line = [sys.executable, __file__, scratch, recipe, f"--preset={given.preset}"]
        line += [f"--images={given.images}", f"--epochs={given.epochs}", "--way"]
        rows = {
            way: json.loads(subprocess.check_output([*line, way])) for way in given.ways.split(",")
        }
        table = pd.DataFrame(rows).T.rename_axis(columns=recipe)
        for base in table.index.intersection(["usual", "bare"]):
            table[f"× {base}"] = table["once started"] / table.loc[base, "once started"]
        print(table.round(2), end="\n\n", flush=True)


if __name__ == "__main__":
    if given.way:
        print(json.dumps(measure(*given.recipes)))
    else:
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder))
