import dataclasses
from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.text import Text
from torch.distributions import Normal

import capkit
from capkit import plots
from capkit.plots.style import grade_colours

pytestmark = pytest.mark.filterwarnings("error")

NAME = "$a_$"  # as mathtext, a syntax error
NAMES = [NAME, "b", "c"]
GRADES = [0, 1, 1, 2]
# Exact in half precision.
P = [[0.75, 0.125, 0.125], [0.25, 0.5, 0.25], [0.5, 0.25, 0.25], [0.125, 0.125, 0.75]]
PIXELS = np.arange(48).reshape(1, 4, 4, 3) / 64
GAINS = pd.DataFrame(
    {
        "recipe": NAMES,
        "data": [NAME, NAME, "other"],
        "study": [NAME, NAME, "paper"],
        "value": [0.2, -0.2, 0.1],
        "low": [0.1, -0.3, np.nan],
        "high": [0.3, -0.1, np.nan],
    }
)


@pytest.fixture(autouse=True)
def the_readers_state_is_left_alone():
    settings, rng = dict.copy(matplotlib.rcParams), np.random.get_state()
    yield
    assert dict.copy(matplotlib.rcParams) | {"backend": None} == settings | {"backend": None}
    assert not plt.get_fignums()
    np.testing.assert_equal(np.random.get_state(), rng)


@pytest.fixture(scope="module")
def data(eyes):
    names = eyes.grade_names | {"dr": (NAME, *eyes.grade_names["dr"][1:])}
    return dataclasses.replace(eyes, name=NAME, grade_names=names)


def drawn(figure):
    """Render the figure, see that the user's text is in it, and give its axes."""
    figure.canvas.draw()
    assert any(NAME in text.get_text() for text in figure.findobj(Text))
    return figure.axes


def texts(artists):
    return [text.get_text() for text in artists]


def heights(axis):
    return [bar.get_height() for bars in axis.containers for bar in bars]


def test_eyes(data):
    axes = drawn(plots.eyes(data, rows=1))
    assert [len(axis.images) for axis in axes] == data.counts("dr").loc["train"].clip(0, 1).tolist()


def test_long_tail(data):
    for axis, task in zip(drawn(plots.long_tail(data)), data.tasks, strict=True):
        assert heights(axis) == data.counts(task).loc["train"].tolist()


def test_photographs(photograph):
    axes = drawn(plots.photographs({NAME: [photograph(), None], "b": [PIXELS[0]]}, [NAME]))
    assert [len(axis.images) for axis in axes] == [1, 0, 1, 0]


@pytest.mark.parametrize("dark", [0, 1])
def test_audit(data, dark):
    report = dataclasses.replace(capkit.audit(data), dark=data.table.head(dark))
    axes = drawn(plots.audit(report))
    titled = {axis.get_title(): axis for axis in axes}
    for split, counts in data.counts("dr").iterrows():
        assert heights(titled[f"Grades: {split}"]) == counts.tolist()
    assert any(title.startswith("very dark") for title in titled) == bool(dark)


def test_curves_leave_a_gap_at_a_missing_value():
    history = pd.DataFrame({"epoch": range(4), "loss": [3, np.nan, 2, 1], NAME: np.nan})
    groups = {title: ["loss", NAME] for title in (NAME, "b", "c", "d", "e")}
    axes = drawn(plots.curves(history, groups, best=2))
    assert len(axes) == 5
    loss, absent, best = axes[0].lines
    np.testing.assert_equal(loss.get_xydata(), [[0, 3], [1, np.nan], [2, 2], [3, 1]])
    assert np.isnan(absent.get_ydata()).all() and list(best.get_xdata()) == [2, 2]
    with pytest.raises(ValueError, match="Did you mean 'loss'"):
        plots.curves(history, {"": ["los"]})


