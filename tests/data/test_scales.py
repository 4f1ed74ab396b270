"""Grades go in and come out in the user's own numbers, names and order."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import BaggingClassifier, VotingClassifier

import capkit
from capkit.data.merging import across
from capkit.data.scales import DR_GRADES, SEVEN_GRADES, to_numbers
from capkit.explorers.clinic import signs

APTOS = ("No_DR", "Mild", "Moderate", "Severe", "Proliferate_DR")
THEIRS = ("Normal", "mild NPDR", "MODERATE", "Severe DR", "PDR")


def named(data, names, **changes):
    table = changes.pop("table", data.table)
    table = table.assign(dr=to_numbers(table["dr"], names))
    return replace(data, table=table, grade_names={"dr": tuple(names)}, **changes)


@pytest.fixture(scope="module")
def few():
    return capkit.load("simulated", n=20, seed=7)


@pytest.fixture
def frame(few):
    return lambda names: pd.DataFrame(
        {"image": few.table["path"], "grade": np.array(names)[few.table["dr"]]}
    )


@pytest.mark.parametrize("names", [APTOS, THEIRS])
def test_clinical_names_keep_their_spelling_and_still_meet_other_scales(frame, eyes, names):
    data = capkit.load(frame(names))
    assert data.grade_names == {"dr": names}
    assert across(data, eyes).grade_names == {"dr": names}
    seven = named(eyes, SEVEN_GRADES, table=eyes.table.assign(dr=6))
    assert set(across(data, seven).table.query("split == 'test'")["dr"]) == {4}


def test_an_absent_grade_gets_the_usual_name_and_a_mixed_one_the_commonest(frame):
    table = frame(("No DR", "Mild", "Mild", "PDR", "PDR"))
    table.loc[table["grade"].eq("PDR").idxmax(), "grade"] = "pdr"
    assert capkit.load(table).grade_names == {"dr": (*DR_GRADES[:4], "PDR")}


def test_a_scale_in_another_order_is_refused_in_any_spelling(quick, eyes, few):
    rng, words = np.random.default_rng(0), ("Nil", "Low", "Middle", "High", "Very high")
    for ours, respelt in [
        (words, [("nil", "LOW", "middle", "high", "very_high")]),
        (DR_GRADES, [APTOS, THEIRS, tuple("01234")]),
    ]:
        first = quick(data=named(eyes, ours), epochs=1)
        for names in respelt:
            assert len(first.evaluate(named(few, names)))
            for order in ([4, 3, 2, 1, 0], [1, 0, 2, 3, 4], np.roll(range(5), rng.integers(1, 5))):
                shuffled = named(few, [names[place] for place in order])
                with pytest.raises(ValueError, match="another scale"):
                    quick(data=shuffled, start_from=first, epochs=1)
                with pytest.raises(ValueError, match="on one scale"):
                    first.evaluate(shuffled)
        assert quick(data=named(few, respelt[0]), start_from=first, epochs=1).finished


def test_a_grade_is_asked_for_and_shown_by_its_own_number(quick, eyes):
    usual, path = quick(epochs=1), eyes.table["path"][:1]
    assert str(usual.screening("moderate")).startswith("Referring grade 2 Moderate or worse")
    for names in (tuple("12345"), ("F1", "F2", "F3", "F4", "F5")):
        data = named(eyes, names)
        run = quick(data=data, epochs=1)
        found = run.screening(grade=2)
        assert found.cases.equals(usual.screening(grade=1).cases) and found.grade == 2
        assert str(found).startswith(f"Referring grade {names[1]} or worse")
        assert run.screening().cases.equals(usual.screening().cases)  # the third, as released
        with pytest.raises(ValueError, match="grade must be from 2 to 5"):
            run.screening(grade=1)
    maps = run.activation_maps(path, grade=5)[1]
    assert np.array_equal(maps, usual.activation_maps(path, grade=4)[1])
    row = run.graded("test")[0].argmax()
    assert np.array_equal(signs(run, "test", row, "dr"), signs(usual, "test", row, "dr"))
    assert tuple(axis.get_title() for axis in capkit.plots.eyes(data, rows=1).axes) == names
    ticks = capkit.plots.long_tail(data).axes[0].get_xticklabels()
    assert tuple(tick.get_text() for tick in ticks) == names


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        (("-1", "0", "1"), [-1, 0, 1]),
        (("grade-1", "grade-2"), [1, 2]),
        (("1 or 2", "3", "4"), [1, 3, 4]),
        (("1.0", "2.0"), [1, 2]),
        (("3 - Bad", "4 - Worse"), [3, 4]),
        (("(0, 10]", "(10, 20]"), [0, 1]),
        (("None", "1 lesion", "Many"), [0, 1, 2]),
    ],
)
def test_a_scales_own_numbers(names, numbers):
    assert capkit.data.scales.own_numbers(names) == numbers


def test_clinical_names_that_were_sorted_are_refused(frame):
    table, right = frame(DR_GRADES), "alphabetical order.*'No DR', 'Mild', 'Moderate', 'Severe'"
    ordered = table["grade"].astype("category").cat.as_ordered()
    numbers, model = np.arange(20.0)[:, None], capkit.OrdinalClassifier("ce", epochs=1)
    for call in (
        lambda: capkit.load(table.assign(grade=ordered)),
        lambda: capkit.load(table, grades=sorted(DR_GRADES)),
        lambda: model.fit(numbers, ordered),
    ):
        with pytest.raises(ValueError, match=right):
            call()
    with warnings.catch_warnings(action="error"):
        capkit.load(table.assign(grade=ordered.cat.reorder_categories(DR_GRADES)))
        capkit.load(frame(tuple("ABCDE")), grades=list("ABCDE"))


@pytest.mark.parametrize("wrap", [lambda one: VotingClassifier([("a", one)]), BaggingClassifier])
def test_an_ensemble_that_recodes_labels_is_named_with_a_remedy_that_works(wrap):
    order, table = ["low", "middle", "high"], np.random.default_rng(0).normal(size=(90, 1))
    grades = np.digitize(table[:, 0], [-0.5, 0.5])
    model = capkit.OrdinalClassifier("regression", order=order, epochs=4, lr=0.01, random_state=0)
    with pytest.raises(ValueError, match=r"numbers labels alphabetically.*Give it numbers"):
        wrap(model).fit(table, np.array(order)[grades])
    assert wrap(model.set_params(order=None)).fit(table, grades).score(table, grades) > 0.7
    assert type(wrap(model)).__name__ in capkit.OrdinalClassifier.__doc__


@pytest.mark.parametrize("dtype", [int, float, bool])
@pytest.mark.parametrize(
    ("names", "prefix"),
    [
        (("No_DR", "Mild", "Moderate", "Severe", "Proliferative"), ""),
        (("Normal", "Mild", "Moderate", "Severe", "Proliferate_DR"), ""),
        (("No_DR", "Mild", "Mild", "Mild", "Mild"), ""),
        (tuple("01234"), "grade_"),
    ],
)
def test_a_column_for_each_grade_is_refused_with_advice_that_works(
    frame, few, tmp_path, names, prefix, dtype
):
    table = frame(names)
    marks = pd.get_dummies(table.pop("grade"), dtype=dtype).add_prefix(prefix)
    table.join(marks).to_csv(tmp_path / "labels.csv", index=False)
    with (tmp_path / "labels.csv").open("a") as file:
        print("Total", *marks.sum(), sep=",", file=file)
    for source in (table.join(marks), tmp_path / "labels.csv"):
        with pytest.raises(ValueError, match="marks one grade"):
            capkit.load(source)
    data = capkit.load(table.join(marks).assign(mine=marks.idxmax(axis=1)), grade="mine")
    assert data.table["dr"].tolist() == [names.index(names[g]) for g in few.table["dr"]]


def test_one_disease_among_several_is_still_a_grade(frame, few):
    ill = (few.table["dr"] > 1).astype(int)
    table = frame(DR_GRADES).drop(columns="grade").assign(DR=ill, normal=1 - ill, DME=0)
    assert capkit.load(table).table["dr"].equals(ill)
