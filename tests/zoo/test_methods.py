import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import capkit
from capkit.decoder import ImageDecoder
from capkit.method import Setup
from capkit.runs.config import configure
from capkit.zoo.ablations import cap_wae
from capkit.zoo.classifiers import detach
from capkit.zoo.encoders import Encoder, Neck

COUNTS = {"dr": [1] * 5, "dme": [1] * 3}
GRADES = {"dr": torch.tensor([0, 1, 4, 4]), "dme": torch.tensor([0, 2, 1, 0])}


def setup(*tasks, epochs=10):
    return Setup(
        {task: len(COUNTS[task]) for task in tasks}, (12,), epochs, COUNTS, lambda: Neck(12)
    )


@pytest.mark.parametrize(("task", "other"), [("dr", "dme"), ("dme", "dr")])
def test_detach_reads_the_other_stream_without_training_it(task, other):
    method, x = detach(setup("dr", "dme"), loss="daw").eval(), torch.randn(4, 12)
    outputs = method(x)
    method.losses(outputs, GRADES, x)[f"daw_{task}"].backward()
    assert all(p.grad is None for p in method.encoders[other].parameters())
    assert all(p.grad.abs().sum() > 0 for p in method.encoders[task].parameters())
    assert all(half.abs().sum() > 0 for half in method.classifiers[task].weight.grad.chunk(2, 1))
    torch.nn.init.zeros_(method.encoders[other][1].weight)
    assert not torch.allclose(method(x)[task], outputs[task])


def test_equation_13_by_hand():
    terms = dict(
        zip(["recon", "mmd", "maoc", "ce", "ag", "orm"], torch.arange(1.0, 7), strict=True)
    )
    s, unsupervised = np.array([0.5, -1, 2]), 1 + 0.1 * 2 + 0.05 * 3
    for method in (cap_wae(setup("dr")), cap_wae(setup("dr"), kernel="rbf")):
        method.criterion.log_variances.data = torch.tensor(s).float()
        expected = unsupervised + np.exp(-s) @ [4, 5, 6] + s.sum()
        assert method.total(terms).item() == pytest.approx(expected)
    fixed = cap_wae(setup("dr"), adaptive=False)
    assert fixed.total(terms) == pytest.approx(unsupervised + 4 + 5 + 3)


@pytest.mark.parametrize(
    "settings",
    [{}, {"soft_labels": "kl"}, {"soft_labels": "fixed"}, {"divergence": "coordinate-mmd"},
     {"divergence": "kl"}, {"prior_fit": "mle", "prior_shape": None}, {"kernel": "rbf"}],
)  # fmt: skip
def test_every_part_of_cap_wae_gets_a_gradient(settings):
    method, x = (
        configure("cap-wae", latent_dim=8, **settings).build(setup("dr")),
        torch.randn(4, 12),
    )
    assert isinstance(method, capkit.CapWae)
    method.start_epoch(1, lambda: method(torch.randn(40, 12)))
    terms = method.losses(method(x), GRADES, x)
    method.total(terms).backward()
    assert len(terms) == 6
    assert all(p.grad.isfinite().all() and p.grad.abs().sum() > 0 for p in method.parameters())


@pytest.mark.parametrize("kernel", ["imq", "rbf"])
def test_the_prior_is_fitted_once_after_the_warm_up(kernel):
    method = configure("cap-wae", latent_dim=8, kernel=kernel).build(setup("dr", epochs=100))
    z, fitted = torch.rand(50, 8), []
    for epoch in range(100):
        method.start_epoch(epoch, lambda: fitted.append(epoch) or {"latent": z})  # noqa: B023
        assert method.warming_up == (epoch < 10)
    assert fitted == [10]
    torch.testing.assert_close(method.state_dict()["criterion.prior.left"], capkit.AGGD.fit(z).left)


@pytest.mark.parametrize("size", [32, 75, 224])
def test_the_decoder_gives_any_size(size):
    assert ImageDecoder((3, size, size), 4, 16)(torch.randn(2, 4)).shape == (2, 3, size, size)


def test_the_paper_presets_are_the_papers():
    config = configure("cap-wae", "paper")
    cap, own = config.settings, config.method_settings
    assert (cap.encoder, cap.weights, cap.size, cap.epochs, cap.batch_size) == (
        "vgg16.tv_in1k",
        "pretrained",
        224,
        100,
        32,
    )
    assert (cap.lr, cap.weight_decay, cap.clip, cap.schedule, own["latent_dim"]) == (
        1e-4,
        1e-5,
        1,
        "plateau",
        512,
    )
    assert (cap.augment, cap.keep) == ("none", "best")
    config = configure("detach-daw", "paper")
    dual = config.settings
    assert (dual.encoder, dual.epochs, dual.batch_size, dual.lr, dual.fixed_stages) == (
        "resnet50.tv_in1k",
        500,
        16,
        1e-4,
        0,
    )
    method, gammas = config.build(setup("dr", "dme", epochs=500)), []
    for epoch in (0, 200, 400, 499):
        method.start_epoch(epoch, dict)
        gammas.append(method.gamma)
    assert gammas == pytest.approx([1, 0.575, 0.15, 0.15])


@pytest.mark.parametrize("preset", ["smoke", "laptop", "paper"])
def test_a_curriculum_keeps_its_last_epoch(preset):
    for recipe in ("daw", "detach-daw", "detach-daw-cap"):
        assert configure(recipe, preset).settings.keep == "last"
    assert configure("joint", preset, loss="daw").settings.keep == "last"
    assert configure("daw", preset, keep="best").settings.keep == "best"


@pytest.mark.parametrize(("recipe", "width"), [("cap-wae", 512), ("detach-daw", 4096)])
def test_the_paper_networks_take_real_steps(recipe, width, quick):
    run = quick(recipe, capkit.load(n=20), preset="paper", weights="random", epochs=1)
    reader = run.method.to_latent[0] if recipe == "cap-wae" else run.method.classifiers["dr"]
    assert reader.in_features == width and np.isfinite(run.history["loss"]).all()


def test_fixed_stages_keep_their_weights_and_statistics():
    encoder = Encoder("resnet18", 32, "random", fixed_stages=3, pooling="stages")
    network = encoder.train().network
    assert encoder.width == 128 + 256 + 512
    assert {n.split(".")[0] for n, p in network.named_parameters() if p.requires_grad} == {
        "layer3",
        "layer4",
    }
    assert not network.layer2[1].bn2.training and network.layer3[0].bn1.training


def test_weights_come_from_a_local_file(tmp_path):
    weights = timm.create_model("resnet18").state_dict()
    save_file(weights, tmp_path / "mine.safetensors")
    encoder = Encoder("resnet18.a1_in1k", 32, str(tmp_path / "mine.safetensors"))
    assert torch.equal(encoder.network.conv1.weight, weights["conv1.weight"])
    with pytest.raises(OSError, match=r"absent\.safetensors"):
        Encoder("resnet18.a1_in1k", 32, str(tmp_path / "absent.safetensors"))
