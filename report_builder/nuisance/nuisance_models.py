"""The fitted nuisance models, strata and overlap regions: all that scoring a batch needs."""

from dataclasses import dataclass, replace
from typing import Any

from ..results.regions import Region, Rule
from .features import FeatureScaler
from .learning.cross_fitting import CrossFittedModel
from .learning.propensity import PropensityModel
from .secondary_outcomes import SecondaryOutcome
from .strata import StrataAdjustment, StratumTable


@dataclass(frozen=True)
class SingleArmSegment:
    """A segment whose rows are all, or nearly all, in one arm."""

    rule: Rule
    is_treated: bool


@dataclass(frozen=True)
class Comparison:
    """The propensities and the overlap rules of one treatment against control."""

    odds: float  # marginal odds of treatment, among the rows outside `segments`
    segments: tuple[SingleArmSegment, ...] = ()
    propensity: PropensityModel | None = None
    overlap: Region | None = None  # set only if propensities are extreme outside it
    clip: tuple[float, float] | None = None  # bounds on the odds within `overlap`
    strata: tuple[StrataAdjustment, ...] = ()

    @property
    def is_modelled(self) -> bool:
        return self.propensity is not None and self.propensity.is_informative

    @property
    def excludes_rows(self) -> bool:
        excludes_strata = any(adjustment.excludes_rows for adjustment in self.strata)
        return bool(self.segments or self.overlap or excludes_strata)

    @property
    def odds_bounds(self) -> tuple[float, float]:
        """The clipping bounds: propensities of 1% and 99%, or wider if the arms are unbalanced."""
        return self.clip or (min(1 / 99, self.odds / 20), max(99, self.odds * 20))


@dataclass(frozen=True)
class NuisanceModels:
    """All nuisance estimates. Without features, they are only each arm's size and mean outcome."""

    arm_row_counts: tuple[int, ...]
    arm_sizes: tuple[float, ...]  # sums of sampling weights; the row counts if unweighted
    arm_means: tuple[float, ...]
    comparisons: tuple[Comparison, ...]  # by treatment
    declared_columns: tuple[str, ...] = ()  # names of the columns of declared propensities
    scaling: FeatureScaler | None = None
    outcome_models: tuple[CrossFittedModel, ...] = ()  # by arm
    # With strata, the outcome models get a linear correction that is fitted within strata.
    correction_columns: tuple[int, ...] = ()  # the design columns that vary most between strata
    outcome_correction: tuple[float, ...] = ()  # an intercept by arm, then those columns' slopes
    outcome_strata: tuple[StratumTable, ...] = ()
    secondary_outcomes: tuple[SecondaryOutcome, ...] = ()

    @staticmethod
    def from_arm_statistics(
        row_counts: tuple[int, ...], sizes: tuple[float, ...], means: tuple[float, ...]
    ) -> NuisanceModels:
        """Return constant nuisance estimates, from statistics by arm with control first."""
        comparisons = tuple(Comparison(size / sizes[0]) for size in sizes[1:])
        return NuisanceModels(row_counts, sizes, means, comparisons)

    def replace_comparison(self, treatment: int, **changes: Any) -> NuisanceModels:
        """Return a copy with `changes` applied to the comparison of `treatment`."""
        comparisons = list(self.comparisons)
        comparisons[treatment] = replace(comparisons[treatment], **changes)
        return replace(self, comparisons=tuple(comparisons))

    @property
    def models(self) -> list[CrossFittedModel]:
        """The outcome models, then the propensity models: the order of a batch's predictions."""
        propensities = (comparison.propensity for comparison in self.comparisons)
        return [
            *self.outcome_models,
            *(propensity.model for propensity in propensities if propensity),
        ]
