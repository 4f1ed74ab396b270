import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import capkit
from capkit.runs import inputs


class Linear(capkit.Method):
    def __init__(self, setup, *, poison: bool = False):
        super().__init__(setup)
        self.poison, self.encoder = poison, setup.encoder()
        self.head = nn.Linear(self.encoder.width, setup.tasks["dr"])

    def forward(self, inputs):
        return {"dr": self.head(self.encoder(inputs))}

    def losses(self, outputs, grades, inputs):
        terms = {"ce": nn.functional.cross_entropy(outputs["dr"], grades["dr"])}
        return terms | ({"poison": outputs["dr"].sum() * torch.inf} if self.poison else {})


def test_the_run_folder(quick, tmp_path):
    run = quick("cap-wae", out=tmp_path, task="dme", precision="fp32")
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        "config.json", "history.csv", "scores.json", "predictions.csv", "split.csv",
        "weights.safetensors", "familiar.safetensors", "seen.safetensors",
    }  # fmt: skip
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["format"] == 4 and config["settings"]["lambda_maoc"] == 0.05
    assert config["versions"]["torch"] and config["data"]["fingerprint"]
    terms = {"recon", "mmd", "maoc", "ce", "ag", "orm", "sigma_left", "sigma_right"}
    assert terms | {"weight_ce", "weight_ag", "weight_orm"} <= set(run.history)
    stored = json.loads((tmp_path / "scores.json").read_text())
    assert stored["test"]["dme"] == pytest.approx(capkit.score(*run.graded("test")))
    assert stored["validation"]["dme"]["qwk"] == pytest.approx(run.history["val_qwk"][1:].max())
    assert str(run) == "cap-wae on simulated: tiny, 32 px, preset smoke, seed 0"
    assert run.reconstruct(run.table["path"][:2]).shape == (2, 32, 32, 3)


def test_gamma_falls_over_four_fifths_of_the_run(quick):
    gamma = quick("detach-daw", frozen=True, epochs=10).history["gamma"]
    np.testing.assert_allclose(gamma, [*np.linspace(1, 0.15, 9), 0.15])


def test_a_seed_fixes_the_run_and_leaves_the_callers_generator_alone(quick):
    before = torch.get_rng_state()
    first, second, other = (quick("cap-wae", seed=seed).predictions for seed in (1, 1, 2))
    assert first.equals(second) and not first.equals(other)
    assert torch.equal(before, torch.get_rng_state())


def test_the_test_split_chooses_nothing(quick, eyes):
    table = eyes.table.copy()
    table.loc[table["split"] == "test", ["path", "dr"]] = [table["path"].iloc[-1], 4]
    for frozen in (False, True):
        usual, changed = (
            quick("cap-wae", d, frozen=frozen) for d in (eyes, replace(eyes, table=table))
        )
        assert usual.history.drop(columns="seconds").equals(changed.history.drop(columns="seconds"))


def test_copies_never_straddle_train_and_validation(quick, eyes):
    twice = replace(eyes, table=pd.concat([eyes.table] * 2))
    assert quick(data=twice, epochs=1).table.groupby("path")["split"].nunique().max() == 1


@pytest.mark.parametrize("batch_size", [2, 3, 37, 500])
def test_no_batch_is_a_single_image_and_none_is_dropped(quick, batch_size):
    run = quick("cap-wae", batch_size=batch_size, epochs=2)
    assert len(run.predictions) == (run.table["split"] != "train").sum()


def test_a_run_survives_an_undefined_qwk(quick, eyes):
    healthy = replace(eyes, table=eyes.table.assign(dr=0))
    run = quick(data=healthy, frozen=True, lr=0.05, schedule="plateau")
    assert run.history["val_qwk"].isna().all() and run.best_epoch == run.history["val_nll"].idxmin()
    assert "NaN" not in (run.folder / "scores.json").read_text() and "all one grade" in run.notes[0]


def test_streaming_from_the_cache_changes_nothing(quick, monkeypatch):
    resident = quick().predictions
    monkeypatch.setattr(inputs, "MOST_RESIDENT_BYTES", 0)
    assert quick().predictions.equals(resident)


def test_mixed_precision_then_full_precision_in_one_process(quick):
    half, full = (quick("cap-wae", precision=name, epochs=1) for name in ("bf16", "fp32"))
    assert half.config["hardware"]["precision"] == "bf16"
    assert half.history["loss"][0] != full.history["loss"][0]
    assert half.history["loss"][0] == pytest.approx(full.history["loss"][0], rel=0.1)


def test_a_readers_own_method_trains_and_reopens(quick, tmp_path):
    run = quick(Linear, out=tmp_path)
    path = run.table["path"][0]
    assert capkit.open_run(tmp_path, method=Linear).predict(path).equals(run.predict(path))
    with pytest.raises(ValueError, match="method=Linear"):
        capkit.open_run(tmp_path).predict(path)


def test_a_term_that_is_not_finite_stops_the_run_and_is_named(quick):
    with pytest.raises(FloatingPointError, match="'poison' is not finite in epoch 0"):
        quick(Linear, poison=True)


def test_detach_says_that_it_needs_dme(quick, eyes):
    data = capkit.Dataset("clinic", eyes.table.drop(columns="dme"), {"dr": eyes.grade_names["dr"]})
    with pytest.raises(ValueError, match="needs DME grades, and clinic has none"):
        quick("detach-daw", data)


def test_compare_quotes_the_intervals(quick):
    run = quick("joint")
    text = "{:z.2f} ({:z.2f} to {:z.2f})".format(*run.intervals.loc["test", "dme", "accuracy"])
    assert capkit.compare({"mine": run}).loc[("mine", "dme"), "accuracy"] == text


def test_inputs_are_what_the_network_was_fed(quick):
    for frozen in (False, True):
        run = quick(frozen=frozen)
        chances = run.method(run.inputs("test"))["dr"].softmax(1).detach()
        np.testing.assert_allclose(chances, run.graded("test")[1], atol=1e-5)


def test_an_estimate_scales_the_measured_speed(eyes):
    found = capkit.estimate("cap-wae", eyes, preset="smoke", size=32, epochs=100_000)
    assert found["minutes"] * 60 * found["images_per_second"] == pytest.approx(45 * 0.85e5, 0.01)


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("recipe", ["cap-wae", "detach-daw"])
def test_a_gpu_run_predicts_what_it_scored(quick, recipe, precision, monkeypatch):
    monkeypatch.setenv("CAPKIT_DEVICE", "cuda")
    run = quick(recipe, device="cuda", precision=precision)
    again = run.predict(run.predictions["path"])
    np.testing.assert_allclose(again["dr_p0"], run.predictions["dr_p0"], atol=1e-2)


@pytest.mark.real_data
def test_a_short_laptop_run_learns_idrid(real_data):
    run = capkit.train("cap-wae", "idrid", size=96, epochs=2, progress=False)
    assert run.scores.loc[("validation", "dr"), "qwk"] > 0.4


@pytest.mark.real_data
def test_both_methods_on_seven_grades(real_data):
    run = capkit.train("cap-wae", "zenodo-dr-7", preset="smoke", progress=False)
    assert run.graded()[1].shape[1] == 7
    # So small a network hardly generalises to other patients, so only its training is checked.
    assert run.history["ce"].iloc[-1] < run.history["ce"].iloc[0]
    with pytest.raises(ValueError, match="needs DME grades, and zenodo-dr-7 has none"):
        capkit.train("detach-daw", "zenodo-dr-7")
