"""Columns that no option names, but that may show how treatment was assigned.

Their first values decide which few are read for the audit. Measurements are never read.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, Literal

import pandas as pd
import pyarrow as pa

from ..io.parsing.inference import ColumnType
from ..io.table import Table
from ..nuisance.groupings import TIMESTAMP_RANGES

type Category = Literal["date", "text id", "numeric id", "code"]

MAX_INSPECTED_COLUMNS = 200
MAX_COLUMNS: dict[Category, int] = {"date": 4, "text id": 3, "numeric id": 6, "code": 12}
MIN_DISTINCT_IDS = 12
SERIAL_DATE_RANGE = (36_526, 55_000)  # a spreadsheet's days, from 2000 to 2050
# Names only break ties, where the values of a period and of an id or a count look alike.
_PERIOD_NAME = re.compile(
    r"(^| )(date|day|week|month|period|wave|phase|cohort|batch)( (id|no|nr|num|number|index))?$"
)
_ID_NAME = re.compile(r"(id|key|code|email|customer|user|account|household|store|shop|school)$")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH_NAME = re.compile(rf"\b({_MONTHS})(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b")


def select_unassigned_columns(
    table: Table, treatment: str, excluded: Collection[str], keep_all_codes: bool
) -> dict[str, ColumnType]:
    """Return a few columns that may be dates, ids, periods or arms, with the type to read them as.

    Without `keep_all_codes`, a flag or category that occurs in several groups is left out.
    """
    names = [column for column in table.columns if column not in excluded]
    names.sort(key=lambda name: not (has_period_name(name) or _has_id_name(name)))
    groups = _read_head(table, treatment) if names and table.infer_head_type(treatment) else None
    candidates: list[tuple[bool, str, ColumnType, Category]] = []
    for column in names[:MAX_INSPECTED_COLUMNS]:
        column_type = table.infer_head_type(column)
        if column_type is None or column_type == "duration":
            continue
        head = _read_head(table, column)
        values: pd.Series[Any] = head.dropna()
        if column_type == "number":
            values = pd.to_numeric(values, errors="coerce").dropna()
            if (values % 1).any() and not values.between(*SERIAL_DATE_RANGE).all():
                continue
            if values.abs().max() > 2**53 and not is_timestamp(column, values):
                column_type, values = "label", head.dropna()  # inexact as float64
        distinct = values.unique()
        is_separated = groups is not None and _has_single_group_value(head, groups)
        category: Category = "code"
        if (
            column_type == "date"
            or has_period_name(column)
            or (column_type == "number" and is_timestamp(column, values))
        ):
            category = "date"
        elif _has_id_name(column) or len(distinct) >= MIN_DISTINCT_IDS:
            category = "numeric id" if column_type == "number" else "text id"
        is_ordered = (values > 1).any() if column_type == "number" else is_numbered(distinct)
        is_code = len(distinct) < 2 or is_separated or is_ordered or keep_all_codes
        if category != "code" or is_code:
            is_likely = category != "code" or (is_separated and len(distinct) > 1)
            candidates.append((is_likely, column, column_type, category))
    counts, selected = Counter[Category](), {}
    for _, column, column_type, category in sorted(candidates, key=lambda entry: not entry[0]):
        counts[category] += 1
        if counts[category] <= MAX_COLUMNS[category]:
            selected[column] = column_type
    return selected


def infer_id_type(table: Table, column: str) -> ColumnType:
    """Return "number" for stored integers that float64 holds exactly, since that reads faster."""
    head = table.read_head(column)
    is_small = pa.types.is_integer(head.type) and head.to_pandas().abs().max() < 2**48
    return "number" if is_small else "label"


def has_period_name(column: str) -> bool:
    return bool(_PERIOD_NAME.search(_normalize_name(column)))


def is_timestamp(column: str, values: pd.Series[float]) -> bool:
    """Return whether the numbers `values` are YYYYMMDD or Unix timestamps, and not ids."""
    ranges = ((19_900_101, 21_001_231), *TIMESTAMP_RANGES.values())
    is_in_range = len(values) > 0 and any(values.between(*bounds).all() for bounds in ranges)
    return is_in_range and not _has_id_name(column)


def is_numbered(labels: Iterable[str]) -> bool:
    """Return whether `labels` differ only in a number or a month, as "Week 3" and "Week 4" do."""
    templates = {
        re.sub(r"\d+(st|nd|rd|th)?", "#", _MONTH_NAME.sub("#", label.lower())) for label in labels
    }
    return len(templates) == 1 and "#" in templates.pop()


def _has_id_name(column: str) -> bool:
    return bool(_ID_NAME.search(_normalize_name(column)))


def _normalize_name(name: str) -> str:
    """Return a snake_case or camelCase `name` as lower-case words with spaces."""
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()


def _read_head(table: Table, column: str) -> pd.Series[str]:
    return pd.Series(table.read_head(column).cast(pa.string()).to_pylist(), dtype=object)


def _has_single_group_value(values: pd.Series[str], groups: pd.Series[str]) -> bool:
    """Return whether nearly all rows with some one of `values` are in the same group."""
    pair_counts, value_counts = Counter(zip(values, groups, strict=False)), Counter(values)
    return any(count > 0.95 * value_counts[value] for (value, _), count in pair_counts.items())
