"""ID columns: validation, lossless conversion to text, and matching between tables."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import formatting
from ..arrays import Ints, Mask
from ..errors import InputError
from .arrays import (
    as_contiguous,
    as_text,
    as_trimmed_text,
    contains_character,
    contains_pattern,
    get_bytes,
    is_text,
)
from .table import Table

MIN_EXPECTED_MATCHES = 20
# What a spreadsheet leaves of a long id, such as 4.91512E+12.
_SCIENTIFIC_NOTATION = r"^\d[.,]\d+[eE]\+\d\d$"
_ROUNDING_REMEDY = "Read the ids from their source as text or integers."


def read_ids(
    table: Table, column: str, duplicate_remedy: str | None = "Give each row a unique id."
) -> pa.ChunkedArray:
    """Return `column` in its storage type. Raise if an id is missing, duplicated or rounded.

    `duplicate_remedy` is the next step that the error for a duplicate suggests. None allows them.
    """
    arrays, row_count = list(map(as_contiguous, table.iter_raw_values(column))), 0
    for array in arrays:
        reject_rounded_ids(table, column, array, row_count)
        row_count += len(array)
    if not row_count:
        raise InputError(f"{table.name} has no rows. Pass a table that contains data.")
    ids = cast_to_common_type(arrays)
    keys = ids.combine_chunks() if pa.types.is_integer(ids.type) else compute_id_keys(ids)
    reject_rows(table, np.asarray(keys.is_null()), f"{column!r} is empty", "Give every row an id.")
    if duplicate_remedy:
        reject_rows(
            table,
            find_rows(keys, keys) != np.arange(len(keys)),
            f"{column!r} repeats an earlier id",
            f"{duplicate_remedy} Extra whitespace in an id is ignored.",
        )
    return ids


def reject_rounded_ids(table: Table, column: str, ids: pa.Array, start: int) -> None:
    """Raise if `ids`, the rows of `column` from position `start`, may have lost digits."""
    if pa.types.is_floating(ids.type):
        values = ids.to_numpy(zero_copy_only=False)
        is_rounded = np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)
        problem = f"{column!r} is a floating-point number too large to keep all of its digits"
        reject_rows(table, is_rounded, problem, _ROUNDING_REMEDY, start)
    elif is_text(ids) and contains_character(text := as_text(ids), "+"):
        is_rounded = pc.match_substring_regex(text, _SCIENTIFIC_NOTATION).fill_null(False)
        problem = f"{column!r} is in scientific notation, which has lost digits,"
        reject_rows(table, np.asarray(is_rounded), problem, _ROUNDING_REMEDY, start)


def compute_id_keys(ids: pa.ChunkedArray) -> pa.Array:
    """Return join keys for `ids` that do not depend on storage type or extra whitespace."""
    chunks = (_normalize_ids(chunk).cast(pa.large_string()) for chunk in format_ids(ids).chunks)
    return pa.chunked_array(chunks, pa.large_string()).combine_chunks()


def _normalize_ids(text: pa.Array) -> pa.Array:
    data = get_bytes(text)  # searching the bytes is much faster than a regular expression
    if ((data <= ord(" ")) | (data > ord("~"))).any():
        text = as_trimmed_text(text)
    if contains_character(text, "'"):
        text = unescape_formulas(text)
    if contains_character(text, "."):  # a missing value in an integer column converts 12 to 12.0
        text = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
    is_empty = pc.equal(text, "")
    return pc.if_else(is_empty, None, text) if is_empty.true_count else text


def unescape_formulas(text: pa.Array) -> pa.Array:
    """Remove the apostrophe that a CSV output puts before a spreadsheet formula."""
    return pc.replace_substring_regex(text, r"^'([=+\-@\t\r])", r"\1")


def find_rows(keys: pa.Array, other_keys: pa.Array) -> Ints:
    """Return the first index in `other_keys` of each of `keys`, or -1."""
    return np.asarray(pc.index_in(keys, value_set=other_keys).fill_null(-1))


def match_ids(
    keys: pa.Array,
    other_keys: pa.Array,
    source: str,
    warnings: list[str] | None = None,
    allow_disjoint: bool = False,
) -> Ints:
    """Like `find_rows`, but raise if no id matches, or if one matches only in another spelling.

    Spellings differ in letter case, leading zeros or a leading "+". If `keys` themselves differ
    only in that way, it may be meaningful, and the message is appended to `warnings` instead.
    """
    rows = find_rows(keys, other_keys)
    is_unmatched = np.asarray(other_keys.is_valid()).copy()
    is_unmatched[rows[rows >= 0]] = False
    if is_unmatched.any():
        strays, loose_keys = other_keys.filter(is_unmatched), _loosen_keys(keys)
        indices = find_rows(_loosen_keys(strays), loose_keys)
        if len(near_matches := np.flatnonzero(indices >= 0)):
            first = near_matches[0]
            message = (
                f"{source} has {formatting.plural(len(near_matches), 'id')} only in another "
                f"spelling, such as {keys[indices[first]].as_py()!r} as {strays[first].as_py()!r}. "
                "Export both tables with ids as text, in the same case, with any leading zeros "
                "and '+'."
            )
            if len(pc.unique(loose_keys)) == len(keys):
                raise InputError(message)
            if warnings is not None:
                warnings.append(f"{message} They were treated as different ids.")
    if (rows < 0).all() and not allow_disjoint:
        examples = [
            formatting.quoted(ids.drop_null()[:2].to_pylist()) for ids in (keys, other_keys)
        ]
        raise InputError(
            f"{source} has none of the {len(keys):,} ids, such as {examples[0]}: it has "
            f"{examples[1] or 'no id'}. Check --id, and that both inputs format ids alike."
        )
    return rows


def find_unmatched_group(is_matched: Mask, groups: Ints) -> int | None:
    """Return a group without any matched id, although the others' rate would give it many."""
    sizes, matched_counts = np.bincount(groups), np.bincount(groups, is_matched)
    rate = matched_counts.sum() / (sizes[matched_counts > 0].sum() or 1)
    is_unmatched = (matched_counts == 0) & (rate * sizes >= MIN_EXPECTED_MATCHES)
    return int(is_unmatched.argmax()) if is_unmatched.any() else None


