"""A chart is a grid of panels. Each is rendered separately, so that a page can reflow them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import altair as alt

from ....results.report import Results, TreatmentResult
from .colours import INK, get_colour
from .encodings import Properties
from .labels import wrap_label
from .theme import (
    ALTAIR_LOCK,
    FIT_WIDTH,
    FONT,
    NESTED_CONTEXT,
    THEME,
    ThemedConcatChart,
    ThemedLayerChart,
)

type Row = dict[str, Any]

WIDE, NARROW, SMALL = 720, 380, 270
"""Panel widths in pixels. A page fits one, two or three across. A phone fits one NARROW panel."""
MAX_FULL_SIZE_PANELS, SMALL_HEIGHT = 4, 95
# Unlike InlineData, Data is never moved to `datasets`, which depends on a global Altair option.
_EMPTY_DATA = alt.Data(values=[])  # type: ignore[no-untyped-call]
_COLOUR_VALUES = {"color": alt.ColorValue, "fill": alt.FillValue, "stroke": alt.StrokeValue}


@dataclass(frozen=True)
class Panel:
    """Templates read `title`, `colour` and `layout.width`."""

    title: str
    colour: str
    layout: ThemedLayerChart

    @cached_property
    def subspec(self) -> Properties:
        """`layout` serialized once, unvalidated and independent of Altair's global settings."""
        with ALTAIR_LOCK:
            # LayerChart.to_dict would first deep-copy every layer, which triples the time.
            return alt.SchemaBase.to_dict(self.layout, validate=False, context=dict(NESTED_CONTEXT))

    def to_spec(self, font: str | None = None) -> Properties:
        """Return the standalone spec. `font` overrides the theme's font."""
        header = {"$schema": alt.SCHEMA_URL, "config": THEME | {"font": font or FONT}}
        return header | self.subspec | {"autosize": FIT_WIDTH.to_dict(validate=False)}

    def get_cell_properties(self) -> Properties:
        """Return the width and title that this panel has in a concatenated chart."""
        width = self.layout.width
        return {"width": width * 2 // 3, "title": wrap_label(self.title, width // 8, 4)}


@dataclass(frozen=True)
class PanelGrid:
    panels: tuple[Panel, ...]

    @property
    def _is_single_view(self) -> bool:
        return len(self.panels) == 1 and not self.panels[0].title

    @property
    def _column_count(self) -> int:
        return int((WIDE + 100) // self.panels[0].layout.width)

    def to_altair(self) -> alt.LayerChart | alt.ConcatChart:
        """Return a deep copy, since panels share channel objects with other reports."""
        with ALTAIR_LOCK:
            if self._is_single_view:
                return self.panels[0].layout.copy()
            cells = [_replace(panel.layout, **panel.get_cell_properties()) for panel in self.panels]
            return ThemedConcatChart(concat=cells, columns=self._column_count)

    def to_spec(self, columns: int | None = None) -> Properties:
        """Return the spec of `to_altair()`, reusing each panel's serialized form."""
        if self._is_single_view:
            return self.panels[0].to_spec()
        return {
            "$schema": alt.SCHEMA_URL,
            "config": THEME,
            "concat": [panel.subspec | panel.get_cell_properties() for panel in self.panels],
            "columns": columns or self._column_count,
        }


@dataclass
class _PanelState:
    title: str
    colour: str
    datasets: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    layers: Sequence[alt.Chart] = ()
    height: int | None = None


class ChartBuilder:
    """Collects the data of a chart's panels. `dense` gives curves a tooltip at every percent."""

    def __init__(self, results: Results, width: int = NARROW, dense: bool = False) -> None:
        self.results, self.width, self.dense = results, width, dense
        self._panels: list[_PanelState] = []

    def add_panel(self, treatment: TreatmentResult | None = None, title: str = "") -> None:
        """Start a panel. Its title names `treatment` if the report has several."""
        if treatment and self.results.treatments[1:]:
            title = ": ".join(filter(None, [treatment.heading, title]))
        colour = get_colour(self.results, treatment) if treatment else INK
        self._panels.append(_PanelState(title, colour))

    def add_rows(self, dataset: str, rows: Iterable[Row]) -> None:
        """Append `rows` to `dataset` in the current panel."""
        self._panels[-1].datasets[dataset] += [
            {key: _round_float(value) for key, value in row.items()} for row in rows
        ]

    def set_panel_layers(self, layers: Sequence[alt.Chart], height: int | None = None) -> None:
        """Set the current panel's additional layers, and override its height."""
        self._panels[-1].layers, self._panels[-1].height = layers, height

    def build_grid(
        self, layers: Sequence[alt.Chart] = (), height: int = 0, shared_axes: str = "xy"
    ) -> PanelGrid | None:
        """Return the panels, or None if there are none. All get `layers` and `shared_axes`."""
        states, width = self._panels, self.width
        if len(states) > MAX_FULL_SIZE_PANELS and height:
            width, height = SMALL, min(height, SMALL_HEIGHT)
        extents = {axis: _get_extent(states, layers, axis) for axis in shared_axes if states[1:]}
        panels = tuple(
            _build_panel(state, layers, extents, width, state.height or height) for state in states
        )
        return PanelGrid(panels) if panels else None


def _build_panel(
    state: _PanelState,
    common_layers: Sequence[alt.Chart],
    extents: dict[str, list[float]],
    width: int,
    height: int,
) -> Panel:
    """Bind each non-empty layer to the panel's rows, colour and shared domains."""
    layers = [layer for layer in (*common_layers, *state.layers) if state.datasets[layer.data.name]]
    has_dual_axis = sum(bool(_get_property(layer.encoding, "y", "axis")) for layer in layers) > 1
    bound_layers = []
    for layer in layers:
        rows, channels = state.datasets[layer.data.name], dict[str, Any]()
        for name in ("x", "y"):
            if _get_property(channel := layer.encoding[name], "axis"):
                channels[name] = _adjust_axis(channel, extents.get(name), width == SMALL)
            elif has_dual_axis and name == "y" and _get_field(channel):
                channels[name] = _replace(channel, axis=None)
        for name, value_class in _COLOUR_VALUES.items():
            if _get_field(layer.encoding[name]) and any("colour" in row for row in rows):
                rows = [{"colour": state.colour} | row for row in rows]
            elif _get_field(layer.encoding[name]):
                channels[name] = value_class(state.colour)
        if legend := _get_property(dash := layer.encoding["strokeDash"], "legend"):
            series = list(dict.fromkeys(row[_get_field(dash)] for row in rows))
            legend = _replace(
                legend, values=series, columns=1 if width == SMALL else legend.columns
            )
            channels["strokeDash"] = _replace(dash, legend=legend)
        # Without aria=False, Vega generates a description, which would become a tooltip.
        has_tooltip = _get_field(layer.encoding["description"])
        mark = layer.mark if has_tooltip else _replace(layer.mark, aria=False)
        data = _replace(_EMPTY_DATA, values=rows)
        bound_layers.append(alt.Chart(data, _replace(layer.encoding, **channels), mark))
    chart = ThemedLayerChart(width=width, height=height)
    chart = chart.resolve_axis(y="independent") if has_dual_axis else chart
    return Panel(state.title, state.colour, _replace(chart, layer=bound_layers))


def _adjust_axis(channel: alt.X | alt.Y, extent: list[float] | None, is_small: bool) -> Any:
    """Apply the shared `extent` unless the domain is fixed, and thin a small panel's x ticks."""
    scale, axis = channel["scale"], channel["axis"]
    if extent and scale.domain is alt.Undefined:
        bounds = extent if scale.zero is False else [*extent, 0]
        scale = _replace(scale, domain=[min(bounds), max(bounds)], nice=True)
    if is_small and isinstance(channel, alt.X):
        values = _get_property(axis, "values")
        axis = _replace(axis, values=values[::2]) if values else _replace(axis, tickCount=3)
    return _replace(channel, scale=scale, axis=axis)


def _get_extent(
    states: Sequence[_PanelState], layers: Sequence[alt.Chart], axis: str
) -> list[float]:
    """Return the minimum and maximum on `axis` over all panels, or [] if there are no values."""
    values = [
        row[name]
        for state in states
        for layer in (*layers, *state.layers)
        for channel in (axis, f"{axis}2")
        if (name := _get_field(layer.encoding[channel]))
        for row in state.datasets[layer.data.name]
    ]
    return [min(values), max(values)] if values else []


def _get_property(node: Any, *path: str) -> Any:
    """Return the property of an Altair object at `path`, or None if it is not set."""
    for key in path:
        try:
            node = node[key]  # attribute access would return a channel's setter method
        except KeyError, TypeError:
            return None
    return None if node is alt.Undefined else node


def _get_field(channel: Any) -> str:
    """Return the field name of `channel`, or "" if it is unset or constant."""
    return str(_get_property(channel, "shorthand") or "").partition(":")[0]


def _replace[T: alt.SchemaBase](node: T, **properties: Any) -> T:
    """Return a shallow copy with `properties` set.

    Altair's own setters and compound constructors deep-copy or validate, which is much slower.
    """
    copy = node.copy(deep=False)
    for key, value in properties.items():
        copy[key] = value
    return copy


def _round_float(value: object) -> object:
    return float(f"{value:.5g}") if isinstance(value, float) else value
