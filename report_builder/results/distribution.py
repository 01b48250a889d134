"""The distribution of the predicted effect."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Distribution:
    """Summary statistics and a histogram of the predicted benefit."""

    mean: float
    median: float
    main_low: float  # the 5% quantile
    main_high: float  # the 95% quantile
    share_gaining: float  # the fraction of rows with a positive prediction
    share_losing: float  # the fraction of rows with a negative prediction
    is_constant: bool
    edges: tuple[float, ...]  # of the histogram
    counts: tuple[int, ...]  # population rows by bin
    outliers_below: int  # population rows below the first edge
    outliers_above: int  # population rows above the last edge
