"""Time a study of 20 frozen `ce` and 20 `cap-wae` runs: python docs/benchmarks/study.py DATA

To time another version beside this one, put its checkout in PYTHONPATH.
"""

import sys
import time

import capkit

if __name__ == "__main__":
    data = capkit.load(sys.argv[1])
    capkit.train("ce", data, frozen=True, epochs=1, progress=False)  # fills the caches
    started = time.perf_counter()
    found = capkit.study(["ce", "cap-wae"], data, frozen=True, seeds=20, progress=False)
    print(f"{capkit.__file__}: {time.perf_counter() - started:.1f} s")
    print(found.table.groupby("recipe")["qwk"].agg(["mean", "sem"]).round(3))
