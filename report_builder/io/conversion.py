"""Conversion of raw Arrow blocks to chunks of numbers and labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Floats
from ..errors import InputError, NotANumberError
from .arrays import as_text, unpack_mask
from .categories import encode_labels
from .names import format_row_numbers
from .parsing.candidates import ParseCandidates
from .parsing.inference import TEXT_PARSERS, ColumnType
from .parsing.numeric import cast_numbers
from .parsing.temporal import cast_dates, cast_durations, strip_timezone
from .table import Chunk, ReadRequest

CHUNK_ROWS = 65_536
_MAX_CHUNK_VALUES = 2_000_000
_MAX_NARROW_COLUMNS = 4
_MAX_QUOTED_LENGTH = 60
_FORMAT_EXAMPLES = {"date": "2024-12-31", "duration": "14:05:00"}


class Block(NamedTuple):
    """Consecutive rows of some columns, in their storage types."""

    start: int
    row_count: int
    arrays: dict[str, pa.Array]

    def iter_slices(self) -> Iterator[Block]:
        """Yield zero-copy slices of at most one chunk each."""
        step = get_chunk_rows(len(self.arrays))
        for offset in range(0, self.row_count, step):
            arrays = {name: values.slice(offset, step) for name, values in self.arrays.items()}
            yield Block(self.start + offset, min(step, self.row_count - offset), arrays)


def get_chunk_rows(column_count: int) -> int:
    """Return the number of rows in a chunk of `column_count` columns."""
    if column_count <= _MAX_NARROW_COLUMNS:  # small chunks would make threads contend for the GIL
        return 4 * CHUNK_ROWS
    return max(1, min(CHUNK_ROWS, _MAX_CHUNK_VALUES // column_count))


@dataclass(frozen=True)
class Converter:
    """Converts blocks to the types in `request`, and raises on the first invalid value."""

    request: ReadRequest
    decimal: str | None = None  # the --decimal option, which overrides `formats`
    defaults_to_point: bool = True  # whether 1.234 is a fraction if no format is detected
    formats: Mapping[tuple[str, ColumnType], set[str]] = field(default_factory=dict)
    durations: frozenset[str] = frozenset()  # a subset of `request.dates`
    format_positions: Callable[[Sequence[int]], str] = format_row_numbers
    # Scans a whole column, so it is called only for an ambiguous value without a known format.
    scan_formats: Callable[[str, ColumnType], set[str]] | None = None

    def convert_block(self, block: Block) -> Iterator[Chunk]:
        request = self.request
        for start, row_count, arrays in block.iter_slices():
            numbers = {
                name: self.convert_numbers(name, arrays[name], start) for name in request.numbers
            }
            dates = {name: self.convert_dates(name, arrays[name], start) for name in request.dates}
            labels = {name: encode_labels(arrays[name]) for name in request.labels}
            yield Chunk(start, row_count, numbers | dates, labels)

    def convert_numbers(self, column: str, values: pa.Array, start: int) -> Floats:
        """Return `values` as floats. `start` is the position of their first row, for errors."""
        decimal_marks = self.decimal or "".join(self.formats.get((column, "number"), ()))
        numbers = cast_numbers(values, decimal_marks)
        return self._parse_text(column, "number", values, start) if numbers is None else numbers

    def convert_dates(self, column: str, values: pa.Array, start: int) -> Floats:
        column_type: ColumnType = "duration" if column in self.durations else "date"
        if column_type == "date" and column in self.request.local_time:
            values = strip_timezone(values)
        days = cast_durations(values) if column_type == "duration" else cast_dates(values)
        return self._parse_text(column, column_type, values, start) if days is None else days

    def _parse_text(
        self, column: str, column_type: ColumnType, text: pa.Array, start: int
    ) -> Floats:
        candidates, is_lenient = TEXT_PARSERS[column_type](text), column in self.request.lenient
        values, is_ambiguous = candidates.values, candidates.is_ambiguous
        if not is_lenient and (is_invalid := np.isnan(values) & ~candidates.is_missing).any():
            context = self._describe_value(column, text, start, int(is_invalid.argmax()))
            if column_type == "number":
                raise NotANumberError(f"{context}, which is not a number.", column)
            raise InputError(
                f"{context}, which is not a {column_type}. Use a format such as "
                f"{_FORMAT_EXAMPLES[column_type]}, or leave the value empty. If the column is "
                "categorical, list it in --categorical."
            )
        if not is_ambiguous.any():
            return values
        formats = self._resolve_formats(column, column_type, candidates)
        if len(formats) == 1:
            return np.where(is_ambiguous, candidates.by_format[min(formats)], values)
        if not formats and column_type == "number" and self.defaults_to_point:
            values = np.where(is_ambiguous, candidates.by_format["."], values)
            is_ambiguous &= unpack_mask(pc.match_substring(as_text(text), ",").fill_null(False))
        if is_lenient or not is_ambiguous.any():
            return np.where(is_ambiguous, np.nan, values)
        context = self._describe_value(column, text, start, index := int(is_ambiguous.argmax()))
        if column_type == "date":
            raise InputError(
                f"{context}, and the other dates do not determine whether the day or the month "
                "comes first. Use the format 2024-12-31."
            )
        low, high = sorted(parsed[index] for parsed in candidates.by_format.values())
        raise InputError(
            f"{context}, which could be {low:g} or {high:g}. "
            "Set the decimal mark with --decimal . or --decimal , to resolve the ambiguity."
        )

    def _resolve_formats(
        self, column: str, column_type: ColumnType, candidates: ParseCandidates
    ) -> set[str]:
        """Return the formats that `column` uses. An ambiguous value needs exactly one."""
        if column_type == "number" and self.decimal:
            return {self.decimal}
        formats = self.formats.get((column, column_type), set())
        if not formats and self.scan_formats and column not in self.request.lenient:
            formats = self.scan_formats(column, column_type)
        return formats | candidates.detect_formats()

    def _describe_value(self, column: str, values: pa.Array, start: int, index: int) -> str:
        text = as_text(values.slice(index, 1))[0].as_py()
        excerpt = text if len(text) <= _MAX_QUOTED_LENGTH else text[:_MAX_QUOTED_LENGTH] + "…"
        return f"Column {column!r} contains {excerpt!r} in {self.format_positions([start + index])}"
