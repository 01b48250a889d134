"""The leads of the optional sections: other outcomes, capping, breakdowns and the trend."""

from ... import formatting as fmt
from ...diagnostics.trend import find_score_reference, get_comparable_auucs
from ...results.estimates import Estimate
from ...results.other_outcomes import CappedOutcome
from ...results.report import Results, TreatmentResult
from ...results.review import ReviewSnapshot
from ...results.segments import Breakdown, Subgroup
from ...results.trend import Snapshot, Trend
from .catalog import format_message, format_plural
from .labels import get_secondary_outcome, get_treatment_labels
from .selection import get_finding_ids

MAX_SENTENCES = 4


def summarize_outcomes(results: Results) -> str:
    """Return which treatments change which secondary outcomes, guardrails first."""
    labels, sentences, unchanged_names = get_treatment_labels(results), [], []
    for secondary in sorted(results.other_outcomes, key=lambda item: not item.is_guardrail):
        outcome = get_secondary_outcome(results, secondary)
        role = "guardrail" if secondary.is_guardrail else "outcome"
        for change in ("rises", "falls"):
            if causes := [
                labels[effect.name] for effect in secondary.treatments if effect.change == change
            ]:
                sentences.append(
                    format_message(
                        f"follow_ups.outcomes.{role}.{change}",
                        mean=fmt.opening(outcome.mean_name),
                        treatments=fmt.treatments(causes, 3),
                    )
                )
        if all(effect.change == "unclear" for effect in secondary.treatments):
            unchanged_names.append(outcome.name)
    if overflow := sentences[MAX_SENTENCES:]:
        sentences[MAX_SENTENCES:] = [format_plural("follow_ups.outcomes.more", len(overflow))]
    if unchanged_names:
        outcomes = fmt.listed(unchanged_names, 4, "or")
        sentences.append(format_message("follow_ups.outcomes.unchanged", outcomes=outcomes))
    return " ".join(sentences) or format_message("follow_ups.outcomes.withheld")


def get_uncapped_effects(results: Results, capped: CappedOutcome) -> list[object]:
    """Return each treatment's ATE, or why it is missing, on the outcome of `capped` uncapped."""
    for secondary in results.other_outcomes:
        if secondary.name == capped.name:
            return [effect.ate for effect in secondary.treatments]
    return [treatment.headline.ate for treatment in results.treatments]


def summarize_cap(results: Results, capped: CappedOutcome) -> str:
    """Return how many rows the cap affects, and which effects remain significant under it."""
    outcome = get_secondary_outcome(results, capped)
    scope = format_message(
        "follow_ups.cap.scope" if capped.share else "follow_ups.cap.inactive",
        outcome=outcome.name,
        limit=outcome.total_unit.number(capped.limit, 9),
        share=fmt.share(capped.share, 1),
        rows=results.words.rows,
    )
    if not capped.share:
        return scope
    if not any(isinstance(effect.ate, Estimate) for effect in capped.treatments):
        return f"{scope} {format_message('follow_ups.cap.withheld')}"
    robust, fragile = [], []
    for treatment, effect, uncapped in zip(
        results.treatments, capped.treatments, get_uncapped_effects(results, capped), strict=True
    ):
        if isinstance(uncapped, Estimate) and isinstance(effect.ate, Estimate):
            if not effect.ate.covers_zero and effect.ate.value * uncapped.value > 0:
                robust.append(treatment.label)
            elif not uncapped.covers_zero:
                fragile.append(treatment.label)
    conclusion = " ".join(
        format_message(f"follow_ups.cap.effect.{variant}", treatments=fmt.treatments(labels, 3))
        for variant, labels in (("robust", robust), ("fragile", fragile))
        if labels
    )
    return f"{scope} {conclusion or format_message('follow_ups.cap.no_effect')}"


def get_group_label(breakdown: Breakdown, group: Subgroup) -> str:
    """Return the display label of `group`. The values of a 0/1 column read as "no" and "yes"."""
    if len(breakdown.groups) == 1:
        return format_message("follow_ups.group.all")
    is_binary = {other.label for other in breakdown.groups} - {"(missing)"} == {"0", "1"}
    if is_binary and group.label != "(missing)":
        return format_message(f"follow_ups.group.{'yes' if group.label == '1' else 'no'}")
    return group.label


def get_breakdowns(results: Results, column: str) -> list[tuple[TreatmentResult, Breakdown]]:
    """Return each treatment that has a breakdown by `column`, with that breakdown."""
    return [
        (treatment, breakdown)
        for treatment in results.treatments
        for breakdown in treatment.breakdowns
        if breakdown.column == column
    ]


def summarize_breakdown(results: Results, column: str) -> str:
    """Return whether each treatment's effect differs between the groups of `column`."""
    breakdowns, label = get_breakdowns(results, column), results.words.quoted(column)
    if any(breakdown.follows_treatment for _, breakdown in breakdowns):
        return format_message("follow_ups.breakdown.confounded", column=label)
    sentences, homogeneous = [], []
    for treatment, breakdown in breakdowns:
        if breakdown.differs:
            lowest, *_, highest = sorted(breakdown.groups, key=lambda group: group.ate.value)
            sentences.append(
                format_message(
                    "follow_ups.breakdown.differs",
                    treatment=treatment.label,
                    column=label,
                    low_effect=results.outcome.unit.full(lowest.ate),
                    low_group=get_group_label(breakdown, lowest),
                    high_effect=results.outcome.unit.value(highest.ate),
                    high_group=get_group_label(breakdown, highest),
                )
            )
        elif breakdown.p_value is not None:
            homogeneous.append(treatment.label)
    if homogeneous:
        treatments = fmt.treatments(homogeneous, 3, "or")
        sentences.append(
            format_message("follow_ups.breakdown.similar", treatments=treatments, column=label)
        )
    return " ".join(sentences[:MAX_SENTENCES]) or format_message(
        "follow_ups.breakdown.untestable", column=label
    )


def summarize_trend(results: Results, trend: Trend) -> str:
    """Return whether the model has decayed or its scores have drifted since earlier reports."""
    finding_ids = get_finding_ids(results)
    ranking = scores = "unknown"
    if any(get_comparable_auucs(trend, index) for index in range(len(results.treatments))):
        ranking = "decayed" if "model_decayed" in finding_ids else "stable"
    if any(find_score_reference(trend, index) for index in range(len(results.treatments))):
        scores = "drifted" if "scores_drifted" in finding_ids else "stable"
    reports = format_plural("counts.earlier_reports", len(trend.reports) - 1)
    return format_message(f"follow_ups.trend.{ranking}.{scores}", reports=reports)


def get_report_label(snapshot: Snapshot | ReviewSnapshot) -> str:
    """Return the date and title of an earlier report. The current report has no digest yet."""
    return format_message(
        "labels.earlier_report" if snapshot.digest else "labels.current_report",
        date=snapshot.created[:10],
        title=fmt.shorten(snapshot.title, 40),
    )
