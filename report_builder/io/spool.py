"""A thread-safe key-value store that spills from memory to a temporary file."""

import pickle
import tempfile
import threading
import weakref
from typing import IO

import numpy as np

from ..errors import InputError


class SpoolWriteError(InputError):
    """The temporary file cannot be written, typically because the disk is full."""


class Spool[Key, Item]:
    """Holds items in memory until they exceed `max_memory_bytes`, then moves all of them to disk.

    The file is unlinked, so no other user can open it and a killed process leaves nothing behind.
    """

    def __init__(self, max_memory_bytes: int) -> None:
        self._free_bytes, self._lock = max_memory_bytes, threading.Lock()
        self._in_memory: dict[Key, Item] = {}
        self._on_disk: dict[Key, tuple[int, list[int]]] = {}  # file offset and buffer sizes
        self._file: IO[bytes] | None = None

    def list_keys(self) -> list[Key]:
        return [*self._in_memory, *self._on_disk]

    def put(self, key: Key, item: Item, byte_count: int) -> None:
        with self._lock:
            self._in_memory[key], self._free_bytes = item, self._free_bytes - byte_count
            try:
                while self._free_bytes < 0 and self._in_memory:
                    self._write_item(*self._in_memory.popitem())
            except OSError as error:
                raise SpoolWriteError(
                    f"Cannot write rows to a temporary file: {error.strerror}. Select fewer "
                    "columns, or set TMPDIR to a directory with enough free space."
                ) from error

    def get(self, key: Key) -> Item:
        if self._file is None:
            return self._in_memory[key]
        offset, sizes = self._on_disk[key]
        pickled, *array_buffers = buffers = [np.empty(size, np.uint8).data for size in sizes]
        with self._lock:
            self._file.seek(offset)
            for buffer in buffers:
                self._file.readinto(buffer)  # type: ignore[attr-defined]
        item: Item = pickle.loads(pickled, buffers=array_buffers)
        return item

    def _write_item(self, key: Key, item: Item) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.raw.close)
        array_buffers: list[pickle.PickleBuffer] = []  # out of band, to avoid copying the arrays
        pickled = pickle.dumps(item, 5, buffer_callback=array_buffers.append)
        offset = self._file.seek(0, 2)
        buffers = [memoryview(pickled), *(buffer.raw() for buffer in array_buffers)]
        self._on_disk[key] = offset, [self._file.write(buffer) for buffer in buffers]
        self._file.flush()
