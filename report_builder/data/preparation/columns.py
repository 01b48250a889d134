"""Reading a table of units into memory."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError, NotANumberError
from ...formatting import quoted
from ...io.arrays import as_text, contains_pattern, decode_dictionary, is_text
from ...io.columnar import ColumnarTable
from ...io.ids import cast_to_common_type
from ...io.parsing.inference import contains_yes_or_no
from ...io.table import ReadRequest

# Digits that are a code, since a number would lose a leading zero, a "+" or its last digits.
_CODE = r"^(0\d+|\+\d{6,}|\d{16,})$"


def read_columns(table: ColumnarTable, id_column: str) -> dict[str, pa.Array]:
    """Return every column but `id_column`, in its storage type."""
    if repeated := {name for name in table.columns if table.columns.count(name) > 1}:
        raise InputError(
            f"{table.name} has several columns named {quoted(sorted(repeated))}. "
            "Give each column a unique name."
        )
    blocks = list(table.iter_blocks(table.columns))
    columns = {
        name: cast_to_common_type(
            [decode_dictionary(block.arrays[name]) for block in blocks]
        ).combine_chunks()
        for name in table.columns
        if name != id_column
    }
    return {
        name: values
        for name, values in columns.items()
        if not (name.startswith("Unnamed: ") and values.null_count == len(values))
    }


def parse_columns(table: ColumnarTable, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Return `columns` with the numbers of a text file parsed, while its dialect is known."""
    if not table.is_slow_to_read:
        return columns
    texts = {name: _trim_text(values) for name, values in columns.items() if is_text(values)}
    numeric = tuple(
        name
        for name, text in texts.items()
        if table.infer_column_type(name) == "number"
        and not (contains_yes_or_no(text) or contains_pattern(text, _CODE))
    )
    table.register_used_columns(numeric)
    converter, parsed = table.create_converter(ReadRequest(numbers=numeric)), columns | texts
    for name in numeric:
        with suppress(NotANumberError):  # it stays text, and build reports it if it is used
            parsed[name] = pa.array(
                converter.convert_numbers(name, texts[name], 0), from_pandas=True
            )
            is_boolean = contains_pattern(texts[name], "(?i)^(true|false)$")
            parsed[name] = _cast_if_integral(parsed[name], pa.bool_() if is_boolean else pa.int64())
    return parsed


def _cast_if_integral(values: pa.Array, target_type: pa.DataType) -> pa.Array:
    try:
        return values.cast(pa.int64()).cast(target_type)
    except pa.ArrowInvalid:
        return values


def _trim_text(values: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(as_text(values))
    return pc.if_else(pc.equal(text, ""), None, text)
