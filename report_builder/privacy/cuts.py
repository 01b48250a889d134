"""The cuts of one ranking that may be saved, as deciles or as the points of a curve."""

from collections.abc import Iterable

import numpy as np

from ..aggregation.bin_totals import BinTotals
from ..arrays import MIN_ROW_COUNT, Floats, Ints, Mask
from ..inference.moments import Moments
from .disclosure import Counts, DisclosureControl, RowSet, pack_bitsets
from .rounding import AmountGrid

LARGE_BIN_FRACTION = 0.03
DECILE_TOLERANCE = 0.045
MAX_SOLVABLE_SLICES = 5
"""A group's mean and the four exact areas are five equations."""
MIN_CONTRIBUTORS = 3
"""A total of fewer amounts gives one of them to an outsider, or to the other contributor."""


def find_solvable_cuts(nonzero_counts: Floats) -> list[int]:
    """Return the cuts that exact areas can determine, as indices of rank slices.

    `nonzero_counts` is by slice and group. With tied scores, a group's amounts lie in few slices.
    The areas may then solve for every slice's total, or for the few that the curve leaves open. A
    group with fewer amounts than the floor is ignored, since those are already rounded.
    """
    cuts: set[int] = set()
    for counts in nonzero_counts.T:
        slices = np.flatnonzero(counts)
        small_counts = counts[(counts > 0) & (counts < MIN_ROW_COUNT)]
        isolates_amount = len(small_counts) < MIN_ROW_COUNT and any(small_counts < MIN_CONTRIBUTORS)
        if counts.sum() >= MIN_ROW_COUNT and (
            len(slices) <= MAX_SOLVABLE_SLICES or isolates_amount
        ):
            cuts.update(slices[:-1].tolist())
    return sorted(cuts)


class RankingCuts:
    """A cut is identified by the index of the last bin above it.

    `group_bins` holds the bin of each sample row, as `split_by_group` returns it. The first
    `bin_count` bins of `moments` are ranked.
    """

    def __init__(
        self,
        disclosure: DisclosureControl,
        group_bins: list[Ints],
        moments: Moments,
        bin_count: int,
        treatment_index: int | None,
    ) -> None:
        self._disclosure, self._group_bins = disclosure, group_bins
        self._treatment_index, self._ranking_id = treatment_index, object()
        by_rank = moments.get_bin_totals(False)[:bin_count]
        self._bin_rows, self._last_bin = by_rank.weights.value, bin_count - 1
        self._row_counts = by_rank.get_counts_by_group().cumsum(axis=0)
        self._nonzero_counts = moments.get_nonzero_counts()[:bin_count].cumsum(axis=0)
        self._rounds_every_cut = disclosure.is_sparse and treatment_index is None
        self._is_exact_by_cut = {self._last_bin: not self._rounds_every_cut}
        self._curve_steps: Ints | None = None
        self._total = self._make_cut_set(self._last_bin)
        disclosure.reserve(self._total, self.is_exact)
        disclosure.reserve(RowSet((0, 0), (0, 0), (0, 0), treatment_index, self._ranking_id))

    @property
    def is_exact(self) -> bool:
        return all(self._is_exact_by_cut.values())

    def make_row_set(
        self, masks: Iterable[Mask], row_counts: Floats, nonzero_counts: Floats
    ) -> RowSet:
        """Return a cut of this ranking. Each argument has one entry for each group."""

        def to_counts(counts: Floats) -> Counts:
            # In a mix, an estimate depends only on the treated rows that got the policy's arm.
            return float(counts[0]), None if self._treatment_index is None else float(counts[1])

        return RowSet(
            pack_bitsets(masks),
            to_counts(row_counts),
            to_counts(nonzero_counts),
            self._treatment_index,
            self._ranking_id,
        )

    def register(self, *row_sets: RowSet, min_count: int = MIN_ROW_COUNT) -> bool:
        """Reserve cuts that need not end a bin, and return whether they may be exact."""
        return self._disclosure.register(self._total, *row_sets, min_count=min_count)

    def _make_cut_set(self, cut: int) -> RowSet:
        masks = (bins <= cut for bins in self._group_bins)
        return self.make_row_set(masks, self._row_counts[cut], self._nonzero_counts[cut])

    def _admit_cut(self, cut: int, allow_rounding: bool) -> bool:
        if cut in self._is_exact_by_cut:
            return True
        if not (self._bin_rows[cut] and self._bin_rows[cut + 1 :].any()):
            return False
        amount_counts = self._nonzero_counts.sum(axis=1)
        saved_counts = np.append(0, amount_counts[list(self._is_exact_by_cut)])
        if np.abs(saved_counts - amount_counts[cut]).min() < MIN_ROW_COUNT:
            return False
        row_set = self._make_cut_set(cut)
        if not self._disclosure.can_save(row_set, self._total):
            return False
        if not (allow_rounding or self._disclosure.can_save_exactly(row_set, self._total)):
            return False
        self._is_exact_by_cut[cut] = self.register(row_set)
        return True

    def _assign_steps(self, cuts: Iterable[int]) -> Ints:
        return np.searchsorted(sorted({*cuts, self._last_bin}), np.arange(len(self._bin_rows)))

    def assign_deciles(self) -> Ints:
        """Return each bin's decile. Ties and the floor can leave fewer than ten."""
        fractions: Floats = self._bin_rows.cumsum() / self._bin_rows.sum()
        cuts = []
        for target in np.arange(1, 10) / 10:
            distances = np.abs(fractions - target).round(9)
            nearby = np.flatnonzero(distances <= distances.min() + DECILE_TOLERANCE)
            candidates = nearby[np.argsort(distances[nearby], kind="stable")].tolist()
            admitted = (cut for cut in candidates if self._admit_cut(cut, allow_rounding=True))
            cuts.append(next(admitted, self._last_bin))
        return self._assign_steps(cuts)

    def assign_curve_steps(self) -> Ints:
        """Return each bin's step on the saved curve."""
        if self._curve_steps is None:
            # The edges of a large tied block are corners of the curve, and take precedence.
            is_large = self._bin_rows > LARGE_BIN_FRACTION * self._bin_rows.sum()
            for cut in np.flatnonzero(is_large | np.append(is_large[1:], False)).tolist():
                self._admit_cut(cut, allow_rounding=True)
            if self._disclosure.is_sparse:
                self.assign_deciles()
            for cut in range(self._last_bin):
                self._admit_cut(cut, allow_rounding=self._rounds_every_cut)
            self._curve_steps = self._assign_steps(self._is_exact_by_cut)
        return self._curve_steps

    @property
    def is_suppressed(self) -> bool:
        """Whether the floor refuses every cut of a ranking that has some."""
        return bool(np.count_nonzero(self._bin_rows) > 1 and not self.assign_curve_steps().any())

    def round_total(self, binned: BinTotals, grid: AmountGrid) -> BinTotals:
        """Round the total of `binned` if that of this ranking is inexact."""
        exact_mask = np.ones(len(binned.weights), bool)
        exact_mask[-1] = not self._rounds_every_cut
        return grid.round_running_sums(binned, exact_mask)

    def pool_bins(self, by_rank: BinTotals, steps: Ints, grid: AmountGrid) -> BinTotals:
        """Pool `by_rank` into `steps`, with the running sums rounded at each inexact cut."""
        cuts = np.flatnonzero(np.diff(steps, append=-1)).tolist()
        exact_mask = np.array([self._is_exact_by_cut[cut] for cut in cuts])
        return grid.round_running_sums(by_rank.pool_bins(steps, len(cuts)), exact_mask)
