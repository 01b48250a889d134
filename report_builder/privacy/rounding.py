"""Rounding for estimates that depend on too few non-zero amounts of a sparse outcome."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..aggregation.autodiff import DifferentiableArray
from ..aggregation.bin_totals import BinTotals
from ..arrays import MIN_ROW_COUNT, Floats, Mask, round_for_storage, round_significant
from ..inference.intervals import Inference
from ..inference.moments import Moments
from ..results.estimates import Band

MANY_AMOUNTS = 200
"""With this many in each group, no single amount dominates a rank-weighted sum of squares."""


def is_sparse(row_counts: Floats, nonzero_counts: Floats) -> bool:
    """Return whether most amounts of some group are zero."""
    return bool((2 * nonzero_counts < row_counts).any())


def round_rank_error(inference: Inference, row_counts: Floats, nonzero_counts: Floats) -> Inference:
    """Round the standard error of a rank-weighted estimate, if some group has few amounts.

    Such an error is a sum of squares in which the amount at an extreme rank can dominate.
    """
    if is_sparse(row_counts, nonzero_counts) and nonzero_counts.min() < MANY_AMOUNTS:
        return replace(inference, se=round_significant(inference.se, 2))
    return inference


def round_to_step(values: Floats | float, step: float) -> Floats:
    array: Floats = np.asarray(values)
    return (array / step).round() * step + 0.0 if step else array


def round_inference(inference: Inference, step: float) -> Inference:
    """Round the value to `step`, and the standard error as `round_standard_error` does."""
    return round_standard_error(inference, step).with_value(
        float(round_to_step(inference.value, step))
    )


def round_standard_error(inference: Inference, step: float) -> Inference:
    """Add the variance of rounding to `step`, and round: an exact error gives a sum of squares."""
    standard_error = round_to_step(math.hypot(inference.se, step / 2), step / 2)
    return replace(inference, se=float(standard_error))


def round_band(band: Band, step: float) -> Band:
    """Round each half-width up to `step`."""
    if not step:
        return band
    values = np.array(band.value)
    half_widths = np.ceil((np.array(band.high) - values) / step) * step
    return Band(
        band.value, round_for_storage(values - half_widths), round_for_storage(values + half_widths)
    )


@dataclass(frozen=True)
class AmountGrid:
    """The contribution of one typical non-zero amount to an aggregate. The default rounds nothing.

    A group with n amounts has a standard error of sqrt(n) steps, so the rounding error, whose
    standard deviation is 0.29 steps, is at most a tenth of it.
    """

    control_step: float = 0.0
    treated_step: float = 0.0
    total_effect_step: float = 0.0  # in an effect multiplied by its row count

    @staticmethod
    def from_moments(moments: Moments, is_contrast: bool) -> AmountGrid:
        nonzero_counts = moments.get_nonzero_counts().sum(axis=0).clip(min=MIN_ROW_COUNT)
        variances, squared_weights = moments.compute_group_variances()
        root_mean_squares = np.sqrt(variances * squared_weights / nonzero_counts)
        steps = np.array([round_significant(step, 1) for step in root_mean_squares.tolist()])
        group_rows = moments.sums[:, 0].reshape(-1, 2).sum(axis=0)
        leverages = group_rows.sum() / np.maximum(group_rows, 1e-300) if is_contrast else 1.0
        return AmountGrid(steps[0], steps[1], float((steps * leverages).max()))

    def get_effect_step(self, row_count: float) -> float:
        """Return the step of a mean effect over `row_count` rows."""
        return self.total_effect_step / row_count if row_count else 0.0

    def round_running_sums(self, binned: BinTotals, exact_mask: Mask) -> BinTotals:
        """Round each group's cumulative sum at the end of every bin outside `exact_mask`."""
        if exact_mask.all():
            return binned

        def round_sums(sums: DifferentiableArray, step: float) -> DifferentiableArray:
            running = sums.value.cumsum()
            running = np.where(exact_mask, running, round_to_step(running, step))
            return sums.with_value(np.diff(running, prepend=0))

        control, treated = binned.numerators
        numerators = round_sums(control, self.control_step), round_sums(treated, self.treated_step)
        return replace(binned, numerators=numerators)


def round_amounts(amounts: Floats, weights: Floats) -> Floats:
    """Round a few non-zero `amounts` to one significant digit, then scale them to a rounded total.

    The weighted total moves by at most a quarter of its standard error.
    """
    # Nine digits first, so that floating-point noise does not decide a tie.
    rounded = np.array(
        [round_significant(round_significant(amount, 9), 1) for amount in amounts.tolist()]
    )
    root_mean_square = round_significant(float(np.sqrt(np.mean(np.square(amounts * weights)))), 9)
    step = 2.0 ** math.floor(math.log2(root_mean_square) - 1)
    total = round_to_step(round_significant(float(amounts @ weights), 9), step)
    return np.asarray(
        rounded + (total - rounded @ weights) * np.abs(rounded) / (np.abs(rounded) @ weights)
    )
