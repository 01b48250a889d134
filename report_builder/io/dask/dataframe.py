"""A Dask DataFrame as a table, read where its partitions are.

Every pass recomputes the partitions, and Dask does not guarantee the same rows in the same order.
So whenever row positions matter, a partition is verified against its checksums from the first pass.
"""

import hashlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import dask.threaded
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import compute
from dask.delayed import delayed

from ...arrays import Hashes
from ...errors import InputError, RowsMovedError
from ..arrays import concat_values, decode_dictionary
from ..columnar import SAMPLE_ROWS, BlockReader, ColumnarTable, sample_positions
from ..conversion import Block, Converter
from ..memory import PandasTable, convert_frame
from ..table import Chunk, Partition, ReadOptions, ReadRequest

_TABLE_NAME = "Dask DataFrame"
_MAX_SAMPLED_PARTITIONS = 64


def _reset_thread_pools() -> None:
    """Drop Dask's cached pools in a forked child, which would deadlock on their missing threads."""
    dask.threaded.default_pool = None
    dask.threaded.pools.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_thread_pools)


@dataclass(frozen=True)
class _VerifiedPartition:
    frame: Any  # a `Delayed`, which Dask replaces with the computed frame inside a task
    start: int
    row_count: int
    checksums: Hashes  # one per column

    def fetch_frame(self) -> pd.DataFrame:
        frame = self.frame if isinstance(self.frame, pd.DataFrame) else self.frame.compute()
        _require_equal(self.checksums, _compute_checksums(frame)[1])
        return frame


@dataclass(frozen=True)
class _ConvertedPartition:
    source: _VerifiedPartition
    converter: Converter

    @property
    def span(self) -> tuple[int, int]:
        return self.source.start, self.source.row_count

    def iter_chunks(self) -> Iterator[Chunk]:
        block = convert_frame(self.source.fetch_frame(), self.source.start)
        yield from self.converter.convert_block(block)


