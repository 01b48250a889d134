"""Formatting of numbers, estimates and lists.

Custom templates call this module as `fmt`, and the methods of `Unit` through `unit` and `money`.
Those names are public, and so stay short.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from .arrays import round_significant

if TYPE_CHECKING:
    from .results.estimates import Estimate

MINUS, INTERVAL = "−", "95% interval"
_CONTROL_CHARACTERS = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]+"
)


def without_controls(text: str) -> str:
    """Return `text` with each run of line breaks and control characters replaced by a space."""
    return _CONTROL_CHARACTERS.sub(" ", text)


def one_line(text: str) -> str:
    return " ".join(without_controls(text).split())


def opening(text: str) -> str:
    """Return `text` with its first letter in upper case and the rest unchanged."""
    return text[:1].upper() + text[1:]


def shorten(text: str, max_length: int) -> str:
    """Truncate `text` to `max_length` in the middle, since long names often differ at the end."""
    if len(text) <= max_length:
        return text
    tail_length = max_length // 3
    return text[: max_length - tail_length - 1].rstrip() + "…" + text[-tail_length:].lstrip()


def listed(items: Sequence[str], max_items: int = 5, conjunction: str = "and") -> str:
    if len(items) > max_items:
        items = [*items[: max_items - 1], f"{len(items) - max_items + 1} more"]
    return (f" {conjunction} " if conjunction else ", ").join(
        filter(None, [", ".join(items[:-1]), *items[-1:]])
    )


def treatments(labels: Sequence[str], max_items: int = 5, conjunction: str = "and") -> str:
    """Return treatment `labels` as a list in prose, or their count if the list is too long."""
    names = listed(labels, max_items, conjunction)
    return names if len(names) <= 120 or len(labels) == 1 else f"{len(labels)} treatments"


def quoted(values: Iterable[object], max_items: int = 12, conjunction: str = "and") -> str:
    return listed([repr(str(value)) for value in values], max_items, conjunction)


def count(number: float) -> str:
    return f"{round(number):,}"


def plural(number: float, noun: str) -> str:
    return f"{count(number)} {noun}{'' if round(number) == 1 else 's'}"


def fixed(value: float, decimals: int, signed: bool = False) -> str:
    rounded = round(value, decimals)
    if decimals > 9 or abs(rounded) >= 1e15:
        text = f"{abs(rounded):.3g}"
    else:
        text = f"{abs(rounded):,.{max(decimals, 0)}f}"
    return (MINUS if rounded < 0 else "+" if signed and rounded > 0 else "") + text


def number(value: float, digits: int = 3, signed: bool = False) -> str:
    """Format `value` to `digits` significant digits, without trailing zeros."""
    rounded = round_significant(value, digits)
    exponent = Decimal(repr(rounded)).normalize().as_tuple().exponent
    return fixed(rounded, -int(exponent), signed)


def share(value: float, decimals: int = 0) -> str:
    """Format the fraction `value` as a percentage that is 0% or 100% only when exact."""
    percent = 100 * value + 0.0
    if value in (0, 1) or 0 < round(percent, decimals) < 100:
        return f"{percent:.{0 if value in (0, 1) else decimals}f}%"
    if not decimals:
        return share(value, 1)
    return "<0.1%" if value < 0.5 else ">99.9%"


def duration(days: float) -> str:
    """Format `days` as hours and minutes, such as 14:05, or in days from 3 days up."""
    if abs(days) >= 3:
        return f"{number(days, 4)} days"
    minutes, seconds = divmod(round(abs(days) * 86_400), 60)
    clock = f"{minutes // 60}:{minutes % 60:02}" + f":{seconds:02}" * (seconds > 0)
    return MINUS * (days < 0) + clock


def r_squared(value: float) -> str:
    return "> 0.99" if 0.995 <= value < 1 else fixed(value, 2)


def setting(value: object) -> str:
    """Format an option's `value`, approximately as on the command line."""
    if isinstance(value, dict):
        return ", ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list):
        return listed([setting(item) for item in value], max_items=40)
    return "yes" if value is True else f"{value:.12g}" if isinstance(value, float) else str(value)


