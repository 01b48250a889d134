"""Uplift, Qini and TOC curves."""

from collections.abc import Sequence

import altair as alt
import numpy as np

from ...formatting import Unit
from ...results.common import Skipped
from ...results.estimates import Band
from ...results.performance import Curves
from ...results.report import TreatmentResult
from .components.colours import MUTED
from .components.encodings import (
    COLOUR,
    PERCENT_AXIS,
    TOOLTIP,
    UNIT_SCALE,
    X,
    Y,
    create_layer,
    create_x,
    create_y,
    get_currency_format,
)
from .components.labels import format_benefit_title, truncate_label
from .components.panels import MAX_FULL_SIZE_PANELS, WIDE, ChartBuilder, PanelGrid

DASH_PATTERNS = ([5, 4], [1, 2], [8, 2, 2, 2], [3, 1], [10, 3], [6, 2, 1, 2, 1, 2])
MAX_RIVALS = len(DASH_PATTERNS) - 1
TOC_MIN_FRACTION = 0.045


def add_band(
    builder: ChartBuilder,
    fractions: Sequence[float],
    band: Band,
    unit: Unit,
    min_fraction: float = 0,
) -> None:
    """Add the rows of a curve, its confidence band and its tooltips to the current panel."""
    points = np.array([[0, *fractions], *([0, *ys] for ys in (band.value, band.low, band.high))])
    points[1:] *= unit.factor
    points = points[:, points[0] >= min_fraction]
    builder.add_rows(
        "band",
        ({"x": x, "y": y, "low": low, "high": high} for x, y, low, high in points.T.tolist()),
    )
    step = 1 if builder.dense else 10
    for percent in range(step, 101, step):
        if (fraction := percent / 100) >= points[0, 0]:
            estimate = band.interpolate(fractions, fraction)
            tooltip = f"Top {percent}%: {unit.phrase(estimate, interval='band')}"
            builder.add_rows(
                "hover", [{"x": fraction, "y": estimate.value * unit.factor, "tooltip": tooltip}]
            )


def add_line(builder: ChartBuilder, series: str, xs: Sequence[float], ys: Sequence[float]) -> None:
    builder.add_rows(
        "line", ({"series": series, "x": x, "y": y} for x, y in zip(xs, ys, strict=True))
    )


def create_band_layers(
    builder: ChartBuilder, y_title: list[str], series: Sequence[str], currency: str = ""
) -> list[alt.Chart]:
    """Return the layers for `add_band` and `add_line`. A single `series` gets no legend."""
    columns = 4 if builder.width == WIDE else 1 if series[2:] else 2
    dash = alt.StrokeDash(
        "series:N",
        scale=alt.Scale(domain=list(series), range=list(DASH_PATTERNS[: len(series)])),
        legend=alt.Legend(title=None, columns=columns, symbolSize=400) if series[1:] else None,
    )
    x = create_x("Share treated, best first", UNIT_SCALE, **PERCENT_AXIS)
    y = create_y(y_title, field="low", **get_currency_format(currency))
    return [
        create_layer("band")
        .mark_area(opacity=0.16)
        .encode(x, y, alt.Y2("high"), alt.Fill("colour:N", scale=None)),
        create_layer("line").mark_line(color=MUTED, strokeWidth=1.3).encode(X, Y, dash),
        create_layer("band")
        .mark_line(strokeWidth=2)
        .encode(X, Y, alt.Stroke("colour:N", scale=None)),
        create_layer("hover")
        .mark_point(shape="square", filled=True, size=120, opacity=0)
        .encode(X, Y, *TOOLTIP),
    ]


def plot_uplift(builder: ChartBuilder) -> PanelGrid | None:
    curves = [
        (treatment, treatment.headline.curves)
        for treatment in builder.results.treatments
        if not (treatment.is_withheld or treatment.headline.is_curve_suppressed)
    ]
    return _plot_cumulative(builder, curves, is_qini=False)


