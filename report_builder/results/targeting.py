"""What turns scores into treatments: prices, thresholds and recalibration curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from .regions import ClosedStrata, Region

Price = float | str


NumericColumns = Mapping[str, Floats]


@dataclass(frozen=True)
class Prices:
    value: Price
    costs: tuple[Price, ...]  # by treatment, per treated row
    costs_per_outcome: tuple[Price, ...]  # by treatment, paid on a treated row's entire outcome

    @property
    def columns(self) -> list[str]:
        prices = (self.value, *self.costs, *self.costs_per_outcome)
        return list(dict.fromkeys(price for price in prices if isinstance(price, str)))

    @property
    def pays_per_outcome(self) -> bool:
        return any(self.costs_per_outcome)

    @property
    def is_free(self) -> bool:
        return not (any(self.costs) or self.pays_per_outcome)

    @property
    def are_flat(self) -> bool:
        """Whether the value and each treatment's total cost are constant across rows."""
        return not (self.columns or self.pays_per_outcome)

    @staticmethod
    def to_array(prices: Sequence[Price], columns: NumericColumns) -> Floats:
        """Return `prices` with shape (prices, rows), or (prices, 1) if all are constants."""
        vectors = (columns[price] if isinstance(price, str) else [price] for price in prices)
        return np.array(np.broadcast_arrays(*vectors), float)

    def compute_gross_value(self, benefits: Floats, columns: NumericColumns) -> Floats:
        return benefits if self.value == 1 else benefits * self.to_array([self.value], columns)[0]

    def compute_cost(self, treated_outcomes: Floats | float, columns: NumericColumns) -> Floats:
        """Return the cost by treatment and row. `treated_outcomes` is on the original scale."""
        costs = self.to_array(self.costs, columns)
        if self.pays_per_outcome:
            return costs + self.to_array(self.costs_per_outcome, columns) * treated_outcomes
        return costs


@dataclass(frozen=True)
class GainCostThreshold:
    """The minimum ratio of gross value to cost for a row to be treated. Break-even is 1.

    A budget can end among tied rows. The threshold is then `low` for a random fraction
    `lenient_share` of rows, and `high` for the others.
    """

    low: float = 1.0
    high: float = 1.0
    lenient_share: float = 0.0


@dataclass(frozen=True)
class ScoreCurve:
    """A piecewise linear function, constant beyond its ends. Scores are signed as benefits."""

    scores: tuple[float, ...]
    values: tuple[float, ...]

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(np.interp(scores, self.scores, self.values))


@dataclass(frozen=True)
class TreatmentOption:
    """A treatment and the calibration of its score. Scores are signed so that more is better."""

    treatment: str
    column: str | None  # None without a model
    cost: float  # the mean, if the cost is a column
    is_recalibrated: bool
    intercept: float  # with `slope`, the linear calibration that applies without `benefit`
    slope: float
    region: Region | None = None  # the overlap region; None if it has all rows
    limits_others: bool = False  # whether `region` restricts every treatment
    benefit: ScoreCurve | None = None  # set if it predicts benefits better than the raw score
    rate: ScoreCurve | None = None  # the treated outcome by score, if outcomes have a cost
    # Only these strata are eligible. Saved where the closed ones are too small to be named.
    open_strata: tuple[ClosedStrata, ...] = ()

    def predict_benefits(self, scores: Floats) -> Floats:
        return self.benefit(scores) if self.benefit else self.intercept + self.slope * scores


@dataclass(frozen=True)
class Targeting:
    options: tuple[TreatmentOption, ...]
    hurdle: GainCostThreshold
    region: None  # unused, but a required key of the saved format
    prices: Prices
