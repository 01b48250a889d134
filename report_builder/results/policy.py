"""The policy results. Amounts are per audience row, relative to treating no row."""

from dataclasses import dataclass, field
from typing import Literal

from .estimates import Band, Estimate
from .regions import Feature, Rule
from .targeting import Prices, Targeting


@dataclass(frozen=True)
class GainCurveStep:
    """The result of treating the top fraction `share`. Amounts are per audience row.

    `cut_off` is a score on its original scale for a single treatment with constant prices, and a
    predicted net gain otherwise.
    """

    share: float
    cut_off: float | None
    treated: float
    extra_outcomes: float
    cost: float
    net_gain: Estimate


@dataclass(frozen=True)
class GainCurve:
    """Rows are ranked by predicted net gain, and each receives its best treatment."""

    shares: tuple[float, ...]
    net_gain: Band
    steps: tuple[GainCurveStep, ...]

    def get_net_gain(self, share: float) -> Estimate:
        """Return the gain with the simultaneous band, which is valid for a data-driven `share`."""
        return self.net_gain.interpolate(self.shares, share)


@dataclass(frozen=True)
class BudgetPoint:
    """A point of the multi-treatment Qini curve. Amounts are per audience row."""

    spend: float
    gain: Estimate  # the gross value
    mix: tuple[float, ...]  # the fraction of rows that receives each treatment


@dataclass(frozen=True)
class NextHoldout:
    """The holdout size that has 80% power to detect the estimated gain."""

    rows: int
    cost: float  # the gain forgone on the held-out rows
    recommended: int  # the number of audience rows that the policy selects
    # If `recommended` is too small for any holdout, the required number; half are then held out.
    needed: int | None


RuleName = Literal["model", "short", "everybody", "nobody"]
Evidence = Literal["shown", "best guess"]


@dataclass(frozen=True)
class Returns:
    """A policy's benefit relative to its cost. A ratio is None if its denominator may be zero."""

    extra_outcomes: Estimate
    return_on_spend: Estimate | None  # gross value per unit of cost
    cost_per_extra_outcome: Estimate | None
    # Added to each treated row's predicted gain, so that assignments sum to the estimated gain.
    correction: float
    outcome_rate: float | None = None  # the mean treated outcome, for a policy without scores


@dataclass(frozen=True)
class SimpleRule:
    """The policy that assigns one treatment to all rows, or to a random affordable fraction."""

    treatment: str
    share_treated: float
    cost: float
    gain: Estimate
    model_advantage: Estimate | None
    returns: Returns | None = None  # None if the report did not estimate them
    afforded: float = field(kw_only=True)  # the fraction of eligible rows that the budget covers
    is_cross_validated: bool = False  # whether `gain` is corrected for selecting the treatment


@dataclass(frozen=True)
class Leaf:
    treatment: str
    rule: Rule
    description: str


@dataclass(frozen=True)
class PolicyTree:
    """A policy tree on the features. `gain` is the out-of-fold gain of the fitting procedure."""

    leaves: tuple[Leaf, ...]
    columns: tuple[Feature, ...]
    share_treated: float
    cost: float
    gain: Estimate
    model_advantage: Estimate | None
    returns: Returns
    afforded: float


@dataclass(frozen=True)
class Recommendation:
    """The simplest policy whose out-of-fold gain is within a standard error of the highest."""

    rule: RuleName
    treatment: str | None
    share_treated: float
    cost: float
    gain: Estimate
    evidence: Evidence
    chance_of_loss: float | None = None  # None if the report did not estimate it
    lead: Estimate | None = None  # of a targeted policy over the best treat-all policy
    returns: Returns | None = None
    next_holdout: NextHoldout | None = None


@dataclass(frozen=True)
class Policy:
    """The first four fields describe the model's policy. Without a model, `gain` is None."""

    gain: Estimate | None
    share_treated: float
    cost: float
    mix: tuple[float, ...]
    share_without_recommendation: float
    simple_rules: tuple[SimpleRule, ...]
    recommendation: Recommendation
    value: float | None  # the mean, if the value is a column
    audience: int
    budget: float | None
    targeting: Targeting
    curve: GainCurve | None
    spending: tuple[BudgetPoint, ...]
    cuts: tuple[float, ...]  # the fractions selected by the model's policy and by `spending`
    returns: Returns | None = None
    short_rule: PolicyTree | None = None

    @property
    def prices(self) -> Prices:
        return self.targeting.prices

    @property
    def best_simple_rule(self) -> SimpleRule:
        """The recommended treat-all rule, or else the one with the highest gain."""
        recommended = self.recommendation.treatment
        return max(
            self.simple_rules, key=lambda rule: (rule.treatment == recommended, rule.gain.value)
        )

    def is_affordable(self, cost: float) -> bool:
        """Return whether `cost` per audience row is within the budget, up to sampling noise."""
        return not self.budget or cost * self.audience < 1.01 * self.budget
