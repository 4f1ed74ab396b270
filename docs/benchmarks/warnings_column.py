"""What `predict`'s warnings catch and cost: python docs/benchmarks/warnings_column.py [RECIPE]

It trains RECIPE, frozen, on IDRiD; by default `recommended`. The real photographs are checked as
`predict` checks them, but from cached features, which spares the encoder a second pass.
"""

import sys
import time
import warnings
from collections import Counter

import not_retinas
import numpy as np
from PIL import Image, ImageFilter

import capkit
from capkit.clinic import doubts as trust
from capkit.data.photographs import prepare
from capkit.runs import grader
from capkit.runs.stems import FrozenStem

warnings.filterwarnings("ignore", "Found no retina's edge")
spent = Counter()


def timed(owner, name):
    function = getattr(owner, name)

    def wrapper(*args):
        started = time.thread_time()
        result = function(*args)
        spent[name] += time.thread_time() - started
        return result

    setattr(owner, name, wrapper)


def report(title, flaws, far):
    marked = sum(bool(flaw) or row in far for row, flaw in enumerate(flaws))
    kinds = dict(Counter(filter(None, flaws)))
    print(f"{title}: {marked} of {len(flaws)} marked; {len(far)} unfamiliar; {kinds}", flush=True)


def check_files(title, paths):
    with trust.watching(run.method, getattr(run._stem, "last_stage", None)) as embeddings:
        run.outputs(paths, cached=True)
    report(title, [familiar.flaw(prepare(p, size)) for p in paths], familiar.unfamiliar(embeddings))


recipe = sys.argv[1] if sys.argv[1:] else "recommended"
timed(grader, "summarise")
for _ in range(2):  # the second is like any run of a study
    spent.clear()
    started = time.process_time()
    run = capkit.train(recipe, "idrid", frozen=True, progress=False)
    seconds = time.process_time() - started
print(f"{run}\nThe summary took {spent['summarise']:.3f} s of the run's {seconds:.2f} s")
familiar, size, table = run._familiar, run.config["settings"]["size"], run.table

check_files("IDRiD, validation", table.query("split == 'validation'")["path"])
tested = table.query("split == 'test'")["path"]
check_files("IDRiD, test", tested)

missed = []
for kind, pictures in not_retinas.unseen().items():
    marks = run.predict(list(pictures.values())).get("warning", [""] * len(pictures))
    missed += [name for name, mark in zip(pictures, marks, strict=True) if not mark]
    far = [row for row, mark in enumerate(marks) if trust.UNFAMILIAR in mark]
    report(kind, [mark.removesuffix(trust.UNFAMILIAR).strip("; ") for mark in marks], far)
print("Not retinas, and not marked:", missed)

for share in (0.005, 0.01, 0.02):
    flaws = []
    for path in tested[::4]:
        with Image.open(path) as eye:
            soft = np.array(eye.filter(ImageFilter.GaussianBlur(share * 0.8 * eye.width)))
            soft[np.array(eye).max(-1) < 20] = 0  # the rim stays sharp
        flaws.append(familiar.flaw(prepare(soft, size)))
    report(f"IDRiD, test, blurred by {share:.1%} of the retina's width", flaws, [])

spent.clear()
timed(trust.Familiar, "flaw")
timed(trust.Familiar, "doubts")
timed(FrozenStem, "last_stage")
started = time.process_time()
run.predict(tested[:16])
seconds, checks = time.process_time() - started, spent.total()
print(
    f"The checks took {checks:.3f} s of {seconds:.2f} s for 16 photographs: {checks / seconds:.2%}"
)

check_files("Zenodo-DR-7", capkit.load("zenodo-dr-7").table["path"])
