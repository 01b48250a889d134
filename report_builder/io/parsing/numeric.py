"""Numbers in localized notations: 1,234.5, 1.234,5 €, (12%), yes."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Floats
from ..arrays import (
    as_text,
    contains_character,
    contains_pattern,
    decode_dictionary,
    get_bytes,
    is_text,
    unpack_mask,
)
from .candidates import ParseCandidates, encode_tokens

_PROBE_ROWS = 128
_COMMON_MISSING_TOKENS = ["", ".", "NA", "N/A", "null", "NULL", "None", "\\N"]
_CURRENCY_NAMES = "usd|eur|gbp|chf|jpy|cny|inr|aud|cad|brl|dkk|nok|sek|pln|zł|kr"
_CURRENCY = rf"(?:(?:us|au|ca|nz|hk|[acrs])?\p{{Sc}}|{_CURRENCY_NAMES})"
_NORMALIZATION_RULES = (
    (r"^(yes|y|true)$", "1"),
    (r"^(no|n|false)$", "0"),
    (r"[−–]", "-"),
    (rf"^([-+(]?) ?{_CURRENCY} ?", r"\1"),
    (rf" ?{_CURRENCY}\)$", ")"),
    (rf" ?{_CURRENCY}$", ""),
    (r"^\( ?(.*?) ?\)(%?)$", r"-\1\2"),
    (r"^([\d.,' ]+)-$", r"-\1"),
    (r"^- ", "-"),
)


def cast_numbers(values: pa.Array, decimal_marks: str = ".") -> Floats | None:
    """Cast numeric types and plain numeric text to floats. Return None if `values` need parsing.

    `decimal_marks` are the decimal marks detected in the column.
    """
    values = decode_dictionary(values)
    if pa.types.is_boolean(values.type) and not values.null_count:
        return unpack_mask(values).astype(np.float64)
    if pa.types.is_decimal(values.type):  # Arrow's direct cast does not give the nearest float
        values = as_text(values).cast(pa.float64())
    elif pa.types.is_boolean(values.type) or pa.types.is_null(values.type):
        values = values.cast(pa.float64())
    elif is_text(values) and (values := _cast_text(as_text(values), decimal_marks)) is None:
        return None
    if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
        return None
    numbers: Floats = values.to_numpy(zero_copy_only=False)
    return numbers if numbers.dtype == np.float32 else numbers.astype(np.float64, copy=False)


def _cast_text(text: pa.Array, decimal_marks: str) -> pa.Array | None:
    if decimal_marks != "." and contains_character(text, "."):
        return None
    if decimal_marks == ",":  # replace in the buffer: several times as fast as `replace_substring`
        text = pa.concat_arrays([text])  # copy, so that the offsets of a slice start at 0
        validity, offsets, _ = text.buffers()
        data = pa.py_buffer(get_bytes(text).tobytes().replace(b",", b"."))
        text = pa.Array.from_buffers(pa.string(), len(text), [validity, offsets, data])
    with suppress(pa.ArrowInvalid):
        return _cast_to_float(text)
    text = pc.ascii_trim_whitespace(text)
    with suppress(pa.ArrowInvalid):
        return _cast_to_float(
            pc.if_else(pc.is_in(text, pa.array(_COMMON_MISSING_TOKENS)), None, text)
        )
    return None


def _cast_to_float(text: pa.Array) -> pa.Array:
    text[:_PROBE_ROWS].cast(pa.float64())  # fail early: a failing cast is slow on a long array
    return text.cast(pa.float64())


def parse_numbers(values: pa.Array) -> ParseCandidates:
    """Parse `values` both with a decimal point and with a decimal comma."""
    codes, tokens, is_missing = encode_tokens(values)
    if contains_pattern(tokens, r"[^-\d.,e]|-$"):
        for pattern, replacement in _NORMALIZATION_RULES:
            tokens = pc.replace_substring_regex(tokens, pattern, replacement)
    by_format = {".": _parse_tokens(tokens, ".", ","), ",": _parse_tokens(tokens, ",", ".")}
    return ParseCandidates(by_format, is_missing).take(codes)


def _parse_tokens(tokens: pa.Array, decimal: str, thousands: str) -> Floats:
    group_mark = f"[{thousands} '’]"
    ungrouped = rf"(\d+[{decimal}]?\d*|[{decimal}]\d+)(e[-+]?\d+| ?%)?"
    lakhs = rf"([{thousands}]\d\d)+[{thousands}]\d{{3}}"  # Indian grouping: 12,34,567
    grouped = rf"[1-9]\d{{0,2}}(({group_mark}\d{{3}})+|{lakhs})([{decimal}]\d*)?( ?%)?"
    is_valid = pc.match_substring_regex(tokens, rf"^[-+]?({ungrouped}|{grouped}|inf|infinity)$")
    text = tokens.filter(is_valid)
    # An exponent makes 12.3% exactly equal to 0.123. Dividing by 100 would not.
    removals = [(mark, "") for mark in (thousands, " ", "'", "’")]
    for old, new in (*removals, (decimal, "."), ("%", "e-2")):
        text = pc.replace_substring(text, old, new)
    numbers = np.full(len(tokens), np.nan)
    numbers[unpack_mask(is_valid)] = text.cast(pa.float64()).to_numpy()
    return numbers
