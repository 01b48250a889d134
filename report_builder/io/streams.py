"""Arrow streams, such as a DuckDB relation or a Polars LazyFrame. Each is consumed once, fully."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from ..arrays import RowIndex
from ..errors import InputError
from .arrays import as_contiguous, copy_values, take_values
from .conversion import get_chunk_rows
from .memory import MemoryTable
from .spool import Spool
from .table import ReadOptions

_MAX_MEMORY_BYTES = 100_000_000


class StreamTable(MemoryTable):
    """A stream spooled by page and column, so that a pass reads only the columns it needs."""

    def __init__(self, source: Any, options: ReadOptions) -> None:
        self._spool = Spool[tuple[int, int], pa.Array](_MAX_MEMORY_BYTES)
        row_count, columns = 0, list[str]()
        for page_index, page in enumerate(_iter_pages(_iter_batches(source))):
            row_count, columns = row_count + len(page), page.column_names
            for column_index, values in enumerate(map(copy_values, page.columns)):
                self._spool.put((page_index, column_index), values, values.nbytes)
        if not row_count:
            raise InputError(
                "The stream has no rows. If it was read before, it is exhausted: create a new one."
            )
        super().__init__("Arrow stream", columns, row_count, options)

    def read_values(self, column: str, rows: RowIndex) -> pa.Array:
        start, stop, _ = (rows if isinstance(rows, slice) else slice(None)).indices(self.row_count)
        page_rows, column_index = get_chunk_rows(len(self.columns)), self.columns.index(column)
        page_indices = range(start // page_rows, math.ceil(stop / page_rows))
        pages = (self._spool.get((page_index, column_index)) for page_index in page_indices)
        if not isinstance(rows, slice):
            return take_values(pages, rows)
        return as_contiguous(pa.chunked_array(list(pages)).slice(start % page_rows, stop - start))


def _iter_batches(source: Any) -> Iterator[pa.RecordBatch]:
    try:
        for stream in source.collect_batches() if hasattr(source, "collect_batches") else [source]:
            yield from pa.RecordBatchReader.from_stream(stream)
    except Exception as error:  # third-party code can raise any exception type
        cause = str(error).partition("\n\n")[0].rstrip(".")  # drop the query plan that may follow
        raise InputError(
            f"The {type(source).__name__} cannot be read to its end as a table: {cause}. "
            "Correct its query, or create a new one if it was read before."
        ) from error


def _iter_pages(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Regroup `batches` into tables of exactly one chunk each, except for the last."""
    pending: list[pa.RecordBatch] = []
    pending_rows = 0
    for batch in filter(len, batches):
        pending.append(batch)
        pending_rows, page_rows = pending_rows + len(batch), get_chunk_rows(batch.num_columns)
        while pending_rows >= page_rows:
            table = pa.Table.from_batches(pending)
            yield table[:page_rows]
            pending, pending_rows = table[page_rows:].to_batches(), pending_rows - page_rows
    if pending_rows:
        yield pa.Table.from_batches(pending)
