"""A test of whether several estimates are equal."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from ..aggregation.autodiff import DifferentiableArray
from .intervals import Inference
from .moments import Moments


def compute_heterogeneity_p_value(
    inferences: Sequence[Inference], moments: Moments, estimates: DifferentiableArray
) -> float | None:
    """Return the p-value of a Wald test with Welch's (1951) correction; None if it is undefined.

    `inferences` give the standard errors of `estimates`, and `moments` their correlations. With
    clusters, the larger of this and Hotelling's p-value is returned.
    """
    standard_errors, contrast_count = (
        np.array([inference.se for inference in inferences]),
        len(inferences) - 1,
    )
    residual_degrees = moments.degrees_of_freedom - contrast_count + 1
    if (
        not contrast_count
        or not standard_errors.all()
        or (moments.is_clustered and residual_degrees < 1)
    ):
        return None
    covariance = moments.compute_covariance(estimates.gradient) * (moments.se_inflation or 1) ** 2
    np.fill_diagonal(covariance, standard_errors**2)
    contrasts = np.diff(np.eye(len(inferences)), axis=0) / standard_errors.max()
    differences = contrasts @ estimates.value
    statistic = (
        float(differences @ np.linalg.pinv(contrasts @ covariance @ contrasts.T) @ differences)
        / contrast_count
    )
    precisions = (standard_errors.max() / standard_errors) ** 2
    welch_term = float(
        (1 - precisions / precisions.sum()) ** 2
        @ [1 / inference.degrees_of_freedom for inference in inferences]
    )
    welch_factor = contrast_count * (contrast_count + 2)
    corrected_statistic = statistic / (1 + 2 * (contrast_count - 1) * welch_term / welch_factor)
    p_value = float(
        special.fdtrc(contrast_count, welch_factor / (3 * welch_term), max(corrected_statistic, 0))
    )
    if moments.is_clustered:
        hotelling_p_value = special.fdtrc(
            contrast_count,
            residual_degrees,
            max(statistic, 0) * residual_degrees / moments.degrees_of_freedom,
        )
        return max(p_value, float(hotelling_p_value))
    return p_value
