"""A second pass, for estimates that combine aggregates or depend on the main pass.

A report on one treatment without rivals usually requests nothing here, so no row is read.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..diagnostics.common import NOT_ADJUSTED
from ..diagnostics.performance.overall import make_withheld_estimates, plan_overall
from ..diagnostics.performance.rivals import plan_rival
from ..policy.candidates import Candidates, plan_recalibrated_candidates
from ..privacy.disclosure import DisclosureControl
from ..results.common import Skipped
from ..results.performance import Overall, Rival
from .assignment_checks import AssignmentCheck
from .main_pass import MainPass


@dataclass(frozen=True)
class Comparisons:
    overall: Overall
    rivals: tuple[tuple[Callable[[DisclosureControl], Rival], ...], ...]  # by treatment
    candidates: Candidates | Skipped


def run_comparison_pass(
    main_pass: MainPass,
    assignments: Sequence[AssignmentCheck],
) -> Comparisons:
    experiment, treatments = main_pass.context.experiment, main_pass.treatments
    skip_reason = next((check.skip_reason for check in assignments if check.skip_reason), None)
    candidates = main_pass.candidates
    blocking_reason = next(filter(None, (check.blocking_reason for check in assignments)), None)
    with main_pass.context.plan_pass() as plan:
        rivals = tuple(
            tuple(
                plan_rival(plan, experiment, aggregates.headline, rival, name)
                for name, rival in aggregates.score.rivals.items()
            )
            if not (isinstance(aggregates.score, Skipped) or assignment.withheld_reason)
            and "auuc" in aggregates.headline.metrics
            else ()
            for aggregates, assignment in zip(treatments, assignments, strict=True)
        )
        if not isinstance(candidates, Skipped):
            candidates = blocking_reason or plan_recalibrated_candidates(candidates, plan)
        get_empirical = plan_overall(
            plan, experiment.outcome.sign, [aggregates.empirical for aggregates in treatments]
        )
        get_headline = None
        if experiment.is_adjusted and not skip_reason:
            get_headline = plan_overall(
                plan, experiment.outcome.sign, [aggregates.headline for aggregates in treatments]
            )
    adjusted = (
        make_withheld_estimates(skip_reason)
        if experiment.is_adjusted and skip_reason
        else NOT_ADJUSTED
    )
    return Comparisons(
        Overall(get_empirical(), get_headline() if get_headline else adjusted), rivals, candidates
    )
