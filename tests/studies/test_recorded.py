"""The score tables behind the lessons and the evidence."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from candidates import ENTRIES

import capkit
from capkit.studies.catalogue import STUDIES
from capkit.studies.plan import labelled

KEYS = ["data", "recipe", "split", "task"]
EVIDENCE = Path(capkit.__file__).parents[1] / "docs/evidence.md"


def recorded(name):
    file = EVIDENCE.with_suffix("") / f"{name}.csv"
    return pd.read_csv(file) if file.exists() else capkit.course.recorded(name)


def section(title):
    text = EVIDENCE.read_text(encoding="utf-8").replace("−", "-")
    return text.split(f"\n## {title}\n")[1].split("\n## ")[0]


@pytest.mark.parametrize("name", ["recommendation", "lesions-test"])
def test_the_means_are_those_of_every_recorded_seed(name):
    official = "data in ('idrid', 'zenodo-dr-7') and split == 'test'"
    means = recorded("means").query(f"study == @name and score == 'qwk' and {official}")
    runs = recorded(name).query(official).groupby(KEYS)["qwk"].mean()
    assert len(runs) == len(means) > 0
    assert (runs - means.set_index(KEYS)["value"]).abs().max() < 2e-4


@pytest.mark.parametrize("title", ["The replication", "The two ready models"])
def test_each_quoted_interval_is_a_recorded_one(title):
    names = ["trained-claims", "trained-ablation", "means", "lesions-merit"]
    rows = pd.concat(map(recorded, names))[["value", "low", "high"]].to_numpy()
    rows = [*rows, *recorded("paper-about").filter(regex="qwk|accuracy").to_numpy().reshape(2, 3)]
    quoted = re.findall(r"([-+.\d]+) \(([-+.\d]+) to ([-+.\d]+)\)", section(title))
    assert quoted
    for figures in quoted:
        rounding = 0.501 * 10 ** -len(figures[0].partition(".")[2])
        assert (abs(np.array(rows) - [*map(float, figures)]) < rounding + 5e-5).all(1).any(), (
            figures
        )


def test_each_reported_row_is_in_its_study_and_in_the_docs():
    page = section("The papers' tables")
    for name, rows in recorded("reported").groupby("study"):
        recipes = labelled(STUDIES[name][0], "recipes")
        assert set(rows["recipe"]) == {label for label, *_ in recipes}
        (line,) = (line for line in page.splitlines() if line.startswith(f"| `{name}`"))
        assert all(f"`{recipe}`" in line for _, recipe, _ in recipes)


def test_the_search_defines_the_candidates_that_are_recorded():
    defined = [[name, repr(entry.candidate)] for name, entry in ENTRIES.items()]
    assert recorded("search")[["candidate", "definition"]].to_numpy().tolist() == defined


@pytest.mark.real_data
def test_recorded_rows_run_again(real_data):
    rows = recorded("recommendation").query("data == 'idrid' and split == 'test' and task == 'dr'")
    for recipe, seed in (("ce", 0), ("ce", 1)):
        row = rows.set_index(["recipe", "seed"], drop=False).loc[recipe, seed]
        again = capkit.rerun(row).scores.loc["test", "dr"]
        for score in ("qwk", "auc_ovr"):
            assert again[score] == pytest.approx(row[score], abs=0.03)
