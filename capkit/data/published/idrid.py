"""IDRiD's disease-grading part."""

from pathlib import Path

from capkit.data.finder import Finder
from capkit.data.listing import Listing, entries_of, listed
from capkit.data.published.source import Archive, Published, numbered
from capkit.data.scales import DME_GRADES, DR_GRADES
from capkit.data.tables import read_table

COLUMNS = {"image": "Image name", "grade": "Retinopathy grade", "dme": "Risk of macular edema"}
PARTS = {
    "train": ("a. Training Set", "a. IDRiD_Disease Grading_Training Labels.csv"),
    "test": ("b. Testing Set", "b. IDRiD_Disease Grading_Testing Labels.csv"),
}


def read(root: Path) -> Listing:
    entries, faults = [], []
    for split, (images, labels) in PARTS.items():  # the two splits reuse file names
        table = read_table(root / "2. Groundtruths" / labels, COLUMNS)
        entries += entries_of(table, Finder(root / "1. Original Images" / images), split)
        faults += table.faults
    return listed(entries, numbered(dr=DR_GRADES, dme=DME_GRADES), faults)


SOURCE = Published(
    name="idrid",
    credit="Porwal, Pachade, Kokare et al. 2018",
    terms="CC BY 4.0",
    how_to_get=(
        "Run `capkit fetch idrid`, which uses a third party's mirror on zenodo.org. Or log in at "
        "https://doi.org/10.21227/H25W98, download 'B. Disease Grading.zip' and unzip it"
    ),
    landmarks=["2. Groundtruths/*Disease Grading*.csv"],
    read=read,
    archive=Archive(17219542, "B. Disease Grading.zip", "b9239a4b956021a1cf0225522f11f58f"),
)
