"""Map-reduce on a Dask cluster. Workers run the same jobs as local threads, and return results."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import batched
from typing import Any

from ...errors import InputError, ReportError, RowsMovedError, UsageError
from ...runtime.progress import Progress
from ...runtime.threads import limit_blas_threads
from ..execution import Job, LocalReader, ReaderFactory, require_unchanged
from ..table import Partition, ReadRequest, Table, is_dataframe

_MERGE_FAN_IN = 4


def run_with_stable_rows[T](
    function: Callable[..., T], *sources: Any, address: str | None = None
) -> T:
    """Return `function(*sources)`, with each Dask frame yielding the same rows in every pass.

    A frame with a shuffle step is materialized first. Any other is read in place, and materialized
    for one retry after a `RowsMovedError`. `address` is the scheduler for a first source in Dask.
    """
    dask_indices = [
        index for index, source in enumerate(sources) if is_dataframe(source, "dask.dataframe")
    ]
    if not dask_indices:
        return function(*sources)
    from .materialization import has_shuffle, materialize_frame

    with ExitStack() as stack:
        if address is not None and dask_indices[0] == 0:
            stack.enter_context(_connect_client(address, set_as_default=True))
        arguments = list(sources)
        shuffled_indices = [index for index in dask_indices if has_shuffle(sources[index])]
        for index in shuffled_indices:
            arguments[index] = stack.enter_context(materialize_frame(sources[index]))
        with suppress(RowsMovedError):
            return function(*arguments)
        for index in set(dask_indices).difference(shuffled_indices):
            arguments[index] = stack.enter_context(materialize_frame(sources[index]))
        return function(*arguments)


@contextmanager
def open_reader_factory(
    table: Table, address: str | None, progress: Progress
) -> Iterator[ReaderFactory]:
    """Yield a reader factory: Dask for a Dask frame or a scheduler `address`, else threads."""
    if table.is_distributed:
        yield lambda table, request: DaskReader(table, request, None)
    elif address is None:
        with require_unchanged(table):
            yield lambda table, request: LocalReader(table, request, progress)
    elif table.is_slow_to_read or not table.paths:
        raise UsageError(
            f"--scheduler cannot distribute the reading of {table.name}. "
            "Pass a directory of Parquet part files, or omit --scheduler."
        )
    else:
        with require_unchanged(table), _connect_client(address, set_as_default=False) as client:
            yield lambda table, request: DaskReader(table, request, client)


@contextmanager
def _connect_client(address: str, set_as_default: bool) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("--scheduler needs Dask. Install causal-report's `dask` extra.") from None
    try:
        client = Client(address, set_as_default=set_as_default, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to a Dask scheduler at {address!r}. "
            "Check --scheduler, and that the scheduler is running."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=60)
        except TimeoutError:
            raise InputError(f"The scheduler at {address!r} has no workers. Start some.") from None
        yield client


class DaskReader:
    """Reads with Dask tasks. Results merge in a fixed tree, so retried tasks change nothing."""

    def __init__(self, table: Table, request: ReadRequest, client: Any) -> None:
        from dask.delayed import delayed

        self._client = client
        self._partitions = [
            delayed(partition, pure=False) for partition in table.iter_partitions(request)
        ]

    def run[T](self, job: Job[T]) -> T | None:
        from dask.delayed import delayed

        shared_job = delayed(job, traverse=False, pure=False)
        tasks = [
            delayed(_reduce_partition, pure=False)(shared_job, partition)
            for partition in self._partitions
        ]
        while len(tasks) > 1:
            tasks = [
                delayed(_merge_results, pure=False)(shared_job, *group)
                for group in batched(tasks, _MERGE_FAN_IN, strict=False)
            ]
        result = tasks[0].compute(scheduler=self._client) if tasks else None
        if isinstance(result, ReportError):
            raise result
        return result


def _reduce_partition[T](job: Job[T], partition: Partition) -> T | ReportError | None:
    try:
        with limit_blas_threads():
            return job.reduce_chunks(partition.iter_chunks())
    except ReportError as error:  # returned, so that the error of the first invalid row is raised
        return error


def _merge_results[T](job: Job[T], *results: T | ReportError | None) -> T | ReportError | None:
    merged = None
    try:
        for result in results:
            if isinstance(result, ReportError):
                return result
            merged = job.merge_optional(merged, result)
    except ReportError as error:
        return error
    return merged
