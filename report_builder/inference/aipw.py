"""Inverse propensity weights and doubly robust scores, from plain arrays."""

import numpy as np

from ..arrays import Floats, Mask


def compute_ipw_weights(odds: Floats, treated: Mask) -> Floats:
    """Return IPW weights: 1 + 1/`odds` where `treated`, else 1 + `odds`."""
    return np.asarray(1 + odds + treated * (1 / odds - odds))


def compute_dr_scores(
    outcome: Floats,
    treated: Mask,
    ipw_weights: Floats,
    control_predictions: Floats,
    effect_predictions: Floats,
) -> Floats:
    """Return doubly robust (AIPW) scores, whose mean is the average treatment effect.

    `control_predictions` and `effect_predictions` are the outcome models' values for each row.
    """
    scores = outcome - control_predictions
    scores -= treated * effect_predictions
    scores *= ipw_weights
    scores *= treated.view(np.int8) * np.int8(2) - np.int8(1)
    scores += effect_predictions
    return scores
