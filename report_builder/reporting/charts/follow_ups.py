"""Other outcomes, breakdowns, and the trend since earlier reports."""

from ... import formatting
from ...results.estimates import Estimate
from ..messages.optional_sections import get_breakdowns, get_group_label, get_report_label
from .components.intervals import IntervalRow, add_intervals
from .components.labels import format_benefit_title
from .components.panels import ChartBuilder, PanelGrid

MAX_REPORTS = 12


def plot_outcomes(builder: ChartBuilder) -> PanelGrid | None:
    """Plot relative lifts, so that outcomes in different units share a scale."""
    results = builder.results
    for index, treatment in enumerate(results.treatments if results.other_outcomes else ()):
        primary = [] if treatment.is_withheld else [(results.outcome.name, treatment.headline)]
        rows = [
            IntervalRow(name, effect.relative)
            for name, effect in [
                *primary,
                *(
                    (results.words.quoted(outcome.name), outcome.treatments[index])
                    for outcome in results.other_outcomes
                ),
            ]
            if isinstance(effect.relative, Estimate) and effect.base and effect.base.value > 0
        ]
        if rows:
            builder.add_panel(treatment)
            add_intervals(builder, rows, "Relative lift (%)", formatting.PERCENT)
    return builder.build_grid(shared_axes="x")


def plot_breakdown(column: str, builder: ChartBuilder) -> PanelGrid | None:
    results = builder.results
    for treatment, breakdown in get_breakdowns(results, column):
        if breakdown.groups[1:]:
            builder.add_panel(treatment)
            rows = [
                IntervalRow(get_group_label(breakdown, group), group.ate)
                for group in breakdown.groups
            ]
            add_intervals(
                builder, rows, format_benefit_title(results, "Effect"), results.outcome.unit
            )
    return builder.build_grid(shared_axes="x")


def plot_trend(builder: ChartBuilder) -> PanelGrid | None:
    results, unit = builder.results, builder.results.outcome.unit
    reports = results.trend.reports[-MAX_REPORTS:] if results.trend else ()
    for index, treatment in enumerate(results.treatments):
        for metric, name in (("ate", "Effect"), ("auuc", "AUUC")):
            rows = [
                IntervalRow(get_report_label(report), estimate)
                for report in reports
                if (estimate := getattr(report.treatments[index], metric))
            ]
            if rows[1:]:
                builder.add_panel(treatment, name)
                add_intervals(builder, rows, format_benefit_title(results, name), unit)
    return builder.build_grid(shared_axes="")
