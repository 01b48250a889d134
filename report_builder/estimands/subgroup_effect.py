"""The effect within subgroups of a column that the nuisance models did not see."""

from ..aggregation.bin_totals import LinearScore
from ..arrays import apply_weights
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.views import TreatmentControlView
from .base import TreatmentEstimand


class SubgroupEffect(TreatmentEstimand):
    """A contrast of residual means under IPW weights, which are normalized within each subgroup."""

    is_contrast = True

    def select_rows(self, scored: ScoredBatch) -> TreatmentControlView:
        view = super().select_rows(scored)
        return view.with_weights(apply_weights(view.ipw_weights, view.weights))

    def compute_score(self, view: TreatmentControlView) -> LinearScore:
        expected = (
            view.scored.predict_outcome(0) + view.scored.predict_outcome(self.treatment_index + 1)
        ) / 2
        return LinearScore(view.outcome - expected[view.rows])
