"""`start_from`."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import capkit


@pytest.fixture(scope="module")
def elsewhere():
    return capkit.load("simulated", n=40, seed=5, camera="cool")


@pytest.mark.parametrize(
    ("recipe", "settings"), [("lesions", {}), ("ce", {"frozen": True}), ("cap-wae", {})]
)
def test_it_starts_as_the_first_grader_and_its_folder_stands_alone(
    quick, elsewhere, tmp_path, recipe, settings
):
    first = quick(recipe, out=tmp_path / "first", **settings)
    only_dr = replace(elsewhere, grade_names={"dr": elsewhere.grade_names["dr"]})
    still = quick(recipe, only_dr, start_from=first, lr=0, **settings)
    for name, value in still.method.named_parameters():
        assert torch.equal(value, first.method.get_parameter(name))
    paths = still.predictions["path"]
    if recipe != "cap-wae":  # whose batch statistics move even so
        before = first.predict(paths).filter(like="dr_p")
        np.testing.assert_allclose(still.predictions.filter(like="dr_p"), before, atol=1e-5)

    adapted = quick(recipe, only_dr, start_from=first.folder, out=tmp_path / "new", **settings)
    assert not adapted.predictions.equals(still.predictions)
    shutil.rmtree(first.folder)
    again = capkit.open_run(tmp_path / "new").predict(paths).filter(like="dr_p")
    np.testing.assert_allclose(again, adapted.predictions.filter(like="dr_p"), atol=1e-4)


def test_another_network_or_scale_is_refused(quick, elsewhere):
    first, names = quick(frozen=True), elsewhere.grade_names["dr"]
    for options, message in [
        ({"encoder": "tiny-vit"}, "it has encoder='tiny', and this run has encoder='tiny-vit'"),
        ({"size": 48}, "size=32"),
        ({"frozen": False}, "frozen=True"),
        ({"recipe": "corn"}, "recipe='ce'"),
        ({"task": "dme"}, "does not grade DME"),
        ({"data": replace(elsewhere, grade_names={"dr": [*names, "Worse"]})}, "another scale"),
        ({"data": replace(elsewhere, grade_names={"dr": names[::-1]})}, "another scale"),
    ]:
        with pytest.raises(ValueError, match=message):
            quick(**{"data": elsewhere, "frozen": True, "start_from": first} | options)


def test_a_test_photograph_that_an_earlier_run_learned_from_is_refused(
    quick, eyes, elsewhere, tmp_path
):
    def tested_on(path):
        table = elsewhere.table.copy()
        table.loc[table.index[-1], "path"] = str(path)
        return replace(elsewhere, table=table)

    first, taught = quick(), eyes.table["path"][0]
    Image.open(taught).save(tmp_path / "saved again.png")
    with pytest.raises(ValueError, match=r"learned from 1 of these 10 test .*saved again"):
        quick(data=tested_on(tmp_path / "saved again.png"), start_from=first)
    second = quick(data=elsewhere, start_from=first)
    for copy in (shutil.copy(taught, tmp_path / "copy.jpg"), tmp_path / "saved again.png"):
        with pytest.raises(ValueError, match="learned from 1 of these 10 test"):
            quick(data=tested_on(copy), start_from=second)


def test_a_folder_knows_what_it_started_from(quick, elsewhere, tmp_path):
    first, other = quick(out=tmp_path / "first"), quick(seed=1)
    quick(data=elsewhere, start_from=first, out=tmp_path / "new")
    moved = shutil.move(first.folder, tmp_path / "moved")
    assert quick(data=elsewhere, start_from=moved, out=tmp_path / "new").finished
    for start in (other, None):
        with pytest.raises(FileExistsError, match="different run"):
            quick(data=elsewhere, start_from=start, lr=3e-4, out=tmp_path / "new")


STUDY = {"preset": "smoke", "size": 32, "epochs": 1, "seeds": 1, "progress": False}


@pytest.fixture(scope="module")
def chain(quick):
    """Three runs, each started from the last, on eyes of their own."""
    runs = []
    for seed in (11, 12, 13):
        runs.append(quick(data=few(seed), epochs=1, start_from=runs[-1] if runs else None))
    return runs


def few(seed):
    return capkit.load("simulated", n=20, seed=seed)


def with_one(data, path, split):
    table = data.table.assign(split=["train"] * 12 + ["validation"] * 4 + ["test"] * 4)
    table.loc[table["split"].eq(split).idxmax(), "path"] = str(path)
    return replace(data, table=table)


@pytest.mark.parametrize("role", ["test", "validation", "external", "evaluate"])
def test_no_score_is_given_on_an_eye_that_any_run_before_trained_on(quick, chain, role, tmp_path):
    rng = np.random.default_rng(0)
    for depth, earlier in enumerate(chain):
        path = rng.choice(earlier.table.query("split == 'train'")["path"])
        if depth != 1:
            Image.open(path).save(path := tmp_path / f"{depth}.png")
        data = with_one(few(14), path, "validation" if role == "validation" else "test")
        with pytest.raises(ValueError, match="learned from 1 of these"):
            if role == "evaluate":
                chain[-1].evaluate(data)
            elif role == "external":
                capkit.study("ce", few(15), external={"x": data}, start_from=chain[-1], **STUDY)
            else:
                quick(data=data, start_from=chain[-1], epochs=1)


def test_what_only_validated_may_validate_again_as_the_advice_says(quick, eyes, tmp_path):
    def kept_in(folder):
        folder.mkdir()
        paths = [shutil.copy(path, folder) for path in few(11).table["path"]]
        return replace(eyes, table=few(11).table.assign(path=paths))

    first = quick(data=kept_in(tmp_path / "here"), epochs=1)
    shutil.rmtree(tmp_path / "here")
    moved = kept_in(tmp_path / "there")
    second = quick(data=moved, start_from=first, epochs=1)
    third = quick(data=moved, start_from=second, seed=1, epochs=1)
    validated = [set(run.table.query("split == 'validation'")["path"]) for run in (second, third)]
    assert validated[1] <= validated[0]
    table = pd.concat([second.table, few(12).table.query("split == 'train'")])
    assert quick(data=replace(eyes, table=table.fillna(0)), start_from=second, epochs=1).finished


@pytest.mark.parametrize("frozen", [False, True])
def test_the_same_call_goes_on_after_the_first_folder_is_deleted(quick, tmp_path, frozen):
    def stop(history):
        raise KeyboardInterrupt

    first = quick(data=few(11), out=tmp_path / "first", frozen=frozen, epochs=1).folder
    call = {"data": few(12), "start_from": first, "frozen": frozen, "epochs": 2}
    expected = quick(**call).predictions
    with pytest.raises(KeyboardInterrupt):
        quick(out=tmp_path / "new", on_epoch=stop, **call)
    shutil.rmtree(first)
    assert quick(out=tmp_path / "new", **call).predictions.equals(expected)
    with pytest.raises(ValueError, match="learned from 15 of these 20"):
        quick(out=tmp_path / "new", on_epoch=stop, **call).evaluate(few(11))


def test_a_study_refuses_a_known_external_set_after_the_first_folder_is_deleted(chain, tmp_path):
    first = shutil.copytree(chain[0].folder, tmp_path / "first")
    call = STUDY | {"start_from": first, "out": tmp_path / "study"}
    place = capkit.study("ce", few(12), **call).table["folder"][0]
    shutil.rmtree(first)
    (tmp_path / "study" / f"{place}.json").unlink()  # as if it was stopped before it was scored
    with pytest.warns(UserWarning, match="learned from 15 of these 20"):
        assert capkit.study("ce", few(12), external={"old": few(11)}, **call).table.empty
