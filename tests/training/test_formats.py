"""Run folders written by earlier releases. They are never regenerated."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import capkit

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize(
    "folder", sorted(FORMATS.glob("*/*/")), ids=lambda p: f"{p.parent.name}/{p.name}"
)
def test_it_opens_whole_and_predicts_the_same(folder, tmp_path):
    run = capkit.open_run(shutil.copytree(folder, tmp_path / "run"))
    expected = pd.read_csv(folder.with_suffix(".csv"))
    answers = run.predict([folder.parent / name for name in expected.pop("path")])
    pd.testing.assert_frame_equal(answers.drop(columns="path"), expected, atol=1e-3)
    assert run.finished and len(run.history) == 3 and len(run.table) == 60
    assert run.scores.loc["test", "dr"].to_dict() == pytest.approx(capkit.score(*run.graded()))
