"""Arrow streams, and rows that are spooled to disk."""

import errno
import os
import tempfile

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from experiments import FEATURES, ROLES, build_results, make_experiment

from report_builder import InputError, build_report, verify_report
from report_builder.io.factory import open_table
from report_builder.io.formats.text_table import TextTable
from report_builder.io.spool import Spool

DATA = make_experiment(3_000).astype({"kind": "category"})
TABLE = pa.table(DATA)
SOURCES = {
    "DuckDB": lambda: duckdb.from_arrow(TABLE).filter("a < 99"),
    "LazyFrame": lambda: pl.from_pandas(DATA).lazy().filter(pl.col("a") < 99),
    "one-shot reader": lambda: TABLE.to_reader(77),
}


@pytest.fixture(params=["in memory", "on disk"])
def small_pages(request, monkeypatch):
    monkeypatch.setattr("report_builder.io.streams.get_chunk_rows", lambda _: 700)
    if request.param == "on disk":
        monkeypatch.setattr("report_builder.io.streams._MAX_MEMORY_BYTES", 20_000)


@pytest.mark.quick
@pytest.mark.parametrize("source", SOURCES)
def test_stream_report_matches_table_report(source, small_pages, tmp_path):
    options, path = ROLES | {"features": FEATURES}, tmp_path / "report.json"
    results = build_report(SOURCES[source](), **options, output=path).results
    assert results.treatments == build_results(DATA, **options).treatments
    assert verify_report(path, SOURCES[source]()).ok and verify_report(path, DATA).ok


def test_stream_row_selection_matches_table(small_pages):
    table, rng = open_table(TABLE.to_reader(311)), np.random.default_rng(0)
    for start, stop in np.sort(rng.choice(3_500, (30, 2), replace=False)):
        start = min(start, 2_999)
        for rows in (slice(start, stop), np.arange(start, min(stop, 3_000), 7)):
            assert table.read_values("kind", rows).to_pylist() == DATA.kind.iloc[rows].tolist()


def test_incomplete_stream_raises_input_error():
    def iter_failing_batches():
        yield from TABLE.to_batches(1_000)[:2]
        raise TimeoutError("connection timed out")

    with pytest.raises(InputError, match=r"cannot be read to its end.*timed out"):
        build_results(pa.RecordBatchReader.from_batches(TABLE.schema, iter_failing_batches()))
    build_results(reader := TABLE.to_reader())
    with pytest.raises(InputError, match="exhausted"):
        build_results(reader)
    with pytest.raises(InputError, match="as a table"):
        build_results(TABLE["a"])


def test_spool_file_is_unlinked_and_private(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    spool = Spool(0)
    spool.put(3, np.arange(9), 72)
    assert spool.get(3).tolist() == list(range(9)) and not list(tmp_path.iterdir())
    assert os.fstat(spool._file.fileno()).st_mode & 0o077 == 0


def raise_disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


def test_large_csv_is_reparsed_only_on_full_disk(tmp_path, monkeypatch):
    make_experiment(120_000).to_csv(path := tmp_path / "data.csv")
    expected, passes, iter_readers = build_results(path), [], TextTable.iter_block_readers
    monkeypatch.setattr("report_builder.io.execution.MAX_CACHE_BYTES", 1_000_000)
    monkeypatch.setattr(
        TextTable,
        "iter_block_readers",
        lambda *arguments: passes.append(1) or iter_readers(*arguments),
    )
    assert (build_results(path).treatments, len(passes)) == (expected.treatments, 1)
    monkeypatch.setattr(tempfile, "TemporaryFile", raise_disk_full)
    assert build_results(path).treatments == expected.treatments and len(passes) > 2


def test_stream_on_full_disk_raises_input_error(monkeypatch):
    monkeypatch.setattr("report_builder.io.streams._MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr(tempfile, "TemporaryFile", raise_disk_full)
    with pytest.raises(InputError, match="TMPDIR"):
        build_results(TABLE.to_reader())


def test_wide_row_group_spooled_to_disk_round_trips(tmp_path, monkeypatch):
    wide_frame = DATA.join(DATA[["a"] * 110].set_axis(range(110), axis=1).add_prefix("f").cumsum())
    wide_frame.to_parquet(path := tmp_path / "wide.parquet")
    monkeypatch.setattr("report_builder.io.formats.parquet._MAX_MEMORY_BYTES", 10_000)
    monkeypatch.setattr("report_builder.io.formats.parquet.get_chunk_rows", lambda _: 333)
    actual = pd.concat(open_table(path).iter_frames(list(wide_frame)))
    pd.testing.assert_frame_equal(actual.astype({"kind": str}), wide_frame.astype({"kind": str}))
