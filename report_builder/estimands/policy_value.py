"""The value of giving each row the arm that a policy chooses, on the rows of all arms."""

from collections.abc import Callable
from dataclasses import dataclass

from ..aggregation.bin_totals import LinearScore
from ..arrays import Floats
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.views import BatchView
from .base import Estimand


@dataclass(frozen=True)
class PolicyValue(Estimand[BatchView]):
    """`compute_values` returns each row's score for its chosen arm against control."""

    compute_values: Callable[[ScoredBatch], Floats]
    is_contrast: bool = False
    outcome_index: int | None = None  # of a secondary outcome; None for the main one

    def select_rows(self, scored: ScoredBatch) -> BatchView:
        return (
            scored if self.outcome_index is None else scored.select_outcome(self.outcome_index)
        ).all_rows

    def compute_score(self, view: BatchView) -> LinearScore:
        return LinearScore(self.compute_values(view.scored))
