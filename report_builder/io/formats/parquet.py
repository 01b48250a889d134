"""A Parquet file, or a directory of Parquet part files with optional Hive partitioning."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError
from ..arrays import as_contiguous, copy_values, take_values
from ..columnar import SAMPLE_ROWS, BlockReader, ColumnarTable, hash_file, sample_positions
from ..conversion import CHUNK_ROWS, Block, get_chunk_rows
from ..spool import Spool
from ..table import ReadOptions, ReadRequest
from .parquet_directory import list_part_files

if TYPE_CHECKING:
    import pandas as pd

_MIN_PARTITION_ROWS = 4 * CHUNK_ROWS  # smaller row groups are read together
_BUFFER_BYTES = 1 << 16  # per column, so that a large row group is never loaded whole
_MAX_STREAMED_COLUMNS = 100
_MAX_MEMORY_BYTES = 64_000_000  # of the spool for a row group with more columns
_MAX_SAMPLED_PARTITIONS = 16
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class _FileMetadata:
    path: Path
    hive_values: dict[str, str | None]  # from parent directories named `key=value`
    columns: list[str]
    types: dict[str, pa.DataType]
    row_group_sizes: list[int]


@dataclass(frozen=True)
class _RowGroupReader:
    """A `BlockReader` for consecutive row groups of one file. It is cheap to pickle."""

    path: Path
    row_groups: tuple[int, ...]
    start: int
    row_count: int
    stored_columns: tuple[str, ...]
    constant_columns: dict[str, str | None]
    dictionary_columns: tuple[str, ...]
    batch_rows: int

    def __call__(self) -> Iterator[Block]:
        start = self.start
        with _open_parquet(self.path, self.dictionary_columns) as file:
            # One row group at a time: a reader of several retains the buffers of each.
            for row_group in self.row_groups:
                for batch in self._iter_batches(file, row_group):
                    arrays = {name: as_contiguous(batch[name]) for name in self.stored_columns}
                    for name, value in self.constant_columns.items():
                        arrays[name] = _repeat_value(value, batch.num_rows)
                    yield Block(start, batch.num_rows, arrays)
                    start += batch.num_rows

    def _iter_batches(self, file: pq.ParquetFile, row_group: int) -> Iterator[pa.RecordBatch]:
        columns = list(self.stored_columns)
        if len(columns) <= _MAX_STREAMED_COLUMNS:
            yield from file.iter_batches(self.batch_rows, [row_group], columns, use_threads=False)
            return
        # Streaming buffers about 2 MB per column, so read a wide row group column by column.
        spool, page_rows = Spool[tuple[int, str], pa.Array](_MAX_MEMORY_BYTES), 2 * self.batch_rows
        offsets = range(0, file.metadata.row_group(row_group).num_rows, page_rows)
        for name in columns:
            values = file.read_row_group(row_group, [name], use_threads=False)[name]
            for offset in offsets:
                page = copy_values(values.slice(offset, page_rows))
                spool.put((offset, name), page, page.nbytes)
        for offset in offsets:
            pages = [spool.get((offset, name)) for name in columns]
            yield from pa.table(pages, columns).to_batches(self.batch_rows)


class ParquetTable(ColumnarTable):
    """Parquet files in path order. A directory named `key=value` adds the column `key`."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._root = path
        paths = list_part_files(path) if path.is_dir() else [path]
        files = [_read_metadata(file_path, path) for file_path in paths]
        self._files = [file for file in files if sum(file.row_group_sizes)]
        if not self._files:
            raise InputError(f"{path.name} has no rows. Pass Parquet files that contain data.")
        first_file = self._files[0]
        self._hive_columns = [key for key in first_file.hive_values if key not in first_file.types]
        super().__init__(path.name, first_file.columns + self._hive_columns, paths, options)
        self._heads: dict[str, pa.Array] = {}
        self._samples: dict[str, pa.Array] = {}

    def read_head(self, column: str) -> pa.Array:
        if column not in self._heads:
            read_blocks = next(self._iter_readers([column], SAMPLE_ROWS, use_dictionary=False))
            self._heads[column] = next(read_blocks()).arrays[column]
        return self._heads[column]

    def read_sample(self, column: str) -> pa.Array:
        if column not in self._samples:
            self._samples[column] = self._draw_sample(column)
        return self._samples[column]

    def _draw_sample(self, column: str) -> pa.Array:
        types = [file.types.get(column, pa.null()) for file in self._files]
        if pa.null() not in types and all(map(pa.types.is_primitive, types)):
            return as_contiguous(pa.nulls(0, types[0]))  # type inference needs only the type
        readers = list(
            self._iter_readers([column], CHUNK_ROWS, use_dictionary=True, optional_columns=[column])
        )
        readers = readers[:: math.ceil(len(readers) / _MAX_SAMPLED_PARTITIONS)]
        arrays = (block.arrays[column] for read_blocks in readers for block in read_blocks())
        return take_values(arrays, sample_positions(sum(reader.row_count for reader in readers)))

    def iter_block_readers(
        self, columns: Sequence[str], request: ReadRequest | None = None
    ) -> Iterator[BlockReader]:
        return self._iter_readers(
            columns,
            get_chunk_rows(len(columns)),
            use_dictionary=request is not None,
            optional_columns=request.lenient if request else (),
        )

    def _iter_readers(
        self,
        columns: Sequence[str],
        batch_rows: int,
        use_dictionary: bool,
        optional_columns: Iterable[str] = (),
    ) -> Iterator[_RowGroupReader]:
        """Yield a reader for each partition. `optional_columns` are null in a file without them."""
        start = 0
        for file in self._files:
            if absent := set(columns).difference(file.types, file.hive_values, optional_columns):
                raise InputError(
                    f"{file.path.name} has no column {min(absent)!r}, unlike the first part of "
                    f"{self.name}. Keep only the part files of one table in the directory."
                )
            stored = tuple(name for name in columns if name in file.types)
            constants = {
                name: file.hive_values.get(name) for name in columns if name not in file.types
            }
            encoded = tuple(
                name
                for name in stored
                if use_dictionary and file.types[name] in (pa.string(), pa.large_string())
            )
            for row_groups, row_count in _merge_row_groups(file.row_group_sizes):
                yield _RowGroupReader(
                    file.path, row_groups, start, row_count, stored, constants, encoded, batch_rows
                )
                start += row_count

    def iter_frames(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        # Hive values are text, but a model was fitted on their inferred type.
        casts = {
            key: _create_hive_cast({file.hive_values.get(key) for file in self._files})
            for key in columns
            if key in self._hive_columns
        }
        for frame in super().iter_frames(columns):
            yield frame.assign(**{key: cast(frame[key]) for key, cast in casts.items()})

    def compute_sha256(self, columns: Sequence[str]) -> str:
        if self.paths == [self._root]:
            return super().compute_sha256(columns)
        # Include the paths, since they contain the values of the Hive columns.
        manifest = "".join(
            f"{hash_file(path)}  {path.relative_to(self._root).as_posix()}\n" for path in self.paths
        )
        return hashlib.sha256(manifest.encode(errors="replace")).hexdigest()


@contextmanager
def _open_parquet(path: Path, dictionary_columns: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(
            path,
            read_dictionary=list(dictionary_columns),
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # nanoseconds cover only the years 1678 to 2262
        ) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{path.name} cannot be read as Parquet: it is truncated, corrupt or in another "
            f"format ({str(error).strip()!r}). Export or copy it again, or correct its suffix."
        ) from error


def _read_metadata(path: Path, root: Path) -> _FileMetadata:
    directories = (name.partition("=") for name in path.relative_to(root).parts[:-1])
    hive_values = {
        unquote(key): None if value == _HIVE_NULL else unquote(value)
        for key, equals_sign, value in directories
        if equals_sign
    }
    with _open_parquet(path) as file:
        sizes = [file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)]
        schema = file.schema_arrow
        types = dict(zip(schema.names, schema.types, strict=True))
        return _FileMetadata(path, hive_values, schema.names, types, sizes)


