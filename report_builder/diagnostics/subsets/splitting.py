"""Partitioning rows by one column into readable groups: categories, ranges or periods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from ...arrays import Ints
from ...nuisance.features import Features
from ...nuisance.learning.trees import match_rule, merge_rules, round_threshold
from ...results.regions import MISSING, MISSING_ONLY_THRESHOLD, Condition, Rule
from .descriptions import describe_values

QUANTILE_BIN_COUNT = 5
MAX_DISTINCT_VALUES, MAX_CATEGORIES, MAX_PERIODS = 12, 30, 18
PERIOD_FORMATS = {"D": "%Y-%m-%d", "W": "week of %Y-%m-%d", "M": "%Y-%m", "Q": "%Y Q%q", "Y": "%Y"}
_VALID_DAY_RANGE = (-100_000, 100_000)
"""In days since 1970. Dates outside this range are sentinels, and join the outer periods."""


@dataclass(frozen=True)
class ColumnPartition:
    """Rules that partition the rows. A group that is too small is merged with the next."""

    rules: list[Rule]
    describe: Callable[[Sequence[int]], str]  # labels the union of the rules at these indices
    is_ordered: bool


def assign_groups(rules: Sequence[Rule], features: Features) -> Ints:
    """Return the index of the rule that each row matches. The first rule is the default."""
    groups = np.zeros(len(features), np.uint8)
    for index, rule in enumerate(rules[1:], 1):
        groups += match_rule(rule, features) * np.uint8(index)
    return groups


def make_value_rules(
    name: str, features: Features, max_categories: int, max_values: int
) -> list[Rule]:
    """Return rules that partition the rows by the column `name`.

    A categorical column has a rule for each of its `max_categories` most frequent categories, and
    one for the rest. A numeric column has one per value, or quantile ranges above `max_values`.
    """
    column_index = features.get_column_index(name)
    feature = features.columns[column_index]
    if feature.kind == "label":
        counts = np.bincount(features.get_codes(column_index), minlength=len(feature.levels))
        order = np.argsort(-counts, kind="stable").tolist()
        category_sets = [*([level] for level in order[:max_categories]), order[max_categories:]]
        return [
            (Condition(name, levels=tuple(sorted(levels))),) for levels in category_sets if levels
        ]
    numbers = features.get_numbers(column_index)
    present = np.sort(numbers[~np.isnan(numbers)])
    cuts, tolerance = np.unique(present), 0.0
    if len(cuts) > max_values:
        cuts, tolerance = (
            present[np.arange(1, QUANTILE_BIN_COUNT) * len(present) // QUANTILE_BIN_COUNT],
            0.02,
        )
    limits = {round_threshold(float(cut), present, tolerance) for cut in cuts if cut < present[-1]}
    return _make_range_rules(name, sorted(limits))


def _make_range_rules(name: str, limits: Sequence[float]) -> list[Rule]:
    """Return a rule for each range between `limits`, and a last one for missing values."""
    ranges = [(Condition(name, low, high),) for low, high in pairwise([None, *limits, None])]
    return [*ranges, (Condition(name, low=MISSING_ONLY_THRESHOLD, missing=True),)]


def partition_column(name: str, features: Features) -> ColumnPartition:
    """Return the partition of a breakdown by the column `name`."""
    column_index = features.get_column_index(name)
    kind = features.columns[column_index].kind
    if kind == "date" and not np.isnan(features.numbers[column_index]).all():
        return _partition_by_period(name, features)
    rules = make_value_rules(name, features, MAX_CATEGORIES, MAX_DISTINCT_VALUES)

    def describe_group(indices: Sequence[int]) -> str:
        merged_rules = merge_rules([rules[index] for index in indices])
        return ", or ".join(
            describe_values(rule[0], features) if rule else "all" for rule in merged_rules
        )

    return ColumnPartition(rules, describe_group, kind != "label")


def _partition_by_period(name: str, features: Features) -> ColumnPartition:
    """Partition by the shortest calendar period that covers the dates in few enough groups."""
    column_index = features.get_column_index(name)
    days = features.numbers[column_index].astype(float)
    ends = np.nanquantile(days, [0.002, 0.998], method="nearest").clip(*_VALID_DAY_RANGE)
    first, last = pd.to_datetime(np.floor(ends), unit="D")
    for frequency in PERIOD_FORMATS:
        periods = pd.period_range(first, last, freq=frequency)
        if len(periods) <= (7 if frequency == "D" else MAX_PERIODS):
            break
    periods = periods[-MAX_CATEGORIES:]
    starts = (periods.start_time - pd.Timestamp(0)).days.to_numpy()
    names = [
        (period.start_time if frequency == "W" else period).strftime(PERIOD_FORMATS[frequency])
        for period in periods
    ]
    if np.nanmin(days) < starts[0]:
        names[0] += " or earlier"
    if np.nanmax(days) >= ((periods[-1] + 1).start_time - pd.Timestamp(0)).days:
        names[-1] += " or later"
    margin = 1e-7 if features.columns[column_index].is_precise else 0.5

    def describe_group(indices: Sequence[int]) -> str:
        selected = [names[index] for index in indices if index < len(names)]
        span = " to ".join(dict.fromkeys(selected[:1] + selected[-1:]))
        return ", or ".join(filter(None, [span, MISSING * (len(names) in indices)]))

    return ColumnPartition(
        _make_range_rules(name, (starts[1:] - margin).tolist()), describe_group, True
    )
