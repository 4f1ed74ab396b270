"""Whole `capkit train` commands, with time, memory and scores.

python docs/benchmarks/presets.py laptop idrid cap-wae detach-daw --seeds 3
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import capkit
from capkit.zoo.recipes import RECIPES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("preset")
parser.add_argument("data")
parser.add_argument("recipes", nargs="*", default=list(RECIPES))
parser.add_argument("--seeds", type=int, default=1)
given = parser.parse_args()

capkit.train("ce", given.data, preset=given.preset, frozen=True, epochs=1)  # fills the cache
for recipe in given.recipes:
    for seed in range(given.seeds):
        with tempfile.TemporaryDirectory() as out:
            options = ["--data", given.data, "--preset", given.preset, "--seed", str(seed)]
            started = time.perf_counter()
            command = subprocess.Popen(
                [sys.executable, "-m", "capkit", "train", recipe, *options, "--out", out],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            usage = os.wait4(command.pid, 0)[2]
            seconds, run = time.perf_counter() - started, capkit.open_run(out)
            print(
                f"\n{run}: {seconds:.0f} s, {usage.ru_maxrss / 1e6:.1f} GB, epoch {run.best_epoch}"
            )
            for split in ("validation", "test"):
                print(capkit.compare([run], split).droplevel("run").to_string(), flush=True)
