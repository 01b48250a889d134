"""Observed against predicted benefit, by decile."""

import altair as alt

from ...results.common import Skipped
from .components.encodings import (
    COLOUR,
    PADDED_SCALE,
    REFERENCE_STYLE,
    TOOLTIP,
    X,
    Y,
    create_layer,
    create_x,
    create_y,
)
from .components.labels import format_benefit_title
from .components.panels import ChartBuilder, PanelGrid


def plot_calibration(builder: ChartBuilder) -> PanelGrid | None:
    results, unit = builder.results, builder.results.outcome.unit
    for treatment in results.treatments:
        if isinstance(calibration := treatment.calibration, Skipped):
            continue
        builder.add_panel(treatment)
        for decile in calibration.deciles:
            observed, predicted = decile.observed.scale(unit.factor), decile.predicted * unit.factor
            predicted_text = unit.beside(decile.predicted, decile.observed)
            tooltip = f"Predicted {predicted_text}, observed {unit.phrase(decile.observed)}"
            interval = {"y": observed.value, "low": observed.low, "high": observed.high}
            builder.add_rows("decile", [{"x": predicted, **interval, "tooltip": tooltip}])
            builder.add_rows("ideal", [{"x": predicted, "y": predicted}])
    x = create_x(format_benefit_title(results, "Predicted"), PADDED_SCALE)
    y = create_y(format_benefit_title(results, "Observed"))
    layers = [
        create_layer("decile").mark_circle(size=45, opacity=1).encode(x, y, COLOUR, *TOOLTIP),
        create_layer("decile")
        .mark_rule(aria=False)
        .encode(X, alt.Y("low:Q"), alt.Y2("high"), COLOUR),
        create_layer("ideal").mark_line(**REFERENCE_STYLE).encode(X, Y),
    ]
    return builder.build_grid(layers, height=140, shared_axes="y")
