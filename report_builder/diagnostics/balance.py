"""Covariate balance between treated and control rows, before and after weighting."""

import math
from collections.abc import Iterator

from scipy import special

from ..aggregation.plan import AggregationPlan
from ..nuisance.feature_summaries import FeatureSummary
from ..nuisance.scored_batch import ScoredBatch
from ..results.positivity import Positivity
from ..results.randomization import Balance, Difference
from ..results.terminology import Terminology
from .findings import FindingData, make_finding
from .inputs.experiment import Treatment
from .subsets.profiles import describe_trait, plan_traits

MAX_BALANCED_DIFFERENCE = 0.1
"""The conventional threshold for a standardized mean difference."""
MAX_SAVED_FEATURES = 40
IMBALANCE_ALPHA = 0.0002
"""The family-wise significance level over all traits and treatments."""
MIN_EXPECTED_COUNT = 30
"""A category with fewer expected rows in a group is not tested."""


class BalancePlan:
    """Requests the feature means of the treated and the control rows."""

    def __init__(self, plan: AggregationPlan, sample: ScoredBatch, treatment: Treatment) -> None:
        self._sample, self._is_weighted = sample, treatment.is_weighted
        self._get_traits = self._get_weighted_traits = plan_traits(plan, sample, treatment)
        if treatment.is_weighted:
            self._get_weighted_traits = plan_traits(plan, sample, treatment, use_ipw=True)

    def find_imbalanced_features(self) -> dict[str, float]:
        """Return the z-statistic of each significantly imbalanced feature, in descending order."""
        traits, statistics = self._get_traits(), dict[str, float]()
        test_count = max(len(traits), 1) * self._sample.treatment_count
        critical_value = -float(special.ndtri(IMBALANCE_ALPHA / 2 / test_count))
        for trait in sorted(traits, key=_compute_z_statistic, reverse=True):
            if (statistic := _compute_z_statistic(trait)) > critical_value:
                statistics.setdefault(trait.feature.name, statistic)
        return statistics

    def build_result(self, words: Terminology) -> Balance:
        weighted = {
            (trait.feature.name, trait.level): trait for trait in self._get_weighted_traits()
        }
        differences = [
            Difference(
                trait.feature.name,
                describe_trait(trait, words),
                round(trait.compute_standardized_difference(), 4),
                round(
                    weighted.get(
                        (trait.feature.name, trait.level), trait
                    ).compute_standardized_difference(trait),
                    4,
                ),
            )
            for trait in self._get_traits()
        ]
        largest: dict[str, Difference] = {}
        for item in sorted(differences, key=lambda item: -max(abs(item.before), abs(item.after))):
            largest.setdefault(item.feature, item)
        limit = MAX_BALANCED_DIFFERENCE
        return Balance(
            self._is_weighted,
            limit,
            len(self._sample.features.columns),
            len({item.feature for item in differences if abs(item.before) > limit}),
            len({item.feature for item in differences if abs(item.after) > limit}),
            tuple(largest.values())[:MAX_SAVED_FEATURES],
        )


def _compute_z_statistic(trait: FeatureSummary) -> float:
    """Return the absolute z-statistic of the difference between the group means of `trait`.

    The larger of the Welch and the pooled error stays valid for skewed features in unequal groups.
    """
    counts, scale = trait.row_counts, float(trait.stds.max()) or 1.0
    mean = float(counts @ trait.means / counts.sum())
    if trait.level is not None and min(mean, 1 - mean) * counts.min() < MIN_EXPECTED_COUNT:
        return 0.0
    variances = (trait.stds / scale) ** 2
    pooled_variance = float(counts @ variances / counts.sum())
    se = math.sqrt(
        max(float((variances / counts).sum()), float((pooled_variance / counts).sum()), 1e-12)
    )
    return abs(float(trait.means[1] - trait.means[0])) / scale / se


def collect_findings(
    balance: Balance, positivity: Positivity, treatment_name: str
) -> Iterator[FindingData]:
    """Report the features that remain imbalanced after weighting, beyond sampling error."""
    if not balance.is_weighted:
        return
    se = math.sqrt(1 / positivity.effective_treated + 1 / positivity.effective_control)
    limit = max(MAX_BALANCED_DIFFERENCE, 4 * se)
    if names := [item.feature for item in balance.differences if abs(item.after) > limit]:
        yield make_finding("imbalance_remains", treatment_name, names=names)
