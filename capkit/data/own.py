"""A user's own photographs: a table beside them, or a folder for each grade."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from capkit.data.finder import Finder
from capkit.data.listing import SPLIT_WORDS, Entry, Listing, ScaleReader, entries_of, listed
from capkit.data.names import folded, some_of
from capkit.data.photographs import photographs_in
from capkit.data.scales import found_scale, given_scale, is_ungraded
from capkit.data.tables import TABLES, NoHeaderError, Table, read_table

Order = Sequence[object] | str | None


def read(
    source: Path,
    *,
    image: str | None = None,
    grade: str | None = None,
    dme: str | bool | None = None,
    patient: str | bool | None = None,
    split: str | bool | None = None,
    sheet: str | None = None,
    images: str | Path | None = None,
    grades: Order = None,
    dme_grades: Order = None,
    ungraded: Order = None,
) -> Listing:
    """docs/data.md explains each keyword."""
    named = {"image": image, "grade": grade, "dme": dme, "patient": patient, "split": split}
    readers = {"dr": _reader(grades), "dme": _reader(dme_grades)}
    if source.is_dir():
        tables, refusals = _tables_in(source, named, sheet)
    else:
        tables, refusals = {source: read_table(source, named, sheet=sheet)}, []
    if len(tables) > 1:
        raise ValueError(
            f"{source} has several label tables: {some_of(p.name for p in tables)}. "
            "Load one by its path."
        )
    if not tables:
        if any(named.values()) and refusals:
            raise ValueError("\n".join(refusals))
        return _from_folders(source, readers["dr"], as_list(ungraded), split is not False, refusals)

    ((path, table),) = tables.items()
    finder = Finder(Path(images).expanduser().absolute() if images else path.parent)
    entries, chosen = entries_of(table, finder), dict(table.columns)
    notes = []
    if "dme" in chosen and dme_grades is None:
        written = [row["dme"] for row in table.rows.values() if not is_ungraded(row["dme"])]
        if len(set(written)) < 2:
            notes.append(f"{chosen.pop('dme')!r} is not used: it has fewer than two grades.")
    if "dme" not in chosen:
        del readers["dme"]
    listing = listed(entries, readers, table.faults, as_list(ungraded))
    choice = ", ".join(f"{role}={header!r}" for role, header in chosen.items())
    listing.notes[:0] = [f"Columns of {path.name}: {choice}.", *_scale_notes(listing), *notes]
    if any("without a DME grade" in note for note in listing.notes):
        listing.notes.append("dme=False keeps them, for the first grade alone.")
    if listing.missing and len(listing.missing) == len(listing.table):
        listing.faults.insert(
            0,
            f"None of the photographs is in or below {finder.folder}. "
            "Name their folder with images=.",
        )
    elif (unlisted := len(finder.paths) - len(entries)) > 0:
        listing.notes.append(
            f"Photographs in {finder.folder} beyond those in the table: {unlisted}."
        )
    return listing


def _tables_in(
    folder: Path, named: dict[str, str | bool | None], sheet: str | None
) -> tuple[dict[Path, Table], list[str]]:
    """The folder's label tables, and why its other tables are not."""
    tables, refusals = {}, []
    for path in sorted(folder.iterdir()):
        # Excel keeps a lock file "~$name" beside an open workbook.
        if (
            path.suffix.lower() in TABLES
            and path.is_file()
            and not path.name.startswith((".", "~"))
        ):
            try:
                tables[path] = read_table(path, named, sheet=sheet)
            except NoHeaderError as error:
                refusals.append(str(error))
    return tables, refusals


def _from_folders(
    root: Path, reader: ScaleReader, ungraded: Sequence[object], splits: bool, refusals: list[str]
) -> Listing:
    """root/grade/… or root/split/grade/…, perhaps inside a wrapper folder."""
    paths = photographs_in(root)
    places = [path.relative_to(root).parts[:-1] for path in paths]
    while places and all(len(place) > 1 and place[0] == places[0][0] for place in places):
        places = [place[1:] for place in places]
    by_split = any(len(place) > 1 and folded(place[0]) in SPLIT_WORDS for place in places)
    by_grade: dict[tuple[str, ...], list[Path]] = {}
    for path, place in zip(paths, places, strict=True):
        by_grade.setdefault(place[: 1 + by_split], []).append(path)
    loose = [
        path for place in list(by_grade) if len(place) <= by_split for path in by_grade.pop(place)
    ]
    if len(by_grade) < 2:
        raise ValueError(
            "\n".join(
                [
                    f"{root} has neither a label table nor a folder of photographs for each grade.",
                    *refusals,
                ]
            )
        )
    entries = [
        Entry(
            f"The folder {path.parent}",
            path.name,
            path,
            {"dr": place[-1]},
            place[0] if by_split and splits else None,
        )
        for place, files in by_grade.items()
        for path in files
    ]
    listing = listed(entries, {"dr": reader}, ungraded=ungraded)
    listing.faults = list(dict.fromkeys(listing.faults))  # once a folder, not once a file
    listing.notes[:0] = ["Grades are the folders' names.", *_scale_notes(listing)]
    listing.notes += [f"Not used: {refusal}" for refusal in refusals]
    if loose:
        listing.notes.append(
            f"Photographs left out as in no grade's folder: {len(loose)} "
            f"({some_of(p.name for p in loose)})."
        )
    return listing


def _scale_notes(listing: Listing) -> list[str]:
    return [
        f"Scale of {task}: "
        + ", ".join(n if n == str(g) else f"{g} = {n}" for g, n in enumerate(names))
        + "."
        for task, names in listing.grade_names.items()
    ]


def _reader(order: Order) -> ScaleReader:
    return found_scale if order is None else partial(given_scale, order=as_list(order))


def as_list(values: Order) -> Sequence[object]:
    """A list, also when a command line gives it as "a,b,c" or as one number."""
    if values is None:
        return ()
    return str(values).split(",") if isinstance(values, str | int | float) else list(values)
