"""What is wrong with a data set, photograph by photograph."""

import os

import pandas as pd

from capkit.data.cache import surveyed
from capkit.data.dataset import Dataset

VERY_DARK = 60  # of 255, for the brightest tenth of the frame


def findings(data: Dataset) -> dict[str, pd.DataFrame]:
    """For each kind of finding, the rows of `data.table` that have it. Copies share a `group`."""
    table = data.table.reset_index(drop=True)
    photographs = surveyed(table["path"], crop=data.crop)
    seen = pd.DataFrame(map(vars, photographs.summaries))
    rows, absent = table[["path", "split", *data.tasks]], ~table["path"].map(os.path.lexists)
    copies = rows.assign(group=photographs.groups)
    copies = copies[copies.duplicated("group", keep=False)].sort_values("group", kind="stable")
    copies["group"] = pd.factorize(copies["group"])[0]
    kinds = copies.groupby("group")[["split", *data.tasks]].transform("nunique") > 1
    patients = rows.assign(patient=table["patient"].fillna("") if "patient" in table else "")
    patients = patients[patients["patient"] != ""].sort_values("patient", kind="stable")
    return {
        "missing": rows[absent],
        "unreadable": rows.assign(reason=seen["fault"])[(seen["fault"] != "") & ~absent],
        "dark": rows.assign(brightness=seen["brightness"])[
            seen["brightness"] < VERY_DARK
        ].sort_values("brightness"),
        "uncropped": rows[seen["whole_frame"]],
        "duplicates": copies,
        "conflicts": copies[kinds[list(data.tasks)].any(axis=1)],
        "leaks": copies[kinds["split"]],
        "patient_leaks": patients[patients.groupby("patient")["split"].transform("nunique") > 1],
    }
