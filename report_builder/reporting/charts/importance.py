"""Gini and permutation importance."""

import altair as alt

from ... import formatting
from ...results.common import Skipped
from ..messages import section_summaries
from .components.encodings import (
    COLOUR,
    DIAMOND_STYLE,
    TOOLTIP,
    Y2,
    X,
    Y,
    create_layer,
    create_row_y,
    create_x,
)
from .components.labels import truncate_label, wrap_unique_labels
from .components.panels import ChartBuilder, PanelGrid


def plot_importance(builder: ChartBuilder) -> PanelGrid | None:
    results = builder.results
    x = create_x("Share of importance", format="%", tickCount=3)
    for treatment in results.treatments:
        if isinstance(importance := treatment.importance, Skipped):
            continue
        builder.add_panel(treatment)
        features = importance.features[: section_summaries.get_feature_limit(results)]
        names = [results.words.label(feature.name) for feature in features]
        for index, (name, feature) in enumerate(zip(names, features, strict=True)):
            permutation = importance.get_permutation_fraction(feature)
            tooltip = (
                f"{truncate_label(name, 60)}: Gini {formatting.share(feature.gini)}, "
                f"permutation {formatting.share(permutation)}"
            )
            builder.add_rows(
                "gini",
                [{"x": feature.gini, "y": index - 0.35, "y2": index + 0.35, "tooltip": tooltip}],
            )
            builder.add_rows("permutation", [{"x": permutation, "y": index}])
        y = create_row_y(wrap_unique_labels(names, 26, 1))
        layers = [
            create_layer("gini").mark_rect().encode(x, alt.X2Datum(0), y, Y2, COLOUR, *TOOLTIP),
            create_layer("permutation").mark_point(**DIAMOND_STYLE).encode(X, Y),
        ]
        builder.set_panel_layers(layers, 17 * len(names))
    return builder.build_grid(shared_axes="x")
