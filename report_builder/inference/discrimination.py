"""Tests of whether a classifier distinguishes treated rows from controls."""

import numpy as np
from scipy import special

from ..arrays import Floats, Mask, apply_weights, compute_effective_size
from .intervals import Inference
from .moments import ClusterIndex, infer_mean


def estimate_excess_auc(
    prediction: Floats, treated: Mask, clusters: ClusterIndex | None, weights: Floats | None = None
) -> Inference:
    """Estimate AUC - 0.5, with the standard error of DeLong et al. (1988), summed by cluster."""
    if min(treated.sum(), (~treated).sum()) < 2:
        return Inference(0.0, 0.0, 1.0)
    _, rank = np.unique(prediction, return_inverse=True)
    bin_index = rank * 2 + treated
    counts = np.bincount(bin_index, weights, 2 * rank.max() + 2).reshape(-1, 2)
    fraction_below = (counts.cumsum(axis=0) - counts / 2) / counts.sum(axis=0)
    # A row's placement value is the fraction of the other group that ranks below it, minus 0.5.
    placement = (fraction_below[:, ::-1] - 0.5).ravel()[bin_index]
    difference = infer_mean(placement, treated, clusters, weights, is_contrast=True)
    # Perfect separation has zero variance, so the standard error under the null is a lower bound.
    tie_correction = 1 - float(((counts.sum(axis=1) / counts.sum()) ** 3).sum())
    row_weights = apply_weights(np.ones(len(treated)), weights)
    sizes = [compute_effective_size(row_weights[group]) for group in (treated, ~treated)]
    null_se = np.sqrt(max(tie_correction, 0) * (sum(sizes) + 1) / (12 * sizes[0] * sizes[1]))
    return Inference(
        difference.value / 2, max(difference.se, float(null_se)), difference.degrees_of_freedom
    )


def compute_one_sided_p_value(inference: Inference) -> float:
    """Return the p-value of `inference` for the alternative that its value is positive."""
    half = inference.p_value / 2
    return half if inference.value > 0 else 1 - half


def compute_accuracy_p_value(
    correct: Mask, majority_rate: float, clusters: ClusterIndex | None
) -> float:
    """Return the one-sided binomial p-value of the accuracy against `majority_rate`.

    With `clusters`, the counts are divided by the design effect.
    """
    row_count, correct_count = float(len(correct)), float(correct.sum())
    if clusters and 0 < correct_count < row_count:
        deviations = correct - correct_count / row_count
        cluster_sums = np.bincount(clusters.index, deviations)
        design_effect = max(1.0, float(cluster_sums @ cluster_sums / (deviations @ deviations)))
        row_count, correct_count = row_count / design_effect, correct_count / design_effect
    if not correct_count:
        return 1.0
    return float(special.betainc(correct_count, row_count - correct_count + 1, majority_rate))
