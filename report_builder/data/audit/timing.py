"""Columns recorded after assignment, which show as values that only one group can have."""

from collections.abc import Iterable, Iterator

import numpy as np

from ...arrays import MIN_ROW_COUNT, Mask
from ...errors import InputError
from ..roles import Roles
from .evidence import (
    AuditSample,
    Defect,
    compute_binomial_p_value,
    compute_independence_p_value,
    compute_planning_likelihood,
    hash_column,
)

# A value is exclusive to some rows if it is this many times commoner there, at this p-value.
MIN_RATE_RATIO, EXCLUSIVE_ALPHA = 20, 1e-7
# Above this fraction of a group, a column is a copy of the treatment. Below 1 minus it, a part of
# the controls is too small to matter.
MAX_EXCLUSIVE_FRACTION = 0.95
WEAK_BAYES_FACTOR, STRONG_BAYES_FACTOR = 3, 10
LARGE_FRACTION = 0.1
MAX_ARM_COUNT = 12
IMBALANCE_ALPHA, PARTITION_ALPHA = 0.001, 0.002
PROBE_ROW_COUNT = 200


def _is_exclusive(flags: Mask, rows: Mask) -> bool:
    """Return whether `flags` are set in some of `rows`, and hardly ever in the other rows."""
    inside_count, total_count = int(np.count_nonzero(flags & rows)), int(np.count_nonzero(flags))
    return bool(
        inside_count >= MIN_ROW_COUNT
        and not rows.all()
        and flags[rows].mean() > MIN_RATE_RATIO * flags[~rows].mean()
        and compute_binomial_p_value(inside_count, total_count, rows.mean()) < EXCLUSIVE_ALPHA
    )


def _flag_exclusive_values(sample: AuditSample, column: str, rows: Mask) -> Mask | None:
    """Return where `column` departs from its constant outside `rows`; None if it has none."""
    probe_rows = sample.shuffled_rows[~rows[sample.shuffled_rows]][:PROBE_ROW_COUNT]
    if len(probe_rows) < 2 * MIN_ROW_COUNT:
        return None
    chunk = sample.chunk.select_columns([column])
    hashes, counts = np.unique_counts(hash_column(chunk.take_rows(probe_rows), column))
    if counts.max() < 0.9 * len(probe_rows):
        return None
    flags: Mask = hash_column(chunk, column) != hashes[counts.argmax()]
    return flags if _is_exclusive(flags, rows) else None


def check_prices(sample: AuditSample, roles: Roles) -> None:
    """Reject a post-treatment price column, which would leak the outcome or arm into a policy."""
    subsets = {"with no outcome": sample.outcome != 0, "in the control group": sample.arm > 0}
    for column in roles.price_columns:
        for description, other_rows in subsets.items():
            if (flags := _flag_exclusive_values(sample, column, other_rows)) is not None:
                raise InputError(
                    f"{column!r} is {sample.chunk.numbers[column][~flags][0]:g} in nearly all rows "
                    f"{description}, unlike in the others, so it seems to be recorded after "
                    "treatment. Pass each row's value or cost as expected before treatment. For a "
                    "cost that is paid on each outcome, use --cost-per-outcome. For realized "
                    "revenue, use the column as --outcome with --value 1."
                )


def check_feature_timing(sample: AuditSample, features: list[str]) -> Iterator[Defect]:
    """Report a feature that varies only among the treated, as an email's opening does.

    A segment that was always treated looks the same. But then the planned treated fraction holds
    in the other rows, and not in the whole table.
    """
    is_treated = sample.arm > 0
    flags_by_feature = {
        feature: flags
        for feature in features
        if (flags := _flag_exclusive_values(sample, feature, is_treated)) is not None
    }
    control_count, treated_count = sample.arm_row_counts[0], sum(sample.arm_row_counts[1:])
    for feature, flags in flags_by_feature.items():
        fraction = float(flags[is_treated].mean())
        if fraction > MAX_EXCLUSIVE_FRACTION:
            continue
        overall, remaining = (
            compute_planning_likelihood(count, control_count, len(sample.arm))
            for count in (treated_count, treated_count * (1 - fraction))
        )
        bayes_factor = overall / remaining
        if bayes_factor < 1 / STRONG_BAYES_FACTOR:
            continue
        # Without a clear answer, a feature that removes many rows is too dangerous to adjust for.
        is_doubtful = fraction >= LARGE_FRACTION and bayes_factor > 1 / WEAK_BAYES_FACTOR
        others = [other for other in features if other not in flags_by_feature]
        is_certain = bayes_factor > 10 * STRONG_BAYES_FACTOR or (
            (is_doubtful or bayes_factor > WEAK_BAYES_FACTOR) and _are_balanced(sample, others)
        )
        is_mild = not (is_certain and sample.does_outcome_differ(is_treated, flags))
        yield Defect("feature_after_treatment", {"column": feature, "share": fraction}, is_mild)


def _are_balanced(sample: AuditSample, features: list[str]) -> bool:
    return all(
        compute_independence_p_value(sample.count_by_group(sample.encode_bins(feature, 4)))
        > IMBALANCE_ALPHA / len(features)
        for feature in features
    )


def check_control_group(sample: AuditSample, columns: Iterable[str]) -> Iterator[Defect]:
    """Report the first of `columns` that sets apart some controls, as another arm's would.

    That happens if the treatment column is one of several one-hot columns, or records who took up
    a treatment and not who was assigned to it.
    """
    is_control, is_zero, defects = sample.arm == 0, sample.outcome == 0, []
    has_zeros = is_zero[is_control].mean() > LARGE_FRACTION
    for column in columns:
        codes = sample.encode_values(column)
        if codes.max() >= MAX_ARM_COUNT:
            continue
        exclusive_masks = [
            mask
            for code in range(codes.max() + 1)
            if _is_exclusive(mask := codes == code, is_control)
            # A value that only buyers have, such as the price paid, follows from the outcome.
            and (is_zero[mask].any() or not has_zeros)
        ]
        if not exclusive_masks:
            continue
        union = np.any(exclusive_masks, axis=0)
        # If every control has such a value, the column may be a finer list of equivalent arms.
        is_partition = union[is_control].mean() > MAX_EXCLUSIVE_FRACTION
        for mask in exclusive_masks if is_partition else [union]:
            fraction = float(mask[is_control].mean())
            if max(fraction, 1 - fraction) <= MAX_EXCLUSIVE_FRACTION:
                alpha = PARTITION_ALPHA / len(exclusive_masks) if is_partition else 0.01
                differs = sample.does_outcome_differ(is_control, mask, alpha)
                if differs or not is_partition:
                    facts = {"column": column, "share": fraction}
                    defects.append(Defect("control_group_mixed", facts, not differs))
    yield from sorted(defects, key=lambda defect: defect.is_mild)[:1]
