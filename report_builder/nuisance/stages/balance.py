"""Stage 3, continued: selection of the strata to adjust for, and balancing within them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...aggregation.plan import Aggregator
from ...arrays import MIN_ROW_COUNT, Floats, Mask, apply_weights, take_optional
from ...results.regions import Grouping
from ..batch import Batch
from ..groupings import assign_strata, list_candidate_groupings
from ..learning.propensity import subtract_stratum_means
from ..nuisance_models import Comparison, NuisanceModels
from ..population import InMemoryPopulation, Population, compute_sampling_odds_ratios
from ..scored_batch import ScoredBatch
from ..strata import OutcomeSums, StrataAdjustment, StratumAggregate, StratumTable, TreatmentSums
from .calibrate import calibrate_propensities

ADJUSTMENT_P_VALUE, RETEST_P_VALUE = 0.0005, 0.01
"""Below the first, a grouping is adjusted for. Below the second, it is retested on all rows."""
MAX_ROUNDS = 16
MAX_IMBALANCE = 0.02
MAX_CHI_SQUARE_TERM = 4.0
"""Caps one stratum's contribution to the test of whether most strata differ."""
MAX_OUTCOME_TABLES = 4
MIN_OUTCOME_Z_SCORE, MIN_OUTCOME_CORRELATION = 4.0, 0.005
"""Strata enter the outcome models if the residuals' intraclass correlation exceeds both."""
MIN_BALANCED_STRATUM_ROWS = 20
"""Once weights balance a smaller stratum, its mean outcome would blur the effects of its rows."""
MAX_CORRECTION_COLUMNS = 6


@dataclass(frozen=True)
class ConfoundingGrouping:
    """A grouping on whose strata the treatment depends."""

    grouping: Grouping
    propensity_std: float  # the standard deviation of the treated fraction between strata


def aggregate_treatment_sums(
    grouping: Grouping, treatment: int, odds_ratio: float, scored: ScoredBatch
) -> StratumAggregate:
    """Return the sums for `TreatmentSums`. `odds_ratio` is the sampling odds ratio of `scored`."""
    pair, strata = scored.get_overlap_view(treatment), scored.get_strata(grouping)
    terms = pair.get_or_compute(
        ("stratum row terms", odds_ratio),
        lambda: TreatmentSums.compute_row_terms(
            pair.treated_mask, pair.odds * odds_ratio, pair.residuals, pair.weights
        ),
    )
    return StratumAggregate.from_rows(strata, strata.index[pair.rows], terms)


def _aggregate_outcome_sums(grouping: Grouping, scored: ScoredBatch) -> StratumAggregate:
    strata = scored.get_strata(grouping)
    rows = scored.compared_rows
    residuals = scored.residuals[rows]
    return StratumAggregate.from_rows(strata, strata.index[rows], [1.0, residuals, residuals**2])


def stratify(
    nuisance: NuisanceModels, sample: Batch, independent_mask: Mask | None, population: Population
) -> tuple[NuisanceModels, list[list[ConfoundingGrouping]]]:
    """Return `nuisance` with strata, and the groupings on which each treatment depends.

    Groupings are selected on `sample`, then balanced on `population`. `independent_mask` marks the
    rows of `sample` that were assigned independently; None means all.
    """
    independent = sample.select_independent_rows(independent_mask)
    assert independent.features is not None
    candidates = list_candidate_groupings(independent.features)
    # A cluster's outcomes share noise, which a stratum's mean would absorb as signal.
    fit_outcomes = independent_mask is None
    on_sample = _StrataBalancer(nuisance, candidates, len(candidates), fit_outcomes)
    on_sample.run(
        InMemoryPopulation(independent), compute_sampling_odds_ratios(independent, nuisance)
    )
    selected = _list_balanced_groupings(on_sample.nuisance)
    if len(independent) == sum(nuisance.arm_row_counts) and not any(selected):
        return on_sample.nuisance, on_sample.confounders

    if any(selected):
        nuisance = _refit_within_strata(on_sample.nuisance, sample)
    retested = [
        grouping
        for grouping in candidates
        if fit_outcomes and (grouping in on_sample.suspects or _needs_all_rows(grouping, sample))
    ]
    on_all_rows = _StrataBalancer(nuisance, retested, len(candidates), fit_outcomes)
    on_all_rows.confounders = on_sample.confounders
    on_all_rows.run(population, np.ones(len(selected)), selected)
    return on_all_rows.nuisance, on_all_rows.confounders


def stratify_like(
    reference: NuisanceModels, nuisance: NuisanceModels, sample: Batch
) -> NuisanceModels:
    """Return `nuisance`, balanced on `sample` within the groupings that `reference` uses."""
    if not any(selected := _list_balanced_groupings(reference)):
        return nuisance
    for treatment, comparison in enumerate(reference.comparisons):
        nuisance = nuisance.replace_comparison(treatment, strata=comparison.strata)
    balancer = _StrataBalancer(_refit_within_strata(nuisance, sample), [], 1, fit_outcomes=False)
    balancer.run(
        InMemoryPopulation(sample), compute_sampling_odds_ratios(sample, nuisance), selected
    )
    return balancer.nuisance


