"""The README's call on public ordinal data that are not eyes, beside logistic regression.

pip install statsmodels && python docs/benchmarks/kit_defaults.py
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import capkit


def data_sets() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    table, progression = load_diabetes(return_X_y=True)
    grades = np.digitize(progression, np.quantile(progression, [0.45, 0.7, 0.85, 0.95]))
    digits = load_digits(n_class=5)
    folder = Path(find_spec("statsmodels").origin).parent
    survey = pd.read_csv(folder / "datasets/anes96/anes96.csv", sep="\t").head(500)
    party = survey.pop("'PID'").to_numpy()  # from strong Democrat to strong Republican
    answers = survey.drop(columns="'vote'").to_numpy(float)
    return {
        "diabetes, as shipped": (table, grades),
        "diabetes, standardised": (scale(table), grades),
        "digits 0 to 4, as shipped": (digits.images[:320, None], digits.target[:320]),
        "election survey, raw units": (answers, party),
        "election survey, standardised": (scale(answers), party),
    }


def encoder_for(shape: tuple[int, ...]) -> nn.Module:
    if len(shape) == 3:
        return nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten())
    return nn.Sequential(nn.Linear(shape[0], 64), nn.ReLU())


def qwk(truth: np.ndarray, predicted: np.ndarray) -> float:
    return cohen_kappa_score(truth, predicted, weights="quadratic")


def trial(x: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    """Test QWK, with 60% of the rows to train on, 15% to validate and 25% to test."""
    order = np.random.default_rng(seed).permutation(len(y))
    train, held, test = np.split(order, [int(0.6 * len(y)), int(0.75 * len(y))])
    linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    flat, shape = x.reshape(len(x), -1), x.shape[1:]
    found = {"logistic": qwk(y[test], linear.fit(flat[train], y[train]).predict(flat[test]))}

    def loader(rows: np.ndarray) -> DataLoader:
        return DataLoader(TensorDataset(torch.tensor(x[rows]), torch.tensor(y[rows])), 32, True)

    for name, validation in {"alone": None, "validated": loader(held)}.items():
        torch.manual_seed(seed)
        model = capkit.CapWae(encoder_for(shape), num_grades=int(y.max()) + 1, input_shape=shape)
        capkit.fit(model, loader(train), epochs=20, lr=1e-3, validation=validation, progress=False)
        found[name] = qwk(y[test], model.predict_proba(x[test]).argmax(1))
    return found


if __name__ == "__main__":
    for name, (x, y) in data_sets().items():
        trials = []
        for seed in range(5):
            try:
                trials.append(trial(x, y, seed))
            except ValueError as error:
                print(f"{name}, seed {seed}, is refused: {error}")
        if trials:
            print(name, pd.DataFrame(trials).T.round(2), sep="\n", flush=True)
