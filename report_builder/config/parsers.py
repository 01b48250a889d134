"""Parsers of option values.

A parser raises `ValueError` with the expected value, as a phrase that follows "--option takes".
It also accepts its own result, so that `dataclasses.replace` can copy a group of options.
"""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

MAX_AMOUNT = 1e18


class TreatmentValue(NamedTuple):
    """One value of a per-treatment option. If `treatment` is None, it may be TREATMENT=VALUE."""

    treatment: str | None
    value: str


def expand_user_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with ~ expanded. A name such as ~draft.csv, which is no user, is unchanged."""
    return Path(os.path.expanduser(path))  # noqa: PTH111, since Path.expanduser would raise


def parse_text(value: object) -> str:
    if isinstance(value, Mapping | list | set) or callable(value) or getattr(value, "ndim", 0) > 0:
        raise ValueError("one name or value")
    return str(value)


def limit_length(max_length: int) -> Callable[[Any], str]:
    def parse(value: object) -> str:
        if len(text := parse_text(value)) > max_length:
            raise ValueError(f"at most {max_length:,} characters")
        return text

    return parse


def parse_boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def parse_names(value: object) -> tuple[str, ...]:
    """Parse a list of names, or a comma-separated string of them."""
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",") if name.strip()]
    if not isinstance(value, Iterable):
        raise ValueError("a list of names")
    return tuple(dict.fromkeys(map(parse_text, value)))


def parse_repeated_names(value: Any) -> tuple[str, ...]:
    """Parse a list of names, or a single name, which may contain commas."""
    is_scalar = isinstance(value, str) or not isinstance(value, Iterable)
    return parse_names([value] if is_scalar else value)


def parse_per_treatment(value: object) -> tuple[TreatmentValue, ...]:
    """Flatten a scalar, a list, or a mapping from treatments to either."""
    if isinstance(value, TreatmentValue):
        return (value,)
    if isinstance(value, list | tuple):
        return tuple(entry for item in value for entry in parse_per_treatment(item))
    if isinstance(value, Mapping):
        return tuple(
            TreatmentValue(str(treatment), entry.value)
            for treatment, item in value.items()
            for entry in parse_per_treatment(item)
        )
    return (TreatmentValue(None, parse_text(value)),)


def require_choice(*choices: str) -> Callable[[Any], str]:
    def parse(value: object) -> str:
        for choice in choices:
            if str(value).lower() == choice.lower():
                return choice
        raise ValueError("one of " + ", ".join(map(repr, choices)))

    return parse


def require_choices(*choices: str) -> Callable[[Any], tuple[str, ...]]:
    return lambda value: tuple(dict.fromkeys(map(require_choice(*choices), parse_names(value))))


def _parse_number(value: Any, expected: str, is_valid: Callable[[float], bool]) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except TypeError, ValueError:
        number = math.nan
    if not (math.isfinite(number) and is_valid(number)):
        raise ValueError(expected)
    return number


def _parse_number_or_column(
    value: Any, expected: str, is_valid: Callable[[float], bool]
) -> float | str:
    try:
        float(value)
    except TypeError, ValueError:
        if isinstance(value, str) and value.strip():
            return value
    return _parse_number(value, expected, is_valid)


def require_integer(minimum: int, maximum: int) -> Callable[[Any], int]:
    expected = f"an integer from {minimum} to {maximum:,}"
    return lambda value: int(
        _parse_number(value, expected, lambda x: x.is_integer() and minimum <= x <= maximum)
    )


def parse_fraction(value: Any) -> float:
    return _parse_number(value, "a fraction in (0, 1), such as 0.3", lambda x: 0 < x < 1)


def parse_amount(value: Any) -> float:
    return _parse_number(value, "a number above 0 and below 1e18", lambda x: 0 < x < MAX_AMOUNT)


def parse_amount_or_column(value: Any) -> float | str:
    expected = "a number above 0 and below 1e18, or a column"
    return _parse_number_or_column(value, expected, lambda x: 0 < x < MAX_AMOUNT)


def parse_costs(value: object) -> tuple[TreatmentValue, ...]:
    expected = "a cost of 0 or more, a column, or TREATMENT=COST"
    costs = []
    for treatment, text in parse_per_treatment(value):
        if treatment is None and "=" in text:
            treatment, _, text = text.rpartition("=")
        cost = _parse_number_or_column(text, expected, lambda x: 0 <= x < MAX_AMOUNT)
        costs.append(TreatmentValue(treatment, str(cost)))
    return tuple(costs)


def parse_size(value: Any) -> float:
    """Parse a fraction in [0, 1], a percentage, or a row count above 1."""
    expected = "a fraction such as 0.1 or 10%, or an integer row count"
    if isinstance(value, str) and value.endswith("%"):
        return _parse_number(value[:-1], expected, lambda x: 0 <= x <= 100) / 100
    return _parse_number(value, expected, lambda x: 0 <= x <= 1 or (x > 1 and x.is_integer()))


def parse_positive_size(value: Any) -> float:
    if not (size := parse_size(value)):
        raise ValueError("a fraction above 0, or a row count")
    return size


def parse_upper_quantile(value: Any) -> float:
    """Parse a quantile. A value below 0.5 is the size of the upper tail, so 1% gives 0.99."""
    is_percent = isinstance(value, str) and value.endswith("%")
    number, scale = (value[:-1], 100) if is_percent else (value, 1)
    expected = "a quantile such as 0.99 or 99%"
    fraction = _parse_number(number, expected, lambda x: 0 < x < scale) / scale
    return round(max(fraction, 1 - fraction), 12)


def parse_source(value: object) -> object:
    return Path(value) if isinstance(value, str | os.PathLike) else value


def parse_reports(value: Any) -> tuple[Any, ...]:
    reports = tuple(map(parse_source, value if isinstance(value, list | tuple) else [value]))
    if not all(isinstance(report, Path) or hasattr(report, "results") for report in reports):
        raise ValueError("saved reports, or reports from build_report")
    return reports


def parse_paths(value: Any) -> tuple[Path, ...]:
    try:
        return tuple(map(Path, value if isinstance(value, list | tuple) else [value]))
    except TypeError:
        raise ValueError("a file name, or a list of them") from None


def parse_directory(value: object) -> Path:
    if not (directory := expand_user_path(parse_text(value))).is_dir():
        raise ValueError("an existing directory")
    return directory.absolute()


def parse_labels(value: object) -> tuple[TreatmentValue, ...]:
    labels = []
    for name, text in parse_per_treatment(value):
        if name is None:
            name, _, text = text.partition("=")
        if not (name.strip() and 0 < len(text.strip()) <= 200):
            raise ValueError("COLUMN=TEXT, with up to 200 characters of text")
        labels.append(TreatmentValue(name, text.strip()))
    return tuple(labels)


def parse_ratios(value: object) -> tuple[TreatmentValue, ...]:
    """Parse NAME=NUMERATOR/DENOMINATOR, a list of those, or a mapping from names to quotients."""
    ratios = []
    for name, quotient in parse_per_treatment(value):
        if name is None:
            name, _, quotient = quotient.partition("=")
        if not (0 < len(name.strip()) <= 200 and "/" in quotient.strip()[1:-1]):
            raise ValueError("NAME=NUMERATOR/DENOMINATOR, such as order_value=revenue/orders")
        ratios.append(TreatmentValue(name.strip(), quotient))
    return tuple(dict.fromkeys(ratios))


def parse_colour(value: object) -> str:
    if not (match := re.fullmatch("#?([0-9a-f]{3}|[0-9a-f]{6})", str(value).lower())):
        raise ValueError("a colour in hexadecimal, such as '#1d4f7c'")
    digits = match[1]
    return "#" + (digits if len(digits) == 6 else "".join(2 * digit for digit in digits))


# The parsers of the options that may be repeated on the command line.
REPEATABLE = (
    parse_costs,
    parse_labels,
    parse_paths,
    parse_per_treatment,
    parse_ratios,
    parse_repeated_names,
    parse_reports,
)
