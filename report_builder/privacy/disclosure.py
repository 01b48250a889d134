"""The registry of row sets that have a saved estimate.

No difference of two estimates may isolate a row, so two sets must hold the same rows of a group,
or differ by `MIN_ROW_COUNT` of them. For a sparse outcome, two sets with exact estimates must also
differ by that many non-zero amounts; the estimate of any other set is rounded (see `rounding`).
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import MIN_ROW_COUNT, Ints, Mask
from ..nuisance.views import BatchView

type Counts = tuple[float | None, float | None]
"""The control count and the treated count over all rows; None where unknown."""
type Bitsets = tuple[int, int]
"""One bit for each control row of the sample, and one for each treated row."""
UNKNOWN: Counts = (None, None)
CONTROL, TREATED = GROUP_INDICES = range(2)


@dataclass(frozen=True)
class RowSet:
    """The rows that an estimate depends on."""

    bitsets: Bitsets
    row_counts: Counts = UNKNOWN
    nonzero_counts: Counts = UNKNOWN
    treatment_index: int | None = None  # None for a mix of treatments
    ranking_id: Hashable = None  # shared by the cuts of one ranking

    def subtract(self, subset: RowSet) -> RowSet:
        control, treated = (
            left & ~right for left, right in zip(self.bitsets, subset.bitsets, strict=True)
        )
        return RowSet(
            (control, treated),
            _subtract_counts(self.row_counts, subset.row_counts),
            _subtract_counts(self.nonzero_counts, subset.nonzero_counts),
            self.treatment_index,
        )

    def count_differing_rows(self, other: RowSet, group_index: int) -> float:
        """Return a lower bound on the size of the symmetric difference within one group."""
        bitset = self.bitsets[group_index] ^ other.bitsets[group_index]
        count_difference = _subtract_counts(self.row_counts, other.row_counts)[group_index]
        return max(abs(count_difference or 0), bitset.bit_count())

    def count_differing_amounts(self, other: RowSet, group_index: int, nonzero: Bitsets) -> float:
        """Like `count_differing_rows`, for the rows with a non-zero amount."""
        bitset = (self.bitsets[group_index] ^ other.bitsets[group_index]) & nonzero[group_index]
        count_difference = _subtract_counts(self.nonzero_counts, other.nonzero_counts)[group_index]
        return max(abs(count_difference or 0), bitset.bit_count())


def _subtract_counts(left: Counts, right: Counts) -> Counts:
    control, treated = (
        None if minuend is None or subtrahend is None else minuend - subtrahend
        for minuend, subtrahend in zip(left, right, strict=True)
    )
    return control, treated


def pack_bitsets(masks: Iterable[Mask]) -> Bitsets:
    control, treated = (int.from_bytes(np.packbits(mask).tobytes()) for mask in masks)
    return control, treated


class _SizeIndex:
    """Row sets, bucketed by their bit count within `mask`. Only adjacent buckets can conflict."""

    def __init__(self, mask: Bitsets = (-1, -1)) -> None:
        self.mask = mask
        self._buckets: dict[tuple[int, int], dict[int | None, list[RowSet]]] = defaultdict(dict)

    def _get_bucket_index(self, row_set: RowSet, group_index: int) -> int:
        return (row_set.bitsets[group_index] & self.mask[group_index]).bit_count() // MIN_ROW_COUNT

    def add(self, row_set: RowSet) -> None:
        for group_index in GROUP_INDICES:
            bucket = self._buckets[group_index, self._get_bucket_index(row_set, group_index)]
            bucket.setdefault(row_set.treatment_index, []).append(row_set)

    def find_neighbors(self, row_set: RowSet) -> Iterator[tuple[RowSet, int]]:
        """Yield each set of similar size in a group that it shares, with that group's index."""
        for group_index in GROUP_INDICES:
            bucket_index = self._get_bucket_index(row_set, group_index)
            for offset in (-1, 0, 1):
                bucket = self._buckets.get((group_index, bucket_index + offset), {})
                for treatment_index, neighbors in bucket.items():
                    treatment_indices = {treatment_index, row_set.treatment_index} - {None}
                    if group_index == CONTROL or len(treatment_indices) < 2:
                        yield from ((neighbor, group_index) for neighbor in neighbors)


