"""A study's frozen runs are shared with worker processes."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil
import torch

import capkit
from capkit.studies import runner

SMALL = {"preset": "smoke", "frozen": True, "size": 32, "epochs": 2, "device": "cpu"}


def test_a_worker_gives_the_scores_that_one_process_would(eyes, tmp_path, monkeypatch):
    def study(name):
        return capkit.study("ce", eyes, seeds=6, out=tmp_path / name, progress=False, **SMALL)

    with runner._threads(1):
        alone = study("alone").table

    trained_here, train_run = [], runner.train_run

    def wait_for_the_worker(*arguments):  # the patch does not reach another process
        deadline = time.monotonic() + 120
        while len(capkit.open_study(tmp_path / "shared").table) < 5:
            assert time.monotonic() < deadline
            time.sleep(0.5)
        trained_here.append(torch.get_num_threads())
        return train_run(*arguments)

    monkeypatch.setattr(runner, "train_run", wait_for_the_worker)
    with runner._threads(2):
        shared = study("shared").table
    assert trained_here == [1]
    columns = ["seed", "qwk", "accuracy", "auc_ovr"]
    assert shared[columns].equals(alone[columns])


def test_no_worker_outlives_a_study_that_is_terminated(tmp_path):
    """Nothing handles the signal, so a kill or a closed terminal ends them in the same way."""
    command = "import torch, capkit.cli; torch.set_num_threads(2); capkit.cli.app()"
    line = "study ce --data simulated --load n=20 --seeds 6 --preset smoke --out study"
    line += " --set frozen=true size=32 epochs=100000"
    study = psutil.Popen(
        [sys.executable, "-c", command, *line.split()], cwd=tmp_path, stderr=subprocess.DEVNULL
    )
    others = []

    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    def wait_until(done, seconds):
        deadline = time.monotonic() + seconds
        while not done():
            assert time.monotonic() < deadline
            time.sleep(0.2)

    try:
        wait_until(lambda: len(list(tmp_path.glob("study/*/*/*/split.csv"))) == 2, 240)
        others = study.children(recursive=True)
        study.terminate()
        assert others
        wait_until(lambda: not any(map(alive, [study, *others])), 30)
    finally:
        for process in filter(alive, [study, *others]):
            process.kill()
        study.wait()
