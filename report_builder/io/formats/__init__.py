"""File formats. To add one, write a module in this package and add an entry to `FILE_FORMATS`.

The module defines a table class that is constructed as `cls(path, options)`. Its base class is:

- `ArrowTable` if the file is loaded into memory whole, as in `excel.py`;
- `TextTable` if it is line-oriented text, as in `json_records.py`;
- `ColumnarTable` for any other file that is read incrementally, as in `parquet.py`.

The base class supplies type inference, parsing of numbers and dates, and chunking.
"""

from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name

from ...errors import InputError
from ..columnar import ColumnarTable
from ..table import ReadOptions


@dataclass(frozen=True)
class FileFormat:
    name: str
    table_class: str  # "module:Class", imported on first use to keep startup fast
    suffixes: tuple[str, ...]
    # The first four bytes of such a file, each with a description for error messages.
    signatures: dict[bytes, str] = field(default_factory=dict)


PARQUET = FileFormat(
    "Parquet", "parquet:ParquetTable", (".parquet", ".parq", ".pq"), {b"PAR1": "Parquet"}
)
FILE_FORMATS = (
    FileFormat(
        "delimited text", "delimited:DelimitedTable", (".csv", ".tsv", ".tab", ".txt", ".dat")
    ),
    FileFormat("JSON", "json_records:JsonTable", (".json", ".jsonl", ".ndjson")),
    FileFormat(
        "Excel",
        "excel:ExcelTable",
        (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
        {b"PK\x03\x04": "Excel or zip", b"\xd0\xcf\x11\xe0": "Excel"},
    ),
    PARQUET,
)


def open_file(path: Path, options: ReadOptions) -> ColumnarTable:
    """Open `path` with the table class of its format. A directory is a Parquet dataset."""
    file_format = PARQUET if path.is_dir() else _detect_format(path)
    table: ColumnarTable = resolve_name(f"{__name__}.{file_format.table_class}")(path, options)
    return table


def _detect_format(path: Path) -> FileFormat:
    """Return the format for the suffix of `path`, unless the file's signature contradicts it."""
    if path.exists() and not path.is_file():
        raise InputError(
            f"{path.name} is not a regular file, so it can be read only once. "
            "Save the data to a file first."
        )
    with path.open("rb") as file:
        signature = file.read(4)
    if not signature:
        raise InputError(f"{path.name} is empty. Export it again with its header and data.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    file_format = next((entry for entry in FILE_FORMATS if suffix in entry.suffixes), None)
    if file_format is None and signature in PARQUET.signatures:  # .parquet.gzip, Spark's .c000
        return PARQUET
    if file_format is None:
        supported = ", ".join(suffix for entry in FILE_FORMATS for suffix in entry.suffixes)
        raise InputError(
            f"{path.name} has an unsupported suffix. Use one of {supported}. Text may be gzipped."
        )
    for entry in FILE_FORMATS:
        if signature in entry.signatures and signature not in file_format.signatures:
            raise InputError(
                f"The suffix of {path.name} indicates {file_format.name}, but the file contains "
                f"{entry.signatures[signature]} data. Correct its suffix."
            )
    return file_format
