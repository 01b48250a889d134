"""The main pass over the rows, which aggregates for every diagnostic at once."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..aggregation.plan import AggregationPlan, Deferred
from ..diagnostics import balance, overlap, segments, sensitivity
from ..diagnostics.breakdowns import BreakdownPlan
from ..diagnostics.checks import data
from ..diagnostics.checks.assignment import plan_assignment_checks
from ..diagnostics.checks.drift import plan_drift_check
from ..diagnostics.checks.leakage import plan_leakage_check
from ..diagnostics.common import NO_EFFECTS, NO_FEATURES
from ..diagnostics.findings import FindingData, make_finding
from ..diagnostics.importance import compute_importance
from ..diagnostics.inputs.experiment import Treatment
from ..diagnostics.on_treated import OnTreated, plan_on_treated
from ..diagnostics.performance.calibration import CalibrationPlan
from ..diagnostics.performance.evaluation import Evaluation
from ..estimands.difference_in_means import DifferenceInMeans
from ..inference.intervals import Inference
from ..policy.candidates import Candidates, plan_candidates
from ..privacy.disclosure import DisclosureControl
from ..results.common import Skipped
from ..results.estimates import Estimate
from ..results.importance import Importance
from ..results.performance import Calibration
from ..results.positivity import Overlap
from ..results.randomization import Sensitivity
from ..runtime.threads import open_thread_pool
from . import standalone
from .context import AnalysisContext


@dataclass(frozen=True)
class ModelAggregates:
    """The aggregates that exist only for a treatment with predicted effects."""

    calibration: CalibrationPlan
    check_leakage: Callable[[Calibration | Skipped], Iterator[FindingData]] | None
    segments: Callable[[DisclosureControl], segments.SegmentsWithRows] | Skipped
    rivals: Mapping[str, Evaluation]


@dataclass(frozen=True)
class TreatmentAggregates:
    """One treatment's aggregates. Each callable finishes a diagnostic without reading a row."""

    treatment: Treatment
    empirical: Evaluation
    headline: Evaluation  # the adjusted one, if there is anything to adjust for
    score: ModelAggregates | Skipped
    importance: Importance | Skipped
    standalone: Mapping[str, Deferred[Any] | Skipped]  # by name; see `standalone`
    overlap: Deferred[Overlap | Skipped] | Skipped
    balance: balance.BalancePlan | None
    sensitivity: Callable[[Estimate], Sensitivity] | None
    contradictions: Deferred[list[FindingData]]
    drift: Callable[[Inference], Iterator[FindingData]]
    on_treated: Deferred[OnTreated] | None  # None if the ATT equals the ATE
    breakdowns: tuple[BreakdownPlan, ...]

    def get_effects(self) -> tuple[Inference, Inference]:
        """Return the empirical ATE and the headline ATE."""
        return self.empirical.infer_metrics()["ate"], self.headline.infer_metrics()["ate"]

    def find_imbalanced_features(self) -> dict[str, float]:
        return self.balance.find_imbalanced_features() if self.balance else {}


@dataclass(frozen=True)
class MainPass:
    context: AnalysisContext
    treatments: tuple[TreatmentAggregates, ...]
    candidates: Candidates | Skipped
    findings: tuple[FindingData, ...]  # about the data as a whole

    def find_undetected_confounding(self) -> set[int]:
        """Return the imbalanced treatments, if the nuisance fit took any as randomized."""
        fit = self.context.fit
        if fit.independent_mask is not None or fit.sample.known_propensities:
            return set()
        imbalanced = {
            index
            for index, aggregates in enumerate(self.treatments)
            if aggregates.find_imbalanced_features()
        }
        return imbalanced if imbalanced.difference(fit.confounded_treatments) else set()


def run_main_pass(context: AnalysisContext) -> MainPass:
    experiment, samples = context.experiment, context.samples
    with open_thread_pool() as executor:
        check_future = executor.submit(tuple, _check_data(context))
        importances = list(
            executor.map(partial(_compute_importance, context), experiment.treatments)
        )
        findings = check_future.result()
    with context.plan_pass() as plan:
        treatments = tuple(
            _request_aggregates(context, plan, treatment, importance)
            for treatment, importance in zip(experiment.treatments, importances, strict=True)
        )
        candidates = plan_candidates(
            plan,
            experiment,
            samples,
            context.settings,
            context.prices,
            context.dataset.profile.incomplete_scores,
            [aggregates.headline for aggregates in treatments],
            [
                {} if isinstance(aggregates.score, Skipped) else aggregates.score.rivals
                for aggregates in treatments
            ],
        )
    return MainPass(context, treatments, candidates, findings)


