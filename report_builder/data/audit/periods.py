"""Which unassigned columns are periods, along which the treated fraction must not drift.

A small integer may number a wave, or be an outcome that treatment is meant to change. A period
has consecutive values of similar frequency, and files are often in its order.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...io.parsing.inference import ColumnType
from ..unassigned_columns import SERIAL_DATE_RANGE, has_period_name, is_numbered, is_timestamp
from .evidence import AuditSample, compute_independence_p_value, compute_planning_likelihood

MAX_INFERRED_PERIODS = 4
MAX_PERIOD_VALUES = 1_000
MAX_SERIAL_SPAN = 1_500
FIRST_YEAR, LAST_YEAR = 1990, 2100
# The rarest period has this fraction of the commonest one's rows: at least, and if they are even.
MIN_SIZE_RATIO, EVEN_SIZE_RATIO = 0.1, 0.7
# So few values may be a rating scale, whose frequencies are often roughly even too.
MAX_RATINGS, STRICT_SIZE_RATIO = 7, 0.85
# A ramp-up changes the odds of treatment this many times. An effect on a rating seldom does.
STEEP_ODDS_RATIO = 4
# An inferred period is tested on all rows only if the sample hints at a drift.
SCREENING_ALPHA = 0.05
MIN_OVERLAP_FRACTION = 0.1
# No period explains more than the rest of the variance of whether an outcome is zero.
MAX_UNEXPLAINED_FRACTION = 0.4


def is_date(sample: AuditSample, column: str, column_type: ColumnType) -> bool:
    """Return whether `column` is a period for certain, and so neither an id nor an arm."""
    if column_type == "date" or has_period_name(column):
        return True
    return column_type == "number" and is_timestamp(
        column, pd.Series(sample.chunk.numbers[column]).dropna()
    )


def reveals_outcome(sample: AuditSample, column: str) -> bool:
    """Return whether `column` tells which outcomes are zero, as the date of the last order does."""
    is_nonzero, bins = (sample.outcome != 0) * 1.0, sample.encode_bins(column, 50)
    counts = np.bincount(bins)
    residuals = is_nonzero - (np.bincount(bins, is_nonzero) / np.maximum(counts, 1))[bins]
    degrees_of_freedom = len(bins) - np.count_nonzero(counts)
    return bool(
        residuals @ residuals < MAX_UNEXPLAINED_FRACTION * degrees_of_freedom * is_nonzero.var()
    )


def infer_periods(sample: AuditSample, columns: Iterable[str]) -> dict[str, bool]:
    """Return the `columns` that seem to be drifting periods, and whether each surely is one."""
    periods = {}
    for column in columns:
        is_certain = _classify_period(sample, column)
        if is_certain is not None and _may_drift(sample, column):
            periods[column] = is_certain
    return dict(sorted(periods.items(), key=lambda item: not item[1])[:MAX_INFERRED_PERIODS])


def _may_drift(sample: AuditSample, column: str) -> bool:
    tables = [sample.count_by_group(sample.encode_bins(column, count)) for count in (4, 50)]
    # A column that determines the arm, such as a hash bucket, is no period.
    overlap_count = int(tables[1][tables[1].all(axis=1)].sum())
    return overlap_count >= MIN_OVERLAP_FRACTION * len(sample.arm) and any(
        compute_independence_p_value(counts) < SCREENING_ALPHA for counts in tables
    )


def _classify_period(sample: AuditSample, column: str) -> bool | None:
    """Return True if `column` is a period, False if it may be one, and None if it is not."""
    if column not in sample.chunk.numbers:
        labels = sample.chunk.labels[column].keys
        is_period = 1 < len(labels) <= MAX_PERIOD_VALUES and is_numbered(labels.to_pylist())
        return True if is_period else None
    values = sample.chunk.numbers[column][np.argsort(sample.chunk.get_positions())]
    values = values[np.isfinite(values)]
    distinct, counts = np.unique_counts(np.floor(values))
    if not 1 < len(distinct) <= min(MAX_SERIAL_SPAN, len(values) / 3):
        return None
    if _is_calendar_number(distinct):
        return True
    # Week numbers may wrap around, and a wave may be skipped.
    if np.count_nonzero(np.diff(distinct) > 1) > 1 + len(distinct) // 5 or distinct[-1] < 2:
        return None
    inner = counts[1:-1] if len(counts) > 5 else counts  # the first and last may be partial
    size_ratio = (inner.min() + 2 * np.sqrt(inner.min())) / (inner.max() - np.sqrt(inner.max()) + 1)
    if size_ratio < MIN_SIZE_RATIO or counts[0] * EVEN_SIZE_RATIO > 2 * counts[1:].max():
        return None
    by_group = sample.count_by_group(sample.encode_bins(column, 5)) + 5
    is_steep = np.ptp(np.log(by_group[:, 1] / by_group[:, 0])) > np.log(STEEP_ODDS_RATIO)
    control_count, *treated_counts = sample.arm_row_counts
    is_planned = compute_planning_likelihood(sum(treated_counts), control_count, len(values)) > 1
    is_even = size_ratio >= (EVEN_SIZE_RATIO if len(counts) > MAX_RATINGS else STRICT_SIZE_RATIO)
    is_sorted = bool((np.diff(values) >= 0).all())
    if not (is_even or (is_steep and (is_sorted or distinct[0] > 0))):
        return False if is_sorted else None
    return bool(is_sorted or (is_even and is_steep) or not is_planned)


def _is_calendar_number(distinct: Floats) -> bool:
    """Return whether the sorted integers `distinct` are serial dates, years, YYYYMM or YYYYWW."""
    low, high = SERIAL_DATE_RANGE
    if low <= distinct[0] and distinct[-1] <= min(high, distinct[0] + MAX_SERIAL_SPAN):
        return True
    years, parts = np.divmod(distinct, 100) if distinct[0] > LAST_YEAR else (distinct, 1)
    return bool(np.all((years >= FIRST_YEAR) & (years <= LAST_YEAR) & (parts >= 1) & (parts <= 53)))
