"""Finding photographs on disk: all below a folder, and the one that a table's row means."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import product
from pathlib import Path

import pandas as pd

from capkit.data.readers.pictures import PICTURES, SUFFIXES, USUAL, is_dicom, why_unread
from capkit.data.readers.text import file_name, folded, plain, split_named, whole_number
from capkit.utils.messages import some_of

# Where a NAS, an archiver or an operating system keeps previews and deleted files.
SYSTEM_FOLDERS = (
    *("__macosx", "@eadir", "@__thumb", "@recycle", "@recently-snapshot", "@sharebin", "#recycle"),
    *("#snapshot", "~snapshot", "$recycle.bin", "recycler", "system volume information"),
    *("lost+found", "_vti_cnf"),
)
PUT_IT_THERE = "Put it there, correct the name, or delete the row."
SAME_FORMAT = {".jpeg": ".jpg", ".tiff": ".tif", ".dicom": ".dcm"}
# Pictures made from photographs, which often keep their names.
DERIVED = re.compile(
    r"(\w+ )?(mask|seg|segmentation|overlay|heat ?map|annotation|ground ?truth|gt|thumb|thumbnail"
    r"|preview)s?"
)


def photographs_in(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """Sorted. Links to folders are followed, since large data sets are often linked in."""
    found, seen = [], set()
    for parent, folders, files in os.walk(folder, onerror=_refuse_closed, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        for name in files:
            wanted = name.lower().endswith(suffixes) or is_dicom(f"{parent}/{name}")
            if wanted and not is_hidden(name):
                found.append(Path(parent, name))
    return sorted(found)


def _refuse_closed(error: OSError) -> None:
    """Passing over it could lose a whole grade."""
    if isinstance(error, PermissionError):
        raise PermissionError(
            f"Cannot look inside {error.filename}. Get permission to read it, or name a folder of "
            "photographs that does not hold it."
        )


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_FOLDERS


class Finder:
    """Knows the photographs in and below a folder, in any letter case, with or without suffix.

    The folder is walked only when a name has to be searched for. With `as_given`, no name that is
    a file already is searched for. With `moved`, an absolute path that is gone is searched for.
    """

    def __init__(self, folder: Path, *, as_given: bool = False, moved: bool = True) -> None:
        self.folder, self.as_given, self.moved = folder, as_given, moved
        self._stated: set[str] = set()
        self._chains: dict[str, tuple[str, ...]] = {}

    def locate(self, rows: pd.DataFrame, bound: str = "") -> pd.DataFrame:
        """`rows` with the `path` of each `image`, and what is wrong with it.

        A row with a `fault` cannot be used. One that is `absent` lacks only its file. If the rows
        are `bound` to a split that has a folder, no file in another split's is taken.
        """
        parts = (re.split(r"[\\/]+", name) for name in rows["image"])
        self._stated |= {folded(part[-2]) for part in parts if len(part) > 1}
        found = []
        for row in rows.to_dict("records"):
            name, fault, absent = row["image"], "", ""
            try:
                path = self._find(name, row.get("patient", ""), row.get("split", ""), bound)
            except ValueError as error:
                path, fault = None, str(error)
            if path is None:
                absent = f"no photograph {name!r}{self._searched(name)}. {PUT_IT_THERE}"
                path = self.folder / ("" if os.path.dirname(name) else bound) / name
            elif why := why_unread(path.name):
                absent = f"{path.name!r} cannot be read. {why}."
            found.append((str(path), fault, absent))
        added = pd.DataFrame(found, rows.index, pd.Index(["path", "fault", "absent"]))
        return rows.assign(**added)

    @cached_property
    def paths(self) -> list[Path]:
        return photographs_in(self.folder, PICTURES)

    @cached_property
    def _index(self) -> dict[tuple[str, str | int], list[Path]]:
        """By name alone, and by name within each folder above it: thousands may be OD.jpg."""
        index = defaultdict(list)
        for path in self.paths:
            for key in product({"", *self._folders_of(path)}, _keys(_parted(path.name)[0])):
                index[key].append(path)
        return index

    @cached_property
    def _known(self) -> set[str]:
        return {folder for folder, _ in self._index} - {""}

    @cached_property
    def _split_folders(self) -> dict[str, str]:
        return {folder: split for folder in self._known if (split := split_named(folder))}

    @cached_property
    def _has_originals(self) -> bool:
        return not all(map(self._is_derived, self.paths))

    def _searches_for(self, name: str) -> bool:
        return bool(name) and (self.moved or not os.path.isabs(name))

    def _searched(self, name: str) -> str:
        """For a message: where a name was looked for, and any file like it in another format."""
        if not self._searches_for(name):
            return ""
        alike = self._index.get(("", _parted(file_name(name))[0]), [])[:1]
        others = (f" ({str(path.relative_to(self.folder))!r} is another file)" for path in alike)
        return f" in or below {self.folder}{''.join(others)}"

    def _folders_of(self, path: Path) -> tuple[str, ...]:
        parent = os.path.dirname(path)
        if parent not in self._chains:
            self._chains[parent] = tuple(map(folded, path.parts[len(self.folder.parts) : -1]))
        return self._chains[parent]

    def _is_derived(self, path: Path, stated: Iterable[str] = ()) -> bool:
        return any(map(is_derived, set(self._folders_of(path)) - set(stated)))

    def _find(self, name: str, patient: str, split: str, bound: str) -> Path | None:
        """The one file that `name` means. A suffix or a folder that it states is binding.

        Folders named after the row's `patient` or `split` tell namesakes apart.
        """
        if not name:
            raise ValueError("a row without an image name. Fill in the name, or delete the row.")
        written = name.replace("\\", "/")
        *folders, file = written.split("/")
        direct = self.folder / (os.path.expanduser(written) if self.as_given else written)
        if (folders or self.as_given) and os.path.isfile(direct):
            return Path(os.path.normpath(direct))
        if not self._searches_for(name):
            return None
        stated = [folded(folder) for folder in folders if folder not in ("", ".")]
        # Folders from another machine are passed over, but those that are here must be right.
        needed = self._known.intersection(stated)
        found = []
        if folded(patient) in self._known:
            found = self._within(needed | {folded(patient)}, file)
        found = found or self._within(needed, file)
        if stated and stated[-1] not in needed:
            absolute = bool(re.match("[/~]|[A-Za-z]:", written))
            found = [path for path in found if self._was_moved(path, stated[-1], absolute)]
        if bound or (split and len(found) > 1):
            found = self._of_split(found, split_named(bound or split), bool(bound) and not needed)
        if len(found) > 1:
            found = self._likeliest(found, file)
        if len(found) > 1:
            among = some_of(found) if len(found) < 5 else f"{len(found)} files, such as {found[0]}"
            raise ValueError(f"{name!r} could be any of {among}. Write its folder and suffix.")
        if not found:
            return direct if os.path.isfile(direct) else None
        return None if self._is_derived(found[0], stated) and self._has_originals else found[0]

    def _within(self, folders: set[str], file: str) -> list[Path]:
        stem, suffix = _parted(file)
        for key in _keys(stem):
            found = min((self._index.get((folder, key), []) for folder in folders or [""]), key=len)
            if len(folders) > 1:
                found = [path for path in found if folders <= set(self._folders_of(path))]
            if suffix:
                found = [path for path in found if _parted(path.name)[1] == suffix]
            if found:
                return found
        return []

    def _was_moved(self, path: Path, stated: str, absolute: bool) -> bool:
        """Whether `path` can be the file that a row puts in a folder which is not below ours."""
        here, on_top = folded(self.folder.name), not self._folders_of(path)
        if stated == here:
            return True
        if any(folder == here or folder in self._known for folder in self._stated):
            return False  # other rows' folders are here, so this one's is lost
        return absolute or on_top

    def _of_split(self, found: list[Path], split: str | None, bound: bool) -> list[Path]:
        splits = [{self._split_folders.get(f) for f in self._folders_of(p)} - {None} for p in found]
        own = [path for path, its in zip(found, splits, strict=True) if split in its]
        if own or not bound or split not in self._split_folders.values():
            return own or found
        return [path for path, its in zip(found, splits, strict=True) if not its]

    def _likeliest(self, found: list[Path], file: str) -> list[Path]:
        if len(found) < 10:  # of a.jpg and A.JPG, the one spelt just so
            usual = [path for path in found if path.name.lower().endswith(USUAL)]
            if not all(map(self._is_derived, usual)):  # a camera's export beside its original
                found = usual
            found = [path for path in found if file in (path.name, path.stem)] or found
        return found


def is_derived(name: str) -> bool:
    return bool(DERIVED.fullmatch(plain(name)))


def _parted(name: str) -> tuple[str, str]:
    whole = folded(name)
    if not whole.endswith(PICTURES):
        return whole, ""
    stem, _, suffix = whole.rpartition(".")
    return stem, SAME_FORMAT.get(f".{suffix}", f".{suffix}")


def _keys(stem: str) -> list[str | int]:
    """The exact name, then its number: a spreadsheet turns 007 into 7, or 7.0."""
    number = whole_number(stem)
    return [stem] if number is None else [stem, number]


def unpacking_advice(folder: Path) -> str:
    """For a folder that lacks its photographs and holds an archive."""
    for first in sorted([*folder.glob("*.zip.001"), *folder.glob("*/*.zip.001")]):
        return (
            f"{first} is one part of a split archive. Open it with 7-Zip, or join the parts and "
            f"unzip the result: cat {first.stem}.0* > {first.stem}"
        )
    for archive in sorted(folder.glob("*.zip")):
        return f"If they are in {archive.name}, unzip it."
    return ""
