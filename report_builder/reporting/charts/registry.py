"""The registry of a report's charts. The names are public."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec

from ...results.report import Chapter, Results, list_standalone_diagnostics
from . import (
    balance,
    calibration,
    follow_ups,
    importance,
    performance,
    policy,
    randomization,
    review,
    segments,
    summary,
)
from .components.panels import NARROW, WIDE, ChartBuilder, PanelGrid
from .components.theme import ALTAIR_LOCK

type ChartFactory = Callable[[ChartBuilder], PanelGrid | None]


def load_standalone_charts(chapter: Chapter) -> dict[str, ChartFactory]:
    """Return the merged `CHARTS` of the modules named after the diagnostics in `chapter`."""
    charts: dict[str, ChartFactory] = {}
    for name in list_standalone_diagnostics(chapter):
        if find_spec(f".{name}", __package__):
            charts |= import_module(f".{name}", __package__).CHARTS
    return charts


_REVIEW_CHARTS: dict[str, ChartFactory] = {
    "summary": review.plot_totals,
    "review": review.plot_tiers,
    "review_history": review.plot_history,
    "outcomes": follow_ups.plot_outcomes,
}
_EXPERIMENT_CHARTS: dict[str, ChartFactory] = {
    "summary": summary.plot_summary,
    "uplift": performance.plot_uplift,
    "qini": performance.plot_qini,
    "toc": performance.plot_toc,
    **load_standalone_charts("performance"),
    "calibration": calibration.plot_calibration,
    "net_gain": policy.plot_net_gain,
    "spending": policy.plot_spending,
    "segments": segments.plot_segments,
    "feature_effects": segments.plot_feature_effects,
    "outcomes": follow_ups.plot_outcomes,
    "trend": follow_ups.plot_trend,
    "importance": importance.plot_importance,
    "randomization": randomization.plot_auc,
    **load_standalone_charts("treatment"),
    "balance": balance.plot_balance,
}
FULL_WIDTH_CHARTS = ("summary", "review", "review_history", "uplift", "qini", "net_gain")
"""Charts that also get a WIDE version when they have a single panel."""


def build_charts(
    results: Results, dense: bool = False
) -> Iterator[tuple[str, PanelGrid, PanelGrid | None]]:
    """Yield the name, panels and optional wide version of each chart available for `results`."""
    columns = dict.fromkeys(
        breakdown.column for treatment in results.treatments for breakdown in treatment.breakdowns
    )
    breakdown_charts: dict[str, ChartFactory] = {
        f"by_{number}": partial(follow_ups.plot_breakdown, column)
        for number, column in enumerate(columns, 1)
    }
    factories = _REVIEW_CHARTS if results.review else _EXPERIMENT_CHARTS | breakdown_charts
    for name, factory in factories.items():
        with ALTAIR_LOCK:
            grid = factory(ChartBuilder(results, NARROW, dense))
            has_wide = grid and name in FULL_WIDTH_CHARTS and len(grid.panels) == 1
            wide = factory(ChartBuilder(results, WIDE, dense)) if has_wide else None
        if grid:
            yield name, grid, wide
