"""Every candidate that was tried. Each changes one thing in the one that it builds on."""

from dataclasses import dataclass, replace
from typing import Any

from heads import Committee, LastBlock, Learned
from screen import Candidate, EndToEnd
from views import View

from capkit.zoo.baselines import CornWithRegression


@dataclass(frozen=True)
class Entry:
    step: str
    builds_on: str
    candidate: Any


ENTRIES = {"ResNet-18": Entry("encoder", "", Candidate((View("resnet18", 224),), ("mean",)))}


def add(step: str, name: str, on: str, **changes: Any) -> str:
    ENTRIES[name] = Entry(step, on, replace(ENTRIES[on].candidate, **changes))
    return name


def seeing(*views: View) -> dict[str, tuple[View, ...]]:
    return {"views": views}


SMALL, LARGE, TILED = View("dinov2", 224), View("dinov2", 448), View("dinov2", 672, tiles=2)

add("encoder", "ResNet-50", "ResNet-18", **seeing(View("resnet50", 224)))
DINO = add("encoder", "DINOv2", "ResNet-18", **seeing(SMALL))

for encoder in ("ResNet-18", "ResNet-50", DINO):
    three = add("pooling", f"{encoder}, three stages", encoder, stages=(1, 2, 3))
    add("pooling", f"{three}, maxima", three, pooled=("mean", "max"))
    add("pooling", f"{three}, spreads", three, pooled=("mean", "spread"))
    add("pooling", f"{three}, top values", three, pooled=("mean", "top"))
add("pooling", "DINOv2, class token alone", DINO, pooled=("token",))
add("pooling", f"{three}, class tokens", three, pooled=("mean", "token"))
add("pooling", f"{three}, both extremes", three, pooled=("mean", "top", "bottom"))

for name, base in (("224 px, local contrast", DINO), (f"{three}, local contrast", three)):
    add("camera", name, base, **seeing(replace(SMALL, change="contrast")))

base = "ResNet-18, three stages, maxima"
add("resolution", "ResNet-18 at 448 px", base, **seeing(View("resnet18", 448)))
add("resolution", "336 px", DINO, **seeing(View("dinov2", 336)))
FINE = add("resolution", "448 px", DINO, **seeing(LARGE))

three = add("pooling", "448 px, three stages", FINE, stages=(1, 2, 3))
add("pooling", f"{three}, maxima", three, pooled=("mean", "max"))
add("pooling", f"{three}, top values", three, pooled=("mean", "top"))
add("pooling", f"{three}, class tokens", three, pooled=("mean", "token"))
PROBE = add("pooling", "Maxima beside the means", FINE, pooled=("mean", "max"))
add("pooling", "Maxima alone", PROBE, pooled=("max",))
add("pooling", "Top values for the maxima", PROBE, pooled=("mean", "top"))
add("pooling", "Minima too", PROBE, pooled=("mean", "max", "min"))
add("pooling", "Two stages", PROBE, stages=(2, 3))
add("pooling", "Covariance, square root", PROBE, pooled=(0.5,), seeds=1)
add("pooling", "Covariance, eighth root", PROBE, pooled=(0.125,), seeds=1)

add("resolution", "224 px beside 448 px", PROBE, **seeing(SMALL, LARGE))
add("encoder", "ResNet-18 beside DINOv2", PROBE, **seeing(View("resnet18", 448), LARGE))
TILES = add("resolution", "672 px in four tiles", PROBE, **seeing(TILED))
add("pooling", "Tiles, means alone", TILES, pooled=("mean",))
add("pooling", "Tiles, two stages", TILES, stages=(2, 3))
add("resolution", "Tiles and the whole at 224 px", TILES, **seeing(SMALL, TILED))
add("resolution", "Tiles and the whole at 448 px", TILES, **seeing(LARGE, TILED))

add("head", "Thresholds out of fold", PROBE, thresholds=True)
add("outside data", "The other set first (outside data)", PROBE, outside=True)
CE = add("head", "Cross-entropy", PROBE, head="ce")
add("head", "Regression", CE, head="regression")
CORN = add("head", "CORN", CE, head="corn")
add("head", "Soft labels", CE, settings={"loss": "soft"})
add("head", "DAW", CE, head="daw")
add("head", "Repaired CAP-WAE", CE, head="cap-wae-repaired", seeds=1)
short = {"epochs": 12, "batch_size": 16}
add("pooling", "Learned detectors", CORN, pooled=Learned(), seeds=1, settings=short)

LAST = add("training", "The last epoch", CORN, head=Committee, settings={"keep": "last"})
add("training", "Averaged weights", LAST, settings={"keep": "average"})
two = {"keep": "last", "members": "corn+regression"}
TWO = add("ensemble", "An ensemble of two", LAST, settings=two)
add("ensemble", "Ensemble, CE for CORN", TWO, settings=two | {"members": "ce+regression"})
add("ensemble", "Ensemble, best epoch", TWO, settings=two | {"keep": "best"})
add("ensemble", "Ensemble, DR with DME", TWO, settings=two | {"task": "both"})

PAIR = add("head", "CORN with regression", PROBE, head=CornWithRegression)
add("training", "60 epochs", PAIR, settings={"epochs": 60})
add("training", "More weight decay", PAIR, settings={"weight_decay": 1.0})
add("pooling", "The class token too", PAIR, pooled=("mean", "max", "token"))
add("head", "DR with DME", PAIR, settings={"task": "both"})

contrast = replace(LARGE, change="contrast")
add("camera", "Local contrast", PAIR, **seeing(contrast))
add("camera", "Local contrast beside the plain", PAIR, **seeing(LARGE, contrast))
add("resolution", "Back to 336 px", PAIR, **seeing(View("dinov2", 336)))
COARSE = add("resolution", "Back to 224 px", PAIR, **seeing(SMALL))
add("camera", "Camera augmentation", COARSE, taught_also=("camera",))
add("camera", "Test-time flips", COARSE, asked_also=("mirrored",))

tuning = dict(pooled=LastBlock(), seeds=1, settings={"epochs": 6, "batch_size": 8})
add("encoder trained", "DINOv2's last block tuned, IDRiD", PAIR, sources=("idrid",), **tuning)
ENTRIES["ResNet-18 trained at 448 px"] = Entry(
    "encoder trained", PAIR, EndToEnd(CornWithRegression, {"size": 448})
)
