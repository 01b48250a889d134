"""One treatment's effect model: meta-learners, stacked to minimize a cross-validated loss.

The loss is the squared error against the doubly robust scores. It ranks models as the squared
error against the true effect would, since the scores are that effect plus zero-mean noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize

from ..arrays import MIN_ROW_COUNT, Floats, Ints, apply_weights
from ..nuisance.features import DesignMatrix
from ..nuisance.learning.learners import BoostedModel, Model, fit_boosted, fit_model
from ..nuisance.learning.linear import Terms, TrainingData, fit_linear
from ..nuisance.views import TreatmentControlView
from ..runtime.threads import open_thread_pool

FOLD_COUNT = 3
MIN_ROWS_FOR_TREES = 80
MAX_ITER, N_ITER_NO_CHANGE = 200, 8
MIN_ENSEMBLE_WEIGHT = 0.05
"""A learner with a smaller weight does not justify the cost of its predictions."""
T_LEARNER = "a T-learner"


@dataclass(frozen=True)
class TLearner:
    """The difference between two outcome models, one for each arm."""

    treated: Model
    control: Model

    def predict(self, design: DesignMatrix) -> Floats:
        return self.treated.predict(design) - self.control.predict(design)


@dataclass(frozen=True)
class Ensemble:
    """A weighted average of effect models, largest weight first."""

    weights: dict[str, float]  # by learner name
    models: tuple[Model | TLearner, ...]

    def predict(self, design: DesignMatrix) -> Floats:
        weights = np.array(list(self.weights.values()))
        return np.asarray(weights @ [model.predict(design) for model in self.models])


# Takes training data, and either validation data for early stopping or a number of iterations.
type _Learner = Callable[[TrainingData, TrainingData | int], Model]


def fit_ensemble(pair: TreatmentControlView, design: DesignMatrix, seed: int) -> Ensemble:
    """Fit the effect on `pair`, whose rows `design` holds.

    The nuisance models of `pair` must not have been trained on any held-out row.
    """
    scored, fold_index = pair.scored, pair.assign_folds(FOLD_COUNT)
    train = TrainingData(design, pair.dr_scores, _compute_overlap_weights(pair))
    learners: dict[str, _Learner] = {
        "a constant effect": partial(_fit_dr_learner, "intercept", 0, seed),
        "a linear DR-learner": partial(_fit_dr_learner, "linear", 0, seed),
        "a DR-learner of shallow boosted trees": partial(_fit_dr_learner, "intercept", 3, seed),
        "a DR-learner of deeper boosted trees": partial(_fit_dr_learner, "linear", 10, seed),
    }
    if 0 < len(design.dense) <= min(100, len(design) / 10):
        learners["a DR-learner with squared terms"] = partial(_fit_dr_learner, "squares", 0, seed)
    arms = (pair.treatment_index + 1, 0)

    def fit_outcome(arm: int) -> Model:
        rows = np.flatnonzero(pair.treated_mask == bool(arm))
        data = TrainingData(design, pair.outcome, pair.weights)[rows]
        return fit_model(scored.nuisance_models.outcome_models[arm].spec, data, seed)

    def refit_learner(name: str) -> Model | TLearner:
        if name == T_LEARNER:
            return TLearner(*map(fit_outcome, arms))
        return learners[name](train, iterations[name])

    with open_thread_pool() as executor:
        results = executor.map(partial(_cross_validate, train, fold_index), learners.values())
        predictions, iterations = {}, {}
        for name, result in zip(learners, results, strict=True):
            predictions[name], iterations[name] = result
        predictions[T_LEARNER] = np.subtract(*map(scored.predict_outcome, arms))[pair.rows]
        weights = _fit_stacking_weights(predictions, train)
        return Ensemble(weights, tuple(executor.map(refit_learner, weights)))


def _compute_overlap_weights(pair: TreatmentControlView) -> Floats | None:
    """Return e(1 - e), a score's inverse variance. It makes a DR-learner act as an R-learner."""
    weights: Floats = apply_weights(pair.odds / (1 + pair.odds) ** 2, pair.weights)
    return weights / weights.mean() if np.ptp(weights) else None


def _fit_dr_learner(
    terms: Terms, max_leaf_nodes: int, seed: int, train: TrainingData, stop: TrainingData | int
) -> Model:
    """Fit a linear model with `terms`, plus boosted trees unless `max_leaf_nodes` is 0."""
    base, row_count = fit_linear(train, terms), len(train.target)
    validation, max_iter = (None, stop) if isinstance(stop, int) else (stop, MAX_ITER)
    if not (max_leaf_nodes and max_iter) or row_count < MIN_ROWS_FOR_TREES:
        return base
    return fit_boosted(
        base,
        train,
        validation,
        learning_rate=0.1,  # lower than for outcome models, since scores are mostly noise
        max_iter=max_iter,
        max_leaf_nodes=max_leaf_nodes,
        min_samples_leaf=max(2 * MIN_ROW_COUNT, row_count // 200),
        max_features=0.5,
        max_bins=63,
        n_iter_no_change=N_ITER_NO_CHANGE,
        random_state=seed,
    )


def _cross_validate(train: TrainingData, fold_index: Ints, learner: _Learner) -> tuple[Floats, int]:
    """Return out-of-fold predictions, and the mean of the folds' best numbers of iterations."""
    predictions, iterations = np.empty(len(fold_index)), []
    for fold in np.unique(fold_index):
        rows = np.flatnonzero(fold_index == fold)
        validation = train[rows]
        model = learner(train[np.flatnonzero(fold_index != fold)], validation)
        predictions[rows] = model.predict(validation.design)
        scores = model.trees.validation_score_ if isinstance(model, BoostedModel) else [0]
        iterations.append(int(np.argmax(scores)))
    return predictions, round(sum(iterations) / len(iterations))


def _fit_stacking_weights(predictions: dict[str, Floats], train: TrainingData) -> dict[str, float]:
    """Return the convex combination of `predictions` with the least loss, largest weight first."""
    errors = np.array(list(predictions.values())) - train.target
    if train.weights is not None:
        errors *= np.sqrt(train.weights)
    errors /= np.linalg.norm(errors[0]) or 1
    # The last equation asks for a sum of 1. It affects the solution's norm, not its direction.
    system = np.vstack([errors.T, np.ones(len(errors))])
    weights = optimize.nnls(system, np.append(np.zeros(errors.shape[1]), 1))[0]
    weights[weights < MIN_ENSEMBLE_WEIGHT * weights.sum()] = 0
    ranked = sorted(
        zip(predictions, weights / weights.sum(), strict=True), key=lambda item: -item[1]
    )
    return {name: float(weight) for name, weight in ranked if weight}
