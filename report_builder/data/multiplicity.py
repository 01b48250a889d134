"""How often each source row counts: never if it is excluded, and repeatedly under --count.

A copy's position is that of its source row, with the copy's index in the high bits. So positions
are unique, and independent of how the table is partitioned.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..arrays import Ints
from ..io.execution import Job, Reader
from ..io.table import Chunk

SOURCE_POSITION_BITS = 33
MAX_TOTAL_COUNT = 1_000_000_000  # a copy's index must fit in the other 30 bits
EXPANDED_CHUNK_ROWS = 65_536


def to_source_positions(positions: Ints) -> Ints:
    """Return the position in the table of each row's or copy's source."""
    return np.asarray(positions & (2**SOURCE_POSITION_BITS - 1))


@dataclass(frozen=True)
class Multiplicity:
    count_column: str | None = None
    excluded_bits: NDArray[np.uint8] | None = None  # one bit for each source row

    def exclude_rows(self, positions: Ints, row_count: int) -> Multiplicity:
        """Return this multiplicity with `positions`, of `row_count` source rows, excluded too."""
        mask = np.zeros(row_count, bool)
        mask[positions] = True
        bits = np.packbits(mask, bitorder="little")
        return replace(
            self, excluded_bits=bits if self.excluded_bits is None else bits | self.excluded_bits
        )

    def apply_to_reader(self, reader: Reader) -> Reader:
        if self.count_column is None and self.excluded_bits is None:
            return reader
        return _MultiplicityReader(reader, self)

    def expand_chunk(self, chunk: Chunk) -> Iterator[Chunk]:
        """Yield the rows of `chunk`, each as often as it counts, in chunks of bounded size."""
        if self.excluded_bits is not None:
            positions = chunk.get_positions()
            is_excluded = self.excluded_bits.take(positions >> 3) >> (positions & 7) & 1
            chunk = chunk.take_rows(np.flatnonzero(is_excluded == 0))
        if self.count_column is None:
            yield chunk
            return
        offsets = np.append(0, chunk.numbers[self.count_column].astype(np.int64).cumsum())
        for start in range(0, offsets[-1], EXPANDED_CHUNK_ROWS):
            stop = min(start + EXPANDED_CHUNK_ROWS, offsets[-1])
            rows = np.arange(chunk.row_count).repeat(np.diff(offsets.clip(start, stop)))
            copies, copy_indices = chunk.take_rows(rows), np.arange(start, stop) - offsets[rows]
            positions = copies.get_positions() | copy_indices << SOURCE_POSITION_BITS
            yield replace(copies, positions=positions)


@dataclass(frozen=True)
class _MultiplicityReader:
    source: Reader
    multiplicity: Multiplicity

    def run[T](self, job: Job[T]) -> T | None:
        map_chunk = partial(_map_expanded_chunk, self.multiplicity, job)
        return self.source.run(Job[T | None](map_chunk, job.merge_optional))


def _map_expanded_chunk[T](multiplicity: Multiplicity, job: Job[T], chunk: Chunk) -> T | None:
    return job.reduce_chunks(multiplicity.expand_chunk(chunk))
