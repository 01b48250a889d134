"""Brute-force reference implementations of the metrics, one threshold at a time."""

import numpy as np


def compute_curve_points(score, treated, outcome):
    """Return fraction, uplift and Qini at the origin and at each score that has both groups."""
    curve_points = [(0.0, 0.0, 0.0)]
    for threshold in sorted(set(score), reverse=True):
        top_mask = score >= threshold
        treated_outcome, control_outcome = outcome[top_mask & treated], outcome[top_mask & ~treated]
        if len(treated_outcome) and len(control_outcome):
            effect, fraction = (
                treated_outcome.mean() - control_outcome.mean(),
                top_mask.sum() / len(score),
            )
            curve_points.append(
                (fraction, effect * fraction, effect * len(treated_outcome) / treated.sum())
            )
    return np.array(curve_points).T


def compute_metrics(score, treated, outcome, level=0.5):
    fraction, uplift, qini = compute_curve_points(*map(np.asarray, (score, treated, outcome)))
    random_uplift = uplift[-1] * fraction
    return {
        "ate": uplift[-1],
        "auuc": np.trapezoid(uplift - random_uplift, fraction),
        "qini": np.trapezoid(qini - random_uplift, fraction),
        "net_uplift": np.interp(level, fraction, uplift - random_uplift),
    }


def compute_autoc(score, dr_scores):
    """Average the scores within ties, then average the TOC over every rank."""
    averaged = np.array([dr_scores[score == value].mean() for value in np.sort(score)[::-1]])
    return np.mean(
        [averaged[:top_count].mean() - dr_scores.mean() for top_count in range(1, len(score) + 1)]
    )


def compute_dr_scores(treated, outcome, propensity):
    """Doubly robust scores whose outcome model is each group's mean."""
    treated_outcome, control_outcome = outcome[treated].mean(), outcome[~treated].mean()
    residual = np.where(
        treated,
        (outcome - treated_outcome) / propensity,
        -(outcome - control_outcome) / (1 - propensity),
    )
    return treated_outcome - control_outcome + residual
