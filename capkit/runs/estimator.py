"""The recipes as a scikit-learn classifier, for any table of numbers."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from capkit.data.scales import known_order, refuse_sorted
from capkit.data.splits import hold_out
from capkit.method import Method, evaluate
from capkit.runs.config import Config, configure
from capkit.runs.hardware import Hardware
from capkit.runs.inputs import FeatureInputs
from capkit.runs.settings import Settings, declared
from capkit.runs.stems import feature_setup
from capkit.runs.trainer import Examples, RunTrainer
from capkit.schedule import best_epoch
from capkit.utils.messages import some_of, unknown_name
from capkit.zoo.recipes import RECIPES

OF_PHOTOGRAPHS = {"task", "encoder", "weights", "fixed_stages", "pooling", "frozen", "size"}
OF_PHOTOGRAPHS |= {"augment", "start_from"}
NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_OWNERS: set[Any] = {Settings, *(recipe.method for recipe in RECIPES.values())}
_BUILT_IN = {name for owner in _OWNERS for name in declared(owner)}


class OrdinalClassifier(ClassifierMixin, BaseEstimator):
    """Any one-task recipe as a scikit-learn classifier, for a table of numbers or embeddings.

    It trains as `capkit.train` does with `frozen=True`: it standardises the columns, holds out some
    rows, and keeps the epoch with the best QWK on those. It writes no file.

    Parameters
    ----------
    recipe : str or subclass of Method
        Such as "daw", "corn", "regression" or "ce". The default is "cap-wae-repaired", because
        "cap-wae" as printed grades too low on a noisy, long-tailed table.
    order : list, optional
        Every label, from the lowest to the highest. Without it, numbers go by size, an ordered
        pandas Categorical by its order, and clinical names such as "Mild" by theirs. Other names
        are refused.
    random_state : int, RandomState or None
        Sets the validation rows and the training.
    **settings
        Those of `capkit.train` that do not concern photographs, such as `epochs` (30), `batch_size`
        (32), `lr` (0.002), `validation_fraction` (0.15) or `gamma_end`. A grid search may set them,
        and so may you, as in `model.epochs = 5`.

    Attributes
    ----------
    classes_ : ndarray
        The labels in `y`, sorted as scikit-learn expects: the columns of `predict_proba`.
    order_ : ndarray
        The scale, from the lowest label to the highest.
    history_ : DataFrame
        As `Run.history`.
    best_epoch_ : int
    method_ : Method
        The trained network.

    Notes
    -----
    `VotingClassifier`, `BaggingClassifier`, `StackingClassifier` and `cross_val_predict` number
    text labels alphabetically before any estimator sees them, which loses their order without a
    sign. Give them numbers that rise with the grade, and no `order`.

    `fit` takes no `sample_weight`. For rare grades there is the recipe "balanced-ce".

    Examples
    --------
    >>> import numpy as np, capkit
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> y = np.array(["low", "middle", "high"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    >>> model = capkit.OrdinalClassifier("corn", order=["low", "middle", "high"], random_state=0)
    >>> model.fit(X, y).predict([[-2, 0, 0], [2, 0, 0]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        recipe: str | type[Method] = "cap-wae-repaired",
        *,
        order: Sequence[Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
        **settings: Any,
    ) -> None:
        self.recipe, self.order, self.random_state = recipe, order, random_state
        self._settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments by name, with the settings among them."""
        return self._chosen() | super().get_params(deep=False)

    def set_params(self, **params: Any) -> Self:
        """Change any of the constructor's arguments or settings, and return the estimator."""
        known = {*self.get_params(), *_settings_of(params.get("recipe", self.recipe))}
        if unknown := params.keys() - known:
            raise unknown_name("setting", min(unknown), sorted(known))
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def _chosen(self) -> dict[str, Any]:
        """The constructor's settings, and those that were set as attributes since."""
        names = self._settings.keys() | _settings_of(self.recipe)
        return self._settings | {name: value for name, value in vars(self).items() if name in names}

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on a table `X` (n, features) with ordered labels `y` (n,)."""
        config, order = self._configure(), self.order
        if order is None and getattr(getattr(y, "dtype", None), "ordered", False):
            order = list(y.dtype.categories)  # type: ignore[union-attr]
        if order is not None and all(isinstance(label, str) for label in order):
            refuse_sorted(order, "order", typed=self.order is not None)
        table, labels = validate_data(self, X, y, dtype=np.float64)
        if order is None:
            check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise ValueError("y has one class, and grading needs two or more.")
        self.order_ = np.asarray(_found_order(self.classes_) if order is None else order)
        grades = self._grades(labels)

        alone = np.arange(len(grades))  # each row is a group of its own
        held = hold_out(grades, alone, config.settings.validation_fraction, config.seed)
        training = np.flatnonzero(~held)
        validation = np.flatnonzero(held) if held.any() else training  # one row of each grade
        self.scaler_ = StandardScaler().fit(table[training])
        counts = {"dr": np.bincount(grades[training], minlength=len(self.order_)).tolist()}
        hardware = Hardware(config.settings)
        examples = Examples(
            FeatureInputs(self._features(table).float().to(hardware.device)),
            {"dr": torch.tensor(grades, device=hardware.device)},
            torch.tensor(training),
            torch.tensor(validation),
        )
        with hardware.in_use(), torch.enable_grad():
            torch.manual_seed(config.seed)
            method = config.build(feature_setup(counts, table.shape[1], config.settings.epochs))
            trainer = RunTrainer(method, config.settings, hardware)
            history = trainer.fit_examples(examples, config.seed)
        # In float64, so that a row's answer does not depend on the rows that come with it.
        self.method_ = method.cpu().double().eval()
        self.history_ = pd.DataFrame(history)
        self.best_epoch_ = best_epoch(history, config.settings.keep)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each label, with columns in the order of `classes_`."""
        check_is_fitted(self, "method_")
        features = self._features(validate_data(self, X, dtype=np.float64, reset=False))
        batches = FeatureInputs(features).batches(torch.arange(len(features)))
        outputs = evaluate(self.method_, batches)
        on_scale = self.method_.probabilities(outputs)["dr"].numpy(force=True)
        # A label that is in `order` but was not in y is never an answer.
        seen = on_scale[:, self._grades(self.classes_)].clip(np.finfo(float).tiny)
        return seen / seen.sum(1, keepdims=True)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest label."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def _configure(self) -> Config:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        chosen, own = self._chosen(), declared(self.recipe) if callable(self.recipe) else {}
        for name in chosen.keys() & OF_PHOTOGRAPHS - own.keys():
            raise ValueError(f"{name} is a setting for photographs, and X is a table.")
        config = configure(self.recipe, "laptop", int(seed), frozen=True, **chosen)
        if config.settings.task == "both":
            raise ValueError(f"{config.recipe} grades two tasks, and y is one. Try 'daw'.")
        if config.settings.pooling == "lesions":
            raise ValueError("lesions reads photographs, and X is a table. Try 'recommended'.")
        for message in config.remarks(chosen).values():
            warnings.warn(message, stacklevel=3)
        return config

    def _features(self, table: np.ndarray) -> torch.Tensor:
        return torch.tensor((table - self.scaler_.mean_) / self.scaler_.scale_)

    def _grades(self, labels: np.ndarray) -> np.ndarray:
        """Each label's place on the scale."""
        scale = pd.Index(self.order_)
        if not scale.is_unique:
            raise ValueError(f"order lists a label twice: {some_of(scale)}.")
        grades = scale.get_indexer(pd.Index(labels))
        if (grades < 0).any():
            message = f"y has labels that order lacks: {some_of(np.unique(labels[grades < 0]))}."
            if set(labels) <= set(range(len(scale))):
                message += (
                    " An ensemble such as VotingClassifier numbers labels alphabetically, which "
                    "loses their order. Give it numbers that rise with the grade, and no order=."
                )
            raise ValueError(message)
        return grades


def _settings_of(recipe: Any) -> set[str]:
    """Of your class, and of any recipe, since a search may change the recipe later."""
    is_class = isinstance(recipe, type) and issubclass(recipe, Method)
    return _BUILT_IN | set(declared(recipe) if is_class else ())


def _found_order(classes: np.ndarray) -> list[Any]:
    """Numbers by size, and names as a label table's would be read."""
    if not isinstance(classes[0], str):
        return list(classes)
    if set(classes) <= set(NUMBER_WORDS):
        return sorted(classes, key=NUMBER_WORDS.index)
    if not known_order(list(classes)) and len(classes) > 2:
        raise ValueError(
            f"These labels have no known order: {some_of(classes)}. "
            "Give order=[…], from the lowest to the highest."
        )
    return known_order(list(classes)) or list(classes)
