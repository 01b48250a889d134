"""`prepare_table`, which runs the steps of `prepare` in order."""

import os
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any, NamedTuple
from warnings import warn

import numpy as np
import pandas as pd
import pyarrow as pa

from ...arrays import Floats, Ints
from ...config.descriptors import with_signature
from ...config.parsers import expand_user_path
from ...config.prepare_options import PrepareArguments, PrepareOptions
from ...config.settings import Dialect, check_option_names, parse_group
from ...errors import InputError
from ...formatting import plural
from ...io.columnar import ColumnarTable
from ...io.execution import require_unchanged
from ...io.factory import open_table
from ...io.ids import find_rows, find_unmatched_group, match_ids
from ...io.output import TABLE_FORMATS, write_table
from ...results.flow import Flow, FlowStep, StepKind
from ...results.storage.serialization import serialize_json
from ...runtime.files import check_output_paths
from .events import EventTotals, sum_events
from .flow_metadata import METADATA_KEY
from .follow_up import find_closed_windows
from .times import DAY
from .units import Units, describe_unmatched_units, join_table, read_units


class PreparedTable(NamedTuple):
    table: pa.Table
    flow: Flow
    warnings: list[str]


@with_signature(PrepareArguments)
def prepare_table(assignment: Any, **options: Any) -> pd.DataFrame:
    """Build one row for each unit from an assignment log, tables to join and a table of events.

        table = prepare_table("assignment.csv", id="customer", join="scores.csv",
                              events="orders.csv", sum=["revenue"],
                              start="assigned_at", event_time="ordered_at", window=14)

    Args:
        assignment: A path or frame with each unit's id and group. Like `join` and `events`, it
            may be anything that `build_report` reads.
        **options: The options of `causal-report prepare`, with underscores for dashes. `id` is
            required. A file is written only if `output` is set.

    Returns:
        The columns of `assignment` and `join`. With `events`, also each column of `sum`,
        "event_count" and "has_event"; with `pre_window`, also "pre_COLUMN" and "pre_event_count".
        Its `attrs` carry the counts of each step, which a report on it shows. What the command
        prints as a warning is issued as a `UserWarning`.

    Raises:
        UsageError: An option is unknown or invalid, or `as_of` is needed.
        InputError: A table cannot be read, or its ids or times cannot be matched safely.
        OutputError: A path of `output` cannot be written.
    """
    check_option_names(options, " for prepare", [PrepareOptions, Dialect])
    table, flow, warnings = build_unit_table(
        assignment, parse_group(PrepareOptions, options), parse_group(Dialect, options)
    )
    for message in warnings:
        warn(message, stacklevel=2)
    frame: pd.DataFrame = table.to_pandas()
    frame.attrs[METADATA_KEY] = serialize_json(flow)
    return frame


def build_unit_table(assignment: Any, options: PrepareOptions, dialect: Dialect) -> PreparedTable:
    """Return the table of units, and write it to `options.output`."""
    options.validate()
    output_paths = list(map(expand_user_path, options.output))
    input_paths = [
        expand_user_path(source)
        for source in (assignment, options.events, *options.join)
        if isinstance(source, str | os.PathLike)
    ]
    check_output_paths(output_paths, TABLE_FORMATS, input_paths)
    with ExitStack() as stack:

        def open_source(source: Any, *columns: str | None) -> ColumnarTable:
            names = [options.id, *filter(None, columns)]
            table = open_table(source, expected_columns=names, **asdict(dialect))
            stack.enter_context(require_unchanged(table))
            input_paths.extend(table.paths)
            return table

        prepared = _run_steps(
            open_source(assignment, options.treatment, options.start),
            list(map(open_source, options.join)),
            None
            if options.events is None
            else open_source(options.events, options.event_time, *options.sum),
            options,
        )
    metadata = {METADATA_KEY: serialize_json(prepared.flow)}
    write_table(prepared.table.replace_schema_metadata(metadata), output_paths, input_paths)
    return prepared


