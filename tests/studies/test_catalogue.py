from dataclasses import replace

import pytest

import capkit
from capkit.runs.config import configure
from capkit.studies.catalogue import STUDIES, named_study
from capkit.studies.plan import labelled
from capkit.zoo.recipes import RECIPES


def settings_of(name):
    recipes = labelled(named_study(name, "paper", None, {})["recipes"], "recipes")
    return {label: configure(recipe, "paper", **own).settings for label, recipe, own in recipes}


@pytest.mark.parametrize("name", [name for name in STUDIES if "table" in name])
def test_the_rows_of_a_table_have_one_budget(name):
    budgets = {(s.epochs, s.batch_size, s.lr, s.clip, s.size) for s in settings_of(name).values()}
    encoders = {s.encoder for label, s in settings_of(name).items() if label != "vit"}
    assert len(budgets) == len(encoders) == 1


def test_a_table_runs_on_other_data(eyes):
    options = {"preset": "smoke", "size": 32, "epochs": 1, "seeds": 1, "progress": False}
    table = capkit.study("detach-table-4", eyes, **options).table
    assert table.groupby("task")["recipe"].nunique().to_dict() == {"dme": 4, "dr": 4}
    only_dr = replace(eyes, grade_names={"dr": eyes.grade_names["dr"]})
    with pytest.warns(UserWarning, match="lacks their grades: ce-dme"):
        assert capkit.study("detach-table-4", only_dr, **options).table["recipe"].nunique() == 4


def test_a_table_names_the_data_that_it_lacks(tmp_path):
    with pytest.raises(FileNotFoundError, match="messidor is not in"):
        capkit.study("detach-table-3", preset="paper", out=tmp_path / "s")
    assert not (tmp_path / "s").exists()


def test_its_own_data_keep_their_protocol_and_the_callers_settings_win():
    data = named_study("detach-table-1", "paper", [("messidor", {})], {})["data"]
    assert data == {"messidor": ("messidor", {"folds": 5})}
    (across,) = named_study("detach-table-3", "paper", "messidor", {})["data"].values()
    assert across[1] == {"test": "idrid"}
    assert (
        named_study("cap-wae-table-2", "paper", None, {"lr": 1})["recipes"]["focal"][1]["lr"] == 1
    )


def test_no_study_is_hidden_by_a_recipe_of_its_name():
    assert not STUDIES.keys() & RECIPES.keys()
