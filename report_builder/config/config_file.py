"""Reading options from a TOML file."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..errors import UsageError
from .parsers import expand_user_path


def read_config(path: Path, path_options: Collection[str]) -> dict[str, Any]:
    """Return the options in the file `path`, with `path_options` relative to its directory."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {str(path)!r}: {error.strerror}. Check --config.") from None
    except ValueError as error:
        raise UsageError(f"{path.name!r} is not TOML in UTF-8: {error}. Correct it.") from None
    options = {name.replace("-", "_"): value for name, value in document.items()}
    for name in path_options:
        match options.get(name):
            case str(value):
                options[name] = path.parent / expand_user_path(value)
            case list(values):
                options[name] = [path.parent / expand_user_path(str(value)) for value in values]
    return options
