"""The units of an assignment log, and the tables that are joined to them."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Floats, Ints, Mask
from ...config.prepare_options import PrepareOptions
from ...config.settings import MAX_TREATMENTS
from ...errors import InputError
from ...formatting import listed, plural, share
from ...io.arrays import as_trimmed_text
from ...io.categories import encode_labels
from ...io.columnar import ColumnarTable
from ...io.ids import compute_id_keys, find_rows, match_ids, read_ids, reject_rows
from ...io.names import match_columns
from ...results.flow import FlowStep, StepKind
from ..roles import normalize_boolean_key
from .columns import parse_columns, read_columns
from .times import Instants, TimeColumn, parse_instant

MATCH_RATE_ALPHA = 0.001  # the false alarm rate of the warning about unequal match rates


@dataclass(frozen=True)
class Groups:
    """Each row's group. Without a `column`, `names` is empty and every code is 0."""

    column: str | None
    names: tuple[str, ...]
    codes: Ints

    def count_step(self, kind: StepKind, counts: Floats | Mask, source: str = "") -> FlowStep:
        """Return a step that keeps `counts` units or events of each row."""
        sums = np.bincount(self.codes, counts, len(self.names)).astype(int).tolist()
        return FlowStep(kind, sum(sums), tuple(sums[: len(self.names)]), source)


@dataclass(frozen=True)
class Units:
    """One row for each unit, with its id in the first column of `table`."""

    table: pa.Table
    keys: pa.Array
    groups: Groups
    starts: Instants | None

    def take(self, rows: Ints) -> Units:
        return Units(
            self.table.take(rows),
            self.keys.take(rows),
            replace(self.groups, codes=self.groups.codes[rows]),
            self.starts and replace(self.starts, values=self.starts.values[rows]),
        )

    def add_column(self, name: str, values: pa.Array, source: str) -> Units:
        if match_columns(name, self.table.column_names):
            raise InputError(
                f"The column {name!r} from {source} has the name of another column of the "
                "output, with other values. Rename or remove one of them."
            )
        return replace(self, table=self.table.append_column(name, values))


def read_units(table: ColumnarTable, options: PrepareOptions) -> tuple[Units, list[FlowStep]]:
    """Return the distinct units of the assignment log `table`, and the steps that led to them."""
    id_column = table.resolve_column(options.id, "--id")
    ids = read_ids(table, id_column, duplicate_remedy=None)
    columns = read_columns(table, id_column)
    start_column, starts = _read_starts(table, columns, options.start, len(ids))
    columns |= parse_columns(
        table, {name: columns[name] for name in columns.keys() - {start_column}}
    )
    compared = {name: values for name, values in columns.items() if name != start_column}
    groups = _read_groups(table, compared, options.treatment, len(ids))
    if start_column and starts:
        zone = "UTC" if starts.has_zone else None
        columns[start_column] = pa.array(starts.values.astype(np.int64), pa.timestamp("ms", zone))
        if options.treatment:  # the other columns may then describe each exposure
            compared = {name: values for name, values in compared.items() if name == groups.column}
    rows = Units(pa.table({id_column: ids} | columns), compute_id_keys(ids), groups, starts)
    units = _keep_first_assignments(table, rows, compared)
    steps = [groups.count_step("read", np.ones(len(ids)), table.name)]
    if len(units.keys) < len(ids):
        steps.append(units.groups.count_step("distinct", np.ones(len(units.keys))))
    return units, steps


def _read_starts(
    table: ColumnarTable, columns: dict[str, pa.Array], start: str | None, row_count: int
) -> tuple[str | None, Instants | None]:
    """Return the column that `start` names, if any, and each row's start."""
    if start is None:
        return None, None
    if not table.has_column(start) and any(map(str.isdigit, start)):
        instant = parse_instant(start, "--start", f"a column of {table.name} or a date")
        return None, replace(instant, values=instant.values.repeat(row_count))
    name = table.resolve_column(start, "--start")
    if name not in columns:
        raise InputError(f"--start names {name!r}, which is the --id. Pass a column of dates.")
    column = TimeColumn(table, name)
    values = column.convert(columns[name])
    reject_rows(table, np.isnan(values), f"{name!r} is empty", "Give every unit its start.")
    return name, Instants(values, bool(column.has_zone))


def _encode_groups(column: str, values: pa.Array) -> tuple[Groups, set[str]] | None:
    """Return the groups in `values` and their keys, or None if there are too many."""
    labels = encode_labels(values)
    used_codes = np.unique(labels.codes)
    if len(used_codes) > 4 * MAX_TREATMENTS:  # a group may have several spellings
        return None
    keys = [
        normalize_boolean_key(labels.keys[code].as_py()) if code >= 0 else "" for code in used_codes
    ]
    distinct_keys, first_indices, indices = np.unique(keys, return_index=True, return_inverse=True)
    names = tuple(
        labels.raw_values[code].as_py() if code >= 0 else "(empty)"
        for code in used_codes[first_indices]
    )
    groups = Groups(column, names, indices[np.searchsorted(used_codes, labels.codes)])
    return (groups, set(distinct_keys)) if len(names) <= MAX_TREATMENTS + 1 else None


