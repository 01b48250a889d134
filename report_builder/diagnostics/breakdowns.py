"""Effects in the subgroups of a `--by` column, with a test of heterogeneity."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..aggregation.autodiff import DifferentiableArray
from ..aggregation.plan import AggregationPlan
from ..arrays import MIN_ROW_COUNT, Floats, Ints, Mask, compute_weighted_quantiles, round_to_scale
from ..estimands.aggregates import Binning, ScoreAggregate
from ..estimands.residuals import PropensityResidual
from ..estimands.subgroup_effect import SubgroupEffect
from ..inference.heterogeneity import compute_heterogeneity_p_value
from ..inference.intervals import ALPHA, Inference, adjust_holm
from ..metrics.curves import build_uplift_and_qini
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.views import TreatmentControlView
from ..privacy.disclosure import DisclosureControl
from ..privacy.partitions import MergedBins, merge_bins
from ..privacy.rounding import round_inference
from ..results.estimates import Estimate
from ..results.regions import Rule
from ..results.segments import Breakdown, Subgroup
from .checks.assignment import STRICT_ALPHA
from .findings import FindingData, make_finding
from .inputs.experiment import Experiment, Treatment
from .inputs.samples import Sample
from .performance.verdicts import (
    MIN_RANKING_EVENT_COUNT,
    MIN_RELIABLE_EVENT_COUNT,
    classify_directions,
)
from .subsets.splitting import assign_groups, partition_column

DECILE_COUNT = 10
MIN_RANKING_ROW_COUNT = 50
"""A subgroup needs this many treated rows, and as many control rows, for an AUUC."""
MATERIAL_RESIDUAL_STD = 0.01
"""The between-subgroup standard deviation of the mean propensity residual that is reported."""


@dataclass(frozen=True)
class PendingBreakdown:
    """A breakdown that still lacks what depends on the verdict and the recommended policy."""

    result: Breakdown
    sample_masks: tuple[Mask, ...]  # each subgroup's rows in the sample

    def finalize(
        self, assignment_probabilities: Floats | None, weights: Floats, is_ranking_tested: bool
    ) -> Breakdown:
        """Return the final breakdown.

        `assignment_probabilities` and `weights` have a value for each sampled row; the former is
        the probability of this treatment under the recommended policy. Subgroup AUUCs are withheld
        unless `is_ranking_tested` for the model as a whole.
        """
        groups = []
        for group, mask in zip(self.result.groups, self.sample_masks, strict=True):
            if assignment_probabilities is not None and mask.any():
                fraction = np.average(assignment_probabilities[mask], weights=weights[mask])
                group = replace(group, share_treated=round(float(fraction), 9))
            if group.auuc and (self.result.follows_treatment or not is_ranking_tested):
                group = replace(group, auuc=None, ranking="withheld")
            groups.append(group)
        return replace(self.result, groups=tuple(groups))


class BreakdownPlan:
    """Requests the effect by each group of the column `name`, and by score decile within it.

    With a `score_column`, each group has ten bins and one more for the rows that are not ranked.
    """

    def __init__(
        self,
        plan: AggregationPlan,
        experiment: Experiment,
        sample: Sample,
        treatment: Treatment,
        name: str,
        score_column: str | None,
    ) -> None:
        assert sample.scored.batch.breakdowns is not None
        self._partition = partition_column(name, sample.scored.batch.breakdowns)
        rules, bins_per_group = self._partition.rules, DECILE_COUNT + 1 if score_column else 1

        def get_groups(pair: TreatmentControlView) -> Ints:
            return _get_batch_groups(pair.scored, name, rules)[pair.rows]

        self._sample_pair = sample.scored.get_overlap_view(treatment.index)
        self._sample_groups = _get_batch_groups(sample.scored, name, rules)
        cutoffs: Floats = np.zeros((DECILE_COUNT - 1, len(rules)))
        if score_column:
            cutoffs = self._compute_decile_cutoffs(sample, score_column)

        def assign_decile_cells(pair: TreatmentControlView) -> Ints:
            groups, deciles = get_groups(pair), np.zeros(len(pair), np.uint8)
            if score_column:
                for group_cutoffs in cutoffs:
                    deciles += pair.get_numbers(score_column) <= group_cutoffs.take(groups)
                if pair.evaluation_mask is not None:
                    deciles[~pair.evaluation_mask] = DECILE_COUNT
            return pair.assign_cells(groups * bins_per_group + deciles)

        is_feature = any(feature.name == name for feature in experiment.features)
        self._aggregate = ScoreAggregate(
            plan,
            treatment.estimand if is_feature else SubgroupEffect(treatment.index),
            Binning(assign_decile_cells, len(rules) * bins_per_group),
            treatment.se_inflation,
            experiment.zero_amount,
        )
        self._residuals = ScoreAggregate(
            plan,
            PropensityResidual(treatment.index),
            Binning[TreatmentControlView](
                lambda pair: pair.assign_cells(get_groups(pair)), len(rules)
            ),
            zero_outcome=-experiment.outcome.sign * experiment.outcome_mean,
        )
        self._experiment, self._name = experiment, name
        self._bins = np.arange(len(rules) * bins_per_group).reshape(len(rules), bins_per_group)

    def _compute_decile_cutoffs(self, sample: Sample, score_column: str) -> Floats:
        """Return the descending score deciles within each group, with shape (9, groups)."""
        pair, levels = self._sample_pair, 1 - np.arange(1, DECILE_COUNT) / DECILE_COUNT
        groups = self._sample_groups[pair.rows]
        cutoffs = np.zeros((len(levels), len(self._partition.rules)))
        for group in np.unique(groups).tolist():
            mask, weights = sample.select_evaluation_rows(pair, groups == group)
            if mask.any():
                cutoffs[:, group] = compute_weighted_quantiles(
                    pair.get_numbers(score_column)[mask], weights, levels
                )
        return cutoffs

    def build_result(self, disclosure: DisclosureControl) -> PendingBreakdown:
        """Return the breakdown, with groups merged until `disclosure` admits them."""
        totals, pair, rules = self._residuals.totals, self._sample_pair, self._partition.rules
        merged = merge_bins(
            np.flatnonzero(totals.row_counts).tolist(),
            pair,
            self._sample_groups[pair.rows],
            self._residuals.moments,
            pair.treatment_index,
            disclosure,
            counts_amounts=not self._experiment.outcome.is_class,
        )
        if not self._partition.is_ordered:
            merged.sort(
                key=lambda group: (len(group.indices) > 1, rules[group.indices[0]][0].levels)
            )
        groups = [group.indices for group in merged]
        effects, p_value = self._infer_effects(merged)
        auucs = list(map(self._infer_auuc, groups))
        subgroups = tuple(
            Subgroup(
                self._partition.describe(group),
                int(totals.row_counts[group].sum()),
                float(totals.weights.value[group].sum() / totals.weights.value.sum()),
                effect.to_estimate().scale(self._experiment.outcome.sign),
                auuc.to_estimate() if auuc else None,
                direction if auuc else "untested",
            )
            for group, effect, auuc, (direction, _) in zip(
                groups, effects, auucs, classify_directions(auucs), strict=True
            )
        )
        return PendingBreakdown(
            Breakdown(self._name, p_value, subgroups, self._is_treatment_dependent()),
            tuple(np.isin(self._sample_groups, group) for group in groups),
        )

    def _get_bins(self, group: list[int]) -> list[int]:
        """Return the bins of the effect aggregate that belong to the rule indices in `group`."""
        return list(map(int, self._bins[group].flat))

    def _count_events(self, group: list[int]) -> float:
        """Return the smaller of the treated and the control event count in `group`."""
        counts = self._residuals.moments.get_nonzero_counts()[group].sum(axis=0)
        if self._experiment.outcome.is_class:
            row_counts = self._residuals.totals.get_counts_by_group()[group].sum(axis=0)
            counts = np.minimum(counts, row_counts - counts)
        return float(counts.min())

    def _infer_effects(self, merged: list[MergedBins]) -> tuple[list[Inference], float | None]:
        """Return the effect in each of the `merged` groups, and the p-value of their equality."""
        moments, totals = self._aggregate.moments, self._aggregate.totals
        effects = DifferentiableArray.concat(
            *(totals[self._get_bins(group.indices)].sum_bins().effect for group in merged)
        )
        grid = self._experiment.make_amount_grid(self._aggregate)
        [overall] = moments.infer(totals.sum_bins().effect)
        weights, inferences = self._residuals.totals.weights.value, []
        for (group, is_exact), effect in zip(merged, moments.infer(effects), strict=True):
            bins = self._get_bins(group)
            degrees = moments.get_degrees_of_freedom(bins)
            se = effect.se * math.sqrt((1 + 1 / degrees) / (1 + 1 / moments.degrees_of_freedom))
            # Few events can understate the variance, so the overall variance is a lower bound.
            if self._count_events(group) < MIN_RELIABLE_EVENT_COUNT:
                se = max(se, overall.se * math.sqrt(weights.sum() / weights[group].sum()))
            # `SubgroupEffect` reweights the rows, so the step needs their weight in that aggregate.
            step = (
                0.0 if is_exact else grid.get_effect_step(float(totals.weights.value[bins].sum()))
            )
            inferences.append(round_inference(Inference(effect.value, se, degrees), step))
        effects = effects.with_value(np.array([inference.value for inference in inferences]))
        return inferences, compute_heterogeneity_p_value(inferences, moments, effects)

    def _infer_auuc(self, group: list[int]) -> Inference | None:
        """Return the AUUC within `group`, or None if it is merged, unranked or too small.

        The value is rounded, since an exact one would be another linear equation in the outcomes.
        """
        bins, moments = self._get_bins(group)[:-1], self._aggregate.moments
        if not bins or len(group) > 1 or self._count_events(group) < MIN_RANKING_EVENT_COUNT:
            return None
        deciles = self._aggregate.totals[bins]
        if (
            not deciles.sum_bins().has_both_groups(MIN_RANKING_ROW_COUNT)[0]
            or np.count_nonzero(deciles.row_counts) < 2
        ):
            return None
        [auuc] = moments.infer(build_uplift_and_qini(deciles)[0].compute_area())
        degrees = moments.get_degrees_of_freedom(bins)
        auuc = Inference(round_to_scale(auuc.value, auuc.se, 2), auuc.se, degrees)
        # One amount changes the area by at most half as much as it changes the effect.
        grid = self._experiment.make_amount_grid(self._aggregate)
        return round_inference(auuc, grid.get_effect_step(float(deciles.weights.value.sum())) / 2)

    def _is_treatment_dependent(self) -> bool:
        """Return whether the mean propensity residual differs between the groups."""
        moments, totals = self._residuals.moments, self._residuals.totals
        groups = totals[totals.row_counts >= MIN_ROW_COUNT]
        if len(groups.row_counts) < 2:
            return False
        means, weights = groups.effect, groups.weights.value
        [overall] = moments.infer(groups.sum_bins().effect)
        # A group with no treated row has zero variance, so the overall variance is a lower bound.
        min_errors = overall.se * np.sqrt(weights.sum() / weights)
        inferences = [
            replace(mean, se=max(mean.se, min_se))
            for mean, min_se in zip(moments.infer(means), min_errors.tolist(), strict=True)
        ]
        std = math.sqrt(np.average((means.value - overall.value) ** 2, weights=weights))
        p_value = compute_heterogeneity_p_value(inferences, moments, means)
        return p_value is not None and p_value < STRICT_ALPHA and std > MATERIAL_RESIDUAL_STD


def _get_batch_groups(scored: ScoredBatch, name: str, rules: Sequence[Rule]) -> Ints:
    """Return each row's index in the `rules` of the column `name`, cached across treatments."""
    columns = scored.batch.breakdowns
    assert columns is not None
    return scored.get_or_compute(
        ("groups", name), lambda: assign_groups(rules, columns).astype(np.intp)
    )


