"""The average treatment effect, with the rows of extreme propensity included."""

from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.views import TreatmentControlView
from .ate import AverageTreatmentEffect


class UntrimmedEffect(AverageTreatmentEffect):
    """Odds stay clipped, so the outcome models extrapolate. Single-arm segments stay excluded."""

    def select_rows(self, scored: ScoredBatch) -> TreatmentControlView:
        index = self.treatment_index
        return TreatmentControlView(scored, index, scored.get_exclusion_signs(index) == 0)
