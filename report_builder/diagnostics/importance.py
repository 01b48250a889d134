"""Feature importance for the predicted effect, from a surrogate regression tree."""

import numpy as np

from ..arrays import MIN_ROW_COUNT, Floats
from ..nuisance.features import Features
from ..nuisance.learning.trees import Tree, standardize_values
from ..results.common import Skipped
from ..results.importance import FeatureImportance, Importance
from .common import TOO_FEW_ROWS, SkipReason
from .inputs.experiment import Treatment
from .inputs.samples import Sample, TrainingSummary

MAX_SURROGATE_ROWS = 16_000
MAX_SURROGATE_VALUES = 1_500_000
"""Bounds rows times features in a surrogate tree's training data."""
MIN_FIDELITY = 0.7


def compute_importance(
    sample: Sample, training: TrainingSummary | None, treatment: Treatment, column: str, seed: int
) -> Importance | Skipped:
    """Fit a surrogate to the score `column`, on `training` if given and else on `sample`."""
    if training:
        features, effects = training.features, training.effects[column]
        weights = np.isfinite(effects).astype(float)
    else:
        pair = sample.scored.get_overlap_view(treatment.index)
        features, effects, weights = (
            pair.features,
            pair.get_numbers(column),
            sample.weights[pair.rows],
        )
    rng = np.random.default_rng(seed)
    max_rows = min(MAX_SURROGATE_ROWS, MAX_SURROGATE_VALUES // len(features.columns))
    rows = rng.permutation(np.flatnonzero(weights))[:max_rows]
    if len(rows) < 2 * MIN_ROW_COUNT:
        return TOO_FEW_ROWS
    test_rows, train_rows = np.split(rows, [len(rows) // 4])
    if np.ptp(effects[train_rows]) == 0:
        return SkipReason("constant scores")
    target = standardize_values(effects, effects[train_rows])
    tree = Tree.fit(
        features[train_rows],
        target[train_rows],
        weights[train_rows],
        seed,
        max_depth=10,
        min_samples_leaf=5,
    )
    gini = np.maximum(tree.model.feature_importances_, 0)
    if not gini.any():
        return SkipReason("constant features")
    fidelity, decreases = _compute_permutation_importance(
        tree, features[test_rows], target[test_rows], weights[test_rows], rng
    )
    return Importance(
        fidelity,
        fidelity >= MIN_FIDELITY,
        "training" if training else "evaluated",
        len(rows),
        tuple(
            FeatureImportance(
                features.columns[index].name, float(gini[index]), float(decreases[index])
            )
            for index in np.argsort(-gini, kind="stable")
        ),
    )


def _compute_permutation_importance(
    tree: Tree, features: Features, target: Floats, weights: Floats, rng: np.random.Generator
) -> tuple[float, Floats]:
    """Return the R² of `tree`, and its decrease when each feature is permuted.

    scikit-learn's `permutation_importance` takes 3 to 9 times as long, because it validates the
    input of every prediction and permutes unused features.
    """
    matrix = np.ascontiguousarray(tree.build_matrix(features))
    variance = np.average((target - np.average(target, weights=weights)) ** 2, weights=weights)

    def compute_r_squared() -> float:
        errors = tree.model.predict(matrix, check_input=False) - target
        return float(1 - np.average(errors**2, weights=weights) / (variance or 1))

    fidelity, decreases = compute_r_squared(), np.zeros(matrix.shape[1])
    for index in np.flatnonzero(tree.model.feature_importances_):
        original, scores = matrix[:, index].copy(), []
        for _ in range(3):
            matrix[:, index] = rng.permutation(original)
            scores.append(compute_r_squared())
        matrix[:, index], decreases[index] = original, fidelity - np.mean(scores)
    return fidelity, decreases
