"""Excel and OpenDocument workbooks. A sheet has at most about a million rows, and is read whole."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, time
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ...errors import InputError
from .. import names
from ..arrays import convert_objects
from ..memory import ArrowTable
from ..table import ReadOptions

type Row = Sequence[object]
# Each sheet's name and its rows from cell A1 on. Visible sheets come first.
type Sheets = Generator[tuple[str, Iterator[Row]]]

_MAX_SMALL_SHEET_CELLS = 2_000_000  # calamine allocates 32 bytes per cell
_MIN_XML_BYTES_PER_CELL = 2  # a non-empty cell takes at least 20
_READ_BYTES = 4 << 20
# Neither matches a self-closing tag, which is empty and only carries a style.
_ROW_TAG = re.compile(rb'row (?:[^>]* )?r="(\d+)"[^>/]*>')
_CELL_TAG_AFTER_COLUMN_Z = re.compile(rb' r="([A-Z]{2,3})\d+"[^>/]*>')


class _Sheet(NamedTuple):
    name: str
    columns: list[str]
    rows: dict[int, list[object]]  # by one-based row number


class ExcelTable(ArrowTable):
    """The first sheet whose header contains the most expected columns."""

    is_slow_to_read = True
    defaults_to_point = False  # a number stored as text follows its author's locale

    def __init__(self, path: Path, options: ReadOptions) -> None:
        try:
            with closing(_stream_sheets(path) if _is_sparse(path) else _load_sheets(path)) as book:
                sheet = _select_sheet(book, options.expected_columns)
        except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
            raise InputError(
                f"{path.name} cannot be read as a workbook: it is truncated, password-protected or "
                f"in another format ({str(error)!r}). Save it again, or correct its suffix."
            ) from error
        self._sheet_name, self._row_numbers = sheet.name, list(sheet.rows)
        arrays = [convert_objects(values) for values in zip(*sheet.rows.values(), strict=True)]
        super().__init__(pa.table(arrays, sheet.columns if arrays else []), path.name, options)
        self.paths = [path]

    def format_positions(self, positions: Sequence[int]) -> str:
        row_numbers = [self._row_numbers[position] for position in positions]
        return f"{names.format_locations('row', row_numbers)} of sheet {self._sheet_name!r}"


def _select_sheet(sheets: Sheets, expected_columns: Sequence[str]) -> _Sheet:
    best_sheet, best_match_count = _Sheet("", [], {}), -1
    for name, rows in sheets:
        head = list(islice(rows, names.HEADER_SEARCH_ROWS))
        head_text = list(map(_format_row, head))
        if not any(map(any, head_text)):
            continue
        header_index = names.find_header(head_text, expected_columns)
        match_count = names.count_matches(head_text[header_index], expected_columns)
        if match_count > best_match_count:
            data_rows = enumerate(chain(head[header_index + 1 :], rows), header_index + 2)
            best_sheet = _read_sheet(name, head_text[header_index:], data_rows)
            best_match_count = match_count
        if best_match_count == names.count_matches(expected_columns, expected_columns):
            break
    return best_sheet


def _read_sheet(name: str, head: list[list[str]], data_rows: Iterator[tuple[int, Row]]) -> _Sheet:
    """Read the columns with a name or a first value. `head` is the text from the header row on."""
    indices = sorted({index for row in head[:2] for index, text in enumerate(row) if text})
    columns = names.make_column_names(head[0] + [""] * (indices[-1] + 1 - len(head[0])))
    rows = {}
    for row_number, row in filter(itemgetter(1), data_rows):
        values = [_normalize_cell(row[index]) if index < len(row) else None for index in indices]
        if any(value is not None and not str(value).isspace() for value in values):
            rows[row_number] = values
    return _Sheet(name, [columns[index] for index in indices], rows)


def _format_row(row: Row) -> list[str]:
    return ["" if value is None else str(value).strip() for value in map(_normalize_cell, row)]


def _normalize_cell(value: object) -> object:
    """Convert an integral float to int, a date to datetime, and an empty string to None."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if type(value) is date:
        return datetime.combine(value, time())
    return None if value == "" else value


def _load_sheets(path: Path) -> Sheets:
    """Read with calamine, which is fast but allocates every cell of a sheet's bounding box."""
    with CalamineWorkbook.from_path(path) as book:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        for sheet in sorted(sheets, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible):
            cells = book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            if cells.start:
                padding = [""] * cells.start[1]
                yield sheet.name, (padding + row for row in cells.iter_rows())


def _stream_sheets(path: Path) -> Sheets:
    """Read with openpyxl, which is slow but holds only one row in memory."""
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about unsupported styles
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            for sheet in sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible"):
                sheet.reset_dimensions()  # otherwise every row is padded to the last used column
                rows = (
                    [None if cell.data_type == "e" else cell.value for cell in row]
                    for row in sheet.rows
                )
                yield sheet.title, rows


def _is_sparse(path: Path) -> bool:
    """Return whether an .xlsx sheet has a bounding box far larger than its content.

    The XML is scanned, because the dimensions that a sheet declares can be wrong.
    """
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            if not re.search(r"worksheets/[^/]*\.xml$", entry.filename):
                continue
            height, width, xml = 0, 26, b""
            with archive.open(entry) as file:
                while data := file.read(_READ_BYTES):
                    xml = xml[-200:] + data  # overlap, since a tag may span two reads
                    height = max([height, *map(int, _ROW_TAG.findall(xml))])
                    column_letters = set(_CELL_TAG_AFTER_COLUMN_Z.findall(xml))
                    width = max([width, *map(_parse_column_letters, column_letters)])
            max_cells = max(_MAX_SMALL_SHEET_CELLS, entry.file_size / _MIN_XML_BYTES_PER_CELL)
            if height * width > max_cells:
                return True
    return False


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))
