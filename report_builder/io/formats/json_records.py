"""JSON with one object per row: JSON Lines, or an array of objects."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json as arrow_json

from ...errors import InputError
from ..arrays import convert_objects
from ..names import format_row_numbers
from ..table import ReadOptions
from .text_table import ParsedRows, RowParseError, TextTable

_REMEDY = 'Write one object per row, such as {"x": 0}, as JSON Lines or in an array.'
_RECORD_DELIMITER = re.compile(r"[\s,\[\]]*")
_FLAT_RECORD = re.compile(r"\{[^{}]*\}")
_DECODER = json.JSONDecoder()


class JsonTable(TextTable):
    """The columns are the keys of the first chunks, read until all expected columns are found."""

    incomplete_row_problem = f"is truncated, or is not JSON. {_REMEDY}"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        self._is_array = self.file.head.lstrip().startswith("[")
        self._keys: dict[str, None] = {}  # an ordered set
        self._types: dict[str, pa.DataType] = {}
        for _ in self._iter_parsed_rows([]):
            self.columns = list(self._keys)
            if self.columns and all(map(self.has_column, options.expected_columns)):
                break
        if not self.columns:
            raise InputError(f"{self.name} is empty. Export it again with its data.")
        last_characters = (text.strip()[-1:] for text in self.file.iter_text())
        if self._is_array and not "".join(last_characters).endswith("]"):
            raise InputError(f"{self.name} is truncated: its array is not closed. Export it again.")
        self._types = {name: values.type for name, values in self._head_arrays.items()}

    def parse_text(self, text: str, columns: Sequence[str]) -> ParsedRows:
        if self._types and columns and not self._is_array:
            # Arrow is much faster, but requires each key to keep the type it has in the head.
            with suppress(pa.ArrowException):
                return self._parse_with_arrow(text, columns)
        records, lines = [], []
        start = line = end = 0
        while True:
            start, previous_start = _RECORD_DELIMITER.match(text, end).end(), start  # type: ignore[union-attr]
            line += text.count("\n", previous_start, start)
            if text[start : start + 1] not in ("{", ""):
                raise RowParseError(line, f"contains a value that is not a JSON object. {_REMEDY}")
            try:
                record, end = _DECODER.raw_decode(text, start)
            except ValueError, RecursionError:
                break
            records.append(record)
            lines.append(line)
        if not self._types:
            self._keys |= dict.fromkeys(key for record in records for key in record)
        arrays = _convert_records(records, columns)
        return ParsedRows(arrays, np.array(lines, np.intp), text[start:], line)

    def _parse_with_arrow(self, text: str, columns: Sequence[str]) -> ParsedRows:
        complete_lines, _, remainder = text.rpartition("\n")
        data = complete_lines.encode()
        table = arrow_json.read_json(
            pa.py_buffer(data),
            arrow_json.ReadOptions(block_size=1 << 20),
            arrow_json.ParseOptions(
                pa.schema({name: self._types[name] for name in columns}),
                unexpected_field_behavior="ignore",
            ),
        )
        if len(table) != data.count(b"\n") + 1:
            raise pa.ArrowInvalid("Expected exactly one record per line.")
        arrays = {name: table[name] for name in columns}
        return ParsedRows(arrays, np.arange(len(table)), remainder, len(table))

    def parse_samples(self, samples: list[str]) -> dict[str, pa.Array]:
        records = []
        # In a sample, a record is indistinguishable from an object nested in one.
        if not any(map(pa.types.is_nested, self._types.values())):
            for text in _FLAT_RECORD.findall("{".join(samples)):
                with suppress(ValueError, RecursionError):
                    records.append(json.loads(text))
        return _convert_records(records, self.columns)

    def format_positions(self, positions: Sequence[int]) -> str:
        return (
            format_row_numbers(positions) if self._is_array else super().format_positions(positions)
        )


def _convert_records(records: list[dict[str, Any]], columns: Sequence[str]) -> dict[str, pa.Array]:
    return {name: convert_objects([record.get(name) for record in records]) for name in columns}
