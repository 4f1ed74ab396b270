"""`start_from`."""

import shutil
from dataclasses import replace

import numpy as np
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
    with pytest.raises(ValueError, match=r"learned from 1 of these test .*saved again"):
        quick(data=tested_on(tmp_path / "saved again.png"), start_from=first)
    second = quick(data=elsewhere, start_from=first)
    with pytest.raises(ValueError, match="learned from 1 of these test"):
        quick(data=tested_on(shutil.copy(taught, tmp_path / "copy.jpg")), start_from=second)


def test_a_folder_knows_what_it_started_from(quick, elsewhere, tmp_path):
    first, other = quick(out=tmp_path / "first"), quick(seed=1)
    quick(data=elsewhere, start_from=first, out=tmp_path / "new")
    moved = shutil.move(first.folder, tmp_path / "moved")
    assert quick(data=elsewhere, start_from=moved, out=tmp_path / "new").finished
    for start in (other, None):
        with pytest.raises(FileExistsError, match="different run"):
            quick(data=elsewhere, start_from=start, lr=3e-4, out=tmp_path / "new")
