"""From a slider's move to the new picture, for each explorer: python docs/benchmarks/sliders.py

Each slider takes up to ten new values. Times are of the processor, on one thread.
"""

import time

import numpy as np
import torch

import capkit
from capkit import explorers
from capkit.course import begin

torch.set_num_threads(1)
data = begin("auto", "laptop", 0, harder=True)
run = capkit.train("ce", data, frozen=True, progress=False)
given = {"daw_head": [data], "soft_label_head": [data], "screening": [run.screening()]}
for name in sorted(
    {*explorers.__all__} - {"Explorer", "atlas", "live_curves", "mistakes", "planes", "playground"}
):
    build, started = getattr(explorers, name), time.process_time()
    explorer = build(*given.get(name, ()))
    built, times = time.process_time() - started, []
    for slider in explorer.controls.values():
        if not hasattr(slider, "step"):  # a menu
            continue
        usual, places = slider.value, np.linspace(slider.min, slider.max, 12)[1:-1]
        places = np.unique((places / slider.step).round()) * slider.step  # where a hand can put it
        for value in slider.base**places if hasattr(slider, "base") else places:
            if not np.isclose(value, usual):
                started = time.process_time()
                slider.value = type(usual)(value)
                times.append(1000 * (time.process_time() - started))
        slider.value = usual
    moves = f"median {np.median(times):4.0f} ms, slowest of {len(times)} {max(times):4.0f} ms"
    print(f"{name:16} built in {built:4.1f} s, {moves}")
