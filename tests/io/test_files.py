"""Every variant of a file format returns the same rows, or raises an error with the cause."""

import gzip
import hashlib
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import psutil
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pytest

from report_builder.errors import InputError, NotANumberError, UsageError
from report_builder.io import formats
from report_builder.io.factory import open_table
from report_builder.io.formats import text_file
from report_builder.io.memory import ArrowTable
from report_builder.io.table import ReadRequest

pytestmark = pytest.mark.quick
COLUMNS = {
    "group": ["None", "Café", "NA"],
    "visit": [1, 0, 1],
    "spend": [1234.5, 0.25, -3.0],
}
EXPECTED_ROWS = [("none", 1, 1234.5), ("café", 0, 0.25), ("na", 1, -3)]
PLAIN_CSV = "group,visit,spend\nNone,1,1234.5\nCafé,0,0.25\nNA,1,-3\n"
GERMAN_CSV = PLAIN_CSV.replace(",", ";").replace(".", ",")
CSV_VARIANTS = {
    "clean": PLAIN_CSV,
    "semicolons and decimal commas": GERMAN_CSV,
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "bars": PLAIN_CSV.replace(",", "|"),
    "windows lines": PLAIN_CSV.replace("\n", "\r\n"),
    "old mac lines": PLAIN_CSV.replace("\n", "\r"),
    "no last line ending": PLAIN_CSV.strip(),
    "title": "Spring campaign, by group\nExported; today\n\n" + PLAIN_CSV,
    "padded title": "Spring campaign;;\n;;\n" + GERMAN_CSV,
    "separator hint": "sep=;\n" + GERMAN_CSV,
    "empty rows": "\n" + PLAIN_CSV.replace("\n", "\n\n,,\n"),
    "rows of spaces": PLAIN_CSV.replace("\n", "\n  \n,\n"),
    "stray spaces": PLAIN_CSV.replace(",", " , "),
    "spaces before quotes": 'visit, group, spend\n1, "None", "1,234.5"\n0, "Café", .25\n1, NA, -3',
    "capitals": PLAIN_CSV.upper(),
    "trailing separators": PLAIN_CSV.replace("\n", ",\n"),
    "index column": ",group,visit,spend\n0,None,1.0,1234.5\n1,Café,0.0,0.25\n2,NA,1.0,-3\n",
    "signs and words": 'group,visit,spend\nNone,yes,"$1,234.50"\nCafé,FALSE,25%\nNA,TRUE,(3)\n',
}
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in zip(*COLUMNS.values(), strict=True)]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture
def write_file(tmp_path):
    def write_file(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(text_file, "HEAD_SIZE", 200)
    monkeypatch.setattr(text_file, "CHUNK_SIZE", 300)


def read_rows(path, **options):
    table = open_table(path, expected_columns=["group", "visit"], **options)
    group, visit, spend = (table.resolve_column(name, "--option") for name in COLUMNS)
    assert [table.infer_column_type(name) for name in (group, visit, spend)] == [
        "label",
        "number",
        "number",
    ]
    rows = []
    for partition in table.iter_partitions(ReadRequest(numbers=(visit, spend), labels=(group,))):
        for chunk in partition.iter_chunks():
            assert chunk.start == len(rows)
            keys = chunk.labels[group].keys.take(chunk.labels[group].codes).to_pylist()
            rows += zip(keys, chunk.numbers[visit], chunk.numbers[spend], strict=True)
    return rows


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_returns_same_rows(write_file, variant):
    assert read_rows(write_file(CSV_VARIANTS[variant])) == EXPECTED_ROWS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_csv_encoding_is_detected(write_file, encoding):
    assert read_rows(write_file(PLAIN_CSV.encode(encoding))) == EXPECTED_ROWS


def test_gzip_text_is_decompressed(write_file):
    assert read_rows(write_file(gzip.compress(PLAIN_CSV.encode()), "DATA.TSV.GZ")) == EXPECTED_ROWS
    assert (
        read_rows(write_file(gzip.compress(JSON_LINES.encode()), "data.jsonl.gz")) == EXPECTED_ROWS
    )


def test_dialect_options_override_detection(write_file):
    path = write_file(b"group:visit:spend\n" + "Юг".encode("koi8-r") + b":1:1.234\n")
    assert read_rows(path, encoding="koi8-r", separator=":", decimal=",") == [("юг", 1, 1234)]


@pytest.mark.parametrize("option", ["encoding", "separator", "decimal"])
def test_invalid_dialect_option_raises_usage_error(write_file, option):
    with pytest.raises(UsageError, match=f"--{option} must be .* got 'hex'"):
        read_rows(write_file(PLAIN_CSV), **{option: "hex"})


def test_decimal_mark_detected_from_other_column(write_file):
    assert read_rows(write_file("group;visit;spend\na;0,5;1.234\n")) == [("a", 0.5, 1234)]
    assert read_rows(write_file("group;visit;spend\na;0.5;1.234\n")) == [("a", 0.5, 1.234)]
    assert read_rows(write_file("group,visit,spend\na,1,1.234\n")) == [("a", 1, 1.234)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n \n", "is empty"),
        ("a.csv", "group,visit,spend\n,,\n", "a header but no rows"),
        ("a.csv", PLAIN_CSV + "\nb,1", "Line 6 of a.csv has 2 fields, but the header has 3"),
        ("a.csv", "Title\n" + PLAIN_CSV + "b,1,2,5\n", "Line 6 of a.csv has 4 fields"),
        ("a.csv", PLAIN_CSV + 'b,1,"2', "Line 5 of a.csv opens a quote"),
        ("a.csv", PLAIN_CSV + "b,1,lots\n", "'lots' in line 5, which is not a number"),
        ("a.csv", "group;visit;spend\na;1;1.234\n", "'1.234' in line 2.*--decimal"),
        ("a.csv", "group:visit:spend\na:1:2\n", "Line 1.*--separator"),
        ("a.csv", "group,visit,spend,spend\na,1,2,3\n", "matches 2 columns"),
        ("a.csv", PLAIN_CSV.encode("utf-16")[:-1], "--encoding"),
        ("a.csv", PLAIN_CSV.replace("Café", "メール").encode("cp932"), "--encoding"),
        ("a.csv", b"PAR1\0\0", "contains Parquet data"),
        ("a.csv.gz", gzip.compress(PLAIN_CSV.encode(), mtime=0)[:-12], "truncated"),
        ("a.jsonl", JSON_LINES[:-9], "Line 3 of a.jsonl is truncated"),
        (
            "a.json",
            "[[1, 2], [3, 4]]",
            "Line 1 of a.json contains .* not a JSON object",
        ),
        ("a.json", json.dumps(RECORDS)[:-1], "its array is not closed"),
        ("a.json", json.dumps(RECORDS, indent=1).replace("0.25", "?"), "Line 7 .* not JSON"),
        ("a.parquet", b"PAR1\0\0\0", "truncated"),
        ("a.xlsx", PLAIN_CSV, "cannot be read as a workbook"),
        ("a.docx", PLAIN_CSV, "unsupported suffix"),
    ],
)
def test_invalid_file_raises_input_error(write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        read_rows(write_file(content, name))


def test_missing_file_or_empty_directory_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        open_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="no rows"):
        open_table(tmp_path)


