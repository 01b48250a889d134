"""The stacked propensity histogram, and the propensity calibration curve."""

from itertools import pairwise

import altair as alt

from ... import formatting
from ...results.common import Skipped
from .components.colours import CONTROL, WARNING
from .components.encodings import (
    COLOUR,
    PERCENT_AXIS,
    REFERENCE_STYLE,
    TOOLTIP,
    UNIT_SCALE,
    X2,
    Y2,
    X,
    Y,
    create_layer,
    create_x,
    create_y,
)
from .components.labels import truncate_label
from .components.panels import ChartBuilder, PanelGrid


def plot_propensity(builder: ChartBuilder) -> PanelGrid | None:
    results = builder.results
    for treatment in results.treatments:
        if isinstance(result := treatment.positivity, Skipped):
            continue
        builder.add_panel(treatment)
        bins = zip(
            pairwise(result.edges),
            result.treated,
            result.control,
            result.treated_left_out,
            result.control_left_out,
            strict=True,
        )
        for (low, high), treated, control, treated_excluded, control_excluded in bins:
            excluded = treated_excluded + control_excluded
            tooltip = f"{low:.0%} to {high:.0%}: {treated:,} treated, {control:,} controls"
            tooltip += f", {excluded:,} left out" * bool(excluded)
            bar = {"x": low, "x2": high, "tooltip": tooltip}
            middle, top = treated - treated_excluded, treated + control - excluded
            builder.add_rows("bar", [bar | {"y": 0, "y2": middle}] * bool(middle))
            builder.add_rows(
                "bar", [bar | {"y": middle, "y2": top, "colour": CONTROL}] * (top > middle)
            )
            builder.add_rows("excluded", [bar | {"y": top, "y2": top + excluded}] * bool(excluded))
    x = create_x("Chance of treatment", UNIT_SCALE, grid=False, **PERCENT_AXIS)
    y = create_y(title := formatting.opening(truncate_label(results.words.rows, 16)))
    if any(getattr(treatment.positivity, "violated", False) for treatment in results.treatments):
        # On a linear scale, a dominant bin near 0 or 1 would make the others unreadable.
        y = create_y([title, "(root scale)"], alt.Scale(type="sqrt"), tickCount=3)
    layers = [
        create_layer("bar").mark_rect().encode(x, X2, y, Y2, COLOUR, *TOOLTIP),
        create_layer("excluded")
        .mark_rect(fill=WARNING, fillOpacity=0.15, stroke=WARNING, strokeWidth=1)
        .encode(X, X2, Y, Y2, *TOOLTIP),
    ]
    return builder.build_grid(layers, height=100)


def plot_propensity_calibration(builder: ChartBuilder) -> PanelGrid | None:
    results = builder.results
    for treatment in results.treatments:
        if isinstance(result := treatment.positivity, Skipped):
            continue
        builder.add_panel(treatment)
        builder.add_rows("ideal", [{"x": 0, "y": 0}, {"x": 1, "y": 1}])
        for point in result.calibration:
            tooltip = (
                f"Chance {formatting.share(point.propensity, 1)}: "
                f"{formatting.share(point.treated_share, 1)} "
                f"of {results.words.count(point.rows)} were treated"
            )
            builder.add_rows(
                "point", [{"x": point.propensity, "y": point.treated_share, "tooltip": tooltip}]
            )
    x = create_x("Chance of treatment", UNIT_SCALE, **PERCENT_AXIS)
    y = create_y("Share treated", UNIT_SCALE, **PERCENT_AXIS)
    layers = [
        create_layer("ideal").mark_line(**REFERENCE_STYLE).encode(x, y),
        create_layer("point").mark_line(strokeWidth=1.5).encode(X, Y, COLOUR),
        create_layer("point").mark_circle(size=36, opacity=1).encode(X, Y, COLOUR, *TOOLTIP),
    ]
    return builder.build_grid(layers, height=100)


CHARTS = {"propensity": plot_propensity, "propensity_calibration": plot_propensity_calibration}
