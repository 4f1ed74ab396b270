"""A user's own photographs: a label table, a DataFrame, arrays, or a folder for each grade."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from capkit.data.readers import npz, paths
from capkit.data.readers.columns import USUAL, Named
from capkit.data.readers.files import Finder, is_hidden
from capkit.data.readers.folders import Layout, layout_of, read_folders
from capkit.data.readers.manifest import Entry, Manifest, ScaleReader, entries_of, manifest_of
from capkit.data.readers.tables import FRAME_NAME, Table, read_frame, read_table
from capkit.data.scales import found_scale, given_scale, is_ungraded
from capkit.utils.messages import summarised

Order = Sequence[object] | str | None


@dataclass(frozen=True, kw_only=True)
class Keywords:
    """Those of `load` that are for a user's own data. It explains each."""

    image: str | None = None
    grade: str | None = None
    dme: str | bool | None = None
    patient: str | bool | None = None
    split: str | bool | None = None
    sheet: str | None = None
    images: str | Path | None = None
    grades: Order = None
    dme_grades: Order = None
    ungraded: Order = None

    @property
    def named(self) -> Named:
        return {role: getattr(self, role) for role in USUAL}

    @property
    def folder(self) -> Path | None:
        return Path(str(self.images)).expanduser().absolute() if self.images else None


def read(source: Path | pd.DataFrame, asked: Keywords) -> Manifest:
    """The rows of `source`, with the split and the patients that its paths state."""
    if isinstance(source, pd.DataFrame):
        table = read_frame(source, asked.named)
        asked = replace(
            asked,
            grades=_order(asked.grades, table.orders.get("grade"), asked.ungraded),
            dme_grades=_order(asked.dme_grades, table.orders.get("dme"), asked.ungraded),
        )
        # The working directory may be huge, and its files strangers: it is searched only at need.
        finder = Finder(asked.folder or Path.cwd(), as_given=True, moved=bool(asked.folder))
        manifest = _from_table(FRAME_NAME, table, entries_of(table, finder), asked)
    elif packed := _npz_in(source):
        entries = npz.entries_in(packed, splits=asked.split is not False)
        manifest = manifest_of(entries, {"dr": _reader(asked.grades)}, (), as_list(asked.ungraded))
        manifest.notes[:0] = manifest.scale_notes()
    elif source.is_dir():
        manifest = _read_folder(source, asked)
    else:
        table = read_table(source, asked.named, sheet=asked.sheet)
        manifest = _read_tables(Layout(source.parent, {source: table}, {}), asked)

    if manifest.table.empty:
        return manifest
    manifest.unordered = asked.grades is None
    if asked.split is None and "split" not in manifest.table:
        paths.add_split(manifest)
    if asked.patient is None and "patient" not in manifest.table:
        paths.add_patients(manifest)
    return manifest


def _npz_in(source: Path) -> Path | None:
    """An .npz file, or the only thing in a folder."""
    files = [source]
    if source.is_dir():
        files = [path for path in source.iterdir() if not is_hidden(path.name)]
    return files[0] if len(files) == 1 and files[0].suffix.lower() == ".npz" else None


def _read_folder(source: Path, asked: Keywords) -> Manifest:
    """Its label table, its table for each split, or else its folder for each grade."""
    layout = layout_of(source, asked.named, asked.sheet)
    refusals = list(map(str, layout.refusals.values()))
    scale, ungraded = _reader(asked.grades), as_list(asked.ungraded)
    by_folders = partial(read_folders, source, scale, ungraded, asked.split is not False)
    if not layout.tables:
        # The folders' names are no stand-in for a table that is faulty, or whose columns are named.
        if layout.faulty or (refusals and any(asked.named.values())):
            raise ValueError(summarised(refusals))
        try:
            manifest = by_folders()
        except ValueError as error:
            raise ValueError(summarised([str(error), *refusals])) from None
        manifest.notes += [f"Not used: {refusal}" for refusal in refusals]
        return manifest

    manifest = _read_tables(layout, asked)
    (path, table), *others = layout.tables.items()
    if table.headed or others:
        return manifest
    # Without a header, nothing says that a list's second column is a grade. Folders may say more.
    try:
        in_folders = by_folders()
    except ValueError:
        return manifest
    if in_folders.faults:
        return manifest
    both = in_folders.table.merge(manifest.table, on="path")
    numbered = all(name.isdecimal() for name in in_folders.grade_names["dr"])
    if numbered and asked.grades is None and (both["dr_x"] != both["dr_y"]).any():
        raise ValueError(
            f"{path} and the names of the folders beside it give different grades. Load the "
            "table by its path, or list the folders' names in grades=."
        )
    in_folders.notes.append(f"Not used: {path}, which has no header. Load it by its path.")
    return in_folders


