"""Materialization of a Dask frame whose row order could differ between computations."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.config
import numpy as np
import pandas as pd
from dask.base import get_scheduler

from ...arrays import hash_splitmix64
from ...errors import OutputError


def has_shuffle(frame: Any) -> bool:
    """Return whether `frame` has a step, such as a merge, with a nondeterministic row order."""
    return _has_step(frame, "Shuffle|P2P")


@contextmanager
def materialize_frame(frame: Any) -> Iterator[Any]:
    """Yield a copy of `frame`, persisted on the cluster or else on disk to bound memory use."""
    meta = frame._meta
    if not _has_step(frame, "Sort"):
        frame = _map_partitions(frame, _sort_by_row_hash, meta=meta)
    client = getattr(get_scheduler(), "__self__", None)  # type: ignore[no-untyped-call]
    if hasattr(client, "persist"):
        yield frame.persist()
        return
    parent = dask.config.get("temporary-directory", None)
    with tempfile.TemporaryDirectory(prefix="causal-report-", dir=parent) as temporary_root:
        (directory := Path(temporary_root, "rows")).mkdir()
        try:
            paths = _map_partitions(
                frame, _save_partition, str(directory), meta=pd.Series([], dtype=object)
            ).persist()
            yield _map_partitions(paths, _load_partition, meta=meta)
        finally:
            # After an error Dask's threads keep running, and must not add files during cleanup.
            directory.rename(directory.with_name("done"))


def _has_step(frame: Any, class_name_pattern: str) -> bool:
    steps = frame.optimize(fuse=False).expr.walk()
    return any(re.search(class_name_pattern, type(step).__name__) for step in steps)


def _map_partitions(frame: Any, function: Any, *arguments: Any, meta: Any) -> Any:
    return frame.map_partitions(
        function, *arguments, meta=meta, enforce_metadata=False, clear_divisions=True
    )


def _sort_by_row_hash(partition: pd.DataFrame) -> pd.DataFrame:
    """Order rows by content, so that the same merge gives the same results on every run."""
    hashes = np.zeros(len(partition), np.uint64)
    for _, column in partition.items():
        values = column.map(str) if column.dtype.kind == "O" else column  # lists are unhashable
        hashes = hash_splitmix64(
            hashes ^ pd.util.hash_pandas_object(values, index=False).to_numpy(), 0
        )
    return partition.take(np.argsort(hashes, kind="stable"))


def _save_partition(partition: pd.DataFrame, directory: str) -> pd.Series[Any]:
    try:
        with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
            partition.to_pickle(file.file)
    except OSError as error:
        raise OutputError(
            f"Cannot copy a shuffled Dask DataFrame to disk: {error.strerror}. Set Dask's "
            "temporary-directory, or TMPDIR, to a directory with enough free space."
        ) from error
    return pd.Series([file.name], dtype=object)


def _load_partition(path: pd.Series[Any]) -> Any:
    return pd.read_pickle(path.item())
