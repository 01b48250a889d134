"""Uplift, Qini and TOC curves and their areas, from totals by rank."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..aggregation.autodiff import DifferentiableArray
from ..aggregation.bin_totals import BinTotals
from ..arrays import MIN_ROW_COUNT, Floats

SLOPE_WINDOW = 0.075
MIN_ROWS_PER_GROUP = 3


@dataclass(frozen=True)
class Curve:
    """A piecewise linear curve from the origin through the points (`fraction`, `height`)."""

    fraction: DifferentiableArray
    height: DifferentiableArray
    population_size: float

    def interpolate(self, fractions: Floats) -> DifferentiableArray:
        """Return the heights at `fractions`.

        The set of rows in a top fraction is itself random, which adds the curve's slope times the
        error of that fraction to the derivative.
        """
        x, y = self._points
        last = len(x) - 1
        right = np.clip(np.searchsorted(x.value, fractions), 1, last)
        left = right - 1
        position = (fractions - x.value[left]) / (x.value[right] - x.value[left])
        height = y[left] * (1 - position) + y[right] * position
        if not height.has_gradient:
            return height
        after = x.value[np.minimum(np.searchsorted(x.value, fractions, "right"), last)]
        drift = x[left] * (1 - position) + x[right] * position - fractions
        return (height - drift * self._estimate_slopes(fractions, x.value[left], after)).with_value(
            height.value
        )

    @property
    def final_height(self) -> DifferentiableArray:
        return self.height[-1:]

    def compute_net_uplift(self, fractions: Floats) -> DifferentiableArray:
        return self.interpolate(fractions) - self.final_height * fractions

    @cached_property
    def _points(self) -> tuple[DifferentiableArray, DifferentiableArray]:
        return DifferentiableArray.concat(
            DifferentiableArray(np.zeros(1)), self.fraction
        ), DifferentiableArray.concat(DifferentiableArray(np.zeros(1)), self.height)

    @cached_property
    def _heights(self) -> DifferentiableArray:
        """The heights at the curve's points, with derivatives that allow for random fractions."""
        if not self.height.has_gradient:
            return self.height
        fractions = self.fraction.value
        before, after = (
            np.concatenate(ends) for ends in (([0], fractions[:-1]), (fractions[1:], [1]))
        )
        return (
            self.height - self.fraction * self._estimate_slopes(fractions, before, after)
        ).with_value(self.height.value)

    def _estimate_slopes(self, fractions: Floats, before: Floats, after: Floats) -> Floats:
        """Return slopes over a window that spans at least `before` to `after`, to reduce noise."""
        x, y = (array.value for array in self._points)
        start = (fractions - SLOPE_WINDOW).clip(0, before)
        stop = (fractions + SLOPE_WINDOW).clip(after, 1)
        return np.asarray((np.interp(stop, x, y) - np.interp(start, x, y)) / (stop - start))

    def compute_area(self) -> DifferentiableArray:
        """Return the trapezoidal area between the curve and its chord."""
        ends = np.concatenate([[0], self.fraction.value, self.fraction.value[-1:]])
        return (self._heights.combine(ends[2:] - ends[:-2]) - self.final_height) * 0.5

    def compute_autoc(self) -> DifferentiableArray:
        """Return the mean over i = 1..n of the mean effect in the top i rows, minus the ATE.

        This is the AUTOC of Yadlowsky et al. (2025), with effects averaged within ties as in grf.
        Along a linear segment of the uplift curve, the sum over i is a harmonic number.
        """
        ends = np.concatenate([[0], self.fraction.value * self.population_size])
        starts, stops, harmonic = ends[:-1], ends[1:], np.diff(special.digamma(ends + 1))
        coefficients = 1 - starts * harmonic / np.maximum(stops - starts, 1e-300)
        coefficients[:-1] += (harmonic - coefficients)[1:]
        return self._heights.combine(coefficients) - self.final_height


def build_uplift_and_qini(by_rank: BinTotals, weight_scale: float = 1.0) -> tuple[Curve, Curve]:
    """Return the uplift and Qini curves, with a point at each bin end that identifies an effect.

    A row of weight 1 represents `weight_scale` rows.
    """
    cumulative, point_mask = by_rank.accumulate(), by_rank.weights.value > 0
    last = len(point_mask) - 1 - int(point_mask[::-1].argmax())
    if by_rank.is_contrast:
        point_mask &= cumulative.has_both_groups()
    point_mask[last] = True
    first = int(point_mask.argmax())
    cumulative = (
        cumulative[first : last + 1]
        if point_mask[first : last + 1].all()
        else cumulative[point_mask]
    )
    weights, effect = cumulative.weights, cumulative.effect
    fraction = weights.divide(weights[-1:])
    _, treated_weights = cumulative.group_weights
    treated_fraction = treated_weights.divide(treated_weights[-1:])
    population_size = float(weights.value[-1]) * weight_scale
    return Curve(fraction, effect * fraction, population_size), Curve(
        fraction, effect * treated_fraction, population_size
    )


def is_estimable(totals: BinTotals) -> bool:
    """Return whether the bins of `totals` together have enough rows to estimate an effect."""
    total = totals.sum_bins()
    return bool(
        total.has_both_groups(MIN_ROWS_PER_GROUP)[0] and total.row_counts[0] >= MIN_ROW_COUNT
    )
