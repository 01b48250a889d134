"""Stage 3: calibration of the propensities. `balance` then corrects what imbalance remains."""

import math
from collections.abc import Sequence

from ...arrays import MIN_ROW_COUNT
from ...results.regions import Grouping
from ..batch import Batch
from ..nuisance_models import NuisanceModels
from ..population import compute_sampling_odds_ratios
from ..scored_batch import ScoredBatch


def calibrate_propensities(
    nuisance: NuisanceModels, sample: Batch, groupings: Sequence[Sequence[Grouping]] = ()
) -> NuisanceModels:
    """Return `nuisance` with each propensity model calibrated on `sample`, which has predictions.

    `groupings` holds, by treatment, the strata that get fixed effects.
    """
    odds_ratios = compute_sampling_odds_ratios(sample, nuisance)
    scored = ScoredBatch(sample, nuisance)
    for treatment, comparison in enumerate(nuisance.comparisons):
        pair = scored.get_overlap_view(treatment)
        if not (propensity := comparison.propensity) or len(pair) < MIN_ROW_COUNT:
            continue
        regressors, strata = scored.get_calibration_regressors(treatment, 1), []
        if propensity.is_informative:
            propensity = propensity.add_knots(regressors[0][pair.rows], pair.treated_mask)
            with_knots = nuisance.replace_comparison(treatment, propensity=propensity)
            regressors = ScoredBatch(sample, with_knots).get_calibration_regressors(treatment)
            if groupings:
                strata = [scored.get_strata(item).index[pair.rows] for item in groupings[treatment]]
        propensity = propensity.calibrate(
            [regressor[pair.rows] for regressor in regressors],
            pair.treated_mask,
            pair.weights,
            -math.log(odds_ratios[treatment]),
            strata,
        )
        nuisance = nuisance.replace_comparison(treatment, propensity=propensity)
    return nuisance
