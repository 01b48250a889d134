"""Evaluating an estimand along a ranking: the average effect, ranking metrics and curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...aggregation.autodiff import DifferentiableArray
from ...aggregation.bin_totals import BinTotals
from ...aggregation.binning import Ranking
from ...aggregation.plan import AggregationPlan, Deferred
from ...arrays import MIN_ROW_COUNT, Floats, round_for_storage, round_to_scale, sum_by_bin
from ...estimands.aggregates import SINGLE_BIN, Binning, ScoreAggregate
from ...estimands.base import TreatmentEstimand
from ...estimands.lift import plan_lift
from ...inference.intervals import Inference
from ...inference.moments import AdditiveAggregate
from ...metrics.areas import METRIC_NAMES, SliceSums, compute_ranking_metrics
from ...metrics.curves import Curve, build_uplift_and_qini
from ...nuisance.scored_batch import ScoredBatch
from ...nuisance.views import BatchView
from ...privacy.cuts import MIN_CONTRIBUTORS, RankingCuts, find_solvable_cuts
from ...privacy.disclosure import DisclosureControl, RowSet
from ...privacy.rounding import (
    AmountGrid,
    round_band,
    round_inference,
    round_rank_error,
    round_standard_error,
    round_to_step,
)
from ...results.common import Skipped
from ...results.estimates import Band
from ...results.performance import Adjusted, Curves, Empirical, Normalized, NormalizedWithQini
from ..common import NO_BASE, NO_EFFECTS, TOO_FEW_ROWS, SkipReason
from ..inputs.experiment import Experiment
from ..inputs.samples import Samples

AREA_STEP_FACTORS = {"auuc": 0.5, "qini": 0.5, "autoc": 2.0}
"""How far an amount in a top tied block moves each area, relative to a curve's height."""


@dataclass(frozen=True)
class _SliceAggregate(AdditiveAggregate):
    sums: SliceSums
    nonzero_counts: Floats | None  # by cell, for a sparse outcome


def _aggregate_slices(
    estimand: TreatmentEstimand,
    ranking: Ranking,
    column: str,
    zero_amount: float | None,
    scored: ScoredBatch,
) -> _SliceAggregate:
    pair, slice_count = estimand.select_rows(scored), ranking.slice_count + 1
    cells, nonzero_counts = pair.assign_slice_cells(ranking, column), None
    if zero_amount is not None:
        nonzero_counts = sum_by_bin(cells[pair.outcome != zero_amount], 1.0, 2 * slice_count)
    sums = SliceSums.from_score(cells, estimand.compute_score(pair), slice_count, pair.weights)
    return _SliceAggregate(sums, nonzero_counts)


def request_score_sums(
    plan: AggregationPlan, aggregate: ScoreAggregate, column: str
) -> Deferred[Floats]:
    """Request the weighted sum of the score `column` in each bin of `aggregate`."""
    estimand, binning = aggregate.estimand, aggregate.binning

    def sum_scores(scored: ScoredBatch) -> Floats:
        view: BatchView = estimand.select_rows(scored)
        sums = view.sum_by_bin(
            binning.assign_cells(view), view.get_numbers(column), 2 * binning.bin_count
        )
        return sums[0::2] + sums[1::2]

    return plan.request(sum_scores)


def anchor_curve(curve: Curve, totals: BinTotals) -> Curve:
    """Return a `curve` of held-out rows, sheared so that it ends at the effect on all rows.

    The last bin of `totals` holds the other rows. The distance from the random line is unchanged.
    """
    if not totals.weights.value[-1]:
        return curve
    offset = totals.sum_bins().effect - curve.final_height
    return replace(curve, height=curve.height + curve.fraction * offset)


