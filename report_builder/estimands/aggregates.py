"""Aggregating an estimand's score by bin, and inference on one or several such aggregates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..aggregation.autodiff import DifferentiableArray
from ..aggregation.bin_totals import BinTotals, LinearScore
from ..aggregation.plan import AggregationPlan, Deferred
from ..arrays import Floats, Ints, apply_weights
from ..inference.intervals import Inference
from ..inference.moments import Moments
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.views import BatchView
from .base import Estimand


@dataclass(frozen=True)
class Binning[RowView: BatchView]:
    """How rows are assigned to `bin_count` bins. `assign_cells` returns `view.cells(bins)`."""

    assign_cells: Callable[[RowView], Ints]
    bin_count: int


SINGLE_BIN = Binning[BatchView](lambda view: view.treated_mask.astype(np.intp), 1)


class ScoreAggregate:
    """The moments of an estimand's score by bin, available after the pass of `plan`.

    With `zero_outcome`, rows whose outcome differs from that value are counted too.
    """

    def __init__[RowView: BatchView](
        self,
        plan: AggregationPlan,
        estimand: Estimand[RowView],
        binning: Binning[RowView] | Binning[BatchView] = SINGLE_BIN,
        se_inflation: float = 1.0,
        zero_outcome: float | None = None,
    ) -> None:
        self.estimand: Estimand[Any] = estimand
        self.binning: Binning[Any] = binning
        self._se_inflation = se_inflation
        self._get_moments = plan.request(partial(_aggregate_score, estimand, binning, zero_outcome))

    @cached_property
    def moments(self) -> Moments:
        return replace(self._get_moments(), se_inflation=self._se_inflation)

    @cached_property
    def totals(self) -> BinTotals:
        return self.moments.get_bin_totals(self.estimand.is_contrast)

    def infer(self, estimates: DifferentiableArray) -> list[Inference]:
        return self.moments.infer(estimates)


def _aggregate_score(
    estimand: Estimand[Any], binning: Binning[Any], zero_outcome: float | None, scored: ScoredBatch
) -> Moments:
    view = estimand.select_rows(scored)
    cells, score = binning.assign_cells(view), estimand.compute_score(view)

    def aggregate() -> tuple[Moments, Ints, LinearScore]:
        moments = Moments.from_score(cells, score, binning.bin_count, view.clusters, view.weights)
        if zero_outcome is not None:
            moments = moments.with_nonzero_counts(cells, view.outcome != zero_outcome)
        return moments, cells, score

    # Diagnostics often aggregate the same arrays. Caching the arrays keeps their ids unique.
    key = (id(cells), *map(id, score), binning.bin_count, zero_outcome)
    moments: Moments = view.get_or_compute(key, aggregate)[0]
    return moments


def request_sum(
    plan: AggregationPlan, terms: Sequence[tuple[ScoreAggregate, DifferentiableArray]]
) -> Deferred[list[Inference]]:
    """Infer the sum of estimates from several aggregates, which may share rows."""
    if len(terms) == 1:
        return lambda: terms[0][0].infer(terms[0][1])
    all_moments = [aggregate.moments for aggregate, _ in terms]
    get_variances: Deferred[Floats]
    if all_moments[0].is_clustered:
        influences = [
            aggregate.moments.compute_cluster_influence(estimates.gradient)
            for aggregate, estimates in terms
        ]
        get_variances = np.square(np.sum(influences, axis=0, dtype=float)).sum(axis=0).copy
    else:
        parts = [
            (aggregate.estimand, aggregate.binning, estimates.gradient)
            for aggregate, estimates in terms
        ]
        get_variances = plan.request(partial(_sum_squared_influence, parts))
    values = np.sum([estimates.value for _, estimates in terms], axis=0)
    # The most cautious settings among the terms apply to their sum.
    reference = replace(
        min(all_moments, key=lambda moments: moments.degrees_of_freedom),
        se_inflation=max(moments.se_inflation or 1 for moments in all_moments),
    )
    return lambda: reference.make_inferences(values, np.sqrt(get_variances()))


def _sum_squared_influence(
    parts: Sequence[tuple[Estimand[Any], Binning[Any], Floats]], scored: ScoredBatch
) -> Floats:
    influence = np.zeros((len(parts[0][2]), len(scored.batch)))
    for estimand, binning, gradient in parts:
        view = estimand.select_rows(scored)
        cells, columns = binning.assign_cells(view), estimand.compute_score(view).get_columns(None)
        for row_influence, derivatives in zip(influence, gradient, strict=True):
            constant, *slopes = (
                by_cell.take(cells) for by_cell in np.split(derivatives, len(columns))
            )
            row_influence[view.rows] += sum(
                map(np.multiply, slopes, columns[1:], strict=True), constant
            )
    influence = apply_weights(influence, scored.batch.weights)
    return np.asarray(np.einsum("ij,ij->i", influence, influence))
