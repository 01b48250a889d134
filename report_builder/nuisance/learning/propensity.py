"""A propensity model, and its calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...arrays import Floats, Ints, Mask, apply_weights, sum_by_bin
from .cross_fitting import CrossFittedModel
from .linear import compute_prior_log_odds

INFORMATIVE_P_VALUE, CONFOUNDED_P_VALUE = 0.05, 0.001
"""Below the first, a propensity model weights the rows. Below the second, THOROUGH is used."""
KNOT_QUANTILES = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95)
MIN_ROWS_FOR_KNOTS = 400


@dataclass(frozen=True)
class PropensityModel:
    """A calibrated model of the odds of one treatment against control.

    Calibration is a logistic regression on the model's log odds and, optionally, on the predicted
    outcomes, so that weighting balances those too. Bias needs both nuisance models to miss the same
    pattern, and outcomes often show it more clearly.
    """

    model: CrossFittedModel
    p_value: float  # for the null that the features do not predict treatment
    intercept: float = 0.0
    knots: tuple[float, ...] = ()  # of a linear spline in the model's log odds
    coefficients: tuple[float, ...] = (
        1.0,
    )  # by calibration regressor; the model's log odds are first

    @property
    def is_informative(self) -> bool:
        """Whether it predicts treatment. If not, weighting by it would only add variance."""
        return self.p_value < INFORMATIVE_P_VALUE

    def add_knots(self, log_odds: Floats, treated: Mask) -> PropensityModel:
        """Return a copy with knots at quantiles of `log_odds`, if there are enough rows.

        Models smooth thresholds, floors and caps unevenly, which a single slope cannot correct.
        """
        minority_count = min(int(treated.sum()), int((~treated).sum()))
        if self.p_value >= CONFOUNDED_P_VALUE or minority_count < MIN_ROWS_FOR_KNOTS:
            return self
        is_large = minority_count >= 4 * MIN_ROWS_FOR_KNOTS
        knots = np.quantile(log_odds, KNOT_QUANTILES if is_large else KNOT_QUANTILES[1::2])
        return replace(self, knots=tuple(np.unique(knots).tolist()))

    def compute_spline_basis(self, log_odds: Floats) -> list[Floats]:
        """Return the spline basis: a hinge of `log_odds` at each knot, zero towards the middle."""
        middle = len(self.knots) // 2
        return [
            (np.minimum if index < middle else np.maximum)(log_odds - knot, 0)
            for index, knot in enumerate(self.knots)
        ]

    def calibrate(
        self,
        regressors: Sequence[Floats],
        treated: Mask,
        row_weights: Floats | None,
        log_odds_shift: float,
        strata: Sequence[Ints] = (),
    ) -> PropensityModel:
        """Return a copy with Platt scaling fitted on `regressors`, out-of-fold log odds first.

        Each of `strata` adds fixed effects. `log_odds_shift` corrects for unequal sampling rates.
        """
        means = np.array([0.0, 0.0, *(regressor.mean() for regressor in regressors[1:])])
        scales = np.array([1.0, 1.0, *(regressor.std() or 1.0 for regressor in regressors[1:])])
        columns = np.vstack([np.ones(len(treated)), *regressors])
        columns -= means[:, None]
        columns /= scales[:, None]
        coefficients = (
            _fit_calibration(columns, treated.astype(float), row_weights, strata) / scales
        )
        intercept = float(coefficients[0] - coefficients @ means) + log_odds_shift
        return replace(self, intercept=intercept, coefficients=tuple(coefficients[1:].tolist()))


def subtract_stratum_means(columns: Floats, strata: Sequence[Ints], weights: Floats) -> Floats:
    """Return `columns` minus their weighted means in each of `strata`, by alternating sweeps."""
    columns = columns.copy() if strata else columns
    for index in [*strata] * min(len(strata), 3):
        stratum_count = int(index.max()) + 1
        totals = np.maximum(sum_by_bin(index, weights, stratum_count), 1e-12)
        for column in columns:
            column -= (sum_by_bin(index, weights * column, stratum_count) / totals).take(index)
    return columns


def _fit_calibration(
    columns: Floats, target: Floats, row_weights: Floats | None, strata: Sequence[Ints]
) -> Floats:
    """Fit a logistic regression with fixed effects for `strata`, by Newton's method.

    The first two `columns` are ones and the model's log odds, whose slope a weak penalty shrinks
    towards 1. scikit-learn's solvers support neither an offset nor such a penalty.
    """
    prior_mean = np.zeros(len(columns))
    prior_mean[:2] = compute_prior_log_odds(target, row_weights), 1
    slope_bounds = (0.0 if strata else 0.25, 2.0)  # a model may have learned only the strata
    coefficients, is_free = prior_mean.copy(), np.ones(len(columns), bool)
    offset = np.zeros(len(target))

    def compute_residuals_and_variances() -> tuple[Floats, Floats]:
        probability = special.expit(coefficients @ columns + offset)
        variances = probability * (1 - probability)
        return apply_weights(target - probability, row_weights), apply_weights(
            variances, row_weights
        )

    for _ in range(50):
        for index in strata:
            residuals, variances = compute_residuals_and_variances()
            curvature = np.bincount(index, variances) + 1e-6
            offset += (np.bincount(index, residuals) / curvature).clip(-1, 1).take(index)
        residuals, variances = compute_residuals_and_variances()
        free_columns = columns if is_free.all() else columns[is_free]
        demeaned = subtract_stratum_means(free_columns, strata, variances)
        gradient = demeaned @ residuals - (coefficients - prior_mean)[is_free]
        hessian = np.array([demeaned @ (column * variances) for column in demeaned])
        step = np.linalg.solve(hessian + np.eye(len(hessian)), gradient).clip(-1, 1)
        coefficients[is_free] += step
        if strata:
            offset += step @ (demeaned - free_columns)
        if np.abs(step).max() < 1e-3:
            if slope_bounds[0] <= coefficients[1] <= slope_bounds[1]:
                break
            coefficients[1], is_free[1] = np.clip(coefficients[1], *slope_bounds), False
    coefficients[0] += np.median(offset)
    return coefficients
