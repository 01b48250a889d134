"""Sensitivity of the effect to unmeasured confounding."""

import math
from collections.abc import Callable

import numpy as np

from ..aggregation.plan import AggregationPlan
from ..arrays import Floats, apply_weights
from ..nuisance.scored_batch import ScoredBatch
from ..results.estimates import Estimate
from ..results.randomization import Sensitivity
from .common import SkipReason
from .inputs.experiment import Experiment, Treatment

NOT_NEEDED = SkipReason("looks random")


def plan_sensitivity(
    plan: AggregationPlan, experiment: Experiment, treatment: Treatment
) -> Callable[[Estimate], Sensitivity]:
    """Request the outcome's moments. Return a function that computes the E-values of an ATE."""
    index = treatment.index

    def sum_outcomes(scored: ScoredBatch) -> Floats:
        pair = scored.get_overlap_view(index)
        vectors = np.ones(len(pair)), pair.control_scores, pair.outcome, pair.outcome**2
        return np.array([apply_weights(vector, pair.weights).sum() for vector in vectors], float)

    get_sums = plan.request(sum_outcomes)

    def compute_e_value(effect: float) -> float:
        untreated_mean, mean, mean_square = (get_sums()[1:] / get_sums()[0]).tolist()
        if experiment.outcome.is_class:
            base_risk = experiment.outcome_mean + experiment.outcome.sign * untreated_mean
            risks = np.clip([base_risk, base_risk + effect], 1e-6, 1)
            risk_ratio = float(risks.max() / risks.min())
        else:  # the paper's approximation from the standardized effect
            std = math.sqrt(max(mean_square - mean**2, 1e-300))
            risk_ratio = math.exp(0.91 * min(abs(effect) / std, 10))
        return risk_ratio + math.sqrt(risk_ratio * (risk_ratio - 1))

    return lambda ate: Sensitivity(
        compute_e_value(ate.value),
        compute_e_value(0.0 if ate.covers_zero else min(ate.low, ate.high, key=abs)),
        treatment.comparison.excludes_rows,
    )
