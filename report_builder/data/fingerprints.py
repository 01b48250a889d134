"""Row hashes and bounded sketches of them, to detect rows that two tables share."""

from dataclasses import dataclass, field

import numpy as np
from pandas.util import hash_array

from ..arrays import Hashes, Ints, hash_splitmix64
from ..io.table import Chunk, Labels, ReadRequest

SKETCH_SIZE = 30_000


@dataclass(frozen=True)
class Sketch:
    """A bottom-k sketch: the `SKETCH_SIZE` smallest distinct hashes, and the count of each."""

    hashes: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    counts: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    @staticmethod
    def from_hashes(hashes: Hashes) -> Sketch:
        distinct, counts = np.unique(hashes, return_counts=True)
        return Sketch(distinct[:SKETCH_SIZE], counts[:SKETCH_SIZE])

    def __add__(self, other: Sketch) -> Sketch:
        if not (len(self.hashes) and len(other.hashes)):
            return self if len(self.hashes) else other
        hashes = np.concatenate([self.hashes, other.hashes])
        order = np.argsort(hashes, kind="stable")  # linear time on two sorted runs
        hashes, counts = hashes[order], np.concatenate([self.counts, other.counts])[order]
        starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
        return Sketch(hashes[starts][:SKETCH_SIZE], np.add.reduceat(counts, starts)[:SKETCH_SIZE])

    @property
    def is_complete(self) -> bool:
        return len(self.hashes) < SKETCH_SIZE


def hash_categories(column: Labels) -> Hashes:
    """Return a hash of each row's category that is equal in every chunk and process."""
    key_hashes = hash_array(column.keys.to_numpy(zero_copy_only=False), categorize=False)
    hashes: Hashes = np.append(key_hashes, np.uint64(0))[column.codes]
    return hashes


def hash_rows(chunk: Chunk, columns: ReadRequest) -> Hashes:
    """Return a hash of each row's `columns`. Numbers are cast to float32, to survive exports."""
    hashes = np.zeros(chunk.row_count, np.uint64)
    for name in (*columns.numbers, *columns.dates):
        with np.errstate(over="ignore"):  # adding 0 turns -0.0 into 0.0
            values = np.nan_to_num(chunk.numbers[name].astype(np.float32), nan=-1e38) + 0
        hashes = hash_splitmix64(hashes ^ values.view(np.uint32), 0)
    for name in columns.labels:
        hashes = hash_splitmix64(hashes ^ hash_categories(chunk.labels[name]), 0)
    return hashes


def count_shared_rows(
    evaluated: Sketch, training: Sketch, size_ratio: float
) -> tuple[int, int, float]:
    """Return the count of unique rows in `evaluated`, how many of them are in `training`, and
    how many are expected there by coincidence. `size_ratio` is training rows per evaluated row.

    Different people can have equal rows. By the Good-Turing estimate, a singleton recurs in a
    second sample of the same size at about twice the ratio of doubletons to singletons.
    """
    is_covered = training.is_complete | (evaluated.hashes <= training.hashes.max(initial=0))
    singletons = evaluated.hashes[is_covered & (evaluated.counts == 1)]
    doubleton_count = np.count_nonzero(is_covered & (evaluated.counts == 2))
    recurrence_rate = 2 * (doubleton_count + 1) * size_ratio / max(len(singletons), 1)
    expected_count = -len(singletons) * np.expm1(-recurrence_rate)
    return len(singletons), int(np.isin(singletons, training.hashes).sum()), float(expected_count)
