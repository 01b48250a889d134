"""The interface of an estimand.

To add one, subclass `TreatmentEstimand` in a new file and return its `LinearScore`. Curves, areas,
calibration, segments and breakdowns consume only the totals of that score.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from ..aggregation.bin_totals import LinearScore
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.views import BatchView, TreatmentControlView


class Estimand[RowView: BatchView](ABC):
    """A linear score on a selection of rows. It is sent to workers, so it must hold no rows."""

    is_contrast: bool = False
    """Whether the score is solved in each group, and the estimate is treated minus control."""

    @abstractmethod
    def select_rows(self, scored: ScoredBatch) -> RowView:
        """Return the rows of a batch that the estimand is defined on, with their weights."""

    @abstractmethod
    def compute_score(self, view: RowView) -> LinearScore: ...


@dataclass(frozen=True)
class TreatmentEstimand(Estimand[TreatmentControlView]):
    """An estimand that compares one treatment with control."""

    treatment_index: int
    outcome_index: int | None = None  # of a secondary outcome; None for the main one

    requires_overlap = True

    def select_rows(self, scored: ScoredBatch) -> TreatmentControlView:
        if self.outcome_index is not None:
            scored = scored.select_outcome(self.outcome_index)
        if self.requires_overlap:
            return scored.get_overlap_view(self.treatment_index)
        return scored.get_full_view(self.treatment_index)
