"""DeepDRiD's regular fundus photographs, four for each patient."""

from pathlib import Path

from capkit.data.finder import Finder
from capkit.data.listing import Entry, Listing, entries_of, listed
from capkit.data.published.source import Published, numbered
from capkit.data.scales import DR_GRADES
from capkit.data.tables import read_table

# Not image_path, which omits a folder, nor patient_DR_Level, which is the worse eye's.
COLUMNS = {
    "image": "image_id",
    "patient": "patient_id",
    "left": "left_eye_DR_Level",
    "right": "right_eye_DR_Level",
}
EVALUATION = "Online-Challenge1&2-Evaluation"


def read(root: Path) -> Listing:
    root = root.parent if root.name == "regular-fundus-training" else root
    labels = root / EVALUATION / "Challenge1_labels.xlsx"
    parts = {"training": "train", "validation": "validation" if labels.is_file() else "test"}
    entries, faults = [], []
    for part, split in parts.items():
        name = f"regular-fundus-{part}"
        folder = root / name if (root / name / f"{name}.csv").is_file() else root
        table, finder = (
            read_table(folder / f"{name}.csv", COLUMNS, list(COLUMNS)),
            Finder(root / name),
        )
        faults += table.faults
        for place, row in table.rows.items():
            # The filled column counts, even where the file's name says the other eye.
            grade = " and ".join(filter(None, dict.fromkeys([row["left"], row["right"]])))
            entries.append(Entry(place, row["image"], finder, {"dr": grade}, split, row["patient"]))
    if labels.is_file():
        table = read_table(labels, {"image": "image_id", "grade": None})
        for entry in entries_of(table, Finder(labels.parent), "test"):
            entry.patient = entry.name.partition("_")[0]
            entries.append(entry)
    listing = listed(entries, numbered(dr=DR_GRADES), faults)
    if not labels.is_file():
        listing.notes.append(
            f"Without {labels.name}, the official validation set is the test split."
        )
    return listing


SOURCE = Published(
    name="deepdrid",
    credit="Liu et al. 2022",
    terms="CC BY-SA 4.0",
    how_to_get="Clone https://github.com/deepdrdoc/DeepDRiD, and put its regular_fundus_images",
    landmarks=[
        "regular-fundus-training.csv",
        "regular-fundus-training/regular-fundus-training.csv",
    ],
    read=read,
)
