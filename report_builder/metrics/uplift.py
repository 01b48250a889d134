"""A report's metrics computed directly from arrays, for tuning loops. It imports nothing heavy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..aggregation.autodiff import DifferentiableArray
from ..aggregation.bin_totals import LinearScore
from ..aggregation.binning import MAX_EXACT_ROWS, Ranking
from ..arrays import MIN_ROW_COUNT, Floats, Ints, Mask, apply_weights, sum_by_bin, take_optional
from ..config import constraints
from ..config.parsers import parse_fraction
from ..errors import InputError, UsageError
from ..inference.aipw import compute_dr_scores, compute_ipw_weights
from ..inference.intervals import Inference
from ..inference.moments import MAX_CLUSTER_COUNT, ClusterIndex, Moments
from ..inference.sparsity import compute_se_inflation
from ..privacy.rounding import round_rank_error
from ..results.estimates import Estimate
from . import areas
from .areas import METRIC_NAMES, SliceSums


def flatten_metrics(estimates: Mapping[str, Estimate | Inference | None]) -> dict[str, float]:
    """Return each of `METRIC_NAMES` and its standard error, with NaN for a missing estimate."""
    metrics = {}
    for name in METRIC_NAMES:
        estimate = estimates.get(name)
        metrics[name] = estimate.value if estimate else math.nan
        metrics[f"{name}_se"] = estimate.se if estimate else math.nan
    return metrics


def uplift_metrics(
    outcome: ArrayLike,
    treatment: ArrayLike,
    effect: ArrayLike,
    *,
    propensity: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    control: object = None,
    lower_is_better: bool = False,
    level: float = 0.5,
) -> dict[str, float]:
    """Compute the ATE, AUUC, Qini score, net uplift and AUTOC, each with its standard error.

    These are the metrics of a report without features. Unlike a report, this function does not
    test whether treatment was randomized. Arrays are matched by position, not by index.

    Args:
        outcome: Each row's outcome, numeric or boolean.
        treatment: Each row's group: the control or one treatment.
        effect: Each row's predicted effect, treated minus control.
        propensity: The probability of treatment in (0, 1), as a constant or for each row.
        weight: Each row's non-negative sampling weight. Rows of weight 0 are dropped.
        cluster: Each row's cluster, for clustered standard errors.
        control: The control's value in `treatment`. The default is 0, False or "control".
        lower_is_better: Whether a lower outcome is better.
        level: The top fraction of rows at which net uplift is computed, in (0, 1).

    Returns:
        The keys "ate", "auuc", "qini", "net_uplift" and "autoc", in outcome units, and the
        standard error of each as "ate_se", "auuc_se" and so on.

    Raises:
        UsageError: `level` is not in (0, 1).
        InputError: An array has the wrong shape, or a missing or out-of-range value; `treatment`
            does not have two groups; or a group has fewer than 10 rows or 4 clusters.
    """
    try:
        level = parse_fraction(level)
    except ValueError as error:
        raise UsageError(f"level must be {error}, got {level!r}.") from None
    rows = _validate_rows(outcome, treatment, effect, propensity, weight, cluster, control)
    sign = -1 if lower_is_better else 1
    groups = rows.treated_mask.view(np.uint8).astype(np.intp)
    row_counts = sum_by_bin(groups, 1.0, 2)
    weight_sums = sum_by_bin(groups, apply_weights(1.0, rows.weights), 2)
    outcome_sums = sum_by_bin(groups, apply_weights(rows.outcome, rows.weights), 2)
    outcome_mean = outcome_sums.sum() / weight_sums.sum()
    centred = rows.outcome - outcome_mean if sign > 0 else outcome_mean - rows.outcome
    zero_mask = rows.outcome == 0
    is_binary = (zero_mask | (rows.outcome == 1)).all()
    if is_binary and rows.weights is None:
        amounts, nonzero_fractions = None, outcome_sums / row_counts
    else:
        amounts, nonzero_fractions = (
            centred,
            1 - sum_by_bin(groups, zero_mask * 1.0, 2) / row_counts,
        )
    se_inflation = compute_se_inflation(
        groups, amounts, rows.weights, row_counts, nonzero_fractions
    )
    amount_counts = row_counts if is_binary else np.rint(nonzero_fractions * row_counts)
    ranking, slices = _rank_scores(rows.effect if sign > 0 else -rows.effect, rows.weights, level)
    slice_cells = slices + slices + groups
    bin_cells = ranking.slice_cell_to_bin_cell.take(slice_cells)

    def infer_metrics(values: Floats, is_contrast: bool) -> dict[str, Inference]:
        score, weights = LinearScore(values), rows.weights
        moments = Moments.from_score(
            bin_cells, score, ranking.bin_count + 1, rows.clusters, weights
        )
        slice_sums = SliceSums.from_score(slice_cells, score, ranking.slice_count + 1, weights)
        totals = moments.get_bin_totals(is_contrast)
        estimates = areas.compute_ranking_metrics(totals, slice_sums, level, rows.weight_scale)
        moments = replace(moments, se_inflation=se_inflation)
        ate, *rank_metrics = moments.infer(DifferentiableArray.concat(*estimates.values()))
        rounded = (round_rank_error(metric, row_counts, amount_counts) for metric in rank_metrics)
        return dict(zip(estimates, (ate.with_value(sign * ate.value + 0.0), *rounded), strict=True))

    if (propensities := rows.propensities) is None:
        return flatten_metrics(infer_metrics(centred, is_contrast=True))
    control_mean, treated_mean = sign * (outcome_sums / weight_sums - outcome_mean)
    ipw_weights = compute_ipw_weights(propensities / (1 - propensities), rows.treated_mask)
    dr_scores = compute_dr_scores(
        centred, rows.treated_mask, ipw_weights, control_mean, treated_mean - control_mean
    )
    metrics = infer_metrics(dr_scores, is_contrast=False)
    if np.ptp(propensities):  # under IPW weights, the Qini curve equals the uplift curve
        metrics["qini"] = metrics["auuc"]
    else:
        metrics["qini"] = infer_metrics(centred, is_contrast=True)["qini"]
    return flatten_metrics(metrics)


def _rank_scores(scores: Floats, weights: Floats | None, level: float) -> tuple[Ranking, Ints]:
    """Return the ranking and each row's slice. As in a report, a sample pools a large input."""
    if len(scores) <= MAX_EXACT_ROWS:
        ranking = Ranking(scores, weights, True, level)
        return ranking, ranking.get_sample_slices()
    sample_rows = np.random.default_rng(0).integers(len(scores), size=MAX_EXACT_ROWS)
    ranking = Ranking(scores[sample_rows], take_optional(weights, sample_rows), False, level)
    return ranking, ranking.assign_slices(scores)


