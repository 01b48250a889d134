"""The options of `prepare`."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UsageError
from . import parsers
from .descriptors import Option
from .settings import Column, Columns, Dialect, Files

Instant = str | datetime.date


def parse_sources(value: Any) -> tuple[Any, ...]:
    return tuple(map(parsers.parse_source, value if isinstance(value, list | tuple) else [value]))


@dataclass(frozen=True, kw_only=True)
class PrepareOptions:
    """How `prepare` joins an assignment log to other tables, and sums its events."""

    id: Option[Column, str] = Option(
        parsers.parse_text, "COLUMN", "what identifies a unit, in every table", ""
    )
    treatment: Option[Column, str | None] = Option(
        parsers.parse_text, "COLUMN", "the column of groups, if it cannot be told by its values"
    )
    join: Option[Any, tuple[Any, ...]] = Option(
        parse_sources, "FILE", "tables with one row for each id: scores, features", ()
    )
    events: Option[Any, Any] = Option(
        parsers.parse_source, "FILE", "any number of rows for each id: orders, sessions"
    )
    sum: Option[Column | Columns, tuple[str, ...]] = Option(
        parsers.parse_repeated_names,
        "COLUMN",
        "columns of --events to sum for each id; zero without events",
        (),
    )
    event_time: Option[Column, str | None] = Option(
        parsers.parse_text, "COLUMN", "when each event happened"
    )
    start: Option[Instant, str | None] = Option(
        parsers.parse_text, "COLUMN|DATE", "when each unit was assigned"
    )
    window: Option[float, float | None] = Option(
        parsers.parse_amount, "DAYS", "count events for this long after each unit's start"
    )
    pre_window: Option[float, float | None] = Option(
        parsers.parse_amount, "DAYS", "also sum this many days before the start, as features"
    )
    as_of: Option[Instant, str | None] = Option(
        parsers.parse_text,
        "DATE",
        "the events are complete up to this instant (default: the last event)",
    )
    output: Option[Files, tuple[Path, ...]] = Option(
        parsers.parse_paths, "FILE", "where to write: .parquet or .csv", ()
    )

    def validate(self) -> None:
        """Raise `UsageError` if options conflict, or a required one is missing."""
        problems = [
            (not self.id, "--id is required. Pass the column that identifies a unit."),
            (
                self.events is None and (self.sum or self.event_time),
                "--sum and --event-time name columns of the events. Add --events.",
            ),
            (
                (self.window or self.pre_window or self.as_of) and not self.start,
                "--window, --pre-window and --as-of require each unit's start. Add --start.",
            ),
            (
                self.events is None and (self.window or self.pre_window or self.as_of),
                "--window, --pre-window and --as-of select events. Add --events.",
            ),
            (
                self.events is not None and bool(self.start) != bool(self.event_time),
                "--start and --event-time are compared with each other. Pass both.",
            ),
        ]
        for is_violated, message in problems:
            if is_violated:
                raise UsageError(message)


@dataclass(frozen=True)
class PrepareArguments(Dialect, PrepareOptions):
    """The signature of `prepare_table`."""

    assignment: Any
