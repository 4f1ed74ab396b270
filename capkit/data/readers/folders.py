"""What a folder holds: a folder of photographs for each grade, or its label tables."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from capkit.data.readers.columns import PREDICTED, AmbiguousHeaderError, Named
from capkit.data.readers.files import (
    Finder,
    is_derived,
    is_hidden,
    photographs_in,
    unpacking_advice,
)
from capkit.data.readers.manifest import Entry, Manifest, ScaleReader, entries_of, manifest_of
from capkit.data.readers.pictures import OTHER_PICTURES, PICTURES, READ, SUFFIXES
from capkit.data.readers.tables import TABLES, NoHeaderError, Table, first_cells, joined, read_table
from capkit.data.readers.text import file_stem, plain, split_named, split_within
from capkit.data.scales import found_scale, is_ungraded
from capkit.utils.messages import some_of

MOST_TABLES = 20  # any more are notes on single photographs
FEWEST_PLACEHOLDERS = 20
# Numbered, but not grades.
BATCHES = r"(batch|part|images?|set|fold|site|visit|day|week|patient|subject|case|pt?) \d+|\d{3,}"


def read_folders(
    root: Path, reader: ScaleReader, ungraded: Sequence[object], splits: bool
) -> Manifest:
    """root/grade/… or root/split/grade/…, perhaps inside a wrapper folder."""
    pictures = photographs_in(root, PICTURES)
    files = [path for path in pictures if path.suffix.lower() not in OTHER_PICTURES]
    others = [path.name for path in pictures if path.suffix.lower() in OTHER_PICTURES]
    places = [path.relative_to(root).parts[:-1] for path in files]
    while places and all(len(place) > 1 and place[0] == places[0][0] for place in places):
        places = [place[1:] for place in places]
    tops = {place[0]: split_within(place[0]) for place in places if len(place) > 1}
    split_folders = any(map(split_named, tops)) or (len(tops) > 1 and all(tops.values()))
    depth = 1 if split_folders else 0  # of the grades' folders
    entries, loose, derived = [], [], []
    for path, place in zip(files, places, strict=True):
        if len(place) <= depth:
            loose.append(path.name)
        elif any(map(is_derived, place[depth + 1 :])) or _is_sidecar(path):
            derived.append(path.name)
        else:
            split = (tops[place[0]] or place[0]) if split_folders and splits else None
            entries.append(
                Entry(f"The folder {path.parent}", path.name, path, {"dr": place[depth]}, split)
            )

    names = sorted({entry.grades["dr"] for entry in entries})
    deeper = [place[depth + 1] for place in places if len(place) > depth + 1]
    worded = [name for name in found_scale(deeper).grades if not re.search(r"\d", name)]
    if len(names) < 2 or all(map(split_named, names)):
        why = f"Convert {some_of(others)} to {READ}." if others else unpacking_advice(root)
        raise ValueError(
            f"{root} has neither a label table nor a folder of photographs for each grade. "
            f"{why or 'Add a table with the columns image and grade.'}"
        )
    batches = all(re.fullmatch(BATCHES, plain(name)) for name in names)
    if reader is found_scale and (len(worded) > 1 or batches):
        raise ValueError(
            f"The folders of {root} ({some_of(names)}) do not look like grades. If they are, list "
            "them in grades=. If not, load a label table, or the folder of the grades' folders."
        )
    manifest = manifest_of(entries, {"dr": reader}, ungraded=ungraded)
    manifest.faults = list(dict.fromkeys(manifest.faults))  # once a folder, not once a file
    manifest.notes[:0] = ["Grades are the folders' names.", *manifest.scale_notes()]
    reasons = {"in no grade's folder": loose, "masks or previews": derived, f"not {READ}": others}
    for why, left in reasons.items():
        if left:
            manifest.notes.append(f"Pictures left out as {why}: {len(left)} ({some_of(left)}).")
    return manifest


def _is_sidecar(path: Path) -> bool:
    """Such as 7_mask.png beside 7.jpg."""
    parts = re.fullmatch(r"(.+)[ _.-]([A-Za-z]+)(_\d)?", path.stem)
    if not parts or not is_derived(parts[2]):
        return False
    return any(path.with_name(parts[1] + suffix).exists() for suffix in (path.suffix, *SUFFIXES))


@dataclass
class Layout:
    root: Path
    tables: dict[Path, Table]
    refusals: dict[Path, ValueError]  # why the other tables are not label tables

    @property
    def faulty(self) -> list[Path]:
        return [p for p, error in self.refusals.items() if not isinstance(error, NoHeaderError)]

    def split_of(self, table: Path) -> str | None:
        """By its name or its folder. Kaggle calls the test split's grades the solution."""
        if re.search(f"{PREDICTED}|submission|result", plain(table.stem)):
            return None
        if "solution" in plain(table.stem).split():
            return "test"
        names = [table.stem, *table.relative_to(self.root).parts[-2::-1]]
        return next(filter(None, map(split_within, names)), None)

    def rows(self, images: Path | None, splits: bool) -> tuple[Table, list[Entry]]:
        """All the tables as one, and an entry for each row."""
        several = len(self.tables) > 1
        if several:
            self._check_one_for_each_split()
        if any(map(self.split_of, self.tables)):
            for path in filter(self.split_of, self.faulty):
                raise self.refusals[path]  # without it, a split that the data state would be lost
        finders: dict[Path, Finder] = {}
        entries = []
        for path, table in self.tables.items():
            # The photographs are in the nearest folder that has any.
            for home in [images] if images else path.parents:
                finder = finders.setdefault(home, Finder(home))
                if home == self.root or finder.paths:
                    break
            split = self.split_of(path)
            for entry in entries_of(table, finder, split if several and splits else None):
                entry.of_split = split or ""
                entry.split = entry.split if splits else None
                entries.append(entry)
        if several:
            table = joined({str(p): (one, self.split_of(p)) for p, one in self.tables.items()})
        elif splits and all(entry.split is None for entry in entries):
            self._split_by_lists(entries)
        return table, entries

    def _check_one_for_each_split(self) -> None:
        splits = list(map(self.split_of, self.tables))
        if None in splits or "train" not in splits or len(set(splits)) < len(splits):
            names = [path.relative_to(self.root) for path in self.tables]
            raise ValueError(
                f"{self.root} has several label tables: {some_of(names)}. Load one by its path."
            )
        for path, table in self.tables.items():
            grades = {row["grade"] for row in table.rows.values()}
            if len(grades) == 1 and len(table.rows) >= FEWEST_PLACEHOLDERS:
                (grade,) = grades
                if not is_ungraded(grade):
                    raise ValueError(
                        f"Every grade in {path} is {grade!r}, as placeholders are. Load the "
                        "training table by its path, with test= if these are true grades."
                    )

    def _split_by_lists(self, entries: list[Entry]) -> None:
        """Take the split from files such as train.txt and test.txt that list the table's names."""
        lists = [p for p in self.refusals if self.split_of(p) and p.suffix in (".txt", ".csv")]
        splits: dict[str, set[str]] = {}
        for path in lists:
            for name in first_cells(path):
                splits.setdefault(file_stem(name), set()).add(self.split_of(path) or "")
        found = [splits.get(file_stem(entry.name), set()) for entry in entries]
        if len(set().union(*found)) > 1:
            for entry, its in zip(entries, found, strict=True):
                entry.split = (
                    " and ".join(sorted(its)) or f"not in {some_of([p.name for p in lists])}"
                )
            for path in lists:
                del self.refusals[path]


