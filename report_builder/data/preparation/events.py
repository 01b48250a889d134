"""Summing a table of events by id on DuckDB. The events are streamed, and never held whole."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from types import SimpleNamespace

import duckdb
import numpy as np
import pyarrow as pa

from ...arrays import Floats
from ...config.prepare_options import PrepareOptions
from ...errors import InputError, NotANumberError, OutputError
from ...io.columnar import ColumnarTable
from ...io.conversion import Block
from ...io.ids import compute_id_keys, reject_rounded_ids, reject_rows
from ...io.table import ReadRequest
from .times import DAY, TimeColumn, parse_instant, require_same_zones
from .units import Units

MEMORY_LIMIT = "512MB"  # beyond this, DuckDB spills to a temporary directory


@dataclass(frozen=True)
class EventTotals:
    """Aggregates by distinct id of the events, including ids that are no unit."""

    keys: pa.Array
    # "all", "untimed", "first", "last"; and for "window" and "pre_window", PERIOD, "PERIOD N" and
    # "PERIOD N present" are the event count, and the sum and count of summed column N.
    columns: dict[str, Floats]
    summed_columns: tuple[str, ...]
    has_dates_only: bool  # whether no event of the first block has a time of day


class _EventReader:
    """Converts blocks of events to batches with the columns "key", "time", "0", "1" and so on."""

    def __init__(self, table: ColumnarTable, options: PrepareOptions) -> None:
        self._table, self._id_column = table, table.resolve_column(options.id, "--id")
        self.summed_columns = tuple(
            dict.fromkeys(table.resolve_column(name, "--sum") for name in options.sum)
        )
        table.register_used_columns(self.summed_columns)
        self._converter = table.create_converter(ReadRequest(numbers=self.summed_columns))
        self._columns = [self._id_column, *self.summed_columns]
        self.times: TimeColumn | None = None
        if options.event_time:
            self._columns.append(table.resolve_column(options.event_time, "--event-time"))
            self.times = TimeColumn(table, self._columns[-1])
        self.error: BaseException | None = None

    def iter_batches(self) -> Iterator[pa.RecordBatch]:
        try:
            yield from map(self._convert_block, self._table.iter_blocks(self._columns))
        except (Exception, KeyboardInterrupt) as error:  # DuckDB would keep only its text
            self.error = error

    def _convert_block(self, block: Block) -> pa.RecordBatch:
        ids = block.arrays[self._id_column]
        reject_rounded_ids(self._table, self._id_column, ids, block.start)
        columns = {"key": compute_id_keys(pa.chunked_array([ids]))}
        if self.times:
            times = self.times.convert(block.arrays[self._columns[-1]], block.start)
            columns["time"] = pa.array(times, from_pandas=True)
        for index, name in enumerate(self.summed_columns):
            try:
                amounts = self._converter.convert_numbers(name, block.arrays[name], block.start)
            except NotANumberError as error:
                raise InputError(f"{error} Correct it in {self._table.name}.") from None
            is_infinite, remedy = np.isinf(amounts), "Correct or remove those events."
            reject_rows(self._table, is_infinite, f"{name!r} is infinite", remedy, block.start)
            columns[str(index)] = pa.array(amounts.astype(np.float64), from_pandas=True)
        return pa.record_batch(columns)


def sum_events(table: ColumnarTable, units: Units, options: PrepareOptions) -> EventTotals:
    """Sum the events of each id in [start, start + window) and [start - pre_window, start)."""
    reader = _EventReader(table, options)
    batches = reader.iter_batches()
    if (first_batch := next(batches, None)) is None:
        raise reader.error or InputError(f"{table.name} has no rows. Pass a table of events.")
    conditions, has_dates_only = {"window": "true"}, False
    aggregates = {"all": "count(*)"}
    source = "events"
    starts: Floats = np.zeros(len(units.keys))
    if units.starts:
        starts, times = units.starts.values, np.asarray(first_batch["time"].drop_null())
        # An event that is dated on the day of the start may follow it, so it is never a feature.
        if has_dates_only := not (times % DAY).any():
            starts = starts // DAY * DAY
        source, conditions = "events LEFT JOIN units USING (key)", _build_conditions(options)
        aggregates |= {
            "untimed": "count(*) - count(time)",
            "first": "min(time)",
            "last": "max(time)",
        }
    for period, condition in conditions.items():
        aggregates[period] = f"count(*) FILTER ({condition})"
        for index in range(len(reader.summed_columns)):
            aggregates[f"{period} {index}"] = f'ifnull(fsum("{index}") FILTER ({condition}), 0)'
            aggregates[f"{period} {index} present"] = f'count("{index}") FILTER ({condition})'
    selection = ", ".join(f'{formula} AS "{name}"' for name, formula in aggregates.items())
    stream = pa.RecordBatchReader.from_batches(first_batch.schema, chain([first_batch], batches))
    totals = _run_query(
        f"SELECT key, {selection} FROM {source} GROUP BY key",
        # A bare stream is pulled on demand, whereas DuckDB lets Arrow read a reader ahead.
        events=SimpleNamespace(__arrow_c_stream__=stream.__arrow_c_stream__, schema=stream.schema),
        units=pa.table({"key": units.keys, "start": starts}),
    )
    if reader.error:
        raise reader.error
    if units.starts and reader.times and reader.times.has_zone is not None:
        zones = {reader.times.description: reader.times.has_zone}
        require_same_zones(zones | {f"--start {options.start!r}": units.starts.has_zone})
    columns = {name: totals[name].to_numpy().astype(np.float64) for name in aggregates}
    keys = totals["key"].combine_chunks().cast(units.keys.type)
    return EventTotals(keys, columns, reader.summed_columns, has_dates_only)


def _build_conditions(options: PrepareOptions) -> dict[str, str]:
    """Return the SQL condition on an event's time for each period."""
    conditions = {"window": "time >= start"}
    if options.window:
        conditions["window"] += f" AND time < start + {round(options.window * DAY)}"
    elif options.as_of:
        conditions["window"] += f" AND time <= {parse_instant(options.as_of, '--as-of').values[0]}"
    if options.pre_window:
        conditions["pre_window"] = (
            f"time < start AND time >= start - {round(options.pre_window * DAY)}"
        )
    return conditions


def _run_query(query: str, **tables: object) -> pa.Table:
    with tempfile.TemporaryDirectory(prefix="causal-report-") as directory:
        # One thread adds in a fixed order, so the same input gives the same digits.
        config = {"threads": "1", "memory_limit": MEMORY_LIMIT, "temp_directory": directory}
        with duckdb.connect(config={**config}) as connection:
            # Keeps the units on the build side of the join: the size of a stream is unknown.
            connection.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
            connection.execute("SET enable_progress_bar = false")
            for name, table in tables.items():
                connection.register(name, table)
            try:
                return connection.sql(query).to_arrow_table()
            except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
                raise OutputError(
                    f"Cannot sum the events: {str(error).splitlines()[0]}. Free disk space in the "
                    "temporary directory, set TMPDIR, or pass fewer --sum columns."
                ) from error