class Evaluation:
    """One estimand, evaluated along the ranking of one score `column`.

    Estimates come from the finest rank slices, and their errors from the coarser bins. Without a
    `column`, only the average effect is estimated.
    """

    def __init__(
        self,
        plan: AggregationPlan,
        experiment: Experiment,
        samples: Samples,
        estimand: TreatmentEstimand,
        column: str | None,
    ):
        treatment = experiment.treatments[estimand.treatment_index]
        self.treatment, self.column, self.estimand = treatment, column, estimand
        self._experiment, self._level = experiment, samples.level
        self._sample_pair = estimand.select_rows(samples.main.scored)
        self.is_adjusted = not estimand.is_contrast
        self._is_headline = estimand == treatment.estimand
        self.ranking, self._get_slices = None, None
        self.rounding_steps: dict[str, float] = {}  # by metric; `reserve_metrics` fills it
        self.binning: Binning[BatchView] = SINGLE_BIN
        if column:
            self.ranking = ranking = samples.get_ranking(
                treatment, column, estimand.requires_overlap
            )
            self.binning = Binning(
                lambda view: view.assign_bin_cells(ranking, column), ranking.bin_count + 1
            )
            zero_amount = experiment.zero_amount if experiment.is_sparse else None
            self._get_slices = plan.request(
                partial(_aggregate_slices, estimand, ranking, column, zero_amount)
            )
        inflation = treatment.se_inflation if self._is_headline else treatment.sparsity_inflation
        self.aggregate = ScoreAggregate(
            plan, estimand, self.binning, inflation, experiment.zero_amount
        )
        # The lift does not depend on the score, so a rival does not request it again.
        is_rival = column not in (None, treatment.effect_column)
        self._get_lift = None if is_rival else plan_lift(plan, self.aggregate)

    @cached_property
    def amount_grid(self) -> AmountGrid:
        return self._experiment.make_amount_grid(self.aggregate)

    @property
    def ranked_totals(self) -> BinTotals:
        """The totals of the evaluation rows, by descending score."""
        return self.aggregate.totals[:-1]

    @property
    def holdout_offset(self) -> DifferentiableArray:
        """The effect on all rows minus that on the evaluation rows; zero if they are the same."""
        return self.metrics["ate"] - self.ranked_totals.sum_bins().effect

    @cached_property
    def metrics(self) -> dict[str, DifferentiableArray]:
        """The ATE and the ranking metrics that are identified, by name. Higher is better."""
        scale = 1.0 if self._sample_pair.weights is None else self._experiment.weight_scale
        slice_sums = self._get_slices().sums if self._get_slices else None
        return compute_ranking_metrics(self.aggregate.totals, slice_sums, self._level, scale)

    def get_height_step(self) -> float:
        """Return the rounding step of a curve's height."""
        totals = self.ranked_totals if self.ranking else self.aggregate.totals
        return self.amount_grid.get_effect_step(float(totals.weights.value.sum()))

    def infer_metrics(self) -> dict[str, Inference]:
        """Return each metric with its standard error, rounded to its `rounding_steps` entry."""
        ate, *areas = self.aggregate.infer(DifferentiableArray.concat(*self.metrics.values()))
        return {
            name: round_inference(inference, self.rounding_steps.get(name, 0.0))
            for name, inference in zip(
                self.metrics, (ate, *map(self.round_rank_error, areas)), strict=True
            )
        }

    def round_rank_error(self, inference: Inference) -> Inference:
        return round_rank_error(inference, *self._experiment.count_amounts())

    def round_autoc(self, metrics: dict[str, Inference]) -> dict[str, Inference]:
        """Round all but the headline AUTOC: two exact ones would disclose the top row's outcome."""
        if self._is_headline or not (autoc := metrics.get("autoc")):
            return metrics
        return metrics | {"autoc": autoc.with_value(round_to_scale(autoc.value, autoc.se, 2))}

    def normalize_metrics(self) -> dict[str, float] | None:
        """Return the metrics divided by the absolute ATE, or None if that may be zero."""
        metrics = self.round_autoc(self.infer_metrics())
        if "auuc" not in metrics or metrics["ate"].to_estimate().covers_zero:
            return None
        return {name: metric.value / abs(metrics["ate"].value) for name, metric in metrics.items()}

    def get_cuts(self, disclosure: DisclosureControl) -> RankingCuts:
        """Return the cuts of this ranking that may be saved. Evaluations of one view share them."""
        ranking, pair, column = self.ranking, self._sample_pair, self.column
        assert ranking is not None and column is not None

        def make_cuts() -> RankingCuts:
            row_bins = pair.assign_bin_cells(ranking, column) // 2
            group_bins = disclosure.split_by_group(pair, row_bins, ranking.bin_count)
            return RankingCuts(
                disclosure,
                group_bins,
                self.aggregate.moments,
                ranking.bin_count,
                self.treatment.index,
            )

        return pair.get_or_compute((ranking, disclosure), make_cuts)

    def reserve_metrics(self, disclosure: DisclosureControl, has_net_uplift: bool = True) -> None:
        """Reserve the slice cuts that the metrics determine, and set `rounding_steps`."""
        if "auuc" not in self.metrics:
            return
        assert self._get_slices and self.ranking and self.column
        pair, slices, cuts = self._sample_pair, self._get_slices(), self.get_cuts(disclosure)
        totals = slices.sums.get_bin_totals(self.estimand.is_contrast)[:-1].accumulate()
        row_counts = nonzero_counts = totals.get_counts_by_group()
        tied_ends: list[int] = []
        if slices.nonzero_counts is not None:
            slice_counts = slices.nonzero_counts.reshape(-1, 2)[:-1]
            nonzero_counts, tied_ends = (
                slice_counts.cumsum(axis=0),
                find_solvable_cuts(slice_counts),
            )
        row_slices = pair.assign_slice_cells(self.ranking, self.column) // 2
        group_slices = disclosure.split_by_group(pair, row_slices, self.ranking.slice_count)

        def make_cut(end: int) -> RowSet:
            masks = (indices <= end for indices in group_slices)
            return cuts.make_row_set(masks, row_counts[end], nonzero_counts[end])

        # Evaluations of the same rows share each decision, or one would conflict with the other.
        are_areas_exact = pair.get_or_compute(
            (cuts, "areas"), lambda: all(cuts.register(make_cut(end)) for end in tied_ends)
        )
        if not are_areas_exact:
            step = self.get_height_step()
            self.rounding_steps |= {
                name: step * factor for name, factor in AREA_STEP_FACTORS.items()
            }
        if has_net_uplift:  # it is interpolated between two cuts
            weights = totals.weights.value
            target = round(self._level * float(weights[-1]), 6)
            ends = {
                int(weights.searchsorted(target, "right")) - 1,
                int(weights.searchsorted(target)),
            }
            row_sets = list(map(make_cut, ends - {-1}))
            # Within a tied block of many amounts, it mixes both edges and gives neither by itself.
            block_counts = np.ptp(nonzero_counts[list(ends - {-1})], axis=0)
            min_count = MIN_CONTRIBUTORS if block_counts.min() >= MIN_ROW_COUNT else MIN_ROW_COUNT
            is_exact = pair.get_or_compute(
                (cuts, "level"), lambda: cuts.register(*row_sets, min_count=min_count)
            )
            if not (is_exact and are_areas_exact):
                self.rounding_steps["net_uplift"] = self.get_height_step()

    def compute_pooled_curves(self, disclosure: DisclosureControl) -> tuple[Curve, Curve]:
        """Return the uplift and Qini curves at the cuts that `disclosure` admits."""
        cuts = self.get_cuts(disclosure)
        pooled = cuts.pool_bins(self.ranked_totals, cuts.assign_curve_steps(), self.amount_grid)
        uplift, qini = build_uplift_and_qini(pooled)
        return anchor_curve(uplift, self.aggregate.totals), anchor_curve(
            qini, self.aggregate.totals
        )

    def _build_curves(self, disclosure: DisclosureControl, seed: int) -> Curves:
        uplift, qini = self.compute_pooled_curves(disclosure)
        fractions, level = uplift.fraction.value, self._level
        net_step = self.rounding_steps.get("net_uplift", 0.0)
        ate, net_uplift = self.metrics["ate"], self.metrics["net_uplift"]
        net_uplift = net_uplift.with_value(round_to_step(net_uplift.value, net_step))
        top, rest = self.aggregate.infer(
            DifferentiableArray.concat(
                ate + net_uplift * (1 / level), ate - net_uplift * (1 / (1 - level))
            )
        )
        band_step = 0.0 if self.get_cuts(disclosure).is_exact else self.get_height_step()

        def make_band(heights: DifferentiableArray) -> Band:
            return round_band(self.aggregate.moments.compute_band(heights, seed), band_step)

        return Curves(
            round_for_storage(fractions),
            make_band(uplift.interpolate(fractions)),
            make_band(uplift.compute_net_uplift(fractions)).divide(fractions),
            None if self.is_adjusted else make_band(qini.interpolate(fractions)),
            level,
            round_standard_error(top, net_step / level).to_estimate(),
            round_standard_error(rest, net_step / (1 - level)).to_estimate(),
        )

    def build_result(self, disclosure: DisclosureControl, seed: int) -> Any:
        """Return the saved estimates: `Adjusted` if `is_adjusted`, and otherwise `Empirical`."""
        assert self._get_lift is not None
        sign = self._experiment.outcome.sign
        lift = self._get_lift().to_original_scale(self._experiment.outcome_mean, sign)
        return replace(
            build_estimates(
                self.round_autoc(self.infer_metrics()),
                self.normalize_metrics(),
                TOO_FEW_ROWS if self.ranking else NO_EFFECTS,
                self.is_adjusted,
                sign,
            ),
            curves=self._build_curves(disclosure, seed) if "auuc" in self.metrics else None,
            base=lift.base.to_estimate(),
            relative=lift.estimate_relative_effect() or NO_BASE,
        )


