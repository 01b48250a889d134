"""Means of the performance estimates over all treatments."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...aggregation.autodiff import DifferentiableArray
from ...aggregation.plan import AggregationPlan, Deferred
from ...arrays import Floats
from ...estimands.aggregates import request_sum
from ...inference.intervals import Inference
from ...metrics.areas import METRIC_NAMES
from ...results.common import Skipped
from ...results.performance import Adjusted, Empirical
from ..common import NO_EFFECTS
from .evaluation import Evaluation, build_estimates, round_combination


def plan_overall(
    plan: AggregationPlan, sign: int, evaluations: Sequence[Evaluation]
) -> Deferred[Any]:
    """Request the mean ATE of all `evaluations`, and the mean metrics of those with a ranking."""
    ranked = [evaluation for evaluation in evaluations if "auuc" in evaluation.metrics]
    get_ate = _request_means(plan, evaluations, METRIC_NAMES[:1])
    get_areas = _request_means(plan, ranked, METRIC_NAMES[1:]) if ranked else dict
    ratios = [metrics for evaluation in ranked if (metrics := evaluation.normalize_metrics())]
    normalized = None
    if ranked and len(ratios) == len(ranked):
        weights = _compute_group_fractions(ranked)
        normalized = {
            name: float(weights @ [ratio[name] for ratio in ratios]) for name in METRIC_NAMES
        }
    first = evaluations[0]

    def build_result() -> Empirical | Adjusted:
        areas = {name: round_combination(area, name, ranked) for name, area in get_areas().items()}
        metrics = first.round_autoc(get_ate() | areas)
        return build_estimates(metrics, normalized, NO_EFFECTS, first.is_adjusted, sign)

    return build_result


def _request_means(
    plan: AggregationPlan, evaluations: Sequence[Evaluation], names: Sequence[str]
) -> Deferred[dict[str, Inference]]:
    """Request the metrics `names`, averaged over `evaluations` by treatment group size."""
    weights = _compute_group_fractions(evaluations)
    terms = [
        (
            evaluation.aggregate,
            DifferentiableArray.concat(*(evaluation.metrics[name] for name in names)) * weight,
        )
        for evaluation, weight in zip(evaluations, weights, strict=True)
    ]
    get_means = request_sum(plan, terms)
    return lambda: dict(zip(names, get_means(), strict=True))


def _compute_group_fractions(evaluations: Sequence[Evaluation]) -> Floats:
    sizes: Floats = np.array([evaluation.treatment.group.size for evaluation in evaluations], float)
    return sizes / float(sizes.sum())


def make_withheld_estimates(reason: Skipped) -> Adjusted:
    """Return adjusted estimates that are all skipped for `reason`."""
    return Adjusted(reason, reason, reason, reason, None, reason, relative=reason)
