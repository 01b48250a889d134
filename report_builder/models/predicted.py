"""A table with virtual columns of predicted effects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa

from ..arrays import Floats
from ..data.roles import build_column_request
from ..io.parsing.inference import ColumnType
from ..io.table import Chunk, Partition, ReadRequest, Table

if TYPE_CHECKING:
    import pandas as pd

EFFECT_COLUMN = "fitted effect"
"""Chosen to be rare in users' data: `assign` reads any column of this name as model output."""


class EffectSource(Protocol):
    """Provides a chunk's predicted effects, with the shape (treatments, rows)."""

    @property
    def required_columns(self) -> Sequence[tuple[str, ColumnType]]: ...

    def predict_chunk(self, chunk: Chunk) -> Floats: ...


@dataclass(frozen=True)
class PrecomputedEffects:
    """Precomputed effects, for the rows from position `start` on."""

    values: Floats
    start: int = 0
    required_columns: tuple[tuple[str, ColumnType], ...] = ()

    def predict_chunk(self, chunk: Chunk) -> Floats:
        offset = chunk.start - self.start
        return self.values[:, offset : offset + chunk.row_count]

    def select_partition(self, part: Partition) -> PrecomputedEffects:
        if hasattr(part, "span"):
            spans = [part.span]
        else:
            spans = [(chunk.start, chunk.row_count) for chunk in part.iter_chunks()] or [
                (self.start, 0)
            ]
        whole = Chunk(spans[0][0], sum(row_count for _, row_count in spans), {}, {})
        return PrecomputedEffects(self.predict_chunk(whole), whole.start)


def make_effect_column_names(
    treatments: Sequence[str], tables: Sequence[Table] = ()
) -> tuple[str, ...]:
    """Return a column name for each of `treatments`, distinct from the columns of `tables`."""
    names = (
        [f"{EFFECT_COLUMN}: {name}" for name in treatments]
        if len(treatments) > 1
        else [EFFECT_COLUMN]
    )
    return make_unique_names(names, lambda name: any(table.has_column(name) for table in tables))


def make_unique_names(names: Sequence[str], is_taken: Callable[[str], bool]) -> tuple[str, ...]:
    """Return `names`, all with the same numeric suffix if any of them is taken."""
    unique, numbers = names, count(2)
    while any(map(is_taken, unique)):
        number = next(numbers)
        unique = [f"{name} ({number})" for name in names]
    return tuple(unique)


@dataclass(frozen=True)
class _PredictedPartition:
    part: Partition
    effect_columns: tuple[str, ...]
    effects: EffectSource
    is_packed: bool = False

    def iter_chunks(self) -> Iterator[Chunk]:
        for chunk in self.part.iter_chunks():
            effects = dict(zip(self.effect_columns, self.effects.predict_chunk(chunk), strict=True))
            yield replace(chunk, numbers=chunk.numbers | effects)

    def pack_for_transfer(self) -> _PredictedPartition:
        """Drop other partitions' effects. This may need a read, so it runs only for transfer."""
        if not isinstance(self.effects, PrecomputedEffects) or self.is_packed:
            return self
        return replace(self, effects=self.effects.select_partition(self.part), is_packed=True)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.pack_for_transfer())


class PredictedTable(Table):
    """`source` plus `effect_columns`, which can be read only as numbers."""

    def __init__(
        self, source: Table, effect_columns: tuple[str, ...], effects: EffectSource
    ) -> None:
        self.source, self._effect_columns, self._effects = source, effect_columns, effects
        self.name, self.paths, self.columns = (
            source.name,
            source.paths,
            [*source.columns, *effect_columns],
        )
        self.is_distributed = source.is_distributed
        self.is_slow_to_read = source.is_slow_to_read or bool(effects.required_columns)

    def get_dialect(self) -> dict[str, str]:
        return self.source.get_dialect()

    def read_head(self, column: str) -> pa.Array:
        return pa.nulls(0) if column in self._effect_columns else self.source.read_head(column)

    def infer_column_type(self, column: str) -> ColumnType:
        return "number" if column in self._effect_columns else self.source.infer_column_type(column)

    def iter_partitions(self, request: ReadRequest) -> Iterator[Partition]:
        if (numbers := self._drop_effect_columns(request.numbers)) == request.numbers:
            return self.source.iter_partitions(request)
        required = build_column_request(self._effects.required_columns)
        required_names = {name for name, _ in self._effects.required_columns}
        source_request = ReadRequest(
            tuple(dict.fromkeys((*numbers, *required.numbers))),
            tuple(dict.fromkeys((*request.dates, *required.dates))),
            tuple(dict.fromkeys((*request.labels, *required.labels))),
            request.lenient - required_names,
            request.local_time - required_names,
        )
        parts = (
            _PredictedPartition(part, self._effect_columns, self._effects)
            for part in self.source.iter_partitions(source_request)
        )
        # Dask traverses dataclass fields instead of pickling, which bypasses `__getstate__`.
        return (part.pack_for_transfer() for part in parts) if self.is_distributed else parts

    def iter_frames(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        return self.source.iter_frames(columns)

    def iter_raw_values(self, column: str) -> Iterator[pa.Array]:
        return self.source.iter_raw_values(column)

    def format_positions(self, positions: Sequence[int]) -> str:
        return self.source.format_positions(positions)

    def compute_sha256(self, columns: Sequence[str]) -> str:
        return self.source.compute_sha256(self._drop_effect_columns(columns))

    def _drop_effect_columns(self, columns: Sequence[str]) -> tuple[str, ...]:
        return tuple(column for column in columns if column not in self._effect_columns)
