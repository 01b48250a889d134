"""Reading and validating a review's inputs, and joining assignments to outcomes by id."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.stats import binomtest

from .. import formatting
from ..arrays import MIN_ROW_COUNT, Floats, Ints, Mask
from ..data.complete_rows import encode_class_outcome
from ..data.roles import get_group_key, normalize_boolean_key
from ..errors import InputError, UsageError
from ..io.arrays import encode_dictionary
from ..io.ids import (
    compute_id_keys,
    find_unmatched_group,
    match_ids,
    read_ids,
    reject_rows,
    unescape_formulas,
)
from ..io.table import Labels, Table
from ..results.review import ReviewParameters
from .assignment_table import (
    ASSIGNMENT_COLUMNS,
    GAIN_COLUMN,
    PROPENSITY_COLUMN,
    RECOMMENDED_COLUMN,
    REPORT_COLUMN,
    TREATMENT_COLUMN,
)
from .audience import read_chunks, read_numbers, read_prices
from .review import ReviewRows

COLUMN_PURPOSE = "a list from causal-report assign"
HOLDOUT_ALPHA = 1e-5  # the probability of refusing an unmodified list for its holdout's size
RESTORE_LIST = "Pass the list unmodified, as assign wrote it."


def join_outcomes(
    assignments: Table,
    outcomes: Table,
    id_column: str,
    terms: ReviewParameters,
    absent_value: str | None,
    guardrails: Sequence[str],
) -> ReviewRows:
    """Return the recommended rows of `assignments`, each with its outcome.

    `absent_value` is the outcome of ids that `outcomes` lacks. If None, such ids are an error.
    """
    if missing := [column for column in ASSIGNMENT_COLUMNS if not assignments.has_column(column)]:
        raise InputError(
            f"{assignments.name} has no column {missing[0]!r}. Pass the list that "
            "`assign --holdout` wrote first, and the outcomes second."
        )
    ids = _read_id_keys(assignments, id_column, RESTORE_LIST)
    _check_report_id(assignments, terms.report_id)
    assigned_arms = _read_arms(assignments, TREATMENT_COLUMN, terms)
    arms = _read_arms(assignments, RECOMMENDED_COLUMN, terms)
    columns = read_numbers(assignments, [GAIN_COLUMN, PROPENSITY_COLUMN], COLUMN_PURPOSE)
    is_explorable = (arms == 0) & (columns[PROPENSITY_COLUMN] > 0)
    reject_rows(
        assignments,
        (assigned_arms > 0) & (assigned_arms != arms) & ~is_explorable,
        f"{TREATMENT_COLUMN!r} is not what was recommended",
        RESTORE_LIST,
    )
    for name, values in columns.items():
        is_missing = (arms > 0) & ~np.isfinite(values)
        reject_rows(assignments, is_missing, f"{name!r} is empty", RESTORE_LIST)
    rows = np.flatnonzero(arms > 0)
    treated_mask = assigned_arms[rows] > 0
    cluster_codes = _read_cluster_codes(assignments, terms.cluster, rows)
    _check_holdout(assignments, treated_mask, columns[PROPENSITY_COLUMN][rows], cluster_codes)
    outcome_ids = _read_id_keys(outcomes, id_column, "Sum the rows of each id, or keep only one.")
    indices = match_ids(ids, outcome_ids, outcomes.name)[rows]
    absent_ids = ids.take(rows[indices < 0])
    outcome = _read_outcomes(outcomes, terms, indices, absent_value)
    if len(absent_ids) and (absent_value is None or len(absent_ids) == len(rows)):
        remedy = (
            "Check --id, and that both inputs format ids alike."
            if len(absent_ids) == len(rows)
            else "If it omits the ids without an outcome, add --absent-means 0."
        )
        raise InputError(
            f"{outcomes.name} lacks {len(absent_ids):,} of the {len(rows):,} recommended ids, such "
            f"as {absent_ids[0].as_py()!r}. {remedy}"
        )
    if (group := find_unmatched_group(indices >= 0, treated_mask * 1)) is not None:
        raise InputError(
            f"{outcomes.name} has none of the {'treated' if group else 'held-out'} ids, so it "
            "seems to cover only one group. Export the outcomes of both. If that group really has "
            "no outcome, list its ids with the outcome 0."
        )
    price_columns = read_prices(assignments, terms.prices)
    return ReviewRows(
        arms=arms[rows],
        treated_mask=treated_mask,
        expected_gain=columns[GAIN_COLUMN][rows],
        outcome=outcome,
        price_columns={name: values[rows] for name, values in price_columns.items()},
        absent_count=len(absent_ids),
        recommended_fraction=len(rows) / len(ids),
        explored_count=int(np.count_nonzero((arms == 0) & (assigned_arms > 0))),
        cluster_codes=cluster_codes,
        guardrails=_read_guardrails(outcomes, guardrails, indices),
    )


def _check_report_id(assignments: Table, report_id: str | None) -> None:
    """Raise if the list names another report. That of an earlier release names none."""
    if report_id and assignments.has_column(REPORT_COLUMN):
        column = assignments.resolve_column(REPORT_COLUMN, "The list")
        keys = compute_id_keys(read_ids(assignments, column, None))
        reject_rows(
            assignments,
            np.asarray(pc.not_equal(keys, report_id)),
            f"{assignments.name} was made from another report: {REPORT_COLUMN!r} is not "
            f"{report_id!r}",
            "Pass the report that made the list, since its prices and its promise apply.",
        )


def _read_cluster_codes(assignments: Table, column: str | None, rows: Ints) -> Ints | None:
    """Return the cluster of each of `rows`, or None if the list was drawn row by row."""
    if not (column and assignments.has_column(column)):
        return None
    keys = compute_id_keys(
        read_ids(assignments, assignments.resolve_column(column, "--cluster"), None)
    )
    return encode_dictionary(pc.utf8_lower(keys).take(rows))[0]


def _read_guardrails(table: Table, names: Sequence[str], indices: Ints) -> dict[str, Floats]:
    """Return the columns `names` at the row `indices` of `table`, with 0 for index -1."""
    columns = read_numbers(
        table, [table.resolve_column(name, "--guardrail") for name in names], "--guardrail"
    )
    for name, values in columns.items():
        is_missing = np.isin(np.arange(len(values)), indices) & ~np.isfinite(values)
        reject_rows(table, is_missing, f"{name!r} is empty", "Set it for each recommended id.")
    return {name: np.append(values, 0)[indices] for name, values in columns.items()}


def _read_id_keys(table: Table, id_column: str, duplicate_remedy: str) -> pa.Array:
    ids = read_ids(table, table.resolve_column(id_column, "--id"), duplicate_remedy)
    return compute_id_keys(ids)


def _read_arms(assignments: Table, column: str, terms: ReviewParameters) -> Ints:
    """Return the arm that `column` names in each row. A missing value is arm 0."""
    arm_by_key = {
        get_group_key(name): arm for arm, name in enumerate((terms.control, *terms.treatments))
    }
    arm_chunks = []
    for chunk in read_chunks(assignments, {column: "label"}, COLUMN_PURPOSE):
        labels = chunk.labels[column]
        names = unescape_formulas(labels.raw_values.cast(pa.string())).to_pylist()
        arm_by_code = np.array([*(arm_by_key.get(get_group_key(name), -1) for name in names), 0])
        arm_chunks.append(arm_by_code[labels.codes])
    arms: Ints = np.hstack(arm_chunks)
    remedy = f"Pass a list from this report, which has {formatting.quoted(terms.treatments)}."
    reject_rows(assignments, arms < 0, f"{column!r} names no group of the report", remedy)
    return arms


def _check_holdout(
    assignments: Table, treated_mask: Mask, propensities: Floats, cluster_codes: Ints | None
) -> None:
    """Require a holdout of sufficient size that is consistent with `propensities`."""
    name, row_count, holdout_count = assignments.name, len(treated_mask), int((~treated_mask).sum())
    if not row_count:
        raise InputError(f"{name} recommends treating nobody, so there are no rows to review.")
    if not holdout_count:
        raise InputError(
            f"{name} has no holdout: every recommended row was treated, so the effect cannot be "
            "estimated. Create the next list with --holdout."
        )
    if min(holdout_count, row_count - holdout_count) < MIN_ROW_COUNT:
        raise InputError(
            f"{name} has {holdout_count:,} held-out and {row_count - holdout_count:,} treated "
            f"rows, but a review needs {MIN_ROW_COUNT} of each. Change --holdout for the next list."
        )
    propensity = float(propensities.mean())
    is_valid = np.ptp(propensities) < 0.002 and 0 < propensity < 1
    is_drawn = ~treated_mask
    if cluster_codes is not None:  # each cluster is one draw
        is_drawn = is_drawn[np.unique(cluster_codes, return_index=True)[1]]
    draw_count, hit_count = len(is_drawn), int(is_drawn.sum())
    if not is_valid or binomtest(hit_count, draw_count, 1 - propensity).pvalue < HOLDOUT_ALPHA:
        raise InputError(
            f"{formatting.share(holdout_count / row_count, 1)} of the recommended rows of {name} "
            f"are held out, which its column {PROPENSITY_COLUMN!r} does not explain. Rows that "
            f"were changed, removed or added from another list bias the estimate. {RESTORE_LIST}"
        )


def _read_outcomes(
    table: Table, terms: ReviewParameters, indices: Ints, absent_value: str | None
) -> Floats:
    """Return the outcomes at the row `indices` of `table`, with `absent_value` for index -1."""
    column, is_class = terms.outcome.column, terms.outcome.is_class
    if positive_key := terms.positive_class and get_group_key(terms.positive_class):
        chunks = list(read_chunks(table, {column: "label"}, "the report's outcome"))
        values = np.hstack(
            [encode_class_outcome(chunk.labels[column], positive_key) for chunk in chunks]
        )
        fill_value = float(get_group_key(absent_value) == positive_key)
        if not (fill_value or (values == 1).any()):
            raise InputError(
                f"No row of {column!r} in {table.name} is {terms.positive_class!r}, the report's "
                "--positive-class. Use the same outcome labels as the report's input."
            )
        if terms.outcome_classes:
            labels = [chunk.labels[column] for chunk in chunks]
            known_keys = {positive_key, *terms.outcome_classes.keys}
            _check_classes(table, terms, labels, known_keys, indices)
            if absent_value and get_group_key(absent_value) not in {"0", *known_keys}:
                raise UsageError(
                    f"--absent-means takes 0, {formatting.quoted(sorted(known_keys), 12, 'or')}, "
                    f"but got {absent_value!r}."
                )
    else:
        values = read_numbers(table, [column], "the report's outcome")[column]
        try:
            fill_value = float(get_group_key(absent_value or 0))
        except ValueError:
            fill_value = np.nan
        if not np.isfinite(fill_value) or (is_class and fill_value not in (0, 1)):
            expected = "0 or 1" if is_class else "a number, such as 0"
            raise UsageError(f"--absent-means takes {expected}, but got {absent_value!r}.")
    is_used = np.zeros(len(values), bool)
    is_used[indices[indices >= 0]] = True
    remedy = "Set an outcome for each recommended id."
    reject_rows(table, is_used & ~np.isfinite(values), f"{column!r} is empty", remedy)
    if is_class:
        is_invalid = is_used & (values != 0) & (values != 1)
        remedy = "The report's outcome is binary, so use 0 or 1 for each id."
        reject_rows(table, is_invalid, f"{column!r} is neither 0 nor 1", remedy)
    return np.asarray(np.append(values, fill_value)[indices])


def _check_classes(
    table: Table,
    terms: ReviewParameters,
    labels: Sequence[Labels],
    known_keys: set[str],
    indices: Ints,
) -> None:
    """Raise if the rows `indices` have more unknown labels than the report's rare ones explain."""
    assert terms.outcome_classes is not None

    def name_unknown_labels(chunk: Labels) -> NDArray[Any]:
        pairs = zip(chunk.keys.to_pylist(), chunk.raw_values.to_pylist(), strict=True)
        names = ["" if normalize_boolean_key(key) in known_keys else name for key, name in pairs]
        return np.array([*names, ""], object).take(chunk.codes)

    unknown_names = np.hstack(list(map(name_unknown_labels, labels)))[indices[indices >= 0]]
    unknown_names = unknown_names[unknown_names != ""]
    if len(unknown_names) > 2 * terms.outcome_classes.other_share * len(indices):
        raise InputError(
            f"{terms.outcome.column!r} in {table.name} has labels that the report did not know, in "
            f"{formatting.plural(len(unknown_names), 'row')}: "
            f"{formatting.quoted(sorted(set(unknown_names)), 4)}. They would count as not "
            f"{terms.positive_class!r}. Use {formatting.quoted(sorted(known_keys), 12, 'or')}."
        )
