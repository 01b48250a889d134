"""Merging the bins of a segmentation or a breakdown into groups that may be saved."""

from typing import NamedTuple

import numpy as np

from ..arrays import MIN_ROW_COUNT, Ints
from ..inference.moments import Moments
from ..nuisance.views import BatchView
from .disclosure import DisclosureControl, RowSet


class MergedBins(NamedTuple):
    indices: list[int]
    is_exact: bool  # if not, the estimate must be rounded


def merge_bins(
    bin_order: list[int],
    view: BatchView,
    row_bins: Ints,
    moments: Moments,
    treatment_index: int,
    disclosure: DisclosureControl,
    counts_amounts: bool,
) -> list[MergedBins]:
    """Merge each bin of `bin_order` into the next until the result passes the floor.

    `row_bins` holds the bin of each row of the sample `view`, and `moments` aggregates all rows by
    bin. With `counts_amounts`, a group also needs `MIN_ROW_COUNT` non-zero amounts.
    """
    row_counts = moments.get_bin_totals(False).get_counts_by_group()
    nonzero_counts = moments.get_nonzero_counts()

    def make_row_set(bins: list[int]) -> RowSet:
        return RowSet(
            disclosure.pack_mask(view, np.isin(row_bins, bins)),
            tuple(row_counts[bins].sum(axis=0).tolist()),
            tuple(nonzero_counts[bins].sum(axis=0).tolist()),
            treatment_index,
        )

    def is_large_enough(bins: list[int]) -> bool:
        if moments.is_clustered and moments.count_clusters(bins) < 2:
            return False
        if counts_amounts and nonzero_counts[bins].sum() < MIN_ROW_COUNT:
            return False
        return bool(row_counts[bins].sum(axis=0).min() >= MIN_ROW_COUNT)

    groups: list[MergedBins] = []
    total, start, is_start_exact = make_row_set(bin_order), 0, True
    for stop in range(1, len(bin_order)):
        bins = bin_order[start:stop]
        row_sets = make_row_set(bins), make_row_set(bin_order[:stop])
        can_save = all(disclosure.can_save(row_set, total) for row_set in row_sets)
        if can_save and is_large_enough(bins) and is_large_enough(bin_order[stop:]):
            # Both sides of an inexact boundary are rounded, or the total would give one of them.
            is_stop_exact = disclosure.register(total, *row_sets)
            groups.append(MergedBins(bins, is_start_exact and is_stop_exact))
            start, is_start_exact = stop, is_stop_exact
    return [*groups, MergedBins(bin_order[start:], is_start_exact)]
