"""Making a campaign's list: a report's rule, then exclusions, the holdout and the budget."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import MIN_ROW_COUNT, Floats, Ints, Mask
from ..config.campaign_options import AssignOptions
from ..config.settings import Dialect
from ..errors import InputError, UsageError
from ..io.execution import require_unchanged
from ..io.factory import open_table
from ..io.ids import compute_id_keys, match_ids, read_ids
from ..io.table import Table
from ..results.report import Results
from .assignment_table import (
    ASSIGNMENT_COLUMNS,
    PROPENSITY_COLUMN,
    REPORT_COLUMN,
    Assignments,
    Exploration,
)
from .audience import EffectPredictor, read_eligibility, read_prices
from .draws import Draws, compute_report_id, draw_uniforms
from .proposals import Audience, Proposal, propose_treatments
from .rewards import select_by_arm
from .safeguards import check_findings, drop_design_regions, require_policy, resolve_rule

MAX_HOLDOUT_ITERATIONS = 8


@dataclass(frozen=True)
class _Selection:
    recommended_arms: Ints
    explored_arms: Ints  # 0 for a recommended row
    holdout_mask: Mask  # of recommended rows
    holdout_probability: float

    @property
    def sent_arms(self) -> Ints:
        return self.recommended_arms * ~self.holdout_mask + self.explored_arms


def assign_treatments(
    results: Results,
    data: Any,
    id_column: str,
    dialect: Dialect,
    options: AssignOptions,
    predict: EffectPredictor | None = None,
) -> Assignments:
    """Assign a group to each row of `data`. If set, `predict` replaces the score columns."""
    policy, warnings = require_policy(results), check_findings(results, options)
    table = open_table(
        data,
        expected_columns=[id_column],
        default_dialect=results.provenance.get_data_dialect(),
        **asdict(dialect),
    )
    id_column = table.resolve_column(id_column, "--id")
    rule, report_id = resolve_rule(results, options), compute_report_id(results, policy)
    with require_unchanged(table):  # ids and scores are read in separate passes
        ids = read_ids(table, id_column)
        keys = compute_id_keys(ids)
        is_excluded, excluded_paths = _read_exclusions(options.exclude, id_column, keys, warnings)
        clusters = (
            _read_clusters(results, table, warnings) if options.holdout or options.explore else {}
        )
        draws = draw_uniforms(report_id, keys, next(map(compute_id_keys, clusters.values()), None))
        if rule == "nobody" and not options.explore:
            prices: dict[str, Floats] = dict.fromkeys(policy.prices.columns, np.zeros(len(ids)))
            copied_columns = clusters
        else:
            prices = read_prices(table, policy.prices)
            copied_columns = prices | clusters
        targeting = drop_design_regions(results, table, options, is_excluded.mean(), warnings)
        eligibility = read_eligibility(table, targeting, len(ids))
        audience = Audience(
            results, policy, table, prices, eligibility & ~is_excluded, draws.tie_breakers
        )
        top_count = _to_row_count(options.top, len(ids)) if options.top else None
        proposal = propose_treatments(audience, rule, top_count, predict)
    selection = _select_rows(audience, proposal, draws, options)
    is_comparable = eligibility.any(axis=0) | is_excluded
    columns = _build_columns(audience, proposal, selection, is_comparable, options.explore)
    columns[REPORT_COLUMN] = pa.repeat(report_id, len(ids))
    if conflicts := columns.keys() & {id_column, *copied_columns}:
        raise UsageError(
            f"Column {min(conflicts)!r} has the same name as an output column of assign. Rename it."
        )
    sent_arms, names = selection.sent_arms, _get_group_names(audience)
    costs, is_explored = select_by_arm(proposal.costs, sent_arms), selection.explored_arms > 0
    explored_gain = float(select_by_arm(proposal.gains, sent_arms)[is_explored].sum())
    group_counts = np.bincount(sent_arms[is_comparable], minlength=len(names)).tolist()
    return Assignments(
        table=pa.table({id_column: ids} | columns | copied_columns | {id_column: ids}),
        group_counts=dict(
            zip([*names, None], [*group_counts, int((~is_comparable).sum())], strict=True)
        ),
        holdout_count=int(selection.holdout_mask.sum()),
        excluded_count=int(is_excluded.sum()),
        requested_count=top_count,
        cost=float(costs[sent_arms > 0].sum()),
        expected_gain=float(_compute_gains(proposal, selection)[~selection.holdout_mask].sum()),
        exploration=Exploration(
            int(is_explored.sum()),
            float(costs[is_explored].sum()),
            None if np.isnan(explored_gain) else explored_gain,
        )
        if options.explore
        else None,
        budgeted_row_count=policy.audience if policy.budget else None,
        input_paths=(*table.paths, *excluded_paths),
        warnings=tuple(warnings),
    )


def _to_row_count(fraction_or_count: float, total: int) -> int:
    return round(fraction_or_count * total) if fraction_or_count <= 1 else int(fraction_or_count)


def _get_group_names(audience: Audience) -> list[str]:
    options = audience.policy.targeting.options
    return [audience.results.control, *(option.treatment for option in options)]


def _read_exclusions(
    sources: Sequence[Any], id_column: str, keys: pa.Array, warnings: list[str]
) -> tuple[Mask, list[Path]]:
    """Return which of `keys` are in any of `sources`, and the files that were read."""
    is_excluded, paths = np.zeros(len(keys), bool), []
    for source in sources:
        table = open_table(source, expected_columns=[id_column])
        ids = read_ids(table, table.resolve_column(id_column, "--id"), duplicate_remedy=None)
        is_listed = (
            match_ids(keys, compute_id_keys(ids), table.name, warnings, allow_disjoint=True) >= 0
        )
        if not is_listed.any():
            warnings.append(
                f"No id of {table.name} is among the rows, so it excludes nobody. Check that both "
                "inputs use the same ids."
            )
        is_excluded |= is_listed
        paths += table.paths
    return is_excluded, paths


def _read_clusters(results: Results, table: Table, warnings: list[str]) -> dict[str, Any]:
    """Return the report's cluster column by name, or nothing if rows are independent."""
    name = results.method.cluster
    if name and table.has_column(name):
        return {name: read_ids(table, table.resolve_column(name, "--cluster"), None)}
    if name and results.provenance.settings.get("cluster"):
        raise InputError(
            f"The report has clusters, which --holdout and --explore keep whole, but {table.name} "
            f"has no column {name!r}. Add it."
        )
    if name:
        warnings.append(
            f"The report found that rows were assigned by {name!r}, but {table.name} has no such "
            "column, so rows are drawn one by one. Add it to keep each cluster whole."
        )
    return {}


