"""Each feature's mean and standard deviation by group, from mergeable sums."""

from dataclasses import dataclass

import numpy as np

from ..arrays import MIN_ROW_COUNT, Floats, Ints
from ..inference.moments import AdditiveAggregate
from ..results.regions import MISSING, Feature
from .features import DesignMatrix, FeatureScaler


@dataclass(frozen=True)
class FeatureSums(AdditiveAggregate):
    """Sufficient statistics of the features. The last axis is the group."""

    weights: Floats
    totals: Floats  # weighted, by dense design column, like `squares`
    squares: Floats
    level_weights: Floats  # by level of each categorical column
    counts: Floats  # unweighted: all rows, then the missing values of each column that has any


def compute_feature_sums(
    design: DesignMatrix,
    indicator_count: int,
    group_index: Ints,
    group_count: int,
    weights: Floats | None = None,
) -> FeatureSums:
    """Sum `design` by `group_index`, ignoring the rows where it equals `group_count`.

    The last `indicator_count` dense columns of `design` are missing indicators.
    """
    membership = (group_index == np.arange(group_count)[:, None]).astype(np.float32)
    indicators = design.dense[len(design.dense) - indicator_count :]
    counts = np.vstack([membership.sum(axis=1), indicators @ membership.T])
    if weights is not None:
        membership *= weights.astype(np.float32)
    stride = group_count + 1
    level_weights = (
        np.bincount(codes * stride + group_index, weights, level_count * stride)
        for codes, level_count in zip(design.codes, design.level_counts, strict=True)
    )
    return FeatureSums(
        counts[0].astype(float) if weights is None else membership.sum(axis=1, dtype=float),
        (design.dense @ membership.T).astype(float),
        (np.square(design.dense) @ membership.T).astype(float),
        np.hstack([np.empty(0), *level_weights]).astype(float).reshape(-1, stride)[:, :group_count],
        counts.astype(float),
    )


@dataclass(frozen=True)
class FeatureSummary:
    """Statistics by group of a numeric feature or, with `level`, of that level's indicator."""

    feature: Feature
    level: str | None
    means: Floats
    stds: Floats  # standard deviations
    row_counts: Floats

    def compute_standardized_difference(self, reference: FeatureSummary | None = None) -> float:
        """Return the standardized mean difference, group 1 minus group 0, clipped at 10.

        The pooled standard deviation is that of `reference`, if it is passed.
        """
        pooled_std = np.hypot(*(reference or self).stds[:2]) / np.sqrt(2)
        difference = self.means[1] - self.means[0]
        if pooled_std <= 1e-6 * abs(difference):  # both groups are constant
            return float(np.sign(difference)) * 10
        return float(np.clip(difference / pooled_std, -10, 10))


def summarize_features(
    sums: FeatureSums, columns: tuple[Feature, ...], scaling: FeatureScaler
) -> list[FeatureSummary]:
    """Summarize each numeric column, missing indicator and level, in the features' raw units."""
    numeric_count, group_weights = len(scaling.centre), np.maximum(sums.weights, 1e-300)
    missing_weights = dict(
        zip(scaling.columns_with_missing.tolist(), sums.totals[numeric_count:], strict=True)
    )
    missing_counts = dict(zip(scaling.columns_with_missing.tolist(), sums.counts[1:], strict=True))

    def summarize_level(feature: Feature, level: str, weights: Floats) -> FeatureSummary:
        fraction = np.clip(weights / group_weights, 0, 1).round(6)
        return FeatureSummary(
            feature, level, fraction, np.sqrt(fraction * (1 - fraction)), sums.counts[0]
        )

    summaries = []
    for index, feature in enumerate(columns[:numeric_count]):
        weights = group_weights - missing_weights.get(index, 0)
        row_counts = sums.counts[0] - missing_counts.get(index, 0)
        if row_counts.min() >= MIN_ROW_COUNT and weights.min() > 0:
            mean, scale = sums.totals[index] / weights, float(scaling.scale[index, 0])
            stds = np.sqrt(np.maximum(sums.squares[index] / weights - mean**2, 0)) * scale
            # Rounding removes the float32 error that would make a constant column differ by group.
            means = np.round(mean, 6) * scale + float(scaling.centre[index, 0])
            summaries.append(FeatureSummary(feature, None, means, stds, row_counts))
        if index in missing_weights:
            summaries.append(summarize_level(feature, MISSING, missing_weights[index]))
    level_weights = iter(sums.level_weights)
    return summaries + [
        summarize_level(feature, level, next(level_weights))
        for feature in columns[numeric_count:]
        for level in feature.levels
    ]


def select_largest_differences(
    summaries: list[FeatureSummary], max_count: int
) -> list[FeatureSummary]:
    """Return each feature's summary with the largest standardized difference, largest first."""
    by_feature: dict[str, FeatureSummary] = {}
    for summary in sorted(
        summaries, key=lambda summary: -round(abs(summary.compute_standardized_difference()), 6)
    ):
        by_feature.setdefault(summary.feature.name, summary)
    return list(by_feature.values())[:max_count]
