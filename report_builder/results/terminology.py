"""The user's terminology: the noun for a row, the currency and column labels."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from .. import formatting
from ..config.settings import ReportStyle

_IRREGULAR_PLURALS = {"person": "people", "child": "children", "woman": "women", "man": "men"}


@dataclass(frozen=True)
class Terminology:
    row: str = "row"
    rows: str = "rows"
    currency: str = ""
    labels: dict[str, str] = field(default_factory=dict)  # by normalized column or group name

    def apply_style(self, style: ReportStyle) -> Terminology:
        """Return this terminology, overridden by the unit, labels and currency of `style`."""
        row, rows = _infer_noun_forms(style.unit) if style.unit else (self.row, self.rows)
        labels = {normalize_name(str(name)): text for name, text in style.label}
        currency = self.currency if style.currency is None else style.currency
        return Terminology(row, rows, currency, self.labels | labels)

    def count(self, number: float) -> str:
        """Return `number` with the noun for a row, such as "1,200 customers"."""
        return f"{formatting.count(number)} {self.row if round(number) == 1 else self.rows}"

    def label(self, name: str) -> str:
        return self.labels.get(normalize_name(name), name)

    def each_label(self, names: Iterable[str]) -> list[str]:
        return list(map(self.label, names))

    def quoted(self, column: str) -> str:
        """Return the label of `column` or, if it has none, its name in quotation marks."""
        return self.labels.get(normalize_name(column), f"“{column}”")


def normalize_name(name: str) -> str:
    return name.strip().casefold()


def _infer_noun_forms(noun: str) -> tuple[str, str]:
    """Return the singular and plural of `noun`, which is either form or "singular/plural"."""
    noun, slash, declared_plural = (part.strip() for part in noun.partition("/"))
    if slash:
        return noun or declared_plural, declared_plural or noun
    for singular, plural in _IRREGULAR_PLURALS.items():
        if noun.lower() in (singular, plural):
            return singular, plural
    if re.search(r"[^sui]s$", noun):
        return re.sub(r"(?<=ss|ch|sh)es$|s$", "", re.sub(r"(?<=\w\w)ies$", "y", noun)), noun
    if re.search(r"(s|x|z|ch|sh)$", noun):
        return noun, f"{noun}es"
    return noun, re.sub(r"(?<![aeiou])y$", "ie", noun) + "s"