def _get_budget(audience: Audience) -> float | None:
    """Return the report's budget, or its proportional part for fewer rows than --audience."""
    budget, planned_count = (
        audience.policy.budget,
        audience.results.provenance.settings.get("audience"),
    )
    return budget and budget * min(len(audience.tie_breakers) / (planned_count or 1), 1)


def _select_rows(
    audience: Audience, proposal: Proposal, draws: Draws, options: AssignOptions
) -> _Selection:
    """Draw the holdout and the explored rows, and spend the budget on the rows that are sent."""
    budget, holdout = _get_budget(audience), options.holdout or 0.0
    explored_arms = _draw_explored_arms(audience.eligibility, draws, options.explore or 0.0)
    explored_costs = select_by_arm(proposal.costs, explored_arms) * (explored_arms > 0)

    def select(threshold: float) -> _Selection:
        arms, is_held_out = proposal.arms, draws.holdout < threshold
        if budget:
            arms = proposal.fit_budget(budget, ~is_held_out, explored_costs, draws.tie_breakers)
        is_held_out &= arms > 0
        probability = threshold if holdout <= 1 else is_held_out.sum() / ((arms > 0).sum() or 1)
        return _Selection(arms, explored_arms * (arms == 0), is_held_out, float(probability))

    selection = select(holdout if holdout <= 1 else 0.0)
    # A number of rows needs its threshold. Under a budget, that moves as rows are added.
    for _ in range(MAX_HOLDOUT_ITERATIONS * (holdout > 1)):
        if selection.holdout_mask.sum() != holdout:
            uniforms = np.append(np.sort(draws.holdout[selection.recommended_arms > 0]), 1.0)
            selection = select(float(uniforms[min(int(holdout), len(uniforms) - 1)]))
    selected_count, holdout_count = (
        (selection.recommended_arms > 0).sum(),
        selection.holdout_mask.sum(),
    )
    is_too_small = min(holdout_count, selected_count - holdout_count) < MIN_ROW_COUNT
    if holdout and selected_count and is_too_small:
        raise UsageError(
            f"--holdout would hold out {holdout_count:,} of the {selected_count:,} recommended "
            f"rows, but a review needs {MIN_ROW_COUNT} held-out and {MIN_ROW_COUNT} treated rows. "
            "Change --holdout."
        )
    if budget and explored_costs @ (selection.recommended_arms == 0) > budget:
        raise UsageError(
            f"--explore {options.explore:g} alone would cost more than the budget of "
            f"{budget:,.10g}. Lower --explore."
        )
    return selection


def _draw_explored_arms(eligibility: Mask, draws: Draws, fraction: float) -> Ints:
    """Return the arm of each row if it is not recommended: each has an equal part of `fraction`."""
    arms = (1 + draws.explored_treatment * len(eligibility)).astype(np.intp)
    is_eligible = select_by_arm(eligibility * 1.0, arms) > 0
    return np.asarray(arms * (is_eligible & (draws.exploration < fraction)))


def _compute_gains(proposal: Proposal, selection: _Selection) -> Floats:
    arms = selection.recommended_arms
    gains = np.where(arms > 0, select_by_arm(proposal.gains, arms) + proposal.correction, 0)
    return np.asarray(gains.round(5 - int(np.floor(np.log10(np.abs(gains).max() or 1)))) + 0.0)


def _build_columns(
    audience: Audience,
    proposal: Proposal,
    selection: _Selection,
    is_comparable: Mask,
    explored_fraction: float | None,
) -> dict[str, Any]:
    names, arms = _get_group_names(audience), selection.recommended_arms
    propensities = np.where(
        arms > 0,
        (arms == np.arange(1, len(names))[:, None]) * (1 - selection.holdout_probability),
        audience.eligibility * (explored_fraction or 0.0) / len(audience.eligibility),
    )
    values = (
        pa.array(names).take(pa.array(selection.sent_arms, mask=~is_comparable)),
        pa.array(names).take(pa.array(arms, mask=~is_comparable)),
        _compute_gains(proposal, selection),
        propensities.sum(axis=0).round(6),
    )
    columns = dict(zip(ASSIGNMENT_COLUMNS, values, strict=True))
    if explored_fraction and len(propensities) > 1:
        for name, vector in zip(names[1:], propensities, strict=True):
            columns[f"{PROPENSITY_COLUMN}_{name}"] = vector.round(6)
    return columns
