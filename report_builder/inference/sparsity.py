"""Standard error inflation for outcomes that a few rows of a group dominate."""

import math

import numpy as np

from ..arrays import Floats, Ints, apply_weights, sum_by_bin

SUFFICIENT_EVENT_COUNT = 50
HEAVY_TAIL_KURTOSIS = 6.0
"""The excess kurtosis of an exponential distribution, or roughly of an event with a rate of 0.1."""


def compute_se_inflation(
    group_indices: Ints,
    values: Floats | None,
    sampling_weights: Floats | None,
    row_counts: Floats,
    nonzero_fractions: Floats,
) -> float:
    """Return the factor that raises the standard error to its value under a pooled variance.

    A small group that happens to lack large values has a low mean and a low variance, which makes a
    wrong effect appear precise. Groups of equal size need no inflation.

    `row_counts` and `nonzero_fractions` are by group, over all rows. The other arrays describe a
    sample: `group_indices` is 1 for treated rows, and `values` is None for a binary outcome.
    """
    if values is None:
        variances = nonzero_fractions * (1 - nonzero_fractions)
        rate = float(row_counts @ nonzero_fractions / row_counts.sum())
        pooled_variance = rate * (1 - rate)
        kurtosis, event_variances = 1 / max(pooled_variance, 1e-300) - 6, variances
    else:
        sample_counts, weight_sums = (
            sum_by_bin(group_indices, 1.0, 2),
            sum_by_bin(group_indices, apply_weights(1.0, sampling_weights), 2),
        )
        deviations = values - (
            sum_by_bin(group_indices, apply_weights(values, sampling_weights), 2) / weight_sums
        ).take(group_indices)
        if sampling_weights is not None:
            deviations *= (sample_counts / weight_sums).take(group_indices) * sampling_weights
        weights = (row_counts / sample_counts).take(group_indices)
        squares = np.square(deviations / (np.abs(deviations).max() or 1))
        variances = np.bincount(group_indices, weights * squares) / row_counts
        pooled_variance = float(row_counts @ variances / row_counts.sum())
        kurtosis = float(np.average(squares**2, weights=weights)) / (pooled_variance**2 or 1) - 3
        # The variance if amounts had the pooled size, at each group's own frequency.
        event_variances = (
            nonzero_fractions
            * pooled_variance
            * row_counts.sum()
            / (row_counts @ nonzero_fractions or 1)
        )
    unpooled_variance = float((variances / row_counts).sum())
    if (
        kurtosis < HEAVY_TAIL_KURTOSIS
        or row_counts.min() > SUFFICIENT_EVENT_COUNT * kurtosis
        or not unpooled_variance
    ):
        return 1.0
    return math.sqrt(
        max(
            unpooled_variance,
            float((pooled_variance / row_counts).sum()),
            float((event_variances / row_counts).sum()),
        )
        / unpooled_variance
    )
