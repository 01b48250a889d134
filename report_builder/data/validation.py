"""Checks of a table's profile and sample. Each raises `InputError` with the cause."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..arrays import MIN_ROW_COUNT
from ..config.constraints import (
    MAX_WEIGHT,
    MIN_CLUSTER_COUNT,
    find_groups_with_few_clusters,
    find_small_groups,
)
from ..config.settings import MAX_TREATMENTS, Settings
from ..errors import InputError, NotANumberError
from ..formatting import quoted
from ..io.execution import Job, ReaderFactory
from ..io.table import Chunk, ReadRequest, Table
from ..nuisance.batch import Batch
from ..nuisance.population import merge_aggregates
from .complete_rows import check_group_count
from .multiplicity import MAX_TOTAL_COUNT
from .profiling import InvalidRows, Profile
from .roles import Roles

MAX_ABS_OUTCOME = 1e30
# The fraction of rows that --drop-missing may drop because a secondary outcome is missing.
MAX_SECONDARY_DROP_FRACTION = 0.01
PREPARE_HINT = (
    "`causal-report prepare` gives 0 to units without events, and leaves out those that joined too "
    "late to have any."
)


def add_option_hint(error: NotANumberError, roles: Roles) -> InputError:
    """Return `error` with the next step that suits the role of its column."""
    if error.column == roles.outcome:
        return InputError(f"{error} If the outcome is categorical, set --positive-class.")
    if error.column in roles.summed_outcomes:
        return InputError(
            f"{error} A secondary outcome must be a number, 0/1, yes/no or true/false."
        )
    if error.column in roles.features or error.column in roles.breakdowns:
        return InputError(f"{error} If the column is categorical, list it in --categorical.")
    return error


def _describe_rows(table: Table, rows: InvalidRows) -> str:
    prefix = "" if rows.count == len(rows.first_positions) else "first at "
    noun = "row" if rows.count == 1 else "rows"
    return f"{rows.count:,} {noun} ({prefix}{table.format_positions(rows.first_positions)})"


def _suggest_missing_value_remedy(profile: Profile, roles: Roles) -> str:
    if not profile.row_counts:
        return "No complete row is left. Check these columns."
    remedy = "Fill them in, or drop those rows with --drop-missing."
    first_position = min(rows.first_positions[0] for rows in profile.missing_rows.values())
    if first_position >= profile.rows_read - len(profile.row_counts) - 1:
        return f"{remedy} If the table ends with totals, remove them."
    if roles.outcome in profile.missing_rows:
        return f"{remedy} If a blank outcome means no event, do neither. {PREPARE_HINT}"
    return remedy


def check_rows(profile: Profile, table: Table, roles: Roles, settings: Settings) -> None:
    """Reject missing values, an empty table, and invalid weights, propensities or costs."""
    describe, missing = partial(_describe_rows, table), profile.missing_rows
    secondary_columns = [column for column in roles.summed_outcomes if column != roles.outcome]
    primary_count = sum(
        rows.count for name, rows in missing.items() if name not in secondary_columns
    )
    max_count = primary_count + MAX_SECONDARY_DROP_FRACTION * (
        profile.row_counts.total() + profile.dropped_counts.total()
    )
    for column in secondary_columns:
        if column in missing and missing[column].count > max_count:
            raise InputError(
                f"{column!r} is missing or infinite in {describe(missing[column])}, and dropping "
                f"those rows would change the result for {roles.outcome!r}. Fill them in, or "
                f"build a separate report for this outcome. {PREPARE_HINT}"
            )
    if missing and not (settings.drop_missing and profile.row_counts):
        details = "; ".join(f"{column!r} in {describe(rows)}" for column, rows in missing.items())
        next_step = _suggest_missing_value_remedy(profile, roles)
        raise InputError(f"Values are missing or infinite: {details}. {next_step}")
    weight_hint = "--weight must hold sampling weights: how many rows each one represents."
    if profile.invalid_weights.count:
        raise InputError(
            f"{roles.weight!r} is below zero or above {MAX_WEIGHT:g} in "
            f"{describe(profile.invalid_weights)}. {weight_hint}"
        )
    if empty_groups := sorted(profile.zero_weight_groups.difference(profile.row_counts)):
        scope = f"every row of {quoted(empty_groups)}" if profile.row_counts else "every row"
        raise InputError(f"{roles.weight!r} is zero in {scope}. {weight_hint}")
    if not profile.row_counts:
        raise InputError(f"{table.name} has no rows. Pass a table with data.")
    if profile.invalid_propensities.count:
        raise InputError(
            f"The propensities are invalid in {describe(profile.invalid_propensities)}. Each must "
            "be in [0, 1], they must sum to at most 1, and the row's own group must have a "
            "probability above 0. Correct the --propensity column."
        )
    if profile.negative_costs.count:
        raise InputError(
            f"A cost is below zero in {describe(profile.negative_costs)}. "
            f"Correct {quoted(roles.cost_columns, conjunction='or')}."
        )
    check_group_count(len(profile.row_counts), roles.treatment)


def check_outcome(profile: Profile, sample: Chunk, roles: Roles, settings: Settings) -> None:
    """Reject an outcome that is constant, out of range, or never the positive class."""
    if roles.positive_class is not None and profile.max_outcome == 0:
        choices = quoted(sorted(sample.labels[roles.outcome].raw_values.to_pylist()), 52, "")
        raise InputError(
            f"No row of {roles.outcome!r} is {settings.positive_class!r}. "
            f"Set --positive-class to one of: {choices}."
        )
    if profile.min_outcome == profile.max_outcome:
        raise InputError(
            f"{roles.outcome!r} is the same in every row, so no effect can be estimated. "
            "Check --outcome, and that the outcomes have been filled in."
        )
    if profile.max_abs_outcome > MAX_ABS_OUTCOME:
        raise InputError(
            f"{roles.outcome!r} has values beyond {MAX_ABS_OUTCOME:g} in magnitude. "
            "If they are sentinels for missing values, replace them with empty values."
        )


def check_counts(table: Table, column: str, open_reader: ReaderFactory) -> int:
    """Reject a --count `column` with invalid or too large values. Return the table's row count."""

    def summarize_chunk(chunk: Chunk) -> list[Any]:
        counts = chunk.numbers[column]
        is_valid = np.isfinite(counts) & (counts >= 0) & (counts == np.floor(counts))
        invalid_rows = InvalidRows.from_positions(chunk.get_positions()[~is_valid])
        return [chunk.row_count, float(counts[is_valid].sum(dtype=float)), invalid_rows]

    reader = open_reader(table, ReadRequest(numbers=(column,)))
    summary = reader.run(Job(summarize_chunk, merge_aggregates))
    row_count, total, invalid_rows = summary or (0, 0, InvalidRows())
    if invalid_rows.count:
        raise InputError(
            f"{column!r} is missing, negative or not a whole number in "
            f"{_describe_rows(table, invalid_rows)}. --count must hold how many identical rows "
            "each one stands for. For sampling weights, use --weight."
        )
    if not 0 < total <= MAX_TOTAL_COUNT:
        raise InputError(
            f"{column!r} sums to {total:,.0f}, and --count takes 1 to {MAX_TOTAL_COUNT:,} rows in "
            "all. Check the column, or summarize a random sample of the units."
        )
    return int(row_count)


