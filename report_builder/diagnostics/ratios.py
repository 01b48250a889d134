"""Treatment effects on ratio outcomes."""

from dataclasses import replace

import numpy as np

from ..aggregation.plan import AggregationPlan, Deferred
from ..arrays import apply_weights
from ..estimands.lift import Lift
from ..estimands.ratio import plan_ratio
from ..results.common import Skipped
from .common import SkipReason
from .inputs.experiment import Experiment, Treatment
from .inputs.samples import Sample
from .other_outcomes import compute_values_se_inflation

NO_DENOMINATOR = SkipReason("no denominator")


def plan_ratio_effect(
    plan: AggregationPlan,
    experiment: Experiment,
    sample: Sample,
    treatment: Treatment,
    columns: tuple[str, str],
) -> Deferred[Lift | Skipped]:
    """Request the effect on the ratio of `columns`, which are both secondary outcomes."""
    outcomes = sample.scored.nuisance_models.secondary_outcomes
    indices = {
        outcome.column: index for index, outcome in enumerate(outcomes) if outcome.cap == np.inf
    }
    first, second = (indices[column] for column in columns)
    view = sample.scored.get_full_view(treatment.index)
    numerators, denominators = map(view.get_numbers, columns)
    numerator_sums, denominator_sums = (
        np.bincount(view.treated_mask, apply_weights(values, view.weights))
        for values in (numerators, denominators)
    )
    ratios = numerator_sums / np.where(denominator_sums, denominator_sums, np.inf)
    residuals = numerators - ratios.take(view.treated_mask) * denominators
    get_lift = plan_ratio(
        plan,
        (
            replace(treatment.estimand, outcome_index=first),
            replace(treatment.estimand, outcome_index=second),
        ),
        (outcomes[first].centre, outcomes[second].centre),
        compute_values_se_inflation(experiment, sample, treatment, residuals),
    )
    return lambda: get_lift() or NO_DENOMINATOR
