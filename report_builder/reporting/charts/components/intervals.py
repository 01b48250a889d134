"""Forest plots: labelled rows, each with an estimate and its interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import altair as alt

from ....formatting import Unit
from ....results.estimates import Estimate
from .colours import INK, MUTED
from .encodings import (
    COLOUR,
    DIAMOND_STYLE,
    PADDED_SCALE,
    TOOLTIP,
    X,
    Y,
    create_layer,
    create_row_y,
    create_x,
    get_currency_format,
)
from .labels import truncate_label, wrap_unique_labels
from .panels import WIDE, ChartBuilder, Row
from .theme import LINE_HEIGHT


@dataclass(frozen=True)
class IntervalRow:
    """A row of a forest plot. Without `estimate`, it is a heading."""

    label: str
    estimate: Estimate | None = None
    colour: str | None = None  # defaults to the panel's colour
    predicted: float | None = None


def add_intervals(
    builder: ChartBuilder,
    rows: Sequence[IntervalRow],
    title: str | list[str],
    unit: Unit,
    reference: float = 0,
    row_spacing: int = 7,
    as_bars: bool = False,
) -> None:
    """Plot `rows` in the current panel. y is in pixels, since labels vary in line count."""
    is_wide = builder.width == WIDE
    labels = wrap_unique_labels([row.label for row in rows], 48 if is_wide else 25, 5)
    bottoms = list(accumulate(LINE_HEIGHT * len(label) + row_spacing for label in labels))
    label_positions = [
        bottom - LINE_HEIGHT * (len(label) - 0.5) - row_spacing / 2
        for bottom, label in zip(bottoms, labels, strict=True)
    ]
    for row, label, position in zip(rows, labels, label_positions, strict=True):
        if row.estimate is None:
            builder.add_rows("heading", [{"y": position, "text": label}])
            continue
        datum: Row = {"y": position + LINE_HEIGHT * (len(label) - 1) / 2}
        scaled, signed = row.estimate.scale(unit.factor), not reference
        tooltip = f"{truncate_label(row.label, 120)}: {unit.phrase(row.estimate, signed)}"
        if row.predicted is not None:
            tooltip += f", predicted {unit.beside(row.predicted, row.estimate)}"
            builder.add_rows("predicted", [datum | {"x": row.predicted * unit.factor}])
        datum |= {"x": scaled.value, "low": scaled.low, "high": scaled.high, "tooltip": tooltip}
        datum |= {"colour": row.colour} if row.colour else {}
        builder.add_rows("estimate", [datum | {"text": unit.value(row.estimate, signed)}])
    builder.add_rows("reference", [{"x": reference}])

    title = " ".join(title) if is_wide and isinstance(title, list) else title
    x = create_x(
        title, PADDED_SCALE, tickCount=5 if is_wide else 3, **get_currency_format(unit.currency)
    )
    tick_labels = [label if row.estimate else [] for label, row in zip(labels, rows, strict=True)]
    y = create_row_y(tick_labels, label_positions, (bottoms[-1], 0))
    estimates, *other_layers = _create_layers(as_bars)
    builder.set_panel_layers([estimates.encode(x, y), *other_layers], bottoms[-1])


@cache
def _create_layers(as_bars: bool) -> tuple[alt.Chart, ...]:
    """Return a forest plot's layers. The caller encodes x and y on the first."""
    base, text = create_layer("estimate"), alt.Text("text:N")
    whiskers = base.encode(alt.X("low:Q"), alt.X2("high"), Y)
    if as_bars:
        estimates = base.mark_rule(strokeWidth=14).encode(alt.X2Datum(0))
        whiskers = whiskers.mark_rule(color=INK, strokeWidth=1.3)
    else:
        estimates = base.mark_circle(size=70, opacity=1)
        whiskers = whiskers.mark_rule(strokeWidth=2).encode(COLOUR)
    left, right = alt.XValue(-6), alt.XValue("width")  # type: ignore[no-untyped-call]
    # Text lies outside the plot area, where `interactive()` would clip it by default.
    return (
        estimates.encode(COLOUR, *TOOLTIP),
        whiskers,
        create_layer("reference").mark_rule(color=MUTED).encode(X),
        base.mark_text(align="left", dx=8, color=INK, clip=False).encode(right, Y, text),
        create_layer("heading")
        .mark_text(align="right", fontWeight="bold", color=INK, lineHeight=LINE_HEIGHT, clip=False)
        .encode(left, Y, text),
        create_layer("predicted").mark_point(**DIAMOND_STYLE).encode(X, Y),
    )
