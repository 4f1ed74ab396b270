from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import capkit
from capkit.course import begin
from capkit.data import simulated
from capkit.data.fundus import CAMERAS, Lesions, _Eye, paint
from capkit.data.simulated import draw_lesions


@pytest.fixture
def unpainted(monkeypatch):
    monkeypatch.setattr(simulated, "_is_whole", lambda path: True)
    return lambda **settings: capkit.load("simulated", n=1200, **settings).table


@pytest.mark.parametrize(
    ("lesions", "dr", "dme"),
    [
        (Lesions(), 0, 0),
        (Lesions(microaneurysms=9), 1, 0),
        (Lesions(haemorrhages=(40, 40, 40, 20), exudates=3, exudate_distance=1.1), 2, 1),
        (Lesions(haemorrhages=(21, 21, 21, 21), exudates=1, exudate_distance=1.0), 3, 2),
        (Lesions(beaded_quadrants=1), 2, 0),
        (Lesions(beaded_quadrants=2), 3, 0),
        (Lesions(irma=1), 3, 0),
        (Lesions(new_vessels=1), 4, 0),
    ],
)
def test_the_clinical_rules(lesions, dr, dme):
    assert (lesions.dr, lesions.dme) == (dr, dme)


def test_drawn_lesions_earn_the_grades_asked_for():
    random = np.random.default_rng(0)
    for dr, dme in random.integers([5, 3], size=(600, 2)):
        lesions = draw_lesions(dr, dme, random)
        assert (lesions.dr, lesions.dme) == (dr, dme)


def test_a_seed_gives_the_same_eyes_in_any_cache(tmp_path, monkeypatch):
    def files(cache, seed):
        monkeypatch.setenv("CAPKIT_CACHE", str(tmp_path / cache))
        return [Path(p).read_bytes() for p in capkit.load(n=20, seed=seed).table["path"]]

    first = files("a", 0)
    assert first == files("b", 0) and len(set(first + files("b", 1))) == 40


@pytest.mark.parametrize("imbalance", [1, 5, 20])
def test_imbalance(unpainted, imbalance):
    counts = unpainted(imbalance=imbalance)["dr"].value_counts()
    assert counts[0] / counts[4] == pytest.approx(imbalance, rel=0.1)


def test_label_noise_touches_training_labels_only(unpainted):
    table = unpainted(label_noise=0.3)
    for task in ("dr", "dme"):
        wrong = (table[task] != table[f"true_{task}"]).groupby(table["split"]).mean()
        assert wrong.to_dict() == pytest.approx({"train": 0.3, "test": 0})
    assert table["path"].equals(unpainted()["path"])


@pytest.mark.parametrize(("link", "low", "high"), [(1, 0.6, 1), (0, -0.15, 0.15), (-1, -1, -0.3)])
def test_the_link_sets_the_correlation_and_not_the_counts(unpainted, link, low, high):
    table, usual = unpainted(test_link=link), unpainted()
    test = table["split"] == "test"
    assert low < table["dr"][test].corr(table["dme"][test]) < high
    assert table[~test].equals(usual[~test]) and sorted(table["dme"]) == sorted(usual["dme"])


def test_a_camera_changes_the_look_of_the_same_eyes():
    usual, dim = (capkit.load(n=20, test_camera=name).table for name in ("standard", "dim"))
    assert usual.drop(columns="path").equals(dim.drop(columns="path"))
    light = [np.mean(Image.open(table["path"].iloc[-1])) for table in (usual, dim)]
    assert light[1] < 0.7 * light[0]


