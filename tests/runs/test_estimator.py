"""`OrdinalClassifier` among scikit-learn's tools."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from capkit import OrdinalClassifier
from capkit.zoo.recipes import RECIPES

X = np.random.default_rng(0).normal(size=(150, 4))
GRADES = np.digitize(X[:, 0], [-0.5, 0.5])
ONE_TASK = [
    name
    for name, recipe in RECIPES.items()
    if not recipe.needs_maps and recipe.settings.get("task") != "both" and name != "lesions"
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_own_checks_pass():
    results = check_estimator(OrdinalClassifier("cap-wae", epochs=5, lr=0.01), on_fail=None)
    assert len(results) > 40
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("recipe", ONE_TASK)
def test_every_one_task_recipe_learns_a_table(recipe):
    model = OrdinalClassifier(recipe, random_state=0, epochs=8, lr=0.01).fit(X[:100], GRADES[:100])
    assert model.score(X[100:], GRADES[100:]) > 0.55


@pytest.mark.parametrize(
    ("scale", "how"),
    [
        ([10, 20, 35], "by size"),
        (["No DR", "Mild", "Severe"], "clinical"),
        (["low", "middle", "high"], "order"),
        (["low", "middle", "high"], "categorical"),
        ([0.5, 1.5, 2.5], "order"),
    ],
)
def test_any_ordered_labels_train_as_their_grades_do(scale, how):
    y = np.array(scale)[GRADES]
    if how == "categorical":
        y = pd.Series(pd.Categorical(y, scale, ordered=True))
    options = {"random_state": 0, "epochs": 3}
    model = OrdinalClassifier("corn", order=scale if how == "order" else None, **options).fit(X, y)
    plain = OrdinalClassifier("corn", **options).fit(X, GRADES)
    assert model.order_.tolist() == scale
    assert model.predict(X).tolist() == np.array(scale)[plain.predict(X)].tolist()


def test_the_recipe_that_needs_photographs_is_refused():
    with pytest.raises(ValueError, match="lesions reads photographs"):
        OrdinalClassifier("lesions").fit(X, GRADES)


def test_names_of_no_known_order_are_refused():
    with pytest.raises(ValueError, match="Give order="):
        OrdinalClassifier("ce", epochs=1).fit(X, np.array(["b", "a", "c"])[GRADES])


def test_it_is_searched_in_a_pipeline_and_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAPKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    pipeline = make_pipeline(PCA(4), OrdinalClassifier("daw", random_state=0, epochs=5))
    search = GridSearchCV(pipeline, {"ordinalclassifier__lr": [0.0, 0.01]}, cv=2).fit(X, GRADES)
    assert search.best_params_ == {"ordinalclassifier__lr": 0.01}
    commonest = np.bincount(GRADES).max() / len(GRADES)
    assert cross_val_score(search.best_estimator_, X, GRADES, cv=2).min() > commonest + 0.1
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_the_last_setting_is_obeyed_whether_an_attribute_or_a_parameter():
    model = OrdinalClassifier("ce", epochs=9)
    model.epochs, model.batch_size, model.note = 2, 64, "no setting"
    assert len(model.fit(X, GRADES).history_) == len(clone(model).fit(X, GRADES).history_) == 2
    assert clone(model).get_params()["batch_size"] == 64
    assert len(model.set_params(epochs=1).fit(X, GRADES).history_) == 1
    model.size = 64
    with pytest.raises(ValueError, match="size is a setting for photographs"):
        model.fit(X, GRADES)


def test_a_misspelt_parameter_is_refused_at_once():
    model = OrdinalClassifier("ce")
    with pytest.raises(ValueError, match=r"Unknown setting 'epohcs'\. Did you mean 'epochs'"):
        model.set_params(lr=0.1, epohcs=5)
    assert "lr" not in model.get_params()
    assert model.set_params(gamma_end=0.5, recipe="daw").get_params()["gamma_end"] == 0.5
