"""What a GPU would expose. The meta device holds no values, so reading one is an error."""

import pytest
import torch
from torch._subclasses import FakeTensorMode

import capkit
from capkit.runs.config import configure
from capkit.runs.hardware import Hardware
from capkit.runs.inputs import normalise, rows_of
from capkit.runs.stems import untrained_method
from capkit.runs.trainer import RunTrainer
from capkit.zoo.baselines import Corn
from capkit.zoo.recipes import RECIPES

VARIANTS = [
    *((recipe, {}) for recipe in RECIPES),
    ("ce", {"loss": "soft"}),
    ("cap-wae", {"soft_labels": "fixed", "divergence": "coordinate-mmd", "adaptive": False}),
    ("cap-wae", {"soft_labels": "kl", "divergence": "kl"}),
]


def built(recipe, chosen, device):
    frozen = recipe == "lesions"  # the one that cannot train its encoder
    config = configure(recipe, "smoke", frozen=frozen, precision="fp32", **chosen)
    counts = {"dr": [1] * 5} | ({"dme": [1] * 3} if config.settings.task == "both" else {})
    pixels = torch.zeros(8, 96, 96, 3, dtype=torch.uint8, device=device)
    grades = {task: torch.zeros(4, dtype=torch.long, device=device) for task in counts}

    def inputs():
        if frozen:
            return torch.zeros(4, 128, device=device)
        return normalise(rows_of(pixels, torch.arange(4)), "strong")

    method = untrained_method(config, counts)
    sample = torch.randn(4, *method.setup.input_shape)
    method.start_epoch(method.setup.epochs - 1, lambda: method(sample))  # so that every term is on
    return method.to(device), config.settings, inputs, grades


@pytest.mark.parametrize(("recipe", "chosen"), VARIANTS)
def test_a_step_reads_no_value_and_makes_no_tensor_elsewhere(recipe, chosen):
    method, _, inputs, grades = built(recipe, chosen, "meta")
    outputs = method(batch := inputs())
    method.total(method.losses(outputs, grades, batch)).backward()
    method.monitors(outputs, grades)
    assert all(parameter.grad.is_meta for parameter in method.parameters())


@pytest.mark.parametrize(("recipe", "chosen"), VARIANTS)
def test_the_forward_pass_and_loss_mix_no_cpu_tensor_with_fake_cuda_ones(recipe, chosen):
    """Fake tensors have a device and no values, and refuse a mixture as real ones would."""
    if torch.version.cuda is None:
        pytest.skip("this torch was built without CUDA")
    method, _, inputs, grades = built(recipe, chosen, "cpu")
    batch = inputs()
    with FakeTensorMode(), torch.no_grad():

        def on_cuda(tensor):
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="cuda")

        for module in method.modules():
            for held in (module._parameters, module._buffers):
                held.update(
                    {name: on_cuda(value) for name, value in held.items() if value is not None}
                )
        batch, grades = on_cuda(batch), {task: on_cuda(truth) for task, truth in grades.items()}
        outputs = method(batch)
        assert method.total(method.losses(outputs, grades, batch)).is_cuda
        method.monitors(outputs, grades)
        with pytest.raises(RuntimeError, match="device"):
            batch + torch.ones(batch.shape)


@pytest.mark.cuda
@pytest.mark.parametrize(("recipe", "chosen"), VARIANTS)
def test_a_step_never_waits_for_the_gpu(recipe, chosen):
    method, settings, inputs, grades = built(recipe, chosen | {"device": "cuda"}, "cuda")
    trainer = RunTrainer(method, settings, Hardware(settings))
    trainer.step(inputs(), grades, 1e-3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        record = trainer.step(inputs(), grades, 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert record["loss"].isfinite()


def test_running_out_of_memory_names_the_settings_to_lower(quick):
    class Greedy(Corn):
        def forward(self, inputs):
            return {"dr": torch.empty(2**58)}

    with pytest.raises(MemoryError, match=r"batch_size \(now 16\) or size"):
        quick(Greedy)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_a_named_device_that_is_absent_is_an_error(eyes):
    with pytest.raises(ValueError, match="'cuda' is not available"):
        capkit.train("ce", eyes, device="cuda")
