"""Recalibrating a ranking score: a cross-fitted monotone curve from the score to the benefit."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ..aggregation.autodiff import DifferentiableArray
from ..aggregation.bin_totals import BinTotals
from ..aggregation.binning import Binner
from ..aggregation.plan import AggregationPlan
from ..arrays import Floats, compute_weighted_quantiles, round_significant, round_to_scale
from ..diagnostics.inputs.experiment import Experiment
from ..diagnostics.inputs.samples import Samples
from ..diagnostics.performance.evaluation import Evaluation
from ..inference.moments import AdditiveAggregate
from ..nuisance.scored_batch import ScoredBatch
from ..results.targeting import ScoreCurve

FOLD_COUNT = 5
ALL_FOLDS = list(range(FOLD_COUNT))
TRAINING_FOLDS = [[fold for fold in ALL_FOLDS if fold != held_out] for held_out in ALL_FOLDS]
KNOT_FRACTIONS = np.array([0.0005, 0.001, 0.002, 0.005, *np.arange(1, 100) / 100])
"""The top fractions of rows at which a curve may have a knot."""
MIN_ROWS_PER_BIN = 25
"""In the smaller group. With means rounded to a quarter of their error, no row is disclosed."""
RATE_BIN_COUNT = 8
PARAMETERS_PER_STEP = 1.5
"""The AIC penalty of an isotonic step, whose position is fitted as well as its height."""
MIN_VARIANCE_FRACTION, MIN_CHI_SQUARE = 0.05, 2.0
"""A curve replaces the score if it reduces the squared error by this fraction of the benefits'
variance, and by this much as a chi-square statistic."""


@dataclass(frozen=True)
class CrossFittedCurve:
    by_fold: tuple[ScoreCurve, ...]  # each fitted without its fold
    final: ScoreCurve

    @staticmethod
    def fit(fit_folds: Callable[[list[int]], ScoreCurve]) -> CrossFittedCurve:
        return CrossFittedCurve(tuple(map(fit_folds, TRAINING_FOLDS)), fit_folds(ALL_FOLDS))

    def predict(self, scored: ScoredBatch, scores: Floats, final: bool) -> Floats:
        """Evaluate the curve at the `scores` of a batch, out of fold unless `final`."""
        if final:
            return self.final(scores)
        folds, values = scored.all_rows.assign_folds(FOLD_COUNT), np.empty(len(scores))
        fold_rows = scored.get_or_compute(
            "fold rows", lambda: [np.flatnonzero(folds == fold) for fold in ALL_FOLDS]
        )
        for curve, rows in zip(self.by_fold, fold_rows, strict=True):
            values[rows] = curve(scores[rows])
        return values


@dataclass(frozen=True)
class _BinSums(AdditiveAggregate):
    """Sums of shape (bins, groups, folds), in ascending order of score."""

    row_counts: Floats
    responses: Floats  # outcomes, or doubly robust scores
    scores: Floats
    ipw_weights: Floats  # this and the next are empty unless outcomes have a cost
    weighted_outcomes: Floats


class Recalibrator:
    """Requests the binned sums of one score from `plan`, and fits curves after the pass."""

    def __init__(
        self,
        plan: AggregationPlan,
        experiment: Experiment,
        samples: Samples,
        evaluation: Evaluation,
        needs_rates: bool,
    ) -> None:
        column, estimand, treatment = evaluation.column, evaluation.estimand, evaluation.treatment
        assert column is not None
        scores, weights = samples.get_scores(treatment, column)
        min_group_size = min(samples.effective_row_counts[arm] for arm in (0, treatment.index + 1))
        row_count = (
            min_group_size * weights.sum() / (treatment.group.size + experiment.control.size)
        )
        self._knots = _choose_knots(scores, weights, MIN_ROWS_PER_BIN / max(float(row_count), 1))
        binner, bin_count = Binner(self._knots[1:-1]), len(self._knots) - 1

        def aggregate_bins(scored: ScoredBatch) -> _BinSums:
            pair = estimand.select_rows(scored)
            bins = binner(pair.get_numbers(column))
            if pair.evaluation_mask is not None:
                bins[~pair.evaluation_mask] = bin_count  # an extra bin, which is dropped
            cells = pair.assign_cells(bins) * FOLD_COUNT + pair.assign_folds(FOLD_COUNT)

            def sum_by_cell(values: Floats | float) -> Floats:
                sums = pair.sum_by_bin(cells, values, 2 * FOLD_COUNT * (bin_count + 1))
                return sums.reshape(-1, 2, FOLD_COUNT)[:-1]

            return _BinSums(
                sum_by_cell(1.0),
                sum_by_cell(estimand.compute_score(pair).psi_b),
                sum_by_cell(pair.get_numbers(column)),
                sum_by_cell(pair.ipw_weights) if needs_rates else np.empty(0),
                sum_by_cell(pair.ipw_weights * pair.outcome) if needs_rates else np.empty(0),
            )

        self._get_sums = plan.request(aggregate_bins)
        self._evaluation, self._experiment = evaluation, experiment
        self.column, self._needs_rates = column, needs_rates

    def fit_benefit_curve(self) -> CrossFittedCurve | None:
        """Return the curve, or None unless it clearly beats the raw score out of fold."""
        curve, error_reduction = CrossFittedCurve.fit(self._fit_benefits), 0.0
        for fold, fold_curve in enumerate(curve.by_fold):
            row_counts, effects = self._get_effects([fold])
            raw_errors = (self._mean_scores - effects) ** 2
            curve_errors = (fold_curve(self._bin_centers) - effects) ** 2
            error_reduction += float(row_counts @ (raw_errors - curve_errors))
        row_counts, fitted = self._row_counts, curve.final(self._bin_centers)
        fitted_mean = row_counts @ fitted / max(float(row_counts.sum()), 1)
        sum_of_squares = float(row_counts @ (fitted - fitted_mean) ** 2)
        required = max(MIN_VARIANCE_FRACTION * sum_of_squares, MIN_CHI_SQUARE * self._variance)
        return curve if error_reduction > required else None

    def fit_rate_curve(self) -> CrossFittedCurve | None:
        """Return the treated outcome by score on the original scale, if outcomes have a cost."""
        return CrossFittedCurve.fit(self._fit_rates) if self._needs_rates else None

    @cached_property
    def _variance(self) -> float:
        """The variance of one row's contribution to an effect."""
        row_count = self._evaluation.aggregate.totals.weights.value.sum()
        return float(self._evaluation.infer_metrics()["ate"].se ** 2 * row_count)

    @cached_property
    def _row_counts(self) -> Floats:
        return np.asarray(self._get_sums().row_counts.sum(axis=(1, 2)))

    @cached_property
    def _mean_scores(self) -> Floats:
        return np.asarray(
            self._get_sums().scores.sum(axis=(1, 2)) / np.maximum(self._row_counts, 1)
        )

    @cached_property
    def _bin_centers(self) -> Floats:
        """Each bin's mean score, clipped to lie strictly between its knots."""
        margins = np.diff(self._knots) / 1_000
        return self._mean_scores.clip(self._knots[:-1] + margins, self._knots[1:] - margins)

    def _get_effects(self, folds: list[int]) -> tuple[Floats, Floats]:
        """Return each bin's row count and mean benefit in `folds`."""
        sums = self._get_sums()
        row_counts, responses = (
            array[..., folds].sum(axis=2).ravel() for array in (sums.row_counts, sums.responses)
        )
        totals = BinTotals.from_cells(
            [DifferentiableArray(row_counts), DifferentiableArray(responses)],
            np.ceil(row_counts),
            not self._evaluation.is_adjusted,
        )
        return totals.weights.value * totals.has_both_groups(), totals.effect.value

    def _round_means(self, means: Floats, row_counts: Floats) -> tuple[Floats, Floats]:
        """Return `means` rounded to about a quarter of their errors, and the rounding steps."""
        errors = np.maximum(np.sqrt(self._variance / np.maximum(row_counts, 1)), 1e-300)
        # For a sparse outcome, a quarter of the error can be less than one amount.
        amount_steps = self._evaluation.amount_grid.total_effect_step / np.maximum(row_counts, 1)
        steps: Floats = np.maximum(errors / 4, amount_steps)
        steps = 2.0 ** np.log2(steps).round()
        return np.round(means / steps) * steps if self._variance else means, steps

    def _fit_benefits(self, folds: list[int]) -> ScoreCurve:
        """Select by AIC between an isotonic fit and linear fits, which have less variance."""
        row_counts, effects = self._get_effects(folds)
        ranks = np.append(0, self._row_counts.cumsum()) / max(self._row_counts.sum(), 1)
        bases = self._knots, ranks, special.ndtri(ranks.clip(0.0002, 0.9998))
        fits = [self._fit_isotonic(row_counts + 1e-9, effects)]
        fits += [(self._fit_linear(basis, row_counts + 1e-9, effects), 2) for basis in bases]

        def compute_aic(curve: ScoreCurve, parameter_count: float) -> float:
            squared_error = float(row_counts @ (curve(self._bin_centers) - effects) ** 2)
            return squared_error + 2 * parameter_count * self._variance

        return min(fits, key=lambda fit: compute_aic(*fit))[0]

    def _fit_isotonic(self, weights: Floats, effects: Floats) -> tuple[ScoreCurve, float]:
        """Return a non-decreasing step function and its effective number of parameters."""
        from scipy.optimize import isotonic_regression

        fitted = isotonic_regression(effects, weights=weights)
        starts = fitted.blocks[:-1]
        heights, steps = self._round_means(fitted.x[starts], np.add.reduceat(weights, starts))
        # A small slope within each block lets a budget that ends there select its higher scores.
        values = np.maximum.accumulate(np.column_stack([heights, heights + steps / 64]).ravel())
        curve = _make_curve(self._knots[fitted.blocks].repeat(2)[1:-1], values)
        return curve, PARAMETERS_PER_STEP * len(starts)

    def _fit_linear(self, basis: Floats, weights: Floats, effects: Floats) -> ScoreCurve:
        """Regress `effects` on `basis`, a transform of the knots, with a positive slope."""
        x = np.interp(self._bin_centers, self._knots, basis)
        x_mean, mean = np.average(x, weights=weights), np.average(effects, weights=weights)
        x_std = math.sqrt(np.average((x - x_mean) ** 2, weights=weights)) or np.inf
        slope = np.average((x - x_mean) / x_std * (effects - mean), weights=weights)
        (mean, slope), (step, _) = self._round_means(
            np.array([mean, slope]), np.full(2, weights.sum())
        )
        x_std = x_std if len(weights) > 1 else float(np.ptp(basis))
        return _make_curve(self._knots, mean + max(slope, step / 64) * (basis - x_mean) / x_std)

    def _fit_rates(self, folds: list[int]) -> ScoreCurve:
        """Return the IPW mean of treated outcomes, in up to `RATE_BIN_COUNT` quantile bins."""
        sums, sign = self._get_sums(), self._experiment.outcome.sign
        treated_sums = [
            array[:, 1, folds].sum(axis=1)
            for array in (sums.row_counts, sums.ipw_weights, sums.weighted_outcomes)
        ]
        row_counts = treated_sums[0]
        midranks = (row_counts.cumsum() - row_counts / 2) / max(float(row_counts.sum()), 1)
        starts = np.flatnonzero(np.diff((midranks * RATE_BIN_COUNT).astype(int), prepend=-1))
        row_counts, weights, outcomes = (np.add.reduceat(array, starts) for array in treated_sums)
        rates = self._experiment.outcome_mean + sign * outcomes / np.maximum(weights, 1e-300)
        knots = self._knots[np.append(starts, -1)].repeat(2)[1:-1]
        return _make_curve(knots, self._round_means(rates, row_counts)[0].repeat(2))


