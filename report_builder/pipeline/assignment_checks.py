"""Checks of the treatment assignment, which decide whether estimates can be read as effects."""

from dataclasses import dataclass

from ..diagnostics import overlap, randomization
from ..diagnostics.common import NO_OVERLAP, NOT_RANDOM, TABLE_DEFECT, resolve_deferred
from ..diagnostics.findings import FindingData
from ..nuisance.stages.overlap import MIN_OVERLAP_FRACTION
from ..results.common import Skipped
from ..results.performance import WithheldReason
from ..results.positivity import Overlap
from ..results.randomization import Randomization
from .context import AnalysisContext
from .main_pass import MainPass, TreatmentAggregates

_SKIP_REASONS: dict[WithheldReason | None, Skipped] = {
    "not random": NOT_RANDOM,
    "no overlap": NO_OVERLAP,
    "table defect": TABLE_DEFECT,
}


@dataclass(frozen=True)
class AssignmentCheck:
    """The evidence on how one treatment was assigned."""

    randomization: Randomization | Skipped
    overlap: Overlap | Skipped
    findings: tuple[FindingData, ...]
    withheld_reason: WithheldReason | None

    @property
    def skip_reason(self) -> Skipped | None:
        """Why the average effect on all rows is withheld; None if it is reported."""
        return _SKIP_REASONS.get(self.withheld_reason)

    @property
    def blocking_reason(self) -> Skipped | None:
        """Why no effect is reported, even on a part of the rows; None if some is."""
        return None if self.withheld_reason == "no overlap" else self.skip_reason

    @property
    def is_clearly_not_random(self) -> bool:
        test = self.randomization
        return isinstance(test, Randomization) and test.evidence == "clear"


def check_assignments(main_pass: MainPass) -> tuple[AssignmentCheck, ...]:
    context = main_pass.context
    tests = randomization.check_randomization(
        context.experiment, context.samples.main, context.fit, context.settings.seed
    )
    return tuple(
        _check_assignment(context, aggregates, test)
        for aggregates, test in zip(main_pass.treatments, tests, strict=True)
    )


def _check_assignment(
    context: AnalysisContext, aggregates: TreatmentAggregates, test: Randomization | Skipped
) -> AssignmentCheck:
    overlap_result, effects = resolve_deferred(aggregates.overlap), aggregates.get_effects()
    has_no_overlap = overlap_result is overlap.NO_COMPARABLE_ROWS
    findings = (
        [] if has_no_overlap else [*aggregates.contradictions(), *aggregates.drift(effects[1])]
    )
    if isinstance(test, Randomization):
        test = randomization.combine_evidence(
            test,
            context.experiment,
            context.fit,
            context.words,
            aggregates.treatment,
            aggregates.find_imbalanced_features(),
            effects,
        )
        findings += randomization.collect_blocking_findings(
            test, context.samples.main, context.fit, context.words, aggregates.treatment
        )
    withheld_reason: WithheldReason | None = None
    critical_ids = {finding.id for finding in findings if finding.level == "critical"}
    if critical_ids == {"sample_ratio_mismatch"} or any(
        finding.level == "critical" for finding in context.audit_findings
    ):
        withheld_reason = "table defect"
    elif critical_ids:
        withheld_reason = "not random"
    elif has_no_overlap or (
        isinstance(overlap_result, Overlap) and overlap_result.share < MIN_OVERLAP_FRACTION
    ):
        withheld_reason = "no overlap"
    return AssignmentCheck(test, overlap_result, tuple(findings), withheld_reason)
