"""Write the tables of finished studies: python docs/evidence/record.py FOLDER

FOLDER holds one or more of the studies, each made by `capkit study NAME --out FOLDER/NAME`.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import capkit
from capkit.utils.storage import lessons_folder

HERE = Path(__file__).parent
ELSEWHERE = {"differences": lessons_folder() / "results"}  # because a lesson reads it
STUDIES = ["mistakes", "recommendation", "lesions-test"]
SCORES = ["qwk", "accuracy", "macro_f1", "auc_ovr", "under_grading", "over_grading"]
MISTAKES = {  # each way to split, and the right one to set it against
    "idrid, MISTAKE: test chooses": "idrid, validation chooses",
    "zenodo-dr-7, MISTAKE: test chooses": "zenodo-dr-7, validation chooses",
    "zenodo-dr-7, MISTAKE: copies straddle": "zenodo-dr-7, copies together",
    "zenodo-dr-7, copies together": "zenodo-dr-7, neighbours together",
}


def file_of(table: str) -> Path:
    return ELSEWHERE.get(table, HERE) / f"{table}.csv"


def differences(name: str, found: capkit.Study) -> Iterator[pd.DataFrame]:
    if name == "recommendation":
        yield found.differences("ce", SCORES)
    for wrong, right in MISTAKES.items() if name == "mistakes" else ():
        yield found.differences(right, SCORES[:2], of=wrong, along="data")


def record(name: str, found: capkit.Study) -> None:
    """The study's own table, and its rows in the two summaries that the studies share."""
    runs = found.table.drop(columns="folder").round({"seconds": 1})
    tables = {name: runs.sort_values(["data", "recipe", "seed", "fold"], kind="stable")}
    summaries = {"means": [found.means(SCORES)], "differences": differences(name, found)}
    for kind, parts in summaries.items():
        others = pd.read_csv(file_of(kind)).query("study != @name")
        tables[kind] = pd.concat([others, *(part.assign(study=name) for part in parts)])
    for kind, table in tables.items():
        table.round(4).to_csv(file_of(kind), index=False)


if __name__ == "__main__":
    names = [name for name in STUDIES if Path(sys.argv[1], name).exists()]
    if not names:
        sys.exit(f"{sys.argv[1]} has none of {', '.join(STUDIES)}.")
    for name in names:
        record(name, capkit.open_study(Path(sys.argv[1], name)))
