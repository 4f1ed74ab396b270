"""The share of a run's time that is the training step itself: python docs/benchmarks/step_share.py

It trains the `laptop` preset on IDRiD for five epochs, and leaves out the first. Both times come
from one run, so a machine whose speed drifts does not change their ratio.
"""

import tempfile
import time

import capkit
from capkit.runs.trainer import RunTrainer

step, in_steps, marks = RunTrainer.step, [], []


def timed_step(*args, **keywords):
    started = time.perf_counter()
    result = step(*args, **keywords)
    in_steps.append(time.perf_counter() - started)
    return result


def mark(history):
    marks.append((time.perf_counter(), sum(in_steps)))


RunTrainer.step = timed_step
for recipe in ("ce", "cap-wae", "detach-daw"):
    marks.clear()
    with tempfile.TemporaryDirectory() as folder:
        capkit.train(recipe, "idrid", epochs=5, out=folder, progress=False, on_epoch=mark)
    seconds, stepping = (last - first for first, last in zip(marks[0], marks[-1], strict=True))
    print(f"{recipe}: {seconds / 4:.1f} s an epoch, {stepping / seconds:.0%} of it in the step")