def p_value(value: float) -> str:
    if value < 0.001:
        return "< 0.001"
    if 0.995 <= value < 1:
        return "> 0.99"
    return f"{value:.3f}" if value < 0.1 else f"{value:.2f}"


def p_clause(value: float) -> str:
    text = p_value(value)
    return f"p {text}" if text[0] in "<>" else f"p = {text}"


def decimals_for(estimate: Estimate) -> int:
    """Return the number of decimals that the interval of `estimate` supports.

    That keeps one digit of its half-width, or two if the first digit is 1 to 3.
    """
    half_width = (estimate.high - estimate.low) / 2
    if not half_width > 0:
        return 2 - math.floor(math.log10(abs(estimate.value))) if estimate.value else 0
    decimals = -math.floor(math.log10(half_width / 4))
    # An interval that excludes zero must not have a bound that rounds to zero.
    nearest = min(abs(estimate.low), abs(estimate.high))
    return decimals + (not estimate.covers_zero and round(nearest, decimals) == 0)


@dataclass(frozen=True)
class Unit:
    """The scale, currency and suffix with which a quantity is formatted."""

    factor: float = 1.0
    suffix: str = ""
    name: str = ""
    currency: str = ""
    symbol: str = ""  # follows every number, including interval bounds

    def _add_symbols(self, text: str) -> str:
        """Add the currency after the sign of `text`, with a space for a code, and the symbol."""
        digits = text.lstrip(f"+{MINUS}")
        space = "\u00a0" * self.currency[-1:].isalpha()
        return text.removesuffix(digits) + self.currency + space + digits + self.symbol

    def beside(self, value: float, estimate: Estimate, signed: bool = True) -> str:
        """Format `value` to the precision that the interval of `estimate` supports."""
        decimals = decimals_for(estimate.scale(self.factor))
        text = fixed(value * self.factor, max(decimals, 0) if self.symbol else decimals, signed)
        return self._add_symbols(text + "0" * (bool(self.currency) and decimals == 1))

    def with_suffix(self, text: str, suffix: str | None = None) -> str:
        suffix = self.suffix if suffix is None else suffix
        is_singular = text.lstrip(f"+{MINUS}") == "1" and suffix.endswith(" points")
        return text + (suffix[:-1] if is_singular else suffix)

    def value(self, estimate: Estimate, signed: bool = True) -> str:
        return self.beside(estimate.value, estimate, signed)

    def full(self, estimate: Estimate, signed: bool = True) -> str:
        return self.with_suffix(self.value(estimate, signed))

    def brief(self, estimate: Estimate, signed: bool = True) -> str:
        """Format `estimate` for a card, with "points" for "percentage points"."""
        return self.with_suffix(
            self.value(estimate, signed), self.suffix.replace("percentage ", "")
        )

    def interval(self, estimate: Estimate, signed: bool = True) -> str:
        low, high = (
            self.beside(bound, estimate, signed) for bound in (estimate.low, estimate.high)
        )
        return f"{low} to {high}"

    def phrase(self, estimate: Estimate, signed: bool = True, interval: str = INTERVAL) -> str:
        return f"{self.full(estimate, signed)} ({interval} {self.interval(estimate, signed)})"

    def level(self, value: float, effect: Estimate) -> str:
        """Format the mean or rate `value` to the precision of an `effect` on it."""
        return self.beside(value, effect, signed=False) + "%" * self.suffix.endswith(" points")

    def plain(self, value: float, digits: int = 2, signed: bool = True) -> str:
        """Format a `value` that has no interval, to `digits` significant digits."""
        scaled = round_significant(value * self.factor, digits)
        decimals = digits - 1 - math.floor(math.log10(abs(scaled))) if scaled else 0
        return self._add_symbols(fixed(scaled, decimals, signed))

    def number(self, value: float, digits: int = 3, signed: bool = False) -> str:
        """Format `value` without trailing zeros, except to complete the cents of a currency."""
        text = number(value * self.factor, digits, signed)
        return self._add_symbols(text + "0" * bool(self.currency and re.search(r"\.\d$", text)))


PLAIN, PERCENT = Unit(), Unit(100.0, symbol="%")
