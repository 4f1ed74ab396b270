"""What a folder holds: a folder of photographs for each grade, or its label tables."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from capkit.data.readers.columns import PREDICTED, Named
from capkit.data.readers.files import (
    Finder,
    is_derived,
    is_hidden,
    photographs_in,
    unpacking_advice,
)
from capkit.data.readers.pictures import OTHER_PICTURES, PICTURES, READ, SUFFIXES
from capkit.data.readers.sheets import TABLES, NoHeaderError, csv_readings
from capkit.data.readers.tables import Table, joined, read_table
from capkit.data.readers.text import file_stem, plain, split_named, split_within
from capkit.data.scales import is_ungraded, scale_of
from capkit.utils.messages import some_of

MOST_TABLES = 20  # any more are notes on single photographs
FEWEST_PLACEHOLDERS = 20
# Numbered, but not grades.
BATCHES = r"(batch|part|images?|set|fold|site|visit|day|week|patient|subject|case|pt?) \d+|\d{3,}"


def grade_folders(root: Path, scale_is_given: bool) -> tuple[pd.DataFrame, list[str]]:
    """The rows of root/grade/… or root/split/grade/…, perhaps inside a wrapper, and notes."""
    pictures = photographs_in(root, PICTURES)
    files = [path for path in pictures if path.suffix.lower() not in OTHER_PICTURES]
    others = [path.name for path in pictures if path.suffix.lower() in OTHER_PICTURES]
    places = [path.relative_to(root).parts[:-1] for path in files]
    while places and all(len(place) > 1 and place[0] == places[0][0] for place in places):
        places = [place[1:] for place in places]
    tops = {place[0]: split_within(place[0]) for place in places if len(place) > 1}
    has_splits = any(map(split_named, tops)) or (len(tops) > 1 and all(tops.values()))
    depth = 1 if has_splits else 0  # of the grades' folders
    rows, loose, derived = [], [], []
    for path, place in zip(files, places, strict=True):
        if len(place) <= depth:
            loose.append(path.name)
        elif any(map(is_derived, place[depth + 1 :])) or _is_sidecar(path):
            derived.append(path.name)
        else:
            row = {"place": f"The folder {path.parent}", "image": path.name, "path": str(path)}
            row |= {"split": tops[place[0]] or place[0]} if has_splits else {}
            rows.append(row | {"grade": place[depth]})

    names = sorted({row["grade"] for row in rows})
    deeper = scale_of(place[depth + 1] for place in places if len(place) > depth + 1)
    if len(names) < 2 or all(map(split_named, names)):
        why = f"Convert {some_of(others)} to {READ}." if others else unpacking_advice(root)
        raise ValueError(
            f"{root} has neither a label table nor a folder of photographs for each grade. "
            f"{why or 'Add a table with the columns image and grade.'}"
        )
    has_grades_below = sum(not re.search(r"\d", name) for name in deeper.places) > 1
    are_batches = all(re.fullmatch(BATCHES, plain(name)) for name in names)
    if (has_grades_below or are_batches) and not scale_is_given:
        raise ValueError(
            f"The folders of {root} ({some_of(names)}) do not look like grades. If they are, list "
            "them in grades=. If not, load a label table, or the folder of the grades' folders."
        )
    reasons = {"in no grade's folder": loose, "masks or previews": derived, f"not {READ}": others}
    notes = [
        f"Pictures left out as {why}: {len(x)} ({some_of(x)})." for why, x in reasons.items() if x
    ]
    return pd.DataFrame(rows).set_index("place"), ["Grades are the folders' names.", *notes]


def _is_sidecar(path: Path) -> bool:
    """Such as 7_mask.png beside 7.jpg."""
    parts = re.fullmatch(r"(.+)[ _.-]([A-Za-z]+)(_\d)?", path.stem)
    if not parts or not is_derived(parts[2]):
        return False
    return any(path.with_name(parts[1] + suffix).exists() for suffix in (path.suffix, *SUFFIXES))


def tables_in(
    root: Path, named: Named, sheet: str | None = None
) -> tuple[dict[Path, Table], dict[Path, ValueError]]:
    """The label tables in `root`, or one for each split below it, and why others are none."""
    tables: dict[Path, Table] = {}
    refusals: dict[Path, ValueError] = {}

    def read(paths: list[Path]) -> None:
        for path in paths:
            try:
                tables[path] = read_table(path, named, sheet=sheet)
            except ValueError as error:
                if not re.search(r"'dr_p\d'", str(error)):  # capkit's own predictions
                    refusals[path] = error

    read(_table_files(root.iterdir(), root))
    if not tables:
        below = _table_files([*root.glob("*/*"), *root.glob("*/*/*")], root)
        splits = {path: split for path in below if (split := split_of(path, root))}
        read(list(splits) if len(splits) <= MOST_TABLES and len(set(splits.values())) > 1 else [])
    # A list without a header counts only for a split that no table with one has.
    headed = {split_of(path, root) for path, table in tables.items() if table.headed}
    for path, table in list(tables.items()):
        split = split_of(path, root)
        if headed and not table.headed and (not split or headed & {"", split}):
            del tables[path]
            refusals[path] = NoHeaderError(f"{path} has no header.")
    return tables, refusals


def _table_files(paths: Iterable[Path], root: Path) -> list[Path]:
    found = []
    for path in sorted(path for path in paths if path.suffix.lower() in TABLES):
        # Excel keeps a lock file "~$name" beside an open workbook.
        hidden = path.name.startswith("~") or any(map(is_hidden, path.relative_to(root).parts))
        if path.is_file() and not hidden and plain(path.stem) != "sample submission":
            found.append(path)
    return found


def split_of(table: Path, root: Path) -> str:
    """By a table's name or its folder. Kaggle calls the test split's grades the solution."""
    if re.search(f"{PREDICTED}|submission|result", plain(table.stem)):
        return ""
    if "solution" in plain(table.stem).split():
        return "test"
    names = [table.stem, *table.relative_to(root).parts[-2::-1]]
    return next(filter(None, map(split_within, names)), "")


def as_one(root: Path, tables: dict[Path, Table], images: Path | None) -> Table:
    """One table, or one for each split, with each row's photograph located."""
    splits = [split_of(path, root) for path in tables]
    if len(tables) > 1 and (
        "" in splits or "train" not in splits or len(set(splits)) < len(splits)
    ):
        names = some_of([path.relative_to(root) for path in tables])
        raise ValueError(f"{root} has several label tables: {names}. Load one by its path.")
    finders: dict[Path, Finder] = {}
    for (path, table), split in zip(tables.items(), splits, strict=True):
        grades = table.rows["grade"]
        is_constant = grades.nunique() == 1 and len(grades) >= FEWEST_PLACEHOLDERS
        if len(tables) > 1 and is_constant and not is_ungraded(grades.iloc[0]):
            raise ValueError(
                f"Every grade in {path} is {grades.iloc[0]!r}, as placeholders are. Load the "
                "training table by its path, with test= if these are true grades."
            )
        for home in [images] if images else path.parents:  # the nearest folder with photographs
            finder = finders.setdefault(home, Finder(home))
            if home == root or finder.paths:
                break
        table.rows = finder.locate(table.rows, bound=split)
    if len(tables) == 1:
        return table
    whole = joined({str(path): table for path, table in tables.items()}, splits)
    # In the order that their folders would give.
    whole.rows = whole.rows.sort_values("path", key=lambda paths: paths.map(Path), kind="stable")
    return whole


def splits_from_lists(names: pd.Series, lists: dict[Path, str]) -> list[str] | None:
    """The split of each name, if files such as train.txt and test.txt list the names."""
    listed: dict[str, set[str]] = {}
    for path, split in lists.items():
        for cells in next(iter(csv_readings(path)[0].values()), {}).values():
            listed.setdefault(file_stem(cells[0]), set()).add(split)
    found = [listed.get(file_stem(name), set()) for name in names]
    unlisted = f"not in {some_of([path.name for path in lists])}"
    states_a_split = len(set().union(*found)) > 1
    return [" and ".join(sorted(its)) or unlisted for its in found] if states_a_split else None