def _list_balanced_groupings(nuisance: NuisanceModels) -> list[list[Grouping]]:
    return [
        [adjustment.table.grouping for adjustment in comparison.strata]
        for comparison in nuisance.comparisons
    ]


def _needs_all_rows(grouping: Grouping, sample: Batch) -> bool:
    """Return whether `grouping` is by day, or by more categories than the models encode."""
    features = sample.features
    assert features is not None
    feature = features.columns[features.get_column_index(grouping.feature)]
    if feature.kind == "date":
        return grouping == Grouping(feature.name, "day" if feature.is_precise else "value")
    return (
        feature.has_more_labels
        and len(sample) - len(assign_strata(grouping, features).keys) >= 10 * MIN_ROW_COUNT
    )


class _StrataBalancer:
    """Iterative balancing. Each round is one data pass, and balances one grouping per treatment."""

    def __init__(
        self,
        nuisance: NuisanceModels,
        candidates: Sequence[Grouping],
        tested_count: int,
        fit_outcomes: bool,
    ) -> None:
        """`tested_count` is the number of groupings that the Bonferroni correction covers."""
        self.nuisance = nuisance
        self.confounders: list[list[ConfoundingGrouping]] = [[] for _ in nuisance.comparisons]
        self.suspects: set[Grouping] = set()
        self._test_count = max(tested_count, 1) * len(nuisance.comparisons)
        self._pending = [list(candidates) for _ in nuisance.comparisons]
        self._pending_outcomes = list(candidates) if fit_outcomes else []

    def run(
        self, rows: Population, odds_ratios: Floats, required: Sequence[Sequence[Grouping]] = ()
    ) -> None:
        """Balance `rows`. Each treatment's `required` groupings are balanced without a test."""
        required = required or [()] * len(odds_ratios)
        for treatment, groupings in enumerate(required):
            self._pending[treatment] = list(dict.fromkeys([*groupings, *self._pending[treatment]]))
        for _ in range(MAX_ROUNDS):
            aggregators: list[Aggregator] = [
                partial(
                    aggregate_treatment_sums, grouping, treatment, float(odds_ratios[treatment])
                )
                for treatment, groupings in enumerate(self._pending)
                for grouping in groupings
            ]
            aggregators += [
                partial(_aggregate_outcome_sums, grouping) for grouping in self._pending_outcomes
            ]
            if not aggregators:
                return
            aggregates = iter(rows.aggregate(self.nuisance, aggregators))
            for treatment, groupings in enumerate(self._pending):
                sums = {
                    grouping: TreatmentSums.from_aggregate(next(aggregates))
                    for grouping in groupings
                }
                self._pending[treatment] = self._update_weights(
                    treatment, sums, required[treatment]
                )
            self._pending_outcomes = self._add_outcome_table(
                {
                    grouping: OutcomeSums.from_aggregate(next(aggregates))
                    for grouping in self._pending_outcomes
                }
            )

    def _update_weights(
        self, treatment: int, sums: Mapping[Grouping, TreatmentSums], required: Sequence[Grouping]
    ) -> list[Grouping]:
        """Rebalance one grouping or add a new one. Return the groupings to aggregate again."""
        comparison = self.nuisance.comparisons[treatment]
        adjustments = {adjustment.table.grouping: adjustment for adjustment in comparison.strata}
        p_values = {key: sums[key].compute_p_value() for key in sums if key not in adjustments}
        self.suspects |= {key for key, p_value in p_values.items() if p_value < RETEST_P_VALUE}
        new = [
            key
            for key in p_values
            if key in required or p_values[key] * self._test_count < ADJUSTMENT_P_VALUE
        ]
        imbalances = {key: sums[key].compute_imbalance() for key in adjustments if key in sums}
        if unbalanced := [key for key in imbalances if imbalances[key] > MAX_IMBALANCE]:
            grouping = max(unbalanced, key=imbalances.__getitem__)
        elif new:
            grouping = min(new, key=lambda key: (key not in required, -sums[key].compute_z_score()))
            if grouping not in required:
                std = sums[grouping].estimate_propensity_std()
                self.confounders[treatment].append(ConfoundingGrouping(grouping, std))
            if comparison.propensity is None:  # declared propensities are used unchanged
                return []
            new.remove(grouping)
        else:
            return []
        previous = adjustments.get(grouping)
        adjustments[grouping] = _update_adjustment(previous, grouping, sums[grouping], comparison)
        strata = tuple(adjustments.values())
        self.nuisance = self.nuisance.replace_comparison(treatment, strata=strata)
        return [*adjustments, *new] if len(adjustments) + len(new) > 1 else []

    def _add_outcome_table(self, sums: Mapping[Grouping, OutcomeSums]) -> list[Grouping]:
        """Add the best grouping to the outcome models. Return the groupings to aggregate again."""
        significant = [key for key in sums if sums[key].z_score > MIN_OUTCOME_Z_SCORE]
        self.suspects.update(significant)
        material = [
            key for key in significant if sums[key].intraclass_correlation > MIN_OUTCOME_CORRELATION
        ]
        tables = self.nuisance.outcome_strata
        if not material or len(tables) == MAX_OUTCOME_TABLES:
            return []
        best = max(material, key=lambda key: sums[key].z_score)
        is_balanced = any(
            grouping.feature == best.feature
            for groupings in _list_balanced_groupings(self.nuisance)
            for grouping in groupings
        )
        table = sums[best].build_table(best, MIN_BALANCED_STRATUM_ROWS if is_balanced else 2)
        self.nuisance = replace(self.nuisance, outcome_strata=(*tables, table))
        return [grouping for grouping in material if grouping != best]


