"""The ATE and the areas of one ranking, from its aggregates. Reports and metrics share these."""

from dataclasses import dataclass

import numpy as np

from ..aggregation.autodiff import DifferentiableArray
from ..aggregation.bin_totals import BinTotals, LinearScore
from ..arrays import Floats, Ints, sum_by_bin
from ..inference.moments import AdditiveAggregate
from .curves import Curve, build_uplift_and_qini, is_estimable

METRIC_NAMES = ("ate", "auuc", "qini", "net_uplift", "autoc")


@dataclass(frozen=True)
class SliceSums(AdditiveAggregate):
    """Sums by cell of the finest rank slices. They are too many to carry standard errors."""

    columns: Floats  # (columns, cells), as `LinearScore.get_columns` orders them
    row_counts: Floats | None  # None if rows have no weights

    @staticmethod
    def from_score(
        cells: Ints, score: LinearScore, slice_count: int, weights: Floats | None
    ) -> SliceSums:
        cell_count = 2 * slice_count
        columns = np.array(
            [sum_by_bin(cells, values, cell_count) for values in score.get_columns(weights)]
        )
        return SliceSums(columns, None if weights is None else sum_by_bin(cells, 1.0, cell_count))

    def get_bin_totals(self, is_contrast: bool) -> BinTotals:
        return BinTotals.from_cells(
            list(map(DifferentiableArray, self.columns)), self.row_counts, is_contrast
        )


def compute_ranking_metrics(
    bins: BinTotals, slice_sums: SliceSums | None, level: float, weight_scale: float
) -> dict[str, DifferentiableArray]:
    """Return the metrics of `METRIC_NAMES` that the data identifies.

    `slice_sums` give the areas, and the coarser `bins` their standard errors. The last bin and the
    last slice hold the unranked rows. A row of weight 1 represents `weight_scale` rows.
    """
    estimates = {"ate": bins.sum_bins().effect}
    if slice_sums is None or not is_estimable(by_rank := bins[:-1]):
        return estimates
    exact, coarse = (
        _compute_areas(*build_uplift_and_qini(totals, weight_scale), level)
        for totals in (slice_sums.get_bin_totals(bins.is_contrast)[:-1], by_rank)
    )
    return estimates | {name: coarse[name].with_value(exact[name].value) for name in exact}


def _compute_areas(uplift: Curve, qini: Curve, level: float) -> dict[str, DifferentiableArray]:
    return {
        "auuc": uplift.compute_area(),
        "qini": qini.compute_area(),
        "net_uplift": uplift.compute_net_uplift(np.array([level])),
        "autoc": uplift.compute_autoc(),
    }
