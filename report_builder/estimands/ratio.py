"""A ratio outcome, such as revenue per order: sum(numerator) / sum(denominator) in each group.

Its effect is the treated ratio minus the control's. The interval is by the delta method, on the
doubly robust scores of the four means.
"""

from dataclasses import replace

import numpy as np

from ..aggregation.autodiff import DifferentiableArray
from ..aggregation.plan import AggregationPlan, Deferred
from ..arrays import MIN_ROW_COUNT, apply_weights
from ..inference.moments import Moments
from ..nuisance.scored_batch import ScoredBatch
from .aggregates import ScoreAggregate
from .base import TreatmentEstimand
from .lift import Lift

MIN_DENOMINATOR_Z = 2.0
"""A ratio has no bounded interval unless its denominator is this many errors away from zero."""


def plan_ratio(
    plan: AggregationPlan,
    estimands: tuple[TreatmentEstimand, TreatmentEstimand],
    centres: tuple[float, float],
    se_inflation: float,
) -> Deferred[Lift | None]:
    """Request a ratio's effect, which is None if a group has too little of the denominator.

    `estimands` select the numerator and the denominator, from which `centres` were subtracted.
    """

    def aggregate_scores(scored: ScoredBatch) -> Moments:
        views = [estimand.select_rows(scored) for estimand in estimands]
        control = [
            view.control_scores + centre for view, centre in zip(views, centres, strict=True)
        ]
        treated = [scores + view.dr_scores for view, scores in zip(views, control, strict=True)]
        matrix = np.array([np.ones(len(views[0])), *treated, *control])
        return Moments.from_matrix(apply_weights(matrix, views[0].weights), views[0].clusters)

    get_moments = plan.request(aggregate_scores)
    denominator = ScoreAggregate(plan, estimands[1], zero_outcome=-centres[1])

    def infer_ratio() -> Lift | None:
        # Rows without the denominator, such as customers without orders, inform no ratio.
        nonzero_count = float(denominator.moments.get_nonzero_counts().min())
        if nonzero_count < MIN_ROW_COUNT:
            return None
        degrees_of_freedom = min(denominator.moments.degrees_of_freedom, nonzero_count - 1)
        moments = replace(get_moments(), fixed_degrees_of_freedom=degrees_of_freedom)
        sums = moments.get_totals()
        means = moments.infer(sums[[2, 4]].divide(sums[[0, 0]]))
        if any(abs(mean.value) <= MIN_DENOMINATOR_Z * mean.se for mean in means):
            return None
        treated, control = sums[[1]].divide(sums[[2]]), sums[[3]].divide(sums[[4]])
        estimates = DifferentiableArray.concat(treated - control, control)
        return Lift.from_estimates(replace(moments, se_inflation=se_inflation), estimates)

    return infer_ratio
