"""A recursive diff of saved and recomputed results."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ..formatting import shorten

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-6, 1e-9
TOLERANCE_TEXT = "a relative 1e-6, or an absolute 1e-9"


@dataclass
class JsonDiff:
    """Accumulates the differences between two JSON documents.

    A key is skipped if its dotted path, without list indices, ends with one of `ignored_paths`.
    """

    ignored_paths: Collection[str]
    compared_count: int = 0
    differences: dict[str, str] = field(default_factory=dict)  # path -> message
    unknown_paths: set[str] = field(default_factory=set)  # saved, but not computed by this release

    def compare_values(self, saved: Any, recomputed: Any, path: str = "") -> None:
        """Compare `saved` with `recomputed` recursively. `path` is their location in the root."""
        if isinstance(saved, dict) and isinstance(recomputed, dict):
            self._compare_objects(saved, recomputed, path)
        elif (
            isinstance(saved, list)
            and isinstance(recomputed, list)
            and len(saved) == len(recomputed)
        ):
            for index, pair in enumerate(zip(saved, recomputed, strict=True)):
                self.compare_values(*pair, f"{path}[{index}]")
        else:
            self.compared_count += 1
            if not _is_equal(saved, recomputed):
                self._add_difference(saved, recomputed, path)

    def _compare_objects(
        self, saved: dict[str, Any], recomputed: dict[str, Any], path: str
    ) -> None:
        if ("skipped" in saved) != ("skipped" in recomputed):
            self._add_difference(saved, recomputed, path)
            return
        for key, value in saved.items():
            unindexed_path = re.sub(r"\[\d+]", "", f"{path}.{key}")
            if unindexed_path.endswith(tuple(f".{suffix}" for suffix in self.ignored_paths)):
                continue
            if key in recomputed:
                self.compare_values(value, recomputed[key], f"{path}.{key}")
            else:
                self.unknown_paths.add(unindexed_path[1:])

    def _add_difference(self, saved: Any, recomputed: Any, path: str) -> None:
        self.differences[path[1:]] = (
            f"{path[1:]} is {_format_value(saved)} in the report, "
            f"and {_format_value(recomputed)} from the data."
        )


def _is_equal(saved: Any, recomputed: Any) -> bool:
    """Return whether two JSON leaves are equal, within the tolerances for floats."""
    if isinstance(recomputed, float) and type(saved) in (int, float):
        return math.isclose(
            saved, recomputed, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE
        )
    return bool(saved == recomputed)


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return f"a list of {len(value)}"
    if isinstance(value, dict):
        return "skipped" if "skipped" in value else "computed"
    return f"{value:.9g}" if isinstance(value, float) else shorten(repr(value), 100)
