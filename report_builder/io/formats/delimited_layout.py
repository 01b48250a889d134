"""The layout of delimited text: splitting with Arrow's CSV parser, and header detection."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ...errors import InputError
from ..names import HEADER_SEARCH_ROWS, count_matches, find_header, make_column_names
from ..table import ReadOptions
from .text_file import UNDECODABLE, TextFile

# In order of preference: a column name may contain a comma, but rarely a tab.
_SEPARATORS = "\t;|, "
_BYTES_PER_THREAD = 1 << 20


class Layout(NamedTuple):
    """The field delimiter: `separator`, or any run of spaces and tabs if `is_aligned`."""

    separator: str
    is_aligned: bool = False

    def strip_padding(self, text: str) -> str:
        """Remove alignment spaces and spaces before quotes, which Arrow would parse as content."""
        separator = re.escape(self.separator)
        if self.is_aligned:
            return _replace_regex(_replace_regex(text, r"[ \t]{2,}|\t", " "), r"(?m)^ | $", "")
        if self.separator != " " and re.search(f' "(?<=[ {separator}] ")', text):
            return _replace_regex(text, rf'(?m)(^|{separator}) *("(?:[^"]|"")*")', r"\1\2")
        return text

    def parse_csv(
        self, data: bytes, width: int, column_indices: Sequence[int] = ()
    ) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
        """Return the rows with `width` fields (including empty rows), and the ragged rows.

        With `column_indices`, only those columns are parsed, in several threads, and a ragged row
        raises `ArrowInvalid`. Columns are named "0", "1" and so on.
        """
        names, ragged_rows = list(map(str, range(width))), list[arrow_csv.InvalidRow]()

        def collect_ragged_row(row: arrow_csv.InvalidRow) -> str:
            ragged_rows.append(row)
            return "skip"

        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(
                column_names=names,
                use_threads=bool(column_indices),
                block_size=_BYTES_PER_THREAD if column_indices else len(data) + 1,
            ),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                ignore_empty_lines=False,
                invalid_row_handler=None if column_indices else collect_ragged_row,
            ),
            arrow_csv.ConvertOptions(
                include_columns=[names[index] for index in column_indices],
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return table, ragged_rows

    def split_rows(self, text: str) -> list[tuple[str, int]]:
        """Return the text and the field count of each row in `text`."""
        single_field_rows, other_rows = self.parse_csv(f"{self.strip_padding(text)}\n".encode(), 1)
        rows = [(field or "", 1) for field in single_field_rows[0].to_pylist()]
        for row in other_rows:
            rows.insert(row.number - 1, (row.text, row.actual_columns))
        return rows


def detect_layout(file: TextFile, options: ReadOptions) -> tuple[Layout, int, list[str]]:
    """Return the best layout for the head of `file`, the header's last line, and the columns."""
    name, expected_columns = file.path.name, options.expected_columns
    lines = file.head.split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    if not (text := "\n".join(lines)).strip():
        raise InputError(f"{name} is empty. Export it again with its header and data.")
    separators = options.separator or options.default_dialect.get("separator", "") + _SEPARATORS
    layouts = [*map(Layout, separators), *([Layout(" ", True)] if " " in separators else [])]
    layout = max(layouts, key=lambda layout: _score_layout(layout, text, expected_columns))
    rows = layout.split_rows(text)
    header_index = find_header(_split_fields(layout, rows), expected_columns)
    header, width = rows[header_index]
    last_line = sum(row.count("\n") + 1 for row, _ in rows[: header_index + 1])
    parsed, _ = layout.parse_csv(f"{header}\n".encode(), width)
    fields = [column[0].as_py() or "" for column in parsed] if width > 1 else [header]
    match_count = count_matches(fields, expected_columns)
    if UNDECODABLE in header and match_count < count_matches(expected_columns, expected_columns):
        raise InputError(f"Line {last_line} of {name} {file.decode_problem}")
    if width == 1 and not options.separator and not match_count:
        raise InputError(
            f"Line {last_line} of {name} should be a header, but {header.strip()[:60]!r} contains "
            "no comma, semicolon, tab, bar or space. Set the separator with --separator."
        )
    if any("\n" in field and field.count(layout.separator) >= max(width, 3) for field in fields):
        raise InputError(f"A quote in the header of {name} encloses the lines below it. Remove it.")
    has_extra_field = last_line < len(lines) and rows[header_index + 1][1] == width + 1
    if has_extra_field and _has_row_names(layout, lines[last_line - 1], lines[last_line]):
        fields.insert(0, "")
    return layout, last_line, make_column_names(fields)


def _split_fields(layout: Layout, rows: list[tuple[str, int]]) -> list[list[str]]:
    """Split `rows` approximately, ignoring quotes. That suffices to find the header."""
    return [row.replace('"', "").split(layout.separator) for row, _ in rows]


def _score_layout(layout: Layout, text: str, expected_columns: Sequence[str]) -> tuple[float, ...]:
    """Return a sort key that is larger the better `layout` fits `text`."""
    rows = layout.split_rows(text)
    fields = _split_fields(layout, rows)
    header_index = find_header(fields, expected_columns)
    match_count, width = (
        count_matches(fields[header_index], expected_columns),
        rows[header_index][1],
    )
    excess = [count - width for row, count in rows[header_index + 1 :] if row.strip()] or [0]
    # A row may have one more field than the header: a row name, or an empty trailing field.
    is_regular = width > 1 and 2 * (excess.count(0) + excess.count(1)) > len(excess)
    is_padded = layout.separator == " " and "" in fields[header_index][1:]
    return (
        not is_padded,
        is_regular and match_count > 0,
        match_count,
        is_regular,
        width > 1,
        excess.count(0) / len(excess),
    )


def _has_row_names(layout: Layout, header: str, first_row: str) -> bool:
    """Detect an unnamed first column: a pandas index under spaces, or R's quoted row numbers."""
    first_field = re.match(r"\s*\S+", first_row)
    is_pandas_index = layout.is_aligned and first_field and header[: first_field.end()].isspace()
    has_trailing_separator = first_row.rstrip(' "').endswith(layout.separator)
    return bool(is_pandas_index or (first_row.startswith('"1"') and not has_trailing_separator))


def _replace_regex(text: str, pattern: str, replacement: str) -> str:
    return str(pc.replace_substring_regex(text, pattern, replacement).as_py())
