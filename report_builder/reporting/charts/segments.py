"""The effect in each segment, and by each of the top features."""

from collections.abc import Callable, Iterable, Iterator

from ...results.common import Skipped
from ...results.segments import Segment, Segments
from .components.intervals import IntervalRow, add_intervals
from .components.labels import format_benefit_title
from .components.panels import ChartBuilder, PanelGrid


def _create_rows(segments: Iterable[Segment]) -> list[IntervalRow]:
    return [
        IntervalRow(segment.description, segment.observed, predicted=segment.predicted)
        for segment in segments
    ]


def _plot_rows(
    builder: ChartBuilder, get_rows: Callable[[Segments], Iterable[IntervalRow]], row_spacing: int
) -> PanelGrid | None:
    results, title = builder.results, format_benefit_title(builder.results)
    for treatment in results.treatments:
        if not isinstance(treatment.segments, Skipped) and (
            rows := list(get_rows(treatment.segments))
        ):
            builder.add_panel(treatment)
            add_intervals(builder, rows, title, results.outcome.unit, row_spacing=row_spacing)
    return builder.build_grid(shared_axes="x")


def plot_segments(builder: ChartBuilder) -> PanelGrid | None:
    return _plot_rows(builder, lambda result: _create_rows(result.segments), row_spacing=6)


def plot_feature_effects(builder: ChartBuilder) -> PanelGrid | None:
    """Plot the top three features, or only the first if there are more than two treatments."""
    results = builder.results

    def generate_rows(result: Segments) -> Iterator[IntervalRow]:
        for effect in result.by_feature[: 1 if results.treatments[2:] else 3]:
            yield IntervalRow(results.words.label(effect.feature))
            yield from _create_rows(effect.segments)

    return _plot_rows(builder, generate_rows, row_spacing=2)