class DaskTable(ColumnarTable):
    is_distributed = True

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        super().__init__(_TABLE_NAME, list(map(str, frame.columns)), [], options)
        self._frame = frame
        self._head = PandasTable(_compute_head(frame), options)
        # The dtype of any other column determines its type, so it needs no sample.
        self._untyped_columns = {
            str(name) for name, dtype in frame.dtypes.items() if dtype.kind not in "biufmM"
        }
        self._samples: dict[str, pa.Array] = {}
        self._row_counts: Sequence[int] = ()
        self._checksums: dict[str, Hashes] = {}  # by column, one per partition

    def read_head(self, column: str) -> pa.Array:
        return self._head.read_head(column)

    def read_sample(self, column: str) -> pa.Array:
        pending = self._untyped_columns - self._samples.keys()
        if column in pending:  # sampling computes the frame, so sample all used columns at once
            self._samples |= _sample_frame(
                self._select_columns(sorted({column, *self._used_columns} & pending))
            )
        return self._samples.get(column) or self.read_head(column)

    def iter_block_readers(
        self, columns: Sequence[str], request: ReadRequest | None = None
    ) -> Iterator[BlockReader]:
        """Yield a single reader without checksums, for scans that ignore row positions."""

        def read_blocks() -> Iterator[Block]:
            start = 0
            for partition in _list_delayed(self._select_columns(columns)):
                yield (block := convert_frame(partition.compute(), start))
                start += block.row_count

        yield read_blocks

    def iter_frames(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        return (
            frame for table in self._iter_tables(columns) for frame in table.iter_frames(columns)
        )

    def iter_raw_values(self, column: str) -> Iterator[pa.Array]:
        return (
            ids for table in self._iter_tables([column]) for ids in table.iter_raw_values(column)
        )

    def compute_sha256(self, columns: Sequence[str]) -> str:
        partitions = self._select_columns(columns).to_delayed()
        digests = _compute_each(partitions, _hash_partition, list(columns))
        return hashlib.sha256("".join(digests).encode()).hexdigest()

    def _create_partitions(
        self, columns: Sequence[str], converter: Converter
    ) -> Iterator[Partition]:
        return (_ConvertedPartition(source, converter) for source in self._list_partitions(columns))

    def _select_columns(self, columns: Sequence[str]) -> Any:
        names = self._resolve_columns(columns)
        return self._frame[[self._frame.columns[self.columns.index(name)] for name in names]]

    def _iter_tables(self, columns: Sequence[str]) -> Iterator[PandasTable]:
        partitions = self._list_partitions(self._resolve_columns(columns))
        return (PandasTable(partition.fetch_frame(), self.options) for partition in partitions)

    def _list_partitions(self, columns: Sequence[str]) -> list[_VerifiedPartition]:
        """Return the non-empty partitions of the resolved `columns`."""
        if not self._checksums.keys() >= set(columns):
            self._add_checksums(columns)
        frames = _list_delayed(self._select_columns(columns))
        _require_equal(len(self._row_counts), len(frames))
        checksums = np.column_stack([self._checksums[name] for name in columns])
        starts = accumulate(self._row_counts[:-1], initial=0)
        partitions = map(
            _VerifiedPartition, frames, starts, self._row_counts, checksums, strict=True
        )
        return [partition for partition in partitions if partition.row_count]

    def _add_checksums(self, columns: Sequence[str]) -> None:
        """Checksum `columns` together with the known columns, to verify that their rows align."""
        names = list(dict.fromkeys([*self._checksums, *columns]))
        results = _compute_each(_list_delayed(self._select_columns(names)), _compute_checksums)
        checksums = dict(zip(names, np.array([sums for _, sums in results]).T, strict=True))
        for name, expected in self._checksums.items():
            _require_equal(expected, checksums[name])
        self._row_counts, self._checksums = [row_count for row_count, _ in results], checksums


def _list_delayed(frame: Any) -> list[Any]:
    """Return the delayed partitions of `frame`, with the same boundaries for any column selection.

    Full optimization fuses files depending on the selection. `simplify` still prunes columns.
    """
    return list(frame.simplify().to_delayed(optimize_graph=False))


def _compute_each[T](
    partitions: Sequence[Any], function: Callable[..., T], *arguments: Any
) -> Sequence[T]:
    tasks = [delayed(function)(partition, *arguments) for partition in partitions]
    return list(compute(*tasks))  # type: ignore[no-untyped-call]


def _compute_head(frame: Any) -> pd.DataFrame:
    heads: list[pd.DataFrame] = []
    for partition in _list_delayed(frame):
        if not (remaining_rows := SAMPLE_ROWS - sum(map(len, heads))):
            break
        if len(head := partition.head(remaining_rows).copy().compute()):
            heads.append(head)
    if not heads:
        raise InputError(f"{_TABLE_NAME} has no rows. Pass a table that contains data.")
    return pd.concat(heads)


def _sample_frame(frame: Any) -> dict[str, pa.Array]:
    """Sample about `SAMPLE_ROWS` rows from evenly spaced partitions, in proportion to size."""
    partitions = frame.to_delayed()
    stride = math.ceil(len(partitions) / _MAX_SAMPLED_PARTITIONS)
    samples = _compute_each(partitions[::stride], _sample_partition)
    step = sum(row_count for row_count, _ in samples) / SAMPLE_ROWS
    return {
        name: concat_values(
            [arrays[name][: math.ceil(count / step)] for count, arrays in samples if count]
        )
        for name in map(str, frame.columns)
    }


def _sample_partition(frame: pd.DataFrame) -> tuple[int, dict[str, pa.Array]]:
    """Return the row count of `frame`, and a sample of each column in random order."""
    sample = frame.iloc[sample_positions(len(frame))].sample(frac=1, random_state=0)
    arrays = convert_frame(sample, 0).arrays
    return len(frame), {name: decode_dictionary(values) for name, values in arrays.items()}


def _compute_checksums(frame: pd.DataFrame) -> tuple[int, Hashes]:
    """Return the row count of `frame`, and an order-sensitive checksum of each column."""
    if not len(frame):
        return 0, np.zeros(frame.shape[1], np.uint64)
    table = PandasTable(frame, ReadOptions())
    checksums = [int(table.compute_sha256([column])[:16], 16) for column in table.columns]
    return len(frame), np.array(checksums, np.uint64)


def _hash_partition(frame: pd.DataFrame, columns: list[str]) -> str:
    return PandasTable(frame, ReadOptions()).compute_sha256(columns) if len(frame) else ""


def _require_equal(expected: Hashes | int, actual: Hashes | int) -> None:
    if not np.array_equal(expected, actual):
        raise RowsMovedError(
            f"The {_TABLE_NAME} changed while it was being read: its rows or their order differ "
            "between computations. Save it with to_parquet, and pass that directory."
        )
