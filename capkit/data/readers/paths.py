"""The split and the patients that paths and DICOM tags state, where no column does."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from itertools import takewhile

import pandas as pd

from capkit.data.readers.manifest import Manifest
from capkit.data.readers.pictures import is_dicom
from capkit.data.readers.text import folded, plain, split_named, split_within

EYES = {
    **dict.fromkeys(("left", "os", "l", "le"), "left"),
    **dict.fromkeys(("right", "od", "r", "re"), "right"),
}
BY_CHANCE = ("l", "le", "r", "re")  # any name may hold one of these
MOST_OF_A_PATIENT = 50


def with_split(rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Keep a split such as train/1.jpg and test/2.jpg, as the rows have it or as the files lie."""
    present = [
        p
        for p, absent in zip(rows["path"], rows.get("absent", rows["path"] == ""), strict=True)
        if not absent
    ]
    within, named = (lru_cache(maxsize=None)(find) for find in (split_within, split_named))
    on_disk = _below_common(present)
    for paths, places in (
        (list(rows["path"]), [parts[:-1] for parts in _below_common(list(rows["image"]))]),
        (present, [parts[:-1] for parts in on_disk]),
        (present, [parts[-1:] for parts in on_disk]),  # train_001.jpg
    ):
        splits = [next(filter(None, map(within, parts[::-1])), None) for parts in places]
        if None not in splits and "train" in splits and len(set(splits)) > 1:
            notes.append("The split is the one in the paths. split=False has one made.")
            given = dict(zip(paths, splits, strict=True))
            return rows.assign(split=[given.get(path, "train") for path in rows["path"]])

    stated = [set(filter(None, map(named, parts[:-1]))) for parts in on_disk]
    if {"test"} in stated and set() in stated:
        tested, other = (present[stated.index(splits)] for splits in ({"test"}, set()))
        raise ValueError(
            f"Some photographs are in a test folder, as {tested}, and {stated.count(set())} in no "
            f"split's, as {other}. Add a split column, or pass split=False to have a split made."
        )
    return rows


def _below_common(paths: Sequence[str]) -> list[list[str]]:
    """Each path's parts, without the folders that all share."""
    parts = [path.replace("\\", "/").split("/") for path in paths]
    levels = zip(*(path[:-1] for path in parts), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return [path[shared:] for path in parts]


def add_patients(manifest: Manifest) -> None:
    """Take DICOM's PatientID, or else take 10_left.jpg and 10_right.jpg for one patient's."""
    files = manifest.table["path"].tolist()
    paths = _below_common(files)
    if patients := _by_tag(files):
        source = "DICOM's PatientID"
    elif guessed := _by_word(paths) or _by_eyes(paths):
        source, manifest.patients_guessed = "the paths", True
        a_path = dict(zip(guessed, paths, strict=True))
        spelt = {who: _as_typed(who, "/".join(parts)) for who, parts in a_path.items()}
        patients = [spelt[who] for who in guessed]
    else:
        manifest.notes.append("No patients are known. If a column has them, name it with patient=.")
        return
    manifest.table["patient"] = patients
    first = next(at for at, patient in enumerate(patients) if patient)
    unnamed = f" Photographs that name none: {patients.count('')}." if "" in patients else ""
    manifest.notes.append(
        f"Patients are read from {source}, as {patients[first]!r} for {'/'.join(paths[first])}. "
        f"patient= names a column instead, and patient=False none.{unnamed}"
    )


def _by_tag(files: list[str]) -> list[str]:
    """None if the files have one PatientID between them, as anonymised ones may."""
    if not find_spec("pydicom") or not any(map(is_dicom, files)):
        return []
    from capkit.data.readers.dicom import patient_of

    patients = [patient_of(path) if is_dicom(path) else "" for path in files]
    return patients if len(set(patients) - {""}) > 1 else []


def _as_typed(patient: str, path: str) -> str:
    """The patient "p 10" is spelt "P10" in the path P10-OD.jpg."""
    found = re.search(r"[\W_]*".join(map(re.escape, patient.split())), path, re.IGNORECASE)
    return found[0] if found else patient


def _by_word(paths: list[list[str]]) -> list[str]:
    """From paths that all have the likes of "patient_10"."""
    patients, pattern = [], r"\b(?:patient|subject|participant)s? (?:id )?([a-z]* ?\d+)"
    for parts in paths:
        found = re.search(pattern, plain("/".join(parts)))
        if not found:
            return []
        patients.append(found[1])
    sizes = Counter(patients)
    return patients if len(sizes) > 1 and max(sizes.values()) <= MOST_OF_A_PATIENT else []


def _by_eyes(paths: list[list[str]]) -> list[str]:
    """From paths that name an eye: if some patient has both, or each plainly has one."""
    namesakes = Counter(parts[-1] for parts in paths)
    eyes = [_eye(parts, namesakes[parts[-1]]) for parts in paths]
    if sum(eye is not None for eye in eyes) <= len(eyes) / 2:
        eyes = [None if eye is None or eye[0] in BY_CHANCE else eye for eye in eyes]
    patients = [eye[1] if eye else "" for eye in eyes]
    sizes = Counter(patients)
    for at, eye in enumerate(eyes):
        if eye and sizes[eye[1]] > MOST_OF_A_PATIENT:  # a year or a site, as in 2024_OD_17
            patients[at] = f"{eye[1]} {eye[2]}".strip()
    sides = {(who, EYES[eye[0]]) for who, eye in zip(patients, eyes, strict=True) if eye and who}
    plainly = {eye[1] for eye in eyes if eye and eye[0] not in BY_CHANCE}
    has_both, each_has_one = len(sides) > len(dict(sides)), len(plainly - {""}) == len(paths)
    return patients if has_both or each_has_one else []


def _eye(parts: list[str], namesakes: int) -> tuple[str, str, str] | None:
    """The word for the eye in a path, whose eye it is, and the rest of the name."""
    folders, file = ["", "", *parts[:-1]], parts[-1]
    words = plain(os.path.splitext(file)[0]).split()
    found = [at for at, word in enumerate(words) if word in EYES]
    if not found:
        if (eye := plain(folders[-1]).removesuffix(" eye")) not in EYES:
            return None
        # left/10.jpg, unless the name recurs or lacks a number, as in P10/left/macula.jpg
        own = namesakes <= 2 and (re.search(r"\d", file) or not folders[-2])
        return eye, " ".join(words) if own else folded(folders[-2]), ""
    at = min(found, key=lambda at: (words[at] in BY_CHANCE, -at))
    before, after = " ".join(words[:at]), " ".join(words[at + 1 :])
    if re.search(r"\d", before):  # 10_left, 10_l2
        return words[at], before, after
    if folders[-1] and (namesakes > 1 or not (before or after)):  # P10/OD.jpg
        return words[at], folded(folders[-1]), after
    return words[at], f"{before} {after}".strip(), ""  # left_10, smith_left
