"""Saved results as they are shown: in a style's terminology, and without what is withheld."""

from dataclasses import replace

from ...config.settings import ReportStyle
from ...results.common import Skipped
from ...results.report import Results
from .answers import build_answers
from .catalog import format_message
from .labels import apply_terminology
from .policy.recommendation import build_policy_answer
from .review import build_review_answers


def restyle_results(results: Results, style: ReportStyle) -> Results:
    """Return `results` with its labels and answers in the terminology of `style`, for display.

    Findings and segment descriptions keep the terminology that they were saved with.
    """
    if (words := results.words.apply_style(style)) != results.words:
        results = apply_terminology(results, words)
        if results.review:
            results = replace(results, summary=build_review_answers(results, results.review))
        elif "answer_evidence" not in results.unrecorded:
            results = replace(results, summary=build_answers(results))
    return hide_withheld_policy(results)


def hide_withheld_policy(results: Results) -> Results:
    """Return `results` without the values of policies if the decision is withheld.

    They stay in the saved results, for audit and for `assign --force`.
    """
    if not results.get_decision().is_withheld or isinstance(results.policy, Skipped):
        return results
    treatments = tuple(
        replace(
            treatment,
            rivals=tuple(
                replace(rival, gain=None, gain_difference=None) for rival in treatment.rivals
            ),
            breakdowns=tuple(
                replace(
                    breakdown,
                    groups=tuple(replace(group, share_treated=None) for group in breakdown.groups),
                )
                for breakdown in treatment.breakdowns
            ),
        )
        for treatment in results.treatments
    )
    return replace(
        results,
        summary=(*results.summary[:-1], build_policy_answer(results)),  # older releases gave one
        treatments=treatments,
        policy=Skipped(
            format_message("omissions.decision.reason"), format_message("omissions.decision.remedy")
        ),
        other_outcomes=tuple(
            replace(outcome, under_rule=None, change_under_rule="withheld")
            for outcome in results.other_outcomes
        ),
    )
