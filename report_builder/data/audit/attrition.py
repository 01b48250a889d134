"""Rows that --drop-missing removes, where their absence biases the comparison."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import special

from ...arrays import Floats, Ints
from ...inference.intervals import MATERIAL_BIAS
from ..profiling import Profile
from ..roles import Roles
from .evidence import AuditSample, Defect, compute_unit_error

ATTRITION_ALPHA = 0.002
# How far the lost rows' outcomes may lie from the others', in standard deviations.
MAX_LOST_DEVIATION = 2.0
# A verdict stands if no values of the lost rows could take away more of the effect than this.
MIN_BOUND_FRACTION = 0.5
# An amount that is never zero, and blank in this fraction of rows, seems blank for non-buyers.
MIN_BLANK_FRACTION = 0.5
# A rating has fewer values, and may be blank because few people answer.
MIN_DISTINCT_AMOUNTS = 12


def check_attrition(profile: Profile, group_names: Mapping[str, str]) -> list[Defect]:
    """Report a treatment that lost a different fraction of its rows than the controls did."""
    control, *treatments = group_names
    defects = []
    for key in treatments if profile.missing_rows else ():
        kept, lost = (
            np.array([counts[control], counts[key]])
            for counts in (profile.row_counts, profile.dropped_counts)
        )
        if _compute_attrition_p_value(kept, lost) * len(treatments) >= ATTRITION_ALPHA:
            continue
        fractions, unit_error = lost / (kept + lost), compute_unit_error(tuple(kept))
        means = np.array([profile.outcome_sums[k] / profile.weight_sums[k] for k in (control, key)])
        bounds = _find_decisive_bounds(means, fractions, unit_error) if profile.is_binary else None
        is_negligible = MAX_LOST_DEVIATION * np.ptp(fractions) < MATERIAL_BIAS * unit_error
        facts = {
            "column": max(profile.missing_rows, key=lambda name: profile.missing_rows[name].count),
            "group": group_names[key],
            "treated": float(fractions[1]),
            "control": float(fractions[0]),
            "bounds": bounds,
        }
        defects.append(Defect("differential_attrition", facts, bool(bounds or is_negligible)))
    return sorted(defects, key=lambda defect: defect.is_mild)[:1]


def _compute_attrition_p_value(kept: Ints, lost: Ints) -> float:
    """Test that two groups lose rows at one rate, by the hypergeometric's normal approximation."""
    sizes = (kept + lost).astype(float)
    rate = lost.sum() / sizes.sum()
    variance = rate * (1 - rate) * sizes.prod() / sizes.sum()
    deviation = abs(lost[1] - rate * sizes[1]) - 0.5
    return float(2 * special.ndtr(-deviation / np.sqrt(max(variance, 1))))


def _find_decisive_bounds(
    means: Floats, lost_fractions: Floats, unit_error: float
) -> tuple[float, float] | None:
    """Return the worst-case bounds of a class outcome's effect, if they leave the verdict clear."""
    lowest = means * (1 - lost_fractions)
    highest = lowest + lost_fractions
    low, high = float(lowest[1] - highest[0]), float(highest[1] - lowest[0])
    # A class has a standard deviation of at most 0.5, so `unit_error` is at least two errors.
    margin = max(MIN_BOUND_FRACTION * abs(means[1] - means[0]), unit_error)
    return (low, high) if low > margin or high < -margin else None


def check_blank_amounts(profile: Profile, sample: AuditSample, roles: Roles) -> Iterator[Defect]:
    """Report an amount that is mostly blank and never zero, as a left join of orders leaves it."""
    if blank_rows := profile.missing_rows.get(roles.outcome):
        row_count = profile.row_counts.total()
        fraction = blank_rows.count / (row_count + profile.dropped_counts.total())
        # Free and refunded orders give a few zeros.
        if (
            fraction >= MIN_BLANK_FRACTION
            and np.mean(sample.outcome > 0) > 0.95
            and len(np.unique(sample.outcome)) >= MIN_DISTINCT_AMOUNTS
        ):
            yield Defect("outcome_mostly_blank", {"column": roles.outcome, "share": fraction})
