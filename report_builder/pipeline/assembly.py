"""Assembly of the verdicts and of each diagnostic's result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from ..arrays import Floats
from ..diagnostics import balance, breakdowns, overlap, randomization, segments, sensitivity
from ..diagnostics.checks.leakage import discount_pooling
from ..diagnostics.common import NO_FEATURES, NO_OVERLAP, NOT_ADJUSTED, resolve_deferred
from ..diagnostics.findings import FindingData
from ..diagnostics.inputs.experiment import Treatment
from ..diagnostics.on_treated import OnTreated
from ..diagnostics.performance import calibration, verdicts
from ..diagnostics.performance.overall import make_withheld_estimates
from ..diagnostics.subsets.descriptions import describe_grouping
from ..policy.recommendation import PolicySelection, recommend_policy
from ..privacy.disclosure import DisclosureControl
from ..results.common import Skipped
from ..results.estimates import Estimate
from ..results.performance import Adjusted, Overall, Rival, Verdict
from ..results.policy import Policy
from ..results.randomization import Sensitivity
from ..results.report import Method, TreatmentResult
from ..results.segments import Breakdown
from . import standalone
from .assignment_checks import AssignmentCheck
from .comparison_pass import Comparisons
from .context import AnalysisContext
from .main_pass import MainPass, TreatmentAggregates
from .model_checks import ModelCheck


@dataclass(frozen=True)
class Analysis:
    """The estimates and the data of the findings, before any message is formatted."""

    treatments: tuple[TreatmentResult, ...]
    overall: Overall
    policy: Policy | Skipped
    findings: tuple[FindingData, ...]
    advice: PolicySelection | None


def assemble_analysis(
    main_pass: MainPass,
    assignments: Sequence[AssignmentCheck],
    models: Sequence[ModelCheck],
    comparisons: Comparisons,
    disclosure: DisclosureControl,
) -> Analysis:
    context, policy, advice = main_pass.context, comparisons.candidates, None
    experiment = context.experiment
    if not isinstance(policy, Skipped):
        trusts_model = all(model.withheld_reason != "seen rows" for model in models)
        advice = recommend_policy(
            policy, disclosure, trusts_model, context.words, context.settings.seed
        )
    inferences = [
        discount_pooling(item.headline.infer_metrics(), context.samples, item.treatment)
        for item in main_pass.treatments
    ]
    treatment_verdicts = verdicts.compute_verdicts(
        experiment, inferences, [model.withheld_reason for model in models]
    )
    results, findings = [], list(main_pass.findings)
    breakdown_results = breakdowns.apply_holm_correction(
        [
            _conclude_breakdowns(context.samples.main.weights, treatment, model, verdict, advice)
            for treatment, model, verdict in zip(
                experiment.treatments, models, treatment_verdicts, strict=True
            )
        ]
    )
    for index, aggregates in enumerate(main_pass.treatments):
        rivals = (_attach_gain(rival(disclosure), advice) for rival in comparisons.rivals[index])
        result = _build_treatment_result(
            context,
            aggregates,
            assignments[index],
            models[index],
            treatment_verdicts[index],
            rivals,
            disclosure,
        )
        results.append(result := replace(result, breakdowns=breakdown_results[index]))
        findings += [*assignments[index].findings, *models[index].findings]
        findings += verdicts.collect_findings(experiment, aggregates.treatment, treatment_verdicts)
        findings += _generate_findings(context, aggregates, result)
        if result.verdict.obstacle != "seen rows":  # leakage invalidates these diagnostics
            is_recommended = advice.sample_arms == index + 1 if advice else None
            findings += segments.collect_findings(
                models[index].segments, result.name, is_recommended
            )
            if not isinstance(result.calibration, Skipped):
                findings += calibration.collect_findings(result.calibration, result.name)
    policy_result = advice.policy if advice else cast(Skipped, policy)
    return Analysis(tuple(results), comparisons.overall, policy_result, tuple(findings), advice)


def _conclude_breakdowns(
    sample_weights: Floats,
    treatment: Treatment,
    model: ModelCheck,
    verdict: Verdict,
    advice: PolicySelection | None,
) -> list[Breakdown]:
    treated_fraction = (
        (advice.sample_arms == treatment.index + 1) * advice.affordable_fraction if advice else None
    )
    is_ranking_evaluated = verdict.ranking != "withheld"
    return [
        breakdown.finalize(treated_fraction, sample_weights, is_ranking_evaluated)
        for breakdown in model.breakdowns
    ]


def _attach_gain(rival: Rival, advice: PolicySelection | None) -> Rival:
    gain, difference = (advice.rival_gains if advice else {}).get(rival.name, (None, None))
    return replace(rival, gain=gain, gain_difference=difference)


def _build_treatment_result(
    context: AnalysisContext,
    aggregates: TreatmentAggregates,
    assignment: AssignmentCheck,
    model: ModelCheck,
    verdict: Verdict,
    rivals: Iterator[Rival],
    disclosure: DisclosureControl,
) -> TreatmentResult:
    experiment, seed = context.experiment, context.settings.seed
    treatment, control, skip_reason = (
        aggregates.treatment,
        experiment.control,
        assignment.skip_reason,
    )
    adjusted: Adjusted | Skipped = NOT_ADJUSTED
    if experiment.is_adjusted:
        adjusted = (
            make_withheld_estimates(skip_reason)
            if skip_reason
            else aggregates.headline.build_result(disclosure, seed)
        )
    overlap_result = assignment.overlap
    if assignment.blocking_reason and not isinstance(overlap_result, Skipped):
        overlap_result = assignment.blocking_reason
    sensitivity_result: Sensitivity | Skipped = sensitivity.NOT_NEEDED
    if aggregates.sensitivity and assignment.is_clearly_not_random:
        ate = getattr(overlap_result if skip_reason else adjusted, "ate", None)
        sensitivity_result = (
            aggregates.sensitivity(ate) if isinstance(ate, Estimate) else skip_reason or NO_OVERLAP
        )
    empirical = aggregates.empirical.build_result(disclosure, seed)
    on_treated = OnTreated((adjusted if isinstance(adjusted, Adjusted) else empirical).ate, 1.0)
    if assignment.blocking_reason:
        on_treated = OnTreated(assignment.blocking_reason)
    elif aggregates.on_treated:
        on_treated = aggregates.on_treated()
    standalone_results: dict[str, Any] = {
        name: resolve_deferred(deferred) for name, deferred in aggregates.standalone.items()
    }
    return TreatmentResult(
        name=treatment.group.name,
        label=treatment.group.label,
        n_treated=treatment.group.row_count,
        n_control=control.row_count,
        mean_treated=treatment.group.mean,
        mean_control=control.mean,
        dropped_treated=treatment.group.dropped_count,
        dropped_control=control.dropped_count,
        verdict=verdict,
        empirical=empirical,
        adjusted=adjusted,
        overlap=overlap_result,
        sensitivity=sensitivity_result,
        calibration=model.calibration,
        rivals=tuple(rivals),
        segments=model.segments.result,
        importance=aggregates.importance,
        randomization=assignment.randomization,
        balance=aggregates.balance.build_result(context.words)
        if aggregates.balance
        else NO_FEATURES,
        is_confounded=treatment.comparison.excludes_rows
        or treatment.has_varying_declared_propensity
        or assignment.is_clearly_not_random,
        on_treated=on_treated.effect,
        on_treated_share=on_treated.share,
        **standalone_results,
    )


def _generate_findings(
    context: AnalysisContext, aggregates: TreatmentAggregates, result: TreatmentResult
) -> Iterator[FindingData]:
    treatment, name = aggregates.treatment, result.name
    yield from breakdowns.collect_findings(result.breakdowns, name)
    if not isinstance(result.randomization, Skipped):
        are_groups_comparable = not (
            result.is_withheld or getattr(result.positivity, "violated", False)
        )
        effects = aggregates.get_effects() if are_groups_comparable else ()
        yield from randomization.collect_findings(
            result.randomization, context.experiment.outcome.sign, treatment, effects
        )
    if not isinstance(result.positivity, Skipped):
        yield from overlap.collect_findings(
            treatment, result.positivity, context.samples.main.scored, context.words
        )
        if not isinstance(result.balance, Skipped) and not result.is_withheld:
            yield from balance.collect_findings(result.balance, result.positivity, name)
    yield from standalone.collect_findings(result)


def describe_method(context: AnalysisContext, baseline: tuple[str, ...]) -> Method:
    experiment, samples, nuisance_models = (
        context.experiment,
        context.samples,
        context.fit.nuisance_models,
    )
    strata = [
        adjustment.table
        for comparison in nuisance_models.comparisons
        for adjustment in comparison.strata
    ]
    groupings = (table.grouping for table in (*strata, *nuisance_models.outcome_strata))
    return Method(
        estimator=experiment.estimator,
        level=context.settings.level,
        sample_rows=context.fit.training_row_count,
        folds=len(nuisance_models.outcome_models[0].models)
        if nuisance_models.outcome_models
        else None,
        outcome_models=tuple(model.name for model in nuisance_models.outcome_models),
        propensity_models=tuple(
            comparison.propensity.model.name if comparison.is_modelled else "the share treated"
            for comparison in nuisance_models.comparisons
            if comparison.propensity
        ),
        strata=tuple(
            dict.fromkeys(describe_grouping(grouping, context.words) for grouping in groupings)
        ),
        widening=max(treatment.se_inflation for treatment in experiment.treatments),
        is_pooled=not samples.largest.is_complete,
        cluster=context.dataset.roles.cluster,
        clusters=context.cluster_count,
        baseline=baseline,
        population=experiment.population_size if context.settings.weight else None,
    )
