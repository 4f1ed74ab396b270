"""The papers' six data sets, as their publishers ship them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from capkit.data.readers.files import Finder, is_hidden, photographs_in
from capkit.data.readers.manifest import Entry, Manifest, ScaleReader, entries_of, manifest_of
from capkit.data.readers.tables import read_table
from capkit.data.readers.text import file_stem
from capkit.data.scales import (
    DME_GRADES,
    DR_GRADES,
    MESSIDOR_GRADES,
    REFERABLE_DME,
    SEVEN_GRADES,
    numbered_scale,
)

IDRID_COLUMNS = {
    "image": "Image name",
    "grade": "Retinopathy grade",
    "dme": "Risk of macular edema",
}
IDRID_PARTS = {
    "train": ("a. Training Set", "a. IDRiD_Disease Grading_Training Labels.csv"),
    "test": ("b. Testing Set", "b. IDRiD_Disease Grading_Testing Labels.csv"),
}

APTOS_COLUMNS = {"image": "id_code", "grade": "diagnosis"}

MESSIDOR_BASES = [f"Base{hospital}{part}" for hospital in "123" for part in "1234"]
MESSIDOR_CORRECTIONS = {  # the publisher's errata, for DR
    "20051020_63045_0100_PP": "0",
    "20051020_64007_0100_PP": "3",
    "20051020_63936_0100_PP": "1",
    "20060523_48477_0100_PP": "3",
}

EYES = ("left", "right")

# Not image_path, which omits a folder, nor patient_DR_Level, which is the worse eye's.
DEEPDRID_COLUMNS = {
    "image": "image_id",
    "patient": "patient_id",
    "left": "left_eye_DR_Level",
    "right": "right_eye_DR_Level",
}
DEEPDRID_EVALUATION = "Online-Challenge1&2-Evaluation"


@dataclass(frozen=True)
class Archive:
    """A zip file on Zenodo. Without `md5`, the record is asked for it."""

    record: int
    file: str
    md5: str | None = None


@dataclass(frozen=True, kw_only=True)
class Published:
    name: str
    credit: str
    terms: str
    how_to_get: str
    landmarks: Sequence[str]  # patterns, any of which marks the folder that `read` takes
    read: Callable[..., Manifest]
    signature: bytes = b""  # how a landmark begins, if anyone's data might have one of its name
    archive: Archive | None = None

    def find(self, folder: Path, *, named: bool = True) -> Path | None:
        """The data set's root, at `folder` or inside the wrappers that unzipping leaves.

        Unless the user `named` this set, its signature must be there too.
        """
        for depth in ("", "*/", "*/*/"):
            for landmark in self.landmarks:
                for found in sorted(folder.glob(depth + landmark)):
                    hidden = any(map(is_hidden, found.relative_to(folder).parts))
                    if not hidden and (named or self._signed(found)):
                        return found.parents[landmark.count("/")]
        return None

    def _signed(self, landmark: Path) -> bool:
        if not self.signature:
            return True
        with landmark.open("rb") as file:
            return file.readline(100).strip() == self.signature


def _numbered(**scales: Sequence[str]) -> dict[str, ScaleReader]:
    return {task: partial(numbered_scale, names=names) for task, names in scales.items()}


def _read_idrid(root: Path) -> Manifest:
    """IDRiD's disease-grading part."""
    entries, faults = [], []
    for split, (images, labels) in IDRID_PARTS.items():  # the two splits reuse file names
        table = read_table(root / "2. Groundtruths" / labels, IDRID_COLUMNS)
        entries += entries_of(table, Finder(root / "1. Original Images" / images), split)
        faults += table.faults
    return manifest_of(entries, _numbered(dr=DR_GRADES, dme=DME_GRADES), faults)


