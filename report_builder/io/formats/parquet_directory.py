"""The part files of a Parquet directory. Any file that is not a part or a marker is an error."""

import re
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError

# Files that Hadoop, Spark, Redshift, Athena, S3 and file managers write next to the data.
_MARKER_NAME = re.compile(
    r"[._].*|.*(\.crc|_\$folder\$|\.metadata|manifest(\.json|\.csv|\.txt)?)|thumbs\.db|desktop\.ini",
    re.IGNORECASE | re.DOTALL,
)
_SUMMARY_NAMES = ("_metadata", "_common_metadata")
_DATA_SUFFIXES = (".parquet", ".parq", ".pq", ".csv", ".tsv", ".orc", ".avro")
# In these table formats, only the transaction log says which files and rows are current.
_TRANSACTION_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie*": "a Hudi table",
    "metadata/[v0-9]*.metadata.json*": "an Iceberg table",
    "_spark_metadata": "the output of a Spark stream",
}


def list_part_files(root: Path) -> list[Path]:
    """Return the Parquet files under `root` in path order, following symbolic links."""
    for parent in root.resolve().parents:
        _reject_transaction_log(parent, root.name)
    files = list(_walk_files(root, root, {}))
    part_files = [path for path in files if _is_part_file(path, root)]
    _reject_overwritten_parts(files, set(part_files), root)
    return part_files


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _walk_files(path: Path, root: Path, visited: dict[Path, Path]) -> Iterator[Path]:
    """Yield the files under `path`. `visited` maps each resolved path to its first occurrence."""
    if not (path.is_dir() or path.is_file()):
        if _MARKER_NAME.fullmatch(path.name) and not path.name.endswith(_DATA_SUFFIXES):
            return
        raise InputError(
            f"{_format_path(path, root)} is a broken link or not a regular file. Fix or remove it."
        )
    first_path = visited.setdefault(path.resolve(), path)
    if first_path != path and (path.is_dir() or _is_parquet(path)):
        raise InputError(
            f"{_format_path(path, root)} and {_format_path(first_path, root)} resolve to the same "
            "path, so their rows would be read twice. Remove the link."
        )
    if path.is_file():
        yield path
        return
    _reject_transaction_log(path.resolve(), _format_path(path, root))
    for child in sorted(path.iterdir()):
        yield from _walk_files(child, root, visited)


def _reject_transaction_log(directory: Path, display_name: str) -> None:
    for pattern, description in _TRANSACTION_LOGS.items():
        if any(directory.glob(pattern)):
            raise InputError(
                f"{display_name} belongs to {description}, whose files may contain replaced or "
                "deleted rows. Load the table with its own library and pass the frame, or export "
                "it as plain Parquet to another directory."
            )


def _is_part_file(path: Path, root: Path) -> bool:
    """Return True for a part file and False for a marker. Raise for any other file."""
    if not path.stat().st_size or path.name in _SUMMARY_NAMES or path.name.startswith("._"):
        return False
    is_hidden = any(name[0] in "._" and "=" not in name for name in path.relative_to(root).parts)
    if _is_parquet(path):
        if is_hidden:
            raise InputError(
                f"{_format_path(path, root)} is Parquet with a hidden name, which indicates an "
                "incomplete write. Rename it to include its rows, or remove it."
            )
        return True
    is_data = path.name.lower().endswith(_DATA_SUFFIXES) and "manifest" not in path.name.lower()
    if (is_hidden or _MARKER_NAME.fullmatch(path.name)) and not is_data:
        return False
    raise InputError(
        f"{_format_path(path, root)} is not Parquet, or is corrupt. The directory must contain "
        "only the Parquet part files of one table. Move the file out, or export it again."
    )


def _reject_overwritten_parts(files: list[Path], part_files: set[Path], root: Path) -> None:
    """Raise for a part that a Databricks commit marker lists as removed but that still exists."""
    for marker in (path for path in files if path.name.startswith("_committed_")):
        removed = "".join(re.findall(r'"removed"\s*:\s*\[(.*?)]', marker.read_text("latin-1")))
        for name in re.findall(r'"([^"]+)"', removed):
            if marker.parent / name in part_files:
                raise InputError(
                    f"{_format_path(marker.parent / name, root)} was overwritten according to "
                    f"{marker.name}. Vacuum the directory, or remove the file."
                )


def _format_path(path: Path, root: Path) -> str:
    return path.relative_to(root.parent).as_posix()
