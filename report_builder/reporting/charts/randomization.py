"""The AUC of predicting each treatment from the features."""

from ... import formatting
from ...results.common import Skipped
from .components.colours import get_colour
from .components.intervals import IntervalRow, add_intervals
from .components.panels import ChartBuilder, PanelGrid


def plot_auc(builder: ChartBuilder) -> PanelGrid | None:
    rows = [
        IntervalRow(
            treatment.heading, treatment.randomization.auc, get_colour(builder.results, treatment)
        )
        for treatment in builder.results.treatments
        if not isinstance(treatment.randomization, Skipped)
    ]
    if rows:
        builder.add_panel()
        add_intervals(builder, rows, "AUC (0.5 is chance)", formatting.PLAIN, reference=0.5)
    return builder.build_grid()