def test_columns_are_named_in_words():
    words = {
        "val_qwk": "validation QWK",
        "val_dme_accuracy": "validation accuracy, DME",
        "ce_dr": "cross-entropy, DR",
        "recon": "reconstruction",
        "weight_ag": "weight of soft-label loss",
        "my_own_dr": "my_own_dr",
    }
    history = pd.DataFrame({"epoch": [0]} | dict.fromkeys(words, 1.0))
    (axis,) = plots.curves(history, {"all": list(words)}).axes
    assert texts(axis.get_legend().get_texts()) == list(words.values())
    assert texts(plots.lines(history[list(words)], "").legends[0].texts) == list(words.values())


def test_confusions():
    (axis,) = drawn(plots.confusions({NAME: (GRADES, P)}))
    assert texts(axis.texts) == list("100110001")
    assert axis.yaxis_inverted()


class Graded(tuple):
    names = ("1", "2", "3")


OWN = np.add(GRADES, 1)
STATED = pd.DataFrame(P, columns=["dr_p1", "dr_p2", "dr_p3"])


@pytest.mark.parametrize(
    "pair",
    [Graded((GRADES, P)), Graded((pd.Series(OWN), P)), (pd.Series(OWN), STATED), (OWN, STATED)],
)
def test_confusions_are_in_the_users_own_numbers(pair):
    (axis,) = plots.confusions({"": pair}).axes
    assert texts(axis.texts) == list("100110001")
    assert texts(axis.get_xticklabels()) == texts(axis.get_yticklabels()) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("pair", "named"),
    [
        ((GRADES, STATED), "1, 2, 3"),
        ((OWN, P), "0, 1, 2"),
        ((OWN, STATED.assign(dr=OWN)), "one task"),
        ((OWN, STATED.assign(dme_p1=0.5, dme_p2=0.5)), "one task"),
        ((OWN, STATED.shift()), "missing"),
    ],
)
def test_confusions_refuse_what_they_would_misread(pair, named):
    with pytest.raises(ValueError, match=named):
        plots.confusions({"": pair})


def test_a_tables_grades_are_read_in_the_users_own_numbers(data):
    names = ("1", "2", "3", "4", "5")
    table = data.table.assign(dr=data.table["dr"] + 1)
    own = SimpleNamespace(table=table, tasks=["dr"], grade_names={"dr": names}, name="", crop=True)
    for ours, theirs in zip(*(plots.eyes(d, rows=1).axes for d in (data, own)), strict=True):
        np.testing.assert_array_equal(ours.images[0].get_array(), theirs.images[0].get_array())
    for grades in (GRADES, pd.Series(OWN)):
        (axis,) = plots.clouds({"": P}, grades, names[:3]).axes
        expected = np.array(grade_colours(3))[GRADES]
        np.testing.assert_allclose(axis.collections[0].get_facecolors(), expected)


def test_lesions_are_outlined_only_where_they_are_likely():
    found = np.zeros((1, 4, 4, 4))
    found[0, 2, 1:3, 1:3] = 1
    _, below = drawn(plots.lesions(PIXELS, found, [NAME]))
    assert len(below.collections) == 1


def test_lines():
    table = pd.DataFrame({NAME: [1, 2, 3], "b": [3, 2, 1]}, pd.Index(NAMES, name=NAME))
    (axis,) = drawn(plots.lines(table, NAME, title=NAME, level=2))
    assert [list(line.get_ydata()) for line in axis.lines] == [[1, 2, 3], [3, 2, 1], [2, 2]]
    (axis,) = drawn(plots.lines(table.set_axis([0.1, 1, 10]), NAME, log_x=True))
    assert texts(axis.get_xticklabels()) == ["0.1", "1", "10"]
    (axis,) = drawn(plots.lines(table.set_axis(pd.interval_range(0, 3)), NAME))
    assert texts(axis.get_xticklabels()) == ["(0, 1]", "(1, 2]", "(2, 3]"]