def _check_data(context: AnalysisContext) -> Iterator[FindingData]:
    experiment, samples, dataset = context.experiment, context.samples, context.dataset
    yield from context.audit_findings
    yield from data.check_outcome_shape(experiment, samples.largest.scored.batch)
    yield from data.check_training_rows(context.training)
    yield from data.check_groups(experiment, dataset.profile.dropped_counts.total())
    yield from data.check_feature_leakage(context.fit, context.settings.seed)
    yield from data.check_weights(samples)
    detected_column = None if context.settings.cluster else dataset.roles.cluster
    has_id = detected_column not in (dataset.roles.outcome, *dataset.roles.score_columns)
    yield from data.check_clusters(detected_column, has_id, context.cluster_count)
    if columns := {replacement.column for replacement in dataset.batcher.replacements}:
        yield make_finding("amounts_rounded", columns=sorted(columns))


def _compute_importance(context: AnalysisContext, treatment: Treatment) -> Importance | Skipped:
    if treatment.effect_column is None or not context.experiment.features:
        return NO_FEATURES if treatment.effect_column else NO_EFFECTS
    return compute_importance(
        context.samples.main,
        context.training,
        treatment,
        treatment.effect_column,
        context.settings.seed,
    )


def _request_aggregates(
    context: AnalysisContext,
    plan: AggregationPlan,
    treatment: Treatment,
    importance: Importance | Skipped,
) -> TreatmentAggregates:
    experiment, samples, words = context.experiment, context.samples, context.words
    sample, score_column = samples.main.scored, samples.get_score_column(treatment)
    column = None if isinstance(score_column, Skipped) else score_column
    evaluate = partial(Evaluation, plan, experiment, samples, column=column)
    empirical = evaluate(DifferenceInMeans(treatment.index))
    headline = evaluate(treatment.estimand) if experiment.is_adjusted else empirical
    is_modelled = treatment.is_weighted and treatment.declared_propensity is None
    excludes_rows = treatment.comparison.excludes_rows
    att_differs_from_ate = is_modelled or treatment.has_varying_declared_propensity or excludes_rows
    return TreatmentAggregates(
        treatment=treatment,
        empirical=empirical,
        headline=headline,
        score=score_column
        if isinstance(score_column, Skipped)
        else _request_model_aggregates(context, plan, score_column, headline, importance),
        importance=importance,
        standalone=standalone.plan_diagnostics(plan, experiment, samples, treatment),
        overlap=overlap.plan_overlap(plan, experiment, sample, headline, words)
        if excludes_rows
        else overlap.NOT_NEEDED,
        balance=balance.BalancePlan(plan, sample, treatment) if experiment.features else None,
        sensitivity=sensitivity.plan_sensitivity(plan, experiment, treatment)
        if is_modelled
        else None,
        contradictions=plan_assignment_checks(
            plan, treatment, empirical, headline, bool(experiment.features)
        ),
        drift=plan_drift_check(plan, context.fit, treatment, context.dataset.periods),
        on_treated=plan_on_treated(plan, treatment, experiment.outcome.sign)
        if att_differs_from_ate
        else None,
        breakdowns=tuple(
            BreakdownPlan(plan, experiment, samples.main, treatment, name, column)
            for name in context.dataset.roles.breakdowns
        ),
    )


def _request_model_aggregates(
    context: AnalysisContext,
    plan: AggregationPlan,
    column: str,
    headline: Evaluation,
    importance: Importance | Skipped,
) -> ModelAggregates:
    experiment, samples, treatment = context.experiment, context.samples, headline.treatment
    assumes_no_leakage = context.training is None and not context.settings.fit
    return ModelAggregates(
        calibration=CalibrationPlan(plan, headline),
        check_leakage=plan_leakage_check(plan, headline, bool(experiment.features))
        if assumes_no_leakage
        else None,
        segments=importance
        if isinstance(importance, Skipped)
        else segments.plan_segments(
            plan,
            experiment,
            samples,
            treatment,
            column,
            importance,
            context.words,
            context.settings.seed,
        ),
        rivals={
            name: Evaluation(plan, experiment, samples, treatment.estimand, name)
            for name in treatment.rivals
        },
    )
