"""The message catalog: sentences with named placeholders, looked up by key.

A key is a TOML file's stem followed by the path of a string in that file, such as
`cards.ranking.no_model`. Each variant of a sentence has its own key. A placeholder takes a name, a
number, a noun phrase or an independent clause, so a translation is free to reorder the sentence.
"""

import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

CATALOG_DIRECTORY = Path(__file__).parent / "catalogs" / "en"


@cache
def load_catalog() -> dict[str, str]:
    """Return the format string of every message, by key."""
    return {
        key: message
        for path in CATALOG_DIRECTORY.rglob("*.toml")
        for key, message in _flatten_table(path.stem, tomllib.loads(path.read_text("utf-8")))
    }


def _flatten_table(prefix: str, table: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, entry in table.items():
        if isinstance(entry, dict):
            yield from _flatten_table(f"{prefix}.{name}", entry)
        else:
            yield f"{prefix}.{name}", entry


def format_message(key: str, /, **values: object) -> str:
    """Return the message `key` with its placeholders replaced by `values`.

    Only the catalog's string is parsed, so braces in `values` stay literal text.
    """
    return load_catalog()[key].format_map(values)


def format_plural(key: str, count: int, /, **values: object) -> str:
    """Return the `one` or `other` form of the message `key`. `count` is also a placeholder."""
    return format_message(f"{key}.{'one' if count == 1 else 'other'}", count=count, **values)