class DisclosureControl:
    """Decides which row sets may have a saved estimate. Earlier sets take precedence.

    `arm` is that of each sample row. `nonzero_mask` is given only for a sparse outcome.
    """

    def __init__(self, arm: Ints, nonzero_mask: Mask | None = None) -> None:
        self._group_rows = np.flatnonzero(arm == 0), np.flatnonzero(arm > 0)
        self._row_count = len(arm)
        self._saved_sets, self._exact_sets = _SizeIndex(), None
        if nonzero_mask is not None:
            nonzero = pack_bitsets(nonzero_mask.take(rows) for rows in self._group_rows)
            self._exact_sets = _SizeIndex(nonzero)
        self.reserve(RowSet((0, 0), (0, 0), (0, 0)), is_exact=True)

    @property
    def is_sparse(self) -> bool:
        return self._exact_sets is not None

    def split_by_group(self, view: BatchView, values: Ints | Mask, fill_value: int) -> list[Ints]:
        """Return the `values` of a sample view for all control rows, and for all treated rows."""
        filled = np.full(self._row_count, fill_value, np.int32)
        filled[view.rows] = values
        return [filled.take(rows) for rows in self._group_rows]

    def pack_mask(self, view: BatchView, mask: Mask) -> Bitsets:
        return pack_bitsets(values > 0 for values in self.split_by_group(view, mask, 0))

    def reserve(self, row_set: RowSet, is_exact: bool = False) -> None:
        """Register `row_set` without a check."""
        self._saved_sets.add(row_set)
        if is_exact and self._exact_sets:
            self._exact_sets.add(row_set)

    def can_save(self, row_set: RowSet, total: RowSet) -> bool:
        """Check the row floor for `row_set`, and for its complement in the saved `total`."""
        return not any(map(self._isolates_rows, (row_set, total.subtract(row_set))))

    def can_save_exactly(
        self, row_set: RowSet, total: RowSet, min_count: int = MIN_ROW_COUNT
    ) -> bool:
        """Like `can_save`, for a floor of `min_count` non-zero amounts.

        A mix of treatments never passes: one treatment's amounts could fill the floor, and then
        cancel against that treatment's own estimates.
        """
        if self.is_sparse and row_set.treatment_index is None:
            return False
        return not any(
            self._isolates_amounts(rows, min_count) for rows in (row_set, total.subtract(row_set))
        )

    def register(self, total: RowSet, *row_sets: RowSet, min_count: int = MIN_ROW_COUNT) -> bool:
        """Reserve `row_sets`, and return whether their estimates may all be exact."""
        is_exact = all(self.can_save_exactly(row_set, total, min_count) for row_set in row_sets)
        for row_set in row_sets:
            self.reserve(row_set, is_exact)
        return is_exact

    def _isolates_rows(self, row_set: RowSet) -> bool:
        for neighbor, group_index in self._saved_sets.find_neighbors(row_set):
            row_count = row_set.count_differing_rows(neighbor, group_index)
            if 0 < row_count < MIN_ROW_COUNT:
                return True
            # Two cuts of one ranking must differ in both groups, or in neither.
            is_cut = row_set.ranking_id is not None and row_set.ranking_id is neighbor.ranking_id
            if is_cut and not row_count and row_set.count_differing_rows(neighbor, 1 - group_index):
                return True
        return False

    def _isolates_amounts(self, row_set: RowSet, min_count: int) -> bool:
        if (exact_sets := self._exact_sets) is None:
            return False
        return any(
            row_set.count_differing_rows(neighbor, group_index)
            and row_set.count_differing_amounts(neighbor, group_index, exact_sets.mask) < min_count
            for neighbor, group_index in exact_sets.find_neighbors(row_set)
        )