def layout_of(root: Path, named: Named, sheet: str | None = None) -> Layout:
    """The tables in `root`, or else a table for each split in the folders just below it."""
    layout = Layout(root, {}, {})
    _read_into(layout, _tables_among(root.iterdir(), root), named, sheet)
    if not layout.tables:
        below = _tables_among([*root.glob("*/*"), *root.glob("*/*/*")], root)
        below = list(filter(layout.split_of, below))
        if len(below) <= MOST_TABLES and len(set(map(layout.split_of, below))) > 1:
            _read_into(layout, below, named, sheet)
    # A list without a header counts only for a split that no table with one has.
    headed = {layout.split_of(path) for path, table in layout.tables.items() if table.headed}
    for path, table in list(layout.tables.items()):
        split = layout.split_of(path)
        if headed and not table.headed and (not split or headed & {None, split}):
            del layout.tables[path]
            layout.refusals[path] = NoHeaderError(f"{path} has no header.")
    return layout


def _tables_among(paths: Iterable[Path], root: Path) -> list[Path]:
    found = []
    for path in sorted(path for path in paths if path.suffix.lower() in TABLES):
        # Excel keeps a lock file "~$name" beside an open workbook.
        hidden = path.name.startswith("~") or any(map(is_hidden, path.relative_to(root).parts))
        if path.is_file() and not hidden and plain(path.stem) != "sample submission":
            found.append(path)
    return found


def _read_into(layout: Layout, files: list[Path], named: Named, sheet: str | None) -> None:
    for path in files:
        try:
            layout.tables[path] = read_table(path, named, sheet=sheet)
        except ValueError as error:
            predictions = isinstance(error, AmbiguousHeaderError) and "dr_p0" in error.header
            if not predictions:
                layout.refusals[path] = error
