"""Secondary outcomes: their validation, and a last pass once the policy is selected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, starmap

import numpy as np

from ..aggregation.plan import AggregationPlan, Deferred
from ..arrays import MIN_ROW_COUNT, Floats, Ints, apply_weights, round_significant, round_to_scale
from ..config.settings import Settings
from ..data.dataset import Dataset
from ..data.validation import MAX_ABS_OUTCOME
from ..diagnostics import other_outcomes, ratios
from ..diagnostics.common import NO_BASE
from ..diagnostics.findings import FindingData
from ..diagnostics.inputs.experiment import Experiment
from ..diagnostics.inputs.samples import Samples
from ..errors import InputError, UsageError
from ..estimands.aggregates import Binning, ScoreAggregate
from ..estimands.lift import Lift
from ..estimands.policy_value import PolicyValue
from ..inference.intervals import Inference
from ..nuisance.nuisance_models import NuisanceModels
from ..nuisance.population import compute_sample_weights
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.secondary_outcomes import SecondaryOutcome
from ..nuisance.views import BatchView
from ..policy.policies import TreatAllPolicy
from ..policy.recommendation import PolicySelection
from ..policy.rewards import get_contributing_rows, select_by_arm
from ..privacy.disclosure import DisclosureControl, RowSet
from ..privacy.rounding import AmountGrid, round_inference
from ..results.common import Skipped
from ..results.other_outcomes import CappedEffect, CappedOutcome, Change, OtherEffect, OtherOutcome
from .assignment_checks import AssignmentCheck
from .context import AnalysisContext


@dataclass(frozen=True)
class SecondaryResults:
    outcomes: tuple[OtherOutcome, ...] = ()
    capped: tuple[CappedOutcome, ...] = ()
    findings: tuple[FindingData, ...] = ()


def prepare_secondary_outcomes(
    dataset: Dataset, constant_models: NuisanceModels, settings: Settings
) -> tuple[SecondaryOutcome, ...]:
    """Return the secondary outcomes, the ratios' other columns, then each capped outcome."""
    sample, roles = dataset.samples[-1], dataset.roles
    weights = compute_sample_weights(sample, constant_models)
    outcomes = [SecondaryOutcome(column) for column in roles.summed_outcomes]
    for column in roles.summed_outcomes:
        values = sample.numbers[column]
        if np.abs(values).max() > MAX_ABS_OUTCOME:
            raise InputError(
                f"{column!r} has values beyond {MAX_ABS_OUTCOME:g} in magnitude. "
                "If they are sentinels for missing values, replace them with empty values."
            )
        is_complete = len(sample) == sum(dataset.arm_row_counts)
        if is_complete and not _is_binary(values) and np.count_nonzero(values) < MIN_ROW_COUNT:
            raise InputError(
                f"Fewer than {MIN_ROW_COUNT} rows have a {column!r} other than zero, so its effect "
                "could reveal their amounts. Remove it, or convert it to a binary outcome."
            )
    if settings.cap:
        numeric_columns = [
            column for column in roles.raw_outcomes if not _is_binary(sample.numbers[column])
        ]
        if not numeric_columns:
            raise UsageError("--cap is for numeric outcomes, but all are binary. Remove --cap.")
        for column in numeric_columns:
            cap = other_outcomes.choose_cap(sample.numbers[column], weights, settings.cap)
            if cap == math.inf:
                raise InputError(
                    f"Too few rows have a {column!r} above zero, so any cap would reveal "
                    "one of their values. Remove --cap."
                )
            outcomes.append(SecondaryOutcome(column, cap))

    def centre_outcome(outcome: SecondaryOutcome) -> SecondaryOutcome:
        values = outcome.compute_values(sample)
        mean = float(np.average(values, weights=weights)) if np.ptp(values) else float(values[0])
        means = np.bincount(sample.arm, (values - mean) * weights) / np.array(
            constant_models.arm_sizes
        )
        return replace(outcome, centre=mean, arm_means=tuple(means.tolist()))

    return tuple(map(centre_outcome, outcomes))


