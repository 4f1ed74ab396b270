"""The studies that this folder's tables record. `capkit study NAME` finds them in `STUDIES`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from capkit.data.cache import surveyed
from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.data.splits import fold_numbers, with_validation
from capkit.studies.named import LADDER, STEPS_TO_DETACH, each, loss_study
from capkit.studies.plan import Design, fold_of
from capkit.zoo.recipes import RECIPES, RECOMMENDED

REPLICATED = ["idrid", "zenodo-dr-7"]
FOLDS = 5
SHIFTS: dict[str, dict[str, Any]] = {
    "no link": {"test_link": 0},
    "link reversed": {"test_link": -1},
    "other camera": {"test_camera": "cool"},
}
# The features of `recommended`, under each recipe's own head. Half the epochs pay for repeats.
DINOV2 = {name: RECOMMENDED[name] for name in ("encoder", "size", "pooling")}
DINOV2 |= {"frozen": True, "epochs": 15, "precision": "fp32"}
BY_PATIENT = {"idrid": "idrid", "zenodo-dr-7": ("zenodo-dr-7", {"neighbours": 10})}
REPEATS = 5


def _folds(preset: str) -> Design:
    ladder = [name for name in LADDER if name != "vae-kl-as"]  # the prior is tested under MMD
    recipes = each("balanced-ce", "corn", *ladder, *STEPS_TO_DETACH) | loss_study()
    return Design(recipes, BY_PATIENT, REPEATS, FOLDS, (), DINOV2, False, repeated=True)


def _official_split(preset: str) -> Design:
    recipes = each("balanced-ce", "corn", "vae-kl", "cap-wae", *STEPS_TO_DETACH)
    abroad = {"zenodo-dr-7": BY_PATIENT["zenodo-dr-7"]}
    return Design(recipes, "idrid", REPEATS, None, abroad, DINOV2, keep_weights=False)


def _frozen(preset: str) -> Design:
    recipes = each(
        *(
            name
            for name, recipe in RECIPES.items()
            if not getattr(recipe.method, "needs_maps", False)
        )
    )
    del recipes["recommended"]  # it was tuned, and these are compared untuned
    recipes |= loss_study() | {"cap-wae-fixed-sigma": ("cap-wae", {"soft_labels": "fixed"})}
    return _on_features(recipes, REPLICATED, external=REPLICATED)


def _end_to_end(preset: str) -> Design:
    one_task = ["ce", "cap-wae", "cap-wae-repaired", "regression", "vae-kl", "wae-mmd"]
    recipes = [*one_task, *STEPS_TO_DETACH, "canet", "gcg", "vit"]
    return Design(recipes, REPLICATED, external=REPLICATED)


def _shifts(preset: str) -> Design:
    def test_split(eyes: Dataset) -> Dataset:
        return replace(eyes, table=eyes.table.query("split == 'test'"))

    shifted = {name: test_split(load("simulated", **shift)) for name, shift in SHIFTS.items()}
    recipes = [*STEPS_TO_DETACH, "detach-daw-cap", "multi-task-net", "mtmr-net"]
    return _on_features(recipes, "simulated", external=shifted)


def _mistakes(preset: str) -> Design:
    idrid, zenodo = (epoch_chosen_on_test(load(name)) for name in REPLICATED)
    data = idrid | zenodo | copies_straddling("zenodo-dr-7")
    return _on_features(["ce", "cap-wae"], data)


def _recommendation(preset: str) -> Design:
    idrid = load("idrid")
    data = {
        **each(*REPLICATED),
        "zenodo-dr-7, neighbours together": ("zenodo-dr-7", {"neighbours": 10}),
        "idrid, training split in folds": [fold_of(idrid, 5, fold) for fold in range(5)],
    }
    return Design(each("recommended", "ce"), data, settings={"frozen": True}, keep_weights=False)


def _lesions(preset: str) -> Design:
    data = {
        **each(*REPLICATED),
        "zenodo-dr-7, neighbours together": ("zenodo-dr-7", {"neighbours": 10}),
    }
    return Design(each("lesions"), data, keep_weights=False)


def _on_features(recipes: Any, data: Any, external: Any = ()) -> Design:
    return Design(recipes, data, 5, None, external, {"frozen": True}, keep_weights=False)


def epoch_chosen_on_test(data: Dataset) -> dict[str, Any]:
    """The same training photographs, with the epoch chosen on validation and on the test split."""
    right = with_validation(data.table, "dr", surveyed(data.table["path"]).groups, 0.15, 0)
    peeked_at = right.query("split == 'test'").assign(split="validation")
    wrong = pd.concat([right.query("split != 'validation'"), peeked_at])
    return {
        f"{data.name}, validation chooses": replace(data, table=right),
        f"{data.name}, MISTAKE: test chooses": replace(data, table=wrong),
    }


def copies_straddling(name: str) -> dict[str, Any]:
    """Cross-validation that deals out files, groups of copies, and runs of ten file numbers."""
    data = load(name)
    folds = fold_numbers(data.table["dr"], np.arange(len(data.table)), FOLDS, 0)
    tables = [data.table.assign(split=np.where(folds == k, "test", "train")) for k in range(FOLDS)]
    return {
        f"{name}, copies together": (name, {"folds": FOLDS}),
        f"{name}, neighbours together": (name, {"folds": FOLDS, "neighbours": 10}),
        f"{name}, MISTAKE: copies straddle": [replace(data, table=table) for table in tables],
    }


STUDIES = {
    "folds": _folds,
    "official-split": _official_split,
    "frozen": _frozen,
    "end-to-end": _end_to_end,
    "shifts": _shifts,
    "mistakes": _mistakes,
    "recommendation": _recommendation,
    "lesions-test": _lesions,
}
