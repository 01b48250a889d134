"""Checks that treatment assignment agrees with the propensities that the estimates use.

The propensity residual, treatment minus propensity, must have mean zero in any subset of rows that
is defined before treatment.
"""

from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from ...aggregation.autodiff import DifferentiableArray
from ...aggregation.bin_totals import BinTotals
from ...aggregation.plan import AggregationPlan, Deferred
from ...arrays import Ints
from ...estimands.aggregates import Binning, ScoreAggregate
from ...estimands.residuals import PropensityResidual
from ...inference.intervals import Inference
from ...nuisance.views import TreatmentControlView
from ..findings import FindingData, make_finding
from ..inputs.experiment import Treatment
from ..performance.evaluation import Evaluation

STRICT_ALPHA = 0.001
"""The significance level of checks whose failure withholds the verdicts."""
NOTABLE_EXCESS_AUC, SEVERE_EXCESS_AUC = 0.02, 0.05
"""With features, the outcome model absorbs a weak association between score and treatment."""
SEVERE_SLOPE_ERROR = 0.2
PROPENSITY_BIN_COUNT = 20
MAX_ROUNDED_DENOMINATOR = 9


def plan_assignment_checks(
    plan: AggregationPlan,
    treatment: Treatment,
    empirical: Evaluation,
    headline: Evaluation,
    has_features: bool,
) -> Deferred[list[FindingData]]:
    """Request the propensity residuals by declared propensity and by score rank."""
    checks, residual = [], PropensityResidual(treatment.index)
    if treatment.declared_propensity is not None:
        binning = Binning(_assign_propensity_cells, PROPENSITY_BIN_COUNT)
        aggregate = ScoreAggregate(plan, residual, binning)
        checks.append(partial(_check_declared_propensity, aggregate, treatment))
    if headline.column:
        # With a constant propensity, the group counts of the empirical curve are sufficient.
        aggregate = empirical.aggregate
        if treatment.is_weighted or treatment.comparison.excludes_rows:
            aggregate = ScoreAggregate(plan, residual, headline.binning)
        checks.append(partial(_check_score_independence, aggregate, treatment, has_features))
    return lambda: [finding for check in checks for finding in check()]


def _assign_propensity_cells(pair: TreatmentControlView) -> Ints:
    bins = pair.odds / (1 + pair.odds) * PROPENSITY_BIN_COUNT
    return pair.assign_cells(np.minimum(bins, PROPENSITY_BIN_COUNT - 1).astype(np.intp))


def _is_significant_above(inference: Inference, threshold: float) -> bool:
    """Return whether `inference` is significant, and its magnitude is above `threshold`."""
    return inference.p_value < STRICT_ALPHA and abs(inference.value) > threshold


def _check_declared_propensity(
    aggregate: ScoreAggregate, treatment: Treatment
) -> Iterator[FindingData]:
    """Test the mean of the residuals in `aggregate`, and their slope on the propensity."""
    bins, name = aggregate.totals, treatment.group.name
    if not bins.sum_bins().has_both_groups()[0]:
        return
    fractions = bins.weights.value / bins.weights.value.sum()
    treated_fraction = float(bins.group_weights[1].value.sum() / bins.weights.value.sum())
    midpoints = (np.arange(PROPENSITY_BIN_COUNT) + 0.5) / PROPENSITY_BIN_COUNT
    centered = midpoints - fractions @ midpoints
    coefficients = fractions * centered / max(float(fractions @ centered**2), 1e-3)
    [mean] = aggregate.infer(bins.sum_bins().effect)
    [slope] = aggregate.infer(bins.effect.combine(coefficients))
    if mean.p_value < STRICT_ALPHA and not treatment.comparison.excludes_rows:
        declared = treatment.declared_propensity
        # A column may hold estimates, and 0.33 may stand for a third.
        is_approximate = treatment.has_varying_declared_propensity or (
            isinstance(declared, float) and abs(mean.value) <= _compute_rounding_error(declared)
        )
        yield make_finding(
            "sample_ratio_mismatch",
            name,
            is_approximate,
            treated=treated_fraction,
            implied=treated_fraction - mean.value,
            p_value=mean.p_value,
        )
    if _is_significant_above(mean, 0.02 * min(treated_fraction, 1 - treated_fraction)):
        yield make_finding(
            "propensity_contradicted__share",
            name,
            treated=treated_fraction,
            implied=treated_fraction - mean.value,
        )
    elif _is_significant_above(slope, SEVERE_SLOPE_ERROR):
        yield make_finding("propensity_contradicted__slope", name, slope=1 + slope.value)


def _compute_rounding_error(propensity: float) -> float:
    """Return how far the pairwise propensity may be off, if `propensity` is a rounded fraction."""
    fraction = Fraction(propensity).limit_denominator(MAX_ROUNDED_DENOMINATOR)
    error = abs(float(fraction) - propensity)
    is_recurring = 1_000 % fraction.denominator > 0
    return 3 * error if is_recurring and error < 0.007 else 0.0


def _check_score_independence(
    aggregate: ScoreAggregate, treatment: Treatment, has_features: bool
) -> Iterator[FindingData]:
    """Test whether the score predicts treatment beyond the propensity."""
    ranked_totals = aggregate.totals[:-1]
    if not ranked_totals.sum_bins().has_both_groups()[0]:
        return
    [excess_auc] = aggregate.infer(_compute_excess_auc(ranked_totals))
    if _is_significant_above(excess_auc, NOTABLE_EXCESS_AUC):
        is_severe = not has_features or abs(excess_auc.value) > SEVERE_EXCESS_AUC
        yield make_finding(
            "assignment_follows_score" if is_severe else "imbalance_remains__score",
            treatment.group.name,
            gap=excess_auc.value,
            is_declared=treatment.declared_propensity is not None,
            has_features=has_features,
        )


def _compute_excess_auc(bins: BinTotals) -> DifferentiableArray:
    """Return the AUC of the score for treatment, minus the AUC that the propensities imply."""
    weights, total = bins.weights.value, bins.sum_bins()
    centered_ranks = 0.5 - (weights.cumsum() - weights / 2) / weights.sum()
    treated_fraction = total.group_weights[1].divide(total.weights)
    residuals = (
        bins.group_weights[1] - bins.weights * treated_fraction
        if bins.is_contrast
        else bins.numerators[1] + bins.numerators[0]
    )
    [variance] = treated_fraction.value * (1 - treated_fraction.value)
    return residuals.combine(centered_ranks).divide(total.weights) * float(1 / variance)