def _read_groups(
    table: ColumnarTable, columns: dict[str, pa.Array], treatment: str | None, row_count: int
) -> Groups:
    """Return the groups of `treatment`, or of the only column whose values look like groups."""
    if treatment:
        name = table.resolve_column(treatment, "--treatment")
        if not (encoded := name in columns and _encode_groups(name, columns[name])):
            raise InputError(
                f"--treatment names {name!r}, which is not a column of at most "
                f"{MAX_TREATMENTS + 1} groups. Pass the column of groups."
            )
        return encoded[0]
    candidates = [
        encoded
        for name, values in columns.items()
        if table.infer_head_type(name) in ("label", "number")
        and (encoded := _encode_groups(name, values))
        and len(encoded[1]) > 1
    ]
    if len(matches := [entry for entry in candidates if "control" in entry[1]] or candidates) == 1:
        return matches[0][0]
    return Groups(None, (), np.zeros(row_count, np.intp))


def _keep_first_assignments(
    table: ColumnarTable, rows: Units, compared: dict[str, pa.Array]
) -> Units:
    """Keep each id's earliest row. Raise if its rows differ in a column of `compared`."""
    first_rows = find_rows(rows.keys, rows.keys)
    if (first_rows == np.arange(len(first_rows))).all():
        return rows
    for name in sorted(compared, key=lambda name: name != rows.groups.column):
        is_group = name == rows.groups.column
        values = rows.groups.codes if is_group else np.asarray(as_trimmed_text(compared[name]))
        if len(conflicts := np.flatnonzero(values != values[first_rows])):
            row = int(conflicts[0])
            subject = f"{table.name} has {plural(len(np.unique(first_rows[conflicts])), 'unit')}"
            locations = table.format_positions([int(first_rows[row]), row])
            example = f"such as {rows.keys[row].as_py()!r} at {locations}"
            raise InputError(
                f"{subject} in two groups of {name!r}, {example}. The outcome of such a unit "
                "belongs to neither group. Keep only each unit's first assignment."
                if is_group
                else f"{subject} with repeated rows that differ in {name!r}, {example}. Keep one "
                "row for each id, or pass --treatment and --start COLUMN to keep the earliest."
            )
    order = np.argsort(rows.starts.values if rows.starts else first_rows, kind="stable")
    return rows.take(order[np.unique(first_rows[order], return_index=True)[1]])


def join_table(
    units: Units, table: ColumnarTable, id_name: str, warnings: list[str]
) -> tuple[Units, Mask]:
    """Return `units` with the columns of `table`, and which of them it has a row for."""
    id_column = table.resolve_column(id_name, "--id")
    remedy = "--join takes one row for each id: keep one, or pass the table as --events."
    keys = compute_id_keys(read_ids(table, id_column, remedy))
    rows = match_ids(units.keys, keys, table.name, warnings)
    is_matched, indices = rows >= 0, pa.array(rows, mask=rows < 0)
    for name, values in parse_columns(table, read_columns(table, id_column)).items():
        values = values.take(indices)
        if name in units.table.column_names:
            texts = (
                as_trimmed_text(array) for array in (values, units.table[name].combine_chunks())
            )
            if np.asarray(pc.equal(*texts))[is_matched].all():
                continue
        units = units.add_column(name, values, table.name)
    return units, is_matched


def describe_unmatched_units(groups: Groups, step: FlowStep) -> list[str]:
    """Return a warning if the table of `step` lacks units, which says if groups differ in that."""
    if not (unmatched_count := len(groups.codes) - step.count):
        return []
    from scipy.stats import chi2_contingency

    problem = f"{step.source} has no row for {plural(unmatched_count, 'unit')}"
    sizes = np.bincount(groups.codes, minlength=len(groups.names))
    present = np.flatnonzero(sizes)
    if len(present) > 1 and step.count:
        matched, sizes = np.array(step.group_counts)[present], sizes[present]
        if chi2_contingency([matched, sizes - matched]).pvalue < MATCH_RATE_ALPHA:
            rates = [
                f"{share(rate, 1)} of {groups.names[index]!r}"
                for index, rate in zip(present, matched / sizes, strict=True)
            ]
            return [
                f"{problem}, and its match rate differs between groups: {listed(rates, 8)}. It "
                "was probably made after assignment, so dropping those units or adjusting for its "
                "columns would bias the effect. Export it for every assigned unit."
            ]
    return [f"{problem}. They are kept, with its columns empty."]