def _do_most_strata_differ(sums: TreatmentSums) -> bool:
    """Test the treated fractions, and the bias of strata too small to show their propensities."""
    return (
        sums.compute_chi_square_p_value(MAX_CHI_SQUARE_TERM) < ADJUSTMENT_P_VALUE
        or sums.compute_bias_p_value(MIN_ROW_COUNT) < ADJUSTMENT_P_VALUE
    )


def _update_adjustment(
    previous: StrataAdjustment | None,
    grouping: Grouping,
    sums: TreatmentSums,
    comparison: Comparison,
) -> StrataAdjustment:
    """Add to `previous` the shifts that balance `sums`, and exclude the single-arm strata."""
    is_widespread = previous.is_widespread if previous else _do_most_strata_differ(sums)
    low, high = comparison.odds_bounds
    treated, controls = sums.treated_counts, sums.row_counts - sums.treated_counts
    is_single_arm = (treated < controls * low) | (treated > controls * high)
    is_single_arm &= sums.minority_counts < MIN_ROW_COUNT
    # Single-arm strata cannot be balanced. If most strata are alike, only improbable ones matter.
    is_excluded = is_single_arm & (
        is_widespread | (sums.compute_single_arm_p_values() < ADJUSTMENT_P_VALUE)
    )
    is_small = is_excluded & sums.find_chance_single_arm_strata(comparison.odds, ADJUSTMENT_P_VALUE)
    balanced_weight = float(sums.weights[~is_excluded].sum())
    is_small &= balanced_weight > 0
    scale = 1 + float(sums.weights[is_small].sum()) / (balanced_weight or 1)
    signs = np.where(treated > controls * comparison.odds, 1, -1) * is_excluded
    shifts = sums.solve_log_odds_shifts() * ~is_excluded
    update = StratumTable(grouping, sums.keys, np.array([shifts, signs]))
    if previous is None:
        return StrataAdjustment(update, is_widespread, sums.is_complete, sums.keys[is_small], scale)
    table = previous.table
    return replace(
        previous,
        table=replace(table, values=table.values + update.lookup_keys(table.keys)),
        small_keys=np.union1d(previous.small_keys, sums.keys[is_small]),
        residual_scale=previous.residual_scale * scale,
    )


def _refit_within_strata(stratified: NuisanceModels, sample: Batch) -> NuisanceModels:
    """Refit the models' slopes with stratum fixed effects, and return them without the strata.

    Models fitted without strata attribute their effects to any feature that varies between them.
    """
    selected = _list_balanced_groupings(stratified)
    all_groupings = dict.fromkeys(grouping for groupings in selected for grouping in groupings)
    scored = ScoredBatch(sample, replace(stratified, outcome_strata=()))
    nuisance = _fit_outcome_correction(scored, list(all_groupings))
    nuisance = calibrate_propensities(nuisance, sample, selected)
    comparisons = (replace(comparison, strata=()) for comparison in nuisance.comparisons)
    return replace(nuisance, comparisons=tuple(comparisons))


def _fit_outcome_correction(scored: ScoredBatch, groupings: Sequence[Grouping]) -> NuisanceModels:
    """Regress the outcome residuals, within strata, on the arm and on a few design columns."""
    rows, arm_count = scored.compared_rows, scored.treatment_count + 1
    arm, residuals = scored.batch.arm[rows], scored.residuals[rows]
    if len(arm) < MIN_ROW_COUNT:
        return scored.nuisance_models
    strata = [scored.get_strata(grouping).index[rows] for grouping in groupings]
    dense = scored.design.dense[:, rows].astype(float)
    weights = apply_weights(np.ones(len(arm)), take_optional(scored.batch.weights, rows))
    within_variances = subtract_stratum_means(dense, strata, weights).var(axis=1)
    between_fractions = 1 - within_variances / (dense.var(axis=1) + 1e-12)
    order = np.argsort(-between_fractions)
    columns = order[between_fractions[order] < 0.99][:MAX_CORRECTION_COLUMNS]
    regressors = np.vstack([arm == np.arange(arm_count)[:, None], dense[columns]])
    demeaned = subtract_stratum_means(regressors, strata, weights)
    gram = demeaned * weights @ demeaned.T + np.eye(len(demeaned))
    coefficients = np.linalg.solve(gram, demeaned @ (residuals * weights))
    coefficients[:arm_count] += np.average(residuals - coefficients @ regressors, weights=weights)
    return replace(
        scored.nuisance_models,
        correction_columns=tuple(columns.tolist()),
        outcome_correction=tuple(coefficients.tolist()),
    )
