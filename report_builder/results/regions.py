"""Features, conditions and regions, in a form that can be applied to new data."""

from dataclasses import dataclass, replace
from typing import Literal

OTHER, MISSING = "other", "(missing)"


@dataclass(frozen=True)
class Feature:
    """An input column. A categorical one is coded as its common labels, other, then missing."""

    name: str
    kind: Literal["number", "date", "duration", "label"]
    keys: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    is_precise: bool = False  # whether single precision would lose differences between its values
    has_more_labels: bool = False  # whether some labels are folded into other

    @property
    def levels(self) -> tuple[str, ...]:
        other = "all other labels" if OTHER in self.keys else OTHER
        return (*self.labels, other, MISSING)


MISSING_ONLY_THRESHOLD = 3e38
"""A finite substitute for infinity: the threshold of a split that only separates missing values."""


@dataclass(frozen=True)
class Condition:
    """A range of a number (above `low`, up to `high`), or a set of a text column's levels."""

    feature: str
    low: float | None = None
    high: float | None = None
    missing: bool = False
    levels: tuple[int, ...] | None = None

    def intersect(self, other: Condition) -> Condition:
        if self.levels is not None:
            return replace(self, levels=tuple(sorted({*self.levels} & {*(other.levels or ())})))
        lows = [low for low in (self.low, other.low) if low is not None]
        highs = [high for high in (self.high, other.high) if high is not None]
        low, high = max(lows, default=None), min(highs, default=None)
        return Condition(self.feature, low, high, self.missing and other.missing)

    def merge(self, other: Condition) -> Condition | None:
        """Return the union with `other`, or None if they are ranges that do not touch."""
        if self.levels is not None:
            return replace(self, levels=tuple(sorted({*self.levels, *(other.levels or ())})))
        missing = self.missing or other.missing
        for first, second in ((self, other), (other, self)):
            if second.low == MISSING_ONLY_THRESHOLD:
                return replace(first, missing=missing)
            if first.high is not None and first.high == second.low:
                return Condition(self.feature, first.low, second.high, missing)
        return None


Rule = tuple[Condition, ...]


Part = Literal[
    "value", "range", "day", "weekday", "hour", "hour of day", "hour of week", "quarter hour of day"
]


@dataclass(frozen=True)
class Grouping:
    feature: str
    part: Part = "value"
    edges: tuple[float, ...] = ()  # between ranges
    day: float = 1.0  # in the feature's units
    midnight: int = 0  # the hour at which a day starts, since times are often recorded in UTC

    def __hash__(self) -> int:
        return hash((self.feature, self.part, len(self.edges), self.midnight))


@dataclass(frozen=True)
class Term:
    """One feature's part in an index: a number's slope within limits, or a value for each level."""

    feature: str
    centre: float = 0.0
    slope: float = 0.0
    low: float = 0.0
    high: float = 0.0
    if_missing: float = 0.0
    by_level: tuple[float, ...] = ()


@dataclass(frozen=True)
class ClosedStrata:
    """Strata that lack a group, by their hexadecimal keys."""

    grouping: Grouping
    keys: tuple[str, ...]


@dataclass(frozen=True)
class Region:
    """The rows that match any of `rules`, none of `excluded`, and no closed stratum."""

    columns: tuple[Feature, ...]
    rules: tuple[Rule, ...]
    excluded: tuple[Rule, ...] = ()
    index: tuple[Term, ...] = ()  # summed, it follows the log odds of treatment
    closed: tuple[ClosedStrata, ...] = ()
