"""Map-reduce over the chunks of a table, in local threads."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Protocol

import pyarrow as pa

from ..errors import InputError
from ..runtime.progress import Progress
from ..runtime.threads import get_worker_count, open_thread_pool
from .spool import Spool, SpoolWriteError
from .table import Chunk, ReadRequest, Table

MAX_CACHE_BYTES = 200_000_000


@dataclass(frozen=True)
class Job[T]:
    """A function of one chunk, and a function that merges two results. None means no rows."""

    map_chunk: Callable[[Chunk], T]
    merge: Callable[[T, T], T]

    def merge_optional(self, left: T | None, right: T | None) -> T | None:
        if left is None or right is None:
            return right if left is None else left
        return self.merge(left, right)

    def reduce_chunks(self, chunks: Iterable[Chunk]) -> T | None:
        results = (self.map_chunk(chunk) for chunk in chunks if chunk.row_count)
        return reduce(self.merge_optional, results, None)


class Reader(Protocol):
    """Runs jobs on fixed columns of one table, with one data pass for each job."""

    def run[T](self, job: Job[T]) -> T | None: ...


type ReaderFactory = Callable[[Table, ReadRequest], Reader]


@contextmanager
def require_unchanged(table: Table) -> Iterator[None]:
    """Raise `InputError` on exit if a file of `table` was modified, since rows may have moved."""
    initial_versions = list(map(_get_file_version, table.paths))
    try:
        yield
    finally:
        if list(map(_get_file_version, table.paths)) != initial_versions:
            raise InputError(
                f"{table.name} changed while it was being read. "
                "Wait until it is completely written, and run again."
            )


def _get_file_version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class LocalReader:
    """Reads with a thread pool. Results merge in row order for any number of threads.

    With `use_cache`, the first pass stores its chunks for later passes if that saves time.
    """

    def __init__(
        self, table: Table, request: ReadRequest, progress: Progress, use_cache: bool = True
    ):
        self._table, self._request, self._progress = table, request, progress
        self._cache: Spool[int, Chunk] | None = None
        self._should_cache = use_cache and _should_cache(table, request)

    def run[T](self, job: Job[T]) -> T | None:
        partitions: Iterable[Iterable[Chunk]]  # lazy, so that the pool's threads do the reading
        if self._cache:
            partitions = [map(self._cache.get, [key]) for key in sorted(self._cache.list_keys())]
        else:
            partitions = (
                partition.iter_chunks() for partition in self._table.iter_partitions(self._request)
            )
        new_cache = Spool[int, Chunk](MAX_CACHE_BYTES) if self._should_cache else None
        # Spilling to disk pays off only for a table that is slow to read.
        free_bytes = math.inf if self._table.is_slow_to_read else MAX_CACHE_BYTES

        def cache_chunk(cache: Spool[int, Chunk], chunk: Chunk) -> None:
            nonlocal new_cache, free_bytes
            free_bytes -= (byte_count := _count_bytes(chunk))
            try:
                if free_bytes >= 0:
                    cache.put(chunk.start, chunk, byte_count)
                else:
                    new_cache = None
            except SpoolWriteError:  # later passes read the table again
                new_cache = None

        def observe_chunks(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
            for chunk in chunks:
                if (cache := new_cache) and chunk.row_count:  # another thread may reset `new_cache`
                    cache_chunk(cache, chunk)
                yield chunk
                self._progress.advance(chunk.row_count)

        with (
            open_thread_pool() as executor
        ):  # `buffersize` limits the read-ahead, which bounds memory
            results = executor.map(
                job.reduce_chunks, map(observe_chunks, partitions), buffersize=get_worker_count()
            )
            result = reduce(job.merge_optional, results, None)
        self._cache, self._should_cache = self._cache or new_cache, False
        pa.default_memory_pool().release_unused()
        return result


def _should_cache(table: Table, request: ReadRequest) -> bool:
    if table.is_slow_to_read:
        return True
    if table.paths:
        return sum(path.stat().st_size for path in table.paths) <= MAX_CACHE_BYTES
    return len(request.labels) > 1  # the numeric columns of a frame need no conversion


def _count_bytes(chunk: Chunk) -> int:
    label_bytes = sum(
        labels.codes.nbytes + labels.keys.nbytes + labels.raw_values.nbytes
        for labels in chunk.labels.values()
    )
    return int(label_bytes + sum(values.nbytes for values in chunk.numbers.values()))
