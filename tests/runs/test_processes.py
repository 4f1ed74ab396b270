"""Two processes on the CPU, talking over loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import capkit

STEP = Path(__file__).with_name("two_processes.py")
pytestmark = pytest.mark.skipif(
    sys.platform == "win32", reason="torch's launcher needs libuv, which its Windows builds lack"
)


def python(*line, processes=1, **env):
    if processes > 1:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        launch = f"--multi_gpu --num_processes {processes} --main_process_port {port}"
        launch += " --main_process_ip 127.0.0.1"
        line = ("-m", "accelerate.commands.launch", *launch.split(), *line)
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    done = subprocess.run(
        [sys.executable, *line],
        env=os.environ | loopback | env,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_processes_have_the_losses_and_gradients_of_one(tmp_path):
    python(STEP, tmp_path / "one")
    python(STEP, tmp_path / "two", processes=2)
    alone = load_file(tmp_path / "one-0.safetensors")
    state = ("criterion.prior.left", "criterion.maoc.prototypes")
    for name in ("mmd", *state, "slope of criterion.log_variances"):
        assert f"cap-wae 7 {name}" in alone
    for rank in (0, 1):
        torch.testing.assert_close(
            load_file(tmp_path / f"two-{rank}.safetensors"), alone, atol=1e-5, rtol=1e-3
        )


def test_two_processes_build_one_cache_and_resume_a_run_to_its_end(quick, tmp_path):
    def stop(history):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quick("cap-wae", out=tmp_path / "run", precision="fp32", on_epoch=stop)
    line = (
        "train cap-wae --preset smoke --load n=60 --set size=32 epochs=3 device=cpu precision=fp32"
    )
    printed = python(
        "-m",
        "capkit",
        *line.split(),
        "--out",
        tmp_path / "run",
        processes=2,
        CAPKIT_CACHE=str(tmp_path / "cold"),
    )
    run = capkit.open_run(tmp_path / "run")
    assert printed.count("Kept epoch") == 1 and len(run.history) == 3
    again = run.predict(run.predictions["path"])
    np.testing.assert_allclose(again["dr_p0"], run.predictions["dr_p0"], atol=1e-5)
    # The two processes' validation loss is that of one process, which counts each image once.
    truth, chances = run.graded("validation")
    surprise = -np.log(chances[range(len(truth)), truth]).mean()
    assert run.best_epoch > 0 and run.history["val_nll"][run.best_epoch] == pytest.approx(
        surprise, 1e-4
    )
