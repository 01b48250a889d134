"""Render every chart of a report as SVG."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..results.report import Results
from ..runtime.threads import open_thread_pool
from . import render_workers, svg, templating

if TYPE_CHECKING:
    from .charts.components.panels import Panel, PanelGrid

type RenderedCharts = Mapping[str, RenderedChart]


@dataclass(frozen=True)
class RenderedChart:
    """A chart and the inline SVG of each panel. Templates read these fields."""

    chart: PanelGrid
    panels: tuple[str, ...]
    wide: str | None  # a single panel, rendered again at the page's full width


def render_charts(results: Results, dense: bool = False, font: str | None = None) -> RenderedCharts:
    """Return the rendered charts of `results` by name.

    `dense` gives curves a tooltip at every percent. `font` overrides the theme's font.
    """
    with (
        render_workers.use_workers() as worker_count,
        open_thread_pool(worker_count or 1) as executor,
    ):
        from .charts.registry import build_charts  # imports Altair while the workers start

        def submit_panel(panel: Panel, id_prefix: str) -> Future[str]:
            spec = panel.to_spec(font)
            return executor.submit(
                render_workers.call_renderer, svg.render_inline_svg, spec, id_prefix
            )

        pending = {
            name: (
                grid,
                [submit_panel(panel, f"{name}-{index}") for index, panel in enumerate(grid.panels)],
                submit_panel(wide.panels[0], f"{name}-wide") if wide else None,
            )
            for name, grid, wide in build_charts(results, dense)
        }
        templating.precompile_page_templates()  # this thread would otherwise be idle
        return {
            name: RenderedChart(
                grid, tuple(future.result() for future in futures), wide.result() if wide else None
            )
            for name, (grid, futures, wide) in pending.items()
        }
