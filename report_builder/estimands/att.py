"""The average effect on the treated. It needs controls like the treated rows, not the reverse."""

import numpy as np

from ..aggregation.bin_totals import LinearScore
from ..arrays import apply_weights
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.views import TreatmentControlView
from .base import TreatmentEstimand


class EffectOnTreated(TreatmentEstimand):
    """The treated mean minus the odds-weighted control mean, of residuals from the control outcome
    model. This is doubly robust. Rows without comparable controls have a weight of zero."""

    is_contrast = True

    def select_rows(self, scored: ScoredBatch) -> TreatmentControlView:
        index = self.treatment_index
        view, comparison = scored.get_full_view(index), scored.nuisance_models.comparisons[index]
        odds = scored.get_odds(index)
        if comparison.is_modelled and not scored.batch.known_propensities:
            # Small odds give small weights here, so the lower clip is undone.
            odds = odds * np.minimum(scored.get_model_odds(index) / comparison.odds_bounds[0], 1)
        weights = apply_weights(np.where(view.treated_mask, 1, odds[view.rows]), view.weights)
        weights = scored.scale_weights(index, weights, view.rows)
        if (overlap_mask := scored.get_overlap_mask(index)) is not None:
            rarely_treated_mask = (scored.get_exclusion_signs(index) == 0) & (
                odds < comparison.odds
            )
            weights = weights * (overlap_mask | rarely_treated_mask)[view.rows]
        return view.with_weights(weights)

    def compute_score(self, view: TreatmentControlView) -> LinearScore:
        return LinearScore(view.outcome - view.scored.predict_outcome(0)[view.rows])
