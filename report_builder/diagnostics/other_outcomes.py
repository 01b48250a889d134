"""Treatment effects on secondary outcomes, guardrails and capped outcomes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..aggregation.plan import AggregationPlan, Deferred
from ..arrays import MIN_ROW_COUNT, Floats, compute_weighted_quantiles, round_significant
from ..estimands.aggregates import ScoreAggregate
from ..estimands.lift import Lift, plan_lift
from ..inference.intervals import Inference
from ..inference.sparsity import compute_se_inflation
from ..results.other_outcomes import Change, OtherOutcome
from .findings import FindingData, make_finding
from .inputs.experiment import Experiment, Treatment
from .inputs.samples import Sample
from .performance.verdicts import classify_directions

_CHANGES: dict[str, Change] = {"positive": "rises", "negative": "falls", "unclear": "unclear"}


def choose_cap(values: Floats, weights: Floats, quantile: float) -> float:
    """Return a rounded cap near `quantile` of `values`, low enough to disclose no row's value.

    If most values are zero, the quantile is of the positive ones, since the cap could else be 0.
    """
    if weights[values == 0].sum() > weights.sum() / 2:
        if np.count_nonzero(values > 0) <= 2 * MIN_ROW_COUNT:
            return math.inf if values.max() > 0 else 0.0
        values, weights = values[values > 0], weights[values > 0]
    if len(values) <= 2 * MIN_ROW_COUNT:
        return math.inf
    limit = min(
        float(compute_weighted_quantiles(values, weights, [quantile])[0]),
        np.sort(values)[-MIN_ROW_COUNT - 1],
    )
    if np.count_nonzero(values == limit) >= MIN_ROW_COUNT:  # rounding down would cap all these ties
        return float(limit)
    digits = 3 + max(0, math.floor(math.log10(abs(limit) / (float(values.std()) or 1) or 1)))
    return round_significant(limit * (1 + math.copysign(1e-12, limit)), digits, math.floor)


def plan_other_effect(
    plan: AggregationPlan,
    experiment: Experiment,
    sample: Sample,
    treatment: Treatment,
    outcome_index: int,
) -> Deferred[Lift]:
    """Request the effect on the secondary outcome `outcome_index`, with the outcome's own sign."""
    estimand = replace(treatment.estimand, outcome_index=outcome_index)
    inflation = compute_outcome_se_inflation(experiment, sample, treatment, outcome_index)
    get_lift = plan_lift(plan, ScoreAggregate(plan, estimand, se_inflation=inflation))
    return lambda: get_lift().to_original_scale(
        sample.scored.nuisance_models.secondary_outcomes[outcome_index].centre, 1
    )


def compute_outcome_se_inflation(
    experiment: Experiment, sample: Sample, treatment: Treatment, outcome_index: int
) -> float:
    """Return the standard error inflation for the secondary outcome `outcome_index`."""
    outcome = sample.scored.nuisance_models.secondary_outcomes[outcome_index]
    pair = sample.scored.get_full_view(treatment.index)
    values = np.minimum(pair.get_numbers(outcome.column), outcome.cap)
    return compute_values_se_inflation(experiment, sample, treatment, values)


def compute_values_se_inflation(
    experiment: Experiment, sample: Sample, treatment: Treatment, values: Floats
) -> float:
    """Return the standard error inflation for `values`, one for each row of the comparison."""
    pair = sample.scored.get_full_view(treatment.index)
    row_counts = np.array([experiment.control.row_count, treatment.group.row_count], float)
    nonzero_rates = np.bincount(pair.treated_mask, values != 0) / np.bincount(pair.treated_mask)
    sparsity = compute_se_inflation(
        pair.treated_mask.astype(np.intp), values, pair.weights, row_counts, nonzero_rates
    )
    return sparsity * treatment.bias_inflation


def classify_changes(effects: Sequence[Inference | None]) -> Iterator[Change]:
    """Yield the direction of each of `effects`, with Holm's correction over all of them."""
    return (_CHANGES.get(direction, "withheld") for direction, _ in classify_directions(effects))


def collect_findings(outcomes: Sequence[OtherOutcome], is_targeted: bool) -> Iterator[FindingData]:
    """Report harmed guardrails. `is_targeted` is false if the policy treats all rows alike."""
    for outcome in outcomes:
        if outcome.is_guardrail:
            for effect in outcome.treatments:
                if effect.change == "rises":
                    yield make_finding(
                        "guardrail_harmed", effect.name, guardrail=outcome, effect=effect
                    )
            if is_targeted and outcome.change_under_rule == "rises":
                yield make_finding("guardrail_harmed__rule", guardrail=outcome)
