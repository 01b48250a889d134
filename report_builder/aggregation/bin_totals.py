"""Linear scores, and their totals by bin, from which each bin's estimate follows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, Mask, RowIndex, apply_weights
from .autodiff import DifferentiableArray

type GroupArrays = tuple[DifferentiableArray, DifferentiableArray]
"""Totals by bin for the control rows, and for the treated rows."""


class LinearScore(NamedTuple):
    """Row values of the score psi = psi_a * theta + psi_b (Chernozhukov et al., 2018).

    The estimate theta makes the score sum to zero. A `psi_a` of None stands for -1, which makes
    theta the mean of `psi_b`.
    """

    psi_b: Floats
    psi_a: Floats | None = None

    def get_columns(self, weights: Floats | None) -> list[Floats | float]:
        """Return the weighted columns to sum: 1, `psi_b` and, if there is one, -`psi_a`."""
        columns: list[Floats | float] = [1.0, self.psi_b]
        if self.psi_a is not None:
            columns.append(-self.psi_a)
        return [apply_weights(column, weights) for column in columns]


@dataclass(frozen=True)
class BinTotals:
    """Totals of a linear score by group and bin.

    With `is_contrast`, the score is solved in each group, and the estimate is the difference.
    """

    group_weights: GroupArrays
    numerators: GroupArrays  # of psi_b
    denominators: GroupArrays  # of -psi_a
    group_counts: GroupArrays  # unweighted
    is_contrast: bool

    @staticmethod
    def from_cells(
        columns: Sequence[DifferentiableArray], row_counts: Floats | None, is_contrast: bool
    ) -> BinTotals:
        """`columns` are the sums of `LinearScore.get_columns` by cell."""
        weights, numerators, *denominators = ((cells[0::2], cells[1::2]) for cells in columns)
        counts = (
            weights
            if row_counts is None
            else (DifferentiableArray(row_counts[0::2]), DifferentiableArray(row_counts[1::2]))
        )
        return BinTotals(weights, numerators, (*denominators, weights)[0], counts, is_contrast)

    def _map(self, transform: Callable[[DifferentiableArray], DifferentiableArray]) -> BinTotals:
        def transform_groups(arrays: GroupArrays) -> GroupArrays:
            return transform(arrays[0]), transform(arrays[1])

        # The denominators and the counts are usually the weights themselves.
        weights = transform_groups(self.group_weights)
        numerators, denominators, counts = (
            weights if arrays is self.group_weights else transform_groups(arrays)
            for arrays in (self.numerators, self.denominators, self.group_counts)
        )
        return BinTotals(weights, numerators, denominators, counts, self.is_contrast)

    def __getitem__(self, index: RowIndex | Mask | list[int]) -> BinTotals:
        return self._map(lambda array: array[index])

    def accumulate(self) -> BinTotals:
        return self._map(DifferentiableArray.cumsum)

    def sum_bins(self) -> BinTotals:
        return self._map(DifferentiableArray.sum_entries)

    def pool_bins(self, targets: Ints, target_count: int) -> BinTotals:
        return self._map(lambda array: array.sum_by_group(targets, target_count))

    @property
    def weights(self) -> DifferentiableArray:
        """The weighted row count of each bin."""
        return self.group_weights[0] + self.group_weights[1]

    @property
    def row_counts(self) -> Floats:
        return self.group_counts[0].value + self.group_counts[1].value

    def get_counts_by_group(self) -> Floats:
        """Return the unweighted row counts as a (bins, groups) matrix."""
        return np.column_stack([counts.value for counts in self.group_counts])

    def has_both_groups(self, min_row_count: int = 1) -> Mask:
        return np.minimum(self.group_counts[0].value, self.group_counts[1].value) >= min_row_count

    def solve_group(self, group_index: int) -> DifferentiableArray:
        return self.numerators[group_index].divide(self.denominators[group_index])

    @property
    def effect(self) -> DifferentiableArray:
        """Each bin's estimate; zero where it is not identified."""
        if not self.is_contrast:
            numerators, denominators = self.numerators, self.denominators
            return (numerators[1] + numerators[0]).divide(denominators[0] + denominators[1])
        difference = self.solve_group(1) - self.solve_group(0)
        return difference if (mask := self.has_both_groups()).all() else difference * (mask * 1.0)
