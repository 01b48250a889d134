"""The interface of a treatment policy, and the treat-all and score-based policies."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..nuisance.scored_batch import ScoredBatch
from ..results.targeting import GainCostThreshold, NumericColumns, Prices
from .allocation import allocate
from .recalibration import CrossFittedCurve
from .rewards import RewardScorer


class TreatmentPolicy(ABC):
    uses_model: bool
    """If true, the policy is evaluated only on the model's evaluation rows."""

    def assign_arms(self, scored: ScoredBatch, final: bool = False) -> Ints:
        """Return each row's arm: out of fold, or from the fit on all folds if `final`."""
        return scored.get_or_compute((self, final), lambda: self._compute_arms(scored, final))

    @abstractmethod
    def _compute_arms(self, scored: ScoredBatch, final: bool) -> Ints: ...


@dataclass(frozen=True, eq=False)
class TreatAllPolicy(TreatmentPolicy):
    """Assigns one treatment to every eligible row."""

    rewards: RewardScorer
    treatment_index: int
    uses_model: bool = False

    def _compute_arms(self, scored: ScoredBatch, final: bool) -> Ints:
        arms = np.broadcast_to(np.int8(self.treatment_index + 1), len(scored.batch))
        eligibility = self.rewards.get_eligibility(scored)
        return arms if eligibility is None else arms * eligibility[self.treatment_index]


class PredictedPayoff(NamedTuple):
    """Arrays by treatment and row. The gross value is -inf where a row is ineligible."""

    gross_value: Floats
    cost: Floats

    @property
    def net_gain(self) -> Floats:
        return self.gross_value - self.cost


def compute_payoff(
    prices: Prices,
    columns: NumericColumns,
    benefits: Sequence[Floats],
    outcome_rates: Sequence[Floats],
    eligibility: Mask | None,
) -> PredictedPayoff:
    """Price each treatment's predicted `benefits`, and its `outcome_rates` if those have a cost."""
    gross_value = prices.compute_gross_value(np.array(benefits), columns)
    return PredictedPayoff(
        gross_value if eligibility is None else np.where(eligibility, gross_value, -np.inf),
        prices.compute_cost(np.maximum(outcome_rates, 0) if outcome_rates else 0.0, columns),
    )


@dataclass(frozen=True)
class CalibratedScore:
    """One treatment's score column, and the curves that map it to predictions."""

    column: str
    benefit_curve: CrossFittedCurve | None = None  # None if the score is used unchanged
    rate_curve: CrossFittedCurve | None = None  # the treated outcome, if it has a cost


@dataclass(frozen=True, eq=False)
class PayoffModel:
    """Predicts gross values and costs from one score per treatment."""

    rewards: RewardScorer
    scores: tuple[CalibratedScore, ...]

    def predict(self, scored: ScoredBatch, final: bool = False) -> PredictedPayoff:
        """Return out-of-fold predictions, or those of the fit on all folds if `final`."""

        def compute() -> PredictedPayoff:
            columns, benefits, rates = scored.batch.numbers, [], []
            for score in self.scores:
                values, curve = columns[score.column], score.benefit_curve
                benefits.append(curve.predict(scored, values, final) if curve else values)
                if score.rate_curve:
                    rates.append(score.rate_curve.predict(scored, values, final))
            eligibility = self.rewards.get_eligibility(scored)
            return compute_payoff(self.rewards.prices, columns, benefits, rates, eligibility)

        return scored.get_or_compute((self, final), compute)


@dataclass(frozen=True, eq=False)
class ScorePolicy(TreatmentPolicy):
    """Assigns the treatment with the best predicted payoff, if that exceeds `threshold`."""

    payoff_model: PayoffModel
    threshold: GainCostThreshold
    uses_model: bool = True

    def _compute_arms(self, scored: ScoredBatch, final: bool) -> Ints:
        payoff, has_ties = self.payoff_model.predict(scored, final), self.threshold.lenient_share
        uniforms = (
            scored.get_or_compute("uniforms", scored.batch.draw_uniforms) if has_ties else None
        )
        return allocate(*payoff, self.threshold, uniforms).astype(np.int8)
