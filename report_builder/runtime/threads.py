"""Thread pools, and limits that make results independent of the thread count."""

import os
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

MAX_WORKERS = 4  # each holds a batch, so this bounds memory

_lock = threading.Lock()
_restore_stack = ExitStack()
_active_count = 0


def get_worker_count() -> int:
    return min(os.process_cpu_count() or 1, MAX_WORKERS)


@contextmanager
def open_thread_pool(max_workers: int | None = None) -> Iterator[ThreadPoolExecutor]:
    """Yield a thread pool that cancels its pending tasks on an error or an interrupt."""
    executor = ThreadPoolExecutor(max_workers or get_worker_count())
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, since multithreaded sums differ in their last digits.

    The limit is process-wide, so the last of any concurrent callers restores it.
    """
    global _active_count
    with _lock:
        if not _active_count:
            _restore_stack.enter_context(_get_controller("blas").limit(limits=1))
            # This adds no filter. scikit-learn calls `catch_warnings`, which is not thread-safe,
            # in our worker threads, and a race there would leave its filters in the host.
            _restore_stack.enter_context(warnings.catch_warnings())
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if not _active_count:
                _restore_stack.close()


@contextmanager
def limit_openmp_threads() -> Iterator[None]:
    """Limit OpenMP to the calling thread. Import scikit-learn before the first call."""
    with _get_controller("openmp").limit(limits=1):
        yield


@cache
def _get_controller(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)
