"""IDRiD's disease-grading part, in its published layout."""

import re
from pathlib import Path

import pandas as pd

from capkit.data.dataset import DME_GRADES, DR_GRADES, Dataset
from capkit.data.tables import read_columns

CREDIT = "Photographs and grades: Porwal, Pachade, Kokare et al. 2018, CC BY 4.0."
HOW_TO_GET = (
    "Download 'B. Disease Grading.zip' from https://doi.org/10.21227/H25W98 (needs a login) or "
    "from the mirror https://zenodo.org/records/17219542"
)
COLUMNS = ("Image name", "Retinopathy grade", "Risk of macular edema")
PARTS = {
    "train": ("a. Training Set", "a. IDRiD_Disease Grading_Training Labels.csv"),
    "test": ("b. Testing Set", "b. IDRiD_Disease Grading_Testing Labels.csv"),
}


def find(folder: Path) -> Path | None:
    """The 'B. Disease Grading' folder at or just below `folder`."""
    for depth in ("", "*/", "*/*/"):
        for labels in sorted(folder.glob(f"{depth}2. Groundtruths/*Disease Grading*.csv")):
            return labels.parents[1]
    return None


def read(root: Path) -> Dataset:
    """The official split as it stands. Every faulty row is reported at once."""
    rows, faults = [], []
    for split, (images, labels) in PARTS.items():
        table = root / "2. Groundtruths" / labels
        folder = root / "1. Original Images" / images
        on_disk = {path.name.lower(): path for path in folder.iterdir()}
        listed: dict[Path, tuple[int, int]] = {}
        for line, (name, dr, dme) in read_columns(table, COLUMNS).items():
            path = on_disk.get(name.lower().removesuffix(".jpg") + ".jpg")
            if not (re.fullmatch(r"[0-4]([.,]0+)?", dr) and re.fullmatch(r"[0-2]([.,]0+)?", dme)):
                fault = f"DR must be 0 to 4 and DME 0 to 2, not {dr!r} and {dme!r}"
            elif path is None:
                fault = f"{name}.jpg is not in {folder}"
            elif listed.setdefault(path, grades := (int(dr[0]), int(dme[0]))) != grades:
                fault = f"{name} is listed before with other grades"
            else:
                continue
            faults.append(f"{table}, line {line}: {fault}.")
        rows += [(str(path), split, *grades) for path, grades in listed.items()]
    if faults:
        raise ValueError("\n".join(["Mend these rows, or unzip IDRiD again:", *faults]))
    return Dataset(
        "idrid",
        pd.DataFrame(rows, columns=["path", "split", "dr", "dme"]),
        {"dr": DR_GRADES, "dme": DME_GRADES},
        CREDIT,
    )
