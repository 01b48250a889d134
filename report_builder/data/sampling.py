"""A bounded, stratified random sample that does not depend on how the input is partitioned."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Hashes, Ints
from ..io.table import Chunk, Labels, ReadRequest

MAX_PRIORITY = 2**64 - 1


@dataclass
class Sampler:
    """A bottom-k sampler: it keeps each group's lowest-priority rows, and all of a small group."""

    size: int
    request: ReadRequest
    # A row above its group's threshold cannot enter the sample. Thresholds only save work, so
    # threads may read stale ones.
    thresholds: dict[str, int] = field(default_factory=dict)

    def select_candidates(
        self, chunk: Chunk, positions: Ints, priorities: Hashes, codes: Ints, group_keys: list[str]
    ) -> pa.Table:
        """Return the rows of `chunk` that may enter the sample. `codes` index `group_keys`."""
        thresholds = np.array(
            [self.thresholds.get(key, MAX_PRIORITY) for key in group_keys], np.uint64
        )
        rows = np.flatnonzero(priorities <= thresholds.max(initial=0))
        rows = rows[priorities[rows] <= thresholds.take(codes[rows])]
        columns = {
            "position": positions[rows],
            "priority": priorities[rows],
            "group": np.array(list(map(_hash_group_key, group_keys)), np.uint64).take(codes[rows]),
        }
        for name in (*self.request.numbers, *self.request.dates):
            columns[f"number {name}"] = chunk.numbers[name][rows].astype(float)
        for name in self.request.labels:
            column = chunk.labels[name]
            indices = pa.array(column.codes[rows], mask=column.codes[rows] < 0)
            columns[f"key {name}"] = column.keys.take(indices).cast(pa.string())
            columns[f"raw {name}"] = column.raw_values.take(indices).cast(pa.string())
        return pa.table(columns)

    def trim(self, candidates: list[pa.Table], row_counts: Mapping[str, int]) -> pa.Table:
        """Drop the `candidates` that cannot be sampled, given each group's `row_counts` so far."""
        table = pa.concat_tables(candidates)
        max_rows = compute_group_cap(row_counts.values(), self.size)
        groups, priorities = table["group"].to_numpy(), table["priority"].to_numpy()
        keep_mask = np.ones(len(priorities), bool)
        for key in row_counts:
            in_group = groups == _hash_group_key(key)
            if np.count_nonzero(in_group) > max_rows:
                threshold = np.partition(priorities.compress(in_group), max_rows - 1)[max_rows - 1]
                keep_mask &= ~in_group | (priorities <= threshold)
                self.thresholds[key] = min(int(threshold), self.thresholds.get(key, MAX_PRIORITY))
        return table.take(np.flatnonzero(keep_mask))

    def finalize(self, candidates: list[pa.Table], row_counts: Mapping[str, int]) -> Chunk:
        """Return the sample among `candidates` as a chunk."""
        table = self.trim(candidates, row_counts)
        numbers = {
            name: table[f"number {name}"].to_numpy()
            for name in (*self.request.numbers, *self.request.dates)
        }
        labels = {}
        for name in self.request.labels:
            encoded = pc.dictionary_encode(table[f"raw {name}"].combine_chunks())
            codes = encoded.indices.fill_null(-1).to_numpy()
            row_by_code = np.zeros(len(encoded.dictionary) + 1, np.intp)
            row_by_code[codes] = np.arange(len(codes))
            keys = table[f"key {name}"].take(row_by_code[:-1]).combine_chunks()
            labels[name] = Labels(codes, keys, encoded.dictionary)
        return Chunk(0, len(table), numbers, labels, table["position"].to_numpy())


def _hash_group_key(key: str) -> int:
    """Return an id for `key` that is equal in every process, and faster to compare than text."""
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest())


def compute_group_cap(row_counts: Collection[int], sample_size: int) -> int:
    """Return the largest cap on each of `row_counts` that keeps their sum within `sample_size`."""
    remaining = sample_size
    for index, row_count in enumerate(sorted(row_counts)):
        quota = remaining // (len(row_counts) - index)
        if row_count > quota:
            return max(quota, 1)
        remaining -= row_count
    return sample_size