def _run_steps(
    assignment: ColumnarTable,
    joined_tables: list[ColumnarTable],
    events: ColumnarTable | None,
    options: PrepareOptions,
) -> PreparedTable:
    warnings: list[str] = []
    units, unit_steps = read_units(assignment, options)
    matches = []
    for table in joined_tables:
        units, is_matched = join_table(units, table, options.id, warnings)
        matches.append((table.name, is_matched))
    kept_rows, as_of = np.arange(len(units.keys)), None
    event_steps: list[FlowStep] = []
    if events:
        totals = sum_events(events, units, options)
        rows = match_ids(units.keys, totals.keys, events.name, warnings)
        if units.starts:
            _check_event_times(units, totals, rows, events.name, warnings)
            is_closed, as_of = find_closed_windows(units.starts, totals, options, warnings)
            unit_steps.append(units.groups.count_step("closed", is_closed))
            units = units.take(kept_rows := np.flatnonzero(is_closed))
        units, event_steps = _add_totals(units, totals, events.name, warnings)
    for name, is_matched in matches:
        unit_steps.append(units.groups.count_step("joined", is_matched[kept_rows], name))
        warnings += describe_unmatched_units(units.groups, unit_steps[-1])
    if not units.groups.column:
        warnings.append(
            f"The values of {assignment.name} do not show which column holds the groups, so the "
            "groups were not compared. Add --treatment."
        )
    flow = Flow(
        units.groups.column,
        units.groups.names,
        tuple(unit_steps),
        tuple(event_steps),
        len(kept_rows),
        options.window,
        options.pre_window,
        as_of,
    )
    return PreparedTable(units.table, flow, warnings)


def _check_event_times(
    units: Units, totals: EventTotals, rows: Ints, source: str, warnings: list[str]
) -> None:
    untimed_counts = _take_totals(totals, "untimed", rows)
    if untimed_count := int(untimed_counts.sum()):
        raise InputError(
            f"--event-time is empty in {plural(untimed_count, 'row')} of {source}, such as "
            f"one of id {units.keys[untimed_counts.argmax()].as_py()!r}. Give each event its "
            "time, or remove it."
        )
    if totals.has_dates_only and units.starts and (units.starts.values % DAY).any():
        warnings.append(
            f"The events of {source} have dates without times, so each window begins at the "
            "midnight before the unit's start."
        )


def _take_totals(totals: EventTotals, name: str, rows: Ints) -> Floats:
    """Return the aggregate `name` at `rows`, with 0 for index -1."""
    return np.append(totals.columns[name], 0)[rows]


def _add_totals(
    units: Units, totals: EventTotals, source: str, warnings: list[str]
) -> tuple[Units, list[FlowStep]]:
    """Return `units` with the sums and counts of their events, and the steps of the events."""
    rows = find_rows(units.keys, totals.keys)
    steps = [
        FlowStep("read", int(totals.columns["all"].sum()), source=source),
        units.groups.count_step("matched", _take_totals(totals, "all", rows)),
    ]
    if (group := find_unmatched_group(rows >= 0, units.groups.codes)) is not None:
        warnings.append(
            f"{source} has no event of any unit in {units.groups.names[group]!r}. If it was "
            "exported for the other groups only, the effect would be wrong: export it for all."
        )
    periods: dict[StepKind, str] = {"window": "", "pre_window": "pre_"}
    for period, prefix in periods.items():
        if period not in totals.columns:
            continue
        counts = _take_totals(totals, period, rows)
        for index, name in enumerate(totals.summed_columns):
            sums = _take_totals(totals, f"{period} {index}", rows)
            units = units.add_column(prefix + name, pa.array(sums), source)
            present_counts = _take_totals(totals, f"{period} {index} present", rows)
            if not prefix and (empty_count := (counts - present_counts).sum()):
                warnings.append(
                    f"{name!r} is empty in {plural(empty_count, 'event')} of {source}. They count "
                    "as events, and add nothing to the sum."
                )
        units = units.add_column(f"{prefix}event_count", pa.array(counts.astype(int)), source)
        if not prefix:
            units = units.add_column("has_event", pa.array((counts > 0).astype(int)), source)
        if units.starts:
            steps.append(units.groups.count_step(period, counts))
            if not counts.any():
                warnings.append(
                    f"No event of {source} is in any unit's --{period.replace('_', '-')}. Check "
                    "--start, --event-time, and the period that the events were exported for."
                )
    return units, steps
