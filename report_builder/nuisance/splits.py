"""The features that predict treatment, and the thresholds at which the propensity jumps."""

import numpy as np

from ..arrays import Ints, Mask
from .features import DesignMatrix, Features

MAX_TREE_FEATURES = 8
"""Trees with exact splits are slow, so they get only this many features."""
MIN_SPLIT_CHI_SQUARE = 50.0


def compute_coarse_bins(features: Features, column: int) -> Ints:
    """Return each row's bin in `column`: its category, or one of about 32 quantile ranges."""
    if features.columns[column].kind == "label":
        return features.get_codes(column)
    values = features.numbers[column]
    edges = np.unique(np.sort(values)[:: max(len(values) // 32, 10)])
    # Values equal to an edge get a separate bin, as do missing values, which sort last.
    edges = np.append(np.union1d(edges, np.nextafter(edges, np.inf)), np.float32("nan"))
    return np.asarray(np.searchsorted(edges, values, "right"))


def select_predictive_features(features: Features, treated: Mask) -> list[str]:
    """Return the names of the features with the strongest marginal association with `treated`."""
    deviations, statistics = treated - treated.mean(), {}
    for column, feature in enumerate(features.columns):
        bins = compute_coarse_bins(features, column)
        counts = np.bincount(bins)
        between_squares = (np.bincount(bins, deviations) ** 2 / np.maximum(counts, 1)).sum()
        statistics[feature.name] = between_squares / deviations.var() - np.count_nonzero(counts)
    return sorted(statistics, key=lambda name: -statistics[name])[:MAX_TREE_FEATURES]


def find_exact_splits(
    features: Features, design: DesignMatrix, treated: Mask, seed: int
) -> dict[tuple[int, float], float]:
    """Return the chi-square statistic of each (design column, threshold) that predicts `treated`.

    Boosting splits only at bin edges. A business rule's threshold lies inside a bin, whose rows
    then stay confounded at any sample size.
    """
    from sklearn.tree import DecisionTreeRegressor

    if treated.all() or not treated.any():
        return {}
    selected = map(features.get_column_index, select_predictive_features(features, treated))
    if not (columns := [column for column in selected if column < len(features.numbers)]):
        return {}
    model = DecisionTreeRegressor(max_leaf_nodes=24, min_samples_leaf=50, random_state=seed)
    tree = model.fit(design.dense[columns].T, treated / treated.std()).tree_
    squares = tree.impurity * tree.n_node_samples
    gains = squares - squares[tree.children_left] - squares[tree.children_right]
    return {
        (columns[tree.feature[node]], float(tree.threshold[node])): float(gains[node])
        for node in np.flatnonzero((tree.children_left >= 0) & (gains > MIN_SPLIT_CHI_SQUARE))
    }
