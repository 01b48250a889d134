"""Mean residuals of the nuisance models, which the checks compare with zero."""

from ..aggregation.bin_totals import LinearScore
from ..nuisance.views import TreatmentControlView
from .base import TreatmentEstimand


class PropensityResidual(TreatmentEstimand):
    """The treated fraction minus the mean propensity."""

    def compute_score(self, view: TreatmentControlView) -> LinearScore:
        return LinearScore(view.propensity_residuals)


class OutcomeResidual(TreatmentEstimand):
    """The outcome minus its prediction, by group."""

    is_contrast = True

    def compute_score(self, view: TreatmentControlView) -> LinearScore:
        return LinearScore(view.residuals)
