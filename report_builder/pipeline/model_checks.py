"""Each model's segments, calibration and breakdowns, and the check for leakage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..diagnostics.breakdowns import PendingBreakdown
from ..diagnostics.findings import FindingData
from ..diagnostics.segments import SegmentsWithRows
from ..policy.estimates import PolicyEstimator
from ..privacy.disclosure import DisclosureControl
from ..results.common import Skipped
from ..results.performance import Calibration, WithheldReason
from .assignment_checks import AssignmentCheck
from .main_pass import MainPass, TreatmentAggregates


@dataclass(frozen=True)
class ModelCheck:
    segments: SegmentsWithRows
    calibration: Calibration | Skipped
    findings: tuple[FindingData, ...]
    withheld_reason: WithheldReason | None  # that of the assignment check, or else leakage
    breakdowns: tuple[PendingBreakdown, ...] = ()


def check_models(
    main_pass: MainPass, assignments: Sequence[AssignmentCheck], disclosure: DisclosureControl
) -> tuple[ModelCheck, ...]:
    """Finish each model's diagnostics. Row sets are reserved in order of importance."""
    pairs = list(zip(main_pass.treatments, assignments, strict=True))
    for aggregates in main_pass.treatments:
        aggregates.headline.reserve_metrics(disclosure)
        aggregates.empirical.reserve_metrics(disclosure)
    segments = [_finish_segments(*pair, disclosure) for pair in pairs]
    is_blocked = any(check.blocking_reason for check in assignments)
    if not (is_blocked or isinstance(main_pass.candidates, Skipped)):
        PolicyEstimator(main_pass.candidates, disclosure).register_model_rows()
    has_leakage = any(finding.id == "evaluated_on_training_rows" for finding in main_pass.findings)
    breakdowns = [
        ()
        if assignment.skip_reason
        else tuple(plan.build_result(disclosure) for plan in aggregates.breakdowns)
        for aggregates, assignment in pairs
    ]
    return tuple(
        replace(
            _check_model(*pair, treatment_segments, has_leakage, disclosure),
            breakdowns=treatment_breakdowns,
        )
        for pair, treatment_segments, treatment_breakdowns in zip(
            pairs, segments, breakdowns, strict=True
        )
    )


def _finish_segments(
    aggregates: TreatmentAggregates, assignment: AssignmentCheck, disclosure: DisclosureControl
) -> SegmentsWithRows:
    if isinstance(aggregates.score, Skipped):
        return SegmentsWithRows(aggregates.score)
    finish = assignment.blocking_reason or aggregates.score.segments
    return SegmentsWithRows(finish) if isinstance(finish, Skipped) else finish(disclosure)


def _check_model(
    aggregates: TreatmentAggregates,
    assignment: AssignmentCheck,
    segments: SegmentsWithRows,
    has_leakage: bool,
    disclosure: DisclosureControl,
) -> ModelCheck:
    if isinstance(score := aggregates.score, Skipped):
        return ModelCheck(segments, score, (), assignment.withheld_reason)
    calibration = score.calibration.build_result(disclosure)
    findings = tuple(score.check_leakage(calibration)) if score.check_leakage else ()
    has_leakage |= any(not finding.is_mild for finding in findings)
    return ModelCheck(
        segments,
        assignment.blocking_reason or calibration,
        findings,
        assignment.withheld_reason or ("seen rows" if has_leakage else None),
    )
