"""Atomic file writes that never overwrite an input."""

import os
import secrets
import stat
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import OutputError, UsageError

type Content = bytes | Callable[[BinaryIO], None]
_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def check_output_paths(
    paths: Iterable[Path], suffixes: Collection[str], protected: Collection[Path]
) -> None:
    """Raise unless each of `paths` is writable, has one of `suffixes`, and is not in `protected`.

    The check is cheap, so call it before long computations too.
    """
    for path in paths:
        if path.suffix.lower() not in suffixes:
            raise UsageError(
                f"The suffix of {str(path)!r} is not an output format. Use {', '.join(suffixes)}."
            )
        try:
            _check_target(path, protected)
        except (OSError, ValueError) as error:  # no permission, name too long, symlink loop
            cause = getattr(error, "strerror", error)
            raise OutputError(
                f"Cannot write {str(path)!r}: {cause}. Choose another path."
            ) from None


def _check_target(path: Path, protected: Collection[Path]) -> None:
    with suppress(FileNotFoundError):
        _check_replaceable(path, path.stat(), protected)
    directory = path.resolve().parent if path.is_symlink() else path.parent
    if not directory.is_dir():
        raise OutputError(
            f"Output directory {str(directory)!r} does not exist. Create it or change --output."
        )
    if not os.access(directory, os.W_OK | os.X_OK):
        raise OutputError(
            f"Output directory {str(directory)!r} is not writable. Change its mode or --output."
        )


def _check_replaceable(path: Path, status: os.stat_result, protected: Collection[Path]) -> None:
    if not stat.S_ISREG(status.st_mode):
        file_type = "a directory" if stat.S_ISDIR(status.st_mode) else "a device or a pipe"
        raise OutputError(f"{str(path)!r} is {file_type}. Pass a file path.")
    for source in protected:
        with suppress(OSError, ValueError):  # the reader reports an inaccessible input
            if os.path.samestat(status, source.stat()):
                raise OutputError(
                    f"{str(path)!r} is an input, and would be overwritten. Choose another path."
                )
    # A rename ignores the mode of its target, and `os.access` is always true for root.
    if not (status.st_mode & _WRITE_BITS and os.access(path, os.W_OK)):
        raise OutputError(f"{str(path)!r} is read-only. Make it writable, or choose another path.")


def write_atomically(contents: Mapping[Path, Content]) -> None:
    """Write `contents` to temporary files, and rename them to their paths once all are complete."""
    staged: dict[Path, Path] = {}
    path = Path()
    try:
        for path, content in contents.items():
            target = path.resolve()  # follow symlinks, as a direct write would
            temporary = target.with_name(f".{secrets.token_hex(8)}.partial")
            staged[temporary] = target
            with temporary.open("xb") as file:
                if target.exists():
                    temporary.chmod(target.stat().st_mode)
                file.write(content) if isinstance(content, bytes) else content(file)
                file.flush()
                os.fsync(file.fileno())
        for temporary, path in staged.items():
            temporary.replace(path)
    except OSError as error:
        raise OutputError(
            f"Cannot write {str(path)!r}: {error.strerror or error}. Existing files are unchanged. "
            "Free disk space or choose another path."
        ) from error
    finally:
        for temporary in staged:
            with suppress(OSError):
                temporary.unlink()
