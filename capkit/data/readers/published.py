"""The papers' six data sets, as their publishers ship them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from capkit.data.readers.files import Finder, is_hidden, photographs_in, unpacking_advice
from capkit.data.readers.manifest import Manifest, checked
from capkit.data.readers.tables import read_table
from capkit.data.readers.text import file_stem
from capkit.data.scales import (
    DME_GRADES,
    DR_GRADES,
    MESSIDOR_GRADES,
    REFERABLE_DME,
    SEVEN_GRADES,
)
from capkit.utils.messages import check_number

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


def _checked(parts: Sequence[pd.DataFrame], **scales: tuple[str, ...]) -> Manifest:
    """The publishers write their grades as 0, 1, 2, …"""
    manifest = checked(pd.concat(parts), {task: range(len(each)) for task, each in scales.items()})
    manifest.grade_names = scales
    return manifest


def _read_idrid(root: Path) -> Manifest:
    """IDRiD's disease-grading part."""
    parts = []
    for split, (images, labels) in IDRID_PARTS.items():  # the two splits reuse file names
        rows = read_table(root / "2. Groundtruths" / labels, IDRID_COLUMNS).rows
        parts.append(Finder(root / "1. Original Images" / images).locate(rows).assign(split=split))
    return _checked(parts, dr=DR_GRADES, dme=DME_GRADES)


def _read_zenodo(root: Path, *, neighbours: int = 10) -> Manifest:
    """Zenodo-DR-7: a folder for each of seven grades.

    It names no patients, but consecutive files often show one eye. So each run of `neighbours`
    file numbers counts as a patient.
    """
    check_number("neighbours", neighbours, 1, whole=True)
    rows, faults = {}, []
    for grade in range(len(SEVEN_GRADES)):
        folders = sorted(root.glob(f"{grade + 1}. *"))
        paths = [path for folder in folders for path in photographs_in(folder)]
        if not paths:
            faults.append(f"{root} has no photographs in '{grade + 1}. …'. Unzip it again.")
        for path in paths:
            row = {"image": path.name, "path": str(path), "grade": str(grade), "patient": ""}
            if neighbours > 1 and path.stem.isdecimal():
                first = int(path.stem) // neighbours * neighbours
                row["patient"] = f"files {first} to {first + neighbours - 1}"
            rows[str(path)] = row
    if faults:
        raise ValueError("\n".join(faults))
    return _checked([pd.DataFrame.from_dict(rows, "index")], dr=SEVEN_GRADES)


def _read_aptos(root: Path) -> Manifest:
    """APTOS-2019. Only its training photographs have public grades."""
    rows = read_table(root / "train.csv", APTOS_COLUMNS).rows
    return _checked([Finder(root / "train_images").locate(rows)], dr=DR_GRADES)


def _read_messidor(root: Path) -> Manifest:
    """Messidor: twelve bases of 100 photographs, each with a workbook."""
    root = root.parent if root.name in MESSIDOR_BASES else root
    parts, absent = [], []
    for base in MESSIDOR_BASES:
        workbook = _first_match(root, f"Annotation?{base}.xls*", f"{base}/Annotation?{base}.xls*")
        if workbook:
            parts.append(Finder(root / base).locate(read_table(workbook, IDRID_COLUMNS).rows))
        elif (root / base).is_dir():
            raise ValueError(f"{root / base} has no Annotation_{base}.xls near it. Download it.")
        else:
            absent.append(base)
    rows = pd.concat(parts)
    corrected = rows["image"].map(lambda name: MESSIDOR_CORRECTIONS.get(Path(name).stem))
    rows["grade"] = corrected.fillna(rows["grade"])
    manifest = _checked([rows], dr=MESSIDOR_GRADES, dme=DME_GRADES)
    manifest.folds = 5
    manifest.notes.append(f"DR grades set by the publisher's corrections: {corrected.count()}.")
    if absent:
        manifest.notes.append(f"This is not all of Messidor: it lacks {', '.join(absent)}.")
    return manifest


def _read_messidor2(root: Path, *, patient: bool = True) -> Manifest:
    """Messidor-2, with the grades that Krause et al. 2018 published apart from it."""
    # A common repackaging has other headers, so they are looked for.
    rows = read_table(root / "messidor_data.csv", dict.fromkeys(("image", "grade", "dme"))).rows
    rows, pairs = (
        Finder(root).locate(rows),
        _first_match(root, "messidor-2.csv", "*/messidor-2.csv"),
    )
    if patient and pairs:
        examinations = read_table(pairs, {eye: eye for eye in EYES}, EYES).rows[list(EYES)]
        numbered = enumerate(examinations.to_numpy(), 1)
        patients = {file_stem(name): str(number) for number, names in numbered for name in names}
        rows["patient"] = [patients.get(file_stem(name), "") for name in rows["image"]]
    manifest = _checked([rows], dr=DR_GRADES, **({"dme": REFERABLE_DME} if "dme" in rows else {}))
    manifest.advice = manifest.advice and (unpacking_advice(root) or manifest.advice)
    if patient and not pairs:
        manifest.faults.append(
            f"{root} lacks messidor-2.csv, which says which two eyes are one patient's. Add it, "
            "or pass patient=False if no score will be on a split of this set."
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
    found = []
    for part, split in parts.items():
        name = f"regular-fundus-{part}"
        folder = root / name if (root / name / f"{name}.csv").is_file() else root
        rows = read_table(folder / f"{name}.csv", DEEPDRID_COLUMNS, list(DEEPDRID_COLUMNS)).rows
        # The filled column counts, even where the file's name says the other eye.
        both = rows[list(EYES)].to_numpy()
        rows["grade"] = [" and ".join(filter(None, dict.fromkeys(pair))) for pair in both]
        found.append(Finder(root / name).locate(rows).assign(split=split))
    if labels.is_file():
        rows = read_table(labels, {"image": "image_id", "grade": None}).rows
        patients = [name.partition("_")[0] for name in rows["image"]]
        found.append(Finder(labels.parent).locate(rows).assign(split="test", patient=patients))
    manifest = _checked(found, dr=DR_GRADES)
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
