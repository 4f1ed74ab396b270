"""A run killed without warning resumes to the same end."""

import multiprocessing
import random
import sys
import time

import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook

import capkit
from capkit.runs import checkpoints

SETTINGS = {"preset": "smoke", "size": 32, "epochs": 6, "device": "cpu", "progress": False}


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_ten_kills(eyes, tmp_path):
    # Children of a server that has done the imports start in milliseconds.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["capkit.runs.train", "torch._dynamo"])

    def start(out):
        options = SETTINGS | {"out": out}
        child = context.Process(target=capkit.train, args=("cap-wae", eyes), kwargs=options)
        child.start()
        while not (out / "config.json").exists():
            assert child.is_alive()
            time.sleep(0.001)
        return child

    unbroken = start(tmp_path / "unbroken")
    begun = time.monotonic()
    while not (tmp_path / "unbroken" / "scores.json").exists():
        assert unbroken.is_alive()
        time.sleep(0.001)
    length, expected = time.monotonic() - begun, capkit.open_run(tmp_path / "unbroken").predictions
    dice, killed, mid_write = random.Random(0), 0, 0
    for attempt in range(200):
        child = start(out := tmp_path / str(attempt))
        time.sleep(dice.uniform(0, 0.9 * length))
        while killed % 2 and child.is_alive() and not any(out.glob(".draft-*.safetensors")):
            pass  # every second kill waits for a checkpoint to be under way
        child.kill()
        child.join()
        if capkit.open_run(out).finished:
            continue
        killed, mid_write = killed + 1, mid_write + any(out.glob(".draft-*"))
        assert capkit.train("cap-wae", eyes, out=out, **SETTINGS).predictions.equals(expected)
        if killed == 10:
            break
    assert killed == 10 and mid_write >= 1


def test_a_stop_between_rare_checkpoints_loses_only_time(quick, tmp_path, monkeypatch):
    expected, steps = quick("cap-wae", epochs=5), iter(range(100))
    monkeypatch.setattr(checkpoints, "WORK_PER_SAVE", 1e9)

    def stop(*_):
        if next(steps) == 11:
            raise KeyboardInterrupt

    with register_optimizer_step_pre_hook(stop), pytest.raises(KeyboardInterrupt):
        quick("cap-wae", epochs=5, out=tmp_path)
    assert len(capkit.open_run(tmp_path).history) == 1
    assert quick("cap-wae", epochs=5, out=tmp_path).predictions.equals(expected.predictions)
