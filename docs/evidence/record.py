"""Write the tables of the two ready models' studies: python docs/evidence/record.py FOLDER

FOLDER holds both studies, each made by `capkit study NAME --out FOLDER/NAME`.
"""

import sys
from pathlib import Path

import pandas as pd

import capkit

HERE = Path(__file__).parent
SCORES = ["qwk", "accuracy", "macro_f1", "auc_ovr", "under_grading", "over_grading"]

means = []
for name in ("recommendation", "lesions-test"):
    found = capkit.open_study(Path(sys.argv[1], name))
    runs = found.table.drop(columns="folder").sort_values(["data", "recipe", "seed"], kind="stable")
    runs.round({"seconds": 1}).round(4).to_csv(HERE / f"{name}.csv", index=False)
    means.append(found.means(SCORES).assign(study=name))
pd.concat(means).round(4).to_csv(HERE / "means.csv", index=False)
