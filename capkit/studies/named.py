"""Studies with a name: the papers' tables, and those that the recorded results come from."""

import runpy
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from capkit.studies.plan import Design, labelled
from capkit.utils.messages import unknown_name
from capkit.utils.storage import lessons_folder
from capkit.zoo.recipes import CAP_WAE_PAPER

LADDER = [
    *("vae-kl", "vae-kl-as", "wae-mmd", "wae-mmd-as"),
    *("wae-ag-soft", "wae-orm", "wae-maoc", "cap-wae"),
]
OLDL = [f"oldl-{shape}-{distance}" for shape in ("s", "as") for distance in ("cad", "qfd", "cjs")]
LOSSES = ["ce", "focal", "gce", "daw"]
RIVALS = ["canet", "multi-task-net", "mtmr-net"]
STEPS_TO_DETACH = ["joint", "detach-ce", "detach-daw"]
CAP_WAE_DATA = ["zenodo-dr-7", "aptos-2019", "messidor-2", "idrid"]
DETACH_DATA = {"messidor": ("messidor", {"folds": 5}), "idrid": "idrid"}


def each(*names: str) -> dict[str, Any]:
    return {name: name for name in names}


def loss_study() -> dict[str, Any]:
    return each(*LOSSES) | {f"{loss}-dme": (loss, {"task": "dme"}) for loss in LOSSES}


def _cap_wae_table_2(preset: str) -> Design:
    # The recipe's own paper preset is that of DETACH's Table 4.
    focal = {"focal": ("focal", CAP_WAE_PAPER if preset == "paper" else {})}
    rest = each("logit-adjustment", "ldam-drw", "corn", *OLDL, "vae-kl", "wae-mmd", "vit", "gcg")
    last = each("dgn", "agdgn", "agdgn-oldl", "cap-wae")
    return Design(each("balanced-ce") | focal | rest | last, CAP_WAE_DATA)


TABLES: dict[str, Callable[[str], Design]] = {
    "cap-wae-table-2": _cap_wae_table_2,
    "cap-wae-table-3": lambda _: Design(LADDER, CAP_WAE_DATA),
    "detach-table-1": lambda _: Design([*RIVALS, "detach-daw"], DETACH_DATA),
    "detach-table-2": lambda _: Design(STEPS_TO_DETACH, DETACH_DATA),
    "detach-table-3": lambda _: Design(
        [*RIVALS, *STEPS_TO_DETACH], {"messidor-to-idrid": ("messidor", {"test": "idrid"})}
    ),
    "detach-table-4": lambda _: Design(loss_study(), ["idrid", "deepdrid"]),
}


@cache
def named_studies() -> dict[str, Callable[[str], Design]]:
    """Each takes a preset. The recorded ones are defined beside the tables that they make."""
    recorded = runpy.run_path(str(lessons_folder() / "results" / "replication.py"))
    return TABLES | recorded["STUDIES"]


def named_design(
    name: str, preset: str, given: Mapping[str, Any], settings: Mapping[str, Any]
) -> Design:
    """What the caller gave replaces the study's own, and data that it knows keep their protocol."""
    design = named_studies()[name](preset)
    changes = {**given, "named": True, "settings": {**design.settings, **settings}}
    if "data" in given:
        own = labelled(design.data, "data sets")
        data: dict[str, Any] = {}
        for asked in labelled(given["data"], "data sets"):
            known = [one for one in own if not asked[2] and asked[1] in (one[0], one[1])]
            data |= {label: rest for label, *rest in known or [asked]}
            if not known:  # its external sets were meant for its own data
                changes.setdefault("external", ())
        changes["data"] = data
    # A recipe's own keywords win over a study's settings, but here they are not the caller's.
    changes["recipes"] = {
        label: (recipe, {**own_settings, **settings})
        for label, recipe, own_settings in labelled(design.recipes, "recipes")
    }
    return replace(design, **changes)


def check_baseline(against: str | None, recipes: str | list[str], preset: str) -> None:
    """Now, and not when the training is over."""
    if against is not None:
        if isinstance(recipes, str) and recipes in named_studies():
            recipes = named_studies()[recipes](preset).recipes
        labels = [label for label, *_ in labelled(recipes, "recipes")]
        if against not in labels:
            raise unknown_name("recipe for --against", against, labels)
