"""Array types, seeded hashing that replaces random numbers, and numeric utilities."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Hashes = NDArray[np.uint64]
RowIndex = slice | Ints

MIN_ROW_COUNT = 10
"""The disclosure floor: no saved category, curve point or mean may depend on fewer rows."""


def hash_splitmix64(values: Ints, seed: int) -> Hashes:
    """Map integers to uniform 64-bit hashes, with the SplitMix64 finalizer.

    A row's hash depends only on its position, not on the batch, thread or machine that reads it.
    """
    mixed = values.astype(np.uint64)
    mixed += np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    return mixed


class RandomDraws:
    """Independent random draws for each row or cluster, taken from the bytes of its hash."""

    def __init__(self, hashes: Hashes) -> None:
        self.hashes = hashes

    def __getitem__(self, rows: RowIndex) -> RandomDraws:
        return RandomDraws(self.hashes[rows])

    @staticmethod
    def assign_round_robin(hashes: Hashes) -> RandomDraws:
        """Return draws for a few clusters, assigned round-robin to balance folds and splits."""
        rank = np.argsort(np.argsort(hashes)).astype(np.uint64)
        choices = rank // 2 % 240 | (rank // 4 % 3 * 85) << 8 | (rank % 2 * 128) << 16
        return RandomDraws(hashes >> np.uint64(24) << np.uint64(24) | choices)

    def _get_byte(self, index: int) -> NDArray[np.uint8]:
        return (self.hashes >> np.uint64(8 * index)).astype(np.uint8)

    def assign_folds(self, fold_count: int) -> NDArray[np.uint8]:
        byte = self._get_byte(0)
        return byte - byte // np.uint8(fold_count) * np.uint8(
            fold_count
        )  # several times faster than %

    def get_validation_mask(self) -> Mask:
        """Return the mask of the third of the rows that is used for model selection."""
        return self._get_byte(1) < 85

    def get_holdout_mask(self) -> Mask:
        """Return the mask of the half of the rows that the baseline model is not trained on."""
        return self._get_byte(2) < 128

    def get_uniforms(self) -> Floats:
        return (self.hashes >> np.uint64(8)).astype(np.uint32) / 2.0**32


def apply_weights(values: Floats | float, weights: Floats | None) -> Any:
    return values if weights is None else values * weights


def take_optional(values: Floats | None, rows: RowIndex | Mask) -> Floats | None:
    return None if values is None else values[rows]


def compute_effective_size(weights: Floats) -> float:
    """Return Kish's effective sample size of `weights`."""
    return float(weights.sum() ** 2 / max(float(weights @ weights), 1e-300))


def sum_by_bin(bins: Ints, values: Floats | float, bin_count: int) -> Floats:
    """Return the float sum of `values` in each of `bin_count` bins. A scalar is broadcast."""
    if isinstance(values, np.ndarray):
        # The result is an integer array if `bins` is empty.
        return np.bincount(bins, values, bin_count).astype(float, copy=False)
    return np.bincount(bins, minlength=bin_count) * float(values)


def round_significant(
    value: float, digits: int, round_function: Callable[[float], int] = round
) -> float:
    """Round to `digits` significant digits. `round_function` may be `math.floor` or `math.ceil`."""
    if value == 0 or not math.isfinite(value):
        return float(value)
    exponent = max(math.floor(math.log10(abs(value))) - digits + 1, -300)
    return float(f"{round_function(value / 10.0**exponent)}e{exponent}")


def round_to_scale(value: float, scale: float, digits: int = 3) -> float:
    """Round `value` to `digits` significant digits of `scale`, which hides any row's value."""
    if not scale > 0:
        return round_significant(value, digits + 1)
    return round(float(value), digits - 1 - math.floor(math.log10(scale))) + 0.0


def round_for_storage(values: Floats) -> tuple[float, ...]:
    """Round a curve's `values` to ten significant digits, to keep saved reports small."""
    return tuple(float(f"{value:.10g}") + 0.0 for value in values.tolist())


def compute_weighted_quantiles(
    values: Floats, weights: Floats, probabilities: Floats | list[float]
) -> Floats:
    """Return the weighted inverted-CDF quantiles of `values` at `probabilities`."""
    # The tolerance keeps rounding error in the cumulative weights from deciding a tie.
    probabilities = np.clip(probabilities, 0, 1) * (1 - 1e-12)
    return np.asarray(np.quantile(values, probabilities, weights=weights, method="inverted_cdf"))
