"""The recipe `lesions`, its explorer, and the frozen encoder in bfloat16."""

import numpy as np
import pytest
import torch

import capkit
from capkit.explorers.clinic import signs
from capkit.zoo import lesion_probe as lesions

UNTRAINED_DINO = dict(preset="laptop", weights="random", size=42, epochs=2)


def test_findings_count_lesions_and_ignore_which_eye_it_is():
    logits = torch.full((1, 4, 12, 12), -30.0)
    logits[0, 1, [0, 1, 5, 11], [0, 1, 5, 11]] = 30  # three in one quadrant; one in the middle
    haemorrhages = lesions.findings(logits).view(4, 12)[1]
    assert haemorrhages[:5].tolist() == [30, 30, 30, -30, -30]
    assert haemorrhages[5:].expm1().round().tolist() == [4, 4, 3, 1, 0, 0, 1]
    assert torch.allclose(lesions.findings(logits.flip(3)), lesions.findings(logits))


def test_the_probe_is_small_and_keeps_to_its_encoder(quick, eyes):
    assert lesions.WEIGHTS.stat().st_size < 1e6
    for settings in ({"size": 224}, {"encoder": "resnet18"}, {"frozen": False}):
        with pytest.raises(ValueError, match="The lesion probe reads"):
            capkit.train("lesions", eyes, **settings)
    with pytest.raises(ValueError, match="Only the recipe 'lesions'"):
        quick().lesions(eyes.table["path"][:1])


@pytest.mark.parametrize("recipe", ["lesions", "ce"])
def test_the_mistakes_explorer_pages_through_a_cell(quick, recipe):
    run = quick(recipe)
    truth, probabilities = run.graded("test")
    counts = capkit.evaluation.confusion(truth, probabilities.argmax(1), 5)
    explorer, seen = capkit.explorers.mistakes(run), set()
    for cell in (int(counts.argmin()), int(counts.argmax())):  # an empty one, then the fullest
        explorer.controls["truth"].value, explorer.controls["predicted"].value = divmod(cell, 5)
    assert explorer.controls["number"].max == counts.max() > 1
    for number in range(1, counts.max() + 1):
        explorer.controls["number"].value = number
        seen.add(bytes(explorer.image.value))
    assert len(seen) == counts.max()


def test_a_mistakes_map_is_of_the_worse_grade_and_leaves_the_shared_border_dark(quick):
    run = quick("ce", size=96)
    tested = run.predictions[run.predictions["split"] == "test"].reset_index()
    row = (tested["true_dr"] - tested["dr"]).idxmax()
    path, truth, answer = tested.loc[row, ["path", "true_dr", "dr"]]
    assert truth > answer
    heat, healthy = signs(run, "test", row, "dr"), tested.nsmallest(4, "true_dr")["path"]
    assert np.allclose(heat, run.activation_maps([path], grade=truth, against=healthy)[1][0])
    plain = run.activation_maps([path], grade=truth)[1][0]
    assert abs(heat[0, 0]) < 0.1 * abs(plain[0, 0])


def test_a_run_keeps_its_encoders_precision_on_another_machine(quick, tmp_path, monkeypatch):
    def on_a_processor(with_bfloat16):
        gains = "capkit.runs.hardware._processor_gains_by_bfloat16"
        monkeypatch.setattr(gains, lambda: with_bfloat16)

    def moved(name):
        table = capkit.open_run(tmp_path / name).predict(stored[name]["path"])
        return np.abs(table.filter(like="_p") - stored[name].filter(like="_p")).max(axis=None)

    stored = {}
    for name in ("fp32", "bf16"):
        on_a_processor(name == "bf16")
        run = quick("recommended", out=tmp_path / name, **UNTRAINED_DINO)
        stored[name] = run.predictions[:4]
    assert moved("fp32") < 1e-5 and moved("bf16") < 1e-5
    on_a_processor(False)
    assert 1e-5 < moved("bf16") < 0.1
