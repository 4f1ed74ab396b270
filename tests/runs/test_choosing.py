"""The choice of a device. All hardware here is mocked: these test decisions, and no GPU."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import capkit
from capkit.runs import devices, inputs
from capkit.runs.config import configure
from capkit.runs.stems import untrained_method
from capkit.zoo import encoders

CUDA_13 = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120"
CUDA_12 = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"


@pytest.fixture
def machine(monkeypatch):
    def mock(*, card=None, kernels=CUDA_13, mps=False, release="2.14.1", cuda="13.0", listed=b""):
        monkeypatch.delenv("CAPKIT_DEVICE", raising=False)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch, "__version__", type(torch.__version__)(release))
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: card is not None)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: card)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda *_: "Card")
        monkeypatch.setattr(torch.cuda, "get_arch_list", kernels.split)
        monkeypatch.setattr(shutil, "which", lambda name: name if listed else None)
        if listed:
            monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=listed))
        forget()

    def forget():
        devices._warn_once.cache_clear()
        devices._has_nvidia_card.cache_clear()

    yield mock
    forget()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("mocked", "expected"),
    [
        ({}, "cpu"),
        ({"listed": b"No devices were found"}, "cpu"),
        ({"mps": True}, "mps"),
        ({"card": (8, 9)}, "cuda"),
        ({"card": (13, 0)}, "cuda"),  # through PTX
        ({"card": (6, 1), "kernels": CUDA_12}, "cuda"),
        ({"card": (9, 0), "kernels": "sm_90a"}, "cuda"),
        ({"card": (9, 4), "kernels": "gfx90a gfx942", "cuda": None}, "cuda"),
    ],
)
def test_mocked_hardware_that_works_is_taken_in_silence(machine, mocked, expected):
    machine(**mocked)
    assert capkit.choose_device() == torch.device(expected)


@pytest.mark.parametrize(
    ("mocked", "said"),
    [
        ({"card": (6, 0)}, "no kernels for the Card, of compute capability 6.0.*cu126"),
        ({"card": (7, 0)}, "no kernels.*cu126"),
        ({"card": (12, 0), "kernels": CUDA_12}, "no kernels.*a newer torch"),
        ({"listed": b"GPU 0: Card", "cuda": None}, "built without CUDA.*install a CUDA build"),
        ({"listed": b"GPU 0: Card"}, "too old for CUDA 13.0.*update the driver"),
    ],
)
def test_a_mocked_card_that_torch_cannot_drive_is_named_with_its_remedy(machine, mocked, said):
    machine(**mocked)
    with pytest.warns(UserWarning, match=f"Using the CPU.*{said}") as heard:
        assert capkit.choose_device().type == capkit.choose_device().type == "cpu"
    assert len(heard) == 1
    with pytest.raises(ValueError, match=said):
        capkit.choose_device("cuda")


@pytest.mark.parametrize("release", ["2.6.0", "2.9.1", "2.13.0+cpu"])
def test_mocked_mps_under_an_old_torch_is_not_used(machine, release):
    machine(mps=True, release=release)
    with pytest.warns(UserWarning, match="Using the CPU.*Apple's GPU.*--upgrade torch"):
        assert capkit.choose_device().type == "cpu"
    with pytest.raises(ValueError, match="--upgrade torch"):
        capkit.choose_device("mps")


def test_the_variable_rules_training_and_prediction_beside_mocked_mps(
    machine, quick, monkeypatch, capsys
):
    machine(mps=True)  # any tensor that went there would be an error
    monkeypatch.setenv("CAPKIT_DEVICE", "CPU")
    run = quick(device="auto", epochs=1, progress=True)
    assert "Training ce on cpu" in "".join(capsys.readouterr())
    assert len(run.predict(run.table["path"][:2])) == 2
    assert capkit.choose_device("mps").type == "mps"  # an argument outranks it
    for value, said in (("gpu", "Unknown CAPKIT_DEVICE 'gpu'"), ("cuda", "CAPKIT_DEVICE='cuda'")):
        monkeypatch.setenv("CAPKIT_DEVICE", value)
        with pytest.raises(ValueError, match=said):
            run.predict(run.table["path"][:2])


@pytest.mark.parametrize("frozen", [False, True])
def test_a_run_kept_to_the_cpu_predicts_there_beside_mocked_mps(machine, quick, frozen):
    trained = quick(device="cpu", epochs=1, frozen=frozen)
    machine(mps=True)
    run, paths = capkit.open_run(trained.folder), trained.table["path"][:2]
    assert len(run.predict(paths)) == len(run.outputs(paths, cached=True)["dr"]) == 2


class MpsFaults(TorchDispatchMode):
    """Notes each operation that some torch since 2.6 lacks on MPS, or gets wrong there."""

    def __init__(self):
        super().__init__()
        self.seen, self.faults = set(), set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result, name = func(*args, **kwargs or {}), func.__name__
        if args and getattr(args[0], "is_meta", False):
            self.seen.add(name)
            by_layout = any(word in name for word in ("batch_norm", "grid_sampler", "avg_pool"))
            if "standard_gamma" in name or (by_layout and not args[0].is_contiguous()):
                self.faults.add(name)
        if getattr(result, "is_meta", False) and (
            result.dtype == torch.float64 or (kwargs or {}).get("non_blocking")
        ):
            self.faults.add(name)
        return result


@pytest.mark.parametrize("recipe", ["cap-wae", "cap-wae-repaired", "detach-daw", "recommended"])
def test_a_step_on_mocked_mps_avoids_its_known_faults(recipe, monkeypatch):
    """The meta device, whose tensors have strides and no values, plays MPS."""
    mps, on_mps = torch.device("meta"), encoders.layout(torch.device("mps"))
    for module in (encoders, inputs):
        monkeypatch.setattr(module, "layout", lambda _: on_mps)
    monkeypatch.setattr(torch.Tensor, "is_mps", torch.Tensor.is_meta)
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: torch.ones(tensor.shape))
    config = configure(recipe, "smoke", frozen=False, size=32)
    counts = {"dr": [1] * 5} | ({"dme": [1] * 3} if recipe == "detach-daw" else {})
    method = untrained_method(config, counts)
    method.start_epoch(method.setup.epochs - 1, lambda: {"latent": torch.randn(4, 32)})
    method = encoders.place(method, mps)
    pixels = torch.zeros(8, 32, 32, 3, dtype=torch.uint8, device=mps)
    grades = {task: torch.zeros(4, dtype=torch.long, device=mps) for task in counts}
    with MpsFaults() as watch:
        batch = inputs.normalise(inputs.rows_of(pixels, torch.arange(4)), "strong")
        method.total(method.losses(method(batch), grades, batch))
    assert any("batch_norm" in name for name in watch.seen) and not watch.faults
