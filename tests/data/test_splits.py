import shutil
from dataclasses import replace

import pandas as pd
import pytest

import capkit
from capkit.data.merging import across, merged
from capkit.data.scales import DME_GRADES, DR_GRADES, MESSIDOR_GRADES, REFERABLE_DME, SEVEN_GRADES
from capkit.data.splits import with_test


@pytest.fixture
def patients(clinic):
    """Thirty patients with two eyes each. The first and the last share a photograph."""
    text = "image,grade,patient\n" + "".join(f"{n},{n // 2 % 3},{n // 2}\n" for n in range(60))
    path = clinic(text, [f"{n}.png" for n in range(60)])
    shutil.copyfile(path.parent / "0.png", path.parent / "59.png")
    return path


@pytest.mark.parametrize("seed", range(4))
def test_no_patient_or_copy_straddles_a_made_split(patients, quick, seed):
    data = capkit.load(patients, seed=seed)
    splits = quick(data=data, seed=seed, epochs=1).table["split"]
    assert splits.nunique() == 3 and splits[0] == splits[59]
    assert splits.groupby(data.table["patient"]).nunique().max() == 1
    assert data.counts().loc["test"].between(4, 6).all()
    assert data.table.equals(capkit.load(patients, seed=seed).table)
    assert not data.table.equals(capkit.load(patients, seed=seed + 1).table)


def test_five_folds_test_each_photograph_once(patients):
    tested = pd.DataFrame(
        [capkit.load(patients, fold=k).table["split"] == "test" for k in range(5)]
    )
    assert (tested.sum() == 1).all() and tested.sum(axis=1).between(10, 14).all()
    assert tested[0].equals(tested[1]) and tested[0].equals(tested[58])


def test_folds_leave_a_given_test_split_out(eyes):
    fold = capkit.load(n=60, folds=3, fold=1).table
    assert set(fold["path"]) == set(eyes.table.query("split == 'train'")["path"])


@pytest.mark.parametrize(
    ("fine", "coarse", "expected"),
    [
        (SEVEN_GRADES, DR_GRADES, [0, 1, 2, 3, 3, 4, 4]),
        (DR_GRADES, MESSIDOR_GRADES, [0, 1, 2, 3, 3]),
    ],
)
def test_across_data_sets_the_finer_scale_is_merged(eyes, fine, coarse, expected):
    one = capkit.Dataset("one", eyes.table[: len(fine)].assign(dr=range(len(fine))), {"dr": fine})
    other = replace(eyes, table=eyes.table[10:20].assign(dr=0), grade_names={"dr": coarse})
    for data, side in ((across(one, other), "train"), (across(other, one), "test")):
        assert data.table["dr"][data.table["split"] == side].tolist() == expected
        assert data.grade_names == {"dr": coarse} and "merged" in repr(data)


def test_across_data_sets_shared_photographs_do_not_train(eyes):
    scales = {"dr": DR_GRADES, "dme": REFERABLE_DME}
    target = capkit.Dataset("other", eyes.table[40:].assign(dme=0), scales)
    data = capkit.load(n=60, test=target)
    assert data.counts().sum(axis=1).tolist() == [40, 20]
    assert data.table["dme"][:40].tolist() == (eyes.table["dme"][:40] == 2).tolist()


def test_scales_that_cannot_be_joined_are_refused(eyes, patients):
    with pytest.raises(ValueError, match="one scale"):
        capkit.load(patients, test=eyes)
    with pytest.raises(ValueError, match="neither can test"):
        across(replace(eyes, name="messidor"), replace(eyes, name="messidor-2"))
    joined = capkit.load(n=60, merge=[0, 1, 1, 2, 2], test=patients)
    assert joined.grade_names["dr"] == ("No DR", "Mild or Moderate", "Severe or Proliferative")


def test_a_dataset_refuses_a_grade_off_its_scale(eyes):
    with pytest.raises(ValueError, match="dr must be one of"):
        capkit.Dataset("mine", eyes.table, {"dr": ["well", "ill"]})


def test_a_dataset_with_dme_alone(eyes):
    data = capkit.Dataset("oedema", eyes.table[["path", "split", "dme"]], {"dme": list("abc")})
    assert data.counts().equals(data.counts("dme"))
    assert merged(data, [0, 0, 1]).grade_names == {"dme": ("a or b", "c")}
    for folds in (3, None):
        assert with_test(data, 0, folds).table.groupby("split")["dme"].nunique().tolist() == [3, 3]
    assert "DME" in str(capkit.audit(data))
    assert capkit.load(n=20, seed=1, test=replace(data, grade_names={"dme": DME_GRADES})).tasks == (
        "dme",
    )
    with pytest.raises(ValueError, match="share no task"):
        across(data, replace(eyes, grade_names={"dr": DR_GRADES}))