@pytest.mark.usefixtures("small_blocks")
def test_text_partitions_read_concurrently_keep_positions(write_file):
    rows = "".join(f'{index},"two\nlines",5" disk\n,,\n' for index in range(300))
    table = open_table(write_file("Title\nn,note,size\n" + rows))
    partitions = list(table.iter_partitions(ReadRequest(numbers=("n",))))
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(
            lambda partition: list(partition.iter_chunks()), partitions[::-1] + partitions
        )
        chunks = [chunk for partition_chunks in results for chunk in partition_chunks]
    assert len(partitions) > 10
    assert sum(chunk.row_count for chunk in chunks) == 600
    for chunk in chunks:
        np.testing.assert_array_equal(chunk.numbers["n"], chunk.start + np.arange(chunk.row_count))
    assert table.format_positions([0, 299]) == "lines 3, 900"


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        (b"b,1\n", "Line 302 .* has 2 fields"),
        (b"b,1,lots\n", "'lots' in line 302"),
        (b"\xe9,1,2\n", "Line 302 .*--encoding"),
    ],
)
def test_invalid_row_in_late_chunk_reports_line_number(write_file, last_line, message):
    with pytest.raises(InputError, match=message):
        read_rows(write_file(b"group,visit,spend\n" + b"a,1,2.5\n" * 300 + last_line))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("note", ['""', '"a,"', '"a ""b""\n""c"""', '"""\n"', '"a\n"'])
