"""Operations on Arrow arrays of any storage type."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..arrays import Ints, Mask

_WHITESPACE = r"[\s\p{Z}\x00\x{200B}\x{FEFF}]+"
_AMBIGUOUS_DECIMAL = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def is_text(values: pa.Array) -> bool:
    """Return whether `values` are strings or bytes, possibly dictionary-encoded."""
    value_type = values.type.value_type if pa.types.is_dictionary(values.type) else values.type
    return value_type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())


def as_contiguous(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `values` as a single array of a type that Arrow's compute functions support."""
    if isinstance(values, pa.ChunkedArray):
        values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    if pa.types.is_float16(values.type):
        return values.cast(pa.float32())
    if pa.types.is_dictionary(values.type) and values.type.value_type == pa.string_view():
        return pa.DictionaryArray.from_arrays(values.indices, values.dictionary.cast(pa.string()))
    return values.cast(pa.large_string()) if values.type == pa.string_view() else values


def copy_values(values: pa.ChunkedArray) -> pa.Array:
    """Copy `values` into a single array, so that a slice no longer retains its parent's buffers."""
    return pa.concat_arrays(list(map(as_contiguous, values.chunks)))


def take_values(arrays: Iterable[pa.Array], positions: Ints) -> pa.Array:
    """Take sorted `positions` from consecutive `arrays` without concatenating the arrays first."""
    start, selected = 0, []
    for array in arrays:
        indices = positions[(start <= positions) & (positions < start + len(array))] - start
        if len(indices):
            selected.append(decode_dictionary(as_contiguous(array).take(indices)))
        start += len(array)
    return concat_values(selected)


def concat_values(arrays: Sequence[pa.Array]) -> pa.Array:
    """Concatenate short `arrays`. The result is text if they have no common type."""
    if len({array.type for array in arrays}) > 1:
        return convert_objects([value for array in arrays for value in array.to_pylist()])
    return pa.concat_arrays(arrays) if arrays else pa.nulls(0)


def decode_dictionary(values: pa.Array) -> pa.Array:
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def as_text(values: pa.Array) -> pa.Array:
    """Cast `values` to strings. Integral floats keep every digit and have no decimal point."""
    values = decode_dictionary(values)
    if pa.types.is_floating(values.type):
        floats = values.to_numpy(zero_copy_only=False)
        is_integral = (np.abs(floats.astype(np.float64)) < 2.0**63) & (floats == np.floor(floats))
        integers = pa.array(np.where(is_integral, floats, 0).astype(np.int64)).cast(pa.string())
        return pc.if_else(
            is_integral, integers, pa.array(floats, from_pandas=True).cast(pa.string())
        )
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return pa.array([_format_object(value) for value in values.to_pylist()], pa.string())


def convert_objects(objects: Sequence[object] | NDArray[Any]) -> pa.Array:
    """Convert Python `objects` to an array of their common type, or of text if there is none."""
    # With mixed types, Arrow would read a number as a date, or truncate a datetime to a date.
    types = set(map(type, objects)) - {type(None)}
    if len(types) <= 1 or types in ({int, float}, {str, float}):
        with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            return pa.array(objects, from_pandas=True)
    return pa.array([_format_object(value) for value in objects], pa.string())


def _format_object(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value and value.encode(errors="replace").decode()
    text = str(value)
    if text in ("nan", "NaN", "NaT", "<NA>"):
        return None
    # Write the number 1.234 as "1.2340", so that its point cannot parse as a thousands separator.
    return text + "0" if _AMBIGUOUS_DECIMAL.fullmatch(text) else text


def encode_dictionary(values: pa.Array) -> tuple[Ints, pa.Array]:
    """Return `(codes, uniques)` like `pandas.factorize`. The code of a null is -1."""
    if pa.types.is_dictionary(values.type) and len(values.dictionary) > len(values):
        # Drop unused entries, so that the cost depends on the slice and not on the dictionary.
        codes, used_indices = encode_dictionary(values.indices)
        return codes, values.dictionary.take(used_indices)
    if pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType):
        values = as_text(values)
    encoded = values.dictionary_encode()
    indices = encoded.indices
    if indices.null_count or pa.types.is_unsigned_integer(indices.type):
        indices = indices.cast(pa.int32()).fill_null(-1)
    return indices.to_numpy(), encoded.dictionary


def unpack_mask(mask: pa.Array) -> Mask:
    """Convert a boolean array without nulls to NumPy, about 20 times as fast as `to_numpy`."""
    if not len(mask):
        return np.zeros(0, bool)
    first_byte, first_bit = divmod(mask.offset, 8)
    packed = np.frombuffer(mask.buffers()[1], np.uint8, offset=first_byte)
    bits = np.unpackbits(packed, count=first_bit + len(mask), bitorder="little")
    return bits[first_bit:].view(bool)


def get_bytes(text: pa.Array) -> NDArray[np.uint8]:
    """Return a view of the data buffer of a `pa.string()` array, which is fast to search."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return np.zeros(0, np.uint8)
    start, stop = np.frombuffer(offsets, np.int32)[[text.offset, text.offset + len(text)]]
    return np.frombuffer(data, np.uint8)[start:stop]


def contains_character(text: pa.Array, character: str) -> bool:
    """Return whether the data buffer of `text` contains the ASCII `character`."""
    return bool((get_bytes(text) == ord(character)).any())


def contains_pattern(text: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def as_trimmed_text(values: pa.Array) -> pa.Array:
    """Cast `values` to strings, and trim and collapse Unicode whitespace. A null becomes ""."""
    text = as_text(values).fill_null("")
    return pc.utf8_trim(pc.replace_substring_regex(text, _WHITESPACE, " "), " ")
