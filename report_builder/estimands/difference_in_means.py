"""The unadjusted effect: the treated mean minus the control mean, on all rows."""

from ..aggregation.bin_totals import LinearScore
from ..nuisance.views import TreatmentControlView
from .base import TreatmentEstimand


class DifferenceInMeans(TreatmentEstimand):
    is_contrast = True
    requires_overlap = False

    def compute_score(self, view: TreatmentControlView) -> LinearScore:
        return LinearScore(view.outcome)
