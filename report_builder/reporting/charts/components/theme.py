"""The report's theme, and Altair chart classes that apply it at serialization.

Altair refuses to combine charts that have a `config`, and its theme registry is process-wide. So
these classes hold no `config`: the outermost chart adds the theme in `to_dict`.
"""

import hashlib
import json
import os
import threading
from typing import TYPE_CHECKING, Any, Self, cast

import altair as alt

from .colours import GRID, INK, MUTED

FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
FONT_SIZE, LINE_HEIGHT = 12, 13

ALTAIR_LOCK = threading.Lock()
"""Held while building or serializing. Each Altair `copy` saves, clears and restores a global
validation flag, so concurrent copies could leave validation disabled."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=ALTAIR_LOCK.acquire,
        after_in_parent=ALTAIR_LOCK.release,
        after_in_child=ALTAIR_LOCK.release,
    )

_GUIDE_STYLE: dict[str, Any] = {
    "labelFontSize": FONT_SIZE,
    "labelColor": MUTED,
    "titleFontSize": FONT_SIZE,
    "titleColor": MUTED,
    "titleFontWeight": "normal",
    "aria": False,
}
THEME = alt.Config(
    font=FONT,
    padding=4,
    view=alt.ViewConfig(stroke=None),
    axis=alt.AxisConfig(
        gridColor=GRID,
        domain=False,
        ticks=False,
        labelPadding=6,
        tickCount=4,
        labelFlush=False,
        labelSeparation=8,
        titlePadding=8,
        **_GUIDE_STYLE,
    ),
    legend=alt.LegendConfig(
        orient="bottom",
        labelLimit=130,
        offset=8,
        columnPadding=12,
        symbolStrokeColor=MUTED,
        **_GUIDE_STYLE,
    ),
    text=alt.MarkConfig(fontSize=FONT_SIZE, color=MUTED),
    title=alt.TitleConfig(fontSize=FONT_SIZE, color=INK, anchor="start"),
).to_dict()
FIT_WIDTH = alt.AutoSizeParams(type="fit-x", contains="padding")
NESTED_CONTEXT = {"top_level": False, "pre_transform": False}
"""The `to_dict` context of a subchart, to which Altair applies no theme and no VegaFusion."""

if TYPE_CHECKING:
    _MixinBase = alt.TopLevelMixin
else:
    _MixinBase = object  # `alt.Chart.from_dict` tries every direct subclass of TopLevelMixin


class _ThemeMixin(_MixinBase):
    """Adds `THEME` to a top-level spec. The chart's own `configure_*` values take precedence."""

    def to_dict(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        is_top_level = (kwargs.get("context") or {}).get("top_level", True)
        chart = self._copy_with_theme() if is_top_level else self
        return super(_ThemeMixin, chart).to_dict(*args, **kwargs)

    def _copy_with_theme(self) -> Self:
        chart: Any = self.copy(deep=False)
        overrides = chart.config.to_dict() if isinstance(chart.config, alt.Config) else chart.config
        overrides = {} if overrides is alt.Undefined else overrides
        chart.config = alt.utils.update_nested(THEME, overrides, copy=True)
        if isinstance(chart, alt.LayerChart) and chart.autosize is alt.Undefined:
            chart.autosize = FIT_WIDTH
        return cast(Self, chart)

    def __or__(self, other: Any) -> Any:
        return ThemedHConcatChart(hconcat=[self, other]).resolve_scale(strokeDash="independent")

    def __and__(self, other: Any) -> Any:
        return ThemedVConcatChart(vconcat=[self, other]).resolve_scale(strokeDash="independent")

    def interactive(self: Any, name: str | None = None, *args: Any, **kwargs: Any) -> Any:
        """Return a copy in which each panel pans and zooms independently."""
        chart = self.copy(deep=False)
        key = next(key for key in ("concat", "hconcat", "vconcat") if hasattr(chart, key))
        prefix = name or _get_zoom_name(self)
        chart[key] = [
            child.interactive(f"{prefix}_{index}", *args, **kwargs)
            for index, child in enumerate(chart[key])
        ]
        return chart.copy()  # the constructor moves the children's parameters to the top level


class ThemedLayerChart(_ThemeMixin, alt.LayerChart):
    """A single panel."""

    def interactive(
        self, name: str | None = None, bind_x: bool = True, bind_y: bool = True
    ) -> Self:
        """Return a copy that pans and zooms. A y axis of row labels stays fixed."""
        name = name or _get_zoom_name(self)
        has_row_labels = self.layer[0].encoding.y["title"] is None
        chart = alt.LayerChart.interactive(self, name, bind_x, bind_y and not has_row_labels)
        chart.layer[0].name = f"{name}_view"  # Altair's default repeats across similar panels
        return chart.copy()

    def __iadd__(self, other: Any) -> Self:  # type: ignore[misc]
        """Add a layer, for `+` too. With independent y axes, it gets no default axis."""
        chart = super().__iadd__(other)
        y = getattr(getattr(chart.layer[-1], "encoding", None), "y", None)
        if self.resolve is not alt.Undefined and isinstance(y, alt.Y | alt.YDatum):
            y["axis"] = None if y["axis"] is alt.Undefined else y["axis"]
        return chart


class ThemedConcatChart(_ThemeMixin, alt.ConcatChart):
    """A grid of panels."""


class ThemedHConcatChart(_ThemeMixin, alt.HConcatChart):
    """The result of `left | right`."""


class ThemedVConcatChart(_ThemeMixin, alt.VConcatChart):
    """The result of `top & bottom`."""


def _get_zoom_name(chart: _ThemeMixin) -> str:
    """Return a parameter name derived from `chart`. Altair links parameters of equal name."""
    spec = chart.to_dict(validate=False, context=dict(NESTED_CONTEXT))
    return "zoom_" + hashlib.sha256(json.dumps(spec).encode()).hexdigest()[:12]
