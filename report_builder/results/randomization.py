"""Evidence on how treatment was assigned: tests, balance and sensitivity."""

from dataclasses import dataclass
from typing import Literal

from .estimates import Estimate


@dataclass(frozen=True)
class Randomization:
    """Accuracy and AUC tests of a propensity model on held-out rows."""

    accuracy: float
    majority_rate: float  # the accuracy of always predicting the larger group
    accuracy_p_value: float
    accuracy_rejects: bool  # before correction for multiple tests
    auc: Estimate
    auc_p_value: float
    auc_rejects: bool  # before correction for multiple tests
    corrected_p_value: float  # the smaller one, after Holm's correction over tests and treatments
    rejected: bool  # whether random assignment is rejected, by these tests or other evidence
    log_loss: float
    constant_log_loss: float  # the log loss of a constant propensity
    model: str  # the name of the propensity model
    rows_trained: int
    rows_tested: int
    # Whether the evidence is strong, since 5% of randomized experiments are rejected.
    is_clear: bool = False
    strata: tuple[str, ...] = ()  # groupings whose treated fractions the model does not explain
    carriers: tuple[str, ...] = ()  # the features that account for the imbalance, if few

    @property
    def evidence(self) -> Literal["none", "weak", "clear"]:
        return "none" if not self.rejected else "clear" if self.is_clear else "weak"


@dataclass(frozen=True)
class Difference:
    """A standardized mean difference: treated minus control, in pooled standard deviations."""

    feature: str
    trait: str  # the display name; for a categorical feature, of its least balanced category
    before: float  # without IPW weights
    after: float  # with IPW weights


@dataclass(frozen=True)
class Balance:
    """The balance of the features between one treatment group and control."""

    is_weighted: bool  # whether IPW weights vary; if not, `after` equals `before`
    limit: float  # the largest absolute difference that counts as balanced
    features: int  # the number of features
    unbalanced_before: int  # the number of features beyond `limit`
    unbalanced_after: int
    differences: tuple[Difference, ...]  # by descending magnitude


@dataclass(frozen=True)
class Sensitivity:
    """E-values (VanderWeele and Ding, 2017).

    An E-value is the risk ratio that an unmeasured confounder needs with both treatment and outcome
    to explain an effect.
    """

    e_value: float  # of the point estimate
    e_value_of_interval: float  # of the confidence limit nearest to zero
    on_overlap: bool  # whether the effect is restricted to the overlap region
