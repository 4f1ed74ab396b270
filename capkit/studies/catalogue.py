"""Studies with a name: the papers' tables, and those that the recorded results come from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from capkit.data.cache import surveyed
from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.data.splits import fold_numbers, with_validation
from capkit.studies.plan import Design, fold_of, labelled
from capkit.utils.messages import unknown_name
from capkit.zoo.recipes import CAP_WAE_PAPER, RECIPES


def _each(*names: str) -> dict[str, Any]:
    return {name: name for name in names}


LADDER = [
    *("vae-kl", "vae-kl-as", "wae-mmd", "wae-mmd-as"),
    *("wae-ag-soft", "wae-orm", "wae-maoc", "cap-wae"),
]
OLDL = [f"oldl-{shape}-{distance}" for shape in ("s", "as") for distance in ("cad", "qfd", "cjs")]
TABLE_2 = [
    *("balanced-ce", "focal", "logit-adjustment", "ldam-drw", "corn", *OLDL, "vae-kl", "wae-mmd"),
    *("vit", "gcg", "dgn", "agdgn", "agdgn-oldl", "cap-wae"),
]
LOSSES = _each("ce", "focal", "gce", "daw")
LOSSES |= {f"{loss}-dme": (loss, {"task": "dme"}) for loss in LOSSES}
RIVALS = ["canet", "multi-task-net", "mtmr-net"]
STEPS_TO_DETACH = ["joint", "detach-ce", "detach-daw"]
CAP_WAE_DATA = ["zenodo-dr-7", "aptos-2019", "messidor-2", "idrid"]
DETACH_DATA = {"messidor": ("messidor", {"folds": 5}), "idrid": "idrid"}

TABLES = {
    "cap-wae-table-2": Design(TABLE_2, CAP_WAE_DATA),
    "cap-wae-table-3": Design(LADDER, CAP_WAE_DATA),
    "detach-table-1": Design([*RIVALS, "detach-daw"], DETACH_DATA),
    "detach-table-2": Design(STEPS_TO_DETACH, DETACH_DATA),
    "detach-table-3": Design(
        [*RIVALS, *STEPS_TO_DETACH], {"messidor-to-idrid": ("messidor", {"test": "idrid"})}
    ),
    "detach-table-4": Design(LOSSES, ["idrid", "deepdrid"]),
}
# By study, recipe and preset. The recipe's own paper preset is that of DETACH's Table 4.
OTHER_PRESETS = {("cap-wae-table-2", "focal", "paper"): CAP_WAE_PAPER}


def epoch_chosen_on_test(data: Dataset) -> dict[str, Any]:
    """The same training photographs, with the epoch chosen on validation and on the test split."""
    right = with_validation(data.table, "dr", surveyed(data.table["path"]).groups, 0.15, 0)
    peeked_at = right.query("split == 'test'").assign(split="validation")
    wrong = pd.concat([right.query("split != 'validation'"), peeked_at])
    return {
        f"{data.name}, validation chooses": replace(data, table=right),
        f"{data.name}, MISTAKE: test chooses": replace(data, table=wrong),
    }


def _mistakes() -> dict[str, Any]:
    """Right and wrong ways to choose the epoch, and to deal copies into folds."""
    idrid, zenodo = map(load, REAL)
    folds = fold_numbers(zenodo.table["dr"], np.arange(len(zenodo.table)), 5, 0)
    tables = [zenodo.table.assign(split=np.where(folds == k, "test", "train")) for k in range(5)]
    copies = {
        "zenodo-dr-7, copies together": ("zenodo-dr-7", {"folds": 5}),
        "zenodo-dr-7, neighbours together": ("zenodo-dr-7", {"folds": 5, "neighbours": 10}),
        "zenodo-dr-7, MISTAKE: copies straddle": [replace(zenodo, table=one) for one in tables],
    }
    return epoch_chosen_on_test(idrid) | epoch_chosen_on_test(zenodo) | copies


def _with_idrid_in_folds() -> dict[str, Any]:
    idrid = load("idrid")
    return THREE_SPLITS | {
        "idrid, training split in folds": [fold_of(idrid, 5, k) for k in range(5)]
    }


REAL = ["idrid", "zenodo-dr-7"]
BY_PATIENT = ("zenodo-dr-7", {"neighbours": 10})
THREE_SPLITS = _each(*REAL) | {"zenodo-dr-7, neighbours together": BY_PATIENT}

# Data that have to be made are given as a function, which is called when the study is asked for.
STUDIES = TABLES | {
    "mistakes": Design(
        ["ce", "cap-wae"], _mistakes, seeds=5, settings={"frozen": True}, keep_weights=False
    ),
    "recommendation": Design(
        ["recommended", "ce"], _with_idrid_in_folds, settings={"frozen": True}, keep_weights=False
    ),
    "lesions-test": Design(["lesions"], THREE_SPLITS, keep_weights=False),
}


def named_design(
    name: str, preset: str, given: Mapping[str, Any], settings: Mapping[str, Any]
) -> Design:
    """What the caller gave replaces the study's own, and data that it knows keep their protocol."""
    if name not in STUDIES:
        raise unknown_name("study or recipe", name, [*STUDIES, *RECIPES])
    design = STUDIES[name]
    data, external = (one() if callable(one) else one for one in (design.data, design.external))
    if "data" in given:
        own, data = labelled(data, "data sets"), {}
        for asked in labelled(given["data"], "data sets"):
            by_name = isinstance(asked[1], str) and not asked[2]
            known = [one for one in own if by_name and asked[1] in (one[0], one[1])]
            data |= {label: rest for label, *rest in known or [asked]}
            if not known:  # its external sets were meant for its own data
                external = ()
    # A recipe's own keywords win over a study's settings, but here they are not the caller's.
    recipes = {
        label: (recipe, {**keywords, **OTHER_PRESETS.get((name, label, preset), {}), **settings})
        for label, recipe, keywords in labelled(design.recipes, "recipes")
    }
    changes = {"external": external, **given, "data": data, "recipes": recipes}
    return replace(design, **changes, settings={**design.settings, **settings}, named=True)
