"""A campaign's realized and expected gain, in total and by tier."""

from ..messages.optional_sections import get_report_label
from ..messages.policy import policy_descriptions
from .components.colours import CONTROL, PALETTE
from .components.intervals import IntervalRow, add_intervals
from .components.labels import truncate_label, wrap_label
from .components.panels import ChartBuilder, PanelGrid
from .follow_ups import MAX_REPORTS


def plot_totals(builder: ChartBuilder) -> PanelGrid | None:
    results, review = builder.results, builder.results.review
    assert review is not None
    rows = [
        IntervalRow("Delivered", review.delivered.scale(review.rows_sent), PALETTE[0]),
        IntervalRow("Promised", review.promised.scale(review.rows_sent), CONTROL),
    ]
    builder.add_panel()
    title = wrap_label(policy_descriptions.get_gain_heading(results), 34, 2)
    add_intervals(builder, rows, title, results.money, row_spacing=11, as_bars=True)
    return builder.build_grid()


def plot_tiers(builder: ChartBuilder) -> PanelGrid | None:
    review = builder.results.review
    assert review is not None
    rows = [IntervalRow("All recommended", review.delivered, predicted=review.promised.value)]
    for number, tier in enumerate(review.tiers, 1):
        name = f"Tier {number}" + ", highest expected gain" * (number == 1)
        rows.append(IntervalRow(name, tier.delivered, predicted=tier.promised))
    _add_gain_panel(builder, rows)
    return builder.build_grid()


def plot_history(builder: ChartBuilder) -> PanelGrid | None:
    if (review := builder.results.review) and review.history:
        rows = [
            IntervalRow(get_report_label(item), item.delivered, predicted=item.promised.value)
            for item in review.history[-MAX_REPORTS:]
        ]
        _add_gain_panel(builder, rows)
    return builder.build_grid()


def _add_gain_panel(builder: ChartBuilder, rows: list[IntervalRow]) -> None:
    results = builder.results
    builder.add_panel(results.treatments[0])
    title = (
        f"{'Net gain' if results.is_priced else 'Gain'} per {truncate_label(results.words.row, 16)}"
    )
    add_intervals(builder, rows, title, results.money, row_spacing=10)
