"""How many units and events each step of `prepare` kept."""

from dataclasses import dataclass
from typing import Literal

StepKind = Literal["read", "distinct", "closed", "joined", "matched", "window", "pre_window"]


@dataclass(frozen=True)
class FlowStep:
    """The rows that remain after one step. A "joined" step counts matches, and removes no row."""

    kind: StepKind
    count: int
    group_counts: tuple[int, ...] = ()  # in the order of `Flow.groups`; empty if unknown
    source: str = ""  # the name of the table that the step reads


@dataclass(frozen=True)
class Flow:
    """The steps from an assignment log and a table of events to one row for each unit."""

    group_column: str | None
    groups: tuple[str, ...]
    units: tuple[FlowStep, ...]
    events: tuple[FlowStep, ...]
    row_count: int  # of the prepared table
    window: float | None = None  # in days
    pre_window: float | None = None
    as_of: str | None = None
