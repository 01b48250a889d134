"""The rules for valid input, which reports and `uplift_metrics` share.

Each function returns the violations. Its caller raises the error, naming its own parameters.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from ..arrays import MIN_ROW_COUNT, Floats, Ints, Mask

MIN_CLUSTER_COUNT = 4
MAX_WEIGHT = 1e12
PROPENSITY_SUM_TOLERANCE = 1e-6


def find_small_groups(row_counts: Mapping[str, int]) -> list[str]:
    """Return the names of the groups with fewer than `MIN_ROW_COUNT` rows."""
    return [name for name, row_count in row_counts.items() if row_count < MIN_ROW_COUNT]


def find_groups_with_few_clusters(
    cluster_indices: Ints, group_masks: Mapping[str, Mask]
) -> dict[str, int]:
    """Return the cluster count of each group that has fewer than `MIN_CLUSTER_COUNT`."""
    counts = {
        name: int(np.count_nonzero(np.bincount(cluster_indices[mask])))
        for name, mask in group_masks.items()
    }
    return {name: count for name, count in counts.items() if count < MIN_CLUSTER_COUNT}


def find_invalid_weights(weights: Floats) -> Mask:
    """Return the mask of the sampling weights outside [0, `MAX_WEIGHT`]."""
    return (weights < 0) | (weights > MAX_WEIGHT)


def find_invalid_propensities(
    columns: Iterable[tuple[Floats, Mask]], control_mask: Mask, constant_sum: float = 0.0
) -> Mask:
    """Return the mask of rows whose propensities are not probabilities, or are 0 for their arm.

    `columns` holds each treatment's propensities and the mask of its rows. `constant_sum` is the
    total propensity of the treatments that have no column.
    """
    total = np.full(len(control_mask), constant_sum, float)
    invalid_mask = np.zeros(len(control_mask), bool)
    for propensities, treated_mask in columns:
        invalid_mask |= (propensities < 0) | (treated_mask & (propensities == 0))
        total += propensities
    return invalid_mask | (total > 1 + PROPENSITY_SUM_TOLERANCE) | (control_mask & (total >= 1))


def get_weight_scale(mean_weight: float) -> float:
    """Return the population rows per evaluated row. Weights with a mean below 1 are relative."""
    return max(mean_weight, 1.0)
