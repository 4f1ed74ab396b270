"""Zenodo-DR-7: a folder for each of seven grades."""

from pathlib import Path

from capkit.data.listing import Entry, Listing, listed
from capkit.data.photographs import photographs_in
from capkit.data.published.source import Archive, Published, numbered
from capkit.data.scales import SEVEN_GRADES


def read(root: Path, *, neighbours: int = 1) -> Listing:
    """It has no patient ids, yet consecutive files often look like one eye.

    `neighbours=10` treats each run of ten file numbers as a patient.
    """
    if not isinstance(neighbours, int) or neighbours < 1:
        raise ValueError(f"neighbours must be a whole number from 1, not {neighbours!r}.")
    entries, faults = [], []
    for grade in range(len(SEVEN_GRADES)):
        paths = [
            path
            for folder in sorted(root.glob(f"{grade + 1}. *"))
            for path in photographs_in(folder)
        ]
        if not paths:
            faults.append(
                f"{root} has no photographs in a folder '{grade + 1}. …'. Unzip it again."
            )
        for path in paths:
            together = neighbours > 1 and path.stem.isdecimal()
            patient = str(int(path.stem) // neighbours) if together else ""
            entries.append(
                Entry(str(path.parent), path.name, path, {"dr": str(grade)}, None, patient)
            )
    return listed(entries, numbered(dr=SEVEN_GRADES), faults)


SOURCE = Published(
    name="zenodo-dr-7",
    credit="Castillo Benítez et al. 2021",
    terms="CC BY 4.0",
    how_to_get=(
        "Run `capkit fetch zenodo-dr-7`. Or download the zip file from "
        "https://zenodo.org/records/4647952 and unzip it"
    ),
    landmarks=["1. No DR signs"],
    read=read,
    archive=Archive(
        4647952, "Dataset_from_fundus_images_for_the_study_of_diabetic_retinopathy_V02.zip"
    ),
)
