"""What makes each baseline the method of that name."""

from itertools import pairwise

import pytest
import torch
from safetensors.torch import save_file

from capkit import objectives
from capkit.runs.config import configure
from capkit.runs.stems import untrained_method
from capkit.studies.catalogue import LADDER
from capkit.zoo import dinov2, lesion_probe
from capkit.zoo.encoders import Encoder

COUNTS = {"dr": [9, 1, 5, 3, 2], "dme": [10, 2, 8]}
GRADES = {"dr": torch.tensor([0, 1, 4, 2]), "dme": torch.tensor([0, 2, 1, 0])}
FEATURES = torch.randn(4, 128, generator=torch.Generator().manual_seed(0))


def built(recipe, preset="smoke", **chosen):
    config = configure(recipe, preset, **{"frozen": True} | chosen)
    counts = {task: COUNTS[task] for task in config.settings.tasks()}
    return untrained_method(config, counts).eval()


def terms(method):
    return method.losses(method(FEATURES), GRADES, FEATURES)


def test_each_rung_adds_what_table_3_says():
    own = [configure(name, "paper").method_settings for name in LADDER]
    changed = [{k for k in a if a[k] != b[k]} for a, b in pairwise(own)]
    assert changed == [
        {"prior"}, {"prior", "divergence"}, {"prior"}, {"soft_labels"}, {"ordinal"},
        {"lambda_maoc"}, {"adaptive"},
    ]  # fmt: skip


def test_ldam_gives_cosines_and_reweights_for_the_last_fifth():
    method, on = built("ldam-drw", epochs=100), []
    assert method(1e6 * FEATURES)["dr"].abs().max() <= 30
    for epoch in range(100):
        method.start_epoch(epoch, dict)
        on.append(method.reweight)
    assert on == [False] * 80 + [True] * 20


def test_regression_answers_with_the_nearest_grade():
    method = built("regression")
    outputs = method.read("dr", torch.tensor([[-9.0], [-0.6], [0.4], [50]]))
    assert outputs["severity_dr"].tolist() == pytest.approx([-7, 1.4, 2.4, 52])
    assert method.probabilities(outputs)["dr"].argmax(1).tolist() == [0, 1, 2, 4]


@pytest.mark.parametrize(("spreads", "trains"), [("detached", False), ("learned", True)])
def test_agdgns_spreads_train_only_if_attached(spreads, trains):
    method = built("agdgn", spreads=spreads)
    terms(method)["loss_dr"].backward()
    assert method.heads["dr"].weight.grad[-2:].any() == trains


def test_oldl_is_its_distance_alone():
    method, labels = built("oldl-as-cad"), objectives.soft_labels(GRADES["dr"], 0.5, 0.9, 5)
    assert terms(method)["loss_dr"] == objectives.cad(labels, method(FEATURES)["dr"].softmax(1))


def test_the_repaired_soft_label_charges_more_for_a_grade_too_low():
    method, y = built("cap-wae-repaired"), {"dr": torch.full((4,), 2)}
    outputs = method(FEATURES)
    low, high = (
        method.losses(outputs | {"dr": 5 * torch.eye(5)[[said] * 4]}, y, FEATURES)["ag"]
        for said in (1, 3)
    )
    assert low > high


def test_the_joined_method_keeps_its_streams_apart_and_has_daws_gradient():
    method = built("detach-daw-cap")
    found, weight = terms(method), method.classifiers["dr"].weight
    daw = objectives.daw_loss(method(FEATURES)["dr"], GRADES["dr"], method.gamma)
    slopes = [
        torch.autograd.grad(loss, weight, retain_graph=True) for loss in (found["daw_dr"], daw)
    ]
    torch.testing.assert_close(*slopes)
    sum(term for name, term in found.items() if name.endswith("_dr")).backward()
    assert len(found) == 6 and all(p.grad is None for p in method.encoders["dme"].parameters())


@pytest.mark.parametrize("recipe", ["gcg", "canet", "vit"])
@pytest.mark.parametrize("preset", ["laptop", "paper"])
def test_the_real_networks_give_logits(recipe, preset):
    with torch.device("meta"):
        method = built(recipe, preset, frozen=False)
        assert method(torch.zeros(2, 3, 224, 224))["dr"].shape == (2, 5)


def test_dinov2_is_fetched_at_the_revision_that_the_lesion_probe_learned_from(monkeypatch):
    def download(name, file, revision=None):
        raise LookupError(revision)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(LookupError, match=r"^[0-9a-f]{40}$"):
        dinov2.load_published(torch.nn.Identity(), lesion_probe.ENCODER, "pretrained")


def test_dinov2_is_what_transformers_computes(tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    theirs = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518))
    for parameter in theirs.parameters():  # so that no two tensors could be swapped unseen
        parameter.data += 0.02 * torch.randn_like(parameter)
    theirs.eval().save_pretrained(tmp_path)
    ours = Encoder("facebook/dinov2-small", 56, str(tmp_path / "model.safetensors"), 10).eval()
    images = torch.randn(2, 3, 56, 56)
    torch.testing.assert_close(ours(images), theirs(images).pooler_output, atol=1e-4, rtol=0)
    trained = {name for name, p in ours.network.named_parameters() if p.requires_grad}
    assert all(name.startswith(("blocks.10", "blocks.11", "norm")) for name in trained)
    save_file({"other": images}, tmp_path / "other.safetensors")
    with pytest.raises(OSError, match=r"Could not load .*other\.safetensors"):
        Encoder("facebook/dinov2-small", 56, str(tmp_path / "other.safetensors"))
