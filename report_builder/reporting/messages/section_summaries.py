"""The lead of each section: one or two sentences that state its result.

The templates call these functions at render time, so their text is not saved.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ... import formatting as fmt
from ...results.estimates import Estimate
from ...results.positivity import Overlap
from ...results.report import Results, TreatmentResult
from ...results.review import Review
from .catalog import format_message, format_plural
from .labels import join_labels
from .selection import get_computed_sections, group_by_verdict

type Treatments = Sequence[TreatmentResult]

_DIRECTIONS = ("positive", "negative", "unclear", "withheld")
# The verdicts of each section, in the order of their sentences.
_VERDICT_ORDER = {
    "effect": _DIRECTIONS,
    "ranking": _DIRECTIONS,
    "calibration": ("only_ranks", "calibrated", "off", "unclear"),
    "randomization": ("clear", "weak", "none"),
    "positivity": ("violated", "holds"),
}


def get_feature_limit(results: Results) -> int:
    """Return how many features a chart and its table show for each treatment."""
    treatment_count = len(results.treatments)
    return 12 if treatment_count == 1 else 7 if treatment_count <= 3 else 3


def _summarize_verdicts(
    results: Results, section: str, treatments: Treatments, get_verdict: Callable[[Any], str]
) -> str:
    """Return one sentence for each verdict that `get_verdict` gives to any of `treatments`."""
    groups, sentences = group_by_verdict(treatments, get_verdict), []
    for verdict in _VERDICT_ORDER[section]:
        if group := groups[verdict]:
            labels = join_labels(group)
            if len(group) == len(results.treatments) > 2:
                labels = format_message("sections.all_treatments", count=len(group))
            sentences.append(
                format_message(f"sections.verdict.{section}.{verdict}", treatments=labels)
            )
    return " ".join(sentences)


def summarize_effect(results: Results) -> str:
    return _summarize_verdicts(
        results, "effect", results.treatments, lambda treatment: treatment.verdict.effect
    )


def summarize_uplift(results: Results, plotted: Treatments) -> str:
    return _summarize_verdicts(
        results, "ranking", plotted, lambda treatment: treatment.verdict.ranking
    )


def summarize_calibration(results: Results, plotted: Treatments) -> str:
    def get_verdict(treatment: Any) -> str:
        verdict: str = treatment.calibration.verdict
        ranks_well = treatment.verdict.ranking == "positive"
        return "only_ranks" if verdict == "off" and ranks_well else verdict

    return _summarize_verdicts(results, "calibration", plotted, get_verdict)


def summarize_randomization(results: Results, tested: Treatments) -> str:
    return _summarize_verdicts(
        results, "randomization", tested, lambda treatment: treatment.randomization.evidence
    )


def summarize_positivity(results: Results, checked: Treatments) -> str:
    return _summarize_verdicts(
        results,
        "positivity",
        checked,
        lambda treatment: "violated" if treatment.positivity.violated else "holds",
    )


def summarize_qini(results: Results, plotted: Sequence[Any]) -> str:
    """Return the highest Qini score among the `plotted` treatments."""
    best = max(plotted, key=lambda treatment: treatment.empirical.qini.value)
    variant = "highest" if len(plotted) > 1 else "named" if len(results.treatments) > 1 else "only"
    sentence = format_message(
        f"sections.qini.{variant}",
        score=results.outcome.unit.phrase(best.empirical.qini),
        treatment=best.label,
    )
    # A treatment is plotted unless `is_confounded`, which an upgraded report may not record.
    names = {finding.treatment for finding in results.findings if finding.id == "not_randomized"}
    if any(treatment.name in names for treatment in plotted):
        return f"{sentence} {format_message('sections.qini.confounded')}"
    return sentence


def summarize_top_of_ranking(results: Results, plotted: Sequence[Any]) -> str:
    """Return the benefit in the top of the ranking, for the treatment with the highest AUTOC."""
    best = max(plotted, key=lambda treatment: treatment.headline.autoc.value)
    curves, unit = best.headline.curves, results.outcome.unit
    return format_message(
        f"sections.top.{'named' if len(results.treatments) > 1 else 'only'}",
        treatment=best.label,
        top_benefit=unit.phrase(curves.top),
        share=fmt.share(curves.level),
        rest_benefit=unit.value(curves.rest),
    )


def summarize_rivals(results: Results) -> str:
    """Return how many comparisons with rival scores the model wins and loses."""
    winners = [rival.winner for treatment in results.treatments for rival in treatment.rivals]
    wins, losses = winners.count("model"), winners.count("rival")
    if not (wins or losses):
        return format_plural("sections.rivals.unclear", len(winners))
    return format_message(
        f"sections.rivals.{'mixed' if wins and losses else 'wins' if wins else 'losses'}",
        comparisons=format_plural("counts.comparisons", len(winners)),
        wins=wins,
        losses=losses,
    )


def summarize_segments(results: Results) -> str:
    """Return the best and the worst segment of up to two treatments whose ranking beats random."""
    unit, sentences = results.outcome.unit, []
    for treatment, segmentation in get_computed_sections(results, "segments"):
        if treatment.verdict.ranking != "positive":
            continue
        best, worst, feature = segmentation.segments[0], segmentation.segments[-1], ""
        if segmentation.by_feature:
            split = segmentation.by_feature[0]
            ascending = sorted(split.segments, key=lambda segment: segment.predicted)
            best, worst, feature = ascending[-1], ascending[0], results.words.label(split.feature)
        sentences.append(
            format_message(
                f"sections.segments.{'by_feature' if segmentation.by_feature else 'by_tree'}",
                treatment=treatment.label,
                feature=feature,
                best_benefit=unit.full(best.observed),
                best_segment=best.description,
                worst_benefit=unit.value(worst.observed),
                worst_segment=worst.description,
            )
        )
    return " ".join(sentences[:2]) or format_message("sections.segments.unclear")


def summarize_importance(results: Results) -> str:
    """Return the top feature of up to three treatments, and any poorly fitting surrogate tree."""
    importances = get_computed_sections(results, "importance")
    sentences = [
        format_message(
            "sections.importance.top_feature",
            treatment=treatment.label,
            feature=results.words.label(importance.features[0].name),
            share=fmt.share(importance.features[0].gini),
        )
        for treatment, importance in importances[:3]
    ]
    if unfaithful := [
        treatment for treatment, importance in importances if not importance.is_faithful
    ]:
        labels = join_labels(unfaithful)
        sentences.append(format_message("sections.importance.unfaithful", treatments=labels))
    return " ".join(sentences)


def summarize_overlap(results: Results, treatment: TreatmentResult, overlap: Overlap) -> str:
    """Return the effect of `treatment` in its `overlap` region."""
    return format_message(
        "sections.overlap",
        rows=results.words.rows,
        treatment=treatment.label,
        mean=results.outcome.mean_name,
        change=results.outcome.unit.phrase(overlap.ate),
    )


def summarize_balance(results: Results) -> str:
    """Return the number of unbalanced features, for the treatment that has the most."""
    treatment, balance = max(
        get_computed_sections(results, "balance"), key=lambda pair: pair[1].unbalanced_before
    )
    if not balance.unbalanced_before:
        has_strata = any(test.strata for _, test in get_computed_sections(results, "randomization"))
        return format_message(f"sections.balance.{'on_average' if has_strata else 'balanced'}")
    variant = "remaining" if balance.unbalanced_after else "corrected"
    return format_message(
        f"sections.balance.{variant if balance.is_weighted else 'unweighted'}",
        treatment=treatment.label,
        count_before=balance.unbalanced_before,
        count_after=balance.unbalanced_after,
        features=format_plural("counts.features", balance.features),
    )


def summarize_sensitivity(results: Results) -> str:
    """Return the smallest E-value of any treatment."""
    treatment, sensitivity = min(
        get_computed_sections(results, "sensitivity"), key=lambda pair: pair[1].e_value
    )
    return format_message(
        f"sections.sensitivity.{'class' if results.outcome.is_class else 'numeric'}",
        treatment=treatment.label,
        e_value=fmt.fixed(sensitivity.e_value, 1),
    )


def summarize_att(results: Results, treatment: TreatmentResult) -> str:
    """Return the average effect of `treatment` on the treated rows."""
    assert isinstance(treatment.on_treated, Estimate)
    comparable_fraction = treatment.on_treated_share or 1
    return format_message(
        f"sections.att.{'some' if comparable_fraction < 1 else 'all'}",
        treatment=treatment.label,
        share=fmt.share(comparable_fraction),
        mean=results.outcome.mean_name,
        change=results.outcome.unit.phrase(treatment.on_treated),
    )


def summarize_campaign(results: Results, review: Review) -> str:
    """Return the realized and the expected gain per treated row."""
    return format_message(
        "sections.campaign",
        row=results.words.row,
        realized=results.money.phrase(review.delivered),
        expected=results.money.beside(review.promised.value, review.delivered),
    )
