"""The score tables that come with the lessons."""

import re
from pathlib import Path

import pandas as pd
import pytest
from candidates import ENTRIES
from claims import CLAIMS, reported_gain, verdict

import capkit
from capkit.course import recorded
from capkit.studies.catalogue import STUDIES
from capkit.studies.plan import labelled
from capkit.zoo.recipes import RECIPES

KEYS = ["data", "recipe", "split", "task"]
EVIDENCE = Path(capkit.__file__).parents[1] / "docs/evidence.md"


def section(title):
    text = EVIDENCE.read_text(encoding="utf-8").replace("−", "-")
    return text.split(f"\n## {title}\n")[1].split("\n## ")[0]


def test_every_recipe_has_rows_from_real_data():
    runs = pd.concat(map(recorded, ["frozen", "end-to-end", "recommendation", "lesions-test"]))
    assert set(runs.query("data == 'idrid'")["trained"]) == set(RECIPES)
    assert runs[["encoder", "size", "preset", "seed", "seconds", "qwk"]].notna().all(axis=None)


@pytest.mark.parametrize("name", ["frozen", "end-to-end", "shifts"])
def test_the_means_are_those_of_every_recorded_seed(name):
    means = recorded("means").query("study == @name and score == 'qwk'").set_index(KEYS)
    runs = recorded(name).query("split != 'validation'").groupby(KEYS)["qwk"].agg(["mean", "size"])
    assert len(runs) == len(means) and (runs.loc[means.index, "size"] == means["runs"]).all()
    assert (runs["mean"] - means["value"]).abs().max() < 2e-4


def test_each_verdict_follows_from_its_interval():
    claims = {(one.words, one.task): one for paper in CLAIMS.values() for one in paper}
    table = recorded("verdicts")
    assert len(table) == 40 and set(zip(table["claim"], table["task"], strict=True)) == {*claims}
    for row in table.itertuples():
        reported = reported_gain(claims[row.claim, row.task], row.data)
        assert row.verdict == verdict(row.low, row.high, reported)


def test_the_quoted_verdicts_are_the_recorded_ones():
    text, table = section("The frozen study"), recorded("verdicts")
    for name in ("supported", "smaller than reported", "contradicted", "undecided"):
        count = (table["verdict"] == name).sum()
        assert re.search(rf"\b{count} (are )?{name}", " ".join(text.split())), name
    at_home = table.query("data == 'idrid' and task == 'dr' and split == 'test'")
    rows = [
        f"| {row.claim} | {row.reported:.3f} | {row.value:+z.3f} ({row.low:+z.3f} to "
        f"{row.high:+z.3f}) | {row.verdict.capitalize()} |"
        for row in at_home.itertuples()
    ]
    quoted = re.findall(r"^\|.* to [-+].*", text, re.MULTILINE)
    assert quoted and set(quoted) <= set(rows)


@pytest.mark.parametrize(
    "title", ["The frozen study", "The two ready graders", "The recorded tables"]
)
def test_each_quoted_interval_is_a_recorded_one(title):
    names = ["verdicts", "means", "differences", "lesions-merit", "curves-scores"]
    rows = pd.concat(map(recorded, names))[["value", "low", "high"]].to_numpy()
    quoted = re.findall(r"([-+.\d]+) \(([-+.\d]+) to ([-+.\d]+)\)", section(title))
    assert quoted
    for figures in quoted:
        rounding = 0.501 * 10 ** -len(figures[0].partition(".")[2])
        assert (abs(rows - [*map(float, figures)]) < rounding).all(1).any(), figures


def test_the_share_of_daw_runs_kept_in_mid_curriculum_is_as_quoted():
    runs = recorded("folds").query("trained in ('daw', 'detach-daw')")
    early = runs["best_epoch"] < (0.8 * runs["epochs"]).round()
    shares = early.groupby([runs["data"], runs["recipe"]]).mean()
    assert f"{shares.min():.0%} to {shares.max():.0%}" in section("The frozen study")


def test_the_gains_in_auc_are_those_of_the_recorded_folds():
    runs = recorded("folds").set_index(["recipe", "data", "task", "seed", "fold"])["auc_ovr"]
    runs = runs.sort_index()
    for row in recorded("verdicts").query("score == 'auc_ovr' and split == 'test'").itertuples():
        gaps = (
            runs[row.recipe, row.data, row.task] - runs[row.against, row.data, row.task]
        ).dropna()
        assert gaps.iloc[: 5 * row.runs].mean() == pytest.approx(row.value, abs=2e-4)


def test_each_reported_row_is_in_its_study_and_in_the_docs():
    page = section("The papers' tables")
    for name, rows in recorded("reported").groupby("study"):
        recipes = labelled(STUDIES[name].recipes, "recipes")
        assert set(rows["recipe"]) == {label for label, *_ in recipes}
        (line,) = (line for line in page.splitlines() if line.startswith(f"| `{name}`"))
        assert all(f"`{recipe}`" in line for _, recipe, _ in recipes)


def test_the_search_defines_the_candidates_that_are_recorded():
    defined = [[name, repr(entry.candidate)] for name, entry in ENTRIES.items()]
    assert recorded("search")[["candidate", "definition"]].to_numpy().tolist() == defined


@pytest.mark.real_data
def test_recorded_rows_run_again(real_data):
    rows = recorded("frozen").query("data == 'idrid' and split == 'test' and task == 'dr'")
    for recipe, seed in (("ce", 0), ("corn", 1), ("detach-daw", 2)):
        row = rows.set_index(["recipe", "seed"], drop=False).loc[recipe, seed]
        again = capkit.rerun(row).scores.loc["test", "dr"]
        for score in ("qwk", "auc_ovr"):
            assert again[score] == pytest.approx(row[score], abs=0.03)
