"""Printing to standard streams that may be closed, full or a broken pipe."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from ..errors import OutputError

TERMINAL_WIDTH = 96


def print_lines(*lines: str) -> None:
    """Print `lines` to standard output. Raise `BrokenPipeError` if its reader has exited."""
    try:
        _write_lines(sys.stdout, lines)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(
            f"Cannot print to standard output: {error.strerror}. Any files were written. "
            "Redirect it, or add --quiet."
        ) from None


def print_output_paths(paths: Iterable[Path]) -> None:
    from ..formatting import without_controls  # imports NumPy, which --help does not need

    print_lines(without_controls(f"Wrote {', '.join(map(str, paths))}"))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` with the first column aligned left, and the others right."""
    from ..formatting import one_line

    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        line = "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)])
        print_lines(line.rstrip())


def print_error(line: str) -> None:
    """Print `line` to standard error. A failed write is ignored: the exit status remains."""
    with suppress(OSError):
        _write_lines(sys.stderr, (f"causal-report: {line}",))


def _write_lines(stream: TextIO, lines: tuple[str, ...]) -> None:
    try:
        stream.writelines(f"{line}\n" for line in lines)
        stream.flush()
    except OSError:
        # Otherwise Python flushes the same bytes again at exit, and overrides the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise
