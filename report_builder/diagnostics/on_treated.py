"""The average effect on the treated (ATT), which needs overlap only for the treated rows."""

from dataclasses import dataclass

import numpy as np

from ..aggregation.plan import AggregationPlan, Deferred
from ..arrays import MIN_ROW_COUNT
from ..estimands.aggregates import Binning, ScoreAggregate
from ..estimands.att import EffectOnTreated
from ..nuisance.views import TreatmentControlView
from ..results.common import Skipped
from ..results.estimates import Estimate
from .inputs.experiment import Treatment
from .overlap import NO_COMPARABLE_ROWS


@dataclass(frozen=True)
class OnTreated:
    """The ATT, with the outcome's own sign."""

    effect: Estimate | Skipped
    share: float | None = None  # the fraction of treated rows that have comparable controls


def plan_on_treated(plan: AggregationPlan, treatment: Treatment, sign: int) -> Deferred[OnTreated]:
    """Request the ATT of `treatment`. `sign` converts a benefit to the outcome's own sign."""
    # Bin 1 holds the rows without comparable controls.
    binning = Binning[TreatmentControlView](
        lambda pair: pair.assign_cells(np.asarray(pair.weights == 0, np.intp)), 2
    )
    aggregate = ScoreAggregate(
        plan, EffectOnTreated(treatment.index), binning, treatment.se_inflation
    )

    def build_result() -> OnTreated:
        totals = aggregate.totals[:1]
        if not totals.has_both_groups(MIN_ROW_COUNT)[0]:
            return OnTreated(NO_COMPARABLE_ROWS)
        return OnTreated(
            aggregate.infer(totals.effect)[0].to_estimate().scale(sign),
            round(float(totals.group_weights[1].value[0]) / treatment.group.size, 9),
        )

    return build_result
