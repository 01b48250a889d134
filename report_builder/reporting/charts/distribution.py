"""The histogram of predicted benefit."""

from itertools import pairwise

import altair as alt

from ...formatting import opening
from ...results.common import Skipped
from .components.colours import CONTROL
from .components.encodings import COLOUR, TOOLTIP, X2, create_layer, create_x, create_y
from .components.labels import format_benefit_title, truncate_label
from .components.panels import ChartBuilder, PanelGrid


def plot_distribution(builder: ChartBuilder) -> PanelGrid | None:
    results, unit = builder.results, builder.results.outcome.unit
    for treatment in results.treatments:
        if isinstance(histogram := treatment.distribution, Skipped):
            continue
        builder.add_panel(treatment)
        for (low, high), count in zip(pairwise(histogram.edges), histogram.counts, strict=True):
            tooltip = f"{unit.plain(low, 3)} to {unit.plain(high, 3)}: {results.words.count(count)}"
            bar = {"x": low * unit.factor, "x2": high * unit.factor, "y": count, "tooltip": tooltip}
            builder.add_rows(
                "bar", [bar | ({"colour": CONTROL} if high <= 0 else {})] * bool(count)
            )
    x = create_x(
        format_benefit_title(results, "Predicted benefit"), alt.Scale(zero=False), grid=False
    )
    y = create_y(opening(truncate_label(results.words.rows, 16)))
    bars = create_layer("bar").mark_rect().encode(x, X2, y, alt.Y2Datum(0), COLOUR, *TOOLTIP)
    return builder.build_grid([bars], height=105)


CHARTS = {"distribution": plot_distribution}
