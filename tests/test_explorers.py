import gc
import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from capkit import explorers
from capkit.explorers import curriculum, heads, labels
from capkit.explorers.explorer import Scene, slider
from capkit.plots.style import panels


def ends(control):
    if hasattr(control, "options"):
        return control.options[0], control.options[-1]
    if hasattr(control, "base"):
        return control.base**control.min, control.base**control.max
    return control.min, control.max


def figures():
    gc.collect()
    return sum(issubclass(type(thing), Figure) for thing in gc.get_objects())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "name", ["aggd", "mmd", "soft_labels", "soft_label_head", "daw", "schedule", "daw_head", "maoc"]
)
def test_every_control_at_both_ends(name, eyes):
    build = getattr(explorers, name)
    explorer = build(eyes, preset="smoke") if name.endswith("_head") else build()
    axes, first, before = explorer._scene.figure.axes, explorer.image.value, figures()

    def state():
        return [(axis.get_xlim(), axis.get_ylim(), len(axis.get_children())) for axis in axes]

    fixed = state()
    for control in explorer.controls.values():
        usual, pictures = control.value, set()
        for value in ends(control):
            control.value = value
            pictures.add(bytes(explorer.image.value))
            assert state() == fixed
        assert len(pictures) == 2
        control.value = usual
    assert explorer.image.value == first, "an earlier drawing was left behind"
    for end in (0, 1):
        for control in explorer.controls.values():
            control.value = ends(control)[end]
    assert np.asarray(Image.open(io.BytesIO(explorer.image.value))).std() > 10
    assert figures() <= before and not plt.get_fignums()


@pytest.mark.parametrize("name", ["soft_labels", "maoc"])
def test_grade_names_are_not_read_as_mathematics(name):
    assert getattr(explorers, name)(["$a_$", "$b^$", "c"]).image.value


def test_the_picture_states_its_values_even_if_the_scene_draws_nothing():
    explorer = explorers.Explorer(Scene(panels()[0], lambda x: None), x=slider("$x_$", 0.1, 0, 1))
    before = explorer.image.value
    explorer.controls["x"].value = 0.1 + 0.2
    assert explorer.image.value != before
    assert explorer._still_bundle()["text/plain"].endswith("$x_$ = 0.3")


def test_a_slow_picture_is_marked_while_it_is_redrawn_and_after_an_interruption():
    def is_marked():
        return "capkit-stale" in explorer._dom_classes

    def draw(x):
        if x > 0:
            assert is_marked()
        if x == 1:
            raise KeyboardInterrupt

    explorer = explorers.Explorer(Scene(panels()[0], draw, slow=True), x=slider("x", 0, 0, 1))
    explorer.controls["x"].value = 0.5
    assert not is_marked()
    with pytest.raises(KeyboardInterrupt):
        explorer.controls["x"].value = 1
    assert is_marked() and explorer._still_bundle()["text/plain"].endswith("x = 0.5")
    explorer.controls["x"].value = 0.2
    assert not is_marked()


@pytest.fixture(scope="module")
def frozen(eyes):
    return heads.head_eyes(eyes, "smoke", 0)


def test_a_head_sees_no_test_eye_and_is_scored_on_true_grades(eyes):
    training, held_out = heads.head_eyes(eyes.with_wrong_labels(1.0), "smoke", 0)
    outside = eyes.table.query("split != 'test'")
    assert sorted(torch.cat([training.truth, held_out.truth])) == sorted(outside["dr"])
    given, truth = held_out.grades, held_out.truth
    counts = labels.soft_label_head_numbers(training, held_out, 0.4, 1.0)["confusion"]
    assert (given != truth).all() and counts.sum(1).tolist() == truth.bincount(minlength=5).tolist()


def test_the_head_is_a_plain_linear_layer_under_adam(frozen):
    features, grades = frozen[0].inputs, frozen[0].grades
    loss = torch.nn.CrossEntropyLoss()
    layer = torch.nn.Linear(features.shape[1], 5)
    optimiser = torch.optim.Adam([torch.nn.init.zeros_(p) for p in layer.parameters()], 0.003)
    for _ in range(100):
        optimiser.zero_grad()
        (loss(layer(features), grades) + 0.25 * layer.weight.square().sum()).backward()
        optimiser.step()
    logits = heads.train_head(frozen[0], lambda z, _: loss(z, grades), 0.003, 0.25)(features)
    assert torch.allclose(logits[-1], layer(features), atol=0.01)
    first = cohen_kappa_score(grades, logits[0].argmax(1), labels=range(5), weights="quadratic")
    assert heads.qwk_by_epoch(logits, grades)[0] == pytest.approx(first)


def test_the_half_gaussians_pass_through_the_bars():
    explorer = explorers.soft_labels([*"abcdef"])
    for name, value in {"sigma_left": 0.7, "sigma_right": 1.6, "grade": 2}.items():
        explorer.controls[name].value = value
    (axis,) = explorer._scene.figure.axes
    bars, (left, _, right, _) = np.array([bar.get_height() for bar in axis.patches]), axis.lines
    for curve, sigma, grades in ((left, 0.7, [0, 1, 2]), (right, 1.6, [2, 3, 4, 5])):
        x, y = np.array(sorted(curve.get_xydata().tolist())).T
        assert np.interp(grades, x, y) == pytest.approx(bars[grades], abs=1e-3)
        assert y / y.max() == pytest.approx(
            stats.norm.pdf(x, 2, sigma) / stats.norm.pdf(0, 0, sigma)
        )


def test_a_wider_right_side_grades_higher(frozen):
    up, down = (labels.soft_label_head_numbers(*frozen, *pair) for pair in ((0.2, 2), (2, 0.2)))
    assert up["under_grading"] < down["under_grading"] and up["over_grading"] > down["over_grading"]


def test_a_falling_gamma_lets_wrong_labels_back_in(frozen):
    held, falling = (curriculum.daw_head_numbers(*frozen, 0, 1, end, 0.3) for end in (1, 0))
    assert held["wrong"][-1] < held["right"][-1] and falling["wrong"][-1] == 1
    assert np.isnan(curriculum.daw_head_numbers(*frozen, 0, 1, 1, 0)["wrong"]).all()
