"""The net gain as a function of the fraction treated, in the order of the model's predictions."""

from collections.abc import Callable

import numpy as np

from ..aggregation.binning import Ranking
from ..aggregation.plan import AggregationPlan
from ..arrays import Floats, Ints, compute_weighted_quantiles, round_for_storage, round_to_scale
from ..diagnostics.inputs.experiment import Experiment
from ..diagnostics.inputs.samples import Sample, Samples, intersect_masks
from ..diagnostics.performance.evaluation import Evaluation, anchor_curve
from ..estimands.aggregates import Binning, ScoreAggregate
from ..estimands.policy_value import PolicyValue
from ..metrics.curves import Curve, build_uplift_and_qini
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.views import BatchView
from ..privacy.cuts import RankingCuts
from ..privacy.disclosure import DisclosureControl
from ..privacy.rounding import AmountGrid, round_band, round_standard_error
from ..results.policy import GainCurve, GainCurveStep
from .allocation import select_best_treatment
from .policies import PayoffModel
from .rewards import get_contributing_rows, select_by_arm

STEP_FRACTIONS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0])


def get_eligibility_sample(samples: Samples) -> Sample:
    """Return the largest sample on which eligibility can be computed."""
    comparisons = samples.main.scored.nuisance_models.comparisons
    excludes_rows = any(comparison.excludes_rows for comparison in comparisons)
    return samples.main if excludes_rows else samples.largest