def _make_curve(scores: Floats, values: Floats) -> ScoreCurve:
    rounded_values = (round_significant(value, 8) for value in values.tolist())
    return ScoreCurve(tuple(scores.tolist()), tuple(rounded_values))


def _choose_knots(scores: Floats, weights: Floats, min_fraction: float) -> Floats:
    """Return rounded bin edges, such that each bin has at least `min_fraction` of `weights`."""
    order = np.argsort(scores)
    sorted_scores, fractions_above = scores[order], 1 - np.cumsum(weights[order]) / weights.sum()
    boundaries = np.flatnonzero(np.diff(sorted_scores) > 0)  # a cut after these splits no ties
    nearest = np.searchsorted(-fractions_above[boundaries], -KNOT_FRACTIONS * (1 + 1e-9))
    cuts, previous_fraction = [], 0.0
    for index in boundaries.take(nearest, mode="clip").tolist() if len(boundaries) else ():
        bin_fraction = fractions_above[index] - previous_fraction
        if min(bin_fraction, 1 - fractions_above[index]) >= min_fraction:
            cuts.append(_round_cut(sorted_scores, index, int(bin_fraction * len(scores) / 20)))
            previous_fraction = fractions_above[index]
    low, high = compute_weighted_quantiles(scores, weights, [0.001, 0.999]).tolist()
    cuts = sorted(set(cuts))
    inner_knots = cuts or [round_to_scale((low + high) / 2, high - low, 2)]
    margin = (high - low) / 50 or abs(high) / 50 or 1.0
    first = round_to_scale(min(low, inner_knots[0]) - margin, margin, 1)
    last = round_to_scale(max(high, inner_knots[-1]) + margin, margin, 1)
    return np.array([first, *cuts, last])


def _round_cut(sorted_scores: Floats, index: int, tolerance: int) -> float:
    """Return the shortest decimal that equals no score and lies just after position `index`.

    The number of scores below it may differ from `index` + 1 by up to `tolerance`.
    """
    midpoint = float(sorted_scores[index] + sorted_scores[index + 1]) / 2
    for digits in range(1, 16):
        cut = round_significant(midpoint, digits)
        count_below = int(sorted_scores.searchsorted(cut))
        equals_score = math.isclose(sorted_scores.take(count_below, mode="clip"), cut)
        if abs(count_below - index - 1) <= tolerance and not equals_score:
            return cut
    return midpoint
