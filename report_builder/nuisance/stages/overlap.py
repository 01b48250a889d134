"""Stage 4: the comparable rows, among those outside the single-arm `segments`."""

from dataclasses import replace

import numpy as np
from scipy import special

from ...arrays import MIN_ROW_COUNT, Floats, Ints, Mask, round_significant, round_to_scale
from ...results.regions import Region, Term
from ..batch import Batch
from ..features import Features
from ..learning.linear import TrainingData, fit_linear
from ..learning.trees import Tree, match_rule
from ..nuisance_models import NuisanceModels
from ..population import compute_sample_weights
from ..regions import INDEX_COLUMN, add_index_column
from ..scored_batch import MIN_KNOWN_PROPENSITY, ScoredBatch
from ..strata import StrataAdjustment

MAX_CLIPPED_FRACTION = 0.01
"""Up to this fraction of rows may have odds beyond the bounds, and be clipped, not excluded."""
ALWAYS_COMPARABLE_ODDS = 19.0
"""Propensities from 5% to 95%."""
MAX_ROW_WEIGHT_FRACTION = 0.002
"""Once some rows must be excluded, the largest IPW weight allowed, as a fraction of all rows."""
LONG_TAIL_FRACTION = 0.2
DETERMINISTIC_ODDS = 0.1 / MIN_KNOWN_PROPENSITY
"""Declared odds beyond this, or its inverse, represent a propensity of 1 or 0."""
MIN_OVERLAP_FRACTION = 0.5
"""With at least this fraction of rows in the overlap region, verdicts are given for those rows."""


def trim_extreme_propensities(nuisance: NuisanceModels, sample: Batch, seed: int) -> NuisanceModels:
    """Add a region where needed. An uninformative model is skipped: its variation is noise."""
    scored, weights = ScoredBatch(sample, nuisance), compute_sample_weights(sample, nuisance)
    for treatment, comparison in enumerate(nuisance.comparisons):
        if nuisance.declared_columns or comparison.is_modelled:
            region, clip = _find_overlap_region(scored, treatment, weights, seed)
            nuisance = nuisance.replace_comparison(treatment, overlap=region, clip=clip)
    return nuisance


def readmit_small_strata(nuisance: NuisanceModels) -> NuisanceModels:
    """Return `nuisance` with the small strata that balancing excluded as comparable again."""

    def readmit(adjustment: StrataAdjustment) -> StrataAdjustment:
        table = adjustment.table
        values = table.values * ~np.isin(table.keys, adjustment.small_keys)
        return replace(adjustment, table=replace(table, values=values))

    for treatment, comparison in enumerate(nuisance.comparisons):
        strata = tuple(map(readmit, comparison.strata))
        nuisance = nuisance.replace_comparison(treatment, strata=strata)
    return nuisance


def _find_overlap_region(
    scored: ScoredBatch, treatment: int, weights: Floats, seed: int
) -> tuple[Region | None, tuple[float, float] | None]:
    """Return the region where the propensities allow weighting, and clipping bounds for its odds.

    The region is None if it would hold all rows, and the bounds are None if the defaults apply. The
    region's rules, not the propensities, then define overlap, so that new data can use them too.
    """
    comparison, pair = (
        scored.nuisance_models.comparisons[treatment],
        scored.get_overlap_view(treatment),
    )
    odds, weights = scored.get_model_odds(treatment)[pair.rows], weights[pair.rows]
    if not len(odds):
        return None, None
    is_declared, (low, high) = bool(scored.nuisance_models.declared_columns), comparison.odds_bounds
    max_odds = max(MAX_ROW_WEIGHT_FRACTION * float(weights.sum()), ALWAYS_COMPARABLE_ODDS)
    if is_declared:  # a known propensity may be small, as long as no single row dominates
        low, high = min(low, 1 / max_odds), max(high, max_odds)
    if _is_overlap_violated(odds, pair.treated_mask, weights, (low, high), is_declared):
        low, high = max(low, 1 / max_odds), min(high, max_odds)
        retained = float(weights[(odds >= low) & (odds <= high)].sum())
        if retained < MIN_OVERLAP_FRACTION * sum(
            scored.nuisance_models.arm_sizes[arm] for arm in (0, treatment + 1)
        ):
            # The verdict is withheld anyway, so trim for precision.
            bound = _compute_crump_bound(odds, weights)
            low, high = max(low, 1 / bound), min(high, bound)
        clip = (low, high)
    elif is_declared and has_deterministic_odds(odds):
        low, high, clip = 1 / DETERMINISTIC_ODDS, DETERMINISTIC_ODDS, None
    else:
        return None, None
    terms = () if is_declared else _fit_linear_index(scored, pair.rows, np.log(odds))
    features, overlap_mask = scored.propensity_features[pair.rows], (odds >= low) & (odds <= high)
    return _fit_region(features, terms, overlap_mask, weights, is_declared, seed), clip


def has_deterministic_odds(odds: Floats) -> bool:
    return not DETERMINISTIC_ODDS > odds.max() >= odds.min() > 1 / DETERMINISTIC_ODDS