def _is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def estimate_secondary_outcomes(
    context: AnalysisContext, assignments: Sequence[AssignmentCheck], advice: PolicySelection | None
) -> SecondaryResults:
    """Estimate each treatment's effect, and the policy's, on every secondary outcome."""
    experiment, samples = context.experiment, context.samples
    if not (secondary := context.fit.nuisance_models.secondary_outcomes):
        return SecondaryResults()
    names = [treatment.group.name for treatment in experiment.treatments]
    roles = context.dataset.roles
    uncapped = list(range(len(roles.secondary_outcomes)))
    capped = list(range(len(roles.summed_outcomes), len(secondary)))
    ratio_names = dict(enumerate(roles.ratios, len(secondary)))  # indexed after the outcomes
    guardrails = [index for index in uncapped if secondary[index].column in roles.guardrails]
    with context.plan_pass() as plan:
        request_lift = partial(other_outcomes.plan_other_effect, plan, experiment, samples.largest)
        request_ratio = partial(ratios.plan_ratio_effect, plan, experiment, samples.largest)
        deferred_lifts: dict[int, list[Deferred[Lift | Skipped]]] = {
            index: [
                request_ratio(treatment, roles.ratios[ratio_names[index]])
                if index in ratio_names
                else request_lift(treatment, index)
                for treatment in experiment.treatments
            ]
            for index in (*uncapped, *capped, *ratio_names)
        }
        summaries = [
            plan.request(partial(_summarize_values, outcome.column, outcome.cap))
            for outcome in secondary
        ]
        deferred_effects = {
            index: _request_policy_effect(plan, experiment, samples, advice, index)
            for index in uncapped
        }
    lifts = {
        index: [
            get_lift()
            if index in ratio_names and _is_only_row_count_at_fault(context, check)
            else check.skip_reason or get_lift()
            for get_lift, check in zip(row, assignments, strict=True)
        ]
        for index, row in deferred_lifts.items()
    }
    effects = {
        index: [None if isinstance(lift, Skipped) else lift.effect for lift in row]
        for index, row in lifts.items()
    }
    policy_effects = {index: get() for index, get in deferred_effects.items() if get}

    # Guardrails are a separate test family, so that other outcomes do not reduce their power.
    changes: dict[int, list[Change]] = {}
    others = [index for index in (*uncapped, *ratio_names) if index not in guardrails]
    for family in (guardrails, others, capped):
        tests = [test for index in family for test in (*effects[index], policy_effects.get(index))]
        family_changes = other_outcomes.classify_changes(tests)
        changes |= {index: list(islice(family_changes, len(names) + 1)) for index in family}

    def build_outcome(index: int) -> OtherOutcome:
        *treatment_changes, change = changes[index]
        effect = policy_effects[index].to_estimate() if index in policy_effects else None
        if advice and isinstance(policy := advice.selected_policy, TreatAllPolicy):
            change = treatment_changes[policy.treatment_index]
            if inference := effects[index][policy.treatment_index]:
                effect = inference.to_estimate().scale(advice.policy.recommendation.share_treated)
        by_treatment = tuple(
            map(_build_effect, names, lifts[index], treatment_changes, strict=True)
        )
        column, is_binary = secondary[index].column, not summaries[index]()[0]
        return OtherOutcome(column, is_binary, index in guardrails, by_treatment, effect, change)

    def build_ratio(index: int, name: str) -> OtherOutcome:
        by_treatment = tuple(
            map(_build_effect, names, lifts[index], changes[index][:-1], strict=True)
        )
        return OtherOutcome(name, False, False, by_treatment, None, "withheld", *roles.ratios[name])

    def build_capped(index: int) -> CappedOutcome:
        outcome = secondary[index]
        build_effect = partial(_build_capped_effect, samples.is_column_sparse(outcome.column))
        by_treatment = tuple(
            map(build_effect, names, lifts[index], changes[index][:-1], strict=True)
        )
        capped_fraction = float(summaries[index]()[1]) / experiment.row_count
        return CappedOutcome(outcome.column, outcome.cap, capped_fraction, by_treatment)

    outcomes = (*map(build_outcome, uncapped), *starmap(build_ratio, ratio_names.items()))
    treats_all = advice is not None and isinstance(advice.selected_policy, TreatAllPolicy)
    findings = tuple(other_outcomes.collect_findings(outcomes, not treats_all))
    return SecondaryResults(outcomes, tuple(map(build_capped, capped)), findings)