def check_clusters(sample: Batch, group_names: Iterable[str], roles: Roles) -> None:
    """Reject a group with too few clusters for a standard error."""
    if sample.clusters is None:
        return
    masks = {name: sample.arm == arm for arm, name in enumerate(group_names)}
    if cluster_counts := find_groups_with_few_clusters(sample.clusters.index, masks):
        name, count = next(iter(cluster_counts.items()))
        raise InputError(
            f"The rows of {name!r} fall in only {count} of the clusters of {roles.cluster!r}, "
            f"and standard errors need at least {MIN_CLUSTER_COUNT}. "
            "Pass a finer column to --cluster."
        )


def resolve_groups(profile: Profile, roles: Roles, settings: Settings) -> dict[str, str]:
    """Map each group's key to its most frequent raw value: control first, then natural order."""
    names: dict[str, str] = {}
    counts = profile.raw_value_counts
    for key, raw_value in sorted(counts, key=lambda pair: (-counts[pair], pair)):
        names.setdefault(key, raw_value)
    keys = sorted(names, key=_get_natural_sort_key)
    choices = quoted((names[key] for key in keys), MAX_TREATMENTS + 2, "")
    controls = [key for key in keys if key in roles.control_keys]
    if len(keys) < 2:
        raise InputError(
            f"{roles.treatment!r} has one group, {choices}. Expected treated and control rows."
        )
    if len(controls) != 1:
        problem = (
            f"Cannot infer which group of {roles.treatment!r} is the control."
            if settings.control is None
            else f"No row of {roles.treatment!r} is {settings.control!r}."
        )
        raise InputError(f"{problem} Set --control to one of: {choices}.")
    if small_groups := find_small_groups({names[key]: profile.row_counts[key] for key in keys}):
        raise InputError(
            f"Fewer than {MIN_ROW_COUNT} rows have {roles.treatment!r} equal to "
            f"{quoted(small_groups, MAX_TREATMENTS + 2, '')}. So few rows give no estimate, and "
            "a report on them could reveal a person's outcome. Correct the value if it is a typo, "
            "or remove those rows. If a row summarizes several units, pass their number to --count."
        )
    return {key: names[key] for key in controls + keys}


def _get_natural_sort_key(key: str) -> tuple[float, str]:
    """Order numeric keys by value, before all other keys."""
    try:
        number = float(key)
    except ValueError:
        number = math.inf
    return (number if math.isfinite(number) else math.inf, key)
