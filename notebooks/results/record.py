"""Write this folder's tables from finished studies: python record.py FOLDER

FOLDER holds studies, as made by `capkit study NAME --out FOLDER/NAME`. "folds" and "official-split"
replace all their rows. The others may be parts: a recipe that one has on a data set replaces the
rows of that pair, and other rows stay.
"""

import sys
import warnings
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import pandas as pd
from claims import judged

import capkit
from capkit.runs.folder import PREDICTIONS, RunFolder
from capkit.studies.catalogue import TABLES, named_design
from capkit.studies.plan import cells_of
from capkit.studies.records import Record, StudyFolder

ON_DINOV2 = ["folds", "official-split"]
OTHERS = ["frozen", "end-to-end", "shifts", "mistakes", "recommendation", "lesions-test"]
SCORES = ["qwk", "accuracy", "macro_f1", "auc_ovr", "under_grading", "over_grading"]
MISTAKES = {  # each way to split, and the right one to set it against
    "idrid, MISTAKE: test chooses": "idrid, validation chooses",
    "zenodo-dr-7, MISTAKE: test chooses": "zenodo-dr-7, validation chooses",
    "zenodo-dr-7, MISTAKE: copies straddle": "zenodo-dr-7, copies together",
    "zenodo-dr-7, copies together": "zenodo-dr-7, neighbours together",
}
BEYOND_THE_PAPERS = {"cap-wae-repaired": "cap-wae", "detach-daw-cap": "detach-daw"}
NO_GPU = "The paper preset needs a GPU, and none was at hand."
NO_DATA = " Nor were the photographs of APTOS-2019, Messidor, Messidor-2 and DeepDRiD."
NO_DME = ("DME and joint recipes on zenodo-dr-7", "It has no DME grades.")
NOT_POSSIBLE = {
    "frozen": [("canet, gcg", "They need feature maps, so they ran end to end only."), NO_DME],
    "end-to-end": [NO_DME],
}


class Snapshot(StudyFolder):
    """Read once, so that all tables agree even while the study is still running."""

    @cached_property
    def _records(self) -> list[Record]:
        return super().records()

    def records(self) -> list[Record]:
        return self._records


def file_of(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.csv")


def write(name: str, table: pd.DataFrame) -> None:
    table.round(4).to_csv(file_of(name), index=False)


def renewed(name: str, new: list[pd.DataFrame], replaced: pd.DataFrame) -> pd.DataFrame:
    """The recorded table with `new` in place of the rows that match one of `replaced`."""
    if not file_of(name).exists():
        return pd.concat(new)
    old = pd.read_csv(file_of(name))
    stale = old.set_index([*replaced]).index.isin(replaced.set_index([*replaced]).index)
    return pd.concat([old[~stale], *new])


def differences(name: str, found: capkit.Study) -> Iterator[pd.DataFrame]:
    ran = set(found.table["recipe"])
    if name in ("frozen", "end-to-end", "recommendation") and ran > {"ce"}:
        yield found.differences("ce", SCORES)
    for new, old in BEYOND_THE_PAPERS.items():
        if {new, old} <= ran:
            yield found.differences(old, SCORES, of=new)
    for wrong, right in MISTAKES.items() if name == "mistakes" else ():
        yield found.differences(right, SCORES[:2], of=wrong, along="data")


def not_run(name: str, table: pd.DataFrame, failures: pd.DataFrame) -> list[tuple[str, str]]:
    rows = list(NOT_POSSIBLE.get(name, ()))
    with warnings.catch_warnings(action="ignore"):
        cells = cells_of(named_design(name, "laptop", {}, {}), "laptop")
    tried = pd.concat([table, failures])[["recipe", "data", "seed", "fold"]]
    done = set(tried.fillna(0).itertuples(index=False, name=None))
    missing: dict[tuple[str, int], list[str]] = {}
    for cell in cells:
        if (cell.arm.label, cell.part.label, cell.seed, cell.part.fold or 0) not in done:
            missing.setdefault((cell.part.label, cell.seed), []).append(cell.arm.label)
    for (data, seed), recipes in sorted(missing.items()):
        what = f"{', '.join(dict.fromkeys(recipes))} on {data}, seed {seed}"
        rows.append((what, "Planned, but beyond the computing time spent."))
    return rows + [(f"{row.recipe} on {row.data}", row.error) for row in failures.itertuples()]


def record(name: str, found: capkit.Study) -> None:
    ours = found.table.drop(columns="folder").round({"seconds": 1})
    pairs = ours[["data", "recipe"]]
    table = renewed(name, [ours], pairs).astype(ours.dtypes[["fold", "folds"]])
    write(name, table.sort_values(["data", "recipe", "seed", "fold"], kind="stable"))
    summaries = {"means": [found.means(SCORES)], "differences": differences(name, found)}
    for kind, parts in summaries.items():
        new = [part.assign(study=name) for part in parts]
        write(kind, renewed(kind, new, pairs.assign(study=name)))
    papers = [(study, "all", NO_GPU + NO_DATA) for study in TABLES]
    lacking = [(name, *row) for row in not_run(name, table, found.failures)]
    new = pd.DataFrame(papers + lacking, columns=["study", "runs", "reason"])
    lacking_now = renewed("not-run", [new], pd.DataFrame({"study": [*new["study"], name]}))
    write("not-run", lacking_now.sort_values("study", kind="stable"))


def counts(found: capkit.Study) -> pd.DataFrame:
    """How many of IDRiD's eyes have each true grade and pair of answers, for lesson 09."""
    runs = found.table.query("data == 'idrid' and split == 'test' and seed == 0")
    grades = {}
    for recipe in ("cap-wae", "balanced-ce"):
        folders = runs.loc[runs["recipe"] == recipe, "folder"]
        table = pd.concat(pd.read_csv(found.folder / run / PREDICTIONS) for run in folders)
        table = table.query("split == 'test'").set_index("path")
        grades |= {"truth": table["true_dr"], recipe: table["dr"]}
    return pd.DataFrame(grades).value_counts().sort_index().reset_index(name="eyes")


def record_on_dinov2(name: str, found: capkit.Study) -> None:
    """These two studies are recorded whole, and apart from the tables of those on ResNet-18."""
    runs = found.table.drop(columns="folder").round({"seconds": 1}).query("split != 'validation'")
    write(name, runs.sort_values(["seed", "data", "recipe", "fold"], kind="stable"))
    scores = ["qwk", "accuracy", "auc_ovr"]
    summary = [found.means(scores)]
    if name == "folds":
        summary.append(found.differences("ce", "qwk"))
    this = pd.DataFrame({"study": [name]})
    for kind, parts in {"dinov2": summary, "counts": [counts(found)]}.items():
        write(kind, renewed(kind, [part.assign(study=name) for part in parts], this))


if __name__ == "__main__":
    folders = {name: Path(sys.argv[1], name) for name in [*ON_DINOV2, *OTHERS]}
    studies = {
        name: capkit.Study(Snapshot(RunFolder(path)))
        for name, path in folders.items()
        if path.exists()
    }
    if not studies:
        sys.exit(f"{sys.argv[1]} has none of {', '.join(folders)}.")
    for name, found in studies.items():
        (record_on_dinov2 if name in ON_DINOV2 else record)(name, found)
    if "folds" in studies:
        write("verdicts", judged(studies))
