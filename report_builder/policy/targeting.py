"""The saved parameters with which `assign` maps the scores of new rows to treatments."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import MIN_ROW_COUNT
from ..diagnostics.inputs.experiment import Experiment, Treatment
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.strata import StratumTable
from ..results.regions import ClosedStrata, Region
from ..results.targeting import (
    GainCostThreshold,
    Price,
    Targeting,
    TreatmentOption,
)
from .policies import ScorePolicy
from .rewards import RewardScorer


def build_targeting(
    experiment: Experiment,
    sample: ScoredBatch,
    rewards: RewardScorer,
    policy: ScorePolicy | None,
    compute_mean_price: Callable[[Price], float],
) -> Targeting:
    """Return the saved form of the model's final `policy`, which is None without a model."""
    options = []
    for index, treatment in enumerate(experiment.treatments):
        score = policy.payoff_model.scores[index] if policy else None
        benefit = score.benefit_curve.final if score and score.benefit_curve else None
        region, open_strata = _build_region(sample, treatment)
        options.append(
            TreatmentOption(
                treatment=treatment.group.name,
                column=treatment.effect_column,
                cost=compute_mean_price(rewards.prices.costs[index]),
                is_recalibrated=benefit is not None,
                intercept=0.0,
                slope=1.0,
                region=region,
                open_strata=open_strata,
                limits_others=rewards.limits_others[index],
                benefit=benefit,
                rate=score.rate_curve.final if score and score.rate_curve else None,
            )
        )
    return Targeting(
        tuple(options), policy.threshold if policy else GainCostThreshold(), None, rewards.prices
    )


def _build_region(
    sample: ScoredBatch, treatment: Treatment
) -> tuple[Region | None, tuple[ClosedStrata, ...]]:
    """Return the overlap of `treatment` in terms of features, and its `open_strata`."""
    comparison = treatment.comparison
    if not comparison.excludes_rows:
        return None, ()
    region = comparison.overlap or Region((), ((),))
    excluded = tuple(segment.rule for segment in comparison.segments)
    listings = [_list_strata(sample, adjustment.table) for adjustment in comparison.strata]
    closed = tuple(strata for strata, is_open in listings if strata.keys and not is_open)
    open_strata = tuple(strata for strata, is_open in listings if is_open)
    used_names = {condition.feature for rule in excluded for condition in rule}
    used_names |= {strata.grouping.feature for strata in (*closed, *open_strata)}
    extra_columns = (
        feature
        for feature in (sample.features.columns if used_names else ())
        if feature.name in used_names and feature not in region.columns
    )
    columns = (*region.columns, *extra_columns)
    return replace(region, columns=columns, excluded=excluded, closed=closed), open_strata


def _list_strata(scored: ScoredBatch, table: StratumTable) -> tuple[ClosedStrata, bool]:
    """Return the strata outside the overlap or those inside it, and whether they are inside.

    A key can be traced to its category, so the row floor applies to it too. The strata that
    cannot be named are taken to be on the side on which most of their rows are.
    """
    strata, clusters = scored.get_strata(table.grouping), scored.batch.clusters
    is_disclosable = np.bincount(strata.index, minlength=len(strata.keys)) >= MIN_ROW_COUNT
    if clusters:
        pairs = np.unique(strata.index * clusters.count + clusters.index)
        is_disclosable &= np.bincount(pairs // clusters.count, minlength=len(strata.keys)) > 1
    _, exclusion_signs = table.lookup_keys(strata.keys)
    is_closed, unnamed_strata = exclusion_signs != 0, strata.index[~is_disclosable[strata.index]]
    lists_open = bool(2 * is_closed[unnamed_strata].sum() > len(unnamed_strata))
    keys = np.sort(strata.keys[is_disclosable & (is_closed != lists_open)])
    return ClosedStrata(table.grouping, tuple(f"{key:x}" for key in keys.tolist())), lists_open
