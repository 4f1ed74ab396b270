"""Which pictures `predict` withholds a grade from: python docs/benchmarks/withheld.py [RECIPE]

It trains RECIPE, frozen, on IDRiD and on Zenodo-DR-7; by default `lesions`. Real photographs
should get a grade, and pictures that are not retinas should not.
"""

import sys

import not_retinas
import numpy as np
from PIL import Image, ImageFilter

import capkit


def report(title, run, pictures):
    table = run.predict(list(pictures))
    reasons = table["warning"].loc[lambda texts: texts != ""] if "warning" in table else table[:0]
    withheld = table["dr"].isna().sum()
    print(
        f"{title}: {withheld} of {len(table)} withheld;",
        reasons.value_counts().to_dict(),
        flush=True,
    )


def blurred(path, share):
    with Image.open(path) as picture:
        soft = np.array(picture.filter(ImageFilter.GaussianBlur(share * 0.8 * picture.width)))
        soft[np.array(picture).max(-1) < 20] = 0  # the rim stays sharp
    return soft


recipe, names = sys.argv[1] if sys.argv[1:] else "lesions", ("idrid", "zenodo-dr-7")
tests = {name: capkit.load(name).table.query("split == 'test'")["path"] for name in names}
runs = {name: capkit.train(recipe, name, frozen=True, progress=False) for name in names}
for trained, run in runs.items():
    for tested, paths in tests.items():
        report(f"Trained on {trained}, test split of {tested}", run, paths)
others = [picture for kind in not_retinas.unseen().values() for picture in kind.values()]
report("Not retinas", runs["idrid"], others)
for share in (0.005, 0.01, 0.02):
    pictures = [blurred(path, share) for path in tests["idrid"][::4]]
    report(f"Blurred by {share:.1%} of the retina's width", runs["idrid"], pictures)