@dataclass(frozen=True)
class _ValidatedRows:
    outcome: Floats
    treated_mask: Mask
    effect: Floats
    propensities: Floats | None
    weights: Floats | None  # with a mean of 1; None if all are equal
    weight_scale: float
    clusters: ClusterIndex | None


def _validate_rows(
    outcome: Any,
    treatment: Any,
    effect: Any,
    propensity: Any,
    weight: Any,
    cluster: Any,
    control: Any,
) -> _ValidatedRows:
    """Convert the arguments of `uplift_metrics` to vectors, without the rows of weight 0."""
    groups = _convert_vector("treatment", treatment, None, None)
    row_count = len(groups)
    selected: Ints | slice = slice(None)
    weights, weight_scale, propensities, clusters = None, 1.0, None, None
    if weight is not None:
        raw_weights = _convert_vector("weight", weight, row_count)
        if constraints.find_invalid_weights(raw_weights).any() or not raw_weights.any():
            raise InputError(
                f"weight is below zero or above {constraints.MAX_WEIGHT:g} in a row, or zero in "
                "all rows. Pass positive sampling weights."
            )
        selected = np.flatnonzero(raw_weights)
        if np.ptp(raw_weights := raw_weights[selected]):
            mean_weight = raw_weights.mean()
            weights = raw_weights / mean_weight
            weight_scale = constraints.get_weight_scale(mean_weight)
    treated_mask = _find_treated_rows(groups[selected], control)
    if propensity is not None:
        propensity = np.full(row_count, propensity) if np.ndim(propensity) == 0 else propensity
        propensities = _convert_vector("propensity", propensity, row_count)[selected]
        _check_propensities(propensities)
    if cluster is not None:
        cluster_ids = _convert_vector("cluster", cluster, row_count, None)[selected]
        clusters = _index_clusters(cluster_ids, treated_mask)
    outcome = _convert_vector("outcome", outcome, row_count)[selected]
    effect = _convert_vector("effect", effect, row_count)[selected]
    return _ValidatedRows(
        outcome, treated_mask, effect, propensities, weights, weight_scale, clusters
    )


