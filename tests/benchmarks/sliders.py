"""From a slider's move to the new picture, for each explorer: python tests/benchmarks/sliders.py"""

import time

import numpy as np

import capkit
from capkit import explorers

built = {
    name: getattr(explorers, name)()
    for name in ("aggd", "mmd", "soft_labels", "daw", "schedule", "maoc")
}
built["soft_label_head"] = explorers.soft_label_head(capkit.load("auto"))
for name, explorer in built.items():
    slider, times = next(iter(explorer.controls.values())), []
    for value in np.linspace(slider.min, slider.max, 22)[1:-1]:
        started = time.perf_counter()
        slider.value = float(value)
        times.append(1000 * (time.perf_counter() - started))
    print(f"{name:16} median {np.median(times):5.0f} ms, slowest of 20 {max(times):5.0f} ms")
