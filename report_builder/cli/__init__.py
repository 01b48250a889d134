"""The causal-report command. Heavy imports are deferred until the arguments are parsed."""

import gc
import io
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from pkgutil import resolve_name
from typing import Any

from ..errors import ReportError, UsageError
from .parser import make_parser
from .streams import print_error, print_lines


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line `arguments` (default `sys.argv`), and return the exit status."""
    try:
        return _run_command(_parse_arguments(arguments))
    except ReportError as error:
        from ..formatting import one_line

        print_error(f"error: {one_line(str(error))}")
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:  # a reader such as `head` has exited; the files are written
        return 141
    except KeyboardInterrupt:
        print_error("interrupted; existing files are unchanged.")
        return 130


def _parse_arguments(arguments: Sequence[str] | None) -> dict[str, Any]:
    captured = io.StringIO()
    try:
        with redirect_stdout(captured):
            return vars(make_parser().parse_args(arguments))
    finally:
        # argparse would ignore a failure to print the help or the version.
        print_lines(*captured.getvalue().splitlines())


def _run_command(options: dict[str, Any]) -> int:
    name, outputs = options.pop("command"), options.get("output") or ["report.html"]
    if name in ("plan", "prepare"):  # each has a module, since it needs no report or renderer
        return int(resolve_name(f"{__name__}.{name}:run_{name}")(options))
    from ..reporting import formats, render_workers

    has_charts = name in ("build", "demo", "render", "review") and formats.needs_charts(outputs)
    with render_workers.enable_command_rendering() if has_charts else nullcontext():
        from .commands import COMMANDS  # a slow import, which overlaps with the workers' startup

        return COMMANDS[name](options)


def _tune_process() -> None:
    """Apply process-wide settings. Only the command may: a library call does not own its host."""
    # Imports create many objects and no garbage, so frequent collections only cost time.
    gc.set_threshold(200_000)
    # Otherwise a thread that runs Python code, as in an import, delays the other threads each time
    # that they reacquire the GIL.
    sys.setswitchinterval(2e-4)
    # Once glibc has freed a block this large, it stops returning each chunk's arrays to the system
    # and faulting them in again, which took a quarter of the run time.
    bytes(30_000_000)
    # A fit that stops early is still evaluated on held-out rows.
    warnings.filterwarnings("ignore", "lbfgs failed to converge")


def run() -> None:
    """Run the command as a process of its own, and exit."""
    # A stream that was closed before startup is None.
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    _tune_process()
    status = main()
    gc.freeze()  # skips the collection at exit, which takes 0.1 s
    sys.exit(status)
