"""Messidor: twelve bases of 100 photographs, each with a workbook."""

from pathlib import Path

from capkit.data.finder import Finder
from capkit.data.listing import Listing, entries_of, listed
from capkit.data.published.idrid import COLUMNS
from capkit.data.published.source import Published, numbered
from capkit.data.scales import DME_GRADES, MESSIDOR_GRADES
from capkit.data.tables import read_table

BASES = [f"Base{hospital}{part}" for hospital in "123" for part in "1234"]
CORRECTIONS = {  # the publisher's errata, for DR
    "20051020_63045_0100_PP": "0",
    "20051020_64007_0100_PP": "3",
    "20051020_63936_0100_PP": "1",
    "20060523_48477_0100_PP": "3",
}


def read(root: Path) -> Listing:
    root = root.parent if root.name in BASES else root
    entries, faults, absent = [], [], []
    for base in BASES:
        places = (f"Annotation?{base}.xls*", f"{base}/Annotation?{base}.xls*")
        workbook = next((path for place in places for path in sorted(root.glob(place))), None)
        if workbook:
            table = read_table(workbook, COLUMNS)
            entries += entries_of(table, Finder(root / base))
        elif (root / base).is_dir():
            faults.append(
                f"{root / base} has no Annotation_{base}.xls in or beside it. Download it."
            )
        else:
            absent.append(base)
    corrected = [entry for entry in entries if Path(entry.name).stem in CORRECTIONS]
    for entry in corrected:
        entry.grades["dr"] = CORRECTIONS[Path(entry.name).stem]
    listing = listed(entries, numbered(dr=MESSIDOR_GRADES, dme=DME_GRADES), faults)
    listing.notes.append(f"DR grades set by the publisher's corrections: {len(corrected)}.")
    if absent:
        listing.notes.append(f"This is not all of Messidor: it lacks {', '.join(absent)}.")
    return listing


SOURCE = Published(
    name="messidor",
    credit="Decencière et al. 2014",
    terms="no redistribution",
    how_to_get=(
        "Fill in the form at https://www.adcis.net/en/third-party/messidor/, download Base11 to "
        "Base34 with their Annotation workbooks, and unzip each as a folder"
    ),
    landmarks=["Annotation?Base[123][1234].xls*"],
    read=read,
    folds=5,
)
