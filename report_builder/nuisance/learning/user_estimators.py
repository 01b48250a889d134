"""Nuisance models from a user's scikit-learn estimators, cross-fitted like the built-in ones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from ...arrays import Floats
from ...errors import UsageError
from ..features import DesignMatrix
from .linear import LinearModel, TrainingData, can_fit, encode_one_hot, fit_linear

MIN_PROBABILITY = 1e-4
"""Trees predict exactly 0 and 1, whose log odds would dominate the calibration."""


@dataclass(frozen=True)
class UserEstimator:
    """The estimator passed as `option`. It learns the outcome on its original scale."""

    option: str
    estimator: Any
    outcome_mean: float = 0.0
    sign: int = 1

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    @property
    def is_propensity(self) -> bool:
        return self.option == "propensity_model"

    @property
    def is_classifier(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    def fit(self, train: TrainingData, seed: int) -> UserEstimator | LinearModel:
        """Return a fitted copy, or a constant model if `train` has too little to learn from."""
        from sklearn.base import clone

        if not can_fit(train.target, self.is_propensity):
            return fit_linear(train, "intercept", self.is_propensity)
        target = self.outcome_mean + self.sign * train.target
        if self.is_classifier:
            target = np.rint(target).astype(int)
        else:  # undoing the centering must not turn a zero into a tiny negative number
            target[np.abs(target) < 1e-12 * abs(self.outcome_mean)] = 0
        weights = {} if train.weights is None else {"sample_weight": train.normalized_weights}
        try:
            estimator = clone(self.estimator)
            for name, value in estimator.get_params().items():
                if name.endswith("random_state") and value is None:
                    estimator.set_params(**{name: seed})
            estimator.fit(encode_one_hot(train.design), target, **weights)
        except Exception as error:  # a user's estimator can raise any exception type
            raise UsageError(
                f"{self.option}= ({self.name}) failed to fit: {str(error).rstrip('.')}. Pass a "
                "scikit-learn estimator that takes a numeric array"
                + (" and sample_weight." if weights else ".")
            ) from error
        return replace(self, estimator=estimator)

    def predict(self, design: DesignMatrix) -> Floats:
        """Return log odds for a propensity, and otherwise the centered, signed outcome."""
        matrix = encode_one_hot(design)
        predictions: Floats = np.asarray(
            self.estimator.predict_proba(matrix)[:, 1]
            if self.is_classifier
            else self.estimator.predict(matrix),
            float,
        ).ravel()
        if not np.isfinite(predictions).all():
            raise UsageError(
                f"{self.option}= ({self.name}) predicted NaN or infinity. Pass another estimator."
            )
        if self.is_propensity:
            return np.asarray(special.logit(predictions.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)))
        return self.sign * (predictions - self.outcome_mean)
