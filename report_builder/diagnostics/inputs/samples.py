"""The bounded random samples, on which diagnostics choose their bins and fit small models."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...aggregation.binning import Ranking
from ...arrays import MIN_ROW_COUNT, Floats, Mask, compute_effective_size
from ...nuisance.features import Features
from ...nuisance.scored_batch import ScoredBatch
from ...nuisance.views import BatchView, TreatmentControlView
from ...privacy.rounding import is_sparse
from ...results.common import Skipped
from ..common import NO_EFFECTS, TOO_FEW_ROWS
from .experiment import Treatment


@dataclass(frozen=True)
class Sample:
    """Rows drawn at random within each group. A row's weight is its inverse sampling fraction."""

    scored: ScoredBatch
    weights: Floats

    @property
    def is_complete(self) -> bool:
        return len(self.weights) == sum(self.scored.nuisance_models.arm_row_counts)

    def select_evaluation_rows(
        self, view: BatchView, mask: Mask | None = None
    ) -> tuple[Mask, Floats]:
        """Return the mask and the weights of the rows in `view` that may evaluate the model."""
        selected = intersect_masks(view.evaluation_mask, mask)
        selected = np.ones(len(view), bool) if selected is None else selected
        return selected, self.weights[view.rows][selected]


@dataclass(frozen=True)
class TrainingSummary:
    """A sample of the model's training rows."""

    features: Features
    effects: dict[str, Floats]  # by column, signed so that higher is better
    # Counts of unique evaluation rows: all, those in the training data, and those expected there
    # by coincidence.
    shared_row_counts: tuple[int, int, float] | None


@dataclass(frozen=True)
class Samples:
    """`main` has the features. With many features, `largest` omits them to hold more rows."""

    main: Sample
    largest: Sample
    level: float  # the top fraction of net uplift, near which rank slices are finest

    @cached_property
    def effective_row_counts(self) -> tuple[float, ...]:
        """Kish's effective size of each arm."""
        batch, row_counts = (
            self.largest.scored.batch,
            self.main.scored.nuisance_models.arm_row_counts,
        )
        if batch.weights is None:
            return row_counts
        arm_weights = (batch.weights[batch.arm == arm] for arm in range(len(row_counts)))
        return tuple(
            row_count * compute_effective_size(weights) / len(weights)
            for row_count, weights in zip(row_counts, arm_weights, strict=True)
        )

    def is_column_sparse(self, column: str) -> bool:
        """Return whether the outcome `column` is an amount that is mostly zero in some group."""
        batch = self.largest.scored.batch
        values = batch.numbers[column]
        # A sample with only zeros may have missed the amounts.
        is_class = values.any() and np.isin(values, (0, 1)).all()
        nonzero_counts = np.bincount(batch.arm, values != 0)
        return not is_class and is_sparse(np.bincount(batch.arm) * 1.0, nonzero_counts)

    def _select_pair(
        self, treatment: Treatment, within_overlap: bool
    ) -> tuple[Sample, TreatmentControlView]:
        if within_overlap and treatment.comparison.excludes_rows:  # the overlap needs the features
            return self.main, self.main.scored.get_overlap_view(treatment.index)
        return self.largest, self.largest.scored.get_full_view(treatment.index)

    def get_scores(
        self, treatment: Treatment, column: str, within_overlap: bool = True
    ) -> tuple[Floats, Floats]:
        """Return the values and weights of a score `column` on a treatment's evaluation rows."""
        sample, pair = self._select_pair(treatment, within_overlap)
        mask, weights = sample.select_evaluation_rows(pair)
        return pair.get_numbers(column)[mask], weights

    def get_score_column(self, treatment: Treatment) -> str | Skipped:
        """Return the column of predicted effects, if it has enough evaluation rows."""
        if treatment.effect_column is None:
            return NO_EFFECTS
        row_count = len(self.get_scores(treatment, treatment.effect_column)[0])
        return treatment.effect_column if row_count >= MIN_ROW_COUNT else TOO_FEW_ROWS

    def get_ranking(
        self, treatment: Treatment, column: str, within_overlap: bool = True
    ) -> Ranking:
        """Return the cached ranking of a treatment's evaluation rows by the score `column`."""
        sample, pair = self._select_pair(treatment, within_overlap)

        def make_ranking() -> Ranking:
            scores, weights = self.get_scores(treatment, column, within_overlap)
            return Ranking(scores, weights, sample.is_complete, self.level)

        return pair.get_or_compute(("ranking", column), make_ranking)


def intersect_masks(left: Mask | None, right: Mask | None) -> Mask | None:
    """Return `left & right`, where None selects every row."""
    if left is None or right is None:
        return right if left is None else left
    return left & right
