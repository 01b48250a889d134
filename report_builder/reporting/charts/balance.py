"""The Love plot: standardized differences before and after weighting."""

import altair as alt

from ... import formatting
from ...results.common import Skipped
from ..messages import section_summaries
from .components.colours import MUTED
from .components.encodings import (
    COLOUR,
    REFERENCE_STYLE,
    TOOLTIP,
    X,
    Y,
    create_layer,
    create_row_y,
    create_x,
)
from .components.labels import truncate_label, wrap_unique_labels
from .components.panels import ChartBuilder, PanelGrid


def plot_balance(builder: ChartBuilder) -> PanelGrid | None:
    results = builder.results
    x = create_x("Standardized difference", alt.Scale(padding=14), tickCount=4)
    for treatment in results.treatments:
        if isinstance(balance := treatment.balance, Skipped) or not balance.differences:
            continue
        builder.add_panel(treatment)
        builder.add_rows("limit", [{"x": -balance.limit}, {"x": balance.limit}])
        differences = balance.differences[: section_summaries.get_feature_limit(results)]
        for index, difference in enumerate(differences):
            before, after = (
                formatting.fixed(value, 2, True) for value in (difference.before, difference.after)
            )
            tooltip = f"{truncate_label(difference.trait, 60)}: {before}, weighted {after}"
            builder.add_rows("before", [{"x": difference.before, "y": index}])
            builder.add_rows("after", [{"x": difference.after, "y": index, "tooltip": tooltip}])
        labels = wrap_unique_labels([difference.trait for difference in differences], 26, 1)
        layers = [
            create_layer("before")
            .mark_point(size=70, color=MUTED, strokeWidth=1, opacity=1)
            .encode(x, create_row_y(labels)),
            create_layer("after").mark_circle(size=36, opacity=1).encode(X, Y, COLOUR, *TOOLTIP),
            create_layer("limit").mark_rule(**REFERENCE_STYLE).encode(X),
        ]
        builder.set_panel_layers(layers, 16 * len(differences))
    return builder.build_grid(shared_axes="x")