def _loosen_keys(keys: pa.Array) -> pa.Array:
    return pc.utf8_ltrim(pc.utf8_lower(keys), "+0")


def format_ids(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Format `ids`: UUIDs in canonical form, binary data in hexadecimal, numbers in full."""
    if ids.type == pa.uuid():
        chunks = map(_format_uuids, ids.chunks)
    else:
        chunks = map(_format_hexadecimal if _is_binary_data(ids) else as_text, ids.chunks)
    return pa.chunked_array(chunks, pa.string())


def reject_rows(table: Table, is_invalid: Mask, problem: str, remedy: str, start: int = 0) -> None:
    """Raise `InputError` with the count and first locations of the rows where `is_invalid`.

    `start` is the position in `table` of the first row of `is_invalid`.
    """
    if len(positions := start + np.flatnonzero(is_invalid)):
        count_text = formatting.plural(len(positions), "row")
        locations = table.format_positions(positions[:3].tolist())
        raise InputError(f"{problem} in {count_text}, first at {locations}. {remedy}")


def cast_to_common_type(arrays: list[pa.Array]) -> pa.ChunkedArray:
    """Combine `arrays` whose types may differ. Use text if no other type is lossless."""
    try:
        schemas = [pa.schema({"id": array.type}) for array in arrays]
        (common_type,) = pa.unify_schemas(schemas, promote_options="permissive").types
        return pa.chunked_array([array.cast(common_type) for array in arrays])
    except pa.ArrowException:
        return pa.chunked_array(format_ids(pa.chunked_array([array])).chunk(0) for array in arrays)


def _is_binary_data(ids: pa.ChunkedArray) -> bool:
    """Return whether `ids` are non-text bytes. Older Parquet writers store text as bytes too."""
    if not (
        ids.type in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(ids.type)
    ):
        return False
    try:
        return contains_pattern(ids.cast(pa.string()), r"\p{Cc}")
    except pa.ArrowInvalid:
        return True


def _format_uuids(ids: pa.Array) -> pa.Array:
    return pa.array([value and str(value) for value in ids.to_pylist()], pa.string())


def _format_hexadecimal(ids: pa.Array) -> pa.Array:
    return pa.array([value.hex() if value else None for value in ids.to_pylist()], pa.string())
