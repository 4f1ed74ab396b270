"""The site's atlas: the recorded ablation's first fold, joined to IDRiD where that is present."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from retinas import has_idrid, idrid_rows

from capkit.data.scales import DR_GRADES, own_numbers
from capkit.explorers.maps import Map

RECORDS = Path(__file__).resolve().parents[2] / "replication/records/ablation"
ARMS = {
    "balanced-ce": "Balanced cross-entropy",
    "vae-kl": "VAE-KL",
    "vae-kl-as": "VAE-KL, asymmetric prior",
    "wae-mmd": "WAE-MMD",
    "wae-mmd-as": "WAE-MMD, asymmetric prior",
    "wae-ag-soft": "… with soft labels",
    "wae-orm": "… and regression",
    "wae-maoc": "… and MAOC",
    "cap-wae": "CAP-WAE",
    "cap-wae-repaired": "CAP-WAE, repaired",
}
SHOWN = ("vae-kl", "cap-wae")
SIDE = 448  # of a photograph, in pixels
ABOUT = (
    "These models were trained beforehand on IDRiD, in the first fold of capkit’s replication of "
    "CAP-WAE’s ablation: a {encoder} at {size} px, for {epochs} epochs. In a notebook, the atlas "
    "shows your own model."
)
NO_IDRID = " This site was built without IDRiD, so it has no photographs and no true grades."


def record(arm: str) -> dict[str, np.ndarray]:
    return dict(np.load(RECORDS / f"{arm}-seed-0-fold-0.npz"))


def atlas(folder: Path) -> dict[str, Any]:
    """What the atlas's script needs. Any photographs go into `folder`."""
    records = {arm: record(arm) for arm in ARMS}
    eyes = sorted(records[SHOWN[0]]["latents/photographs"].tolist())
    table, truth = idrid_rows(eyes) if has_idrid() else None, np.full(len(eyes), -1)
    if table is not None:
        truth = pd.Index(own_numbers(DR_GRADES)).get_indexer(table["dr"])
        folder.mkdir(exist_ok=True)
        for eye, path in table["path"].items():
            thumbnail(path).save(folder / f"{eye}.webp", quality=85, method=2)
    settings = json.loads(records[SHOWN[0]]["facts"].item())["settings"]
    about = ABOUT.format(**settings).replace("resnet18.tv_in1k", "ResNet-18")
    return {
        "eyes": eyes,
        "photographs": table is not None,
        "models": [as_map(ARMS[arm], records[arm], eyes, truth).for_the_page() for arm in ARMS],
        "shown": [list(ARMS).index(arm) for arm in SHOWN],
        "start": {"view": "pca", "colour": "grade", "prior": False},
        "about": about + NO_IDRID * (table is None),
    }


def as_map(title: str, arrays: dict[str, np.ndarray], eyes: list[str], truth: np.ndarray) -> Map:
    rows = pd.Index(arrays["latents/photographs"]).get_indexer(eyes)
    parts = [part for part in ("pca", "tsne", "dr", "sigma") if f"latents/{part}" in arrays]
    found = {part: arrays[f"latents/{part}"][rows].astype(float) for part in parts}
    return Map(
        title,
        DR_GRADES,
        arrays["latents/splits"][rows].tolist(),
        truth,
        probabilities=np.exp(found["dr"]),
        points={view: found[view] for view in ("pca", "tsne")},
        explained=float(arrays["explained/kept"][:2].sum()),
        sigma=found.get("sigma"),
        prior=arrays.get("latents/prior"),
    )


def thumbnail(path: str) -> Image.Image:
    """The photograph without its black margins, padded square."""
    with Image.open(path) as file:
        file.draft("RGB", (SIDE, SIDE))
        picture = file.convert("RGB")
    lit = picture.getchannel("R").point(lambda level: 255 * (level > 30))
    return ImageOps.pad(picture.crop(lit.getbbox()), (SIDE, SIDE), Image.Resampling.LANCZOS)
