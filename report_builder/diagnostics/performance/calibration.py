"""Calibration of predicted effects: predicted against observed effect, by score decile."""

from collections.abc import Iterator

import numpy as np

from ...aggregation.autodiff import DifferentiableArray
from ...aggregation.plan import AggregationPlan
from ...arrays import MIN_ROW_COUNT, round_significant
from ...metrics.curves import MIN_ROWS_PER_GROUP
from ...privacy.disclosure import DisclosureControl
from ...privacy.rounding import round_standard_error
from ...results.common import Skipped
from ...results.performance import Calibration, Decile
from ..common import TOO_FEW_ROWS
from ..findings import FindingData, make_finding
from .evaluation import Evaluation, request_score_sums

MIN_SLOPE, MAX_SLOPE = 0.8, 1.25
"""A calibration slope in this range is accepted, even if it differs significantly from 1."""
MEAN_TOLERANCE = 0.1
"""The accepted error of the mean prediction, relative to the larger of the observed effect and
the standard deviation of the predictions."""


class CalibrationPlan:
    """Requests the score sums that calibration needs besides the aggregate of `evaluation`."""

    def __init__(self, plan: AggregationPlan, evaluation: Evaluation) -> None:
        assert evaluation.column is not None
        self._evaluation = evaluation
        self._get_score_sums = request_score_sums(plan, evaluation.aggregate, evaluation.column)

    def build_result(self, disclosure: DisclosureControl) -> Calibration | Skipped:
        """Return the calibration on the deciles that have enough rows of both groups."""
        evaluation = self._evaluation
        if not evaluation.ranked_totals.sum_bins().has_both_groups(MIN_ROWS_PER_GROUP)[0]:
            return TOO_FEW_ROWS
        cuts, grid = evaluation.get_cuts(disclosure), evaluation.amount_grid
        decile_of_bin = cuts.assign_deciles()
        deciles = cuts.pool_bins(evaluation.ranked_totals, decile_of_bin, grid)
        is_usable = deciles.has_both_groups(MIN_ROWS_PER_GROUP) & (
            deciles.row_counts >= MIN_ROW_COUNT
        )
        if not is_usable.any():
            return TOO_FEW_ROWS
        deciles = deciles[is_usable]
        weights = deciles.weights.value
        score_sums = np.bincount(decile_of_bin, self._get_score_sums()[:-1], len(is_usable))
        predicted = score_sums[is_usable] / weights
        *effects, mean_effect = evaluation.aggregate.infer(
            DifferentiableArray.concat(deciles.effect, deciles.sum_bins().effect)
            + evaluation.holdout_offset
        )
        if not cuts.is_exact:
            steps = map(grid.get_effect_step, weights.tolist())
            effects = list(map(round_standard_error, effects, steps, strict=True))

        mean_observed = mean_effect.to_estimate()
        mean_predicted = float(np.average(predicted, weights=weights))
        centered = predicted - mean_predicted
        predicted_std = float(np.sqrt(np.average(centered**2, weights=weights)))
        tolerance = MEAN_TOLERANCE * max(abs(mean_observed.value), predicted_std)
        mean_is_off = not (
            mean_observed.low <= mean_predicted <= mean_observed.high
            or abs(mean_observed.value - mean_predicted) <= tolerance
        )

        slope = None
        if len(predicted) > 1 and predicted_std > 0:
            # The least-squares slope times `predicted_std`. That has the unit of the outcome, in
            # which floating-point error is detected.
            coefficients = weights / weights.sum() * centered / predicted_std
            [scaled_slope] = evaluation.aggregate.infer(deciles.effect.combine(coefficients))
            slope = evaluation.round_rank_error(scaled_slope).to_estimate().scale(1 / predicted_std)
        slope_is_off = slope is not None and not (
            slope.low <= 1 <= slope.high or MIN_SLOPE <= slope.value <= MAX_SLOPE
        )
        is_conclusive = slope is not None and slope.low > 0
        return Calibration(
            tuple(
                Decile(int(row_count), round_significant(score, 10), effect.to_estimate())
                for row_count, score, effect in zip(
                    deciles.row_counts, predicted, effects, strict=True
                )
            ),
            round_significant(mean_predicted, 10),
            mean_observed,
            slope,
            slope_is_off,
            mean_is_off,
            "off" if slope_is_off or mean_is_off else "calibrated" if is_conclusive else "unclear",
        )


def collect_findings(calibration: Calibration, treatment_name: str) -> Iterator[FindingData]:
    if calibration.verdict == "off":
        yield make_finding("miscalibrated", treatment_name, calibration=calibration)
