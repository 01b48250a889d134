"""Delimited text: CSV, TSV and space-aligned columns."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import InvalidRow

from ...arrays import Ints, Mask
from ..arrays import contains_character
from ..table import ReadOptions
from .delimited_layout import detect_layout
from .text_file import UNDECODABLE
from .text_table import ParsedRows, RowParseError, TextTable

_NUMBER = re.compile(r"[-+$]?[\d.,]+(?:[eE][-+]?\d+)?%?")


class DelimitedTable(TextTable):
    """A text file with a header row, which may follow a title."""

    incomplete_row_problem = (
        "opens a quote that is never closed. Close it, or export the whole file again."
    )

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._layout, self.header_line_count, self.columns = detect_layout(self.file, options)
        self.separator = self._layout.separator
        self.defaults_to_point = self.separator == ","
        self._is_padded = (
            self._layout.is_aligned or self._layout.strip_padding(self.file.head) != self.file.head
        )
        self.read_head(self.columns[0])  # raises if the file has no rows

    def parse_text(self, text: str, columns: Sequence[str]) -> ParsedRows:
        complete = text[: text.rfind("\n") + 1]
        data = (self._layout.strip_padding(complete) if self._is_padded else complete).encode()
        # The fast path parses only `columns`, and requires exactly one row per line.
        with suppress(pa.ArrowInvalid):
            # Add column 0 to a single column, whose missing values would look like empty rows.
            indices = sorted({*map(self.columns.index, columns), *[0] * (len(columns) < 2)})
            table, _ = self._layout.parse_csv(data, len(self.columns), indices)
            is_newline, is_empty = np.frombuffer(data, np.uint8) == ord("\n"), _is_empty_row(table)
            last_line = complete[complete.rfind("\n", 0, -1) + 1 :]
            is_quote_closed = len(self._layout.split_rows(last_line)) > 1
            if is_quote_closed and len(table) == np.count_nonzero(is_newline):
                empty_line_lengths = (
                    np.diff(is_newline.nonzero()[0], prepend=-1)[is_empty]
                    if is_empty.any()
                    else np.empty(0)
                )
                if max(empty_line_lengths, default=0) <= len(self.columns):  # only separators
                    arrays = self._select_columns(table, columns, is_empty)
                    remainder = text[len(complete) :]
                    return ParsedRows(arrays, np.flatnonzero(~is_empty), remainder, len(table))
        # Some row is ragged, multiline or possibly empty, so parse every field.
        table, lines = self._parse_irregular_rows(self._layout.strip_padding(complete))
        is_empty, remainder = _is_empty_row(table), text.split("\n", lines[-1])[-1]
        arrays = self._select_columns(table, columns, is_empty)
        return ParsedRows(arrays, lines[:-1][~is_empty], remainder, lines[-1])

    def parse_samples(self, samples: list[str]) -> dict[str, pa.Array]:
        lines = (line for sample in samples for line in sample.split("\n")[1:-1])
        text = "\n".join(line for line in lines if line and line.count('"') % 2 == 0)
        data = f"{self._layout.strip_padding(text) if self._is_padded else text}\n".encode()
        table, _ = self._layout.parse_csv(data, len(self.columns))
        return self._select_columns(table, self.columns, _is_empty_row(table))

    def _parse_irregular_rows(self, text: str) -> tuple[pa.Table, Ints]:
        """Return the complete rows, and the first line of each plus the line after the last."""
        width = len(self.columns)
        # The last row is dropped: it is either the appended empty row, or has an unclosed quote.
        table, ragged = self._layout.parse_csv(f"{text}\n".encode(), width)
        row_count = len(table) + len(ragged) - 1
        ragged = [row for row in ragged if row.number <= row_count]
        repaired = list(map(self._trim_ragged_row, ragged))
        table = table[: row_count - len(ragged)]
        if ragged:
            data = "".join(f"{row or ''}\n" for row in repaired).encode()
            repaired_table, _ = self._layout.parse_csv(data, width)
            indices = [row.number - 1 for row in ragged]
            order = np.append(np.delete(np.arange(row_count), indices), indices).argsort()
            table = pa.concat_tables([table, repaired_table]).take(order)
        newline_counts = _count_per_row(table, "\n")
        lines = np.append(0, np.cumsum(newline_counts + 1))
        invalid_row = ragged[repaired.index(None)] if None in repaired else None
        multiline = np.flatnonzero(newline_counts[: invalid_row and invalid_row.number])
        # A field that encloses a whole row contains at least `width - 1` separators.
        multiline = multiline[_count_per_row(table.take(multiline), self.separator) >= width - 1]
        raw_lines = text.split("\n") if len(multiline) else []
        for index, row in zip(multiline, table.take(multiline).to_pylist(), strict=True):
            if self._has_stray_quote(raw_lines[lines[index] : lines[index + 1]], [*row.values()]):
                raise RowParseError(
                    lines[index],
                    f"opens a quote that encloses {newline_counts[index]:,} more lines, which look "
                    "like rows. Remove that quote, or export the file with all text fields quoted.",
                )
        if invalid_row:
            raise RowParseError(
                lines[invalid_row.number - 1], self._describe_ragged_row(invalid_row)
            )
        return table, lines

    def _trim_ragged_row(self, row: InvalidRow) -> str | None:
        """Return the text of `row` without excess empty fields, or None if it is still ragged."""
        if not row.text.replace(self.separator, "").strip():
            return ""
        excess_count = max(row.actual_columns - len(self.columns), 0)
        text, *excess = row.text.rsplit(self.separator, excess_count)
        return text if excess and all(field.strip() in ("", '""') for field in excess) else None

    def _has_stray_quote(self, lines: list[str], fields: list[str | None]) -> bool:
        """Return whether `lines`, parsed as one row of `fields`, are really several rows."""
        text, multiline = "\n".join(lines), (field for field in fields if field and "\n" in field)
        if any('"{}"'.format(field.replace('"', '""')) not in text for field in multiline):
            return True  # the quote closes within a field
        is_numeric = [
            None if "\n" in (field or "") else _is_number(field or "") for field in fields
        ]

        def has_same_types(line: str) -> bool:
            line_fields = line.split(self.separator)
            pairs = list(zip(is_numeric, map(_is_number, line_fields), strict=False))
            return (
                len(line_fields) == len(fields)
                and {(True, False), (False, True)}.isdisjoint(pairs)
                and pairs.count((True, True)) >= 0.6 * is_numeric.count(True)
            )

        return sum(map(has_same_types, lines)) > 1

    def _describe_ragged_row(self, row: InvalidRow) -> str:
        count, width = row.actual_columns, len(self.columns)
        if UNDECODABLE in row.text:
            return self.file.decode_problem
        if "\n" in row.text:
            remedy = "Check its quotes: one is closed only on a later line"
        elif count < width:
            remedy = "Complete it, remove it if it is a comment, or export the file again"
        else:
            remedy = f"Put quotes around fields that contain {self.separator!r}"
        return f"has {count} field{'s' * (count != 1)}, but the header has {width}. {remedy}."

    def _select_columns(
        self, table: pa.Table, columns: Sequence[str], is_empty: Mask
    ) -> dict[str, pa.Array]:
        table = table.filter(~is_empty) if is_empty.any() else table
        return {name: table[str(self.columns.index(name))] for name in columns}


def _is_number(field: str) -> bool | None:
    """Return whether `field` looks numeric, or None if it is missing."""
    return None if field.strip() in ("", "NA") else bool(_NUMBER.fullmatch(field.strip()))


def _is_empty_row(table: pa.Table) -> Mask:
    is_empty = np.ones(len(table), bool)
    for values in table.itercolumns():
        if is_empty.any():
            is_empty &= pc.utf8_is_space(values).fill_null(True).to_numpy()
    return is_empty


def _count_per_row(table: pa.Table, character: str) -> Ints:
    counts = (
        pc.count_substring(values, character).fill_null(0).to_numpy()
        for values in table.columns
        if any(contains_character(chunk, character) for chunk in values.chunks)
    )
    return sum(counts, np.zeros(len(table), np.intp))
