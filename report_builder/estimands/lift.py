"""The relative effect: an effect divided by the mean outcome without treatment."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..aggregation.autodiff import DifferentiableArray
from ..aggregation.plan import AggregationPlan, Deferred
from ..arrays import apply_weights
from ..inference.intervals import ALPHA, Inference
from ..inference.moments import Moments
from ..nuisance.scored_batch import ScoredBatch
from ..results.estimates import Estimate
from .aggregates import ScoreAggregate


@dataclass(frozen=True)
class Lift:
    """An effect and the untreated mean, whose errors are correlated."""

    effect: Inference
    base: Inference
    correlation: float

    @staticmethod
    def from_estimates(moments: Moments, estimates: DifferentiableArray) -> Lift:
        """Return the lift of `estimates`, an effect and its base, with errors from `moments`."""
        covariance = moments.compute_covariance(estimates.gradient)
        errors = np.sqrt(np.maximum(np.diag(covariance), 0))
        effect, base = moments.make_inferences(estimates.value, errors)
        return Lift(effect, base, float(np.clip(covariance[0, 1] / (errors.prod() or 1), -1, 1)))

    def to_original_scale(self, outcome_mean: float, sign: int) -> Lift:
        """Undo the centring and the sign of the outcome, to return to its original scale."""
        effect, base = sign * self.effect.value + 0.0, outcome_mean + sign * self.base.value
        base = base if abs(base) > 1e-12 * abs(outcome_mean) else 0.0
        return replace(self, effect=self.effect.with_value(effect), base=self.base.with_value(base))

    def estimate_relative_effect(self) -> Estimate | None:
        """Return effect / base with Fieller's (1954) interval, which covers zero if the effect's
        does.

        Return None if the interval of `base` covers zero, since Fieller's is then unbounded.
        """
        if self.base.to_estimate().covers_zero:
            return None
        ratio = self.effect.value / self.base.value + 0.0
        effect_error, base_error = (
            inference.se / abs(self.base.value) for inference in (self.effect, self.base)
        )
        covariance = self.correlation * effect_error * base_error
        critical_square = float(special.stdtrit(self.base.degrees_of_freedom, 1 - ALPHA / 2)) ** 2
        curvature, midpoint = (
            1 - critical_square * base_error**2,
            ratio - critical_square * covariance,
        )
        half_width = math.sqrt(
            max(midpoint**2 - curvature * (ratio**2 - critical_square * effect_error**2), 0)
        )
        standard_error = math.sqrt(
            max(effect_error**2 - 2 * ratio * covariance + (ratio * base_error) ** 2, 0)
        )
        return Estimate(
            ratio,
            standard_error,
            (midpoint - half_width) / curvature,
            (midpoint + half_width) / curvature,
        )


def plan_lift(plan: AggregationPlan, aggregate: ScoreAggregate) -> Deferred[Lift]:
    """Request the untreated mean for `aggregate`, and its covariance with the effect."""
    estimand = aggregate.estimand

    def aggregate_scores(scored: ScoredBatch) -> Moments:
        view = estimand.select_rows(scored)
        columns = [*estimand.compute_score(view).get_columns(None), view.control_scores]
        matrix = np.array(np.broadcast_arrays(*columns))
        return Moments.from_matrix(apply_weights(matrix, view.weights), view.clusters)

    get_joint_moments = None if estimand.is_contrast else plan.request(aggregate_scores)

    def infer_lift() -> Lift:
        moments, total = aggregate.moments, aggregate.totals.sum_bins()
        [effect] = moments.infer(total.effect)
        joint_moments, estimates = (
            moments,
            DifferentiableArray.concat(total.effect, total.solve_group(0)),
        )
        if get_joint_moments:
            joint_moments = replace(
                get_joint_moments(),
                se_inflation=moments.se_inflation,
                fixed_degrees_of_freedom=moments.degrees_of_freedom,
            )
            sums = joint_moments.get_totals()
            # The columns are 1, psi_b, perhaps -psi_a, and the untreated score.
            estimates = sums[[1, -1]].divide(sums[[2 if len(sums) > 3 else 0, 0]])
        return replace(Lift.from_estimates(joint_moments, estimates), effect=effect)

    return infer_lift
