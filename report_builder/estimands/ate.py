"""The average treatment effect within the overlap, by augmented inverse propensity weighting."""

from ..aggregation.bin_totals import LinearScore
from ..nuisance.views import TreatmentControlView
from .base import TreatmentEstimand


class AverageTreatmentEffect(TreatmentEstimand):
    def compute_score(self, view: TreatmentControlView) -> LinearScore:
        return LinearScore(view.dr_scores)
