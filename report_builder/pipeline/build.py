"""The pipeline's entry point, which runs the stages in order."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

# Imported before any thread starts: a concurrent import can expose a partly initialized module.
import pandas  # noqa: F401

from ..config.settings import (
    ESTIMATOR_OPTIONS,
    Dialect,
    ReportStyle,
    RunOptions,
    Settings,
    parse_group,
)
from ..data.preparation.flow_metadata import read_flow
from ..diagnostics import trend
from ..io.dask.cluster import open_reader_factory, run_with_stable_rows
from ..models.supplied import add_placeholder_columns, extract_supplied_scores
from ..policy.decision import add_decision, drop_rule_claims
from ..privacy.disclosure import DisclosureControl
from ..reporting.messages.answers import build_answers
from ..reporting.messages.baseline import describe_baseline
from ..reporting.messages.findings import build_findings
from ..reporting.messages.labels import apply_terminology
from ..reporting.messages.skip_reasons import resolve_skip_reasons
from ..results.report import FORMAT_VERSION, Provenance, Results
from ..results.terminology import Terminology
from ..results.trend import Snapshot
from ..runtime.progress import NullProgress, Progress
from ..runtime.threads import limit_blas_threads
from .assembly import Analysis, assemble_analysis, describe_method
from .assignment_checks import check_assignments
from .comparison_pass import run_comparison_pass
from .context import AnalysisContext
from .exposed_amounts import round_exposed_amounts
from .history import build_history, build_trend, load_previous_reports
from .inputs import ProfiledInputs, check_labels, open_sources, profile_inputs
from .main_pass import MainPass, run_main_pass
from .model_checks import check_models
from .outcome_classes import list_outcome_classes
from .preparation import prepare_context
from .provenance import build_provenance, get_creation_time
from .score_columns import score_sources
from .secondary_outcomes import SecondaryResults, estimate_secondary_outcomes


@dataclass(frozen=True)
class RecordedState:
    """Values from an earlier build, for a build that verifies or reviews it."""

    words: Terminology
    dialect: Mapping[str, str] | None = None
    history: Sequence[Snapshot] = ()  # the earlier reports in its trend


class PipelineOutput(NamedTuple):
    results: Results
    input_paths: tuple[Path, ...]  # which no output may overwrite
    model: Any = None  # the baseline of --fit, or the model that scored the rows


def compute_results(
    data: Any,
    model: Any,
    options: Mapping[str, Any],
    progress: Progress | None = None,
    recorded: RecordedState | None = None,
) -> PipelineOutput:
    """Compute the results for the arguments of `build_report`. No file is written."""
    estimators = {
        name: options[name] for name in ESTIMATOR_OPTIONS if options.get(name) is not None
    }
    options, supplied = extract_supplied_scores(options)
    settings, dialect = parse_group(Settings, options), parse_group(Dialect, options)
    style, run = parse_group(ReportStyle, options), parse_group(RunOptions, options)
    add_placeholder_columns(settings, supplied).validate(has_model=model is not None)
    created, progress = get_creation_time(), progress or NullProgress()
    previous_reports = load_previous_reports(run.previous)
    recorded = recorded or RecordedState(Terminology().apply_style(style))

    def run_stages(data: Any, train: Any) -> PipelineOutput:
        sources = open_sources(data, train, settings, dialect, recorded.dialect)
        with (
            limit_blas_threads(),
            open_reader_factory(sources.table, run.scheduler, progress) as open_reader,
        ):
            scored = score_sources(data, sources, model, supplied, open_reader, progress)
            profiled = profile_inputs(scored.sources, open_reader, progress)
            check_labels(style, profiled)
            history = recorded.history or build_history(previous_reports, profiled)
            main_pass = _fit_and_aggregate(profiled, recorded.words, progress, estimators)
            analysis, secondary = _analyze_aggregates(main_pass)
            outcome_classes = list_outcome_classes(profiled.dataset)
        scoring = scored.scoring
        provenance = build_provenance(
            created,
            profiled.inputs,
            settings,
            dialect,
            scoring.model_type if scoring else None,
            {*estimators, *(score.option for score in supplied)},
            read_flow(data, profiled.inputs[0].rows, settings.treatment),
        )
        baseline = (
            describe_baseline(scoring.baseline_summary)
            if scoring and scoring.baseline_summary
            else ()
        )
        results = _build_results(main_pass.context, analysis, secondary, baseline, provenance)
        results = replace(results, outcome_classes=outcome_classes)
        findings = drop_rule_claims(analysis.findings + secondary.findings + scored.findings)
        if history:
            interim = replace(results, findings=build_findings(findings, results))
            report_trend = build_trend(history, interim, style.title)
            results = replace(results, trend=report_trend)
            findings += trend.collect_findings(report_trend)
        results = add_decision(replace(results, findings=build_findings(findings, results)))
        results = replace(results, summary=build_answers(results))
        paths = (*sources.paths, *(path for path in run.previous if isinstance(path, Path)))
        return PipelineOutput(results, paths, scoring.model if scoring else None)

    return run_with_stable_rows(run_stages, data, run.train, address=run.scheduler)


def _fit_and_aggregate(
    profiled: ProfiledInputs, words: Terminology, progress: Progress, estimators: Mapping[str, Any]
) -> MainPass:
    """Fit the nuisance models and run the main pass; repeat either if its input must change."""

    def prepare(confounded: Collection[int] = ()) -> AnalysisContext:
        context = prepare_context(profiled, words, progress, estimators, confounded)
        if (dataset := round_exposed_amounts(context)) is None:
            return context
        del context
        return prepare_context(
            replace(profiled, dataset=dataset), words, progress, estimators, confounded
        )

    main_pass = run_main_pass(prepare())
    if confounded := main_pass.find_undetected_confounding():  # too weak to show in the sample
        del main_pass  # or two sets of samples would be in memory at once
        return run_main_pass(prepare(confounded))
    return main_pass


def _analyze_aggregates(main_pass: MainPass) -> tuple[Analysis, SecondaryResults]:
    """Run the stages after the main pass. They register their row sets in one `disclosure`."""
    context, experiment = main_pass.context, main_pass.context.experiment
    batch = context.samples.main.scored.batch
    nonzero_mask = batch.outcome != experiment.zero_amount if experiment.is_sparse else None
    disclosure = DisclosureControl(batch.arm, nonzero_mask)
    assignments = check_assignments(main_pass)
    models = check_models(main_pass, assignments, disclosure)
    comparisons = run_comparison_pass(main_pass, assignments)
    analysis = assemble_analysis(main_pass, assignments, models, comparisons, disclosure)
    return analysis, estimate_secondary_outcomes(context, assignments, analysis.advice)


def _build_results(
    context: AnalysisContext,
    analysis: Analysis,
    secondary: SecondaryResults,
    baseline: tuple[str, ...],
    provenance: Provenance,
) -> Results:
    """Return the results without findings and summary, whose messages are formatted from them."""
    experiment = context.experiment
    results = Results(
        format_version=FORMAT_VERSION,
        outcome=experiment.outcome,
        control=experiment.control.name,
        control_label=experiment.control.label,
        n_rows=experiment.row_count,
        summary=(),
        treatments=analysis.treatments,
        overall=analysis.overall,
        policy=analysis.policy,
        findings=(),
        method=describe_method(context, baseline),
        provenance=provenance,
        other_outcomes=secondary.outcomes,
        capped=secondary.capped,
    )
    return apply_terminology(resolve_skip_reasons(results, context.words), context.words)