def _read_zenodo(root: Path, *, neighbours: int = 1) -> Manifest:
    """Zenodo-DR-7: a folder for each of seven grades.

    It has no patient ids, yet consecutive files often look like one eye.
    `neighbours=10` treats each run of ten file numbers as a patient.
    """
    if not isinstance(neighbours, int) or neighbours < 1:
        raise ValueError(f"neighbours must be a whole number from 1, not {neighbours!r}.")
    entries, faults = [], []
    for grade in range(len(SEVEN_GRADES)):
        paths = []
        for folder in sorted(root.glob(f"{grade + 1}. *")):
            paths += photographs_in(folder)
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
    return manifest_of(entries, _numbered(dr=SEVEN_GRADES), faults)


def _read_aptos(root: Path) -> Manifest:
    """APTOS-2019. Only its training photographs have public grades."""
    table = read_table(root / "train.csv", APTOS_COLUMNS)
    entries = entries_of(table, Finder(root / "train_images"))
    return manifest_of(entries, _numbered(dr=DR_GRADES), table.faults)


def _read_messidor(root: Path) -> Manifest:
    """Messidor: twelve bases of 100 photographs, each with a workbook."""
    root = root.parent if root.name in MESSIDOR_BASES else root
    entries, faults, absent = [], [], []
    for base in MESSIDOR_BASES:
        workbook = _first_match(root, f"Annotation?{base}.xls*", f"{base}/Annotation?{base}.xls*")
        if workbook:
            table = read_table(workbook, IDRID_COLUMNS)
            entries += entries_of(table, Finder(root / base))
        elif (root / base).is_dir():
            faults.append(
                f"{root / base} has no Annotation_{base}.xls in or beside it. Download it."
            )
        else:
            absent.append(base)
    corrected = [entry for entry in entries if Path(entry.name).stem in MESSIDOR_CORRECTIONS]
    for entry in corrected:
        entry.grades["dr"] = MESSIDOR_CORRECTIONS[Path(entry.name).stem]
    manifest = manifest_of(entries, _numbered(dr=MESSIDOR_GRADES, dme=DME_GRADES), faults)
    manifest.folds = 5
    manifest.notes.append(f"DR grades set by the publisher's corrections: {len(corrected)}.")
    if absent:
        manifest.notes.append(f"This is not all of Messidor: it lacks {', '.join(absent)}.")
    return manifest


def _read_messidor2(root: Path) -> Manifest:
    """Messidor-2, with the grades that Krause et al. 2018 published apart from it."""
    # A common repackaging has other headers, so they are looked for.
    table = read_table(root / "messidor_data.csv", dict.fromkeys(("image", "grade", "dme")))
    entries = entries_of(table, Finder(root))
    pairs = _first_match(root, "messidor-2.csv", "*/messidor-2.csv")
    if pairs:
        examinations = read_table(pairs, {eye: eye for eye in EYES}, EYES).rows.values()
        patients = {}
        for number, row in enumerate(examinations, 1):
            for eye in EYES:
                patients[file_stem(row[eye])] = str(number)
        for entry in entries:
            entry.patient = patients.get(file_stem(entry.name), "")
    scales = _numbered(dr=DR_GRADES)
    if "dme" in table.columns:
        scales |= _numbered(dme=REFERABLE_DME)
    manifest = manifest_of(entries, scales, table.faults)
    if not pairs:
        manifest.notes.append(
            "Without messidor-2.csv, a patient's two eyes may straddle the split."
        )
    return manifest


def _first_match(root: Path, *patterns: str) -> Path | None:
    for pattern in patterns:
        if found := sorted(root.glob(pattern)):
            return found[0]
    return None


