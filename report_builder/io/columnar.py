"""The base class of all inputs: type inference, format detection and conversion of Arrow blocks."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrays import Ints
from .arrays import as_text, as_trimmed_text, contains_pattern, decode_dictionary, is_text
from .conversion import Block, Converter
from .names import format_row_numbers, match_columns
from .parsing.inference import TEXT_PARSERS, ColumnType, contains_yes_or_no, infer_column_type
from .parsing.temporal import cast_dates
from .table import Chunk, Partition, ReadOptions, ReadRequest, Table

if TYPE_CHECKING:
    import pandas as pd

# Reads the blocks of one partition when called.
type BlockReader = Callable[[], Iterable[Block]]

SAMPLE_ROWS = 1_000
_DIALECT_KEYS: dict[ColumnType, str] = {"number": "decimal", "date": "dates"}


@dataclass(frozen=True)
class _BlockPartition:
    read_blocks: BlockReader
    converter: Converter

    def iter_chunks(self) -> Iterator[Chunk]:
        for block in self.read_blocks():
            yield from self.converter.convert_block(block)


class ColumnarTable(Table):
    """A table of Arrow arrays. A subclass implements `read_head` and `iter_block_readers`.

    The format (decimal mark or date order) of a text column is detected once for all partitions:
    from a sample, else from the whole column, else from the other used columns and the default
    dialect.
    """

    is_slow_to_read = False
    defaults_to_point = True  # whether 1.234 is a fraction if no format is detected
    has_remote_partitions = True  # whether partitions may be sent to workers without the table
    separator = ""

    def __init__(
        self, name: str, columns: list[str], paths: list[Path], options: ReadOptions
    ) -> None:
        self.name, self.columns, self.paths, self.options = name, columns, paths, options
        self._used_columns: set[str] = set()
        self._column_types: dict[str, ColumnType] = {}
        self._sampled_formats: dict[tuple[str, ColumnType], set[str]] = {}
        self._scanned_formats: dict[tuple[str, ColumnType], set[str]] = {}

    @abstractmethod
    def iter_block_readers(
        self, columns: Sequence[str], request: ReadRequest | None = None
    ) -> Iterator[BlockReader]:
        """Yield a reader of `columns` for each partition, in row order.

        `request` is passed if the blocks will be converted. Text may then be dictionary-encoded,
        and its lenient columns must not raise.
        """

    def read_sample(self, column: str) -> pa.Array:
        """Return about `SAMPLE_ROWS` values of `column`. Override this to cover all rows."""
        return self.read_head(column)

    def iter_blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        """Yield all rows of `columns`, in blocks of at most one chunk."""
        for read_blocks in self.iter_block_readers(self._resolve_columns(columns)):
            for block in read_blocks():
                yield from block.iter_slices()

    def iter_partitions(self, request: ReadRequest) -> Iterator[Partition]:
        columns = self._resolve_columns(request.columns)
        self.register_used_columns({*request.numbers, *request.dates} - request.lenient)
        return self._create_partitions(columns, self.create_converter(request))

    def iter_raw_values(self, column: str) -> Iterator[pa.Array]:
        return map(decode_dictionary, self._iter_arrays(column))

    def iter_frames(self, columns: Sequence[str]) -> Iterator[pd.DataFrame]:
        # Text files and worksheets have no schema, so give the dtypes that pandas would infer.
        numeric = [name for name in columns if self.is_slow_to_read and self._is_numeric_text(name)]
        boolean = {name for name in numeric if _is_boolean_text(self.read_head(name))}
        converter = self.create_converter(ReadRequest(numbers=tuple(numeric)))
        for start, row_count, raw_arrays in self.iter_blocks(columns):
            arrays = {name: self._clean_text(values) for name, values in raw_arrays.items()}
            for name in numeric:
                arrays[name] = _cast_if_integral(
                    converter.convert_numbers(name, raw_arrays[name], start)
                )
                if name in boolean:
                    arrays[name] = pa.array(arrays[name], from_pandas=True).cast(pa.bool_())
            yield pa.table(arrays).to_pandas().set_axis(range(start, start + row_count))

    def format_positions(self, positions: Sequence[int]) -> str:
        return format_row_numbers(positions)

    def compute_sha256(self, columns: Sequence[str]) -> str:
        return hash_file(self.paths[0])

    def infer_column_type(self, column: str) -> ColumnType:
        if column not in self._column_types:
            self._column_types[column] = self._infer_type(*self._resolve_columns([column]))
        return self._column_types[column]

    def register_used_columns(self, columns: Iterable[str]) -> None:
        all_matches = (match_columns(column, self.columns) for column in columns)
        self._used_columns.update(matches[0] for matches in all_matches if len(matches) == 1)

    def get_dialect(self) -> dict[str, str]:
        # A scan includes the formats of its column's sample.
        detected = self._sampled_formats | self._scanned_formats
        dialect = {}
        for column_type, key in _DIALECT_KEYS.items():
            formats = set[str]().union(
                *(detected.get((name, column_type), ()) for name in self._used_columns)
            )
            if len(formats) == 1:
                dialect[key] = formats.pop()
        return dialect | ({"separator": self.separator} if self.separator else {})

    def _resolve_columns(self, names: Sequence[str]) -> list[str]:
        """Return the distinct columns for `names`. Raise if a name is absent or ambiguous."""
        return list(dict.fromkeys(self.resolve_column(name, "An option") for name in names))

    def _iter_arrays(self, column: str) -> Iterator[pa.Array]:
        return (block.arrays[column] for block in self.iter_blocks([column]))

    def _infer_type(self, column: str) -> ColumnType:
        """Infer from a sample, since files are often sorted. Scan only if it is all missing."""
        if column_type := infer_column_type(self.read_sample(column)):
            return column_type
        has_text = False
        for values in chain([self.read_head(column)], self._iter_arrays(column)):
            if column_type := infer_column_type(values):
                return column_type
            has_text |= contains_pattern(as_trimmed_text(values), ".")
        return "label" if has_text else "number"  # a column of only "NA" or "None" is categorical

    def _create_partitions(
        self, columns: Sequence[str], converter: Converter
    ) -> Iterator[Partition]:
        readers = self.iter_block_readers(columns, converter.request)
        return (_BlockPartition(read_blocks, converter) for read_blocks in readers)

    def create_converter(self, request: ReadRequest) -> Converter:
        """Return the converter of raw blocks to the types in `request`."""
        durations = frozenset(
            name
            for name in request.dates
            if (
                (name in request.lenient and self.infer_head_type(name))
                or self.infer_column_type(name)
            )
            == "duration"
        )
        keys: list[tuple[str, ColumnType]] = [
            (name, "date") for name in request.dates if name not in durations
        ]
        keys += [(name, "number") for name in request.numbers if not self.options.decimal]
        converter = Converter(
            request,
            self.options.decimal,
            self.defaults_to_point and self.options.default_dialect.get("decimal") != ",",
            {key: self._detect_initial_formats(*key, request) for key in keys},
            durations,
        )
        if self.has_remote_partitions:
            return converter
        return replace(
            converter, format_positions=self.format_positions, scan_formats=self._scan_formats
        )

    def _detect_initial_formats(
        self, column: str, column_type: ColumnType, request: ReadRequest
    ) -> set[str]:
        """Return the formats of `column` that must be known before its partitions are read."""
        if formats := self._sample_formats(column, column_type):
            return formats
        if not (is_text(sample := self.read_sample(column)) or sample.type == pa.null()):
            return set()
        if column in request.lenient:
            formats = self._detect_shared_formats(column_type)
            return formats or (_guess_date_order(sample) if column_type == "date" else set())
        # A remote partition cannot call `_scan_formats` when it meets an ambiguous value.
        is_iso = column_type == "date" and is_text(sample) and cast_dates(sample) is not None
        needs_scan = self.has_remote_partitions and (not is_iso or sample.null_count == len(sample))
        return self._scan_formats(column, column_type) if needs_scan else set()

    def _sample_formats(self, column: str, column_type: ColumnType) -> set[str]:
        if (key := (column, column_type)) not in self._sampled_formats:
            # The head of a text file is already parsed, so it is cheaper than the sample.
            formats = _detect_formats(
                [self.read_head(column)] if self.is_slow_to_read else [], column_type
            )
            self._sampled_formats[key] = formats or _detect_formats(
                [self.read_sample(column)], column_type
            )
        return self._sampled_formats[key]

    def _scan_formats(self, column: str, column_type: ColumnType) -> set[str]:
        if (key := (column, column_type)) not in self._scanned_formats:
            self._scanned_formats[key] = (
                self._sample_formats(column, column_type)
                or _detect_formats(self._iter_arrays(column), column_type)
                or self._detect_shared_formats(column_type)
            )
        return self._scanned_formats[key]

    def _detect_shared_formats(self, column_type: ColumnType) -> set[str]:
        """Return the formats of the used text columns of `column_type`, and the default format."""
        columns = [name for name in sorted(self._used_columns) if is_text(self.read_sample(name))]
        columns = [name for name in columns if self.infer_column_type(name) == column_type]
        formats = _detect_formats(map(self.read_head, columns), column_type)
        formats.update(*(self._sample_formats(name, column_type) for name in columns))
        defaults, key = self.options.default_dialect, _DIALECT_KEYS[column_type]
        # A file with another separator has another dialect, so the defaults do not apply.
        if key in defaults and self.separator in ("", defaults.get("separator", self.separator)):
            formats.add(defaults[key])
        return formats

    def _is_numeric_text(self, column: str) -> bool:
        """Return whether to convert `column` for a model. pandas leaves yes and no as strings."""
        head = self.read_head(column)
        return (
            is_text(head)
            and self.infer_column_type(column) == "number"
            and not contains_yes_or_no(head)
        )

    def _clean_text(self, values: pa.Array) -> pa.Array:
        if not (self.is_slow_to_read and is_text(values)):
            return values
        text = pc.utf8_trim_whitespace(as_text(values))
        return pc.if_else(pc.equal(text, ""), None, text)


def sample_positions(row_count: int) -> Ints:
    """Return sorted, seeded random positions. A fixed stride could miss periodic values."""
    rng = np.random.default_rng(0)
    return np.sort(rng.choice(row_count, min(row_count, SAMPLE_ROWS), replace=False))


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _detect_formats(arrays: Iterable[pa.Array], column_type: ColumnType) -> set[str]:
    parse_text = TEXT_PARSERS[column_type]
    return {name for text in filter(is_text, arrays) for name in parse_text(text).detect_formats()}


def _guess_date_order(sample: pa.Array) -> set[str]:
    """Return the order of day and month under which several ambiguous dates span fewer days."""
    if not is_text(sample):
        return set()
    candidates = TEXT_PARSERS["date"](sample)
    days = {
        order: np.unique(values[candidates.is_ambiguous])
        for order, values in candidates.by_format.items()
    }
    spans = {order: np.ptp(values) for order, values in days.items() if len(values) > 1}
    return {min(spans, key=spans.__getitem__)} if spans else set()


def _is_boolean_text(values: pa.Array) -> bool:
    tokens = set(pc.utf8_lower(as_trimmed_text(values)).to_pylist()) - {""}
    return bool(tokens) and tokens <= {"true", "false"}


def _cast_if_integral(values: np.ndarray) -> np.ndarray:
    is_integral = (np.abs(values) < 2**53).all() and (values == np.floor(values)).all()
    return values.astype(np.int64) if is_integral else values
