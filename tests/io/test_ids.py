"""IDs are validated, and written to the assignments without loss."""

import csv
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from experiments import ROLES, make_experiment

from report_builder import InputError, build_report
from report_builder.cli import main

pytestmark = pytest.mark.quick
UUIDS = [uuid.UUID(int=2**127 + 1), uuid.UUID(int=7)]
SCORES = [2.5, -1.0]


@pytest.fixture(scope="module")
def report():
    return build_report(make_experiment(), value=1, cost=0.5, **ROLES)


@pytest.fixture
def assign_ids(report, tmp_path, monkeypatch):
    """Return a function from the ids of each part file to the ids of the CSV and Parquet output."""
    monkeypatch.chdir(tmp_path)
    report.write("r.json")
    (tmp_path / "parts").mkdir()

    def assign_ids(*parts):
        for index, ids in enumerate(parts):
            data = pa.table({"id": ids, "score": SCORES[: len(ids)]})
            pq.write_table(data, f"parts/{index}.parquet")
        assert len(report.assign("parts", id="id")) == sum(map(len, parts))
        for target in ("list.csv", "list.parquet"):
            assert main(["assign", "r.json", "parts", "--id", "id", "-o", target]) == 0
        with (tmp_path / "list.csv").open(encoding="utf-8") as file:
            return [row["id"] for row in csv.DictReader(file)], pq.read_table("list.parquet")["id"]

    return assign_ids


@pytest.mark.parametrize(
    ("ids", "expected_text"),
    [
        (pa.array([12345678901.0, -3.0]), ["12345678901", "-3"]),
        (pa.array([12345678901.0, 0.5]), ["12345678901", "0.5"]),
        (pa.array([2**64 - 1, 0], pa.uint64()), ["18446744073709551615", "0"]),
        (pa.array([value.bytes for value in UUIDS], pa.uuid()), list(map(str, UUIDS))),
        (pa.array([value.bytes for value in UUIDS], pa.binary(16)), [value.hex for value in UUIDS]),
        (pa.array([b"\xff\x00", b"ab"]), ["ff00", "6162"]),
        (pa.array([b"\x01 ", b"\x01"]), ["0120", "01"]),
        (pa.array([b"ann", b"bob"]), ["ann", "bob"]),
        (pa.array([decimal.Decimal(10**25), 0], pa.decimal128(38)), [str(10**25), "0"]),
        (pa.array(["a", "A"], pa.large_string()), ["a", "A"]),
    ],
)
def test_ids_keep_digits_in_csv_and_type_in_parquet(assign_ids, ids, expected_text):
    csv_ids, parquet_ids = assign_ids(ids)
    assert csv_ids == expected_text and parquet_ids.combine_chunks().equals(ids)


@pytest.mark.parametrize(
    ("first_part", "second_part", "expected_text"),
    [
        (pa.array([1], pa.int32()), pa.array([2**40]), ["1", str(2**40)]),
        (pa.array([-1]), pa.array([2**63], pa.uint64()), ["-1", str(2**63)]),
        (pa.array([2**60 + 1]), pa.array([2.0]), [str(2**60 + 1), "2"]),
        (pa.array([1]), pa.array(["x"]), ["1", "x"]),
        (pa.array(["x"]).dictionary_encode(), pa.array(["y"], pa.large_string()), ["x", "y"]),
        (pa.array([UUIDS[0].bytes], pa.uuid()), pa.array(["x"]), [str(UUIDS[0]), "x"]),
    ],
)
def test_ids_with_mixed_part_types_are_unified(assign_ids, first_part, second_part, expected_text):
    assert assign_ids(first_part, second_part)[0] == expected_text


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([["ann", "ann "]], "repeats an earlier id in 1 row, first at row 2"),
        ([["\xa0ann"], ["ann\t"]], "repeats"),
        ([pa.array([7], pa.int8()), [7]], "repeats"),
        ([[7], ["7"]], "repeats"),
        ([pa.array([UUIDS[0].bytes] * 2, pa.uuid())], "repeats"),
        ([pa.array([UUIDS[0].bytes, None], pa.uuid())], "is empty"),
        ([[b"\xff", b""]], "is empty"),
        ([[1.0, np.nan]], "is empty"),
        ([["a", "\xa0"]], "is empty"),
        ([[1.0, 1234567890123456789.0]], "too large to keep all of its digits"),
        ([pa.array([123456789.0], pa.float32())], "too large to keep all of its digits"),
    ],
)
def test_duplicate_missing_or_rounded_ids_raise_input_error(assign_ids, parts, message):
    with pytest.raises(InputError, match=message):
        assign_ids(*parts)


@pytest.mark.parametrize("ids", [UUIDS, [b"\xff", b"\x00"], [12345678901.0, 2.0], ["a ", "b"]])
def test_assignments_join_to_source_frame(report, ids):
    data = pd.DataFrame({"id": ids, "score": SCORES})
    assert data.merge(report.assign(data, id="id")).treatment.tolist() == ["1", "0"]
