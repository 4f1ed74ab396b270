"""A program written against the first release: python user.py FOLDER

It stores runs, interrupted runs, a study and the public interface. The tests run it under that
release, and import its functions to do the same under this one.
"""

import inspect
import json
import sys
from contextlib import suppress
from pathlib import Path

import torch
import typer

import capkit
import capkit.course
from capkit.cli import app
from capkit.zoo.recipes import RECIPES

SMALL = {"preset": "smoke", "size": 32, "epochs": 3, "device": "cpu", "progress": False}
STUDY = {"seeds": 1, "frozen": True} | SMALL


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


INTERRUPTED = {
    "cap-wae": ("cap-wae", {}),
    "detach-daw": ("detach-daw", {}),
    "frozen-repaired": ("cap-wae-repaired", {"frozen": True}),
    "frozen-kl": ("cap-wae", {"frozen": True, "soft_labels": "kl", "divergence": "kl"}),
    "frozen-soft": ("ce", {"frozen": True, "loss": "soft", "sigma_right": 1.2}),
    "own": (Smoothed, {"smoothing": 0.2}),
}
RUNS = {name: (name, {}) for name in RECIPES} | INTERRUPTED


def eyes():
    return capkit.load("simulated", n=60)


def train(name, **more):
    recipe, settings = RUNS[name]
    return capkit.train(recipe, eyes(), **SMALL, **settings, **more)


def stop_after_two(history):
    if len(history) == 2:
        raise KeyboardInterrupt


def parameters(thing):
    """Name, kind and default of each; None for a property or a value."""
    if not callable(thing):
        return None
    with suppress(ValueError):  # a subclass of dict has no signature
        listed = inspect.signature(thing).parameters.values()
        return [
            [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in listed
        ]


def interface():
    found = {}
    for module in (capkit, capkit.objectives, capkit.plots, capkit.explorers, capkit.course):
        for name in module.__all__:
            thing = getattr(module, name)
            if name not in ("Run", "Study", "Audit"):  # only capkit makes these
                found[f"{module.__name__}.{name}"] = parameters(thing)
            if inspect.isclass(thing):
                for member in [*vars(thing), *getattr(thing, "__annotations__", ())]:
                    if not member.startswith("_"):
                        found[f"{name}.{member}"] = parameters(getattr(thing, member, None))
    for name, command in typer.main.get_command(app).commands.items():
        for option in command.params:
            found |= {f"capkit {name} {flag}": None for flag in option.opts + option.secondary_opts}
    return found


if __name__ == "__main__":
    print(capkit.__file__)
    out = Path(sys.argv[1])
    for name in RUNS:
        train(name, out=out / "runs" / name)
    for name in INTERRUPTED:
        with suppress(KeyboardInterrupt):
            train(name, out=out / "interrupted" / name, on_epoch=stop_after_two)
    study = capkit.study(["ce", "cap-wae"], eyes(), out=out / "study", **STUDY)
    study.differences("ce").to_csv(out / "differences.csv", index=False)
    (out / "interface.json").write_text(json.dumps(interface()))
