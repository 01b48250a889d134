"""Numbers that stand for something else: class codes, counts of rows, and their summaries."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Floats
from ..multiplicity import to_source_positions
from ..roles import Roles
from .evidence import AuditSample, Defect, hash_columns

# Surveys code "no answer" beside the classes 1 and 2 with one of these.
NONRESPONSE_CODES = (-99, -9, -1, 7, 8, 9, 97, 98, 99, 999)
# In a cross-tabulation, this fraction of the rows has another that differs only in arm or outcome.
MIN_CROSSED_FRACTION = 0.8
# With a median count this high, outcomes that the groups seldom share are means or sums.
MIN_SUMMARY_COUNT, MIN_SHARED_FRACTION = 20, 0.5


def check_class_codes(sample: AuditSample, roles: Roles) -> Iterator[Defect]:
    """Report an outcome coded 1 and 2. Either can mean yes, so the sign of an effect is unknown."""
    for column in (roles.outcome, *roles.secondary_outcomes):
        is_primary = column == roles.outcome
        if _has_class_codes(sample.outcome if is_primary else sample.chunk.numbers[column]):
            yield Defect("outcome_coding_unclear", {"column": column}, not is_primary)


def _has_class_codes(values: Floats) -> bool:
    is_one, is_two = values == 1, values == 2
    if not (is_one.any() and is_two.any()):
        return False
    return bool(np.isin(values[~(is_one | is_two)], NONRESPONSE_CODES).all())


def check_weights(sample: AuditSample, roles: Roles) -> Iterator[Defect]:
    """Report whole-number weights on a cross-tabulation, whose rows are cells and not units."""
    if roles.weight is None or roles.count or sample.sampling_rate < 1:
        return
    weights = sample.chunk.numbers[roles.weight]
    if (weights % 1).any():
        return
    varying = (roles.treatment, roles.outcome, *roles.summed_outcomes)
    cell_columns = [name for name in sample.columns if name not in (roles.weight, *varying)]
    cells = hash_columns(sample.chunk, cell_columns)
    rows = cells ^ hash_columns(sample.chunk, list(varying))
    # Sampling weights take one value in a cell, or one for each outcome.
    weighted_cells = np.unique_counts(cells ^ hash_columns(sample.chunk, [roles.weight])).counts
    cell_sizes, outcome_count = np.unique_counts(cells).counts, len(np.unique(sample.outcome))
    if (
        len(np.unique(rows)) == len(rows)
        and cell_sizes[cell_sizes > 1].sum() >= MIN_CROSSED_FRACTION * len(rows)
        and len(weighted_cells) > 1.5 * len(cell_sizes)
        and 2 * outcome_count <= len(rows)
        and len(np.unique(weights)) > min(outcome_count, 3)
    ):
        yield Defect("weights_are_counts", {"column": roles.weight})


def check_summary_outcome(sample: AuditSample, roles: Roles) -> Iterator[Defect]:
    """Report an outcome that is the mean or the sum of the rows that --count stands for."""
    if roles.count is None or np.isin(sample.outcome, (0, 1)).all():
        return
    source_positions = to_source_positions(sample.chunk.get_positions())
    rows = np.unique(source_positions, return_index=True)[1]
    outcome, counts = sample.outcome[rows], sample.chunk.numbers[roles.count][rows]
    is_treated = sample.arm[rows] > 0
    # In a histogram, the outcome values of the controls occur among the treated too.
    is_shared = np.isin(outcome[~is_treated], outcome[is_treated])
    if np.median(counts) >= MIN_SUMMARY_COUNT and (
        np.average(is_shared, weights=counts[~is_treated]) < MIN_SHARED_FRACTION
        or (len(rows) > 10 and np.ptp(counts) and np.corrcoef(outcome, counts)[0, 1] > 0.9)
    ):
        is_rate_or_tally = ((outcome >= 0) & (outcome <= np.where(outcome % 1, 1, counts))).all()
        is_certain = is_rate_or_tally or np.median(counts) >= 5 * MIN_SUMMARY_COUNT
        facts = {"column": roles.outcome, "count": roles.count}
        yield Defect("outcome_is_summary", facts, not is_certain)
