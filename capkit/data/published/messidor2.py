"""Messidor-2, with the grades that Krause et al. 2018 published apart from it."""

from pathlib import Path

from capkit.data.finder import Finder
from capkit.data.listing import Listing, entries_of, listed
from capkit.data.names import folded
from capkit.data.published.source import Published, numbered
from capkit.data.scales import DR_GRADES, REFERABLE_DME
from capkit.data.tables import read_table

EYES = ("left", "right")


def read(root: Path) -> Listing:
    # A common repackaging has other headers, so they are looked for.
    table = read_table(root / "messidor_data.csv", dict.fromkeys(("image", "grade", "dme")))
    entries = entries_of(table, Finder(root))
    pairs = next(
        (path for place in ("", "*/") for path in root.glob(f"{place}messidor-2.csv")), None
    )
    if pairs:
        examinations = read_table(pairs, {eye: eye for eye in EYES}, EYES).rows.values()
        patients = {
            _stem(row[eye]): str(n) for n, row in enumerate(examinations, 1) for eye in EYES
        }
        for entry in entries:
            entry.patient = patients.get(_stem(entry.name), "")
    scales = numbered(dr=DR_GRADES, **({"dme": REFERABLE_DME} if "dme" in table.columns else {}))
    listing = listed(entries, scales, table.faults)
    if not pairs:
        listing.notes.append("Without messidor-2.csv, a patient's two eyes may straddle the split.")
    return listing


def _stem(name: str) -> str:
    return folded(Path(name).stem)


SOURCE = Published(
    name="messidor-2",
    credit="Decencière et al. 2014 and Abràmoff et al. 2013; grades by Krause et al. 2018",
    terms="no redistribution of the photographs; grades CC0",
    how_to_get=(
        "Fill in the form at https://www.adcis.net/en/third-party/messidor2/ for IMAGES and "
        "messidor-2.csv, log in to Kaggle for messidor_data.csv at "
        "https://www.kaggle.com/datasets/google-brain/messidor2-dr-grades, and put all three"
    ),
    landmarks=["messidor_data.csv"],
    read=read,
)
