"""Assignment of values to bins, and of scores to rank slices, without sorting the rows."""

from functools import cached_property

import numpy as np

from ..arrays import MIN_ROW_COUNT, Floats, Ints, Mask

GRID_CELLS = 1 << 16
POOLED_SLICES = 500
MAX_EXACT_ROWS = 100_000
"""Up to this many rows the sample is the whole input, which makes the curves exact."""


class Binner:
    """An exact, faster `np.searchsorted(edges, values, "right")` for finite values.

    A lookup table on a uniform grid gives each value's bin, unless an edge lies in its grid cell.
    benchmarks/primitives.py measures the gain.
    """

    def __init__(self, edges: Floats) -> None:
        self.edges = edges
        if len(edges) > 8:
            margin = len(edges) // 500  # far outliers must not stretch the grid
            self._low, self._high = float(edges[margin]), float(edges[-1 - margin])
            cell_count = min(GRID_CELLS, 128 * len(edges))
            self._scale = (cell_count - 4) / max(self._high - self._low, 1e-300)
            edges_in_cell = np.bincount(self._find_grid_cells(edges), minlength=cell_count)
            self._bins = np.where(edges_in_cell, -1, edges_in_cell.cumsum()).astype(np.int32)

    def _find_grid_cells(self, values: Floats) -> Ints:
        step = 1.5 / self._scale
        cell: Floats = np.clip(values, self._low - step, self._high + step, dtype=np.float64)
        cell -= self._low - step
        cell *= self._scale
        return cell.astype(np.intp)

    def __call__(self, values: Floats) -> Ints:
        if len(self.edges) <= 8:
            edge_counts = np.zeros(len(values), np.uint8)
            for edge in self.edges:
                edge_counts += (values >= edge).view(np.uint8)
            return edge_counts.astype(np.intp)
        bins = self._bins.take(self._find_grid_cells(values), mode="clip").astype(np.intp)
        ambiguous_rows = np.flatnonzero(bins < 0)
        bins[ambiguous_rows] = np.searchsorted(self.edges, values[ambiguous_rows], "right")
        return bins


class Ranking:
    """The rank slices of a score, highest first, and the coarser bins that they merge into.

    Slices give the estimates, and bins their standard errors. One extra slice and bin, the last,
    hold the unranked rows. With `is_complete`, `scores` covers every row, and each distinct score
    has its own slice. Otherwise slices are pooled, and finest near the top and near `level`.
    """

    def __init__(
        self, scores: Floats, weights: Floats | None, is_complete: bool, level: float
    ) -> None:
        order = np.argsort(scores)
        ascending = scores[order]
        cumulative_weights = (
            np.arange(len(scores) + 1.0)
            if weights is None
            else np.append(0.0, weights[order].cumsum())
        )
        if is_complete:
            starts = np.flatnonzero(ascending[1:] > ascending[:-1]) + 1
            self._edges = ascending[starts]
        else:
            self._edges = _compute_pooled_edges(ascending, cumulative_weights[1:], level)
            starts = np.searchsorted(ascending, self._edges)
        self.slice_count, self._order, self._starts = len(starts) + 1, order, starts

        # Cumulative sample counts and population fractions at the end of each slice.
        descending_starts = np.append(starts[::-1], 0)
        fractions = 1 - cumulative_weights[descending_starts] / max(cumulative_weights[-1], 1e-300)
        ends = _find_bin_ends(len(scores) - descending_starts, fractions)
        self.bin_count = len(ends)
        self.slice_to_bin = np.arange(self.bin_count + 1).repeat(
            np.diff([-1, *ends, self.slice_count])
        )
        self.slice_cell_to_bin_cell: Ints = (2 * self.slice_to_bin[:, None] + np.arange(2)).ravel()
        midpoints = fractions[ends] - np.diff(fractions[ends], prepend=0) / 2
        self.bin_to_decile = np.append(np.minimum(midpoints * 10, 9).astype(np.intp), 10)

    def __getstate__(self) -> dict[str, object]:
        """Omit the sample's order from the state that is sent to workers."""
        return vars(self) | {"_order": None, "_starts": None}

    @cached_property
    def _binner(self) -> Binner:
        return Binner(self._edges)

    def get_sample_slices(self) -> Ints:
        """Return the slice of each score passed to the constructor, without a search."""
        slices = np.empty(len(self._order), np.intp)
        sizes = np.diff(self._starts, prepend=0, append=len(self._order))
        slices[self._order] = np.arange(self.slice_count - 1, -1, -1).repeat(sizes)
        return slices

    def assign_bins(self, scores: Floats, ranked_mask: Mask | None = None) -> Ints:
        return self.slice_to_bin.take(self.assign_slices(scores, ranked_mask))

    def assign_slices(self, scores: Floats, ranked_mask: Mask | None = None) -> Ints:
        if ranked_mask is None:
            slices = self._binner(scores)
            return np.subtract(self.slice_count - 1, slices, out=slices)
        slices = np.full(len(scores), self.slice_count, np.intp)
        slices[ranked_mask] = self.assign_slices(scores[ranked_mask])
        return slices


def _compute_pooled_edges(ascending: Floats, cumulative_weights: Floats, level: float) -> Floats:
    """Return equal-count slice edges, refined at the top and around `level`."""
    count = len(ascending)
    if not count:
        return ascending
    top_fractions = 1 - cumulative_weights / cumulative_weights[-1]
    edge_mask = (np.abs(top_fractions - level) < 3 / np.sqrt(count)) | (top_fractions < 0.003)
    edge_mask[:: max(1, count // POOLED_SLICES)] = True
    tied_mask = np.append(np.diff(ascending) == 0, False)
    tied_mask[1:] |= tied_mask[:-1].copy()
    # An edge just above a tied score gives that block a slice of its own.
    above_ties = np.nextafter(ascending[edge_mask & tied_mask], np.inf)
    return np.union1d(ascending[edge_mask], above_ties)


def _find_bin_ends(cumulative_counts: Ints, fractions: Floats) -> Ints:
    """Return the last slice of each bin, as near to round fractions as ties and the floor allow."""
    total = int(cumulative_counts[-1])
    target_bin_count = next(
        (bins for bins in (100, 50, 20, 10, 5, 2) if total >= bins * MIN_ROW_COUNT), 1
    )
    midpoints = (fractions[1:] + fractions[:-1]) / 2
    nearest = np.unique(
        np.searchsorted(midpoints, np.arange(1, target_bin_count) / target_bin_count)
    )
    ends = np.append(nearest[nearest < len(cumulative_counts) - 1], len(cumulative_counts) - 1)
    return np.asarray(ends[_select_spaced_indices(cumulative_counts[ends])])


def _select_spaced_indices(cumulative_counts: Floats | Ints) -> Ints:
    """Return indices of cumulative counts at least `MIN_ROW_COUNT` apart, including the last."""
    selected, previous, (*counts, total) = [], 0, cumulative_counts.tolist()
    for index, count in enumerate(counts):
        if count - previous >= MIN_ROW_COUNT and total - count >= MIN_ROW_COUNT:
            selected.append(index)
            previous = count
    return np.array([*selected, len(cumulative_counts) - 1])
