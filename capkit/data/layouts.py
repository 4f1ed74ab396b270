"""Which of a folder's files are its label tables, and which split each is for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from capkit.data.columns import PREDICTED, AmbiguousHeaderError, Named
from capkit.data.finder import Finder
from capkit.data.listing import Entry, entries_of
from capkit.data.names import folded, plain, split_within
from capkit.data.photographs import is_hidden
from capkit.data.scales import is_ungraded
from capkit.data.tables import TABLES, NoHeaderError, Table, first_cells, joined, read_table
from capkit.utils.messages import some_of

MOST_TABLES = 20  # any more are notes on single photographs
FEWEST_PLACEHOLDERS = 20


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
                splits.setdefault(_stem(name), set()).add(self.split_of(path) or "")
        found = [splits.get(_stem(entry.name), set()) for entry in entries]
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


def _stem(name: str) -> str:
    return folded(Path(name.replace("\\", "/")).stem)
