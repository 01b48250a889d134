"""The interface of an opened input: named columns that can be read repeatedly, in partitions."""

import difflib
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pyarrow as pa

from ..arrays import Floats, Ints
from ..errors import InputError
from ..formatting import quoted
from .names import match_columns, normalize_name
from .parsing.inference import ColumnType as Kind
from .parsing.inference import infer_usable_type

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ReadOptions:
    """How to open an input. `open_table` documents the fields."""

    expected_columns: Sequence[str] = ()
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    default_dialect: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Labels:
    """A dictionary-encoded categorical column. `keys` may contain duplicate and unused entries."""

    codes: Ints  # an index into `keys`, or -1 for a missing value
    keys: pa.Array  # normalized strings, equal for raw values of the same category
    raw_values: pa.Array  # the raw value of each key, with whitespace normalized


@dataclass(frozen=True)
class ReadRequest:
    """The columns to read, grouped by target type. A column may be in two groups."""

    numbers: tuple[str, ...] = ()
    dates: tuple[str, ...] = ()  # includes durations
    labels: tuple[str, ...] = ()
    # Columns whose invalid or ambiguous values become NaN instead of raising. They are not used to
    # detect the decimal mark or date order of other columns.
    lenient: frozenset[str] = frozenset()
    local_time: frozenset[str] = (
        frozenset()
    )  # timestamp columns to read in local time instead of UTC

    @property
    def columns(self) -> list[str]:
        return [*self.labels, *self.numbers, *self.dates]


@dataclass(frozen=True)
class Chunk:
    """Converted rows, few enough to fit in the CPU cache."""

    start: int  # zero-based position of the first row among the table's data rows
    row_count: int
    # NaN is missing. Dates are days since 1970; durations and times of day are in days.
    numbers: dict[str, Floats]
    labels: dict[str, Labels]
    positions: Ints | None = None  # of each row, unless they are consecutive from `start`

    def get_positions(self) -> Ints:
        if self.positions is None:
            return np.arange(self.start, self.start + self.row_count)
        return self.positions

    def take_rows(self, rows: Ints) -> Chunk:
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        labels = {
            name: replace(column, codes=column.codes[rows]) for name, column in self.labels.items()
        }
        return Chunk(self.start, len(rows), numbers, labels, self.get_positions()[rows])

    def select_columns(self, columns: Sequence[str]) -> Chunk:
        numbers = {name: self.numbers[name] for name in columns if name in self.numbers}
        labels = {name: self.labels[name] for name in columns if name in self.labels}
        return replace(self, numbers=numbers, labels=labels)


class Partition(Protocol):
    """A range of rows that one thread or worker can read independently."""

    def iter_chunks(self) -> Iterator[Chunk]:
        """Yield the chunks in row order. Nothing is read before the first is requested."""


class Table(ABC):
    """An opened file or frame."""

    name: str  # display name: the file name without its directory, or the frame type
    columns: list[str]
    is_slow_to_read: bool  # whether every pass parses or computes values, so that caching pays off
    is_distributed = False  # whether the rows are already on a cluster
    paths: list[Path]  # the input files, which no output may overwrite

    def has_column(self, name: object) -> bool:
        """Return whether the user-supplied `name` matches any column."""
        return bool(match_columns(name, self.columns))

    def resolve_column(self, name: object, option: str) -> str:
        """Return the only column that matches `name`, or raise an error that names `option`."""
        matches = match_columns(name, self.columns)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(
                f"{option} names {str(name)!r}, which matches {len(matches)} columns of "
                f"{self.name}: {quoted(matches)}. Give each column a unique name."
            )
        by_key = {normalize_name(column): column for column in self.columns}
        nearest = [by_key[key] for key in difflib.get_close_matches(normalize_name(name), by_key)]
        hint = (
            f"The nearest names are {quoted(nearest)}"
            if nearest
            else f"Use {quoted(self.columns, 13, 'or')}"
        )
        raise InputError(
            f"{option} names {str(name)!r}, but {self.name} has no such column. {hint}."
        )

    def register_used_columns(self, columns: Iterable[str]) -> None:  # noqa: B027
        """Allow `columns` to determine each other's decimal mark and date order."""

    def get_dialect(self) -> dict[str, str]:
        """Return the separator, decimal mark and date order detected so far."""
        return {}

    def infer_head_type(self, column: str) -> Kind | None:
        """Infer the type from the head only. None if empty, nested, binary or a duplicate name."""
        return (
            infer_usable_type(self.read_head(column)) if self.columns.count(column) == 1 else None
        )

    @abstractmethod
    def read_head(self, column: str) -> pa.Array:
        """Return the first raw values of `column`, without a full scan."""

    @abstractmethod
    def infer_column_type(self, column: str) -> Kind:
        """Infer the type of `column` from a sample of all rows."""

    @abstractmethod
    def iter_partitions(self, request: ReadRequest) -> Iterator[Partition]:
        """Yield partitions in row order. Values are converted later, in `iter_chunks`."""

    @abstractmethod
    def iter_frames(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Yield `columns` in row order, in bounded frames with the dtypes a model expects."""

    @abstractmethod
    def iter_raw_values(self, column: str) -> Iterator[pa.Array]:
        """Yield the raw values of `column` in row order, in bounded arrays."""

    @abstractmethod
    def format_positions(self, positions: Sequence[int]) -> str:
        """Format zero-based row `positions` for a message, such as "lines 4, 9" or "rows 3, 8"."""

    @abstractmethod
    def compute_sha256(self, columns: Sequence[str]) -> str:
        """Return the SHA-256 of a file's bytes, or of `columns` of a frame."""


def is_dataframe(data: object, module_name: str) -> bool:
    """Return whether `data` is a `DataFrame` of `module_name`, without importing that module."""
    return isinstance(data, getattr(sys.modules.get(module_name), "DataFrame", ()))
