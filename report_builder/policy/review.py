"""Comparing a campaign's realized gain, estimated from its holdout, with the expected gain."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..aggregation.bin_totals import LinearScore
from ..arrays import MIN_ROW_COUNT, Floats, Ints, Mask, round_significant
from ..diagnostics.performance.verdicts import classify_directions
from ..inference.intervals import Inference
from ..inference.moments import MAX_CLUSTER_COUNT, ClusterIndex, Moments
from ..privacy.rounding import (
    AmountGrid,
    is_sparse,
    round_amounts,
    round_inference,
    round_standard_error,
)
from ..results.estimates import Estimate
from ..results.review import Review, ReviewParameters, ReviewTier, Standing
from ..results.targeting import NumericColumns
from .rewards import select_by_arm

MAX_TIERS = 4
MIN_DELIVERED_FRACTION = 0.75
"""Less of the expected gain is never in line with it, however uncertain either of them is."""


@dataclass(frozen=True)
class ReviewRows:
    """The recommended rows of an assignment list, with their observed outcomes."""

    arms: Ints  # as recommended
    treated_mask: Mask  # false for the holdout
    expected_gain: Floats
    outcome: Floats
    price_columns: NumericColumns
    absent_count: int
    recommended_fraction: float  # of all rows in the list
    explored_count: int
    cluster_codes: Ints | None
    guardrails: NumericColumns


def review_campaign(rows: ReviewRows, terms: ReviewParameters, se_inflation: float) -> Review:
    """Estimate the realized gain as treated minus holdout, overall and by tier."""
    treated_mask, outcome, prices = rows.treated_mask, rows.outcome, terms.prices
    # Every row of a class outcome counts toward the row floor.
    nonzero_mask = (outcome != 0) | terms.outcome.is_class
    has_sparse_amounts = is_sparse(
        np.bincount(treated_mask) * 1.0, np.bincount(treated_mask, nonzero_mask)
    )
    if has_sparse_amounts:
        outcome = _round_exposed_amounts(rows)
    benefits, tier_indices = terms.outcome.sign * outcome, _assign_tiers(rows, nonzero_mask)
    costs = (
        select_by_arm(prices.compute_cost(outcome, rows.price_columns), rows.arms) * treated_mask
    )
    cells, tier_sizes = 2 * tier_indices + treated_mask, np.bincount(tier_indices)

    clusters = None
    if (codes := rows.cluster_codes) is not None:
        clusters = ClusterIndex.from_codes(codes, min(int(codes.max()) + 1, MAX_CLUSTER_COUNT))

    def aggregate(values: Floats) -> Moments:
        score = LinearScore(values - values.mean())
        moments = Moments.from_score(cells, score, len(tier_sizes), clusters)
        return replace(moments, se_inflation=se_inflation).with_nonzero_counts(cells, nonzero_mask)

    gain_moments = aggregate(prices.compute_gross_value(benefits, rows.price_columns) - costs)
    realized, extra_outcomes = (
        moments.infer(moments.get_bin_totals(True).sum_bins().effect)[0]
        for moments in (gain_moments, aggregate(benefits))
    )
    expected_se = terms.error / math.sqrt(rows.recommended_fraction)
    expected = Inference(round_significant(float(rows.expected_gain.mean()), 6), expected_se, 1e6)
    shortfall = Inference(
        expected.value - realized.value,
        math.hypot(expected_se, realized.se),
        realized.degrees_of_freedom,
    ).to_estimate()
    tier_gains, top_tier_lead = _infer_tier_gains(gain_moments, tier_sizes, has_sparse_amounts)
    tier_means = np.bincount(tier_indices, rows.expected_gain) / tier_sizes
    tiers = tuple(
        ReviewTier(int(size), round_significant(float(mean), 6), gain.to_estimate())
        for size, mean, gain in zip(tier_sizes, tier_means, tier_gains, strict=True)
    )
    return Review(
        promised=expected.to_estimate(),
        delivered=realized.to_estimate(),
        pays=next(classify_directions([realized]))[0],
        shortfall=shortfall,
        standing=_classify_standing(expected.value, shortfall),
        extra_outcomes=extra_outcomes.to_estimate(),
        cost=float(costs.sum() / treated_mask.sum()),
        rows_sent=int(treated_mask.sum()),
        rows_held_out=int((~treated_mask).sum()),
        rows_absent=rows.absent_count,
        tiers=tiers if len(tiers) > 1 else (),
        top_tier_lead=top_tier_lead.to_estimate() if len(tiers) > 1 else None,
        terms=terms,
        rows_explored=rows.explored_count,
    )


def _classify_standing(expected_gain: float, shortfall: Estimate) -> Standing:
    if not shortfall.covers_zero:
        return "below" if shortfall.value > 0 else "above"
    is_short = shortfall.value > (1 - MIN_DELIVERED_FRACTION) * abs(expected_gain)
    return "short" if is_short else "in line"


def _infer_tier_gains(
    moments: Moments, tier_sizes: Ints, has_sparse_amounts: bool
) -> tuple[list[Inference], Inference]:
    """Return each tier's gain, and the first minus the last, rounded if amounts are too few."""
    needs_rounding = has_sparse_amounts and moments.get_nonzero_counts().min() < MIN_ROW_COUNT
    grid = AmountGrid.from_moments(moments, is_contrast=True) if needs_rounding else AmountGrid()
    steps = [grid.get_effect_step(size) for size in tier_sizes.tolist()]
    effects = moments.get_bin_totals(True).effect
    gains = list(map(round_inference, moments.infer(effects), steps, strict=True))
    effects = effects.with_value(np.array([gain.value for gain in gains]))
    return gains, round_standard_error(moments.infer(effects[:1] - effects[-1:])[0], max(steps))


def _round_exposed_amounts(rows: ReviewRows) -> Floats:
    """Return the outcomes, rounded in a group with too few non-zero amounts."""
    outcome = rows.outcome.astype(float)
    for group_mask in (rows.treated_mask, ~rows.treated_mask):
        indices = np.flatnonzero(group_mask & (outcome != 0))
        if 0 < len(indices) < MIN_ROW_COUNT:
            outcome[indices] = round_amounts(outcome[indices], np.ones(len(indices)))
    return outcome


def _assign_tiers(rows: ReviewRows, nonzero_mask: Mask) -> Ints:
    """Return each row's quantile tier of expected gain, without splitting ties.

    The tier count is the largest that leaves enough rows of both groups in each tier.
    """
    for tier_count in range(MAX_TIERS, 1, -1):
        fractions = np.arange(1, tier_count) / tier_count
        edges = np.quantile(-rows.expected_gain, fractions, method="lower")
        tiers = np.unique(edges.searchsorted(-rows.expected_gain), return_inverse=True)[1]
        sizes = np.bincount(2 * tiers + rows.treated_mask, minlength=2 * int(tiers.max()) + 2)
        if (
            sizes.min() >= 3 * MIN_ROW_COUNT
            and np.bincount(tiers, nonzero_mask).min() >= MIN_ROW_COUNT
        ):
            return tiers
    return np.zeros(len(rows.arms), np.intp)
