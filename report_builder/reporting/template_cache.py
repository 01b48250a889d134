"""The command's on-disk cache of compiled templates. A library call writes no such files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import jinja2

active_cache: jinja2.BytecodeCache | None = None


class _BestEffortCache(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):  # the disk may be full
            super().dump_bytecode(bucket)


@contextmanager
def enable_cache() -> Iterator[None]:
    """Set `active_cache` inside the block. Compiling takes 30 times as long as rendering."""
    global active_cache
    # Jinja detects a changed template, but not a change to the options of its environment.
    version = Path(__file__).with_name("templating.py").stat().st_mtime_ns
    with suppress(OSError, RuntimeError):  # there is no private temporary directory
        active_cache = _BestEffortCache(pattern=f"causal-report-{version}-%s.cache")
    try:
        yield
    finally:
        active_cache = None
