"""Net gain against the fraction treated, and gain against cost."""

from dataclasses import replace

import altair as alt

from ...results.common import Skipped
from ..messages.policy import policy_descriptions
from .components.colours import MUTED
from .components.encodings import (
    COLOUR,
    REFERENCE_STYLE,
    TOOLTIP,
    X,
    Y,
    create_layer,
    create_x,
    create_y,
    get_currency_format,
)
from .components.labels import wrap_label
from .components.panels import ChartBuilder, PanelGrid
from .performance import add_band, add_line, create_band_layers


def _add_policy_panel(builder: ChartBuilder) -> None:
    """Start a panel, in the treatment's colour if there is only one treatment."""
    first, *others = builder.results.treatments
    builder.add_panel(None if others else first)


def _create_marker_layers(dataset: str, label: str) -> list[alt.Chart]:
    """Return a vertical rule with `label` above the plot area."""
    base = create_layer(dataset).encode(X)
    above = alt.YValue(-8)  # type: ignore[no-untyped-call]
    return [
        base.mark_rule(color=MUTED),
        base.mark_text(clip=False).encode(above, alt.TextValue(label)),
    ]


def plot_net_gain(builder: ChartBuilder) -> PanelGrid | None:
    results = builder.results
    if isinstance(policy := results.policy, Skipped) or policy.curve is None:
        return None
    _add_policy_panel(builder)
    unit = replace(results.money, factor=policy.audience)
    add_band(builder, policy.curve.shares, policy.curve.net_gain, unit)
    add_line(builder, "Treating nobody", [0, 1], [0, 0])
    if policy.recommendation.rule == "model" and not policy.budget:
        fraction = policy.share_treated / (1 - policy.share_without_recommendation)
        builder.add_rows("recommended", [{"x": min(fraction, 1.0)}])
    title = wrap_label(policy_descriptions.get_gain_heading(results), 28, 2)
    layers = create_band_layers(builder, title, ["Treating nobody"], unit.currency)
    return builder.build_grid(layers + _create_marker_layers("recommended", "Recommended"), 170)


def plot_spending(builder: ChartBuilder) -> PanelGrid | None:
    if isinstance(policy := builder.results.policy, Skipped) or len(policy.spending) < 2:
        return None
    _add_policy_panel(builder)
    audience_size, money = policy.audience, builder.results.money
    if policy.spending[0].spend:
        builder.add_rows("gain", [{"x": 0, "y": 0, "low": 0, "high": 0, "tooltip": "No spend"}])
    for point in policy.spending:
        gain, cost = point.gain.scale(audience_size), point.spend * audience_size
        tooltip = f"Spend {money.number(cost, 2)}: gain {money.phrase(gain)}"
        interval = {"y": gain.value, "low": gain.low, "high": gain.high}
        builder.add_rows("gain", [{"x": cost, **interval, "tooltip": tooltip}])
    max_cost, axis = policy.spending[-1].spend * audience_size, get_currency_format(money.currency)
    builder.add_rows("break_even", [{"x": 0, "y": 0}, {"x": max_cost, "y": max_cost}])
    if policy.budget and policy.budget <= max_cost:
        builder.add_rows("budget", [{"x": policy.budget}])
    x = create_x("Spend", alt.Scale(domain=[0, max_cost], nice=False), **axis)
    y = create_y("Gain before costs", field="low", **axis)
    layers = [
        create_layer("gain").mark_area(opacity=0.16).encode(x, y, alt.Y2("high"), COLOUR),
        create_layer("break_even").mark_line(**REFERENCE_STYLE).encode(X, Y),
        *_create_marker_layers("budget", "Budget"),
        create_layer("gain").mark_line(strokeWidth=2).encode(X, Y, COLOUR),
        create_layer("gain").mark_circle(size=30, opacity=1).encode(X, Y, COLOUR, *TOOLTIP),
    ]
    return builder.build_grid(layers, 150)
