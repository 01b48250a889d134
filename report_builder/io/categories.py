"""Categorical columns: dictionary encoding, and the normalized key of each category."""

import unicodedata
from collections.abc import Sequence
from decimal import MAX_PREC, Context, Decimal
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import (
    as_text,
    as_trimmed_text,
    contains_pattern,
    convert_objects,
    encode_dictionary,
    unpack_mask,
)
from .table import Labels

_SMALL_INTEGER_LIMIT = 256  # non-negative integers below this serve as their own codes
_NUMERIC_KEY_RULES = (
    (r"^\+?(-?\d+),(\d{1,2}|\d{4,})$", r"\1.\2"),  # excludes 1,000, which is ambiguous
    (r"^(-?0),(\d+)$", r"\1.\2"),
    (r"^\+?(-?\d+)(\.0*(e[-+]?0+)?)?$", r"\1"),
    (r"^-0$|^-?0e-\d+$", "0"),
    # Strip trailing zeros, except from a version such as 1.10 or a thousand such as 1.500.
    (r"^(-?0\.\d*[1-9])0+$", r"\1"),
    (r"^(-?\d+\.)(?:([1-9])0{3,}|(\d[1-9])0{2,}|(\d{2,}[1-9])0+)$", r"\1\2\3\4"),
)


def encode_labels(values: pa.Array) -> Labels:
    """Encode `values` as categories. Only a blank string, a null or a float NaN is missing."""
    if len(values) and not values.null_count:
        if pa.types.is_boolean(values.type):
            keys = _make_keys(("false", "true"))
            return Labels(unpack_mask(values).view(np.int8), keys, keys)
        if pa.types.is_integer(values.type):
            codes = values.to_numpy()
            if codes.min() >= 0 and (max_code := int(codes.max())) < _SMALL_INTEGER_LIMIT:
                keys = _make_keys(range(max_code + 1))
                return Labels(
                    codes if codes.dtype.kind == "i" else codes.astype(np.int16), keys, keys
                )
    codes, uniques = encode_dictionary(values)
    if pa.types.is_integer(uniques.type) and not uniques.null_count:
        keys = as_text(uniques)
        return Labels(codes, keys, keys)
    if pa.types.is_decimal(uniques.type):  # drop the scale: 0E-9 is 0
        uniques = pa.array(map(_format_decimal, uniques.to_pylist()), pa.string())
    raw_values = as_trimmed_text(uniques)
    is_blank = unpack_mask(pc.equal(raw_values, ""))
    if is_blank.any():
        codes = np.where(np.append(is_blank, True)[codes], -1, codes)
    return Labels(codes, _normalize_keys(raw_values), raw_values)


def get_category_key(value: object) -> str:
    """Return the entry of `Labels.keys` that corresponds to a user-supplied `value`."""
    return str(_normalize_keys(as_trimmed_text(convert_objects([value])))[0].as_py())


def _format_decimal(value: Decimal | None) -> str | None:
    return None if value is None else format(value.normalize(Context(prec=MAX_PREC)), "f")


@lru_cache(maxsize=_SMALL_INTEGER_LIMIT)
def _make_keys(categories: Sequence[object]) -> pa.Array:
    return pa.array(map(str, categories), pa.string())


def _normalize_keys(raw_values: pa.Array) -> pa.Array:
    keys = raw_values
    # Saved reports hold hashes of these keys, and Arrow's own NFKC differs for a few characters.
    if pc.all(pc.string_is_ascii(keys)).as_py() is False:
        keys = pa.array([key and unicodedata.normalize("NFKC", key) for key in keys.to_pylist()])
    keys = pc.utf8_lower(keys)
    if contains_pattern(keys, r"^(\+\d|-0$|-?0e|-?\d+[.,])"):
        for pattern, replacement in _NUMERIC_KEY_RULES:
            keys = pc.replace_substring_regex(keys, pattern, replacement)
    return keys
