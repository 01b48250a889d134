"""Partitions of rows into strata by one feature: by value, by range, or by a date component."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from ..aggregation.binning import Binner
from ..arrays import Floats, Hashes, Ints, hash_splitmix64
from ..results.regions import Feature, Grouping, Part
from .features import Features

TIME_PARTS: dict[Part, tuple[int, int | None]] = {
    "day": (1, None),
    "weekday": (1, 7),
    "hour": (24, None),
    "hour of day": (24, 24),
    "hour of week": (24, 168),
    "quarter hour of day": (96, 96),
}
"""Each date component's steps per day, and its period in steps if it is cyclic."""
TIMESTAMP_RANGES = {86_400.0 * unit: (0.9e9 * unit, 2.5e9 * unit) for unit in (1, 1e3, 1e6, 1e9)}
"""The range of recent Unix timestamps in s, ms, us and ns, keyed by the length of a day."""


@dataclass(frozen=True)
class Strata:
    """Each row's stratum. A stratum has the same key in every batch."""

    index: Ints  # into `keys`, for each row
    keys: Hashes


@lru_cache(maxsize=64)
def _get_binner(edges: tuple[float, ...]) -> Binner:
    return Binner(np.array(edges))


def assign_strata(grouping: Grouping, features: Features) -> Strata:
    column = features.get_column_index(grouping.feature)
    feature = features.columns[column]
    if grouping.feature in features.hashes:
        return Strata(*pd.factorize(features.hashes[grouping.feature]))
    if feature.kind == "label":
        return _build_numbered_strata(features.get_codes(column), len(feature.levels))
    values: Floats = features.numbers[column].astype(float)
    if grouping.part == "range":
        missing_mask = np.isnan(values)
        values[missing_mask] = 0
        index = _get_binner(grouping.edges)(values)
        index[missing_mask] = len(grouping.edges) + 1
        return _build_numbered_strata(index, len(grouping.edges) + 2)
    if grouping.part in TIME_PARTS:
        steps, period = TIME_PARTS[grouping.part]
        days = values / grouping.day - grouping.midnight / 24
        values = np.floor(days * steps + 1e-7)  # a whole hour is no exact share of a day
        values = values % period if period else values
    index, distinct = pd.factorize(values + 0.0, use_na_sentinel=False)
    distinct[np.isnan(distinct)] = np.nan  # which has many bit patterns
    return Strata(index, hash_splitmix64(distinct.view(np.int64), 0))


def _build_numbered_strata(index: Ints, stratum_count: int) -> Strata:
    return Strata(index, hash_splitmix64(np.arange(stratum_count), 0))


def list_candidate_groupings(features: Features) -> list[Grouping]:
    """Return the groupings that may predict treatment in more detail than the models can fit."""
    groupings = [Grouping(column.name) for column in features.categorical_columns]
    for column, raw_values in zip(features.columns, features.numbers, strict=False):
        values = np.sort(raw_values[~np.isnan(raw_values)])
        distinct_count = np.count_nonzero(np.diff(values)) + 1
        if 2 < distinct_count < 0.99 * len(values):
            groupings.append(Grouping(column.name))
        groupings += _list_time_groupings(column, values)
    return groupings


def infer_day_length(sorted_values: Floats) -> float | None:
    """Return one day in the unit of `sorted_values`, or None unless they are Unix timestamps."""
    median = sorted_values[len(sorted_values) // 2] if len(sorted_values) else 0
    return next((day for day, (low, high) in TIMESTAMP_RANGES.items() if low < median < high), None)


def _list_time_groupings(column: Feature, sorted_values: Floats) -> list[Grouping]:
    day = infer_day_length(sorted_values) if column.kind == "number" else 1.0
    if day is None:
        return []
    has_times = (sorted_values % day).any()
    if column.kind == "duration":
        return [Grouping(column.name, "hour")] if has_times else []
    if not has_times:
        return [Grouping(column.name, "weekday", day=day)]
    local_days = (Grouping(column.name, "day", day=day, midnight=hour) for hour in range(1, 24))
    return [*(Grouping(column.name, part, day=day) for part in TIME_PARTS), *local_days]
