"""Write this folder's tables from finished studies: python record.py FOLDER

FOLDER holds one study for each name, as made by `capkit study NAME --out FOLDER/NAME`.
"""

import sys
import warnings
from pathlib import Path

import pandas as pd

import capkit
from capkit.studies.claims import judged
from capkit.studies.design import cells_of
from capkit.studies.named import STUDIES

REPLICATION = ["frozen", "end-to-end", "shifts", "mistakes"]
SCORES = ["qwk", "accuracy", "macro_f1", "auc_ovr", "under_grading", "over_grading"]
MISTAKES = {  # each way to split, and the right one to set it against
    "idrid, MISTAKE: test chooses": "idrid, validation chooses",
    "zenodo-dr-7, MISTAKE: test chooses": "zenodo-dr-7, validation chooses",
    "zenodo-dr-7, MISTAKE: copies straddle": "zenodo-dr-7, copies together",
    "zenodo-dr-7, copies together": "zenodo-dr-7, neighbours together",
}
NO_GPU = "The paper preset needs a GPU, and none was at hand."
NO_DATA = " Nor were the photographs of APTOS-2019, Messidor, Messidor-2 and DeepDRiD."


def write(name: str, table: pd.DataFrame) -> None:
    table.round(4).to_csv(Path(__file__).with_name(f"{name}.csv"), index=False)


def stacked(tables: list[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    table = pd.concat([part.assign(study=name) for name, part in tables])
    return table[["study", *table.columns.drop("study")]]


def differences(studies: dict[str, capkit.Study]) -> pd.DataFrame:
    tables = []
    for name in ("frozen", "end-to-end"):
        tables.append((name, studies[name].differences("ce", SCORES)))
        tables.append((name, studies[name].differences("cap-wae", SCORES, of="cap-wae-repaired")))
    for name in ("frozen", "shifts"):
        tables.append((name, studies[name].differences("detach-daw", SCORES, of="detach-daw-cap")))
    for wrong, right in MISTAKES.items():
        gaps = studies["mistakes"].differences(right, SCORES[:2], of=wrong, along="data")
        tables.append(("mistakes", gaps))
    return stacked(tables)


def not_run(studies: dict[str, capkit.Study]) -> pd.DataFrame:
    rows = [(name, "all", NO_GPU + NO_DATA) for name in STUDIES if "table" in name]
    rows.append(("frozen", "canet, gcg", "They need feature maps, so they ran end to end only."))
    for name in ("frozen", "end-to-end"):
        rows.append((name, "DME and joint recipes on zenodo-dr-7", "It has no DME grades."))
    for name, found in studies.items():
        with warnings.catch_warnings(action="ignore"):
            cells = cells_of(STUDIES[name]("laptop"), "laptop")
        tried = pd.concat([found.table, found.failures])[["recipe", "data", "seed", "fold"]]
        done = set(tried.fillna(0).itertuples(index=False, name=None))
        missing: dict[tuple[str, int], list[str]] = {}
        for cell in cells:
            if (cell.arm.label, cell.part.label, cell.seed, cell.part.fold or 0) not in done:
                missing.setdefault((cell.part.label, cell.seed), []).append(cell.arm.label)
        for (data, seed), recipes in sorted(missing.items()):
            what = f"{', '.join(dict.fromkeys(recipes))} on {data}, seed {seed}"
            rows.append((name, what, "Planned, but beyond the computing time spent."))
        rows += [(name, f"{r.recipe} on {r.data}", r.error) for r in found.failures.itertuples()]
    return pd.DataFrame(rows, columns=["study", "runs", "reason"])


if __name__ == "__main__":
    studies = {name: capkit.open_study(Path(sys.argv[1], name)) for name in REPLICATION}
    for name, found in studies.items():
        table = found.table.drop(columns="folder").round({"seconds": 1})
        write(name, table.sort_values(["data", "recipe", "seed", "fold"], kind="stable"))
    write("means", stacked([(name, found.means(SCORES)) for name, found in studies.items()]))
    write("differences", differences(studies))
    write("claims", judged(studies))
    write("not-run", not_run(studies))
