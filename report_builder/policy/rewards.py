"""Per-row reward scores of each treatment, in outcome units and in money."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..diagnostics.inputs.experiment import Experiment
from ..nuisance.scored_batch import ScoredBatch
from ..results.targeting import Prices


def cache_per_batch[Owner, T](
    method: Callable[[Owner, ScoredBatch], T],
) -> Callable[[Owner, ScoredBatch], T]:
    """Decorate `method` so that its result is stored on the batch, keyed by the instance."""

    @wraps(method)
    def get_cached(self: Owner, scored: ScoredBatch) -> T:
        return scored.get_or_compute((self, method), lambda: method(self, scored))

    return get_cached


@dataclass(frozen=True, eq=False)
class RewardScorer:
    """Computes scores of shape (treatments, rows) for the benefit, the cost and the net gain.

    If `is_adjusted`, they are doubly robust and their mean estimates the quantity. Otherwise the
    estimate is their treated mean minus their control mean.
    """

    prices: Prices
    sign: int
    outcome_mean: float
    is_adjusted: bool
    limits_others: tuple[bool, ...]  # by treatment: whether its overlap restricts all treatments

    @staticmethod
    def from_experiment(
        experiment: Experiment, sample: ScoredBatch, prices: Prices
    ) -> RewardScorer:
        # A difference in means applies only to a single treatment with constant prices.
        is_adjusted = experiment.is_adjusted or sample.treatment_count > 1 or bool(prices.columns)
        limits = tuple(
            _has_always_treated_rows(sample, index) for index in range(sample.treatment_count)
        )
        return RewardScorer(
            prices, experiment.outcome.sign, experiment.outcome_mean, is_adjusted, limits
        )

    def restore_outcomes(self, outcomes: Floats) -> Floats:
        """Convert centered, signed `outcomes` to the original scale."""
        return self.outcome_mean + self.sign * outcomes

    @cache_per_batch
    def get_eligibility(self, scored: ScoredBatch) -> Mask | None:
        """Return which rows may receive each treatment, or None if all may."""
        if not any(comparison.excludes_rows for comparison in scored.nuisance_models.comparisons):
            return None
        masks = map(scored.get_overlap_mask, range(scored.treatment_count))
        all_rows = np.ones(len(scored.batch), bool)
        overlap = np.array([all_rows if mask is None else mask for mask in masks])
        return np.asarray(overlap & overlap[list(self.limits_others)].all(axis=0))

    def get_treatable_mask(self, scored: ScoredBatch) -> Mask | None:
        """Return which rows are eligible for at least one treatment, or None if all are."""
        eligibility = self.get_eligibility(scored)
        return None if eligibility is None else np.asarray(eligibility.any(axis=0))

    @cache_per_batch
    def compute_benefits(self, scored: ScoredBatch) -> Floats:
        if scored.treatment_count > 1:
            return np.array(
                [scored.compute_joint_scores(index) for index in range(scored.treatment_count)]
            )
        return (scored.compute_joint_scores(0) if self.is_adjusted else scored.batch.outcome)[None]

    @cache_per_batch
    def compute_outcome_costs(self, scored: ScoredBatch) -> Floats:
        """Return scores for the cost paid on the entire treated outcome, not only on the effect."""
        if self.is_adjusted:
            scores = np.array(
                [scored.compute_arm_scores(index + 1) for index in range(scored.treatment_count)]
            )
            outcomes = self.restore_outcomes(scores)
        else:
            outcomes = self.restore_outcomes(scored.batch.outcome) * scored.all_rows.treated_mask
        return Prices.to_array(self.prices.costs_per_outcome, scored.batch.numbers) * outcomes

    @cache_per_batch
    def compute_costs(self, scored: ScoredBatch) -> Floats:
        costs = Prices.to_array(self.prices.costs, scored.batch.numbers)
        costs = costs if self.is_adjusted else costs * scored.all_rows.treated_mask
        if self.prices.pays_per_outcome:
            costs = costs + self.compute_outcome_costs(scored)
        return np.broadcast_to(costs, (scored.treatment_count, len(scored.batch)))

    @cache_per_batch
    def compute_net_gains(self, scored: ScoredBatch) -> Floats:
        gross = self.prices.compute_gross_value(self.compute_benefits(scored), scored.batch.numbers)
        return gross if self.prices.is_free else gross - self.compute_costs(scored)

    def compute_eligible_gains(self, scored: ScoredBatch) -> Floats:
        """Return the net gain scores, with zero where a row is ineligible."""
        gains, eligibility = self.compute_net_gains(scored), self.get_eligibility(scored)
        return gains if eligibility is None else gains * eligibility


def select_by_arm(values: Floats, arms: Ints) -> Floats:
    """Return `values[arms - 1, row]` for each row. The result is arbitrary where the arm is 0."""
    if len(values) == 1:
        return np.broadcast_to(values[0], len(arms))
    values = np.broadcast_to(values, (len(values), len(arms)))
    return np.take_along_axis(values, np.maximum(arms - 1, 0)[None], axis=0).ravel()


def clear_ineligible_arms(arms: Ints, eligibility: Mask | None) -> Ints:
    """Return `arms`, with 0 where a row is ineligible for its treatment."""
    return arms if eligibility is None else arms * (select_by_arm(eligibility * 1.0, arms) > 0)


def get_contributing_rows(scored: ScoredBatch, arms: Ints, evaluation_mask: Mask | None) -> Mask:
    """Return the mask of rows whose outcomes contribute to the gain of assigning `arms`."""
    observed_arms = scored.batch.arm
    mask: Mask = (arms > 0) & ((observed_arms == 0) | (observed_arms == arms))
    return mask if evaluation_mask is None else mask & evaluation_mask


def _has_always_treated_rows(scored: ScoredBatch, treatment_index: int) -> bool:
    """Return whether some rows outside the overlap (almost) always received this treatment.

    No other treatment can be evaluated on those rows, unlike on rows that never received it.
    """
    if (overlap_mask := scored.get_overlap_mask(treatment_index)) is None:
        return False
    exclusion_signs, odds = (
        scored.get_exclusion_signs(treatment_index),
        scored.get_model_odds(treatment_index),
    )
    max_odds = max(scored.nuisance_models.comparisons[treatment_index].odds, 1) * 4
    high_odds_mask = ~overlap_mask & (exclusion_signs == 0) & (odds > max_odds)
    return bool((exclusion_signs > 0).any() or high_odds_mask.mean() > 0.001)