def test_lesions_are_painted():
    def green(**lesions):
        picture = paint(Lesions(**lesions), CAMERAS["standard"], np.random.default_rng(0))
        channel = np.asarray(picture)[60:-60, 60:-60, 1]
        return channel / np.median(channel)

    assert (green(haemorrhages=(30,) * 4) < 0.6).sum() > 1.3 * (green() < 0.6).sum()
    assert (green(exudates=30, exudate_distance=0.5) > 1.5).sum() > (green() > 1.5).sum() + 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label_nosie": 0.1}, "'label_noise'"),
        ({"subtlety": 1.5}, "subtlety must be"),
        ({"lesion_size": 0}, "lesion_size must be"),
        ({"aligned": "no"}, "aligned must be"),
        ({"slip": -0.1}, "slip must be"),
        ({"lean_low": "0.2"}, "lean_low must be"),
        ({"n_test": 1000}, "With n=600 eyes in all, n_test must be from 5 to 585"),
        ({"link": 2}, "link must be"),
        ({"n": 10**9}, "n must be"),
        ({"camera": "hazey"}, "'hazy'"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        capkit.load("simulated", **settings)


def test_n_test_enlarges_the_test_split_and_keeps_the_training_eyes(unpainted):
    usual, large = unpainted(), capkit.load("simulated", n=1900, n_test=1000).table
    assert large["split"].value_counts().to_dict() == {"test": 1000, "train": 900}
    assert large[:900].equals(usual[:900])


def test_subtlety_keeps_the_eyes_and_gives_them_files_of_their_own(unpainted):
    plain, half, whole = (unpainted(subtlety=subtlety) for subtlety in (0, 0.5, 1))
    assert whole.drop(columns="path").equals(plain.drop(columns="path"))
    assert len({*plain["path"], *half["path"], *whole["path"]}) == 3 * len(plain)
    assert whole["path"].equals(unpainted(subtlety=1.0)["path"])


@pytest.mark.parametrize(
    "lesions",
    [
        Lesions(microaneurysms=9),
        Lesions(haemorrhages=(9, 9, 9, 9)),
        Lesions(cotton_wool_spots=3),
        Lesions(beaded_quadrants=2),
        Lesions(new_vessels=2),
        Lesions(preretinal_haemorrhages=1),
        Lesions(exudates=9, exudate_distance=0.5),
    ],
)
def test_subtlety_fades_each_lesion_but_erases_none(lesions):
    def eye(lesions, subtlety):
        eye = _Eye(np.random.default_rng(0), subtlety)
        eye.paint_vessels(lesions.beaded_quadrants)
        eye.paint_red_lesions(lesions)
        eye.paint_pale_lesions(lesions)
        return np.asarray(eye.canvas, float)

    plain, half, whole = (np.abs(eye(lesions, s) - eye(Lesions(), s)).sum() for s in (0, 0.5, 1))
    assert plain > half > whole > 0 and whole < plain / 2


def test_aligned_and_bold_eyes_keep_their_grades_and_get_files_of_their_own(unpainted):
    looks = [{}, {"aligned": True}, {"lesion_size": 2}, {"aligned": True, "lesion_size": 2}]
    plain, *others = (unpainted(**look) for look in looks)
    assert all(other.drop(columns="path").equals(plain.drop(columns="path")) for other in others)
    assert pd.concat([plain, *others])["path"].is_unique


def test_aligned_eyes_add_each_bleed_to_the_same_places_and_others_do_not():
    def bleeds(count, seed, **look):
        healthy, ill = (
            np.asarray(
                paint(lesions, CAMERAS["standard"], np.random.default_rng(seed), **look), float
            )[..., 1]
            for lesions in (Lesions(), Lesions(haemorrhages=(count,) * 4))
        )
        return ill < 0.6 * healthy - 10

    few, many = bleeds(3, 0, aligned=True), bleeds(9, 1, aligned=True)
    assert many[few].mean() > 0.7 and many.sum() > 2 * few.sum() > 0
    assert bleeds(9, 1)[bleeds(3, 0)].mean() < 0.4
    assert 3 < bleeds(3, 0, aligned=True, lesion_size=2).sum() / few.sum() < 7


@pytest.fixture
def graded():
    """200 photographs of each of five grades in each split, under an index that repeats."""
    rows = np.arange(3000)
    splits = np.array(["train", "validation", "test"])[rows % 3]
    table = pd.DataFrame({"path": "eye.jpg", "split": splits, "dr": rows % 5, "dme": rows % 2})
    return capkit.Dataset("clinic", table.set_axis(rows % 7), {"dr": "abcde", "dme": "ny"})


@pytest.mark.parametrize(
    ("kind", "steps", "count"),
    [("any", {-4, -3, -2, -1, 1, 2, 3, 4}, 300), ("slip", {-1, 1}, 300), ("low", {-1}, 240)],
)
def test_wrong_labels_of_each_kind(graded, kind, steps, count):
    before = graded.table.copy()
    table = graded.with_wrong_labels(0.3, kind).table
    wrong = table[table["dr"] != table["true_dr"]]
    assert len(wrong) == count and set(wrong["dr"] - wrong["true_dr"]) == steps
    assert (
        set(wrong["split"]) == set(table["split"][table["dme"] != table["true_dme"]]) == {"train"}
    )
    assert table["true_dr"].equals(before["dr"]) and graded.table.equals(before)

    more = graded.with_wrong_labels(0.6, kind).table
    assert more["dr"][table["dr"] != table["true_dr"]].equals(wrong["dr"])
    assert not graded.with_wrong_labels(0.3, kind, seed=1).table.equals(table)


def test_wrong_labels_for_one_task_and_twice_over(graded):
    once = graded.with_wrong_labels(0.5, task="dme")
    assert once.table["dr"].equals(graded.table["dr"])
    assert "DME moved to any other grade on purpose: 500." in repr(once)
    assert once.with_wrong_labels(0.5, "low").table["true_dme"].equals(graded.table["dme"])


@pytest.mark.parametrize(
    ("keyword", "kind"), [("label_noise", "any"), ("slip", "slip"), ("lean_low", "low")]
)
def test_the_keywords_make_the_same_mistakes_as_the_method(unpainted, keyword, kind):
    by_method = capkit.load("simulated", n=1200, seed=3).with_wrong_labels(0.3, kind, seed=3)
    assert unpainted(seed=3, **{keyword: 0.3}).equals(by_method.table)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"share": 40}, "share must be"),
        ({"kind": "slips"}, "'slip'"),
        ({"seed": -1}, "seed must be"),
        ({"task": "dmo"}, "'dme'"),
    ],
)
def test_bad_arguments_for_wrong_labels_are_named(graded, arguments, message):
    with pytest.raises(ValueError, match=message):
        graded.with_wrong_labels(**{"share": 0.2} | arguments)


@pytest.mark.parametrize(
    ("data", "preset", "sizes"),
    [("simulated", "laptop", (600, 1000)), ("auto", "smoke", (200, 100))],
)
def test_a_lesson_opts_in_to_harder_eyes(
    unpainted, capsys, monkeypatch, tmp_path, data, preset, sizes
):
    monkeypatch.setenv("CAPKIT_DATA", str(tmp_path))
    harder = begin(data, preset, 0, harder=True, FROZEN=True)
    assert capsys.readouterr().out.splitlines()[0].endswith("SEED=0, FROZEN=True")
    assert tuple(harder.counts().sum(axis=1)) == sizes
    assert not set(harder.table["path"]) & set(begin(data, preset, 0).table["path"])


def test_harder_leaves_other_data_alone(tmp_path):
    table = capkit.load("simulated", n=20).table[["path", "split", "dr"]]
    table.to_csv(tmp_path / "grades.csv", index=False)
    assert len(begin(str(tmp_path / "grades.csv"), "laptop", 0, harder=True).table) == 20