def round_combination(inference: Inference, name: str, terms: Sequence[Evaluation]) -> Inference:
    """Round a sum or difference of the metric `name` as coarsely as any of its `terms`."""
    step = max(term.rounding_steps.get(name, 0.0) for term in terms)
    return round_inference(terms[0].round_rank_error(inference), step)


def build_estimates(
    metrics: dict[str, Inference],
    normalized: dict[str, float] | None,
    skip_reason: Skipped,
    is_adjusted: bool,
    sign: int,
) -> Empirical | Adjusted:
    """Return `metrics` as a saved result without curves. Absent ones get `skip_reason`."""
    auuc, qini, net_uplift, autoc = (
        metrics[name].to_estimate() if name in metrics else skip_reason for name in METRIC_NAMES[1:]
    )
    shared = metrics["ate"].to_estimate().scale(sign), auuc, net_uplift, autoc, None
    if normalized is None:
        reason = SkipReason("effect may be zero") if "auuc" in metrics else skip_reason
        return Adjusted(*shared, reason) if is_adjusted else Empirical(*shared, qini, reason)
    ratios = normalized["auuc"], normalized["net_uplift"]
    if is_adjusted:
        return Adjusted(*shared, Normalized(*ratios))
    return Empirical(*shared, qini, NormalizedWithQini(*ratios, normalized["qini"]))
