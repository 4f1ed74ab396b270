"""Tables as CSV files that are safe to open in a spreadsheet, and that read back as they were."""

import csv
import re
from pathlib import Path
from typing import Any

import pandas as pd

# A spreadsheet runs a cell that starts like a formula, unless it is a number or follows a quote.
FORMULA = r"'*(?![-+]?[\d.,]+$) *[-=+@\t\r]"
TEXTS = ("path", "split", "patient", "dr_name", "dme_name", "true_dr_name", "true_dme_name")


def as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Without a byte-order mark, Excel garbles a name such as Müller."""
    safe = table.rename(columns=as_text)
    for at, kind in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(kind):
            safe.isetitem(at, table.iloc[:, at].astype(object).map(as_text).to_numpy())
    text: dict[str, Any] = {"encoding": "utf-8-sig", "errors": "backslashreplace"}
    safe.to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC, **text)


def read_csv(path: Path) -> pd.DataFrame:
    """What `write_csv` wrote. A patient may be called "NA" or "007"."""
    table = pd.read_csv(path, dtype=dict.fromkeys(TEXTS, str), keep_default_na=False, na_values="")
    for name in table.columns.intersection(TEXTS):
        table[name] = table[name].str.replace(re.compile(f"^'(?={FORMULA})"), "", regex=True)
    return table
