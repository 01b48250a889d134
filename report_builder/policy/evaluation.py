"""Off-policy evaluation of several policies in one aggregate, which gives their covariances."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from ..aggregation.autodiff import DifferentiableArray
from ..aggregation.plan import AggregationPlan
from ..arrays import Floats, Ints, Mask, apply_weights, take_optional
from ..inference.intervals import Inference
from ..inference.moments import RELATIVE_TOLERANCE, AdditiveAggregate, Moments
from ..nuisance.scored_batch import ScoredBatch
from .policies import TreatmentPolicy
from .rewards import RewardScorer, select_by_arm

MAX_CHUNK_VALUES = 200_000
"""Small enough for a chunk's score matrix to stay in the CPU cache."""


@dataclass(frozen=True)
class PolicyMetrics:
    """A policy's estimates per audience row, relative to treating no row."""

    benefit: DifferentiableArray
    gross_value: DifferentiableArray
    cost: DifferentiableArray
    treatment_fractions: Floats
    group_counts: tuple[float, float]  # observed control and treated rows among those it selects

    @property
    def net_gain(self) -> DifferentiableArray:
        return self.gross_value - self.cost

    @property
    def treated_fraction(self) -> float:
        return min(round(float(self.treatment_fractions.sum()), 12), 1.0)

    def scale(self, factor: float) -> PolicyMetrics:
        """Return the metrics of treating a random fraction `factor` of the selected rows."""
        amounts = (self.benefit * factor, self.gross_value * factor, self.cost * factor)
        return PolicyMetrics(*amounts, self.treatment_fractions * factor, self.group_counts)


@dataclass(frozen=True)
class _PolicyAggregate(AdditiveAggregate):
    # Columns: 1, the evaluation mask, and then an equal number for each policy.
    moments: Moments
    # Axes: policy, weighted or unweighted, assigned arm, observed control or treated.
    counts: Floats


class PolicyEvaluator:
    """Requests the joint aggregate of `policies` from `plan`, and reads it after the pass.

    A gradient has an entry for each aggregate column, and then an extra error for each policy.
    """

    def __init__(
        self, plan: AggregationPlan, rewards: RewardScorer, policies: Sequence[TreatmentPolicy]
    ) -> None:
        self._rewards, self._policies = rewards, policies
        self._get_aggregate = plan.request(partial(_aggregate_policies, rewards, policies))

    def infer(
        self, estimate: DifferentiableArray, degrees_of_freedom: float, se_inflation: float
    ) -> Inference:
        moments = replace(
            self._get_aggregate().moments, fixed_degrees_of_freedom=degrees_of_freedom
        )
        gradient, extra_errors = np.hsplit(estimate.gradient, [len(moments.products)])
        [[variance]], [value] = moments.compute_covariance(gradient), estimate.value
        # The difference of identical policies is zero, up to floating-point error.
        [scale] = moments.compute_variance_scale(gradient)
        error = np.sqrt(variance) if variance > RELATIVE_TOLERANCE * scale else 0.0
        value = value if abs(value) > 1e3 * RELATIVE_TOLERANCE * np.sqrt(scale) else 0.0
        error = np.hypot(error * se_inflation, np.linalg.norm(extra_errors))
        return Inference(float(value), float(error), degrees_of_freedom)

    def drop_extra_errors(self, estimate: DifferentiableArray) -> DifferentiableArray:
        gradient = estimate.gradient.copy()
        gradient[:, -len(self._policies) :] = 0
        return DifferentiableArray(estimate.value, gradient)

    def add_error(
        self, estimate: DifferentiableArray, policy: TreatmentPolicy, standard_error: float
    ) -> DifferentiableArray:
        """Return `estimate` with an extra `standard_error`, independent of other policies."""
        gradient = np.zeros((1, len(self._get_aggregate().moments.products) + len(self._policies)))
        gradient[0, self._policies.index(policy) - len(self._policies)] = standard_error
        return estimate + DifferentiableArray(np.zeros(1), gradient)

    def evaluate(self, policy: TreatmentPolicy) -> PolicyMetrics:
        aggregate, prices = self._get_aggregate(), self._rewards.prices
        sums, index = aggregate.moments.get_totals().value, self._policies.index(policy)
        totals = DifferentiableArray(sums, np.eye(len(sums), len(sums) + len(self._policies)))
        width = (len(totals) - 2) // len(self._policies)
        columns = (totals[[2 + index * width + offset]] for offset in range(width))
        row_count = totals[[int(policy.uses_model)]]
        if self._rewards.is_adjusted:
            amounts = [column.divide(row_count) for column in columns]
        else:
            control_count, treated_count = next(columns), next(columns)
            fraction = (control_count + treated_count).divide(row_count)
            has_both_groups = float(control_count.value[0] > 0 and treated_count.value[0] > 0)
            effects = [
                next(columns).divide(treated_count) - control_sum.divide(control_count)
                for control_sum in columns
            ]
            amounts = [effect * fraction * has_both_groups for effect in effects]
            amounts += [fraction * float(prices.costs[0])]
        benefit = amounts.pop(0)
        gross_value = amounts.pop(0) if isinstance(prices.value, str) else benefit * prices.value
        weight_sums, row_counts = aggregate.counts[index]
        return PolicyMetrics(
            benefit,
            gross_value,
            cost=reduce(add, amounts, benefit * 0.0),
            treatment_fractions=weight_sums[1:].sum(axis=1) / (weight_sums.sum() or 1),
            group_counts=tuple(row_counts[1:].sum(axis=0).tolist()),
        )


