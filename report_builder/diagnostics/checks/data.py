"""Checks of the input data: groups, weights, clusters, outcome shape and leakage."""

import math
from collections.abc import Iterator

import numpy as np

from ...arrays import Floats, Ints, apply_weights
from ...inference.moments import infer_mean
from ...nuisance.batch import Batch
from ...nuisance.fitting import NuisanceFit
from ...nuisance.splits import compute_coarse_bins
from ..findings import FindingData, make_finding
from ..inputs.experiment import Experiment
from ..inputs.samples import Samples, TrainingSummary

RARE_OUTCOME_RATE = 0.02
MAX_TAIL_VARIANCE_FRACTION = 1 / 3
"""An outcome is skewed if its most extreme 1% of rows hold more of the variance than this."""
MIN_CLUSTER_COUNT = 20
MIN_EFFECTIVE_ROW_COUNT = 100
LEAKAGE_R_SQUARED = 0.9
"""A feature that explains this much of the treatment or the outcome may derive from it."""
COPY_R_SQUARED, IMBALANCE_P_VALUE = 0.99, 0.01
"""For the outcome, it must also exceed the first, or differ between the arms at the second."""
MAX_LEAKAGE_VALUE_COUNT = 400_000
"""Bounds rows times features in the leakage check."""


def check_groups(experiment: Experiment, dropped_row_count: int) -> Iterator[FindingData]:
    """Report dropped rows, model-sensitive effects, and assignment that cannot be checked."""
    if dropped_row_count:
        by_group = {
            group.label: group.dropped_count for group in experiment.groups if group.dropped_count
        }
        yield make_finding("rows_dropped", rows=dropped_row_count, by_group=by_group)
    for treatment in experiment.treatments:
        if treatment.is_model_sensitive:
            yield make_finding(
                "effect_unsettled", treatment.group.name, widening=treatment.bias_inflation
            )
    if not experiment.is_adjusted:
        yield make_finding("randomization_unchecked")


def check_weights(samples: Samples) -> Iterator[FindingData]:
    """Report the arm with the lowest effective size, if its weights make that too small."""
    arms = zip(
        samples.effective_row_counts,
        samples.main.scored.nuisance_models.arm_row_counts,
        strict=True,
    )
    for effective_count, row_count in sorted(arms):
        if effective_count < min(MIN_EFFECTIVE_ROW_COUNT, row_count / 4):
            yield make_finding("weights_uneven", effective=effective_count, rows=row_count)
            return


def check_clusters(
    detected_column: str | None, has_id: bool, cluster_count: int | None
) -> Iterator[FindingData]:
    """Report a detected cluster, and few clusters. Without an id, the clusters are equal rows."""
    if detected_column:
        yield make_finding("repeated_ids" if has_id else "repeated_rows", column=detected_column)
    if cluster_count and cluster_count < MIN_CLUSTER_COUNT:
        yield make_finding("few_clusters", clusters=cluster_count)


def check_outcome_shape(experiment: Experiment, batch: Batch) -> Iterator[FindingData]:
    """Report a rare class, or a numeric outcome that is heavy-tailed in the sample `batch`."""
    if experiment.outcome.is_class:
        if min(experiment.outcome_mean, 1 - experiment.outcome_mean) < RARE_OUTCOME_RATE:
            yield make_finding("rare_outcome", rate=experiment.outcome_mean)
        return
    squares = np.sort(apply_weights(batch.outcome, batch.weights) ** 2)
    fraction = float(squares[-math.ceil(len(squares) / 100) :].sum() / max(squares.sum(), 1e-300))
    if fraction > MAX_TAIL_VARIANCE_FRACTION and len(squares) >= 100:
        yield make_finding("skewed_outcome", share=fraction)


def check_training_rows(training: TrainingSummary | None) -> Iterator[FindingData]:
    """Report evaluation rows that occur in `training` more often than coincidence explains."""
    if training and training.shared_row_counts:
        unique_count, shared_count, expected_count = training.shared_row_counts
        if shared_count > 1.25 * expected_count + 4 * math.sqrt(expected_count) + 2:
            yield make_finding("evaluated_on_training_rows", share=shared_count / unique_count)


def check_feature_leakage(fit: NuisanceFit, seed: int) -> Iterator[FindingData]:
    """Report each feature that almost determines the treatment or the outcome."""
    batch, mask = fit.sample, fit.independent_mask
    if (features := batch.features) is None:
        return
    max_rows = max(2_000, MAX_LEAKAGE_VALUE_COUNT // len(features.columns))
    rows = np.arange(len(batch)) if mask is None else np.flatnonzero(mask)
    rows = np.random.default_rng(seed).permutation(rows)[:max_rows]
    features, arm, outcome = features[rows], batch.arm[rows], batch.outcome[rows]
    outcome_ranks = np.searchsorted(np.sort(outcome), outcome) * 1.0  # robust to skew
    for index, feature in enumerate(features.columns):
        bins = compute_coarse_bins(features, index)
        if _compute_adjusted_r_squared(bins, (arm > 0) * 1.0) > LEAKAGE_R_SQUARED:
            yield make_finding("feature_reveals_treatment", name=feature.name)
        r_squared = _compute_adjusted_r_squared(bins, outcome_ranks)
        # The outcome of an earlier period can predict well too, but is balanced between the arms.
        if r_squared > COPY_R_SQUARED or (
            r_squared > LEAKAGE_R_SQUARED and _do_arms_differ(bins, outcome_ranks, arm)
        ):
            yield make_finding("feature_reveals_outcome", name=feature.name)


def _do_arms_differ(bins: Ints, target: Floats, arm: Ints) -> bool:
    """Return whether the mean `target` of each row's bin differs between treated and control."""
    bin_means = np.bincount(bins, target) / np.maximum(np.bincount(bins), 1)
    predictions = bin_means[bins] - target.mean()
    return infer_mean(predictions, arm > 0, None, is_contrast=True).p_value < IMBALANCE_P_VALUE


def _compute_adjusted_r_squared(bins: Ints, target: Floats) -> float:
    """Return the fraction of the variance of `target` between `bins`, adjusted for their count."""
    deviations, counts = target - target.mean(), np.bincount(bins)
    total = float(deviations @ deviations)
    degrees_of_freedom = len(target) - np.count_nonzero(counts)
    if total == 0 or degrees_of_freedom < 10:
        return 0.0
    between = (np.bincount(bins, deviations) ** 2 / np.maximum(counts, 1)).sum()
    return float(1 - (1 - between / total) * (len(target) - 1) / degrees_of_freedom)
