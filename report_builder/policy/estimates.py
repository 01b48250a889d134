"""Policy estimates that may be saved: with standard errors, and under disclosure control."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from ..aggregation.autodiff import DifferentiableArray
from ..arrays import Floats, Ints, round_for_storage, round_significant
from ..inference.intervals import Inference
from ..privacy.disclosure import DisclosureControl, RowSet
from ..privacy.rounding import round_inference, round_to_step
from ..results.estimates import Estimate
from ..results.policy import BudgetPoint, Returns
from ..results.targeting import Price
from .candidates import Candidates
from .evaluation import PolicyEvaluator, PolicyMetrics
from .policies import TreatAllPolicy, TreatmentPolicy
from .rewards import get_contributing_rows, select_by_arm

type Precision = Literal["exact", "rounded"]

INSTABILITY_FACTOR = 2.5
"""Rows on which the out-of-fold and final policies differ add this multiple of their standard
error. Without it, a policy tree's interval had about 90% coverage in simulations."""
ROUNDING_ROW_COUNTS = (4, 10)
"""An estimate that fails the row floor is rounded to its standard error, clipped to the influence
of this range of row counts."""


class PolicyEstimator:
    """Converts the aggregates of `candidates` to estimates, registering rows with `disclosure`."""

    def __init__(self, candidates: Candidates, disclosure: DisclosureControl) -> None:
        assert candidates.evaluator is not None
        experiment, samples = candidates.experiment, candidates.samples
        self._experiment, self._sample = experiment, samples.main
        self._candidates, self._evaluator = candidates, candidates.evaluator
        self._disclosure, self._prices = disclosure, candidates.rewards.prices
        self._degrees_of_freedom = min(
            evaluation.aggregate.moments.degrees_of_freedom for evaluation in candidates.evaluations
        )
        self._se_inflation = max(treatment.se_inflation for treatment in experiment.treatments)
        outcome = samples.largest.scored.batch.outcome
        magnitude = round_significant(
            float(outcome @ outcome / max(np.abs(outcome).sum(), 1e-300)), 1
        )
        row_count = min(samples.effective_row_counts) / (2 if candidates.held_out_treat_all else 1)
        # The change in a policy's benefit that one row's outcome can cause.
        self._row_influence = (1.0 if experiment.outcome.is_class else magnitude) / row_count
        self._mean_value = abs(self.compute_mean_price(self._prices.value))
        # The contribution of one typical amount to a policy's benefit; zero unless sparse.
        self._amount_step = max(
            evaluation.get_height_step() for evaluation in candidates.evaluations
        )

    def compute_mean_price(self, price: Price) -> float:
        """Return `price` if it is a constant, or else the rounded sample mean of its column."""
        if not isinstance(price, str):
            return float(price)
        values = self._sample.scored.batch.numbers[price].astype(float)
        return round_significant(float(np.average(values, weights=self._sample.weights)), 4)

    def infer(
        self, estimate: DifferentiableArray, evaluator: PolicyEvaluator | None = None
    ) -> Inference:
        inference = (evaluator or self._evaluator).infer(
            estimate, self._degrees_of_freedom, self._se_inflation
        )
        # An exact standard error would disclose what rounding the estimate hides.
        digits = 2 if self._experiment.is_sparse else 3
        return replace(inference, se=round_significant(inference.se, digits))

    def estimate(self, quantity: DifferentiableArray) -> Estimate:
        return self.infer(quantity).to_estimate()

    def compute_sampling_error(self, quantity: DifferentiableArray) -> float:
        """Return the standard error of `quantity`, without that of instability and rounding."""
        return self.infer(self._evaluator.drop_extra_errors(quantity)).se

    def is_significantly_positive(self, gain: Inference) -> bool:
        """Test `gain` with one row's influence added to its standard error.

        The plain error is far too small where two policies differ on a few rows without events.
        """
        standard_error = math.hypot(gain.se, self._row_influence * self._mean_value)
        return replace(gain, se=standard_error).to_estimate().low > 0

    def register_model_rows(self) -> None:
        """Register the model policy's rows, so that they take priority over deciles and curves."""
        if model := self._candidates.model:
            self._register_rows(model.policy, self._evaluate(model.policy))

    def compute_metrics(
        self, policy: TreatmentPolicy, final_arms: Ints | None = None
    ) -> tuple[PolicyMetrics, float]:
        """Return the savable metrics of `policy` within the budget, and the affordable fraction.

        A policy that would exceed the budget treats that fraction of its rows, at random.
        `final_arms` are the sample's arms under the fit on all folds, which `assign` applies.
        """
        metrics = self._evaluate(policy)
        if isinstance(policy, TreatAllPolicy):
            self._disclosure.reserve(self._make_row_set(policy, metrics), is_exact=True)
        else:
            metrics = self._protect_metrics(policy, metrics)
            if final_arms is not None:
                metrics = self._match_final_fit(policy, metrics, final_arms)
        cost, budget = float(metrics.cost.value[0]), self._candidates.budget_per_row
        affordable_fraction = budget / cost if cost > budget else 1.0
        return metrics.scale(affordable_fraction), affordable_fraction

    def get_out_of_fold_fraction(self, policy: TreatmentPolicy) -> float:
        """Return the fraction of rows that `policy` selects out of fold, before any budget."""
        return self._evaluator.evaluate(policy).treated_fraction

    def add_gross_value(self, metrics: PolicyMetrics, amount: float) -> PolicyMetrics:
        """Return `metrics` with `amount` more gross value, and the benefit that this implies."""
        gross_value, benefit = metrics.gross_value, metrics.benefit
        return replace(
            metrics,
            gross_value=gross_value.with_value(gross_value.value + amount),
            benefit=benefit.with_value(benefit.value + amount / (self._mean_value or math.inf)),
        )

    def _match_final_fit(
        self, policy: TreatmentPolicy, metrics: PolicyMetrics, final_arms: Ints
    ) -> PolicyMetrics:
        """Return `metrics` with the fractions and the cost of `final_arms`, and the same net gain.

        The fits disagree on rows near the margin, which are taken to break even.
        """
        scored, weights = self._sample.scored, self._sample.weights
        if np.array_equal(fold_arms := policy.assign_arms(scored), final_arms):
            return metrics
        if policy.uses_model and scored.batch.evaluation_mask is not None:
            weights = weights * scored.batch.evaluation_mask
        weights = weights / weights.sum()
        outcome_rate = round_significant(max(self._experiment.outcome_mean, 0), 2)
        costs = self._prices.compute_cost(outcome_rate, scored.batch.numbers)

        def summarize(arms: Ints) -> Floats:
            """Return the cost per row, followed by the fraction of each treatment."""
            fractions = np.bincount(arms, weights, scored.treatment_count + 1)[1:]
            return np.append(select_by_arm(costs, arms) @ (weights * (arms > 0)), fractions)

        final = summarize(final_arms)
        evaluated = np.append(metrics.cost.value, metrics.treatment_fractions)
        matched = np.maximum(evaluated + final - summarize(fold_arms), 0) * (final > 0)
        return replace(
            self.add_gross_value(metrics, float(matched[0] - evaluated[0])),
            cost=metrics.cost.with_value(matched[:1]),
            treatment_fractions=matched[1:],
        )

    def compute_budget_points(self) -> tuple[BudgetPoint, ...]:
        """Return the points of the model's budget path that pass the row floor."""
        model, points = self._candidates.model, []
        for policy, evaluator in model.budget_points if model else ():
            metrics = evaluator.evaluate(policy)
            if precision := self._register_rows(policy, metrics):
                step = self._amount_step * self._mean_value if precision == "rounded" else 0.0
                gross_value = round_inference(self.infer(metrics.gross_value, evaluator), step)
                cost = self._round_cost(metrics, precision)
                fractions = round_for_storage(metrics.treatment_fractions)
                points.append(BudgetPoint(cost, gross_value.to_estimate(), fractions))
        return tuple(points)

    def compute_returns(
        self, metrics: PolicyMetrics, arms: Ints, predicted_gains: Floats | None
    ) -> Returns:
        """Return the cost ratios of a policy that assigns `arms` to the sample.

        If `predicted_gains` is None, the effect is assumed constant over the treated rows.
        """
        benefit, cost = self.estimate(metrics.benefit), float(metrics.cost.value[0])
        return_on_spend = cost_per_outcome = None
        if cost > 0:
            return_on_spend = self.estimate(metrics.gross_value.divide(metrics.cost))
            cost_per_outcome = _invert_ratio(self.estimate(metrics.benefit.divide(metrics.cost)))
        weights, fraction = self._sample.weights * (arms > 0), metrics.treated_fraction
        if not (weights.any() and fraction):
            return Returns(benefit, return_on_spend, cost_per_outcome, 0.0)
        prices, columns, rate = self._prices, self._sample.scored.batch.numbers, None

        def average_treated(values: Floats) -> float:
            return float(np.average(np.where(arms > 0, values, 0), weights=weights))

        def compute_costs(outcome_rate: float) -> Floats:
            return select_by_arm(prices.compute_cost(outcome_rate, columns), arms)

        if predicted_gains is None:
            # Solve for the outcome rate at which the expected cost equals the estimated cost.
            low, high = average_treated(compute_costs(0.0)), average_treated(compute_costs(1.0))
            rate = (cost / fraction - low) / (high - low) if high > low else None
            gross_values = prices.compute_gross_value(np.full(1, benefit.value / fraction), columns)
            predicted_gains = gross_values - compute_costs(rate or 0.0)
        correction = float(metrics.net_gain.value[0]) / fraction - average_treated(predicted_gains)
        return Returns(benefit, return_on_spend, cost_per_outcome, correction, rate)

    def _evaluate(self, policy: TreatmentPolicy) -> PolicyMetrics:
        """Return the metrics of `policy`, anchored to the average effects on all rows.

        Under --fit only held-out rows evaluate the targeting, but all rows estimate the average
        effect. Anchoring gives that effect a single value throughout the report.
        """
        evaluate, candidates = self._evaluator.evaluate, self._candidates
        metrics = evaluate(policy)
        for held_out_policy in candidates.held_out_treat_all if policy.uses_model else ():
            index = held_out_policy.treatment_index
            full, held_out = evaluate(candidates.treat_all[index]), evaluate(held_out_policy)
            weight = float(
                metrics.treatment_fractions[index] / max(held_out.treated_fraction, 1e-300)
            )
            metrics = replace(
                metrics,
                benefit=metrics.benefit + (full.benefit - held_out.benefit) * weight,
                gross_value=metrics.gross_value
                + (full.gross_value - held_out.gross_value) * weight,
                cost=metrics.cost + (full.cost - held_out.cost) * weight,
            )
        return metrics

    def _make_row_set(self, policy: TreatmentPolicy, metrics: PolicyMetrics) -> RowSet:
        scored, (control_count, treated_count) = self._sample.scored, metrics.group_counts
        evaluation_mask = scored.batch.evaluation_mask if policy.uses_model else None
        mask = get_contributing_rows(scored, policy.assign_arms(scored), evaluation_mask)
        return RowSet(
            self._disclosure.pack_mask(scored.all_rows, mask),
            (control_count, treated_count if scored.treatment_count == 1 else None),
            treatment_index=0 if scored.treatment_count == 1 else None,
        )

    def _register_rows(self, policy: TreatmentPolicy, metrics: PolicyMetrics) -> Precision | None:
        """Register the rows of `policy`. Return None if they fail the row floor."""
        candidates = self._candidates
        treat_all = (policy.uses_model and candidates.held_out_treat_all) or candidates.treat_all
        total = self._make_row_set(treat_all[0], self._evaluator.evaluate(treat_all[0]))
        if not self._disclosure.can_save(row_set := self._make_row_set(policy, metrics), total):
            return None
        return "exact" if self._disclosure.register(total, row_set) else "rounded"

    def _protect_metrics(self, policy: TreatmentPolicy, metrics: PolicyMetrics) -> PolicyMetrics:
        """Round `metrics` if their rows nearly equal those of another saved estimate.

        Standard errors are increased for that rounding, and for the policy's instability.
        """
        if (precision := self._register_rows(policy, metrics)) is None:
            self._disclosure.reserve(self._make_row_set(policy, metrics))
        scored, weights = self._sample.scored, self._sample.weights
        is_unstable = policy.assign_arms(scored) != policy.assign_arms(scored, final=True)
        treat_all = max(
            map(self._evaluator.evaluate, self._candidates.treat_all),
            key=lambda candidate: candidate.treated_fraction,
        )
        unstable_fraction = float(np.average(is_unstable, weights=weights))
        unstable_fraction /= max(treat_all.treated_fraction, 1e-300)

        def protect(
            estimate: DifferentiableArray, reference: DifferentiableArray, scale: float
        ) -> DifferentiableArray:
            error = INSTABILITY_FACTOR * self.infer(reference).se * math.sqrt(unstable_fraction)
            step = self._amount_step * scale if precision == "rounded" else 0.0
            if precision is None:
                low, high = (count * (self._row_influence * scale) for count in ROUNDING_ROW_COUNTS)
                step = round_significant(
                    float(np.clip(self.infer(estimate).se, low, high)), 1, math.ceil
                )
            if step:
                estimate = estimate.with_value(np.round(estimate.value / step) * step)
                error = math.hypot(error, step / math.sqrt(12))
            return self._evaluator.add_error(estimate, policy, error)

        gross_value = protect(metrics.gross_value, treat_all.gross_value, self._mean_value)
        if isinstance(self._prices.value, str):
            benefit = protect(metrics.benefit, treat_all.benefit, 1.0)
        else:
            benefit = gross_value * (1 / self._prices.value)
        cost = metrics.cost.with_value(np.array([self._round_cost(metrics, precision)]))
        return replace(metrics, benefit=benefit, gross_value=gross_value, cost=cost)

    def _round_cost(self, metrics: PolicyMetrics, precision: Precision | None) -> float:
        """Return the cost, rounded if a cost per outcome makes it depend on treated outcomes."""
        cost = float(metrics.cost.value[0])
        if precision == "exact" or not self._prices.pays_per_outcome:
            return cost
        step = self._amount_step * max(map(self.compute_mean_price, self._prices.costs_per_outcome))
        cost = max(float(round_to_step(cost, step)), min(cost, step / 2))
        return cost if precision else round_significant(cost, 2)


def _invert_ratio(ratio: Estimate) -> Estimate | None:
    """Return 1 / `ratio`, or None unless its interval is strictly positive."""
    if ratio.low <= 0:
        return None
    return Estimate(1 / ratio.value, ratio.se / ratio.value**2, 1 / ratio.high, 1 / ratio.low)
