"""Each file in a Parquet directory is read, is skipped as a marker, or is named in an error."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from report_builder.errors import InputError
from report_builder.io.factory import open_table
from report_builder.io.table import ReadRequest

pytestmark = pytest.mark.quick


def write_file(root, name, content):
    """Write an integer `content` as a one-row Parquet file, and a string as text."""
    (path := root / name).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, int):
        pq.write_table(pa.table({"n": [content]}), path)
    else:
        path.write_text(content)
    return path


def read_values(path):
    return [value for array in open_table(path).iter_raw_values("n") for value in array.to_pylist()]


@pytest.fixture
def directory(tmp_path):
    return write_file(tmp_path, "t/a.parquet", 1).parent


@pytest.mark.parametrize(
    "name", ["b.parquet.gzip", "b.c000", "b", "b.PARQUET", "b.csv", "manifest", "x/_k=1/b.snappy"]
)
def test_part_file_with_any_name_is_read(directory, name):
    write_file(directory, name, 2)
    assert read_values(directory) == [1, 2]


def test_single_part_file_with_unknown_suffix_is_read(tmp_path):
    assert read_values(write_file(tmp_path, "part.c000", 2)) == [2]


def test_markers_and_empty_parts_are_skipped(directory):
    markers = ["_SUCCESS", ".a.parquet.crc", "x_$folder$", "manifest", "run-manifest.csv"]
    for name in (*markers, "_started_7", ".DS_Store", "._a.parquet", "Thumbs.db", "_logs/history"):
        write_file(directory, name, "marker")
    write_file(directory, "0.parquet", "")
    write_file(directory, "_committed_7", '{"added":["a.parquet"],"removed":["gone.parquet"]}')
    pq.write_table(pa.table({"other": pa.nulls(0)}), directory / "1.parquet")
    pq.write_metadata(pa.schema({"n": pa.int64()}), directory / "_common_metadata")
    assert read_values(directory) == [1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *[(name, "n\n2\n") for name in ("b.csv", "b.parquet", "b", "notes.md", "x/_b.csv")],
        *[(name, 2) for name in ("_temporary/0/b.parquet", ".b.parquet.inprogress", "_b.parquet")],
    ],
)
def test_unexpected_file_raises_error_with_path(directory, name, content):
    write_file(directory, name, content)
    with pytest.raises(InputError, match=re.escape(f"t/{name} ")):
        open_table(directory)


def test_symlinks_are_followed(directory, tmp_path):
    (directory / "b.parquet").symlink_to(write_file(tmp_path, "elsewhere/blob", 2))
    (directory / "k=3").symlink_to(write_file(tmp_path, "other/c.parquet", 3).parent)
    (tmp_path / "link").symlink_to(directory)
    assert read_values(directory) == read_values(tmp_path / "link") == [1, 2, 3]


@pytest.mark.parametrize("target", ["a.parquet", ".", "..", "absent", "latest"])
def test_duplicate_or_broken_symlink_raises_error_with_path(directory, target):
    (directory / "latest").symlink_to(target)
    with pytest.raises(InputError, match="t/latest"):
        open_table(directory)


@pytest.mark.parametrize("relative_path", ["", "t", "t/data", "t/data/k=1", "link"])
@pytest.mark.parametrize(
    ("log_path", "table"),
    [
        ("_delta_log/00000.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/00002-9a1f.metadata.json", "Iceberg"),
        ("metadata/v2.gz.metadata.json", "Iceberg"),
        ("_spark_metadata/0", "Spark stream"),
    ],
)
def test_transaction_log_in_any_ancestor_or_child_raises_input_error(
    tmp_path, log_path, table, relative_path
):
    write_file(tmp_path, f"t/{log_path}", "{}")
    (tmp_path / "link").symlink_to(write_file(tmp_path, "t/data/k=1/old.parquet", 1).parent)
    with pytest.raises(InputError, match=table):
        open_table(tmp_path / relative_path)


def test_databricks_overwritten_part_raises_input_error(directory):
    write_file(directory, "b.parquet", 2)
    write_file(directory, "_committed_8", '{"added":["b.parquet"],"removed":["a.parquet"]}')
    with pytest.raises(InputError, match=r"t/a\.parquet was overwritten"):
        open_table(directory)


def test_column_absent_from_part_raises_unless_lenient(directory):
    pq.write_table(pa.table({"n": [0], "at": ["1970-01-02"]}), directory / "0.parquet")
    table = open_table(directory)
    partitions = table.iter_partitions(ReadRequest(dates=("at",), lenient=frozenset({"at"})))
    days = [
        day
        for partition in partitions
        for chunk in partition.iter_chunks()
        for day in chunk.numbers["at"]
    ]
    assert days == pytest.approx([1, float("nan")], nan_ok=True)
    with pytest.raises(InputError, match=r"a\.parquet has no column 'at'"):
        list(table.iter_partitions(ReadRequest(dates=("at",))))
