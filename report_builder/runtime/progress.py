"""Progress reporting for long runs."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

DELAY_SECONDS = 1.0


class Progress(Protocol):
    def start_stage(self, name: str, row_count: int | None = None) -> None: ...
    def advance(self, row_count: int) -> None: ...


class NullProgress(Progress):
    def start_stage(self, name: str, row_count: int | None = None) -> None:
        pass

    def advance(self, row_count: int) -> None:
        pass


class _TerminalProgress(Progress):
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self.display = progress.Progress(
            progress.TextColumn("{task.description}"),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self.display.add_task("Starting", total=None)

    def start_stage(self, name: str, row_count: int | None = None) -> None:
        previous_task, self._task = self._task, self.display.add_task(name, total=row_count)
        self.display.update(previous_task, visible=False)

    def advance(self, row_count: int) -> None:
        self.display.advance(self._task, row_count)


@contextmanager
def show_progress(quiet: bool) -> Iterator[Progress | None]:
    """Yield a bar that appears after `DELAY_SECONDS`, or None if `quiet` or not on a terminal."""
    if quiet or not (sys.stderr and sys.stderr.isatty()):
        yield None
        return
    bar = _TerminalProgress()
    timer = threading.Timer(DELAY_SECONDS, bar.display.start)
    timer.start()
    try:
        yield bar
    finally:
        timer.cancel()
        timer.join()
        bar.display.stop()
