"""The frozen DINOv2 in float32, and as this machine runs it: python docs/benchmarks/encoder.py"""

import time

import numpy as np
import torch

from capkit.runs.stems import FrozenEncoder

images = torch.randn(16, 3, 448, 448).contiguous(memory_format=torch.channels_last)
encoders = {
    name: FrozenEncoder("facebook/dinov2-small", 448, "random", pooling, mixed=mixed)
    for name, pooling, mixed in [
        ("recommended, float32", "mean-max", False),
        ("recommended", "mean-max", True),
        ("lesions", "lesions", True),
    ]
}
seconds = {name: [] for name in encoders}
for _ in range(3):
    for name, encoder in encoders.items():
        started = time.perf_counter()
        encoder(images)
        seconds[name].append((time.perf_counter() - started) / len(images))
print("bfloat16 is used:", encoders["lesions"].in_bfloat16(images.device))
for name, times in seconds.items():
    print(f"{name:21} {np.median(times):.3f} s a photograph")
