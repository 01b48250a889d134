"""Worker processes that run vl-convert. They live only inside a `with` block.

Charts are rendered in subprocesses for two reasons:

- Speed. vl-convert holds the GIL, both while its JavaScript engine starts and while it renders.
  Workers start during the build or the import of Altair, and then render on two cores.
- Fork safety. A fork does not copy the engine's thread, so a call in the child would deadlock.
"""

import json
import multiprocessing
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import OutputError
from . import template_cache

MAX_WORKERS = 2
START_INTERVAL_SECONDS = 0.35  # staggered starts leave one core to the calling process


class _WorkerPool:
    """Workers shared by nested and concurrent `use_workers` blocks."""

    def __init__(self, is_forked: bool) -> None:
        self.is_forked, self.is_first_use = is_forked, True
        self.lock, self.reference_count = threading.Lock(), 0
        self.workers: list[subprocess.Popen[bytes]] = []
        self.idle_workers: queue.SimpleQueue[subprocess.Popen[bytes]] = queue.SimpleQueue()

    def choose_worker_count(self) -> int:
        # A multiprocessing child may have been forked before this module was imported.
        if self.is_forked or multiprocessing.parent_process():
            return 1
        # sys.executable is not an interpreter in a program that embeds Python.
        is_python = Path(sys.executable or "").name.lower().startswith("python")
        # A process that renders repeatedly starts one engine in-process, not two for each call.
        is_faster = self.is_first_use and (os.process_cpu_count() or 1) > 1
        return MAX_WORKERS if is_python and is_faster else 0

    def start_workers(self) -> None:
        """Start the workers. If this process is killed, they exit on the EOF of their stdin."""
        script, pipe = Path(__file__).with_name("svg.py"), subprocess.PIPE
        for index in range(self.choose_worker_count()):
            command = [sys.executable, "-P", str(script), str(index * START_INTERVAL_SECONDS)]
            worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            self.workers.append(worker)
            self.idle_workers.put(worker)

    def stop_workers(self) -> None:
        self.is_first_use, self.idle_workers = False, queue.SimpleQueue()
        while self.workers:
            worker = self.workers.pop()
            worker.kill()
            worker.communicate()

    def call_worker(self, function_name: str, arguments: tuple[Any, ...]) -> Any:
        worker = self.idle_workers.get()
        assert worker.stdin and worker.stdout
        try:
            pickle.dump((function_name, json.dumps(arguments)), worker.stdin)
            worker.stdin.flush()
            return pickle.load(worker.stdout)
        except KeyboardInterrupt:
            worker.kill()  # otherwise the next call would read this call's response
            raise
        finally:
            self.idle_workers.put(worker)  # even if it died, so that no other thread blocks


def _reset_pool_after_fork() -> None:
    global _pool
    _pool = _WorkerPool(is_forked=True)


_pool = _WorkerPool(is_forked=False)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_pool_after_fork)


@contextmanager
def use_workers() -> Iterator[int]:
    """Yield the number of workers, which may be 0. The last block to exit terminates them."""
    pool = _pool
    try:
        with pool.lock, suppress(OSError):
            pool.reference_count += 1
            if pool.reference_count == 1:
                pool.start_workers()
        yield len(pool.workers)
    finally:
        with pool.lock:
            pool.reference_count -= 1
            if not pool.reference_count:
                pool.stop_workers()


@contextmanager
def enable_command_rendering() -> Iterator[None]:
    """Start the workers and cache compiled templates on disk. For the command only."""
    with use_workers(), template_cache.enable_cache():
        yield


def call_renderer[T](function: Callable[..., T], *arguments: Any) -> T:
    """Return `function(*arguments)` for a function of `svg`, run in a worker if there is one."""
    with use_workers() as worker_count, suppress(OSError, EOFError, pickle.UnpicklingError):
        if worker_count:
            result: T = _pool.call_worker(function.__name__, arguments)
            return result
    if _pool.is_forked:
        raise OutputError(
            "A forked process renders charts in a worker process, which failed. Write the report "
            "in the parent process, or use the 'spawn' start method."
        )
    return function(*arguments)
