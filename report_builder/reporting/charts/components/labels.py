"""Truncation and wrapping of chart text."""

import os
import textwrap
import unicodedata
from collections.abc import Sequence

from .... import formatting
from ....results.report import Results


def _count_fitting_characters(text: str, max_width: int) -> int:
    """Return how many characters fit in `max_width` columns. East Asian ones take two."""
    wide_count = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return max(6, max_width * len(text) // max(len(text) + wide_count, 1))


def truncate_label(text: str, max_width: int) -> str:
    line = formatting.one_line(text)
    return formatting.shorten(line, _count_fitting_characters(line, max_width))


def wrap_label(text: str, max_width: int, max_lines: int) -> list[str]:
    line = formatting.one_line(text)
    width = _count_fitting_characters(line, max_width)
    lines = textwrap.wrap(line, width, break_on_hyphens=False) or [""]
    if len(lines) > max_lines:
        lines[max_lines - 1 :] = [truncate_label(" ".join(lines[max_lines - 1 :]), max_width)]
    return lines


def wrap_unique_labels(names: Sequence[str], max_width: int, max_lines: int) -> list[list[str]]:
    """Wrap `names`. Where truncation makes labels collide, elide their common prefix instead."""
    labels = [wrap_label(name, max_width, max_lines) for name in names]
    labels_by_name = dict(zip(names, labels, strict=True))
    for index, name in enumerate(names):
        collisions = [other for other, label in labels_by_name.items() if label == labels[index]]
        if len(collisions) > 1:
            prefix_length = len(os.path.commonprefix(collisions))  # noqa: RUF071
            suffix = name[max(prefix_length - 6, 0) :][: (max_width - 4) * max_lines - 10]
            labels[index] = wrap_label(f"{name[:6]}… {suffix}", max_width, max_lines)
    return labels


def format_benefit_title(results: Results, quantity: str = "Benefit") -> list[str]:
    """Return an axis title for `quantity`, in two lines so that it fits a short y axis."""
    outcome = results.outcome
    if outcome.is_class:
        return [quantity, "(percentage points)"]
    row_name, outcome_name = truncate_label(outcome.row, 14), truncate_label(outcome.name, 22)
    return [f"{quantity} per {row_name}", f"({outcome_name})"]
