"""Photographs in a folder for each grade."""

import re
from collections.abc import Sequence
from pathlib import Path

from capkit.data.finder import PICTURES, is_derived, unpacking_advice
from capkit.data.formats import OTHER_PICTURES, READ, SUFFIXES
from capkit.data.listing import Entry, Listing, ScaleReader, listed, scale_notes
from capkit.data.names import plain, split_named, split_within
from capkit.data.photographs import photographs_in
from capkit.data.scales import found_scale
from capkit.utils.messages import some_of

# Numbered, but not grades.
BATCHES = r"(batch|part|images?|set|fold|site|visit|day|week|patient|subject|case|pt?) \d+|\d{3,}"


def read_folders(
    root: Path, reader: ScaleReader, ungraded: Sequence[object], splits: bool
) -> Listing:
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
    listing = listed(entries, {"dr": reader}, ungraded=ungraded)
    listing.faults = list(dict.fromkeys(listing.faults))  # once a folder, not once a file
    listing.notes[:0] = ["Grades are the folders' names.", *scale_notes(listing)]
    reasons = {"in no grade's folder": loose, "masks or previews": derived, f"not {READ}": others}
    for why, left in reasons.items():
        if left:
            listing.notes.append(f"Pictures left out as {why}: {len(left)} ({some_of(left)}).")
    return listing


def _is_sidecar(path: Path) -> bool:
    """Such as 7_mask.png beside 7.jpg."""
    parts = re.fullmatch(r"(.+)[ _.-]([A-Za-z]+)(_\d)?", path.stem)
    if not parts or not is_derived(parts[2]):
        return False
    return any(path.with_name(parts[1] + suffix).exists() for suffix in (path.suffix, *SUFFIXES))
