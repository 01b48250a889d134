"""Replacing skip reason codes with the sentences that are saved."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

from ...diagnostics.common import SkipReason
from ...results.common import Skipped
from ...results.terminology import Terminology
from .catalog import format_message


def resolve_skip_reasons(node: Any, words: Terminology) -> Any:
    """Return a copy of the result tree `node` with each `SkipReason` replaced by a `Skipped`."""
    if isinstance(node, SkipReason):
        reason, remedy = (
            format_message(
                f"skip_reasons.{node.reason}.{field}",
                treatment=node.label,
                row=words.row,
                rows=words.rows,
            )
            for field in ("reason", "remedy")
        )
        return Skipped(reason, remedy)
    if isinstance(node, tuple) and node and is_dataclass(node[0]):
        return tuple(resolve_skip_reasons(item, words) for item in node)
    if is_dataclass(node) and not isinstance(node, type):
        names = (field.name for field in fields(node))
        return replace(
            node, **{name: resolve_skip_reasons(getattr(node, name), words) for name in names}
        )
    return node
