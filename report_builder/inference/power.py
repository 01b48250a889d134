"""The power of a two-sided test of each treatment against control, and its inverses."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ..arrays import Floats
from ..results.common import Skipped
from ..results.estimates import Estimate
from ..results.report import Results, TreatmentResult
from .intervals import ALPHA
from .sparsity import compute_se_inflation

DEFAULT_POWER = 0.8
MIN_DETECTABLE_Z = 2.8
"""The minimum detectable effect at `DEFAULT_POWER` in a large sample, in standard errors."""
MIN_GROUP_UNITS = 2.0  # with fewer, a group has no variance estimate
_BISECTION_STEPS = 60


@dataclass(frozen=True)
class ExperimentDesign:
    """What the standard error of one treatment's effect depends on, apart from the row count."""

    baseline: float  # the mean outcome without treatment
    is_class: bool
    # One row's variance. For a class outcome, a factor on the binomial variance.
    variance: float
    holdout: float  # the fraction of rows in the control group
    treated: float  # the fraction of rows that get this treatment
    comparison_count: int = 1
    cluster_size: float = 1.0

    @staticmethod
    def from_results(
        results: Results, treatment: TreatmentResult, estimate: Estimate
    ) -> ExperimentDesign:
        """Return the design of a report, with the variance that gives `estimate` its error.

        That variance includes the effects of adjustment, weights and clusters.
        """
        estimates, row_count = treatment.headline, results.n_rows
        design = ExperimentDesign(
            estimates.base.value if estimates.base else treatment.mean_control,
            results.outcome.is_class,
            1.0,
            treatment.n_control / row_count,
            treatment.n_treated / row_count,
            len(results.treatments),
            row_count / (results.method.clusters or row_count),
        )
        effect = 0.0 if isinstance(estimates.ate, Skipped) else estimates.ate.value
        unit_error = design._compute_reported_error(row_count, design._get_means(effect))
        return replace(design, variance=(estimate.se / unit_error) ** 2)

    def with_holdout(self, holdout: float) -> ExperimentDesign:
        """Return the design in which the treatments share the rest of the rows equally."""
        return replace(self, holdout=holdout, treated=(1 - holdout) / self.comparison_count)

    def _get_means(self, effect: float) -> Floats:
        """Return the control and the treated mean."""
        means: Floats = np.array([self.baseline, self.baseline + effect])
        return means.clip(1e-12, 1 - 1e-12) if self.is_class else means

    def _get_group_sizes(self, row_count: float) -> Floats:
        return np.array([row_count * self.holdout, row_count * self.treated])

    def _compute_mean_variances(self, row_count: float, means: Floats) -> Floats:
        variances = self.variance * (means * (1 - means) if self.is_class else 1.0)
        return np.asarray(variances / self._get_group_sizes(row_count))

    def _compute_reported_error(self, row_count: float, means: Floats) -> float:
        """Return the standard error that a report gives to the difference of observed `means`."""
        error, sizes = (
            math.sqrt(self._compute_mean_variances(row_count, means).sum()),
            self._get_group_sizes(row_count),
        )
        return error * (
            compute_se_inflation(np.arange(2), None, None, sizes, means) if self.is_class else 1
        )

    def compute_power(self, row_count: float, effect: float, signal: float | None = None) -> float:
        """Return the probability that a report shows `effect`, with its sign.

        The test is at a Bonferroni level. `signal` is the true value of the tested quantity, if
        that is not the effect.
        """
        unit_count = float(self._get_group_sizes(row_count).min()) / self.cluster_size
        if unit_count < MIN_GROUP_UNITS:
            return 0.0
        degrees_of_freedom, means = unit_count - 1, self._get_means(effect)
        critical_value = special.stdtrit(degrees_of_freedom, 1 - ALPHA / 2 / self.comparison_count)
        threshold = critical_value * self._compute_reported_error(row_count, means)
        # The delta method on the estimate minus the threshold, as a function of the two means.
        gradient = np.array([-1.0, 1.0]) * math.copysign(1, effect)
        if self.is_class and signal is None:  # the threshold moves with the rates of rare events
            for index, step in enumerate(np.diag(1e-6 * np.minimum(means, 1 - means))):
                moved = critical_value * self._compute_reported_error(row_count, means + step)
                gradient[index] -= (moved - threshold) / step[index]
        # The noise of an estimated variance: Abramowitz and Stegun, 26.7.10.
        variance = gradient**2 @ self._compute_mean_variances(row_count, means)
        variance += threshold**2 / (2 * degrees_of_freedom)
        margin = abs(signal or effect) - threshold * (1 - 1 / (4 * degrees_of_freedom))
        return float(special.ndtr(margin / math.sqrt(variance)))

    def find_row_count(
        self, effect: float, power: float = DEFAULT_POWER, signal: float | None = None
    ) -> int | None:
        """Return the fewest rows in all groups that reach `power`, or None if over 1e15."""
        root = _bisect(lambda rows: self.compute_power(rows, effect, signal) >= power, 1.0, 1e15)
        return None if root is None else math.ceil(root)

    def find_effect(self, row_count: int, sign: int, power: float = DEFAULT_POWER) -> float | None:
        """Return the smallest effect of `sign` that reaches `power`, or None if there is none."""
        scale = self._compute_reported_error(row_count, self._get_means(0))
        limit = (1 - self.baseline if sign > 0 else self.baseline) if self.is_class else 1e6 * scale
        root = _bisect(
            lambda size: self.compute_power(row_count, sign * size) >= power, 1e-6 * scale, limit
        )
        return None if root is None else sign * root


def _bisect(is_enough: Callable[[float], bool], low: float, high: float) -> float | None:
    """Return the least value in [`low`, `high`] that `is_enough`, a monotone predicate."""
    if not is_enough(high):
        return None
    for _ in range(_BISECTION_STEPS):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high
