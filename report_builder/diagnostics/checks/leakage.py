"""Checks for leakage: scores that were fitted on the evaluation rows.

A model that was trained on a row fits its noise. It raises the score of a treated row with a
positive outcome residual, and of a control row with a negative one. Out of sample, the score is
independent of that noise.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import special

from ...aggregation.autodiff import DifferentiableArray
from ...aggregation.plan import AggregationPlan
from ...arrays import Floats
from ...estimands.aggregates import ScoreAggregate
from ...estimands.residuals import OutcomeResidual
from ...inference.intervals import Inference
from ...results.common import Skipped
from ...results.performance import Calibration
from ..findings import FindingData, make_finding
from ..inputs.experiment import Treatment
from ..inputs.samples import Samples
from ..performance.evaluation import Evaluation

MIN_GROUP_Z, MIN_COMBINED_Z = 1.64, 4.0
"""The z-statistics that the score-residual covariance must exceed, in each group and in total."""
STEEP_SLOPE = 1.4
"""A regularized model shrinks the noise that it fits, so its in-sample calibration is steep."""
STRONG_CORRELATION, IMPLAUSIBLE_CORRELATION = 0.1, 0.35
"""Of score and residual. Without features, the residuals also contain the signal that a model can
legitimately predict, so a weak correlation and a steep slope may be those of shrunken scores."""
MAX_POOLING_SHIFT = 3.0
"""In standard errors. Pooling K folds lowers the AUUC by about sqrt(K - 1) at most; K is 10."""


def plan_leakage_check(
    plan: AggregationPlan, evaluation: Evaluation, has_features: bool
) -> Callable[[Calibration | Skipped], Iterator[FindingData]]:
    """Request outcome residuals by score rank. Return a check that takes the calibration."""
    aggregate, treatment = evaluation.aggregate, evaluation.treatment
    if evaluation.is_adjusted:  # an unadjusted evaluation already aggregates the outcomes
        estimand = OutcomeResidual(treatment.index)
        aggregate = ScoreAggregate(plan, estimand, evaluation.binning, treatment.sparsity_inflation)

    def check_leakage(calibration: Calibration | Skipped) -> Iterator[FindingData]:
        if isinstance(calibration, Skipped) or (slope := calibration.slope) is None:
            return
        bins = aggregate.totals[:-1]
        weights = bins.weights.value
        midranks = (weights.cumsum() - weights / 2) / weights.sum()
        normal_scores = -special.ndtri(midranks.clip(1e-6, 1 - 1e-6))
        covariances = DifferentiableArray.concat(
            _compute_covariance(normal_scores, bins.group_weights[0], bins.numerators[0]) * -1.0,
            _compute_covariance(normal_scores, bins.group_weights[1], bins.numerators[1]),
        )
        *by_group, combined = aggregate.infer(
            DifferentiableArray.concat(covariances, covariances.sum_entries())
        )
        if combined.value <= MIN_COMBINED_Z * combined.se or any(
            covariance.value <= MIN_GROUP_Z * covariance.se for covariance in by_group
        ):
            return
        stds = np.sqrt(np.maximum(aggregate.moments.compute_group_variances()[0], 1e-300))
        correlation, name = (covariances.value / stds).mean(), treatment.group.name
        is_steep = slope.low > 1 and slope.value > STEEP_SLOPE
        evidence_count = is_steep + has_features + bool(correlation > STRONG_CORRELATION)
        if evidence_count >= 2 or correlation > IMPLAUSIBLE_CORRELATION:
            yield make_finding("scores_look_fitted", name, slope=slope)
        elif is_steep:
            yield make_finding("scores_look_fitted__or_shrunken", name, is_mild=True, slope=slope)

    return check_leakage


def discount_pooling(
    metrics: dict[str, Inference], samples: Samples, treatment: Treatment
) -> dict[str, Inference]:
    """Return `metrics`, with a negative AUUC reduced by what pooled out-of-fold scores can cause.

    A fold with a high observed effect is scored by a model of the other folds, whose effect is
    lower. That gives score and effect a covariance of about minus the ATE's variance.
    """
    if (auuc := metrics.get("auuc")) is None or auuc.value >= 0 or not treatment.effect_column:
        return metrics
    scores, ate_se = samples.get_scores(treatment, treatment.effect_column)[0], metrics["ate"].se
    score_std = float(scores.std(dtype=float))
    shift = MAX_POOLING_SHIFT if ate_se >= MAX_POOLING_SHIFT * score_std else ate_se / score_std
    return metrics | {"auuc": auuc.with_value(min(auuc.value + shift * auuc.se, 0))}


def _compute_covariance(
    bin_scores: Floats, weights: DifferentiableArray, sums: DifferentiableArray
) -> DifferentiableArray:
    """Return the covariance of `bin_scores` with values that have these `sums` by bin."""
    total = weights.sum_entries()
    mean_score, mean_value = (
        weights.combine(bin_scores).divide(total),
        sums.sum_entries().divide(total),
    )
    return sums.combine(bin_scores).divide(total) - mean_score * mean_value