def _create_hive_cast(raw_values: set[str | None]) -> Callable[[pd.Series[Any]], pd.Series[Any]]:
    """Return a function that casts a Hive column to the first type that fits all `raw_values`."""
    categories = sorted(text for text in raw_values if text is not None)
    for data_type in (pa.int64(), pa.float64(), pa.bool_()):
        with suppress(pa.ArrowInvalid):
            values = pa.array(categories, pa.string()).cast(data_type).to_pylist()
            mapping = dict(zip(categories, values, strict=True))
            return lambda column: column.astype(object).map(mapping)
    return lambda column: column.astype("category").cat.set_categories(categories)


def _merge_row_groups(sizes: Sequence[int]) -> Iterator[tuple[tuple[int, ...], int]]:
    """Yield the row group indices and the row count of each partition."""
    start = row_count = 0
    for stop, size in enumerate(sizes, 1):
        row_count += size
        if row_count >= _MIN_PARTITION_ROWS or stop == len(sizes):
            yield tuple(range(start, stop)), row_count
            start, row_count = stop, 0


def _repeat_value(text: str | None, row_count: int) -> pa.Array:
    codes = pa.nulls(row_count, pa.int32()) if text is None else np.zeros(row_count, np.int32)
    return pa.DictionaryArray.from_arrays(codes, pa.array([text or ""]))
