"""How fast photographs are prepared, and how the cost grows with their number.

python docs/benchmarks/photographs.py prepare FOLDER
python docs/benchmarks/photographs.py scale 3700
python docs/benchmarks/photographs.py audit 37000

The last uses only the public interface, so PYTHONPATH can point it at another release.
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


def write_discs(count, side, scratch):
    """Blotchy orange discs, a hundredth of them copies, two for each patient."""
    random, (y, x) = np.random.default_rng(0), np.mgrid[:side, :side] - side // 2
    disc, lines = Image.fromarray(x**2 + y**2 < (side * 15 // 32) ** 2), ["image,grade,patient"]
    for number in range(int(count)):
        if number % 100 != 2:
            blotches = random.integers(60, size=(8, 8, 3)) + np.array([150, 70, 20])
            picture = Image.new("RGB", disc.size)
            picture.paste(Image.fromarray(blotches.astype(np.uint8)).resize(disc.size), mask=disc)
        picture.save(scratch / f"{number}.jpg")
        lines.append(f"{number},{random.integers(5)},{number // 2}")
    (scratch / "labels.csv").write_text("\n".join(lines))


def timed(name, step):
    started, cpu, result = time.perf_counter(), time.process_time(), step()
    seconds = f"{time.perf_counter() - started:.1f} s, {time.process_time() - cpu:.1f} s of CPU"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name}: {seconds}, peak {peak:.2f} GB", flush=True)
    return result


def load_and_audit(count, scratch, side=32):
    """From a cold cache."""
    write_discs(count, side, scratch)
    load, audit = capkit.load, capkit.audit  # imports are not timed
    data = timed("load", lambda: load(scratch / "labels.csv"))
    report = timed("audit", lambda: audit(data))
    print(f"{report.duplicates['group'].nunique()} groups of duplicates")
    return data


def scale(count, scratch):
    data, train = load_and_audit(count, scratch, side=256), capkit.train
    timed("one epoch", lambda: train("ce", data, preset="smoke", epochs=1, progress=False))


with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as files:
    os.environ["CAPKIT_CACHE"] = cache
    benchmarks = {"prepare": prepare, "scale": scale, "audit": load_and_audit}
    benchmarks[sys.argv[1]](sys.argv[2], Path(files))
