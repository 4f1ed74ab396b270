"""Studies with a name: the papers' tables, and the tests of the two ready models."""

from collections.abc import Mapping
from typing import Any

from capkit.studies.plan import labelled
from capkit.utils.messages import unknown_name
from capkit.zoo.recipes import CAP_WAE_PAPER, RECIPES

LADDER = [
    *("vae-kl", "vae-kl-as", "wae-mmd", "wae-mmd-as"),
    *("wae-ag-soft", "wae-orm", "wae-maoc", "cap-wae"),
]
OLDL = [f"oldl-{shape}-{distance}" for shape in ("s", "as") for distance in ("cad", "qfd", "cjs")]
TABLE_2 = [
    *("balanced-ce", "focal", "logit-adjustment", "ldam-drw", "corn", *OLDL, "vae-kl", "wae-mmd"),
    *("vit", "gcg", "dgn", "agdgn", "agdgn-oldl", "cap-wae"),
]
LOSSES: dict[str, Any] = {loss: loss for loss in ("ce", "focal", "gce", "daw")}
LOSSES |= {f"{loss}-dme": (loss, {"task": "dme"}) for loss in LOSSES}
RIVALS = ["canet", "multi-task-net", "mtmr-net"]
STEPS_TO_DETACH = ["joint", "detach-ce", "detach-daw"]
CAP_WAE_DATA = ["zenodo-dr-7", "aptos-2019", "messidor-2", "idrid"]
DETACH_DATA = {"messidor": ("messidor", {"folds": 5}), "idrid": "idrid"}
ABROAD = {"messidor-to-idrid": ("messidor", {"test": "idrid"})}

# Each has its recipes and its data.
STUDIES: dict[str, tuple[Any, Any]] = {
    "cap-wae-table-2": (TABLE_2, CAP_WAE_DATA),
    "cap-wae-table-3": (LADDER, CAP_WAE_DATA),
    "detach-table-1": ([*RIVALS, "detach-daw"], DETACH_DATA),
    "detach-table-2": (STEPS_TO_DETACH, DETACH_DATA),
    "detach-table-3": ([*RIVALS, *STEPS_TO_DETACH], ABROAD),
    "detach-table-4": (LOSSES, ["idrid", "deepdrid"]),
    "recommendation": (
        {"recommended": "recommended", "ce": ("ce", {"frozen": True})},
        ["idrid", "zenodo-dr-7"],
    ),
    "lesions-test": (["lesions"], ["idrid", "zenodo-dr-7"]),
}


def named_study(name: str, preset: str, data: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The caller's settings win, and data that the study knows keep their protocol."""
    if name not in STUDIES:
        raise unknown_name("study or recipe", name, [*STUDIES, *RECIPES])
    recipes, own = (labelled(entries, name) for entries in STUDIES[name])
    chosen = []
    for asked in own if data is None else labelled(data, "data sets"):
        by_name = isinstance(asked[1], str) and not asked[2]
        chosen += [one for one in own if by_name and asked[1] in one[:2]] or [asked]
    # The paper preset of "focal" is that of DETACH's Table 4.
    budgets = {"focal": CAP_WAE_PAPER} if (name, preset) == ("cap-wae-table-2", "paper") else {}
    return {
        "recipes": {
            label: (recipe, {**kw, **budgets.get(label, {}), **settings})
            for label, recipe, kw in recipes
        },
        "data": {label: (source, loading) for label, source, loading in chosen},
        "named": True,
    }
