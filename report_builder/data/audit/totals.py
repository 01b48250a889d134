"""Rows of totals and subtotals, which a spreadsheet or a ROLLUP adds. They are excluded."""

import math

import numpy as np

from ...arrays import Ints
from ..profiling import MAX_OUTLIER_COUNT, Outlier, Profile

# A total may be rounded, or summed in single precision.
TOLERANCE = 1e-4
# A total sums at least this many typical amounts, and exceeds the next row by this factor.
MIN_SUMMED_COUNT, MIN_GAP = 5, 2


def find_total_rows(profile: Profile) -> Ints:
    """Return the positions of the rows whose outcome is the sum of their group's, or of all."""
    outliers = profile.largest_outcomes
    # No row outside a full list exceeds its last one.
    bound = outliers[-1].magnitude if len(outliers) == MAX_OUTLIER_COUNT else 0.0
    totals: list[Outlier] = []
    for key, total in profile.outcome_sums.items():
        in_group = [row for row in outliers if row.group_key == key]
        totals += _match_totals(in_group, bound, total, profile.nonzero_counts[key])
    # A grand total has its own value in the treatment column, or one of the groups'.
    totals += _match_totals(
        [row for row in outliers if row not in totals],
        bound,
        sum(profile.outcome_sums.values()) - sum(row.value for row in totals),
        profile.nonzero_counts.total() - len(totals),
    )
    return np.array([row.position for row in totals], np.intp)


def _match_totals(
    outliers: list[Outlier], bound: float, total: float, nonzero_count: int
) -> list[Outlier]:
    """Return the first of `outliers`, in descending magnitude, that sum to the rest of `total`."""
    leading_sum = 0.0
    for count, row in enumerate(outliers, 1):
        leading_sum += row.value
        next_magnitude = outliers[count].magnitude if count < len(outliers) else bound
        if (
            min(row.magnitude, abs(leading_sum)) > MIN_GAP * next_magnitude
            and abs(leading_sum) >= row.magnitude
            and nonzero_count > MIN_SUMMED_COUNT * count
            # Subtotals and a total count each amount twice.
            and any(
                math.isclose(leading_sum / level_count, total - leading_sum, rel_tol=TOLERANCE)
                for level_count in (1, 2)[:count]
            )
        ):
            return outliers[:count]
    return []
