"""The distribution of propensities, and the rows within the overlap."""

from dataclasses import dataclass, field
from typing import Literal

from .estimates import Estimate
from .performance import Direction
from .segments import Contrast


@dataclass(frozen=True)
class CalibrationPoint:
    """One point of the propensity calibration curve."""

    rows: int  # the unweighted row count
    propensity: float  # the mean propensity
    treated_share: float  # the observed treated fraction


@dataclass(frozen=True)
class Positivity:
    """The distribution and the calibration of the propensities."""

    violated: bool  # whether any rows are excluded for lack of overlap
    extreme_share: float  # the fraction of rows that are excluded
    source: Literal["declared", "estimated"]
    edges: tuple[float, ...]  # of the propensity histogram
    treated: tuple[int, ...]  # row counts by bin
    control: tuple[int, ...]
    offending: tuple[bool, ...]  # whether most rows of each bin are excluded
    calibration: tuple[CalibrationPoint, ...]
    calibration_error: float  # the mean absolute difference of propensity and treated fraction
    clipped_rows: int  # the number of propensities clipped to [`clip_low`, `clip_high`]
    clip_low: float
    clip_high: float
    effective_treated: float  # Kish's effective sample size under IPW weights
    effective_control: float
    treated_left_out: tuple[int, ...]  # excluded rows by bin, also counted in `treated`
    control_left_out: tuple[int, ...]


@dataclass(frozen=True)
class Overlap:
    """The rows on which treated and control can be compared, where positivity is violated."""

    ate: Estimate
    n_treated: int
    n_control: int
    share: float  # the weighted fraction of rows in the overlap region
    low: float  # the 0.5% quantile of their propensities
    high: float  # the 99.5% quantile
    profile: tuple[Contrast, ...]  # these rows against the excluded ones
    left_out: tuple[str, ...] = ()  # descriptions of the excluded subsets
    effect: Direction = field(kw_only=True)  # of `ate`, not adjusted for the number of treatments
    # The effect with the rows of extreme propensity put back; None if none were trimmed.
    untrimmed: Estimate | None = field(default=None, kw_only=True)