def _read_tables(layout: Layout, asked: Keywords) -> Manifest:
    table, entries = layout.rows(asked.folder, asked.split is not False)
    name = " and ".join(str(path.relative_to(layout.root)) for path in layout.tables)
    manifest = _from_table(name, table, entries, asked)
    if len(layout.tables) > 1:
        if "split" in manifest.table and manifest.table["split"].nunique() == 1:
            del manifest.table["split"]  # the others' grades are withheld
        # In the order that their folders would give.
        manifest.table = manifest.table.sort_values(
            "path", key=lambda column: column.map(Path), ignore_index=True
        )
    for path, refusal in layout.refusals.items():
        if path in layout.faulty or layout.split_of(path):
            manifest.notes.append(f"Not used: {refusal}")
    finders = {entry.where for entry in entries if isinstance(entry.where, Finder)}
    on_disk = sum(len(finder.paths) for finder in finders)
    unlisted = on_disk - len(manifest.table) - sum(manifest.left_out.values())
    if unlisted > 0 and not manifest.missing and not manifest.faults:
        home = asked.folder or layout.root
        manifest.notes.append(f"Photographs in {home} beyond those in the table: {unlisted}.")
    return manifest


def _from_table(name: str, table: Table, entries: list[Entry], asked: Keywords) -> Manifest:
    """The manifest of a label table, be it a file or a DataFrame."""
    chosen, notes = dict(table.columns), []
    unnamed = [entry.place for entry in entries if not entry.patient and entry.name]
    if "patient" in chosen and len(entries) / 4 <= len(unnamed) < len(entries):
        table.faults.append(
            f"{unnamed[0]}, and {len(unnamed) - 1} more: no patient. If it is the one above, fill "
            "it down. Otherwise write 'unknown', or pass patient=False."
        )
    readers = {"dr": _reader(asked.grades)}
    if "dme" in chosen:
        written = {row["dme"] for row in table.rows.values() if not is_ungraded(row["dme"])}
        if asked.dme_grades is None and len(written) < 2:
            notes.append(f"{chosen.pop('dme')!r} is not used: it has fewer than two grades.")
        else:
            readers["dme"] = _reader(asked.dme_grades)

    manifest = manifest_of(entries, readers, table.faults, as_list(asked.ungraded))
    choice = ", ".join(f"{role}={header!r}" for role, header in chosen.items())
    choice = choice if table.headed else "no header, so a file name and then its grade"
    manifest.notes[:0] = [f"Columns of {name}: {choice}.", *manifest.scale_notes(), *notes]
    if "dme" in manifest.left_out:
        manifest.notes.append("dme=False keeps them, for the first grade alone.")
    if len(manifest.missing) > len(manifest.table) / 2:
        every = len(manifest.missing) == len(manifest.table)
        count = "None of the photographs is" if every else "Few of the photographs are"
        fix = manifest.advice or (
            "Name their folder with images=, or correct the folder or suffix in their names."
        )
        manifest.advice = f"{count} where the table says. {fix}"
    return manifest


def _order(given: Order, categories: list[str] | None, ungraded: Order) -> Order:
    """`given`, or else an ordered Categorical's categories without the likes of "ungradable"."""
    if given is not None or categories is None:
        return given
    # A "-" stays, as the mildest of "-", "+" and "++".
    return [name for name in categories if name == "-" or not is_ungraded(name, as_list(ungraded))]


def _reader(order: Order) -> ScaleReader:
    return found_scale if order is None else partial(given_scale, order=as_list(order))


def as_list(values: Order) -> Sequence[object]:
    """A list, also when a command line gives it as "a,b,c" or as one number."""
    if values is None:
        return ()
    if isinstance(values, str | int | float):
        return str(values).split(",")
    return list(values)