def plot_qini(builder: ChartBuilder) -> PanelGrid | None:
    curves = [
        (treatment, treatment.empirical.curves)
        for treatment in builder.results.treatments
        if treatment.is_empirical_valid and not treatment.empirical.is_curve_suppressed
    ]
    return _plot_cumulative(builder, curves, is_qini=True)


def _plot_cumulative(
    builder: ChartBuilder,
    treatment_curves: Sequence[tuple[TreatmentResult, Curves | None]],
    is_qini: bool,
) -> PanelGrid | None:
    results, series = builder.results, ["Random"]
    unit = results.outcome.unit
    bands = [
        (treatment, curves, curves.qini if is_qini and curves.qini else curves.uplift)
        for treatment, curves in treatment_curves
        if curves
    ]
    bounds = [bound for _, _, band in bands for bound in (0, min(band.low), max(band.high))]
    for treatment, curves, band in bands:
        end_value = band.value[-1] * unit.factor
        builder.add_panel(treatment)
        add_band(builder, curves.shares, band, unit)
        add_line(builder, "Random", [0, 1], [0, end_value])
        metrics = treatment.empirical if is_qini else treatment.headline
        if not isinstance(metrics.normalized, Skipped):
            builder.add_rows("end", [{"x": 1, "y": end_value}])
            height_fraction = abs(band.value[-1]) / np.ptp(bounds)
            height_fraction *= 0.45 if len(bands) > MAX_FULL_SIZE_PANELS else 1
            builder.set_panel_layers([_create_normalized_layer(end_value, height_fraction)])
        for number, rival in enumerate(() if is_qini else treatment.rivals[:MAX_RIVALS], 1):
            if len(rival.shares) == 1 and rival.auuc.se:  # suppressed, and not really straight
                continue
            name = truncate_label(results.words.label(rival.name), 20)
            name = f"Rival {number}: {name}" if name == "Random" or "…" in name else name
            series += [name] if name not in series else []
            add_line(
                builder, name, [0, *rival.shares], [0, *(y * unit.factor for y in rival.uplift)]
            )
    layers = create_band_layers(builder, format_benefit_title(results), series)
    return builder.build_grid(layers, 280 if builder.width == WIDE else 220)


def _create_normalized_layer(end_value: float, height_fraction: float) -> alt.Chart:
    """Return the curve's end point, with a right axis on which `end_value` is 1 or -1.

    `height_fraction` is that axis's length relative to a full-size panel. It sets the tick count.
    """
    step_count = 4 if height_fraction > 0.45 else 2 if height_fraction > 0.2 else 1
    ticks = np.linspace(0, end_value, step_count + 1)[int(height_fraction < 0.08) :]
    y = create_y(
        "Normalized",
        orient="right",
        values=[float(f"{tick:.5g}") for tick in ticks],
        labelExpr=f"format(round(datum.value / {abs(end_value):.9g} * 4) / 4, '~f')",
        labelOverlap=False,
        grid=False,
        ticks=True,
        tickColor=MUTED,
        labelPadding=3,
        titlePadding=4,
    )
    layer: alt.Chart = create_layer("end").mark_circle(size=30, opacity=1).encode(X, y, COLOUR)
    return layer


def plot_toc(builder: ChartBuilder) -> PanelGrid | None:
    results = builder.results
    for treatment in results.treatments:
        is_hidden = treatment.is_withheld or treatment.headline.is_curve_suppressed
        if (curves := treatment.headline.curves) and not is_hidden:
            builder.add_panel(treatment)
            add_band(builder, curves.shares, curves.toc, results.outcome.unit, TOC_MIN_FRACTION)
            add_line(builder, "Random", [0, 1], [0, 0])
    title = format_benefit_title(results, "Extra benefit")
    return builder.build_grid(create_band_layers(builder, title, ["Random"]), 130)
