"""Encoding channels and mark styles shared by the charts.

User text enters a chart only as data, a title or a quoted string, never as a field name.
"""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import altair as alt

from .colours import INK, MUTED
from .theme import LINE_HEIGHT

type Properties = dict[str, Any]

X, Y, X2, Y2 = alt.X("x:Q"), alt.Y("y:Q"), alt.X2("x2"), alt.Y2("y2")
COLOUR = alt.Color("colour:N", scale=None)
"""The row's `colour` value, which defaults to the panel's colour."""
TOOLTIP = alt.Description("tooltip:N"), alt.Tooltip("tooltip:N")
"""The description becomes an SVG `<title>`. The tooltip channel is for notebooks."""
DIAMOND_STYLE: Properties = {
    "shape": "diamond",
    "size": 45,
    "color": INK,
    "strokeWidth": 1,
    "opacity": 1,
}
REFERENCE_STYLE: Properties = {"color": MUTED, "strokeDash": [5, 4], "strokeWidth": 1.3}
PERCENT_AXIS: Properties = {"format": "%", "values": [0, 0.25, 0.5, 0.75, 1]}
UNIT_SCALE, PADDED_SCALE = alt.Scale(domain=[0, 1], nice=False), alt.Scale(zero=False, padding=10)
_DEFAULT_SCALE = alt.Scale()


@cache
def create_layer(dataset: str) -> alt.Chart:
    """Return a chart of the rows that `ChartBuilder.add_rows` adds to `dataset`."""
    return alt.Chart(alt.NamedData(dataset))


def create_x(title: str | list[str], scale: alt.Scale = _DEFAULT_SCALE, **axis: Any) -> alt.X:
    """Return an x channel with an axis. `axis` holds `alt.Axis` properties."""
    if "labelExpr" in axis:
        axis["labelFlush"] = 30  # prevents clipping of a long final label
    return alt.X("x:Q", title=title, scale=scale, axis=_create_axis(axis))


def create_y(
    title: str | list[str] | None, scale: alt.Scale = _DEFAULT_SCALE, field: str = "y", **axis: Any
) -> alt.Y:
    """Return a y channel with an axis. `axis` holds `alt.Axis` properties."""
    return alt.Y(f"{field}:Q", title=title, scale=scale, axis=_create_axis(axis))


def _create_axis(properties: Properties) -> alt.Axis:
    if "values" in properties:
        # Vega reduces explicit values to `tickCount`.
        properties["tickCount"] = 2 * len(properties["values"])
    return alt.Axis(**properties)


def create_row_y(
    labels: Sequence[list[str]], positions: Sequence[float] = (), domain: Sequence[float] = ()
) -> alt.Y:
    """Return a y channel with `labels` at `positions`, by default 0, 1, ... from the top."""
    values = list(positions or range(len(labels)))
    return create_y(
        None,
        alt.Scale(domain=list(domain or (len(labels) - 0.4, -0.6)), nice=False),
        values=values,
        labelExpr=f"{json.dumps(list(labels))}[indexof({values}, datum.value)]",
        grid=False,
        labelLimit=400,
        labelColor=INK,
        labelOverlap=False,
        labelLineHeight=LINE_HEIGHT,
    )


def get_currency_format(currency: str) -> Properties:
    """Return the `alt.Axis` properties that prefix tick labels with `currency`."""
    if not currency:
        return {}
    prefix = json.dumps(currency + "\u00a0" * currency[-1].isalpha())
    return {"labelExpr": f"(datum.value < 0 ? '−' : '') + {prefix} + format(abs(datum.value), ',')"}