def test_quoted_field_across_chunks_is_preserved(write_file, note):
    text = "group,visit,spend,note\n" + "".join(f"a,1,{index},{note}\n" for index in range(300))
    assert read_rows(write_file(text)) == [("a", 1, index) for index in range(300)]


@pytest.mark.usefixtures("small_blocks")
def test_column_with_empty_head_detects_decimal_mark(write_file):
    rows = read_rows(write_file("group;visit;spend\n" + "a;1;\n" * 300 + "a;1;1.234\na;1;2,5\n"))
    assert np.isnan(rows[299][2])
    assert [row[2] for row in rows[300:]] == [1234, 2.5]


def test_row_with_missing_values_is_retained(write_file):
    (partition,) = open_table(write_file("a,b\n1,x\n,y\n,\n3,z\n")).iter_partitions(
        ReadRequest(numbers=("a",))
    )
    np.testing.assert_array_equal(next(partition.iter_chunks()).numbers["a"], [1, np.nan, 3])


def test_csv_table_exposes_metadata_ids_and_frames(write_file):
    path = write_file("id,spend,member,city\n007,$5.50,yes, Rome\n8,,no,\n")
    table = open_table(str(path))
    assert (table.name, table.paths, table.is_slow_to_read) == ("data.csv", [path], True)
    assert table.compute_sha256([]) == hashlib.sha256(path.read_bytes()).hexdigest()
    assert next(table.iter_raw_values("id")).to_pylist() == ["007", "8"]
    (frame,) = table.iter_frames(table.columns)
    assert frame.iloc[0].tolist() == [7, 5.5, "yes", "Rome"]
    assert frame.iloc[1].isna().tolist() == [False, True, False, True]


@pytest.mark.usefixtures("small_blocks")
def test_json_lines_with_changing_types_are_parsed(write_file):
    last_record = '\n{"spend": "1,234.5", "visit": true, "group": 7}\n'
    path = write_file(JSON_LINES * 10 + last_record, "data.jsonl")
    assert read_rows(path) == [*EXPECTED_ROWS * 10, ("7", 1, 1234.5)]
    assert open_table(path).format_positions([30]) == "line 32"


def test_excel_with_title_and_extra_sheets_finds_header(tmp_path):
    rows = [
        *(["Spring campaign"], [], [None, "Group", "visit", "spend", "joined"]),
        *([None, "None", True, 1234.5, date(1970, 1, 3)], []),
        *([None, "Café", "no", "25%"], [None, "NA", 1, -3]),
    ]
    path = write_workbook(tmp_path / "data.xlsx", Notes=[["Read me"]], Data=rows)
    assert read_rows(path) == EXPECTED_ROWS
    table = open_table(path, expected_columns=["visit"])
    assert table.infer_column_type("joined") == "date"
    assert table.format_positions([0, 1]) == "rows 4, 6 of sheet 'Data'"


def test_excel_without_rows_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="no rows"):
        open_table(write_workbook(tmp_path / "data.xlsx", Data=[list(COLUMNS)]))


class FeatherTable(ArrowTable):
    def __init__(self, path, options):
        super().__init__(feather.read_table(path), path.name, options)
        self.paths = [path]


def test_new_format_needs_only_module_and_entry(tmp_path, monkeypatch):
    entry = formats.FileFormat(
        "Feather", "feather:FeatherTable", (".feather",), {b"ARRO": "Feather"}
    )
    monkeypatch.setitem(sys.modules, f"{formats.__name__}.feather", sys.modules[__name__])
    monkeypatch.setattr(formats, "FILE_FORMATS", (*formats.FILE_FORMATS, entry))
    feather.write_feather(pa.table(COLUMNS), path := tmp_path / "data.feather")
    assert read_rows(path) == EXPECTED_ROWS
    with pytest.raises(InputError, match="contains Feather data"):
        open_table(path.rename(tmp_path / "data.csv"))