def _iter_reward_scores(rewards: RewardScorer, scored: ScoredBatch) -> Iterator[Floats]:
    """Yield scores in the order that `PolicyEvaluator.evaluate` reads, omitting derivable ones."""
    prices, benefits = rewards.prices, rewards.compute_benefits(scored)
    yield benefits
    if isinstance(prices.value, str):
        yield prices.compute_gross_value(benefits, scored.batch.numbers)
    if rewards.is_adjusted and not prices.is_free:
        yield rewards.compute_costs(scored)
    elif prices.pays_per_outcome:
        yield rewards.compute_outcome_costs(scored)


def _aggregate_policies(
    rewards: RewardScorer, policies: Sequence[TreatmentPolicy], scored: ScoredBatch
) -> _PolicyAggregate:
    batch, treated = scored.batch, scored.all_rows.treated_mask
    reward_scores, evaluation_mask = (
        list(_iter_reward_scores(rewards, scored)),
        batch.evaluation_mask,
    )
    arms_by_policy: list[Ints] = []
    counts, cell_count = [], 2 * (scored.treatment_count + 1)
    for policy in policies:
        arms = policy.assign_arms(scored)
        cells = np.add(arms + arms, treated, dtype=np.intp)
        if policy.uses_model and evaluation_mask is not None:
            arms, cells = arms * evaluation_mask, np.where(evaluation_mask, cells, cell_count)
        cell_counts = scored.all_rows.count_by_bin(cells, cell_count + 1)
        counts.append(np.array(cell_counts)[:, :-1].reshape(2, -1, 2))
        arms_by_policy.append(arms)

    def aggregate_chunk(rows: slice) -> Moments:
        ones = np.ones(len(treated[rows]), bool)
        columns: list[Floats | Mask] = [
            ones,
            ones if evaluation_mask is None else evaluation_mask[rows],
        ]
        for arms in arms_by_policy:
            masks = [arms[rows] > 0]
            if not rewards.is_adjusted:
                masks = [masks[0] & ~treated[rows], masks[0] & treated[rows]]
                columns += masks
            columns += [
                select_by_arm(scores[:, rows], arms[rows]) * mask
                for scores in reward_scores
                for mask in masks
            ]
        matrix = apply_weights(np.array(columns, float), take_optional(batch.weights, rows))
        return Moments.from_matrix(matrix, batch.take_clusters(rows))

    chunk_size = max(MAX_CHUNK_VALUES // (len(policies) * len(reward_scores)), 8_192)
    chunks = (slice(start, start + chunk_size) for start in range(0, len(batch), chunk_size))
    return _PolicyAggregate(reduce(add, map(aggregate_chunk, chunks)), np.array(counts))