def _fit_region(
    features: Features,
    terms: tuple[Term, ...],
    overlap_mask: Mask,
    weights: Floats,
    is_exact: bool,
    seed: int,
) -> Region:
    """Describe `overlap_mask` by the leaves of a tree on `features` and on the sum of `terms`."""
    inputs = add_index_column(features, terms) if terms else features
    tree = Tree.fit(
        inputs,
        overlap_mask * 1.0,
        weights,
        seed,
        max_leaf_nodes=32,
        min_samples_leaf=1 if is_exact else MIN_ROW_COUNT,
        min_impurity_decrease=0 if is_exact else 0.004 * float(np.var(overlap_mask)),
    )
    leaves = tree.extract_rules(inputs, 0 if is_exact else 0.002 * float(overlap_mask.mean()))
    leaf_masks = (overlap_mask[match_rule(rule, inputs)] for rule in leaves)
    rules = tuple(
        rule for rule, mask in zip(leaves, leaf_masks, strict=True) if 2 * mask.sum() > len(mask)
    )
    used_names = {condition.feature for rule in rules for condition in rule}
    terms = terms if INDEX_COLUMN in used_names else ()
    used_names |= {term.feature for term in terms}
    columns = tuple(column for column in features.columns if column.name in used_names)
    return Region(columns, rules, index=terms)


def _is_overlap_violated(
    odds: Floats, treated: Mask, weights: Floats, bounds: tuple[float, float], is_declared: bool
) -> bool:
    """Return whether a material fraction of rows has almost no counterpart in the other arm."""
    is_extreme = (odds < bounds[0]) | (odds > bounds[1])
    if weights[is_extreme].sum() > MAX_CLIPPED_FRACTION * weights.sum():
        # A model fitted on few rows can be overconfident, so the counts must confirm it.
        rare_count = int(np.count_nonzero(treated[is_extreme] == (odds[is_extreme] < bounds[0])))
        rare_rate = 1 / (1 + ALWAYS_COMPARABLE_ODDS)
        if is_declared or special.bdtr(rare_count, int(is_extreme.sum()), rare_rate) < 0.01:
            return True
    if is_declared:
        return False
    # A model can also be underconfident. Then a long tail of its odds has almost only one arm.
    order = np.argsort(odds)
    for rows, rare_arm in ((order, True), (order[::-1], False)):
        is_rare, row_weights = treated[rows] == rare_arm, weights[rows]
        in_tail = np.cumsum(is_rare) <= MIN_ROW_COUNT
        tail_rate = np.average(is_rare[in_tail], weights=row_weights[in_tail])
        is_long = row_weights[in_tail].sum() > LONG_TAIL_FRACTION * weights.sum()
        if is_long and tail_rate < min(0.01, np.average(is_rare, weights=row_weights) / 4):
            return True
    return False


def _compute_crump_bound(odds: Floats, weights: Floats) -> float:
    """Return the symmetric bound on `odds` with the most precise effect (Crump et al., 2009)."""
    symmetric_odds = np.maximum(odds, 1 / odds)
    order = np.argsort(symmetric_odds)
    odds, weights = symmetric_odds[order], weights[order]
    # A row adds 1 / (e (1 - e)) to the variance of the effect.
    variance = np.cumsum(weights * (1 + odds) ** 2 / odds) / np.cumsum(weights) ** 2
    variance[:-1][np.diff(odds) == 0] = np.inf
    return float(odds[np.argmin(variance)]) * (1 + 1e-9)


def _fit_linear_index(
    scored: ScoredBatch, rows: Ints | slice, log_odds: Floats
) -> tuple[Term, ...]:
    """Approximate `log_odds` linearly in the raw features, so that a tree can split obliquely."""
    scaling, columns = scored.nuisance_models.scaling, scored.features.columns
    assert scaling is not None
    model = fit_linear(TrainingData(scored.design[rows], log_odds.clip(-8, 8)))
    numeric_count, coefficients, terms = len(scaling.centre), model.coefficients.tolist(), []
    missing_coefficients = dict(
        zip(scaling.columns_with_missing, coefficients[numeric_count:], strict=True)
    )
    for index, column in enumerate(columns[:numeric_count]):
        centre, scale = float(scaling.centre[index, 0]), float(scaling.scale[index, 0])
        low, high = (centre + scale * float(end[index, 0]) for end in (scaling.low, scaling.high))
        centre, low, high = (round_to_scale(value, scale, 2) for value in (centre, low, high))
        slope = round_significant(coefficients[index] / scale, 4)
        if_missing = round(missing_coefficients.get(index, 0.0), 4)
        terms.append(Term(column.name, centre, slope, low, high, if_missing))
    for column, by_level in zip(columns[numeric_count:], model.level_coefficients, strict=True):
        rounded = tuple(round(coefficient, 4) for coefficient in by_level.tolist())
        terms.append(Term(column.name, by_level=rounded))
    return tuple(terms)