def _read_deepdrid(root: Path) -> Manifest:
    """DeepDRiD's regular fundus photographs, four for each patient."""
    root = root.parent if root.name == "regular-fundus-training" else root
    labels = root / DEEPDRID_EVALUATION / "Challenge1_labels.xlsx"
    parts = {"training": "train", "validation": "validation" if labels.is_file() else "test"}
    entries, faults = [], []
    for part, split in parts.items():
        name = f"regular-fundus-{part}"
        folder = root / name if (root / name / f"{name}.csv").is_file() else root
        table = read_table(folder / f"{name}.csv", DEEPDRID_COLUMNS, list(DEEPDRID_COLUMNS))
        finder = Finder(root / name)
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
    manifest = manifest_of(entries, _numbered(dr=DR_GRADES), faults)
    if not labels.is_file():
        manifest.notes.append(
            f"Without {labels.name}, the official validation set is the test split."
        )
    return manifest


_SETS = (
    Published(
        name="idrid",
        credit="Porwal, Pachade, Kokare et al. 2018",
        terms="CC BY 4.0",
        how_to_get=(
            "Run `capkit fetch idrid`, which uses a third party's mirror on zenodo.org. Or log in "
            "at https://doi.org/10.21227/H25W98, download 'B. Disease Grading.zip' and unzip it"
        ),
        landmarks=["2. Groundtruths/*Disease Grading*.csv"],
        read=_read_idrid,
        archive=Archive(17219542, "B. Disease Grading.zip", "b9239a4b956021a1cf0225522f11f58f"),
    ),
    Published(
        name="zenodo-dr-7",
        credit="Castillo Benítez et al. 2021",
        terms="CC BY 4.0",
        how_to_get=(
            "Run `capkit fetch zenodo-dr-7`. Or download the zip file from "
            "https://zenodo.org/records/4647952 and unzip it"
        ),
        landmarks=["1. No DR signs"],
        read=_read_zenodo,
        archive=Archive(
            4647952, "Dataset_from_fundus_images_for_the_study_of_diabetic_retinopathy_V02.zip"
        ),
    ),
    Published(
        name="aptos-2019",
        credit="Asia Pacific Tele-Ophthalmology Society 2019",
        terms="under the competition's rules",
        how_to_get=(
            "Log in to Kaggle, accept the rules at "
            "https://www.kaggle.com/competitions/aptos2019-blindness-detection, download the data, "
            "and unzip train.csv and train_images"
        ),
        landmarks=["train.csv"],
        signature=b"id_code,diagnosis",
        read=_read_aptos,
    ),
    Published(
        name="messidor",
        credit="Decencière et al. 2014",
        terms="no redistribution",
        how_to_get=(
            "Fill in the form at https://www.adcis.net/en/third-party/messidor/, download Base11 "
            "to Base34 with their Annotation workbooks, and unzip each as a folder"
        ),
        landmarks=["Annotation?Base[123][1234].xls*"],
        read=_read_messidor,
    ),
    Published(
        name="messidor-2",
        credit="Decencière et al. 2014 and Abràmoff et al. 2013; grades by Krause et al. 2018",
        terms="no redistribution of the photographs; grades CC0",
        how_to_get=(
            "Fill in the form at https://www.adcis.net/en/third-party/messidor2/ for "
            "messidor-2.csv and IMAGES.zip.001 to .004. Open the first part with 7-Zip, or join "
            "them (cat IMAGES.zip.0* > IMAGES.zip) and unzip that. Log in to Kaggle for "
            "messidor_data.csv at "
            "https://www.kaggle.com/datasets/google-brain/messidor2-dr-grades, and put IMAGES and "
            "both tables"
        ),
        landmarks=["messidor_data.csv"],
        read=_read_messidor2,
    ),
    Published(
        name="deepdrid",
        credit="Liu et al. 2022",
        terms="CC BY-SA 4.0",
        how_to_get=(
            "Clone https://github.com/deepdrdoc/DeepDRiD, and put its regular_fundus_images"
        ),
        landmarks=[
            "regular-fundus-training.csv",
            "regular-fundus-training/regular-fundus-training.csv",
        ],
        read=_read_deepdrid,
    ),
)
PUBLISHED = {published.name: published for published in _SETS}