def test_parquet_file_returns_rows_and_locates_invalid_value(tmp_path):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table(COLUMNS), path, row_group_size=2)
    assert read_rows(path) == EXPECTED_ROWS
    pq.write_table(pa.table(COLUMNS | {"spend": ["1", "2", "lots"]}), path, row_group_size=2)
    with pytest.raises(NotANumberError, match="'lots' in row 3"):
        read_rows(path)


def test_wide_parquet_preserves_row_order(tmp_path):
    columns = {f"c{index}": np.arange(30_000) + index for index in range(150)}
    pq.write_table(pa.table(columns), tmp_path / "wide.parquet", row_group_size=20_000)
    partitions = open_table(tmp_path / "wide.parquet").iter_partitions(
        ReadRequest(numbers=tuple(columns))
    )
    chunks = [chunk for partition in partitions for chunk in partition.iter_chunks()]
    assert all(chunk.numbers["c149"][0] == chunk.start + 149 for chunk in chunks)
    assert sum(chunk.row_count for chunk in chunks) == 30_000


def test_parquet_partition_pickled_is_readable_from_other_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pa.table({"n": np.arange(300_000)}), "data.parquet")
    (partition,) = open_table("data.parquet").iter_partitions(ReadRequest(numbers=("n",)))
    monkeypatch.chdir(tmp_path.parent)
    chunks = pickle.loads(pickle.dumps(partition)).iter_chunks()
    assert [(chunk.start, chunk.numbers["n"][0]) for chunk in chunks] == [(0, 0), (262144, 262144)]


def test_hive_directory_adds_columns_and_hashes_paths(tmp_path):
    for row, directory in enumerate(
        ["day=1/group=None", "day=2/group=Caf%C3%A9", "day=3/group=NA"]
    ):
        (tmp_path / directory).mkdir(parents=True)
        partition = pa.table(COLUMNS).drop_columns("group").slice(row, 1)
        pq.write_table(partition, tmp_path / directory / "part-0.snappy.parquet")
        pq.write_table(partition.slice(0, 0), tmp_path / directory / "part-1.snappy.parquet")
        (tmp_path / directory / ".part-0.snappy.parquet.crc").write_text("checksum")
    (tmp_path / "_SUCCESS").touch()
    assert read_rows(tmp_path) == EXPECTED_ROWS
    table = open_table(tmp_path)
    assert table.infer_column_type("day") == "number"
    initial = table.compute_sha256([])
    (tmp_path / "day=3").rename(tmp_path / "day=4")
    assert open_table(tmp_path).compute_sha256([]) != initial


@pytest.mark.parametrize("distant_cell", [None, "H2", "XFD3", "XFD5", "AN1000000", "XFD1048576"])
def test_excel_with_distant_cell_has_bounded_memory(tmp_path, distant_cell):
    book = openpyxl.Workbook()
    rows = [[*COLUMNS, "at", "took"], *(list(record.values()) for record in RECORDS)]
    rows[1] += [time(6), timedelta(hours=36)]
    rows[2] += ["#N/A"]
    for row_number, row in enumerate(rows, 3):
        for column_number, cell in enumerate(row, 2):
            book.active.cell(row_number, column_number, cell)
    if distant_cell:
        book.active[distant_cell] = "x"
    book.save(path := tmp_path / "data.xlsx")
    initial = psutil.Process().memory_info().rss
    table = open_table(path, expected_columns=["visit"])
    assert psutil.Process().memory_info().rss < initial + 100e6
    assert read_rows(path) == EXPECTED_ROWS
    assert table.format_positions([0]) == "row 4 of sheet 'Sheet'"
    (partition,) = table.iter_partitions(ReadRequest(dates=("at", "took")))
    days = next(partition.iter_chunks()).numbers
    np.testing.assert_array_equal(days["at"], [0.25, np.nan, np.nan])
    assert days["took"][0] == 1.5


def test_parquet_int96_covers_years_1_to_9999(tmp_path):
    timestamps = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 3, 25)]
    path = tmp_path / "spark.parquet"
    pq.write_table(
        pa.table({"at": timestamps}), path, use_deprecated_int96_timestamps=True, store_schema=False
    )
    (partition,) = open_table(path).iter_partitions(ReadRequest(dates=("at",)))
    expected = [(timestamp - datetime(1970, 1, 1)).days for timestamp in timestamps]
    assert next(partition.iter_chunks()).numbers["at"].tolist() == expected
