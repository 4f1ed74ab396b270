"""Schedules, augmentation and the choice of hardware."""

import numpy as np
import pytest
import torch

from capkit.runs.hardware import choose_precision
from capkit.runs.inputs import as_pixels, augment, normalise
from capkit.runs.settings import Settings
from capkit.schedule import learning_rate


@pytest.mark.parametrize(("epochs", "patience"), [(100, 7), (30, 7), (200, 14)])
def test_plateau_is_torchs_with_a_patience_of_seven_epochs_or_more(epochs, patience):
    settings, kappas = Settings(schedule="plateau", epochs=epochs), []
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=settings.lr)
    oracle = torch.optim.lr_scheduler.ReduceLROnPlateau(optimiser, "max", 0.2, patience, 0, eps=0)
    for kappa in np.random.default_rng(0).uniform(size=epochs):
        oracle.step(kappa)
        kappas.append({"val_qwk": kappa, "warming_up": False})
        assert learning_rate(settings, 0, kappas) == pytest.approx(
            optimiser.param_groups[0]["lr"], abs=0
        )


def test_one_cycle_rises_to_the_rate_and_falls_to_nothing():
    rates = [learning_rate(Settings(lr=1), done, []) for done in (0, 0.15, 0.575, 1)]
    assert rates == pytest.approx([0.04, 1, 0.5, 0])


@pytest.mark.parametrize("strength", ["light", "strong"])
def test_each_image_is_changed_in_its_own_way_and_keeps_its_lesion(strength):
    images = torch.zeros(64, 3, 64, 64)
    images[:, :, 18:24, 18:24] = 0.8
    changed = augment(images, strength)
    lesions = changed[:, 0] > 0.3
    assert changed.min() >= 0 and changed.max() <= 1
    assert ((lesions.sum((1, 2)) - 36).abs() < 20).all()
    assert len({tuple((lesion.nonzero()[0] >= 32).tolist()) for lesion in lesions}) == 4


def test_normalising_is_channels_last_and_can_be_undone():
    pixels = torch.randint(256, (2, 8, 8, 3), dtype=torch.uint8)
    images = normalise(pixels)
    assert images.is_contiguous(memory_format=torch.channels_last)
    assert (as_pixels(images) == pixels.numpy()).all()


def test_half_precision_is_chosen_only_where_it_is_native(monkeypatch):
    for name, native, amx, expected in (
        ("AMD EPYC", True, False, "bf16"),
        ("AMD EPYC", False, False, "fp32"),
        ("Intel Xeon", True, True, "bf16"),
        ("Intel Xeon", True, False, "fp32"),
    ):
        described = {"cpu_name": name, "avx512_bf16": native, "amx_tile": amx}
        monkeypatch.setattr(torch.cpu, "get_capabilities", described.copy, raising=False)
        assert choose_precision(torch.device("cpu")) == expected


@pytest.mark.parametrize(
    ("card", "capability", "expected"),
    [
        ("NVIDIA H100 80GB HBM3", (9, 0), "bf16"),
        ("Tesla T4", (7, 5), "fp16"),
        ("Tesla V100-SXM2-16GB", (7, 0), "fp16"),
        ("NVIDIA GeForce RTX 2060", (7, 5), "fp16"),
        ("Quadro RTX 4000", (7, 5), "fp16"),
        ("NVIDIA GeForce GTX 1660 Ti", (7, 5), "fp32"),
        ("NVIDIA GeForce GTX 1650 with Max-Q Design", (7, 5), "fp32"),
        ("NVIDIA GeForce MX450", (7, 5), "fp32"),
        ("Quadro T1000", (7, 5), "fp32"),
        ("NVIDIA T400 4GB", (7, 5), "fp32"),
        ("Tesla P100-PCIE-16GB", (6, 0), "fp32"),
    ],
)
def test_a_mocked_card_gets_half_precision_only_with_tensor_cores(
    card, capability, expected, monkeypatch
):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: card)
    assert choose_precision(torch.device("cuda")) == expected
