"""Writing an Arrow table as CSV or Parquet."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from ..runtime import files
from .ids import format_ids

TABLE_FORMATS = (".csv", ".parquet")


def write_table(table: pa.Table, paths: Iterable[Path], protected: Collection[Path]) -> None:
    """Write `table`, whose first column has ids, to all of `paths` or to none."""
    writers = {
        path: partial(_write_parquet if path.suffix.lower() == ".parquet" else _write_csv, table)
        for path in paths
    }
    files.check_output_paths(writers, TABLE_FORMATS, protected)
    files.write_atomically(writers)


def _write_parquet(table: pa.Table, file: BinaryIO) -> None:
    import pyarrow.parquet

    pyarrow.parquet.write_table(table, file)


def _write_csv(table: pa.Table, file: BinaryIO) -> None:
    import pyarrow.csv

    names = _escape_formulas(pa.chunked_array([table.column_names])).to_pylist()
    columns = [
        column if index > 0 and pa.types.is_floating(column.type) else _escape_formulas(column)
        for index, column in enumerate(table.columns)
    ]
    pyarrow.csv.write_csv(pa.table(columns, names), file)


def _escape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Prefix an apostrophe to each value that a spreadsheet would evaluate as a formula."""
    if pa.types.is_integer(column.type):
        return column
    text = format_ids(column)
    if pa.types.is_floating(column.type):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())  # integers are written without quotes
        return text
    is_signed_number = pc.match_substring_regex(text, r"^[+-][0-9.]+%?$")  # e.g. a phone number
    return pc.if_else(
        is_signed_number, text, pc.replace_substring_regex(text, r"^([=+\-@\t\r])", r"'\1")
    )
