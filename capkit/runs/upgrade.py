"""Run folders of earlier formats. Nothing else in capkit knows that they exist.

Format 1 has no normalisation. Up to format 2 the weights have other names, which the kit's models
load by themselves. Up to format 3 the tables count grades from 0, and there is no record of what
the model has seen.
"""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from capkit.data.cache import surveyed
from capkit.data.dataset import Dataset
from capkit.data.scales import to_numbers
from capkit.runs.identity import fingerprint
from capkit.runs.leaks import Seen
from capkit.runs.predictions import probability_columns, with_names
from capkit.utils import exact_json
from capkit.zoo.encoders import IMAGENET

FORMAT = 4


def upgraded(name: str, content: Any, folder: Any) -> Any:
    """The `content` of a `RunFolder`'s file, or of a missing one, as it would be today."""
    if name == "config.json" and content["format"] < FORMAT:
        return _config(content)
    if name == "split.csv" and "row" not in content:
        for task, names in folder.config()["data"]["grade_names"].items():
            content[task] = to_numbers(content[task], names)
        return content.assign(row=content.index)
    if name == "predictions.csv":
        return _predictions(content, folder.config()["data"]["grade_names"])
    if name == "seen.safetensors" and content is None and folder.config()["format"] < FORMAT:
        return _seen(folder)
    return content


def _config(config: dict[str, Any]) -> dict[str, Any]:
    settings, exact = config["settings"], exact_json.loads(config.get("exact_settings", "{}"))
    exact = settings | config.get("method_settings", {}) | exact
    config["exact_settings"] = exact_json.dumps(exact)
    # A keyword of the user's own method could take the place of these two.
    if settings.get("keep") not in ("best", "last"):
        settings["keep"] = "best"
    if len(config["input_shape"]) == 3:
        settings["size"] = config["input_shape"][-1]
    settings.setdefault("start_from", "")
    config["data"] = {"white": 0, "notes": []} | config["data"]
    return {"normalisation": {"mean": IMAGENET[0], "std": IMAGENET[1]}} | config


def _predictions(table: pd.DataFrame, scales: dict[str, list[str]]) -> pd.DataFrame:
    for task, names in scales.items():
        from_zero = [f"{task}_p{place}" for place in range(len(names))]
        if list(table.filter(regex=rf"^{task}_p-?\d+$")) == from_zero:
            own = probability_columns(task, names)
            table = table.rename(columns=dict(zip(from_zero, own, strict=True)))
            for column in (task, f"true_{task}"):
                table[column] = to_numbers(table[column], names)
    return with_names(table, scales)


def _seen(folder: Any) -> Seen:
    """From the photographs that are still in place. Of the rest, digests or names must do."""
    config, table = folder.config(), folder.read("split.csv").query("split != 'test'")
    is_listed = folder.has("trained_on.json") or config["settings"]["start_from"]
    names = list(map(os.path.basename, table["path"]))
    listed = folder.read("trained_on.json") if is_listed else names
    earlier = pd.DataFrame({"path": list(filter(os.path.isfile, listed)) if is_listed else []})
    table = pd.concat([table, earlier.assign(split="train")], ignore_index=True)
    photographs = surveyed(table["path"], config["settings"]["size"], config["data"]["crop"], False)
    seen = Seen.of(table, photographs)
    lost = set(listed) - set(photographs.digests)
    lost -= {os.path.basename(path) for path in table["path"] if os.path.isfile(path)}
    return seen + Seen(np.empty((0, 64)), sorted(lost))


def earlier_fingerprints(folder: Any, data: Dataset, digests: list[str]) -> list[str]:
    """What `data` may have been called in an earlier format, if it is that run's.

    Patients were spelt otherwise or not known, and the digest of a deep picture had a suffix.
    """
    config = folder.config()
    if config["format"] == FORMAT or not folder.has("split.csv"):
        return []
    stored = folder.read("split.csv").filter(["patient"]).fillna("").to_numpy().tolist()
    columns = [data.table["split"], *map(data.grades, config["data"]["grade_names"])]
    rows = [[split, *map(int, grades)] for split, *grades in zip(*columns, strict=True)]
    labels = [row + patient for row, patient in zip(rows, stored, strict=False)]
    revised = [
        digest
        if path.lower().endswith((".jpg", ".jpeg"))
        else hashlib.sha256(Path(path).read_bytes() + b"revised").hexdigest()
        for path, digest in zip(map(str, data.table["path"]), digests, strict=True)
    ]
    return [fingerprint(each, labels, data.crop) for each in (digests, revised)]
