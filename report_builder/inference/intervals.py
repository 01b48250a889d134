"""Estimates with 95% intervals, simultaneous bands, and multiple-testing corrections."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import special

from ..arrays import Floats, round_for_storage
from ..results.estimates import Band, Estimate

ALPHA = 0.05
MATERIAL_BIAS = 0.5
"""In standard errors. At this bias, a 95% interval still has 92% coverage."""
MAX_CURVE_POINTS = 100
BAND_DRAWS = 2000
BAND_LEVEL = 0.96
"""Above 95%, because the variance at each point is estimated, from few rows at the top."""
BAND_VARIANCE_PADDING = 0.03
"""The fraction of a curve's largest variance that is added at every point. The first points depend
on few rows, whose sample variance understates their error."""


@dataclass(frozen=True)
class Inference:
    """A point estimate and its standard error, with Student's t as the reference distribution."""

    value: float
    se: float
    degrees_of_freedom: float

    def with_value(self, value: float) -> Inference:
        return replace(self, value=value)

    def to_estimate(self, comparison_count: int = 1) -> Estimate:
        """Return the 95% interval, Bonferroni-corrected for `comparison_count` comparisons."""
        half_width = self.se * float(
            special.stdtrit(self.degrees_of_freedom, 1 - ALPHA / 2 / comparison_count)
        )
        return Estimate(self.value, self.se, self.value - half_width, self.value + half_width)

    @property
    def p_value(self) -> float:
        """The two-sided p-value for a true value of zero."""
        if self.se == 0:
            return float(self.value == 0)
        return float(2 * special.stdtr(self.degrees_of_freedom, -abs(self.value) / self.se))


def compute_simultaneous_band(
    values: Floats, covariance: Floats, degrees_of_freedom: float, seed: int
) -> Band:
    """Return a sup-t band, from the largest standardized error of simulated Gaussian curves."""
    variances = np.maximum(np.diag(covariance), 0)
    max_variance = float(variances.max())
    half_width: Floats = np.zeros(len(values))
    if max_variance > 0:
        # The ridge allows for points that are exactly known, or follow from their neighbours.
        cholesky_factor = np.linalg.cholesky(covariance / max_variance + 1e-6 * np.eye(len(values)))
        relative_errors = np.sqrt(variances / max_variance + BAND_VARIANCE_PADDING)
        errors = (cholesky_factor / relative_errors[:, None]).astype(np.float32) @ _draw_normals(
            seed
        )[: len(values)]
        critical_value = float(np.quantile(np.abs(errors).max(axis=0), BAND_LEVEL).round(3))
        half_width = (
            special.stdtrit(degrees_of_freedom, float(special.ndtr(critical_value)))
            * relative_errors
            * math.sqrt(max_variance)
        )
    return Band(
        round_for_storage(values),
        round_for_storage(values - half_width),
        round_for_storage(values + half_width),
    )


@lru_cache(maxsize=1)
def _draw_normals(seed: int) -> Floats:
    return np.random.default_rng(seed).standard_normal((MAX_CURVE_POINTS, BAND_DRAWS), np.float32)


def adjust_holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's (1979) adjusted p-values, which control the family-wise error rate."""
    order = np.argsort(p_values, kind="stable")
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return [float(p_value) for p_value in adjusted]