def _is_only_row_count_at_fault(context: AnalysisContext, check: AssignmentCheck) -> bool:
    """Return whether a ratio of plain sums is valid, as it ignores how units split into rows."""
    findings = (*context.audit_findings, *check.findings)
    critical_kinds = {finding.kind for finding in findings if finding.level == "critical"}
    return critical_kinds == {"rows_per_unit_differ"} and not context.experiment.is_adjusted


def _summarize_values(column: str, cap: float, scored: ScoredBatch) -> Floats:
    """Return whether this batch has a non-binary value, and its weighted count above `cap`."""
    values = scored.batch.numbers[column]
    above = apply_weights((values > cap) * 1.0, scored.batch.weights).sum()
    return np.array([not _is_binary(values), above])


def _build_effect(name: str, lift: Lift | Skipped, change: Change) -> OtherEffect:
    if isinstance(lift, Skipped):
        return OtherEffect(name, lift, lift, None, change)
    relative = lift.estimate_relative_effect() or NO_BASE
    return OtherEffect(name, lift.effect.to_estimate(), relative, lift.base.to_estimate(), change)


def _build_capped_effect(
    is_sparse: bool, name: str, lift: Lift | Skipped, change: Change
) -> CappedEffect:
    """Return a rounded effect: with the uncapped one, it would reveal a few rows' excess."""
    if isinstance(lift, Skipped):
        return CappedEffect(name, lift, change)
    rounded = lift.effect.with_value(round_to_scale(lift.effect.value, lift.effect.se, 2))
    if is_sparse:
        rounded = round_inference(lift.effect, round_significant(lift.effect.se / 4, 1))
    return CappedEffect(name, rounded.to_estimate(), change)


def _request_policy_effect(
    plan: AggregationPlan,
    experiment: Experiment,
    samples: Samples,
    advice: PolicySelection | None,
    outcome_index: int,
) -> Deferred[Inference] | None:
    """Request the policy's effect; None if it equals a treatment's, or would disclose rows."""
    if (
        advice is None
        or (policy := advice.selected_policy) is None
        or isinstance(policy, TreatAllPolicy)
    ):
        return None
    sample = samples.main.scored
    outcome, evaluation_mask = (
        sample.nuisance_models.secondary_outcomes[outcome_index],
        sample.batch.evaluation_mask,
    )
    zero_amount = -outcome.centre if samples.is_column_sparse(outcome.column) else None
    disclosure = DisclosureControl(sample.batch.arm)
    row_set, total = (
        RowSet(disclosure.pack_mask(sample.all_rows, mask))
        for mask in (
            get_contributing_rows(
                sample, policy.assign_arms(sample), evaluation_mask if policy.uses_model else None
            ),
            np.ones(len(sample.batch), bool),
        )
    )
    if not disclosure.can_save(row_set, total):
        return None

    def compute_values(scored: ScoredBatch) -> Floats:
        scores = np.array(
            [scored.compute_joint_scores(index) for index in range(scored.treatment_count)]
        )
        arm = policy.assign_arms(scored)
        return np.asarray(select_by_arm(scores, arm) * (arm > 0))

    def assign_cells(view: BatchView) -> Ints:
        bins = np.zeros(len(view), np.intp)
        if policy.uses_model and view.evaluation_mask is not None:
            bins += ~view.evaluation_mask
        return view.assign_cells(bins)

    se_inflation = max(
        other_outcomes.compute_outcome_se_inflation(
            experiment, samples.largest, treatment, outcome_index
        )
        for treatment in experiment.treatments
    )
    estimand, affordable_fraction = (
        PolicyValue(compute_values, outcome_index=outcome_index),
        advice.affordable_fraction,
    )
    aggregate = ScoreAggregate(plan, estimand, Binning(assign_cells, 2), se_inflation, zero_amount)
    treated_fraction = advice.policy.recommendation.share_treated / affordable_fraction

    def infer_effect() -> Inference:
        evaluated, step = aggregate.totals[:1], 0.0
        if zero_amount is not None:
            grid = AmountGrid.from_moments(aggregate.moments, is_contrast=False)
            # The grid counts the amounts of all rows, but only the policy's rows contribute.
            step = (
                grid.get_effect_step(float(evaluated.weights.value[0]))
                * affordable_fraction
                / treated_fraction**0.5
            )
        return round_inference(aggregate.infer(evaluated.effect * affordable_fraction)[0], step)

    return infer_effect
