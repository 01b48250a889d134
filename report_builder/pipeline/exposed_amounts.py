"""Amounts of a sparse outcome that even a group mean would disclose. They are rounded in the input.

Group means, adjusted means and the effect on the treated are always saved. Together they determine
the total of each stratum: an arm, its rows inside or outside the overlap, or its rows with one of a
few distinct propensities.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import MIN_ROW_COUNT, Floats, Mask
from ..data.batches import Replacement
from ..data.dataset import Dataset
from ..nuisance.scored_batch import ScoredBatch
from ..privacy.rounding import round_amounts
from .context import AnalysisContext

MAX_SEPARABLE_PROPENSITIES = 3
"""With more distinct propensities, the saved means are too few to solve for each one's total."""


class _Amount(NamedTuple):
    position: int
    arm: int
    weight: float
    value: float


def round_exposed_amounts(context: AnalysisContext) -> Dataset | None:
    """Return the dataset with the exposed amounts rounded, or None if there are none."""
    dataset, experiment, samples = context.dataset, context.experiment, context.samples
    columns = [experiment.outcome.column] * experiment.is_sparse
    columns += [
        column
        for column in dataset.roles.summed_outcomes
        if column not in columns and samples.is_column_sparse(column)
    ]
    sums, replacements = dict(dataset.profile.outcome_sums), []
    for (column, arm), amounts in _find_exposed_amounts(context, columns).items():
        positions, _, weights, values = map(np.array, zip(*sorted(amounts), strict=True))
        rounded = round_amounts(values, weights)
        replacements.append(Replacement(column, positions, rounded))
        if column == experiment.outcome.column:
            change = float((rounded - values) @ weights) * dataset.mean_weight
            sums[dataset.batcher.group_keys[arm]] += change
    if not replacements:
        return None
    batcher = replace(dataset.batcher, replacements=tuple(replacements))
    return replace(
        dataset,
        profile=replace(dataset.profile, outcome_sums=sums),
        batcher=batcher,
        samples=list(map(batcher.apply_replacements, dataset.samples)),
    )


def _find_exposed_amounts(
    context: AnalysisContext, columns: Sequence[str]
) -> dict[tuple[str, int], set[_Amount]]:
    """Return, by column and arm, the non-zero amounts of the strata that have too few."""
    experiment, sample = context.experiment, context.samples.main.scored
    distinct_odds = [_find_distinct_odds(sample, index) for index in range(sample.treatment_count)]
    requests = []
    with context.plan_pass() as plan:
        for column in columns:
            source = (
                column
                if column != experiment.outcome.column
                else (experiment.outcome_mean, experiment.outcome.sign)
            )
            nonzero_mask = _get_amounts(sample, source) != 0
            for stratum_index, stratum in enumerate(_generate_strata(sample, distinct_odds)):
                if np.count_nonzero(stratum & nonzero_mask) < MIN_ROW_COUNT:
                    collect = partial(_collect_amounts, source, distinct_odds, stratum_index)
                    requests.append((column, plan.request(collect)))
    exposed = defaultdict(set)
    for column, get_amounts in requests:
        if len(amounts := get_amounts()) < MIN_ROW_COUNT:
            for amount in amounts:
                exposed[column, amount.arm].add(amount)
    return exposed


def _find_distinct_odds(sample: ScoredBatch, treatment_index: int) -> Floats:
    if not sample.is_weighted(treatment_index):
        return np.empty(0)
    odds = np.unique(sample.get_overlap_view(treatment_index).odds)
    return odds if 1 < len(odds) <= MAX_SEPARABLE_PROPENSITIES else np.empty(0)


def _generate_strata(scored: ScoredBatch, distinct_odds: Sequence[Floats]) -> Iterator[Mask]:
    arm_masks = [scored.batch.arm == arm for arm in range(scored.treatment_count + 1)]
    yield from arm_masks
    for index, odds_values in enumerate(distinct_odds):
        masks = [
            np.isclose(scored.get_odds(index), odds, rtol=1e-9, atol=0) for odds in odds_values
        ]
        if (overlap_mask := scored.get_overlap_mask(index)) is not None:
            masks = [overlap_mask, ~overlap_mask, *(mask & overlap_mask for mask in masks)]
        yield from (mask & arm_masks[arm] for mask in masks for arm in (0, index + 1))


def _get_amounts(scored: ScoredBatch, source: str | tuple[float, int]) -> Floats:
    """`source` is a column of `Batch.numbers`, or the mean and the sign of the main outcome."""
    if isinstance(source, str):
        return scored.batch.numbers[source]
    outcome_mean, sign = source
    return outcome_mean + sign * scored.batch.outcome


def _collect_amounts(
    source: str | tuple[float, int],
    distinct_odds: Sequence[Floats],
    stratum_index: int,
    scored: ScoredBatch,
) -> list[_Amount]:
    """Return up to `MIN_ROW_COUNT` non-zero amounts of one stratum in this batch."""
    batch, amounts = scored.batch, _get_amounts(scored, source)
    strata = scored.get_or_compute(
        "disclosure strata", lambda: list(_generate_strata(scored, distinct_odds))
    )
    return [
        _Amount(
            int(batch.positions[row]),
            int(batch.arm[row]),
            1.0 if batch.weights is None else float(batch.weights[row]),
            float(amounts[row]),
        )
        for row in np.flatnonzero(strata[stratum_index] & (amounts != 0))[:MIN_ROW_COUNT]
    ]
