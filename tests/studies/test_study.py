import json
import multiprocessing
import shutil
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from torch import nn
from typer.testing import CliRunner

import capkit
from capkit.cli import app
from capkit.data.scales import SEVEN_GRADES
from capkit.runs.train import train_run
from capkit.studies import runner

SMALL = {"preset": "smoke", "size": 32, "epochs": 2, "device": "cpu", "progress": False}


class Mine(capkit.Method):
    broken = False

    def __init__(self, setup, *, smoothing: float = 0.1):
        super().__init__(setup)
        self.encoder, self.loss = setup.encoder(), nn.CrossEntropyLoss(label_smoothing=smoothing)
        self.head = nn.Linear(self.encoder.width, setup.tasks["dr"])

    def forward(self, inputs):
        if self.broken:
            raise RuntimeError("=a slip")
        return {"dr": self.head(self.encoder(inputs))}

    def losses(self, outputs, grades, inputs):
        return {"ce": self.loss(outputs["dr"], grades["dr"])}


@pytest.fixture
def study(eyes, tmp_path):
    def run(recipes="ce", data=eyes, **options):
        return capkit.study(recipes, data, **SMALL | {"out": tmp_path / "s", "seeds": 1} | options)

    return run


@pytest.fixture
def trained(monkeypatch):
    """The recipes that a study trains from now on."""
    calls = []

    def train(config, *arguments, **options):
        calls.append(config.recipe)
        return train_run(config, *arguments, **options)

    monkeypatch.setattr(runner, "train_run", train)
    return calls


def test_the_table_holds_each_runs_own_scores(study, quick):
    found = study(
        {"plain": "ce", "both/tasks": "joint", "mine": (Mine, {"smoothing": 0.3})}, seeds=2
    )
    table = found.table.set_index(["recipe", "seed", "split", "task"])
    assert len(table) == 2 * 2 * (1 + 2 + 1) and found.failures.empty
    alone, row = quick(Mine, smoothing=0.3, seed=1, epochs=2), table.loc["mine", 1, "test", "dr"]
    assert row[alone.scores.columns].tolist() == alone.scores.loc["test", "dr"].tolist()
    assert row["temperature"] == alone.temperature() and np.isnan(row["grade_order"])
    assert row[["encoder", "size", "preset", "images"]].tolist() == ["tiny", 32, "smoke", 15]
    opened = capkit.open_run(found.folder / row["folder"], method=Mine)
    assert opened.predictions.equals(alone.predictions) and len(opened.predict(alone.table.path[0]))
    assert pd.read_csv(found.folder / "scores.csv")["qwk"].tolist() == pytest.approx(table["qwk"])
    assert capkit.open_study(found.folder).table.equals(found.table)


def test_a_row_runs_again_from_its_settings(study):
    found = study([("cap-wae", {"lr": np.float64(0.01)})], [("simulated", {"n": 60})], seeds=[7])
    row = pd.read_csv(found.folder / "scores.csv").iloc[-1]
    assert row["recipe"] == "cap-wae lr=0.01"
    assert capkit.rerun(row).scores.loc[("test", "dr"), "auc_ovr"] == pytest.approx(
        row["auc_ovr"], 1e-12
    )


def test_a_float32_row_runs_again_in_float32_where_half_is_native(study, monkeypatch):
    native = "capkit.runs.hardware._processor_gains_by_bfloat16"
    monkeypatch.setattr(native, lambda: False)
    row = study(["ce"], [("simulated", {"n": 60})], seeds=1, device="cpu").table.iloc[-1]
    monkeypatch.setattr(native, lambda: True)
    assert capkit.rerun(row).config["hardware"]["precision"] == "fp32"


def test_finished_runs_are_skipped_also_without_their_weights(study, trained):
    first = study(keep_weights=False)
    assert not list(first.folder.rglob("*.safetensors"))
    assert len(study(["ce", "daw"], seeds=2).table) == 8 and trained == ["ce", "daw", "ce", "daw"]


