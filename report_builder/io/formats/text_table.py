"""The base class of text formats: incremental parsing, sampling and line numbers."""

from abc import abstractmethod
from collections.abc import Container, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Ints
from ...errors import InputError
from ..arrays import as_contiguous, as_text, is_text
from ..columnar import SAMPLE_ROWS, BlockReader, ColumnarTable, sample_positions
from ..conversion import Block
from ..names import format_locations
from ..table import ReadOptions, ReadRequest
from . import text_file
from .text_file import UNDECODABLE

_MAX_ROW_LENGTH = 32 << 20


class RowParseError(Exception):
    """A row cannot be parsed. `line` is zero-based within the text passed to `parse_text`."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class ParsedRows(NamedTuple):
    """The complete, non-empty rows at the start of a text chunk."""

    arrays: dict[str, pa.Array | pa.ChunkedArray]
    lines: Ints  # the first line of each row
    remainder: str  # an incomplete last row
    remainder_line: int


class TextTable(ColumnarTable):
    """A table in a text file. A subclass sets `columns` and implements the two parse methods."""

    is_slow_to_read = True
    has_remote_partitions = False
    header_line_count = 0  # including any title
    incomplete_row_problem: str  # completes the sentence "Line N of FILE ..."

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path.name, [], [path], options)
        self.file = text_file.TextFile(path, options)

    @abstractmethod
    def parse_text(self, text: str, columns: Sequence[str]) -> ParsedRows:
        """Parse `columns` from `text`, which starts at a row boundary and may end within a row."""

    @abstractmethod
    def parse_samples(self, samples: list[str]) -> dict[str, pa.Array]:
        """Parse all columns of the rows that are recognizably complete in the text `samples`."""

    def _iter_parsed_rows(
        self, columns: Sequence[str], lenient: Container[str] = ()
    ) -> Iterator[ParsedRows]:
        """Parse the file, with one-based lines. Only `lenient` columns may be undecodable."""
        chunks, line, remainder = self.file.iter_text(), self.header_line_count + 1, ""
        first_chunk = "".join(next(chunks).split("\n", line - 1)[line - 1 :])
        try:
            for chunk in chain([first_chunk], chunks):
                parsed = self.parse_text(text := remainder + chunk, columns)
                if UNDECODABLE in text:
                    self._check_decoding(parsed, lenient)
                if len(parsed.lines):
                    yield parsed._replace(lines=parsed.lines + line)
                line, remainder = line + parsed.remainder_line, parsed.remainder
                if len(remainder) > _MAX_ROW_LENGTH:
                    break
            if UNDECODABLE in remainder:
                raise RowParseError(0, self.file.decode_problem)
            if remainder.strip():
                raise RowParseError(0, self.incomplete_row_problem)
        except RowParseError as error:
            raise InputError(f"Line {line + error.line} of {self.name} {error}") from None

    def _check_decoding(self, parsed: ParsedRows, lenient: Container[str]) -> None:
        for name, values in parsed.arrays.items():
            if name not in lenient and is_text(values):
                index = pc.index(pc.match_substring(values, UNDECODABLE), True).as_py()
                if index >= 0:
                    raise RowParseError(parsed.lines[index], self.file.decode_problem)

    def iter_block_readers(
        self, columns: Sequence[str], request: ReadRequest | None = None
    ) -> Iterator[BlockReader]:
        start = 0
        for parsed in self._iter_parsed_rows(columns, request.lenient if request else ()):
            yield partial(_create_blocks, start, parsed)
            start += len(parsed.lines)

    @cached_property
    def _head_arrays(self) -> dict[str, pa.Array]:
        """All columns of the first text chunk that has rows."""
        for parsed in self._iter_parsed_rows(list(dict.fromkeys(self.columns)), self.columns):
            return _create_blocks(0, parsed)[0].arrays
        raise InputError(f"{self.name} has a header but no rows. Export it again with its data.")

    @cached_property
    def _sample_arrays(self) -> dict[str, pa.Array]:
        if len(self.file.head) < text_file.HEAD_SIZE:  # the head is the whole file
            return self._head_arrays
        return self.parse_samples(self.file.read_samples())

    def read_head(self, column: str) -> pa.Array:
        return self._head_arrays[column][:SAMPLE_ROWS]

    def read_sample(self, column: str) -> pa.Array:
        values = as_contiguous(self._sample_arrays[column])
        return values.take(sample_positions(len(values)))

    def iter_raw_values(self, column: str) -> Iterator[pa.Array]:
        return map(as_text, super().iter_raw_values(column))

    def format_positions(self, positions: Sequence[int]) -> str:
        line_by_position: dict[int, int] = {}
        start = 0
        for parsed in self._iter_parsed_rows([]):
            line_by_position |= {
                position: parsed.lines[position - start]
                for position in positions
                if 0 <= position - start < len(parsed.lines)
            }
            start += len(parsed.lines)
            if start > max(positions):
                break
        return format_locations("line", [line_by_position[position] for position in positions])


def _create_blocks(start: int, parsed: ParsedRows) -> list[Block]:
    arrays = {name: as_contiguous(values) for name, values in parsed.arrays.items()}
    return [Block(start, len(parsed.lines), arrays)]
