"""The experiment's design and group totals. It holds no row of the data."""

import math
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...estimands.aggregates import ScoreAggregate
from ...estimands.base import TreatmentEstimand
from ...nuisance.nuisance_models import Comparison
from ...privacy.rounding import AmountGrid, is_sparse
from ...results.common import Estimator, Outcome
from ...results.regions import Feature

REMAINING_BIAS_FRACTION = 0.7
"""The bias assumed to remain, as a fraction of the effect's change between lighter nuisance models
and the full ones. In simulations it was about 0.3 for sharp rules, and more for smooth patterns."""


@dataclass(frozen=True)
class Group:
    """The control group or a treatment group."""

    name: str
    label: str  # the display name, which differs from `name` for a bare 0 or 1
    row_count: int  # the unweighted row count
    size: float  # the weighted row count
    nonzero_count: int  # the number of rows with a non-zero outcome
    mean: float  # the mean outcome
    dropped_count: int  # the number of rows dropped for missing values


@dataclass(frozen=True)
class Treatment:
    """One treatment: its group, its columns, and how it is compared with control."""

    index: int
    group: Group
    effect_column: str | None  # the column of predicted effects
    rivals: tuple[str, ...]  # the columns of competing scores
    declared_propensity: str | float | None  # the declared propensity
    comparison: Comparison
    estimand: TreatmentEstimand  # of the headline estimates
    is_weighted: bool  # whether propensities are declared, modelled or stratified
    has_varying_declared_propensity: bool
    sparsity_inflation: float  # multiplies standard errors, for a sparse outcome
    model_sensitivity: float  # the effect's change from lighter nuisance models, in standard errors

    @property
    def is_model_sensitive(self) -> bool:
        """Whether the effect depends materially on the choice of nuisance models."""
        return self.model_sensitivity > 1

    @property
    def bias_inflation(self) -> float:
        """The factor on adjusted standard errors for bias that the nuisance models may leave."""
        return math.hypot(
            1, REMAINING_BIAS_FRACTION * self.model_sensitivity * self.is_model_sensitive
        )

    @property
    def se_inflation(self) -> float:
        return self.sparsity_inflation * self.bias_inflation


@dataclass(frozen=True)
class Experiment:
    """The outcome, the groups and the features of the analyzed data."""

    outcome: Outcome
    outcome_mean: float  # the mean outcome, which batches have subtracted
    control: Group
    treatments: tuple[Treatment, ...]
    features: tuple[Feature, ...]
    is_adjusted: bool  # whether there are features or declared propensities to adjust for
    weight_scale: float  # the population rows that a weight of 1 represents

    @property
    def estimator(self) -> Estimator:
        return "doubly robust" if self.features else "weighted" if self.is_adjusted else "empirical"

    @property
    def groups(self) -> tuple[Group, ...]:
        return self.control, *(treatment.group for treatment in self.treatments)

    @property
    def row_count(self) -> int:
        return sum(group.row_count for group in self.groups)

    @property
    def population_size(self) -> int:
        return round(self.row_count * self.weight_scale)

    @property
    def zero_amount(self) -> float | None:
        """The centered outcome of a zero amount. None for a class, or if no amount is zero."""
        if self.outcome.is_class or all(
            group.nonzero_count == group.row_count for group in self.groups
        ):
            return None
        return -self.outcome.sign * self.outcome_mean

    @property
    def is_sparse(self) -> bool:
        """Whether the outcome is an amount that is zero in most rows of some group."""
        return is_sparse(*self.count_amounts())

    def count_amounts(self) -> tuple[Floats, Floats]:
        """Return each group's row count and non-zero count. A class counts every row."""
        row_counts = np.array([group.row_count for group in self.groups], float)
        nonzero_counts = np.array([group.nonzero_count for group in self.groups], float)
        return row_counts, row_counts if self.outcome.is_class else nonzero_counts

    def make_amount_grid(self, aggregate: ScoreAggregate) -> AmountGrid:
        if not self.is_sparse:
            return AmountGrid()
        return AmountGrid.from_moments(aggregate.moments, aggregate.estimand.is_contrast)

    def to_population_counts(self, weights: Floats) -> tuple[int, ...]:
        """Convert summed row `weights` to whole population rows, for a histogram."""
        return tuple(np.rint(weights * self.weight_scale).astype(np.int64).tolist())
