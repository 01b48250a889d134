"""The distribution of the predicted effect."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..aggregation.plan import AggregationPlan, Deferred
from ..arrays import (
    Floats,
    apply_weights,
    compute_weighted_quantiles,
    round_for_storage,
    round_significant,
    round_to_scale,
    sum_by_bin,
    take_optional,
)
from ..inference.moments import AdditiveAggregate
from ..nuisance.scored_batch import ScoredBatch
from ..results.common import Skipped
from ..results.distribution import Distribution
from .findings import FindingData, make_finding
from .inputs.experiment import Experiment, Treatment
from .inputs.samples import Samples

TARGET_BIN_COUNT = 40
OUTLIER_MARGIN = 0.75
"""Outliers lie beyond the central 90% by this fraction of its width: 4.1 sigma, if normal."""


@dataclass(frozen=True)
class _ScoreHistogram(AdditiveAggregate):
    score_sum: float
    positive_weight: float
    negative_weight: float
    non_median_count: int
    bin_weights: Floats  # with an extra bin for the outliers at each end


def plan_diagnostic(
    plan: AggregationPlan, experiment: Experiment, samples: Samples, treatment: Treatment
) -> Deferred[Distribution] | Skipped:
    """Request the histogram of the predicted effect, with edges chosen from the sample."""
    if isinstance(column := samples.get_score_column(treatment), Skipped):
        return column
    index, (scores, weights) = treatment.index, samples.get_scores(treatment, column)
    low, median, high = compute_weighted_quantiles(scores, weights, [0.05, 0.5, 0.95]).tolist()
    start, stop = float(scores.min()), float(scores.max())
    if high > low:
        margin = OUTLIER_MARGIN * (high - low)
        start, stop = max(start, low - margin), min(stop, high + margin)
    bin_width = _round_bin_width((stop - start) / TARGET_BIN_COUNT or abs(median) / 10 or 0.1)
    first_bin = math.floor(start / bin_width)
    bin_count = math.floor(stop / bin_width) - first_bin + 1

    def aggregate_scores(scored: ScoredBatch) -> _ScoreHistogram:
        pair = scored.get_overlap_view(index)
        rows = slice(None) if pair.evaluation_mask is None else pair.evaluation_mask
        values, weights = pair.get_numbers(column)[rows], take_optional(pair.weights, rows)
        positions = values / bin_width - (first_bin - 1)
        bin_indices = positions.clip(0, bin_count + 1, out=positions).astype(np.intp)
        positive_weight, negative_weight = (
            np.count_nonzero(mask) if weights is None else weights[mask].sum()
            for mask in (values > 0, values < 0)
        )
        return _ScoreHistogram(
            float(apply_weights(values, weights).sum()),
            float(positive_weight),
            float(negative_weight),
            int(np.count_nonzero(values != median)),
            sum_by_bin(bin_indices, apply_weights(1.0, weights), bin_count + 2),
        )

    get_histogram = plan.request(aggregate_scores)

    def build_result() -> Distribution:
        histogram = get_histogram()
        counts = experiment.to_population_counts(histogram.bin_weights)
        total_weight = float(histogram.bin_weights.sum())
        return Distribution(
            mean=round_significant(histogram.score_sum / total_weight, 10),
            median=round_to_scale(median, high - low),
            main_low=round_to_scale(low, high - low),
            main_high=round_to_scale(high, high - low),
            share_gaining=round(histogram.positive_weight / total_weight, 12),
            share_losing=round(histogram.negative_weight / total_weight, 12),
            is_constant=not histogram.non_median_count,
            edges=round_for_storage((first_bin + np.arange(bin_count + 1.0)) * bin_width),
            counts=tuple(counts[1:-1]),
            outliers_below=counts[0],
            outliers_above=counts[-1],
        )

    return build_result


def _round_bin_width(width: float) -> float:
    """Return the smallest of 1, 2, 2.5 and 5 times a power of ten that is at least `width`."""
    power = 10.0 ** math.floor(math.log10(width))
    return next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= width)


def collect_findings(distribution: Distribution, treatment_name: str) -> Iterator[FindingData]:
    if distribution.is_constant:
        yield make_finding("constant_prediction", treatment_name)