def find_conflicting_stratified_effect(overall: Estimate, breakdown: Breakdown) -> float | None:
    """Return the mean subgroup effect, if it contradicts `overall` (Simpson's paradox)."""
    if not breakdown.follows_treatment or len(breakdown.groups) < 2:
        return None
    effect = sum(group.share * group.ate.value for group in breakdown.groups)
    return None if overall.low <= effect <= overall.high else effect


def apply_holm_correction(
    by_treatment: Sequence[Sequence[Breakdown]],
) -> list[tuple[Breakdown, ...]]:
    """Return each treatment's breakdowns with `differs` set, by Holm's correction over all."""
    raw_p_values = [item.p_value for items in by_treatment for item in items]
    p_values = iter(adjust_holm([p_value for p_value in raw_p_values if p_value is not None]))
    return [
        tuple(
            item
            if item.p_value is None
            else replace(item, differs=next(p_values) < ALPHA and not item.follows_treatment)
            for item in items
        )
        for items in by_treatment
    ]


def collect_findings(breakdowns: Sequence[Breakdown], treatment_name: str) -> Iterator[FindingData]:
    for breakdown in breakdowns:
        if breakdown.follows_treatment:
            yield make_finding(
                "breakdown_follows_treatment", treatment_name, column=breakdown.column
            )
