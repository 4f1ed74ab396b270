"""Time each recipe's run on cached features: python docs/benchmarks/frozen.py DATA…"""

import sys
import time

import pandas as pd

import capkit
from capkit.runs.config import configure
from capkit.zoo.recipes import RECIPES

for data in map(capkit.load, sys.argv[1:]):
    seconds = {}
    for name, recipe in RECIPES.items():
        if name == "recommended":  # it has its own benchmark
            continue
        tasks = set(configure(name).settings.tasks())
        if not recipe.needs_maps and tasks <= set(data.tasks):
            capkit.train(name, data, frozen=True, epochs=1, progress=False)  # fills the caches
            started = time.perf_counter()
            capkit.train(name, data, frozen=True, progress=False)
            seconds[name] = time.perf_counter() - started
    times = pd.Series(seconds).round(1)
    print(f"{data.name}: median {times.median()} s; slowest {times.nlargest(3).to_dict()}")
