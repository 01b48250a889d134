"""Selections of the rows of a scored batch, with their weights and doubly robust scores."""

import copy
import weakref
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from ..aggregation.binning import Ranking
from ..arrays import Floats, Ints, Mask, RowIndex, apply_weights, sum_by_bin, take_optional
from ..inference.aipw import compute_dr_scores, compute_ipw_weights
from ..inference.moments import ClusterIndex
from .features import DesignMatrix, Features

if TYPE_CHECKING:
    from .scored_batch import ScoredBatch


class Memoizer:
    """A per-object cache, so that diagnostics share lazily computed arrays."""

    def __init__(self) -> None:
        self._cache: dict[Hashable, Any] = {}

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = compute()
        return cast(T, self._cache[key])


class BatchView(Memoizer):
    """A selection of the rows of a batch, each either treated or control."""

    def __init__(self, scored: ScoredBatch, rows: RowIndex) -> None:
        super().__init__()
        batch = scored.batch
        self.batch, self.rows = batch, rows
        # `scored` keeps its views, and a cycle would keep the rows until a garbage collection.
        self.scored: ScoredBatch = weakref.proxy(scored)
        self.treated_mask: Mask = batch.arm[rows] > 0
        self.outcome: Floats = batch.outcome[rows]
        self.clusters: ClusterIndex | None = batch.take_clusters(rows)
        self.evaluation_mask: Mask | None = (
            None if batch.evaluation_mask is None else batch.evaluation_mask[rows]
        )
        self.weights = take_optional(batch.weights, rows)

    def __len__(self) -> int:
        return len(self.treated_mask)

    def with_weights(self, weights: Floats) -> Self:
        view = copy.copy(self)
        view.weights, view._cache = weights, {}
        return view

    def get_numbers(self, column: str) -> Floats:
        return self.get_or_compute(
            ("numbers", column), lambda: self.batch.numbers[column][self.rows]
        )

    @property
    def features(self) -> Features:
        features = self.batch.features
        assert features is not None
        return self.get_or_compute("features", lambda: features[self.rows])

    def sum_by_bin(self, bins: Ints, values: Floats | float, bin_count: int) -> Floats:
        """Return the weighted sum of `values` in each bin."""
        return sum_by_bin(bins, apply_weights(values, self.weights), bin_count)

    def count_by_bin(self, bins: Ints, bin_count: int) -> tuple[Floats, Floats]:
        """Return the weighted and the unweighted row count of each bin."""
        weight_sums = self.sum_by_bin(bins, 1.0, bin_count)
        return weight_sums, weight_sums if self.weights is None else sum_by_bin(
            bins, 1.0, bin_count
        )

    def assign_folds(self, fold_count: int) -> Ints:
        return self.get_or_compute(
            ("folds", fold_count), lambda: self.batch.draws[self.rows].assign_folds(fold_count)
        )

    def assign_slice_cells(self, ranking: Ranking, column: str) -> Ints:
        scores = self.get_numbers(column)
        return self.get_or_compute(
            ranking, lambda: self.assign_cells(ranking.assign_slices(scores, self.evaluation_mask))
        )

    def assign_bin_cells(self, ranking: Ranking, column: str) -> Ints:
        slices = self.assign_slice_cells(ranking, column)
        return self.get_or_compute(
            (ranking, "bins"), lambda: ranking.slice_cell_to_bin_cell.take(slices)
        )

    def assign_cells(self, bins: Ints) -> Ints:
        """Return each row's cell: twice its bin, plus 1 if it is treated."""
        cells = bins + bins
        cells += self.treated_mask
        return cells


class TreatmentControlView(BatchView):
    """The rows of one treatment and of control, restricted to `overlap_mask` if there is one."""

    def __init__(
        self, scored: ScoredBatch, treatment_index: int, overlap_mask: Mask | None
    ) -> None:
        arm = scored.batch.arm
        if scored.treatment_count > 1:
            arm_mask = (arm == 0) | (arm == treatment_index + 1)
            overlap_mask = arm_mask if overlap_mask is None else overlap_mask & arm_mask
        super().__init__(
            scored, slice(None) if overlap_mask is None else np.flatnonzero(overlap_mask)
        )
        self.treatment_index = treatment_index

    @property
    def odds(self) -> Floats:
        return self.get_or_compute(
            "odds", lambda: self.scored.get_odds(self.treatment_index)[self.rows]
        )

    @property
    def residuals(self) -> Floats:
        return self.get_or_compute("outcome residuals", lambda: self.scored.residuals[self.rows])

    @property
    def standardized(self) -> DesignMatrix:
        return self.get_or_compute("standardized", lambda: self.scored.standardized[self.rows])

    @property
    def ipw_weights(self) -> Floats:
        """The inverse probability of each row's observed arm, among these two arms."""

        def compute_weights() -> Floats:
            if not self.scored.is_weighted(self.treatment_index):
                marginal_odds = self.scored.nuisance_models.comparisons[self.treatment_index].odds
                return np.array([1 + marginal_odds, 1 + 1 / marginal_odds]).take(self.treated_mask)
            weights = compute_ipw_weights(self.odds, self.treated_mask)
            return self.scored.scale_weights(self.treatment_index, weights, self.rows)

        return self.get_or_compute("ipw weights", compute_weights)

    @property
    def dr_scores(self) -> Floats:
        def compute_scores() -> Floats:
            control = self.scored.predict_outcome(0)[self.rows]
            effect = self.scored.predict_outcome(self.treatment_index + 1)[self.rows] - control
            weights = self.ipw_weights
            return compute_dr_scores(self.outcome, self.treated_mask, weights, control, effect)

        return self.get_or_compute("dr scores", compute_scores)

    @property
    def control_scores(self) -> Floats:
        """Doubly robust scores whose mean is the outcome had no row been treated."""
        expected = self.scored.predict_outcome(0)[self.rows]
        scores = self.outcome - expected
        scores *= self.ipw_weights
        scores *= ~self.treated_mask
        scores += expected
        return scores

    @property
    def propensity_residuals(self) -> Floats:
        """The treatment indicator minus the propensity."""
        return self.get_or_compute(
            "propensity residuals",
            lambda: self.scored.scale_weights(
                self.treatment_index, self.treated_mask - self.odds / (1 + self.odds), self.rows
            ),
        )
