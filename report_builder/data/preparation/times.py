"""Instants, as milliseconds since 1970. A time zone is applied or absent, and never assumed."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Floats
from ...errors import InputError, UsageError
from ...io.arrays import as_text, decode_dictionary, is_text
from ...io.columnar import ColumnarTable
from ...io.factory import open_table
from ...io.parsing.temporal import cast_dates
from ...io.table import ReadRequest

DAY = 86_400_000
_ZONE_SUFFIX = r"(?i):\d\d(\.\d+)?( ?[ap]\.?m\.?)? ?(z|utc|gmt|(utc|gmt)?[-+]\d\d:?(\d\d)?)\s*$"


@dataclass(frozen=True)
class Instants:
    values: Floats  # whole milliseconds, in UTC if `has_zone`; NaN is missing
    has_zone: bool


class TimeColumn:
    """Converts the blocks of one column, which must all have a time zone or all have none."""

    def __init__(self, table: ColumnarTable, column: str) -> None:
        self.description = f"{column!r} in {table.name}"
        self.has_zone: bool | None = None
        table.register_used_columns([column])
        self._column, self._converter = column, table.create_converter(ReadRequest(dates=(column,)))

    def convert(self, values: pa.Array, start: int = 0) -> Floats:
        """Return `values` in milliseconds. `start` is the position of their first row."""
        values = decode_dictionary(values)
        if is_text(values):
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # ISO text with a zone
                values[:1].cast(pa.timestamp("us", "UTC"))  # a failing cast is slow on many rows
                values = values.cast(pa.timestamp("us", "UTC"))
        has_zone = np.asarray(getattr(values.type, "tz", None) is not None)
        if (days := cast_dates(values)) is None:
            days = self._parse(values, start)
            has_zone = np.asarray(
                pc.match_substring_regex(as_text(values), _ZONE_SUFFIX).fill_null(False)
            )
        is_present = ~np.isnan(days)
        for state in (False, True):
            if (is_present & (has_zone == state)).any():
                if self.has_zone not in (None, state):
                    raise InputError(
                        f"Only some times of {self.description} have a time zone, so they cannot "
                        "be compared. Export all of them with their UTC offset."
                    )
                self.has_zone = state
        return np.rint(days * DAY)

    def _parse(self, values: pa.Array, start: int) -> Floats:
        try:
            return self._converter.convert_dates(self._column, values, start)
        except InputError as error:  # its last sentence is about an option of build
            raise InputError(str(error).partition(" If the column is categorical")[0]) from None


def parse_instant(text: str, option: str, expected: str = "a date") -> Instants:
    """Return the one instant that `text`, the value of `option`, names."""
    values = pa.array([text])
    column = TimeColumn(open_table(pa.table({option: values})), option)
    with suppress(InputError):
        if np.isfinite(milliseconds := column.convert(values)).all():
            return Instants(milliseconds, bool(column.has_zone))
    raise UsageError(
        f"{option} takes {expected} such as 2024-12-31 or 2024-12-31T18:00+01:00, but got {text!r}."
    )


def require_same_zones(has_zone: dict[str, bool]) -> None:
    """Raise unless all of the times, keyed by their description, have a time zone, or none has."""
    if len(names := {state: name for name, state in has_zone.items()}) > 1:
        raise InputError(
            f"{names[True]} has a time zone, and {names[False]} has none, so they cannot be "
            "compared. Give both a UTC offset, as in 2024-12-31T00:00+01:00, or give neither."
        )


def format_instant(milliseconds: float, has_zone: bool) -> str:
    """Return ISO 8601 text that `parse_instant` reads back, to the second."""
    text = str(np.datetime64(int(milliseconds // 1000), "s"))
    return f"{text}Z" if has_zone else text.removesuffix("T00:00:00")
