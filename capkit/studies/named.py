"""The papers' tables, and the replication's parts, as studies with a name."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.studies import mistakes
from capkit.studies.design import Design, fold_of, labelled
from capkit.training.presets import CAP_WAE_PAPER
from capkit.training.recipes import RECIPES

LADDER = [
    *("vae-kl", "vae-kl-as", "wae-mmd", "wae-mmd-as"),
    *("wae-ag-soft", "wae-orm", "wae-maoc", "cap-wae"),
]
OLDL = [f"oldl-{shape}-{distance}" for shape in ("s", "as") for distance in ("cad", "qfd", "cjs")]
LOSSES = ["ce", "focal", "gce", "daw"]
RIVALS = ["canet", "multi-task-net", "mtmr-net"]
STEPS_TO_DETACH = ["joint", "detach-ce", "detach-daw"]
SHIFTS: dict[str, dict[str, Any]] = {
    "no link": {"test_link": 0},
    "link reversed": {"test_link": -1},
    "other camera": {"test_camera": "cool"},
}

CAP_WAE_DATA = ["zenodo-dr-7", "aptos-2019", "messidor-2", "idrid"]
DETACH_DATA = {"messidor": ("messidor", {"folds": 5}), "idrid": "idrid"}
REPLICATED = ["idrid", "zenodo-dr-7"]


def _each(*names: str) -> dict[str, Any]:
    return {name: name for name in names}


def _losses() -> dict[str, Any]:
    return _each(*LOSSES) | {f"{loss}-dme": (loss, {"task": "dme"}) for loss in LOSSES}


def _cap_wae_table_2(preset: str) -> Design:
    # The recipe's own paper preset is that of DETACH's Table 4.
    focal = {"focal": ("focal", CAP_WAE_PAPER if preset == "paper" else {})}
    rest = _each("logit-adjustment", "ldam-drw", "corn", *OLDL, "vae-kl", "wae-mmd", "vit", "gcg")
    last = _each("dgn", "agdgn", "agdgn-oldl", "cap-wae")
    return Design(_each("balanced-ce") | focal | rest | last, CAP_WAE_DATA)


def _frozen(preset: str) -> Design:
    recipes = _each(*(name for name, recipe in RECIPES.items() if not recipe.method.needs_maps))
    del recipes["recommended"]  # it was tuned, and these are compared untuned
    recipes |= _losses() | {"cap-wae-fixed-sigma": ("cap-wae", {"soft_labels": "fixed"})}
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
    idrid, zenodo = (mistakes.epoch_chosen_on_test(load(name)) for name in REPLICATED)
    data = idrid | zenodo | mistakes.copies_straddling("zenodo-dr-7")
    return _on_features(["ce", "cap-wae"], data)


def _recommendation(preset: str) -> Design:
    idrid = load("idrid")
    data = {
        **_each(*REPLICATED),
        "zenodo-dr-7, neighbours together": ("zenodo-dr-7", {"neighbours": 10}),
        "idrid, training split in folds": [fold_of(idrid, 5, fold) for fold in range(5)],
    }
    return Design(_each("recommended", "ce"), data, settings={"frozen": True}, keep_weights=False)


def _on_features(recipes: Any, data: Any, external: Any = ()) -> Design:
    return Design(recipes, data, 5, None, external, {"frozen": True}, keep_weights=False)


STUDIES: dict[str, Callable[[str], Design]] = {
    "cap-wae-table-2": _cap_wae_table_2,
    "cap-wae-table-3": lambda _: Design(LADDER, CAP_WAE_DATA),
    "detach-table-1": lambda _: Design([*RIVALS, "detach-daw"], DETACH_DATA),
    "detach-table-2": lambda _: Design(STEPS_TO_DETACH, DETACH_DATA),
    "detach-table-3": lambda _: Design(
        [*RIVALS, *STEPS_TO_DETACH], {"messidor-to-idrid": ("messidor", {"test": "idrid"})}
    ),
    "detach-table-4": lambda _: Design(_losses(), ["idrid", "deepdrid"]),
    "frozen": _frozen,
    "end-to-end": _end_to_end,
    "shifts": _shifts,
    "mistakes": _mistakes,
    "recommendation": _recommendation,
}


def named_design(
    name: str, preset: str, given: Mapping[str, Any], settings: Mapping[str, Any]
) -> Design:
    """What the caller gave replaces the study's own, and data that it knows keep their protocol."""
    design = STUDIES[name](preset)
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
