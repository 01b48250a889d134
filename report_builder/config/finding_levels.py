"""Finding ids and their severity levels, which --fail-on refers to."""

from typing import Literal

Level = Literal["info", "warning", "critical"]
LEVELS: tuple[Level, ...] = ("info", "warning", "critical")

FINDING_LEVELS: dict[str, Level] = {
    "positivity_violated": "critical",
    "share_drifts": "critical",
    "strata_too_thin": "critical",
    "assignment_follows_score": "critical",
    "propensity_contradicted": "critical",
    "evaluated_on_training_rows": "critical",
    "feature_reveals_treatment": "critical",
    "guardrail_harmed": "critical",
    "feature_reveals_outcome": "warning",
    "not_randomized": "warning",
    "scores_look_fitted": "warning",
    "repeated_ids": "warning",
    "effect_unsettled": "warning",
    "imbalance_remains": "warning",
    "too_few_events": "warning",
    "few_clusters": "warning",
    "weights_uneven": "warning",
    "breakdown_follows_treatment": "warning",
    "model_decayed": "warning",
    "scores_drifted": "warning",
    "ranking_not_shown": "warning",
    "ranking_reversed": "warning",
    "miscalibrated": "warning",
    "treatment_harms": "warning",
    "segment_harmed": "warning",
    "skewed_outcome": "warning",
    "rows_dropped": "warning",
    "features_by_position": "info",
    "randomization_doubted": "info",
    "rare_outcome": "info",
    "amounts_rounded": "info",
    "constant_prediction": "info",
    "propensities_clipped": "info",
    "randomization_unchecked": "info",
}
"""Each finding's stable id and its level, in the order in which a report lists them."""