def test_matrices_share_one_scale():
    table = pd.DataFrame([[1, -2]], pd.Index([NAME], name=NAME), NAMES[:2])
    small, large = drawn(plots.matrices({NAME: table, "b": 2 * table}, digits=1, signed=True))
    assert texts(small.texts) == ["1.0", "-2.0"]
    assert small.collections[0].get_array().tolist() == [[0.25, -0.5]]
    assert large.collections[0].get_clim() == (-1, 1)


def test_estimates_mark_the_mean_of_several_dots():
    table = pd.DataFrame({"qwk": [0.25, 0.75, 0.1], "task": NAME, "loss": [NAME, NAME, "b"]})
    (axis,) = drawn(plots.estimates(table, "qwk", row="task", colour="loss", xlim=(0, 1)))
    dots = np.concatenate([each.get_offsets() for each in axis.collections])
    assert dots[:, 0].tolist() == [0.25, 0.75, 0.1] and len(set(dots[:, 1])) == 3
    (mean,) = axis.lines
    np.testing.assert_allclose(mean.get_xydata(), [dots[:2].mean(0)])


def test_forest_draws_each_interval_in_its_row_and_panel():
    ours, paper = drawn(plots.forest(GAINS, NAME, colour="study"))
    assert list(ours.lines[0].get_xdata()) == [0.2, -0.2]
    bars = np.array(ours.collections[0].get_segments())
    assert bars[..., 0].tolist() == [[0.1, 0.3], [-0.3, -0.1]]
    assert bars[:, 0, 1].round().tolist() == [0, 1] and list(paper.lines[1].get_xdata()) == [0.1]


def test_histograms_share_their_bins():
    (axis,) = drawn(plots.histograms({NAME: [0, 1, 1], "b": [3]}, NAME, mark=0))
    first, second = axis.containers
    assert [bar.get_x() for bar in first] == pytest.approx([bar.get_x() for bar in second])
    assert sum(heights(axis)) == 4


def test_densities():
    (axis,) = drawn(plots.densities(torch.randn(500), {NAME: Normal(0, 1)}))
    assert sum(bar.get_height() * bar.get_width() for bar in axis.patches) == pytest.approx(1)
    assert axis.lines[0].get_ydata().max() == pytest.approx(0.399, abs=0.001)


def test_clouds():
    z = np.array(P)[:, :2]
    _, axis = drawn(plots.clouds({NAME: z, "b": z}, GRADES, NAMES, behind=-z, unit=NAME))
    grey, cloud = axis.collections
    np.testing.assert_allclose(grey.get_offsets(), -cloud.get_offsets())
    np.testing.assert_allclose(cloud.get_facecolors(), np.array(grade_colours(3))[GRADES])
    with pytest.raises(ValueError, match="names"):
        plots.clouds({"": z}, GRADES)


def normal(to):
    """A distribution whose parameters have gradient if `to`'s tensors do."""
    loc = torch.zeros(1, requires_grad=to is not np.array)
    return {"": Normal(loc, 1.0)}


TAKE_ARRAYS = {
    "photographs": lambda to: ({"": to(PIXELS)},),
    "confusions": lambda to: ({"": (to(GRADES), to(P))},),
    "histograms": lambda to: ({"": to(GRADES)}, ""),
    "densities": lambda to: (to(GRADES), normal(to)),
    "clouds": lambda to: ({"": to(P)}, to(GRADES), NAMES),
}


@pytest.mark.parametrize("name", TAKE_ARRAYS)
def test_tensors_with_gradient_draw_what_arrays_draw(name):
    def tensor(values):
        return torch.tensor(values, dtype=torch.bfloat16, requires_grad=True)

    def tensors(values):
        return list(torch.tensor(values, dtype=torch.float16, requires_grad=True))

    plot, arguments = getattr(plots, name), TAKE_ARRAYS[name]
    pictures = [plot(*arguments(to))._repr_mimebundle_() for to in (np.array, tensor, tensors)]
    assert pictures[0] == pictures[1] == pictures[2]