def test_a_failed_run_is_named_and_tried_again(study, trained, monkeypatch):
    monkeypatch.setattr(Mine, "broken", True)
    with pytest.warns(
        UserWarning, match="=mine on simulated, seed 0 failed: RuntimeError: =a slip"
    ):
        found = study({"=mine": Mine, "ce": "ce"})
    assert found.failures["recipe"].tolist() == ["=mine"] and set(found.table["recipe"]) == {"ce"}
    assert "'=mine" in (found.folder / "failures.csv").read_text()
    monkeypatch.setattr(Mine, "broken", False)
    assert study({"=mine": Mine, "ce": "ce"}).failures.empty and trained == ["Mine", "ce", "Mine"]


@pytest.mark.parametrize(
    ("recipes", "options", "message"),
    [
        (["ce", "cap-wea"], {}, "Unknown recipe 'cap-wea'. Did you mean 'cap-wae'"),
        ("cap-wae-table3", {}, "Did you mean 'cap-wae-table-3'"),
        (["ce", ("daw", {"gama_end": 0})], {}, "Unknown setting 'gama_end'"),
        (["ce", "gcg"], {"frozen": True}, "gcg attends to feature maps"),
        (["ce", "cap-wae"], {"task": "both"}, "cap-wae: CAP-WAE grades one task"),
        (["ce", "ce"], {}, "Two recipes are called 'ce'"),
        ([], {}, "at least one recipe"),
        ("ce", {"data": [("simulated", {"n": 60}), "idird"]}, "Unknown data set 'idird'"),
        ("ce", {"seeds": 0}, "seeds must be"),
        ("ce", {"seeds": 10**9}, "seeds must be"),
        ("ce", {"seeds": [1, 1]}, "different numbers"),
        ("ce", {"seed": 1}, "Unknown setting 'seed'"),
        ("ce", {"data": {"simulated": {"n": 40}}}, "Give keywords in a pair"),
        ("ce", {"data": ("simulated", {"test": "idrid"}), "folds": 2}, "as external, not as test"),
        ("ce", {"weights": "absent.safetensors"}, "or a file"),
        ("regression", {"spread": 0}, "spread must be at least"),
        ("ce", {"folds": 1}, "folds must be"),
        ("ce", {"external": {"same": ("simulated", {"n": 60})}}, "external photographs"),
    ],
)
def test_a_slip_is_refused_before_anything_trains(study, tmp_path, recipes, options, message):
    with pytest.raises(ValueError, match=message):
        study(recipes, **options)
    assert not (tmp_path / "s").exists()


def test_other_runs_and_other_files_are_left_alone(study, eyes, trained, tmp_path):
    study()
    with pytest.raises(FileExistsError, match=r"lr is 0\.005 there and 0\.1 here"):
        study(["daw", "ce"], lr=0.1)
    with pytest.raises(FileExistsError, match="data is"):
        study(data=replace(eyes, table=eyes.table[1:]))
    with pytest.raises(FileExistsError, match="is not a study"):
        study(out=tmp_path)
    with pytest.raises(FileExistsError, match="lr is"):
        study(seeds=[1], lr=0.1)
    with pytest.raises(FileExistsError, match="with folds and without"):
        study("daw", folds=2)
    assert trained == ["ce"]
    shutil.rmtree(tmp_path / "s/simulated/ce/seed-0")
    assert json.loads(study(lr=0.1).table["settings"][0])["lr"] == 0.1


def test_a_recipe_is_left_out_where_its_task_is_absent(study, eyes):
    only_dr = replace(eyes, name="clinic", grade_names={"dr": eyes.grade_names["dr"]})
    with pytest.raises(ValueError, match="needs DME grades"):
        study(["ce", "joint"], only_dr)
    with pytest.warns(UserWarning, match="Left out on clinic, which lacks their grades: joint"):
        assert set(study("joint", [eyes, only_dr]).table["data"]) == {"simulated"}


def test_differences_are_paired(study):
    found = study({"a": "ce", "twin": "ce", "b": "regression"}, seeds=2)
    gaps = found.differences("a", ["accuracy", "rare_recall"]).set_index(["recipe", "score"])
    assert (gaps.loc["twin", ["value", "low", "high"]] == 0).all(axis=None)
    assert found.means("accuracy")["error"].min() > 0.05

    def right(name):
        runs = [capkit.open_run(path) for path in sorted(found.folder.glob(f"*/{name}/seed-?"))]
        return np.array([y == p.argmax(1) for y, p in (run.graded() for run in runs)], float)

    gains, row = right("b") - right("a"), gaps.loc["b", "accuracy"]
    variance = gains.mean(0).var() / 15 + gains.mean(1).var(ddof=1) / 2
    assert row["value"] == pytest.approx(gains.mean())
    assert row["error"] == pytest.approx(variance**0.5, rel=0.1)
    with pytest.raises(ValueError, match="Unknown recipe 'c'"):
        found.differences("c")


