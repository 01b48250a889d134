"""The effect in the overlap region, and a description of the rows outside it."""

from collections.abc import Iterator

import numpy as np

from ..aggregation.plan import AggregationPlan, Deferred
from ..arrays import MIN_ROW_COUNT, Ints, round_significant
from ..estimands.aggregates import ScoreAggregate
from ..estimands.untrimmed import UntrimmedEffect
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.stages.overlap import MIN_OVERLAP_FRACTION, has_deterministic_odds
from ..nuisance.views import TreatmentControlView
from ..privacy.rounding import round_inference
from ..results.common import Skipped
from ..results.estimates import Estimate
from ..results.positivity import Overlap, Positivity
from ..results.terminology import Terminology
from .common import SkipReason
from .findings import FindingData, make_finding
from .inputs.experiment import Experiment, Treatment
from .performance.evaluation import Evaluation
from .performance.verdicts import classify_directions
from .subsets.descriptions import describe_excluded_rows
from .subsets.profiles import build_profile, plan_traits

NO_COMPARABLE_ROWS = SkipReason("no comparable rows")
NOT_NEEDED = SkipReason("positivity holds")


def plan_overlap(
    plan: AggregationPlan,
    experiment: Experiment,
    sample: ScoredBatch,
    evaluation: Evaluation,
    words: Terminology,
) -> Deferred[Overlap | Skipped]:
    """Request the profile of the overlap region, which the adjusted `evaluation` covers."""
    treatment = evaluation.treatment
    get_traits = (
        plan_traits(plan, sample, treatment, _flag_excluded_rows, within_overlap=False)
        if experiment.features
        else list
    )
    untrimmed = _plan_untrimmed_effect(plan, experiment, sample, treatment)

    def build_result() -> Overlap | Skipped:
        totals, odds = (
            evaluation.aggregate.totals.sum_bins(),
            sample.get_overlap_view(treatment.index).odds,
        )
        if totals.row_counts[0] == treatment.group.row_count + experiment.control.row_count:
            return NOT_NEEDED
        if not (totals.has_both_groups(MIN_ROW_COUNT)[0] and len(odds)):
            return NO_COMPARABLE_ROWS
        ate = evaluation.infer_metrics()["ate"]
        low, high = np.quantile(odds / (1 + odds), [0.005, 0.995]).round(3).tolist()
        [(control_count, treated_count)] = totals.get_counts_by_group()
        share = float(totals.weights.value[0] / (treatment.group.size + experiment.control.size))
        return Overlap(
            ate.to_estimate().scale(experiment.outcome.sign),
            int(treated_count),
            int(control_count),
            share,
            low,
            high,
            build_profile(get_traits(), words),
            describe_excluded_rows(treatment, sample, words),
            effect=next(classify_directions([ate]))[0],
            untrimmed=untrimmed() if untrimmed and share >= MIN_OVERLAP_FRACTION else None,
        )

    return build_result


def _plan_untrimmed_effect(
    plan: AggregationPlan, experiment: Experiment, sample: ScoredBatch, treatment: Treatment
) -> Deferred[Estimate] | None:
    """Request the effect without trimming. None if it would rest on one arm, or disclose rows."""
    if treatment.comparison.overlap is None or not experiment.features or experiment.is_sparse:
        return None
    if has_deterministic_odds(sample.get_full_view(treatment.index).odds):
        return None
    estimand = UntrimmedEffect(treatment.index)
    added_counts = np.bincount(estimand.select_rows(sample).treated_mask, minlength=2)
    added_counts -= np.bincount(sample.get_overlap_view(treatment.index).treated_mask, minlength=2)
    if not added_counts.all() or added_counts.sum() < MIN_ROW_COUNT:
        return None
    aggregate = ScoreAggregate(plan, estimand, se_inflation=treatment.se_inflation)

    def estimate_effect() -> Estimate:
        [effect] = aggregate.infer(aggregate.totals.effect)
        # Rounded, since its difference from the trimmed effect may rest on a few heavy rows.
        rounded = round_inference(effect, round_significant(effect.se / 4, 1))
        return rounded.to_estimate().scale(experiment.outcome.sign)

    return estimate_effect


def _flag_excluded_rows(pair: TreatmentControlView) -> Ints:
    overlap_mask = pair.scored.get_overlap_mask(pair.treatment_index)
    assert overlap_mask is not None
    return (~overlap_mask[pair.rows]).astype(np.intp)


def collect_findings(
    treatment: Treatment, positivity: Positivity, sample: ScoredBatch, words: Terminology
) -> Iterator[FindingData]:
    if positivity.violated:
        yield make_finding(
            "positivity_violated",
            treatment.group.name,
            is_mild=positivity.extreme_share <= 1 - MIN_OVERLAP_FRACTION,
            share=positivity.extreme_share,
            rows=sum(positivity.treated_left_out) + sum(positivity.control_left_out),
            kinds=describe_excluded_rows(treatment, sample, words),
        )
