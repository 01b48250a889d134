"""The summary chart: the recommended policy and its alternatives, or else the effects."""

from collections.abc import Iterator

from ...results.common import Skipped
from ...results.estimates import Estimate
from ...results.policy import Policy
from ...results.report import Results, TreatmentResult
from ..messages.policy import policy_descriptions
from .components.colours import CHOSEN, CONTROL, get_colour
from .components.intervals import IntervalRow, add_intervals
from .components.labels import format_benefit_title, wrap_label
from .components.panels import ChartBuilder, PanelGrid

MAX_POLICIES, MAX_EFFECTS = 4, 6


def plot_summary(builder: ChartBuilder) -> PanelGrid | None:
    results, outcome = builder.results, builder.results.outcome
    if not isinstance(policy := results.policy, Skipped):
        rows, unit = _create_policy_rows(results, policy), results.money
        title = wrap_label(policy_descriptions.get_gain_heading(results), 34, 2)
    else:
        rows = [
            row
            for treatment in results.treatments
            for row in _generate_effect_rows(results, treatment)
        ]
        if len(rows) > MAX_EFFECTS:
            rows.sort(key=lambda row: -outcome.sign * getattr(row.estimate, "value", 0))
        rows, unit = rows[:MAX_EFFECTS], outcome.unit
        title = format_benefit_title(results, "Effect")
    if rows:
        builder.add_panel()
        add_intervals(builder, rows, title, unit, row_spacing=11, as_bars=True)
    return builder.build_grid()


def _create_policy_rows(results: Results, policy: Policy) -> list[IntervalRow]:
    """Return the recommended policy, then the best alternatives by descending gain."""
    recommended = policy.recommendation
    candidates: dict[tuple[str, str | None], tuple[str, Estimate]] = {}
    for treatment, treat_all in zip(results.treatments, policy.simple_rules, strict=True):
        audience = policy_descriptions.describe_audience(results, treat_all)
        label = f"{treatment.heading} to {audience}"
        candidates["everybody", treatment.name] = label, treat_all.gain
    if policy.gain and policy.share_treated and not results.has_leakage:
        candidates["model", None] = "Follow the model", policy.gain
    if policy.short_rule:
        candidates["short", None] = "Follow a short rule", policy.short_rule.gain
    name, _ = candidates.pop((recommended.rule, recommended.treatment), ("Treat nobody", None))
    others = sorted(candidates.values(), key=lambda item: -item[1].value)[: MAX_POLICIES - 1]
    return [
        IntervalRow(f"{name} (recommended)", recommended.gain.scale(policy.audience), CHOSEN),
        *(IntervalRow(label, gain.scale(policy.audience), CONTROL) for label, gain in others),
    ]


def _generate_effect_rows(results: Results, treatment: TreatmentResult) -> Iterator[IntervalRow]:
    colour, name = get_colour(results, treatment), treatment.heading
    if treatment.is_withheld and isinstance(treatment.on_treated, Estimate):
        yield IntervalRow(f"{name}, among the treated", treatment.on_treated, colour)
    elif not isinstance(treatment.overlap, Skipped):
        yield IntervalRow(
            f"{name}, comparable {results.words.rows} only", treatment.overlap.ate, colour
        )
    elif isinstance(ate := treatment.headline.ate, Estimate) and not treatment.is_withheld:
        yield IntervalRow(name, ate, colour)
