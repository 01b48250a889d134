"""Point estimates with their intervals, and curves with their bands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, round_for_storage


@dataclass(frozen=True)
class Estimate:
    """A point estimate `value`, its standard error `se`, and its 95% interval `low` to `high`."""

    value: float
    se: float
    low: float
    high: float

    @property
    def covers_zero(self) -> bool:
        return self.low <= 0 <= self.high

    @property
    def magnitude(self) -> Estimate:
        """The estimate with a non-negative value, for a sentence that states its direction."""
        return self.scale(-1 if self.value < 0 else 1)

    def scale(self, factor: float) -> Estimate:
        low, high = sorted((self.low * factor + 0.0, self.high * factor + 0.0))
        return Estimate(self.value * factor + 0.0, self.se * abs(factor), low, high)


@dataclass(frozen=True)
class Band:
    """A curve's heights, with a simultaneous 95% confidence band."""

    value: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]

    def interpolate(self, fractions: Sequence[float], fraction: float) -> Estimate:
        """Interpolate the band, whose points are at `fractions`, at `fraction`. `se` is zero."""
        value, low, high = (
            float(np.interp(fraction, [0, *fractions], [0, *heights]))
            for heights in (self.value, self.low, self.high)
        )
        return Estimate(value, 0.0, low, high)

    def divide(self, divisors: Floats) -> Band:
        return Band(
            *(
                round_for_storage(np.array(heights) / divisors)
                for heights in (self.value, self.low, self.high)
            )
        )
