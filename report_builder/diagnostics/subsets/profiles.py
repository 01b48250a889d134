"""Comparing the feature means of two subsets of rows."""

from collections.abc import Callable

import numpy as np

from ... import formatting
from ...aggregation.plan import AggregationPlan, Deferred
from ...arrays import MIN_ROW_COUNT, Ints, apply_weights, round_to_scale
from ...nuisance.feature_summaries import (
    FeatureSummary,
    FeatureSums,
    compute_feature_sums,
    select_largest_differences,
    summarize_features,
)
from ...nuisance.scored_batch import ScoredBatch
from ...nuisance.views import TreatmentControlView
from ...results.regions import MISSING
from ...results.segments import Contrast
from ...results.terminology import Terminology
from ..inputs.experiment import Treatment
from .descriptions import format_feature_value

MAX_PROFILE_TRAITS = 5
MIN_PROFILE_DIFFERENCE = 0.1
"""In pooled standard deviations."""


def plan_traits(
    plan: AggregationPlan,
    sample: ScoredBatch,
    treatment: Treatment,
    assign_subsets: Callable[[TreatmentControlView], Ints] = lambda pair: pair.treated_mask.view(
        np.uint8
    ),
    *,
    use_ipw: bool = False,
    within_overlap: bool = True,
) -> Deferred[list[FeatureSummary]]:
    """Request the feature means of two subsets of the rows of `treatment` and control.

    `assign_subsets` returns 0 or 1 for each row, or 2 to omit it; the default compares control
    with treated. The result is empty if a subset has too few rows to be saved.
    """
    index, scaling = treatment.index, sample.nuisance_models.scaling
    assert scaling is not None

    def aggregate_features(scored: ScoredBatch) -> FeatureSums:
        pair = scored.get_overlap_view(index) if within_overlap else scored.get_full_view(index)
        weights = apply_weights(pair.ipw_weights, pair.weights) if use_ipw else pair.weights
        return compute_feature_sums(
            pair.standardized, len(scaling.columns_with_missing), assign_subsets(pair), 2, weights
        )

    get_sums = plan.request(aggregate_features)
    return lambda: (
        summarize_features(get_sums(), sample.features.columns, scaling)
        if get_sums().counts[0].min() >= MIN_ROW_COUNT
        else []
    )


def build_profile(candidates: list[FeatureSummary], words: Terminology) -> tuple[Contrast, ...]:
    """Return the `candidates` that differ most between the subsets, at most one per feature."""
    return tuple(
        Contrast(
            describe_trait(trait, words),
            _format_mean(trait, 0),
            _format_mean(trait, 1),
            round(trait.compute_standardized_difference(), 3),
        )
        for trait in select_largest_differences(candidates, MAX_PROFILE_TRAITS)
        if abs(trait.compute_standardized_difference()) >= MIN_PROFILE_DIFFERENCE
    )


def describe_trait(trait: FeatureSummary, words: Terminology) -> str:
    name = words.label(trait.feature.name)
    if trait.level is None:
        return name
    return f"{name} is {'missing' if trait.level == MISSING else trait.level}"


def _format_mean(trait: FeatureSummary, subset_index: int) -> str:
    means, mean = trait.means, float(trait.means[subset_index])
    if trait.level is not None:
        return formatting.share(mean)
    # A 0/1 column is recognized by its Bernoulli variance, and is shown as a percentage.
    may_be_binary = trait.feature.kind == "number" and means.min() > -1e-4 and means.max() < 2
    if may_be_binary and np.allclose(trait.stds**2, means * (1 - means), atol=1e-4):
        return formatting.share(float(np.clip(round(mean, 5), 0, 1)))
    scale = max(float(trait.stds.mean()), float(np.ptp(means)))
    rounded = round_to_scale(mean, min(scale, abs(mean) or scale), 2)
    return format_feature_value(trait.feature, rounded)
