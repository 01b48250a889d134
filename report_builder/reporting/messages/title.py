"""A report's default title."""

from collections.abc import Sequence

from ... import formatting as fmt
from ...results.report import Results, TreatmentResult
from .catalog import format_message, format_plural
from .selection import get_finding_ids


def build_default_title(results: Results) -> str:
    """Return a title that states the main finding of `results`."""
    outcome, treatments = results.outcome, results.treatments
    if results.review:
        return format_message("title.review", outcome=outcome.name)
    design = "observational" if "not_randomized" in get_finding_ids(results) else "randomized"
    for verdict, sign in (("positive", outcome.sign), ("negative", -outcome.sign)):
        if matching := [item for item in treatments if item.verdict.effect == verdict]:
            return format_plural(
                f"title.{design}.{'raises' if sign > 0 else 'lowers'}",
                len(matching),
                treatments=_describe_title_subject(matching, len(treatments)),
                mean=outcome.mean_name,
            )
    is_withheld = all(treatment.is_withheld for treatment in treatments)
    return format_plural(
        "title.withheld" if is_withheld else "title.unclear",
        len(treatments),
        treatment=treatments[0].label,
        outcome=outcome.name,
        mean=outcome.mean_name,
    )


def _describe_title_subject(treatments: Sequence[TreatmentResult], total_count: int) -> str:
    """Name one or two `treatments`. Count them if there are more, or their labels are long."""
    first, *others = treatments
    if not others or (len(others) == 1 and len(first.label + others[0].label) < 50):
        return fmt.listed([first.heading, *(other.label for other in others)])
    return format_message(
        f"title.subject.{'some' if len(treatments) < total_count else 'all'}",
        count=len(treatments),
        total=total_count,
    )
