"""Positivity: whether every row has a propensity strictly between 0 and 1."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..aggregation.plan import AggregationPlan, Deferred
from ..arrays import MIN_ROW_COUNT, Floats, apply_weights, round_for_storage, sum_by_bin
from ..inference.moments import AdditiveAggregate
from ..nuisance.scored_batch import ScoredBatch
from ..results.common import Skipped
from ..results.positivity import CalibrationPoint, Positivity
from .common import NOT_ADJUSTED
from .findings import FindingData, make_finding
from .inputs.experiment import Experiment, Treatment
from .inputs.samples import Samples

BIN_COUNT = 50


@dataclass(frozen=True)
class _PropensityAggregate(AdditiveAggregate):
    weights: Floats  # shape (groups, bins), control first
    excluded_weights: Floats  # shape (groups, bins)
    row_counts: Floats  # unweighted, by bin
    propensity_sums: Floats  # by bin
    clipped_count: int
    ipw_sums: Floats  # of IPW weights and their squares; shape (2, groups)


def plan_diagnostic(
    plan: AggregationPlan, experiment: Experiment, samples: Samples, treatment: Treatment
) -> Deferred[Positivity] | Skipped:
    """Request the propensity histogram of `treatment` and control."""
    if not experiment.is_adjusted:
        return NOT_ADJUSTED
    index, comparison = treatment.index, treatment.comparison
    min_odds, max_odds = comparison.odds_bounds
    is_weighted = treatment.is_weighted or samples.main.scored.batch.weights is not None

    def aggregate_propensities(scored: ScoredBatch) -> _PropensityAggregate:
        all_rows, overlap_rows = scored.get_full_view(index), scored.get_overlap_view(index)
        model_odds, overlap_mask = scored.get_model_odds(index), scored.get_overlap_mask(index)
        odds = all_rows.odds if comparison.strata else model_odds[all_rows.rows]
        propensity = odds / (1 + odds)
        if comparison.excludes_rows:  # always-treated rows get 1, and never-treated rows 0
            signs = scored.get_exclusion_signs(index)[all_rows.rows]
            propensity = np.where(signs, signs > 0, propensity)
        bins = np.minimum((propensity * BIN_COUNT + 1e-9).astype(np.intp), BIN_COUNT - 1)
        cells = all_rows.assign_cells(bins)
        weights, row_counts = all_rows.count_by_bin(cells, 2 * BIN_COUNT)
        excluded: Floats = np.zeros(2 * BIN_COUNT)
        if overlap_mask is not None:
            excluded = all_rows.sum_by_bin(cells, 1.0 - overlap_mask[all_rows.rows], 2 * BIN_COUNT)
        unclipped = model_odds[overlap_rows.rows] if comparison.is_modelled else model_odds[:0]
        ipw_sums = np.zeros((2, 2))
        if is_weighted:
            ipw_weights = apply_weights(overlap_rows.ipw_weights, overlap_rows.weights)
            ipw_sums[:] = [
                sum_by_bin(overlap_rows.treated_mask * 1, ipw_weights**k, 2) for k in (1, 2)
            ]
        return _PropensityAggregate(
            weights.reshape(-1, 2).T,
            excluded.reshape(-1, 2).T,
            row_counts.reshape(-1, 2).sum(axis=1),
            all_rows.sum_by_bin(bins, propensity, BIN_COUNT),
            int(np.count_nonzero((unclipped < min_odds) | (unclipped > max_odds))),
            ipw_sums,
        )

    get_aggregate = plan.request(aggregate_propensities)

    def build_result() -> Positivity:
        aggregate = get_aggregate()
        weights, excluded = aggregate.weights, aggregate.excluded_weights
        effective_sizes = (
            aggregate.ipw_sums[0] ** 2 / np.maximum(aggregate.ipw_sums[1], 1e-300)
            if is_weighted
            else (weights - excluded).sum(axis=1)
        )
        bin_weights, bin_excluded = weights.sum(axis=0), excluded.sum(axis=0)
        excluded_fraction = float(bin_excluded.sum() / bin_weights.sum())
        points, calibration_error = _compute_calibration(aggregate)
        return Positivity(
            violated=excluded_fraction > 0,
            extreme_share=excluded_fraction,
            source="estimated" if treatment.declared_propensity is None else "declared",
            edges=round_for_storage(np.linspace(0, 1, BIN_COUNT + 1)),
            treated=experiment.to_population_counts(weights[1]),
            control=experiment.to_population_counts(weights[0]),
            offending=tuple((bin_excluded > bin_weights / 2).tolist()),
            calibration=points,
            calibration_error=calibration_error,
            clipped_rows=aggregate.clipped_count,
            clip_low=min_odds / (1 + min_odds),
            clip_high=max_odds / (1 + max_odds),
            effective_treated=float(effective_sizes[1]),
            effective_control=float(effective_sizes[0]),
            treated_left_out=experiment.to_population_counts(excluded[1]),
            control_left_out=experiment.to_population_counts(excluded[0]),
        )

    return build_result


def _compute_calibration(
    aggregate: _PropensityAggregate,
) -> tuple[tuple[CalibrationPoint, ...], float]:
    """Return the calibration points and their mean error. Adjacent small bins are pooled."""
    counts, row_count = aggregate.row_counts, float(aggregate.row_counts.sum())
    min_rows = max(MIN_ROW_COUNT, min(row_count / 100, 1_000), min(row_count / 5, 50))
    starts = [0]
    for index in range(1, BIN_COUNT):
        if min(counts[starts[-1] : index].sum(), counts[index:].sum()) >= min_rows:
            starts.append(index)
    by_bin = counts, aggregate.weights.sum(axis=0), aggregate.propensity_sums, aggregate.weights[1]
    counts, weights, *sums = (np.add.reduceat(vector, starts) for vector in by_bin)
    predicted, observed = (sums / weights).round(6)
    points = map(
        CalibrationPoint, map(int, counts), predicted.tolist(), observed.tolist(), strict=True
    )
    return tuple(points), float(np.average(np.abs(predicted - observed), weights=weights))


def collect_findings(positivity: Positivity, treatment_name: str) -> Iterator[FindingData]:
    if positivity.clipped_rows:
        yield make_finding("propensities_clipped", treatment_name, rows=positivity.clipped_rows)
