"""APTOS-2019. Only its training photographs have public grades."""

from pathlib import Path

from capkit.data.finder import Finder
from capkit.data.listing import Listing, entries_of, listed
from capkit.data.published.source import Published, numbered
from capkit.data.scales import DR_GRADES
from capkit.data.tables import read_table

COLUMNS = {"image": "id_code", "grade": "diagnosis"}


def read(root: Path) -> Listing:
    table = read_table(root / "train.csv", COLUMNS)
    entries = entries_of(table, Finder(root / "train_images"))
    return listed(entries, numbered(dr=DR_GRADES), table.faults)


SOURCE = Published(
    name="aptos-2019",
    credit="Asia Pacific Tele-Ophthalmology Society 2019",
    terms="under the competition's rules",
    how_to_get=(
        "Log in to Kaggle, accept the rules at "
        "https://www.kaggle.com/competitions/aptos2019-blindness-detection, download the data, "
        "and unzip train.csv and train_images"
    ),
    landmarks=["train.csv"],
    signature=b"id_code,diagnosis",
    read=read,
)
