"""Column name matching, header detection and row numbers for messages."""

import unicodedata
from collections.abc import Iterable, Sequence
from statistics import median_high

HEADER_SEARCH_ROWS = 100


def normalize_name(name: object) -> str:
    """Return `name` with its Unicode form, letter case and whitespace normalized."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def match_columns(name: object, columns: Sequence[str]) -> list[str]:
    """Return the `columns` equal to `name` or, if there are none, equal after normalization."""
    text, key = str(name), normalize_name(name)
    return [text] * columns.count(text) or [
        column for column in columns if normalize_name(column) == key
    ]


def count_matches(fields: Iterable[object], expected_columns: Sequence[str]) -> int:
    """Count the distinct `expected_columns` among `fields`, comparing normalized names."""
    return len(set(map(normalize_name, expected_columns)) & set(map(normalize_name, fields)))


def find_header(rows: Sequence[Sequence[object]], expected_columns: Sequence[str]) -> int:
    """Return the index of the first row that contains the most `expected_columns`.

    On a tie, a title row loses: it has at most half the median number of non-empty fields.
    """
    rows = [[field for field in row if str(field).strip()] for row in rows]
    median_width = median_high([len(row) for row in rows if row] or [0])
    keys = set(map(normalize_name, expected_columns))
    scores = [
        (len(keys & set(map(normalize_name, row))), 2 * len(row) > median_width) for row in rows
    ]
    return scores.index(max(scores))


def make_column_names(header: Iterable[object]) -> list[str]:
    """Return the stripped fields of `header`. An empty one becomes "Unnamed: N", as in pandas."""
    return [str(field).strip() or f"Unnamed: {index}" for index, field in enumerate(header)]


def format_locations(noun: str, numbers: Sequence[int]) -> str:
    """Return text such as "line 4" or "lines 4, 9"."""
    return f"{noun}{'' if len(numbers) == 1 else 's'} {', '.join(map(str, numbers))}"


def format_row_numbers(positions: Sequence[int]) -> str:
    """Format zero-based `positions` as one-based row numbers."""
    return format_locations("row", [position + 1 for position in positions])
