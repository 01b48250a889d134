"""Column type inference from a sample of values."""

from typing import Literal

import numpy as np
import pyarrow as pa

from ..arrays import as_text, contains_pattern, decode_dictionary, is_text
from .candidates import ParseCandidates
from .numeric import cast_numbers, parse_numbers
from .temporal import cast_dates, cast_durations, parse_dates, parse_durations

ColumnType = Literal["number", "date", "duration", "label"]

TEXT_PARSERS = {"number": parse_numbers, "date": parse_dates, "duration": parse_durations}
# For yes/no and duration columns. Another value, such as "unknown" or "never", makes the column
# categorical unless it is rare enough to be a typo.
_STRICT_VALID_FRACTION = 0.9


def infer_column_type(values: pa.Array) -> ColumnType | None:
    """Return the majority type of `values`, or None for a null array or all-missing text."""
    values = decode_dictionary(values)
    if pa.types.is_null(values.type):
        return None
    numbers = cast_numbers(values)
    if not is_text(values):
        if numbers is not None:
            return "number"
        if cast_dates(values) is not None:
            return "date"
        return "label" if cast_durations(values) is None else "duration"
    if numbers is not None and not np.isnan(numbers).all():
        return "number"
    candidates = parse_numbers(values)
    if candidates.is_missing.all():
        return None
    min_fraction = _STRICT_VALID_FRACTION if contains_yes_or_no(values) else 0.5
    if _compute_valid_fraction(candidates) >= min_fraction:
        return "number"
    if _compute_valid_fraction(parse_dates(values)) > 0.5:
        return "date"
    is_duration = _compute_valid_fraction(parse_durations(values)) >= _STRICT_VALID_FRACTION
    return "duration" if is_duration else "label"


def infer_usable_type(values: pa.Array) -> ColumnType | None:
    """Like `infer_column_type`, but also None for all-null, nested and non-UTF-8 `values`."""
    values = decode_dictionary(values)
    if pa.types.is_nested(values.type) or values.is_null(nan_is_null=True).false_count == 0:
        return None
    if "binary" in str(values.type):
        try:
            values = values.cast(pa.string())
        except pa.ArrowException:
            return None
    return infer_column_type(values)


def contains_yes_or_no(values: pa.Array) -> bool:
    return contains_pattern(as_text(values), r"(?i)^\s*(yes|no|y|n)\s*$")


def _compute_valid_fraction(candidates: ParseCandidates) -> float:
    return float(np.mean(~np.isnan(candidates.values[~candidates.is_missing])))
