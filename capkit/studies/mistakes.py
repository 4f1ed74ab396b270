"""Demonstrations of a mistake: data split wrongly on purpose, beside the right way."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from capkit.data.cache import surveyed
from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.data.splits import fold_numbers, with_validation

FOLDS = 5


def epoch_chosen_on_test(data: Dataset) -> dict[str, Any]:
    """The same training photographs, with the epoch chosen on validation and on the test split."""
    right = with_validation(data.table, "dr", surveyed(data.table["path"]).groups, 0.15, 0)
    peeked_at = right.query("split == 'test'").assign(split="validation")
    wrong = pd.concat([right.query("split != 'validation'"), peeked_at])
    return {
        f"{data.name}, validation chooses": replace(data, table=right),
        f"{data.name}, MISTAKE: test chooses": replace(data, table=wrong),
    }


def copies_straddling(name: str) -> dict[str, Any]:
    """Cross-validation that deals out files, groups of copies, and runs of ten file numbers."""
    data = load(name)
    folds = fold_numbers(data.table["dr"], np.arange(len(data.table)), FOLDS, 0)
    tables = [data.table.assign(split=np.where(folds == k, "test", "train")) for k in range(FOLDS)]
    return {
        f"{name}, copies together": (name, {"folds": FOLDS}),
        f"{name}, neighbours together": (name, {"folds": FOLDS, "neighbours": 10}),
        f"{name}, MISTAKE: copies straddle": [replace(data, table=table) for table in tables],
    }
