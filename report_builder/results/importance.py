"""Feature importance for the predicted effect."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class FeatureImportance:
    """One feature's importance in the surrogate tree."""

    name: str
    gini: float  # its fraction of the surrogate's impurity reduction
    permutation: float  # the decrease in held-out R² when it is permuted


@dataclass(frozen=True)
class Importance:
    """The feature importances of a surrogate tree fitted to the predicted effect."""

    fidelity: float  # the surrogate's R² on held-out rows
    is_faithful: bool  # whether `fidelity` is high enough to interpret the importances
    source: Literal["training", "evaluated"]  # the data that the surrogate was fitted on
    rows: int  # the number of rows used, including the held-out ones
    features: tuple[FeatureImportance, ...]  # by descending Gini importance

    def get_permutation_fraction(self, feature: FeatureImportance) -> float:
        """Return the permutation importance of `feature` as a fraction of the total."""
        total = sum(max(other.permutation, 0) for other in self.features)
        return max(feature.permutation, 0) / total if total else 0.0
