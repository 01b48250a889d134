"""Score columns with artefacts: rounding error around a constant, and extreme values."""

import math

import numpy as np

from ...arrays import Floats
from ...io.table import Chunk
from ..profiling import Profile
from ..roles import Roles

# A score with more distinct values than this varies by more than rounding error.
MAX_CONSTANT_SCORE_VALUES = 64
# A score is extreme if it is this many times the magnitude of all ordinary ones, and if extreme
# scores are at most this fraction of the rows, or this count.
EXTREME_FACTOR, MAX_EXTREME_FRACTION, MAX_EXTREME_COUNT = 20, 0.001, 3


def find_score_limits(sample: Chunk, roles: Roles, profile: Profile) -> dict[str, float]:
    """Return the largest ordinary magnitude of each score column that has extreme values."""
    limits = {
        column: find_magnitude_limit(sample.numbers[column], max_magnitude)
        for column, max_magnitude in profile.max_abs_scores.items()
        if column not in roles.ignored
    }
    return {column: limit for column, limit in limits.items() if limit < math.inf}


def find_magnitude_limit(scores: Floats, max_magnitude: float = 0.0) -> float:
    """Return the largest ordinary magnitude of `scores`, or infinity if none is extreme.

    `max_magnitude` is that of all rows, if `scores` is a sample.
    """
    magnitudes = np.abs(scores[np.isfinite(scores)])
    count = max(MAX_EXTREME_COUNT, int(MAX_EXTREME_FRACTION * len(magnitudes))) + 1
    if len(magnitudes) < 10 * count:
        return math.inf
    largest = np.append(np.sort(np.partition(magnitudes, -count)[-count:]), max_magnitude)
    gaps = np.flatnonzero((largest[1:] / EXTREME_FACTOR > largest[:-1]) & (largest[:-1] > 0))
    return float(largest[gaps[0]]) if len(gaps) else math.inf


def find_constant_scores(
    sample: Chunk, roles: Roles, outcome_scale: float
) -> dict[str, tuple[float, float]]:
    """Return (constant, tolerance) for each score column that varies only by rounding error.

    A difference of two predictions has such error, in proportion to `outcome_scale`.
    """
    constants = {}
    for column in roles.score_columns:
        values = sample.numbers[column]
        distinct = np.unique(values[np.isfinite(values)])
        if 1 < len(distinct) <= MAX_CONSTANT_SCORE_VALUES:
            median = float(np.median(distinct))
            float32_error = min(1e-6 * max(abs(median), outcome_scale), 1e-3 * abs(median))
            tolerance = max(float32_error, 1e-14 * outcome_scale)
            if np.ptp(distinct) <= tolerance:
                constants[column] = median if abs(median) > tolerance else 0.0, 2 * tolerance
    return constants