class GainCurveEstimator:
    """Requests the aggregates of a `GainCurve` from `plan`, and builds it after the pass.

    For a single treatment with constant prices, `shared_evaluation` is that treatment's
    evaluation, whose ranking and cuts are reused.
    """

    def __init__(
        self,
        plan: AggregationPlan,
        experiment: Experiment,
        samples: Samples,
        payoff_model: PayoffModel,
        shared_evaluation: Evaluation | None,
    ) -> None:
        # The closures below are sent to workers, so they must not capture `self`.
        rewards, column = payoff_model.rewards, payoff_model.scores[0].column
        sample, ranks_by_score = get_eligibility_sample(samples), shared_evaluation is not None

        def rank_rows(scored: ScoredBatch) -> tuple[Ints, Floats]:
            """Return each row's best arm and its sort key."""
            if ranks_by_score:
                return np.broadcast_to(1, len(scored.batch)), scored.batch.numbers[column]
            treatments, gains = scored.get_or_compute(
                (payoff_model, "best treatment"),
                lambda: select_best_treatment(payoff_model.predict(scored).net_gain),
            )
            return treatments + 1, gains

        mask, self._weights = sample.select_evaluation_rows(
            sample.scored.all_rows, rewards.get_treatable_mask(sample.scored)
        )
        self._sort_keys = rank_rows(sample.scored)[1][mask]
        if shared_evaluation:
            ranking = samples.get_ranking(shared_evaluation.treatment, column)
        else:
            ranking = Ranking(
                self._sort_keys, self._weights, is_complete=False, level=samples.level
            )

        def assign_cells(view: BatchView) -> Ints:
            treatable_mask = rewards.get_treatable_mask(view.scored)
            if ranks_by_score and treatable_mask is None:
                return view.assign_bin_cells(ranking, column)
            # Two bins follow the ranked ones: non-evaluation rows, and then untreatable rows.
            ranked_mask = intersect_masks(view.evaluation_mask, treatable_mask)
            bins = ranking.assign_bins(rank_rows(view.scored)[1], ranked_mask)
            return view.assign_cells(bins if treatable_mask is None else bins + ~treatable_mask)

        binning = Binning[BatchView](
            lambda view: view.get_or_compute(assign_cells, lambda: assign_cells(view)),
            ranking.bin_count + 2,
        )
        se_inflation = max(treatment.se_inflation for treatment in experiment.treatments)

        def request_aggregate(compute_scores: Callable[[ScoredBatch], Floats]) -> ScoreAggregate:
            estimand = PolicyValue(
                lambda scored: select_by_arm(compute_scores(scored), rank_rows(scored)[0]),
                is_contrast=not rewards.is_adjusted,
            )
            return ScoreAggregate(plan, estimand, binning, se_inflation, experiment.zero_amount)

        self._gain_aggregate = request_aggregate(rewards.compute_net_gains)
        # With one constant cost per row, the benefit and the cost follow from the net gain.
        self._component_aggregates = (
            None
            if rewards.prices.are_flat and (ranks_by_score or rewards.prices.is_free)
            else (
                request_aggregate(rewards.compute_benefits),
                request_aggregate(rewards.compute_costs),
            )
        )
        self._experiment, self._rewards, self._sample = experiment, rewards, samples.main.scored
        self._shared_evaluation, self._rank_rows = shared_evaluation, rank_rows

    def _get_cuts(self, disclosure: DisclosureControl) -> RankingCuts:
        if self._shared_evaluation:
            return self._shared_evaluation.get_cuts(disclosure)
        scored, moments = self._sample, self._gain_aggregate.moments
        bins = self._gain_aggregate.binning.assign_cells(scored.all_rows) // 2
        bin_count = moments.bin_count - 2
        is_ranked = get_contributing_rows(scored, self._rank_rows(scored)[0], None) & (
            bins < bin_count
        )
        row_bins = np.where(is_ranked, bins, bin_count)
        group_bins = disclosure.split_by_group(scored.all_rows, row_bins, bin_count)
        return RankingCuts(disclosure, group_bins, moments, bin_count, None)

    def _compute_cutoffs(self) -> list[float | None]:
        """Return the rounded sort key at each of `STEP_FRACTIONS`. The last has no cutoff."""
        low, high, *cutoffs = compute_weighted_quantiles(
            self._sort_keys, self._weights, [0.05, 0.95, *(1 - STEP_FRACTIONS[:-1])]
        ).tolist()
        sign = self._rewards.sign if self._shared_evaluation else 1
        return [*(sign * round_to_scale(cutoff, high - low) + 0.0 for cutoff in cutoffs), None]

    def build_curve(self, disclosure: DisclosureControl, seed: int) -> GainCurve | None:
        """Return the curve, or None if only its end point may be saved."""
        aggregate, prices = self._gain_aggregate, self._rewards.prices
        cuts, bin_weights = self._get_cuts(disclosure), aggregate.totals.weights.value
        if cuts.is_suppressed:
            return None
        treatable_fraction = float(1 - bin_weights[-1] / bin_weights.sum())

        def make_curve(component: ScoreAggregate, is_confidential: bool = True) -> Curve:
            grid = self._experiment.make_amount_grid(component) if is_confidential else AmountGrid()
            totals = component.totals
            pooled = cuts.pool_bins(totals[:-2], cuts.assign_curve_steps(), grid)
            return anchor_curve(
                build_uplift_and_qini(pooled)[0], cuts.round_total(totals[:-1], grid)
            )

        curve, rounding_step = make_curve(aggregate), 0.0
        if not cuts.is_exact:
            grid = self._experiment.make_amount_grid(aggregate)
            rounding_step = grid.get_effect_step(float(bin_weights[:-2].sum())) * treatable_fraction
        gains = [
            round_standard_error(gain, rounding_step).to_estimate()
            for gain in aggregate.infer(curve.interpolate(STEP_FRACTIONS) * treatable_fraction)
        ]
        treated_fractions = STEP_FRACTIONS * treatable_fraction
        if self._component_aggregates:
            benefit_curve = make_curve(self._component_aggregates[0])
            cost_curve = make_curve(self._component_aggregates[1], prices.pays_per_outcome)
            benefits = benefit_curve.interpolate(STEP_FRACTIONS).value * treatable_fraction
            costs = cost_curve.interpolate(STEP_FRACTIONS).value * treatable_fraction
        else:
            costs = treated_fractions * float(prices.costs[0])
            benefits = (np.array([gain.value for gain in gains]) + costs) / float(prices.value)
        steps = map(
            GainCurveStep,
            STEP_FRACTIONS.tolist(),
            self._compute_cutoffs(),
            treated_fractions.tolist(),
            benefits.tolist(),
            costs.tolist(),
            gains,
            strict=True,
        )
        fractions = curve.fraction.value
        band = aggregate.moments.compute_band(
            curve.interpolate(fractions) * treatable_fraction, seed
        )
        return GainCurve(
            round_for_storage(fractions), round_band(band, rounding_step), tuple(steps)
        )
