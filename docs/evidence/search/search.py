"""Score the candidates, and write their table: python docs/evidence/search/search.py

Give steps or candidates, such as `pooling CORN`, to do only those. It goes on from the last
finished candidate, and the table keeps its other rows.
"""

import hashlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from candidates import ENTRIES
from evidence import WAYS, Graded, gain, interval, merit, resampled

from capkit.utils.storage import cache_folder, replacing

TABLE = Path(__file__).parents[1] / "search.csv"


def file_of(name: str) -> Path:
    facts = repr(ENTRIES[name].candidate).encode()
    return cache_folder("search/graded") / f"{hashlib.sha256(facts).hexdigest()[:32]}.npz"


def columns(name: str, values: np.ndarray) -> dict[str, float]:
    found = interval(values)
    return {name: found.pop("value")} | {f"{name}_{part}": found[part] for part in found}


def row(name: str, graded: dict[str, Graded], best: str) -> dict[str, object]:
    entry, ours = ENTRIES[name], graded[name]
    found: dict[str, object] = {"step": entry.step, "candidate": name, "builds_on": entry.builds_on}
    for way in (way for way in WAYS if f"{way} dr" in ours):
        values = resampled(ours, way)
        found["seeds"] = len(values)
        found |= columns(way, values) if way == "idrid" else {way: values[:, 0].mean()}
    if whole(ours):
        found |= columns("merit", merit(ours))
        behind = interval(gain(graded[best], ours))
        found |= {"behind_best": behind["value"], "behind_best_error": behind["error"]}
    if entry.builds_on in graded:
        found |= columns("gain", gain(ours, graded[entry.builds_on]))
    for task, score in (("dr", "accuracy"), ("dr", "auc_ovr"), ("dme", "qwk")):
        if f"idrid {task}" in ours:
            found[f"idrid_{task}_{score}"] = resampled(ours, "idrid", task, score)[:, 0].mean()
    return found | {
        "encoder_seconds": entry.candidate.encoder_seconds(),
        "training_seconds": float(ours["seconds"]),
        "definition": repr(entry.candidate),
    }


def whole(graded: Graded) -> bool:
    return all(f"{way} dr" in graded for way in WAYS)


if __name__ == "__main__":
    torch.set_num_threads(1)  # costs are those of one core
    table = pd.read_csv(TABLE).set_index("candidate", drop=False)
    asked = [n for n, one in ENTRIES.items() if {n, one.step} & {*(sys.argv[1:] or [n])}]
    bases = [ENTRIES[name].builds_on for name in asked]
    for name in filter(None, [*asked, *bases, table["merit"].idxmax()]):
        if not file_of(name).exists():
            print(name, flush=True)
            answers = ENTRIES[name].candidate.graded()
            with replacing(file_of(name)) as draft:
                np.savez(draft, **answers)
    graded = {name: dict(np.load(file_of(name))) for name in ENTRIES if file_of(name).exists()}
    merits = {name: merit(one)[:, 0].mean() for name, one in graded.items() if whole(one)}
    best = max(merits, key=merits.__getitem__)
    rows = table.to_dict("index") | {name: row(name, graded, best) for name in asked}
    table = pd.DataFrame([rows[name] for name in ENTRIES if name in rows], columns=table.columns)
    table.round(4).to_csv(TABLE, index=False)
    shown = ["candidate", *WAYS, "merit", "gain", "gain_error", "behind_best", "behind_best_error"]
    print(table[table["candidate"].isin(asked)][shown].round(3).to_string(index=False))
