"""float16 with a real GradScaler: on the CPU, and on a GPU where there is one."""

import numpy as np
import pytest
import torch

from capkit.runs import hardware
from capkit.zoo.baselines import Corn
from capkit.zoo.encoders import TINY, Tiny

pytestmark = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
)


@pytest.fixture(autouse=True)
def float16_anywhere(monkeypatch):
    monkeypatch.setattr(hardware, "choose_precision", lambda *_: "fp16")


def overflow(monkeypatch, at):
    """Make the encoder's first convolution overflow in these training passes."""
    passes = iter(range(1000))

    def swollen(layer, _, maps):
        return maps * 1e4 * 1e4 if layer.training and next(passes) in at else maps

    def built(*given):
        network = Tiny(*given)
        network.stages[0].register_forward_hook(swollen)
        return network

    monkeypatch.setitem(TINY, "tiny", built)


@pytest.mark.parametrize("recipe", ["ce", "cap-wae"])
def test_one_overflowing_step_is_left_out_and_the_run_goes_on(quick, recipe, device, monkeypatch):
    overflow(monkeypatch, {4})
    run = quick(recipe, device=device)
    assert run.finished and run.history["overflowed"].sum() == pytest.approx(1 / 3)
    assert np.isfinite(run.history["loss"]).all()
    assert all(value.isfinite().all() for value in run.method.state_dict().values())


def test_a_run_that_has_truly_diverged_still_stops(quick, device, monkeypatch):
    with pytest.raises(FloatingPointError, match="not finite in epoch"):
        quick("ce", lr=1e12, device=device)
    overflow(monkeypatch, range(4, 1000))
    with pytest.raises(FloatingPointError, match="3 batches is not finite in epoch"):
        quick("ce", device=device)


def test_no_step_is_lost_while_the_scaler_finds_its_scale(quick, device, monkeypatch):
    class Loud(Corn):
        def total(self, terms):
            return 1000 * super().total(terms)  # the first scales overflow its gradient

    updates, update = [], torch.optim.AdamW.step

    def counted(optimiser):
        update(optimiser)
        updates.append(float(next(iter(optimiser.state.values()))["step"]))

    monkeypatch.setattr(torch.optim.AdamW, "step", counted)
    run = quick(Loud, device=device, epochs=1)
    batches = run.method.state_dict()["encoder.network.standardise.num_batches_tracked"]
    assert len(updates) > updates[-1] == batches == 3
