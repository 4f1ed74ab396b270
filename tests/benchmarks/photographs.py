"""How fast photographs are prepared, and how the cost grows with their number.

python tests/benchmarks/photographs.py prepare FOLDER
python tests/benchmarks/photographs.py scale 3700
"""

import os
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import capkit
from capkit.data.cache import surveyed
from capkit.data.photographs import find_photographs


def prepare(folder, scratch):
    """Twenty copies of each photograph, from files to a cold cache at 224 px."""
    sources = find_photographs(folder) * 20
    paths = [shutil.copyfile(path, scratch / f"{n}{path.suffix}") for n, path in enumerate(sources)]
    started = time.perf_counter()
    surveyed(paths, progress=False)
    print(f"{len(paths) / (time.perf_counter() - started):.0f} photographs a second")


def scale(count, scratch):
    """Blotchy orange discs of 256 px, a hundredth of them copies, two for each patient."""
    random, (y, x) = np.random.default_rng(0), np.mgrid[-128:128, -128:128]
    disc, lines = Image.fromarray(x**2 + y**2 < 120**2), ["image,grade,patient"]
    for number in range(int(count)):
        if number % 100 != 2:
            blotches = random.integers(60, size=(8, 8, 3)) + np.array([150, 70, 20])
            picture = Image.new("RGB", disc.size)
            picture.paste(Image.fromarray(blotches.astype(np.uint8)).resize(disc.size), mask=disc)
        picture.save(scratch / f"{number}.jpg")
        lines.append(f"{number},{random.integers(5)},{number // 2}")
    (scratch / "labels.csv").write_text("\n".join(lines))

    def timed(name, step):
        started, result = time.perf_counter(), step()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{name}: {time.perf_counter() - started:.1f} s, peak {peak:.1f} GB", flush=True)
        return result

    load, audit, train = capkit.load, capkit.audit, capkit.train  # imports are not timed
    data = timed("load", lambda: load(scratch / "labels.csv"))
    report = timed("audit", lambda: audit(data))
    timed("one epoch", lambda: train("ce", data, preset="smoke", epochs=1, progress=False))
    print(f"{report.duplicates['group'].nunique()} groups of duplicates")


with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as files:
    os.environ["CAPKIT_CACHE"] = cache
    {"prepare": prepare, "scale": scale}[sys.argv[1]](sys.argv[2], Path(files))
