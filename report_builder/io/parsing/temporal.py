"""Dates as days since 1970, durations as days, and times of day as days since midnight."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Floats, Ints
from ..arrays import as_text, decode_dictionary, encode_dictionary, is_text
from .candidates import ParseCandidates, encode_tokens

_SECONDS_PER_DAY = 86_400
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_EPOCH = date(1970, 1, 1)
_MONTHS = (  # `calendar.month_name` depends on the locale
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, None)
}
_TIME = (
    r"(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?:(?P<meridiem>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<offset_hour>[-+]\d\d):?(?P<offset_minute>\d\d)?)?"
)
_DATE_AND_TIME = (
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?P<date>.*?)(?:(?:,? |t){_TIME})?$"
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH_NAME = r"(?P<month>[a-z]+)\.?"
_UNAMBIGUOUS_DATES = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?|[a-z]+)[-/.](?P<day>\d\d?)",
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    rf"{_DAY}\. ?(?P<month>\d\d?)\. ?{_YEAR}",
    rf"{_DAY}\.?[-/ ]?{_MONTH_NAME},?[-/ ]?{_YEAR}",
    rf"{_MONTH_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
)
_DATE_PATTERNS = {
    order: [re.compile(pattern) for pattern in (*_UNAMBIGUOUS_DATES, ambiguous_pattern)]
    for order, ambiguous_pattern in {
        "day first": rf"{_DAY}[-/](?P<month>\d\d?)[-/]{_YEAR}",
        "month first": rf"(?P<month>\d\d?)[-/]{_DAY}[-/]{_YEAR}",
    }.items()
}
_NUMBER = r"-?\d+(?:\.\d+)?"
# The notation of pandas, Python and PostgreSQL: a sign applies only to the field that follows it.
_TIMEDELTA = rf"^(?:(?P<days>{_NUMBER}) days?,? ?)?(?:(?P<sign>[-+]?){_TIME})?$"
_ISO_UNIT_SECONDS = {"w": 7 * _SECONDS_PER_DAY, "d": _SECONDS_PER_DAY, "h": 3_600, "m": 60, "s": 1}
_ISO_DURATION = "^(?P<sign>-?)p{}{}(?:t{}{}{})?$".format(
    *(rf"(?:(?P<{unit}>{_NUMBER}){unit})?" for unit in _ISO_UNIT_SECONDS)
)


def strip_timezone(values: pa.Array) -> pa.Array:
    """Return timestamps or their text in local time, without a UTC offset."""
    if is_text(values := decode_dictionary(values)):
        offset = r"(?i)(:\d\d(?:\.\d+)?(?: ?[ap]\.?m\.?)?) ?(?:utc|gmt)?[-+]\d\d:?(?:\d\d)?\s*$"
        return pc.replace_substring_regex(as_text(values), offset, r"\1")
    return pc.local_timestamp(values) if getattr(values.type, "tz", None) else values


def cast_dates(values: pa.Array) -> Floats | None:
    """Cast date types and ISO text without a time zone. Return None for any other `values`."""
    values = decode_dictionary(values)
    if is_text(values):
        try:
            values[:1].cast(pa.timestamp("us"))  # fail early: a failing cast is slow on many rows
            values = values.cast(pa.timestamp("us"))
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            return None
    if not (pa.types.is_timestamp(values.type) or pa.types.is_date(values.type)):
        return None
    timestamps = values.to_numpy(zero_copy_only=False).astype("datetime64[us]")
    return np.asarray((timestamps - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def cast_durations(values: pa.Array) -> Floats | None:
    """Cast duration and time types. Return None for any other `values`."""
    values = decode_dictionary(values)
    if not (pa.types.is_duration(values.type) or pa.types.is_time(values.type)):
        return None
    ticks = values.view(pa.int32() if pa.types.is_time32(values.type) else pa.int64())
    seconds: Floats = np.asarray(ticks) / _TICKS_PER_SECOND[values.type.unit]
    return seconds / _SECONDS_PER_DAY


def parse_dates(values: pa.Array) -> ParseCandidates:
    """Parse `values` both with the day first and with the month first."""
    codes, tokens, is_missing = encode_tokens(values)
    groups = pc.extract_regex(tokens, _DATE_AND_TIME)
    date_codes, dates = encode_dictionary(groups.field("date"))
    seconds = np.where(_get_numbers(groups, "hour") <= 24, _compute_seconds(groups), np.nan)
    by_format: dict[str, Floats] = {}
    for order, patterns in _DATE_PATTERNS.items():
        days = np.array([_parse_date(text, patterns) for text in dates.to_pylist()], float)
        by_format[order] = (days[date_codes] * _SECONDS_PER_DAY + seconds) / _SECONDS_PER_DAY
    return ParseCandidates(by_format, is_missing).take(codes)


def parse_durations(values: pa.Array) -> ParseCandidates:
    """Parse text such as 14:05, 2:05 PM, 1 days 04:00:00 and PT1H30M."""
    codes, tokens, is_missing = encode_tokens(values)
    delta, iso = (pc.extract_regex(tokens, pattern) for pattern in (_TIMEDELTA, _ISO_DURATION))
    seconds = [
        _get_numbers(delta, "days") * _SECONDS_PER_DAY + _get_sign(delta) * _compute_seconds(delta),
        _get_sign(iso)
        * sum(_get_numbers(iso, unit) * length for unit, length in _ISO_UNIT_SECONDS.items()),
    ]
    has_digits = pc.match_substring_regex(tokens, r"\d")
    is_match = [np.asarray(pc.and_(groups.is_valid(), has_digits)) for groups in (delta, iso)]
    days = np.select(is_match, seconds, np.nan) / _SECONDS_PER_DAY
    return ParseCandidates({"": days}, is_missing).take(codes)


def _parse_date(text: str, patterns: list[re.Pattern[str]]) -> float:
    """Return days since 1970 by the first of `patterns` that matches, or NaN if invalid."""
    match = next(filter(None, (pattern.fullmatch(text) for pattern in patterns)), None)
    if not match:
        return np.nan
    year = int(match["year"])
    if len(match["year"]) == 2:
        year += 2000 if year < 69 else 1900  # the POSIX rule
    try:
        month = _MONTH_NUMBERS.get(match["month"]) or int(match["month"])
        return (date(year, month, int(match["day"])) - _EPOCH).days
    except ValueError:
        return np.nan


def _get_numbers(groups: pa.StructArray, name: str) -> Floats:
    """Return the regex group `name` as floats, with 0 where it did not match."""
    return np.asarray(pc.utf8_lpad(groups.field(name), 1, "0").cast(pa.float64()))


def _get_sign(groups: pa.StructArray) -> Ints:
    return np.where(np.asarray(pc.equal(groups.field("sign"), "-")), -1, 1)


def _compute_seconds(groups: pa.StructArray) -> Floats:
    """Return seconds since midnight from the groups of `_TIME`, in UTC if there is an offset."""
    hour, minute, second, offset_hour, offset_minute = (
        _get_numbers(groups, name)
        for name in ("hour", "minute", "second", "offset_hour", "offset_minute")
    )
    meridiem = groups.field("meridiem").to_numpy(zero_copy_only=False)
    hour = np.where(meridiem == "", hour, hour % 12 + 12 * (meridiem == "p")) - offset_hour
    return np.asarray((hour * 60 + minute - np.copysign(offset_minute, offset_hour)) * 60 + second)
