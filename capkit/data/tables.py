"""Label tables, as publishers ship them and spreadsheets save them again."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

SEPARATORS = ",;\t|"


def read_columns(path: Path, names: Sequence[str]) -> dict[int, list[str]]:
    """The cells under the headers `names`, as text, by line number.

    The header is the first line that has them all, in any letter case, with any separator. Lines
    above it, empty lines and other columns are passed over.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    wanted = [_plain(name) for name in names]
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for row in reader:
            header = [_plain(cell) for cell in row]
            if not set(wanted) <= set(header):
                continue
            if any(header.count(name) > 1 for name in wanted):
                raise ValueError(f"{path}, line {reader.line_num}: a column appears twice.")
            places = [header.index(name) for name in wanted]
            rows = {
                reader.line_num: [cells[at].strip() if at < len(cells) else "" for at in places]
                for cells in reader
            }
            return {line: cells for line, cells in rows.items() if any(cells)}
    raise ValueError(f"{path} has no header line with the columns {', '.join(names)}.")


def _plain(header: str) -> str:
    return " ".join(header.replace("_", " ").lower().split())
