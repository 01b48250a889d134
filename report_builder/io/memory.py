"""In-memory tables: pandas and Polars frames, and Arrow tables."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import RowIndex
from ..errors import InputError
from .arrays import (
    as_contiguous,
    as_text,
    convert_objects,
    decode_dictionary,
    get_bytes,
    take_values,
    unpack_mask,
)
from .columnar import SAMPLE_ROWS, BlockReader, ColumnarTable, sample_positions
from .conversion import CHUNK_ROWS, Block, get_chunk_rows
from .table import ReadOptions, ReadRequest

if TYPE_CHECKING:
    import pandas as pd

_CHUNKS_PER_PARTITION = 2


class MemoryTable(ColumnarTable):
    """A table with random access to its rows."""

    has_remote_partitions = False
    has_schema = True  # whether every value of a column has the type of its head

    def __init__(self, name: str, columns: list[str], row_count: int, options: ReadOptions) -> None:
        if not row_count or not columns:
            raise InputError(f"{name} has no rows. Pass a table that contains data.")
        super().__init__(name, columns, [], options)
        self.row_count, self._sample_positions = row_count, sample_positions(row_count)

    @abstractmethod
    def read_values(self, column: str, rows: RowIndex) -> pa.Array:
        """Return `rows` (a slice or sorted positions) of `column`, without a copy if possible."""

    def read_head(self, column: str) -> pa.Array:
        return self.read_values(column, slice(SAMPLE_ROWS))

    def read_sample(self, column: str) -> pa.Array:
        if self.has_schema and pa.types.is_primitive((head := self.read_head(column)).type):
            return head
        return self.read_values(column, self._sample_positions)

    def iter_block_readers(
        self, columns: Sequence[str], request: ReadRequest | None = None
    ) -> Iterator[BlockReader]:
        step = get_chunk_rows(len(columns)) * _CHUNKS_PER_PARTITION
        for start in range(0, self.row_count, step):
            yield partial(self._read_blocks, columns, start, min(start + step, self.row_count))

    def _read_blocks(self, columns: Sequence[str], start: int, stop: int) -> list[Block]:
        arrays = {column: self.read_values(column, slice(start, stop)) for column in columns}
        return [Block(start, stop - start, arrays)]

    def compute_sha256(self, columns: Sequence[str]) -> str:
        if self.paths:
            return super().compute_sha256(columns)
        digest = hashlib.sha256()
        for column in columns:
            digest.update(repr((column, self.row_count)).encode())
            for values in self._iter_arrays(column):
                for buffer in _iter_canonical_buffers(values):
                    digest.update(np.ascontiguousarray(buffer).data)
        return digest.hexdigest()


class ArrowTable(MemoryTable):
    """An Arrow table. A subclass that loads a file also sets `paths`."""

    def __init__(self, table: pa.Table, name: str, options: ReadOptions) -> None:
        super().__init__(name, table.column_names, table.num_rows, options)
        self._table = table

    def read_values(self, column: str, rows: RowIndex) -> pa.Array:
        values = self._table.column(self.columns.index(column))
        if isinstance(rows, slice):
            return as_contiguous(values[rows])
        return take_values(values.chunks, rows)


class PandasTable(MemoryTable):
    """A pandas frame. The index is ignored, and column names are converted to strings."""

    has_schema = False

    def __init__(self, frame: pd.DataFrame, options: ReadOptions) -> None:
        super().__init__("pandas DataFrame", list(map(str, frame.columns)), len(frame), options)
        self._frame = frame
        # Extracted up front, because column lookup in a frame is not thread-safe.
        self._arrays = {str(name): series.array for name, series in frame.items()}

    def read_values(self, column: str, rows: RowIndex) -> pa.Array:
        return _convert_pandas_array(self._arrays[column][rows])

    def iter_raw_values(self, column: str) -> Iterator[pa.Array]:
        values = self.read_values(column, slice(None))  # at once, so mixed objects get one type
        for start in range(0, self.row_count, CHUNK_ROWS):
            yield decode_dictionary(values.slice(start, CHUNK_ROWS))

    def iter_frames(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        column_indices = [self.columns.index(column) for column in columns]
        step = get_chunk_rows(len(columns))
        for start in range(0, self.row_count, step):
            # Copy, because a user's model may modify its input.
            yield self._frame.iloc[start : start + step].iloc[:, column_indices].copy()


def convert_frame(frame: pd.DataFrame, start: int) -> Block:
    """Return `frame` as the block at row position `start` of a larger table."""
    arrays = {str(name): _convert_pandas_array(series.array) for name, series in frame.items()}
    return Block(start, len(frame), arrays)


def _convert_pandas_array(array: Any) -> pa.Array:
    import pandas as pd

    if isinstance(array, pd.Categorical):
        codes = pa.array(array.codes, mask=array.codes < 0)
        return pa.DictionaryArray.from_arrays(codes, _convert_pandas_array(array.categories.array))
    if isinstance(array.dtype, pd.PeriodDtype):
        array = array.to_timestamp()
    if hasattr(array, "__arrow_array__") and not isinstance(array.dtype, pd.IntervalDtype):
        return as_contiguous(pa.array(array))
    if array.dtype.kind in "mM":
        return pa.array(pd.Series(array))
    values = np.asarray(array)
    if values.dtype.kind == "b":
        bits = pa.py_buffer(np.packbits(values, bitorder="little"))  # 10 times as fast as pa.array
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, bits])
    if values.dtype.kind in "iuf" and values.dtype.isnative and values.itemsize <= 8:
        return as_contiguous(pa.array(values))
    return as_contiguous(convert_objects(values if values.dtype == object else values.tolist()))


def _iter_canonical_buffers(values: pa.Array) -> Iterator[Any]:
    """Yield buffers that depend only on `values`, not on their memory layout."""
    values = decode_dictionary(values)
    if values.null_count:
        yield unpack_mask(values.is_null())
        values = values.drop_null()
    if pa.types.is_boolean(values.type):
        yield unpack_mask(values)
    elif pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        yield values.to_numpy()
    elif len(values):
        text = as_text(values)
        yield pc.binary_length(text).to_numpy()
        yield get_bytes(text)
