"""A study's frozen runs are shared with worker processes."""

import time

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
