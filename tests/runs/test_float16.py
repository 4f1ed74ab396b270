"""float16 with a real GradScaler: on the CPU, and on a GPU where there is one."""

import numpy as np
import pytest
import torch

from capkit.runs import hardware
from capkit.zoo.recipes import RECIPES

pytestmark = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
)


@pytest.fixture(autouse=True)
def float16_anywhere(monkeypatch):
    monkeypatch.setattr(hardware, "choose_precision", lambda *_: "fp16")


def overflowing(recipe, at):
    """The recipe's method, whose first convolution overflows in these training passes."""
    passes = iter(range(1000))

    def swollen(layer, _, maps):
        return maps * 1e4 * 1e4 if layer.training and next(passes) in at else maps

    class Overflowing(RECIPES[recipe].method):
        def start_epoch(self, epoch, training_outputs):
            super().start_epoch(epoch, training_outputs)
            if epoch == 0:
                self.encoder.network.stages[0].register_forward_hook(swollen)

    return Overflowing


@pytest.mark.parametrize("recipe", ["ce", "cap-wae"])
def test_one_overflowing_step_is_left_out_and_the_run_goes_on(quick, recipe, device):
    small = {"latent_dim": 8, "decoder_width": 8} if recipe == "cap-wae" else {}
    run = quick(overflowing(recipe, {4}), device=device, **small)
    assert run.finished and run.history["overflows"].sum() == 1
    assert np.isfinite(run.history["loss"]).all()
    assert all(value.isfinite().all() for value in run.method.state_dict().values())


def test_a_run_that_has_truly_diverged_still_stops(quick, device):
    with pytest.raises(FloatingPointError, match="not finite in epoch"):
        quick(overflowing("ce", range(4, 1000)), device=device)
    with pytest.raises(FloatingPointError, match="not finite in epoch"):
        quick("ce", lr=1e12, device=device)


def test_no_step_is_lost_while_the_scaler_finds_its_scale(quick, device, monkeypatch):
    class Loud(RECIPES["ce"].method):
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
