import dataclasses

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.colors import to_hex
from matplotlib.text import Text
from torch.distributions import Normal

import capkit
from capkit import plots
from capkit.plots.style import GREY, SERIES, grade_colours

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
        "before": [1, 4, 2],
        "after": [4, 1, 2],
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
    assert heights(titled["Grades"]) == data.counts("dr").to_numpy().T.ravel().tolist()
    assert titled["Findings"].containers[0][3].get_width() == dark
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


def test_scores(quick):
    run = quick(epochs=1)
    (axis,) = drawn(plots.scores({NAME: run}, "accuracy"))
    expected = run.intervals.reset_index().query("score == 'accuracy'")
    dots, intervals = axis.collections
    np.testing.assert_allclose(dots.get_offsets()[:, 0], expected["value"])
    np.testing.assert_allclose(
        np.array(intervals.get_segments())[..., 0], expected[["low", "high"]]
    )


def test_reliability():
    (axis,) = drawn(plots.reliability({NAME: (GRADES, P)}))
    assert axis.collections[0].get_offsets().tolist() == [[0.5, 0.5], [0.75, 1]]


def test_weights_by_epoch():
    weights = np.transpose(P)
    _, means, _ = drawn(plots.weights_by_epoch(weights, GRADES, NAMES))
    np.testing.assert_allclose(means.lines[1].get_ydata(), weights[:, 1:3].mean(1))


def test_activations():
    _, below = drawn(plots.activations(PIXELS, PIXELS[..., 0] - 0.25, [NAME]))
    strength = below.images[1].get_array()
    assert (strength.min(), strength.max()) == (0, 1)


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
    dots = axis.collections[0].get_offsets()
    assert dots[:, 0].tolist() == [0.25, 0.75, 0.1] and len(set(dots[:, 1])) == 3
    (mean,) = axis.lines
    np.testing.assert_allclose(mean.get_xydata(), [dots[:2].mean(0)])


def test_forest_keeps_the_order_of_colours():
    ours, paper = drawn(plots.forest(GAINS, NAME, colour="study", order=["absent", NAME]))
    assert list(ours.lines[0].get_xdata()) == [0.2, -0.2]
    assert ours.lines[0].get_color() == SERIES[1]
    assert (paper.lines[1].get_marker(), list(paper.lines[1].get_xdata())) == ("D", [0.1])


def test_gains_and_costs():
    gains, costs = drawn(plots.gains_and_costs(GAINS, NAME, NAME, row="recipe"))
    colours = [to_hex(colour).upper() for colour in gains.collections[1].get_facecolors()]
    assert colours == [*SERIES[:2], GREY]
    assert [line.get_marker() for line in costs.lines] == [">", "<", "o"]


def test_histograms_share_their_bins():
    (axis,) = drawn(plots.histograms({NAME: [0, 1, 1], "b": [3]}, NAME, mark=0))
    first, second = axis.containers
    assert [bar.get_x() for bar in first] == pytest.approx([bar.get_x() for bar in second])
    assert sum(heights(axis)) == 4


def test_densities():
    (axis,) = drawn(plots.densities(torch.randn(500), {NAME: Normal(0, 1)}))
    assert sum(bar.get_height() * bar.get_width() for bar in axis.patches) == pytest.approx(1)
    assert axis.lines[0].get_ydata().max() == pytest.approx(0.399, abs=0.001)


def test_quantiles():
    z = 3 * torch.randn(2000, 2)
    (axis,) = drawn(plots.quantiles(z, {NAME: Normal(torch.zeros(2), 3)}, [1]))
    fitted, observed = np.asarray(axis.collections[0].get_offsets()).T
    assert observed.tolist() == sorted(z[:, 1].tolist())
    assert np.median(np.abs(fitted - observed)) < 0.2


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
    "activations": lambda to: (to(PIXELS), to(PIXELS[..., 0])),
    "confusions": lambda to: ({"": (to(GRADES), to(P))},),
    "reliability": lambda to: ({"": (to(GRADES), to(P))},),
    "weights_by_epoch": lambda to: (to(P), to([0, 1, 2]), NAMES),
    "histograms": lambda to: ({"": to(GRADES)}, ""),
    "densities": lambda to: (to(GRADES), normal(to)),
    "quantiles": lambda to: (to(P), normal(to), [0]),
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
