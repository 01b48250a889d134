"""`open_table`: option validation, and dispatch on the type of the input."""

import codecs
import os
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from ..config.parsers import expand_user_path
from ..errors import InputError, UsageError
from .columnar import ColumnarTable
from .formats import open_file
from .memory import ArrowTable, PandasTable
from .streams import StreamTable
from .table import ReadOptions, is_dataframe

_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


def open_table(
    data: object,
    *,
    expected_columns: Sequence[str] = (),
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    default_dialect: Mapping[str, str] | None = None,
) -> ColumnarTable:
    """Open a file, a Parquet directory, a pandas, Polars or Dask frame, or Arrow data.

    `expected_columns` are the column names that the user gave; they identify the header row and
    the worksheet. `encoding`, `separator` and `decimal` override detection. `default_dialect` is
    the dialect of another table from the same source, and applies only where `data` is ambiguous.
    """
    separator = separator and _SEPARATOR_ALIASES.get(separator, separator)
    _validate_dialect(encoding, separator, decimal)
    defaults = dict(default_dialect or {})
    if default_separator := _SEPARATOR_ALIASES.get(defaults.get("separator", "")):
        defaults["separator"] = default_separator
    _validate_dialect(*map(defaults.get, ("encoding", "separator", "decimal")))
    options = ReadOptions(expected_columns, encoding, separator, decimal, defaults)
    try:
        if isinstance(data, str | os.PathLike):
            return open_file(expand_user_path(data).absolute(), options)
        return _open_frame(data, options)
    except OSError as error:
        name, cause = str(error.filename or data), error.strerror or error
        raise InputError(f"Cannot read {name!r}: {cause}. Check the path.") from error


def _validate_dialect(encoding: str | None, separator: str | None, decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise UsageError(f"--decimal must be '.' or ',', got {decimal!r}.")
    if separator is not None and (
        len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0'
    ):
        raise UsageError(
            f"--separator must be 'tab' or one ASCII character such as ';', got {separator!r}."
        )
    try:
        "a".encode(codecs.lookup(encoding or "utf-8").name)
    except (LookupError, ValueError) as error:
        raise UsageError(
            f"--encoding must be a text encoding such as utf-8, utf-16 or cp1252, got {encoding!r}."
        ) from error


def _open_frame(data: Any, options: ReadOptions) -> ColumnarTable:
    if is_dataframe(data, "pandas"):
        return PandasTable(data, options)
    if is_dataframe(data, "dask.dataframe"):
        from .dask.dataframe import DaskTable

        return DaskTable(data, options)
    if is_dataframe(data, "polars"):
        return ArrowTable(data.to_arrow(), "Polars DataFrame", options)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return ArrowTable(pa.table(data), "Arrow table", options)
    if hasattr(type(data), "__arrow_c_stream__") or hasattr(type(data), "collect_batches"):
        return StreamTable(data, options)
    raise InputError(
        f"Cannot read data of type {type(data).__name__}. Pass a path, a pandas, Polars or Dask "
        "frame, a DuckDB relation, or an Arrow table or stream."
    )
