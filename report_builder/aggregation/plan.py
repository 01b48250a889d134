"""Collecting aggregators, so that one pass over the data evaluates them all."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

type Aggregator = Callable[[Any], Any]
"""Maps a batch to an aggregate that supports `+`. It is sent to workers, so it holds no rows."""
type Deferred[T] = Callable[[], T]
"""Returns an aggregate, or a value derived from one, after its pass has run."""


class AggregationPlan:
    """The aggregators of one data pass, and then their results."""

    def __init__(self, aggregators: list[Aggregator], aggregates: Sequence[Any]) -> None:
        self._aggregators, self._aggregates = aggregators, aggregates

    def request[T](self, aggregator: Callable[[Any], T]) -> Deferred[T]:
        """Add `aggregator`, whose results for each batch are merged with `+`."""
        index, aggregates = len(self._aggregators), self._aggregates
        assert not aggregates, "This pass has already run."
        self._aggregators.append(aggregator)

        def get_aggregate() -> T:
            assert aggregates, "An aggregate is available only after its pass."
            return cast(T, aggregates[index])

        return get_aggregate


@contextmanager
def plan_single_pass(
    run_pass: Callable[[Sequence[Aggregator]], Sequence[Any]],
) -> Iterator[AggregationPlan]:
    """Yield a plan, and run its pass on exit if anything was requested."""
    aggregators: list[Aggregator] = []
    aggregates: list[Any] = []
    yield AggregationPlan(aggregators, aggregates)
    aggregates += run_pass(aggregators) if aggregators else ()
