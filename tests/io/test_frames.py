"""pandas and Polars frames, and Arrow tables."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from report_builder.errors import InputError, NotANumberError
from report_builder.io.conversion import Converter
from report_builder.io.factory import open_table
from report_builder.io.memory import convert_frame
from report_builder.io.table import Chunk, ReadRequest

pytestmark = pytest.mark.quick


def read_chunks(data, **request) -> list[Chunk]:
    partitions = open_table(data).iter_partitions(ReadRequest(**request))
    return [chunk for partition in partitions for chunk in partition.iter_chunks()]


def decode_keys(labels):
    return [labels.keys[code].as_py() if code >= 0 else None for code in labels.codes]


@pytest.mark.parametrize(
    "dtype",
    ["int8", "uint8", "uint64", ">i4", "float16", "float32", "object", "str", "Sparse[int]"],
)
def test_numeric_dtype_converts_to_numbers_and_labels(dtype):
    frame = pd.DataFrame({"x": pd.Series([1, 0, 1]).astype(dtype)})
    (chunk,) = read_chunks(frame, numbers=("x",), labels=("x",))
    assert chunk.numbers["x"].tolist() == [1, 0, 1]
    assert decode_keys(chunk.labels["x"]) == ["1", "0", "1"]


@pytest.mark.parametrize(
    "series",
    [
        *[
            pd.Series([1, None, 0], dtype=dtype)
            for dtype in ("Int8", "UInt64", "Float64", "float64", "category", "int64[pyarrow]")
        ],
        pd.Series(["1.0", pd.NA, 0], dtype=object),
        pd.Series([Decimal("1.00"), None, Decimal(0)]),
        pd.Series(["1", None, "0"], dtype="string[pyarrow]"),
        pd.Series(pd.Categorical(["1", None, "0"], categories=["unused", "0", "1"])),
    ],
    ids=lambda series: str(series.dtype),
)
def test_null_of_any_dtype_is_missing(series):
    frame = series.to_frame("x")
    (chunk,) = read_chunks(frame, numbers=("x",), labels=("x",))
    assert open_table(frame).infer_column_type("x") == "number"
    np.testing.assert_array_equal(chunk.numbers["x"], [1, np.nan, 0])
    assert decode_keys(chunk.labels["x"]) == ["1", None, "0"]


@pytest.mark.parametrize("dtype", ["bool", "boolean", "bool[pyarrow]", "object"])
def test_boolean_dtype_converts_to_numbers_and_labels(dtype):
    frame = pd.DataFrame({"x": pd.Series([True, True, False], dtype=dtype)}).iloc[1:]
    (chunk,) = read_chunks(frame, numbers=("x",), labels=("x",))
    assert chunk.numbers["x"].tolist() == [1, 0]
    assert decode_keys(chunk.labels["x"]) == ["true", "false"]


@pytest.mark.parametrize(
    "values",
    [
        pd.to_datetime(["1970-01-03", None]),
        pd.to_datetime(["1970-01-03", None], utc=True).tz_convert("Asia/Tokyo"),
        pd.PeriodIndex(["1970-01-03", None], freq="D"),
        [date(1970, 1, 3), None],
        pd.Series([datetime(1970, 1, 3), pd.NaT], dtype=object),
    ],
)
def test_date_dtype_converts_to_epoch_days(values):
    frame = pd.DataFrame({"x": values})
    assert open_table(frame).infer_column_type("x") == "date"
    np.testing.assert_array_equal(read_chunks(frame, dates=("x",))[0].numbers["x"], [2, np.nan])


def test_float_in_mixed_object_column_keeps_value():
    frame = pd.DataFrame({"x": [1.234, "2,5", Decimal("0.1")]})
    assert read_chunks(frame, numbers=("x",))[0].numbers["x"].tolist() == [1.234, 2.5, 0.1]


@pytest.mark.parametrize(
    "data",
    [
        pl.DataFrame({"x": [0.5, None], "g": ["A", None]}),
        pl.DataFrame({"x": ["50%", "NA"], "g": pl.Series(["A", None], dtype=pl.Categorical)}),
        pa.table({"x": pa.chunked_array([[0.5], [None]], pa.float32()), "g": ["A", ""]}),
        pa.record_batch({"x": [0.5, None], "g": pa.array(["A", None], pa.string_view())}),
    ],
)
def test_polars_and_arrow_convert_to_numbers_and_labels(data):
    (chunk,) = read_chunks(data, numbers=("x",), labels=("g",))
    np.testing.assert_array_equal(chunk.numbers["x"], [0.5, np.nan])
    assert decode_keys(chunk.labels["g"]) == ["a", None]


def test_long_frame_is_chunked_without_copy():
    frame = pd.DataFrame({"x": np.arange(600_000.0), "w": np.ones(600_000, np.int8)})
    chunks = read_chunks(frame, numbers=("x",), labels=("w",))
    assert [chunk.numbers["x"][0] for chunk in chunks] == [chunk.start for chunk in chunks]
    assert sum(chunk.row_count for chunk in chunks) == len(frame)
    assert np.shares_memory(chunks[-1].numbers["x"], frame["x"].to_numpy())
    assert np.shares_memory(chunks[-1].labels["w"].codes, frame["w"].to_numpy())


def test_resolve_column_normalizes_name_or_raises():
    names = [0, "Spend ", "y", "Y", "duplicate", "duplicate"]
    table = open_table(pd.DataFrame([range(6)], columns=names))
    assert [table.resolve_column(name, "--outcome") for name in (0, "spend", "Y")] == [
        "0",
        "Spend ",
        "Y",
    ]
    assert table.has_column("SPEND")
    assert not table.has_column("visit")
    for name in ("duplicate", " y"):
        with pytest.raises(InputError, match="matches 2 columns"):
            table.resolve_column(name, "--outcome")
    with pytest.raises(InputError, match=r"--outcome names 'spent'.*nearest names are 'Spend '"):
        table.resolve_column("spent", "--outcome")


def test_model_frames_are_copies_with_same_dtypes():
    frame = pd.DataFrame({0: pd.Categorical(["a", "b"]), "x": [1, 2]}, index=[7, 7])
    (model_frame,) = open_table(frame).iter_frames(["x", "0"])
    pd.testing.assert_frame_equal(model_frame, frame[["x", 0]])
    model_frame.iloc[0, 0] = 9
    assert frame["x"].tolist() == [1, 2]


def test_raw_values_keep_storage_type():
    table = open_table(pd.DataFrame({"n": [2**62 + 1], "s": pd.Categorical([" 007"])}))
    assert next(table.iter_raw_values("n")).to_pylist() == [2**62 + 1]
    assert next(table.iter_raw_values("s")).to_pylist() == [" 007"]


def test_frame_hash_depends_on_values_not_index():
    def hash_frame(frame):
        return open_table(frame).compute_sha256(["x", "g"])

    frame = pd.DataFrame({"x": [1.0, 2.0, 3.0], "g": ["ab", "c", None]})
    assert hash_frame(frame) == hash_frame(frame.set_axis([9, 8, 7]).assign(other=1))
    assert hash_frame(frame.iloc[1:]) == hash_frame(
        pd.DataFrame({"x": [2.0, 3.0], "g": ["c", None]})
    )
    assert hash_frame(frame) != hash_frame(frame.assign(x=[1.0, 2.0, 4.0]))
    assert hash_frame(frame) != hash_frame(frame.assign(g=["a", "bc", None]))


def test_block_with_offset_reports_absolute_row():
    convert_block = Converter(ReadRequest(numbers=("x",))).convert_block
    assert next(convert_block(convert_frame(pd.DataFrame({"x": [1]}), 40))).start == 40
    with pytest.raises(NotANumberError, match="row 42"):
        next(convert_block(convert_frame(pd.DataFrame({"x": ["1", "a"]}), 40)))


@pytest.mark.parametrize(
    ("data", "message"), [(pd.DataFrame({"x": []}), "no rows"), ([1, 2], "of type list")]
)
def test_non_table_input_raises_input_error(data, message):
    with pytest.raises(InputError, match=message):
        open_table(data)