def _convert_vector(
    name: str, values: Any, row_count: int | None, dtype: type | None = float
) -> Any:
    """Return the argument `name` as a finite vector, of length `row_count` unless that is None."""
    try:
        vector: Any = np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers or booleans: {error}.") from None
    vector = vector[:, 0] if vector.shape[1:] == (1,) else vector
    if vector.ndim != 1 or row_count not in (None, len(vector)):
        hint = f", as treatment has {row_count:,}" if row_count else ""
        raise InputError(f"{name} has the shape {vector.shape}. Pass one value for each row{hint}.")
    if vector.dtype.kind == "f" and not np.isfinite(vector).all():
        position = int(np.argmin(np.isfinite(vector)))
        raise InputError(f"{name} is missing or infinite at position {position}. Drop such rows.")
    return vector


def _find_treated_rows(groups: Any, control: Any) -> Mask:
    if control is None and groups.dtype.kind in "OU":
        groups, control = groups.astype(str), "control"
    treated_mask: Mask = groups != (0 if control is None else control)
    treated_count = int(np.count_nonzero(treated_mask))
    row_counts = {"control": len(groups) - treated_count, "treated": treated_count}
    if (
        not all(row_counts.values())
        or np.count_nonzero(groups == groups[treated_mask.argmax()]) != treated_count
    ):
        names = ", ".join(sorted(set(map(repr, groups[:100_000].tolist())))[:8])
        raise InputError(
            f"treatment must have a control and one other group, got {names or 'no rows'}. "
            "Name the control with control=, and score one treatment at a time."
        )
    if small_groups := constraints.find_small_groups(row_counts):
        name = small_groups[0]
        raise InputError(
            f"The {name} group has fewer than {MIN_ROW_COUNT} rows, got {row_counts[name]}. "
            "Score more rows at once."
        )
    return treated_mask


def _check_propensities(propensities: Floats) -> None:
    """A report excludes rows outside the overlap. Here each row must be valid in both arms."""
    bounds, all_rows = np.array([propensities.min(), propensities.max()]), np.ones(2, bool)
    if constraints.find_invalid_propensities([(bounds, all_rows)], all_rows).any():
        raise InputError(
            f"propensity must lie strictly between 0 and 1, got {bounds[0]:g} to {bounds[1]:g}. "
            "Drop the rows that could be in only one group."
        )


def _index_clusters(cluster_ids: Any, treated_mask: Mask) -> ClusterIndex:
    distinct_ids, codes = np.unique(
        cluster_ids.astype(str) if cluster_ids.dtype == object else cluster_ids, return_inverse=True
    )
    group_masks = {"control": ~treated_mask, "treated": treated_mask}
    if cluster_counts := constraints.find_groups_with_few_clusters(codes, group_masks):
        name, count = cluster_counts.popitem()
        raise InputError(
            f"Each group must span at least {constraints.MIN_CLUSTER_COUNT} clusters, got {count} "
            f"for the {name} group. Pass finer values as cluster."
        )
    return ClusterIndex.from_codes(codes, min(len(distinct_ids), MAX_CLUSTER_COUNT))