def test_folds_pool_the_training_split_and_leave_the_test_split_out(study, eyes):
    found = study(folds=3)
    parts = [capkit.open_run(path).predictions for path in found.folder.glob("*/*/*-fold-?")]
    pooled = pd.concat(parts).query("split == 'test'")
    assert sorted(pooled["path"]) == sorted(eyes.table.query("split == 'train'")["path"])
    expected = capkit.score(pooled["true_dr"], pooled.filter(like="dr_p"))["qwk"]
    assert found.means()[["value", "images"]].iloc[0].tolist() == pytest.approx([expected, 45])
    row = found.table.iloc[-1]
    assert capkit.rerun(row, eyes).scores.loc[("test", "dr"), "auc_ovr"] == row["auc_ovr"]
    shutil.rmtree(found.folder / row["folder"])
    assert found.means().empty


def test_other_photographs_of_the_same_grades_are_not_paired(study, eyes):
    healthy = eyes.table.assign(dr=0)
    rolled = healthy.assign(split=np.roll(healthy["split"], 1))
    found = study(data={"a": replace(eyes, table=healthy), "b": replace(eyes, table=rolled)})
    with pytest.raises(ValueError, match="not tested on the same photographs"):
        found.differences("a", along="data")


def test_an_external_set_may_share_a_name_and_is_never_applied_to_itself(study, eyes):
    assert "simulated" in set(study(external=capkit.load(n=20, seed=5)).table["split"])
    assert set(study(external=eyes, out=None).table["split"]) == {"validation", "test"}


