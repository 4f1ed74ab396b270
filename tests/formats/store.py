"""Store what a user of one release would have: python store.py RELEASE

Run it under that release, once, when a format changes. It writes RELEASE.zip beside itself, with
the photographs, the runs, a study, the kit's `state_dict`s, and the answers that they gave. The
tests import the same calls, to open and continue them under the present release.
"""

import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import torch
from PIL import Image
from torch import nn

import capkit

SMALL = {"preset": "smoke", "size": 32, "epochs": 3, "device": "cpu", "progress": False}
SMALL |= {"precision": "fp32"}
NARROW = {"latent_dim": 4, "decoder_width": 8}


class Smoothed(capkit.Method):
    def __init__(self, setup, *, smoothing: float = 0.1):
        super().__init__(setup)
        self.smoothing, self.encoder = smoothing, setup.encoder()
        self.head = nn.Linear(self.encoder.width, setup.tasks["dr"])

    def forward(self, inputs):
        return {"dr": self.head(self.encoder(inputs))}

    def losses(self, outputs, grades, inputs):
        loss = nn.CrossEntropyLoss(label_smoothing=self.smoothing)
        return {"ce": loss(outputs["dr"], grades["dr"])}


# One run for each kind of stored state.
RUNS = {
    "cap-wae": ("cap-wae", NARROW),
    "repaired": ("cap-wae-repaired", NARROW),
    "vae": ("vae-kl-as", NARROW),
    "daw": ("daw", {}),
    "detach": ("detach-daw-cap", {}),
    "frozen": ("recommended", {"task": "dr"}),
    "own": (Smoothed, {"smoothing": 0.2}),
    "lesions": ("lesions", {"task": "dr"}),
    "normalised": ("ce", {"encoder": "test_efficientnet_gn.r160_in1k", "weights": "random"}),
}
# For each release: its finished runs, and those of which it also has an interrupted copy.
STORED = {
    "8f2397a": (["cap-wae", "repaired", "vae", "daw", "detach", "frozen", "own"], ["cap-wae"]),
    "654cb1e": (["lesions", "normalised"], []),
    "9cbacce": (["cap-wae", "daw"], ["daw"]),
}
STUDY = {"seeds": 2, "keep_weights": False, "frozen": True} | SMALL


def train(name, folder, **more):
    recipe, settings = RUNS[name]
    return capkit.train(recipe, capkit.load(folder / "eyes/labels.csv"), **SMALL | settings | more)


def study(folder, **more):
    data = capkit.load(folder / "eyes/labels.csv")
    return capkit.study(["ce", "regression"], data, out=folder / "study", **STUDY | more)


def kit():
    """A model or a loss for each kind of `state_dict`."""
    sizes = {"num_grades": 3, "input_shape": (6,), **NARROW}
    streams = {"a": nn.Linear(6, 4), "b": nn.Linear(6, 4)}
    return {
        "cap-wae": capkit.CapWae(nn.Linear(6, 4), **sizes),
        "ablated": capkit.CapWae(nn.Linear(6, 4), without=["recon", "ag"], task="dr", **sizes),
        "detach": capkit.Detach(streams, num_grades={"a": 3, "b": 3}, input_shape=(6,)),
        "cap-wae-loss": capkit.CapWaeLoss(3, 6),
        "maoc-loss": capkit.MaocLoss(4, 6),
        "daw-loss": capkit.DawLoss(epochs=4),
    }


def answer(module, x, y):
    """What a module of `kit` gives in evaluation mode."""
    module.eval()
    if isinstance(module, capkit.Method):
        return module.predict_proba(x)
    if isinstance(module, capkit.CapWaeLoss):
        given = (x[:, :3], y, x, x[:, 3:5], x[:, 5])
        return module(*given, warming_up=True), module.prior.distribution.log_prob(x)
    return module(x, y)


def store_kit(file):
    torch.manual_seed(0)
    y, modules = torch.arange(30) % 3, kit()
    x = torch.randn(30, 6) + y[:, None]
    for name, grades in {"cap-wae": y, "ablated": y, "detach": {"a": y, "b": 2 - y}}.items():
        capkit.fit(modules[name], [(x, grades)], epochs=10, lr=0.01)
    modules["cap-wae-loss"].fit_prior(x)
    modules["cap-wae-loss"].log_variances.data += 0.5
    modules["cap-wae-loss"].maoc(x + 1, y)
    modules["maoc-loss"](x + 1, y)
    modules["daw-loss"].set_epoch(2)
    with torch.no_grad():
        stored = {name: (each.state_dict(), answer(each, x, y)) for name, each in modules.items()}
    torch.save({"x": x, "y": y, "decoded": modules["cap-wae"].decode(x[:, :4]), **stored}, file)


def store_eyes(folder):
    table = capkit.load("simulated", n=30).table
    folder.mkdir()
    for number, path in enumerate(table["path"]):
        Image.open(path).resize((48, 48)).save(folder / f"{number}.png")
    columns = {"image": [f"{number}.png" for number in range(len(table))]}
    columns |= {name: table[name] for name in ("dr", "dme", "split")}
    pd.DataFrame(columns).to_csv(folder / "labels.csv", index=False)


def stop_after_two(history):
    if len(history) == 2:
        raise KeyboardInterrupt


def clinic(folder, **more):
    """Graded from 1, with typed patients, of whom P0 is on both sides of the given split."""
    table = pd.read_csv(folder / "eyes/labels.csv").drop(columns="dme")
    table = table.assign(dr=table["dr"] + 1, patient=[f"P{row % 29}" for row in table.index])
    return capkit.load(table, images=folder / "eyes", **more)


def store_clinic(folder):
    store_eyes(folder / "eyes")
    capkit.train("ce", clinic(folder), out=folder / "finished", **SMALL)
    with suppress(KeyboardInterrupt):
        capkit.train(
            "ce", clinic(folder), out=folder / "interrupted", on_epoch=stop_after_two, **SMALL
        )
    capkit.study("ce", clinic(folder), out=folder / "study", **STUDY)


def store(release, folder):
    if release.endswith("-clinic"):
        return store_clinic(folder)
    store_eyes(folder / "eyes")
    finished, interrupted = STORED[release]
    for name in finished:
        train(name, folder, out=folder / "runs" / name)
    for name in interrupted:
        with suppress(KeyboardInterrupt):
            train(name, folder, out=folder / "interrupted" / name, on_epoch=stop_after_two)
    if release == "8f2397a":
        study(folder).differences("ce").to_csv(folder / "differences.csv", index=False)
    if release == "9cbacce":
        store_kit(folder / "kit.pt")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        store(sys.argv[1], Path(scratch))
        shutil.make_archive(Path(__file__).with_name(sys.argv[1]), "zip", scratch)
