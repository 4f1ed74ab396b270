"""`recommended` or `lesions` from a cold cache, then one photograph at a time.

python docs/benchmarks/recommended.py DATA FOLDER_OF_PHOTOGRAPHS [RECIPE]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

import capkit
from capkit.data.photographs import find_photographs

data, folder, recipe = [*sys.argv[1:], "recommended"][:3]
with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as cache:
    command = [sys.executable, "-m", "capkit", "train", recipe, "--data", data, "--out", out]
    started = time.perf_counter()
    subprocess.run(command, env=os.environ | {"CAPKIT_CACHE": cache}, check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"\nTraining: {time.perf_counter() - started:.0f} s, {peak:.1f} GB")

    run, photographs, seconds = capkit.open_run(out), find_photographs(folder), []
    run.predict(photographs[0])  # loads the model
    for path in photographs:
        started = time.perf_counter()
        run.predict(path)
        seconds.append(time.perf_counter() - started)
    print(f"One photograph: median {np.median(seconds):.2f} s, slowest {max(seconds):.2f} s")
