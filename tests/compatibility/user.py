"""A program of public names only: python user.py RELEASE FOLDER

It stores runs, interrupted runs, studies and the public interface. The tests run it under each
release, and import its functions to do the same under this one.
"""

import inspect
import json
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import typer

import capkit
import capkit.course
from capkit.cli import app

FIRST, SECOND = "8f2397a", "654cb1e"
SMALL = {"preset": "smoke", "size": 32, "epochs": 3, "device": "cpu", "progress": False}
STUDY = {"seeds": 1, "frozen": True} | SMALL
PAPER = SMALL | {"preset": "paper", "weights": "random", "epochs": 2}


class Smoothed(capkit.Method):
    def __init__(self, setup, *, smoothing: float = 0.1):
        super().__init__(setup)
        self.smoothing, self.encoder = smoothing, setup.encoder()
        self.head = torch.nn.Linear(self.encoder.width, setup.tasks["dr"])

    def forward(self, inputs):
        return {"dr": self.head(self.encoder(inputs))}

    def losses(self, outputs, grades, inputs):
        loss = torch.nn.CrossEntropyLoss(label_smoothing=self.smoothing)
        return {"ce": loss(outputs["dr"], grades["dr"])}


# Written out, so that one which is dropped fails.
RECIPES = [
    *("ce", "daw", "focal", "gce", "balanced-ce", "logit-adjustment", "ldam-drw"),
    *("corn", "regression", "dgn", "agdgn", "agdgn-oldl", "gcg", "vit"),
    *("oldl-s-cad", "oldl-s-qfd", "oldl-s-qfd-similarity", "oldl-s-cjs"),
    *("oldl-as-cad", "oldl-as-qfd", "oldl-as-qfd-similarity", "oldl-as-cjs"),
    *("vae-kl", "vae-kl-as", "wae-mmd", "wae-mmd-as", "wae-ag-soft", "wae-orm", "wae-maoc"),
    *("cap-wae", "cap-wae-repaired", "joint", "multi-task-net", "mtmr-net", "canet"),
    *("detach-ce", "detach-daw", "detach-daw-cap", "recommended", "lesions"),
]
INTERRUPTED = {
    "cap-wae": ("cap-wae", {}),
    "detach-daw": ("detach-daw", {}),
    "frozen-repaired": ("cap-wae-repaired", {"frozen": True}),
    "frozen-kl": ("cap-wae", {"frozen": True, "soft_labels": "kl", "divergence": "kl"}),
    "frozen-soft": ("ce", {"frozen": True, "loss": "soft", "sigma_right": 1.2}),
    "own": (Smoothed, {"smoothing": 0.2}),
}
RUNS = {name: (name, {}) for name in RECIPES} | INTERRUPTED
STORED = {FIRST: [name for name in RUNS if name != "lesions"], SECOND: list(RUNS)}
ESTIMATED = ("cap-wae", "daw", "corn", "regression")


def eyes():
    return capkit.load("simulated", n=60)


def few_eyes():
    return capkit.load("simulated", n=20, seed=1)


def train(name, **more):
    recipe, settings = RUNS[name]
    return capkit.train(recipe, eyes(), **SMALL, **settings, **more)


def adapt(first, **more):
    return capkit.train("cap-wae", few_eyes(), start_from=first, **SMALL, **more)


def train_paper(**more):
    return capkit.train("ce", few_eyes(), **PAPER | more)


def study_paper(out, seeds):
    return capkit.study("ce", few_eyes(), out=out, seeds=seeds, keep_weights=False, **PAPER)


def estimated(recipe):
    table = np.random.default_rng(0).normal(size=(120, 4))
    labels = np.digitize(table[:, 0], [-0.5, 0.5])
    model = capkit.OrdinalClassifier(recipe, random_state=0, epochs=3, device="cpu")
    model.fit(table[:100], labels[:100])
    answers = pd.DataFrame(model.predict_proba(table[100:])).add_prefix("p")
    return answers.assign(label=model.predict(table[100:]))


def stop_after(epochs):
    def on_epoch(history):
        if len(history) == epochs:
            raise KeyboardInterrupt

    return on_epoch


def parameters(thing):
    """Name, kind and default of each; None for a property or a value."""
    if not callable(thing):
        return None
    with suppress(ValueError):  # a subclass of dict has no signature
        listed = inspect.signature(thing).parameters.values()
        return [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in listed
        ]


def members(kind):
    """The public ones, inherited or not."""
    fields = [name for base in kind.__mro__ for name in inspect.get_annotations(base)]
    return [name for name in (*dir(kind), *fields) if not name.startswith("_")]


def interface():
    found = {}
    for module in (capkit, capkit.objectives, capkit.plots, capkit.explorers, capkit.course):
        for name in module.__all__:
            thing = getattr(module, name)
            if name not in ("Run", "Study", "Audit"):  # only capkit makes these
                found[f"{module.__name__}.{name}"] = parameters(thing)
            if inspect.isclass(thing):
                for member in members(thing):
                    found[f"{name}.{member}"] = parameters(getattr(thing, member, None))
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            found |= {f"capkit {name} {flag}": None for flag in option.opts + option.secondary_opts}
    return found


def store(release, out):
    for name in STORED[release]:
        train(name, out=out / "runs" / name)
    for name in INTERRUPTED:
        with suppress(KeyboardInterrupt):
            train(name, out=out / "interrupted" / name, on_epoch=stop_after(2))
    study = capkit.study(["ce", "cap-wae"], eyes(), out=out / "study", **STUDY)
    study.differences("ce").to_csv(out / "differences.csv", index=False)
    if release == SECOND:
        adapt(out / "runs" / "cap-wae", out=out / "adapted")
        for recipe in ESTIMATED:
            estimated(recipe).to_csv(out / f"estimated-{recipe}.csv", index=False)
        train_paper(out=out / "paper" / "finished")
        with suppress(KeyboardInterrupt):
            train_paper(out=out / "paper" / "interrupted", on_epoch=stop_after(1))
        study_paper(out / "paper" / "study", seeds=1)
    (out / "interface.json").write_text(json.dumps(interface()))


if __name__ == "__main__":
    print("Imported", capkit.__file__)
    store(sys.argv[1], Path(sys.argv[2]))