@pytest.mark.parametrize("frozen", [False, True])
def test_an_external_set_is_graded_on_the_coarser_scale(study, eyes, frozen):
    other = capkit.load(n=20, seed=5)
    seven = replace(
        eyes, table=eyes.table.assign(dr=np.arange(60) % 7), grade_names={"dr": SEVEN_GRADES}
    )
    found = study(data=seven, external={"NA": other}, frozen=frozen)
    row = found.table.set_index("split").loc["NA"]
    fine = capkit.open_run(found.folder / row["folder"]).predict(other.table["path"])
    coarse = np.add.reduceat(fine.filter(like="dr_p").to_numpy(), [0, 1, 2, 3, 5], axis=1)
    expected = capkit.score(other.table["dr"], coarse)["qwk"]
    assert row["qwk"] == pytest.approx(expected) == found.means().set_index("split").value["NA"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_a_killed_study_repeats_and_loses_nothing(study, eyes, tmp_path, trained):
    context, out = multiprocessing.get_context("forkserver"), tmp_path / "killed"
    context.set_forkserver_preload(["capkit.runs.train", "torch._dynamo"])
    recipes, options = ["ce", "cap-wae"], SMALL | {"seeds": 3, "out": out}
    child = context.Process(target=capkit.study, args=(recipes, eyes), kwargs=options)
    child.start()
    while not any(out.glob("*/cap-wae/seed-1/checkpoint.safetensors")):
        assert child.is_alive()
        time.sleep(0.001)
    child.kill()
    child.join()
    finished = {path: path.read_bytes() for path in out.glob("*/*/seed-?.json")}
    assert len(capkit.open_study(out).table) == 2 * len(finished) == 6
    resumed = capkit.study(recipes, eyes, **options).table.drop(columns="seconds")
    assert len(trained) == 3 and all(path.read_bytes() == old for path, old in finished.items())
    assert resumed.equals(study(recipes, seeds=3).table.drop(columns="seconds"))


def test_a_run_that_another_process_has_is_left_for_last(study, tmp_path, monkeypatch):
    (tmp_path / "s/simulated/ce").mkdir(parents=True)
    (tmp_path / "s/study.json").write_text(json.dumps({"format": 1}))
    (lock := FileLock(tmp_path / "s/simulated/ce/.seed-0.lock")).acquire()
    calls = []

    def train(config, *arguments, **options):
        calls.append(config.recipe)
        lock.release()
        return train_run(config, *arguments, **options)

    monkeypatch.setattr(runner, "train_run", train)
    assert len(study(["ce", "daw"]).table) == 4 and calls == ["daw", "ce"]


def test_the_command(tmp_path):
    command = "study ce joint --preset smoke --data simulated --load n=60 --seeds 2 --set size=32"
    words = [*command.split(), "epochs=1", "--out", str(tmp_path)]
    refused = CliRunner().invoke(app, [*words, "--against", "jiont"])
    assert refused.exit_code == 1 and "'joint'" in refused.stderr and not any(tmp_path.iterdir())
    result = CliRunner().invoke(app, words)
    assert result.exit_code == 0 and "4 finished runs and 0 failed" in result.stdout
    assert "Paired differences from ce" in result.stdout
    assert set(pd.read_csv(tmp_path / "scores.csv")["epochs"]) == {1}


def test_a_grid_trains_each_combination_and_gives_each_setting_a_column(study, quick, trained):
    grid = {"gamma_end": np.array([0.5, 1]), "lr": [0.01, 0.02]}
    found = study({"ce": ("ce", {"lr": 0.01}), "corn": "corn", "daw": "daw"}, grid=grid)
    assert trained == ["ce", "corn", "corn", "daw", "daw", "daw", "daw"]
    tested = found.table.query("split == 'test'")
    points = [[-1, -1], [-1, 0.01], [-1, 0.02], [0.5, 0.01], [0.5, 0.02], [1, 0.01], [1, 0.02]]
    reopened = capkit.open_study(found.folder)
    for table in (tested, reopened.means()):
        assert table[["gamma_end", "lr"]].fillna(-1).to_numpy().tolist() == points
    assert reopened.differences("ce")["lr"].tolist() == [0.01, 0.02] * 3
    row = tested.set_index("recipe").loc["daw gamma_end=0.5 lr=0.02"]
    alone = quick("daw", gamma_end=0.5, lr=0.02, epochs=2)
    assert row["auc_ovr"] == alone.scores.loc["test", "dr"]["auc_ovr"]

    study(["ce", "daw"], grid={"gamma_end": [1.0, 0], "lr": [0.01]}, out=found.folder)
    assert trained[7:] == ["ce", "daw"], "only ce lr=0.01 and the new value were left to train"


def test_a_grid_varies_a_keyword_that_has_the_name_of_a_setting(study):
    class Clipped(Mine):
        def __init__(self, setup, *, clip: float = 0.1):
            super().__init__(setup, smoothing=clip)

    with pytest.warns(UserWarning, match="clip is a keyword of Clipped"):
        found = study(Clipped, grid={"clip": [0.1, 0.2]})
    assert set(found.table["recipe"]) == {"Clipped clip=0.1", "Clipped clip=0.2"}


def test_a_grids_column_replaces_none_of_the_tables_own(study):
    found = study(grid={"task": ["dr", "both"], "frozen": [True]})
    for table in (found.table.query("split == 'test'"), found.means()):
        assert table["task"].tolist() == ["dr", "dr", "dme"] and table["frozen"].all()
        assert table["grid_task"].tolist() == ["dr", "both", "both"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": ["lr"]}, "grid maps settings"),
        ({"grid": {"lr": 0.1}}, "list of values for lr"),
        ({"grid": {"loss": "daw"}}, "list of values for loss"),
        ({"grid": {"lr": []}}, "list of values for lr"),
        ({"grid": {"lr": [0.1, -1]}}, "lr must be at least 0"),
        ({"grid": {"gama_end": [0, 1]}}, "Did you mean.*gamma_end"),
        ({"grid": {"gamma_end": [0, 1]}}, "changes no recipe"),
        ({"grid": {"lr": [0.1]}, "lr": 0.2}, "both in the grid and"),
        ({"grid": {"lr": range(999), "clip": range(999)}}, "at most 100,000"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_trains(study, trained, options, message):
    with pytest.raises(ValueError, match=message):
        study(**options)
    assert not trained
