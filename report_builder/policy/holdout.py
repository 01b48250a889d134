"""Power analysis: how many recommended rows to hold out, so that a review can confirm the gain."""

import math

import numpy as np

from ..arrays import MIN_ROW_COUNT, Ints, round_significant
from ..diagnostics.inputs.samples import Sample
from ..inference.power import MIN_DETECTABLE_Z
from ..results.policy import NextHoldout
from .rewards import RewardScorer, select_by_arm

MIN_GROUP_SIZE = 30


def plan_holdout(
    sample: Sample, rewards: RewardScorer, arms: Ints, gain: float, recommended_count: float
) -> NextHoldout | None:
    """Size the holdout of a policy that assigns `arms` to `sample`, with `gain` per treated row."""
    batch, prices = sample.scored.batch, rewards.prices
    outcomes = rewards.restore_outcomes(batch.outcome)
    gross_values = prices.compute_gross_value(rewards.sign * outcomes, batch.numbers)
    net_values = gross_values - select_by_arm(prices.compute_cost(outcomes, batch.numbers), arms)
    weights = sample.weights * sample.scored.ipw_weights
    variances = []
    for values, group_mask in ((gross_values, batch.arm == 0), (net_values, batch.arm == arms)):
        if np.count_nonzero(mask := group_mask & (arms > 0)) < MIN_ROW_COUNT or gain <= 0:
            return None
        variances.append(float(np.cov(values[mask] / gain, aweights=weights[mask])))
    control_term, treated_term = (variance * MIN_DETECTABLE_Z**2 for variance in variances)
    # Find the smallest size with control_term / size + treated_term / (count - size) <= 1.
    linear_term = recommended_count + control_term - treated_term
    discriminant = linear_term**2 - 4 * control_term * recommended_count
    if discriminant >= 0 and linear_term > 0:
        size = max(_round_up((linear_term - math.sqrt(discriminant)) / 2), MIN_GROUP_SIZE)
        if size + MIN_GROUP_SIZE <= recommended_count:
            return NextHoldout(size, size * gain, round(recommended_count), None)
    required = max(
        _round_up(2 * (control_term + treated_term)),
        2 * MIN_GROUP_SIZE,
        math.ceil(recommended_count) + 1,
    )
    return NextHoldout(required // 2, required // 2 * gain, round(recommended_count), required)


def _round_up(row_count: float) -> int:
    return math.ceil(round_significant(row_count, 3, math.ceil))
