"""Parsing of numbers, dates, durations and categories, and column type inference."""

from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from report_builder.errors import InputError, NotANumberError
from report_builder.io.categories import encode_labels, get_category_key
from report_builder.io.factory import open_table
from report_builder.io.table import ReadRequest, Table

pytestmark = pytest.mark.quick


def open_column(values, **options) -> Table:
    return open_table(pa.table({"x": values}), **options)


def read_column(values, target="numbers", **options):
    partitions = open_column(values, **options).iter_partitions(ReadRequest(**{target: ("x",)}))
    return np.concatenate(
        [chunk.numbers["x"] for partition in partitions for chunk in partition.iter_chunks()]
    )


def get_epoch_days(year, month, day):
    return (date(year, month, day) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(word, 1) for word in ("yes", "Y", "TRUE", " 1.0 ", "1,0", "+1")],
        *[(word, 0) for word in ("No", "n", "False")],
        *[(word, np.nan) for word in ("", " ", "NA", "N/A", "NaN", "null", "None", "#N/A")],
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u202f234,5 €", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("0,123", 0.123),
        ("$1,234,567", 1234567),
        ("-$5", -5),
        ("$-5", -5),
        ("USD 5", 5),
        ("($1,234.50)", -1234.5),
        ("5-", -5),
        ("−0.5", -0.5),
        ("12%", 0.12),
        ("1,1 %", 0.011),
        ("1,5E-3", 0.0015),
        ("\uff11\uff12\uff0e\uff15", 12.5),
        ("7\0\0", 7),
        ("-inf", -np.inf),
    ],
)
def test_parse_numbers_localized_notation_returns_value(text, value):
    np.testing.assert_array_equal(read_column([text, "no"]), [value, 0])


@pytest.mark.parametrize("text", ["many", "1.2.3", "1,23,4", "12 34", "5 kg", "$", "--5", "a\x1b"])
def test_numeric_column_with_invalid_token_raises_error(text):
    values = ["1", "2", text, "4"]
    assert open_column(values).infer_column_type("x") == "number"
    with pytest.raises(NotANumberError) as caught:
        read_column(values)
    assert f"'x' contains {text!r} in row 3" in str(caught.value)
    assert caught.value.column == "x"


@pytest.mark.parametrize("decimal_mark", [".", ","])
def test_float_text_round_trips_exactly(decimal_mark):
    expected = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)
    values = [repr(value).replace(".", decimal_mark) for value in expected.tolist()]
    np.testing.assert_array_equal(read_column(values), expected)


def test_decimal_mark_detected_from_other_values():
    assert read_column(["1,234", "2.5"])[0] == 1234
    assert read_column(["1,234", "2,5"])[0] == 1.234
    assert read_column(["1.234", "2,5"])[0] == 1234
    assert read_column(["1.234", "2"])[0] == 1.234
    assert read_column(["1,234"] * 70_000 + ["2,5"])[0] == 1.234


@pytest.mark.parametrize("other_values", [["7"], ["2.5", "2,5"]])
def test_ambiguous_decimal_mark_requires_option(other_values):
    with pytest.raises(InputError, match=r"'1,234' in row 1.*1\.234 or 1234.*--decimal"):
        read_column(["1,234", *other_values])
    assert read_column(["1,234", *other_values], decimal=",")[0] == 1.234
    assert read_column(["1,234", *other_values], decimal=".")[0] == 1234


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-25", "2024/3/25", "25.03.2024", "25/03/2024", "3/25/24", "25-Mar-24"),
        *("March 25, 2024", "Monday, 25th March 2024", "2024-03-25T00:00:00Z"),
        *("3/25/2024 12:00 AM", "2024-03-25 05:30:00+05:30", "2024-03-24T23:30:00-00:30"),
    ],
)
def test_parse_dates_returns_epoch_days(text):
    assert open_column([text, "NA"]).infer_column_type("x") == "date"
    np.testing.assert_array_equal(
        read_column([text, "NA"], "dates"), [get_epoch_days(2024, 3, 25), np.nan]
    )


def test_parse_dates_with_time_returns_fractional_days():
    assert read_column(["2024-03-25 18:00"], "dates") == get_epoch_days(2024, 3, 25) + 0.75
    assert read_column(["3/25/2024 6:00 PM"], "dates") == get_epoch_days(2024, 3, 25) + 0.75


def test_date_order_detected_from_other_values():
    assert read_column(["01/02/2024", "13/02/2024"], "dates")[0] == get_epoch_days(2024, 2, 1)
    assert read_column(["01/02/2024", "02/13/2024"], "dates")[0] == get_epoch_days(2024, 1, 2)
    with pytest.raises(InputError, match=r"'01/02/2024' in row 1.*day or the month"):
        read_column(["01/02/2024", "03/04/2024"], "dates")
    with pytest.raises(InputError, match="'2024-02-30' in row 2, which is not a date"):
        read_column(["2024-02-01", "2024-02-30"], "dates")


@pytest.mark.parametrize(
    ("values", "column_type"),
    [
        (["Yes", "no", None], "number"),
        (["yes", "no", "unknown"], "label"),
        (["NA", "EU", "NA"], "label"),
        (["None", "None"], "label"),
        (["1", "north", "south"], "label"),
        ([""] * 2_000 + ["3"], "number"),
        ([None] * 2_000 + ["north"], "label"),
        ([[1], [2]], "label"),
    ],
)
def test_infer_column_type_returns_majority_type(values, column_type):
    assert open_column(values).infer_column_type("x") == column_type


@pytest.mark.parametrize(
    ("value", "key"),
    [
        *[
            (value, "1")
            for value in (1, 1.0, "1.0", " 1,0", "1.00e+00", np.int8(1), Decimal("1.00"))
        ],
        (True, "true"),
        ("FALSE", "false"),
        (-0.0, "0"),
        ("0,5", "0.5"),
        ("1,000", "1,000"),
        ("007", "007"),
        *[(zero, "0") for zero in ("0E-9", Decimal("0E-9"), "0.00")],
        *[(half, "0.5") for half in ("0.50", "0,500", Decimal("0.500000000"))],
        ("2.500000000", "2.5"),
        ("1.10", "1.10"),
        (2**63 + 1, "9223372036854775809"),
        ("9007199254740993.0", "9007199254740993"),
        (1e15, "1000000000000000"),
        (" No\u00a0 E-Mail", "no e-mail"),
        ("ZU\u0308RICH", "zürich"),
    ],
)
def test_category_key_is_normalized(value, key):
    assert get_category_key(value) == key


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        (["None", "NA", " na ", "", " ", None], ["none", "na", "na", None, None, None]),
        ([1.0, np.nan, 0.5], ["1", None, "0.5"]),
        ([True, None, False], ["true", None, "false"]),
        ([3, 0], ["3", "0"]),
        (
            pa.array([Decimal(0), Decimal("2.5"), Decimal(100), None], pa.decimal128(38, 9)),
            ["0", "2.5", "100", None],
        ),
        ([-1, 2**62 + 1, None], ["-1", "4611686018427387905", None]),
    ],
)
def test_categories_only_blank_or_null_is_missing(values, keys):
    labels = encode_labels(pa.array(values))
    assert [labels.keys[code].as_py() if code >= 0 else None for code in labels.codes] == keys


def test_raw_values_preserve_letter_case():
    assert encode_labels(pa.array([" No  Mail"])).raw_values.to_pylist() == ["No Mail"]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("14:05", 50_700),
        ("2:05:09 PM", 50_709),
        ("12:30 a.m.", 1_800),
        ("36:10:00", 130_200),
        ("-0:30:00", -1_800),
        ("1 days 04:00:00.5", 100_800.5),
        ("-1 days +23:00:00", -3_600),
        ("-1 day, 23:00:00", -3_600),
        ("3 days, 4:00:00", 273_600),
        ("3 days", 259_200),
        ("PT1H30M", 5_400),
        ("-P1DT0.5S", -86_400.5),
        (time(14, 5), 50_700),
        (timedelta(hours=-1), -3_600),
        (pa.scalar(60, pa.time32("s")), 60),
        (pa.scalar(1_500_000_000, pa.duration("ns")), 1.5),
    ],
)
def test_parse_durations_returns_days(value, seconds):
    values = pa.array([value, None])
    assert open_column(values).infer_column_type("x") == "duration"
    np.testing.assert_array_equal(read_column(values, "dates"), [seconds / 86_400, np.nan])


def test_durations_mixed_with_dates_or_words_are_rejected():
    assert open_column(["7 days", "30 days", "never"]).infer_column_type("x") == "label"
    assert open_column(["P", "PT"]).infer_column_type("x") == "label"
    with pytest.raises(InputError, match="'14:05' in row 3, which is not a date"):
        read_column(["2024-01-01", "2024-01-02", "14:05"], "dates")
    with pytest.raises(InputError, match="'2024-01-01' in row 21, which is not a duration"):
        read_column(["14:05"] * 20 + ["2024-01-01"], "dates")


@pytest.mark.parametrize("value", [1e9 + 0.123, 2**53 - 1, Decimal("1000000000.000000123")])
def test_numbers_keep_double_precision(value):
    assert read_column([value]).tolist() == read_column([str(value)]).tolist() == [float(value)]


def test_lenient_column_returns_nan_and_shares_no_format():
    values = {"n": ["1,234", "lots", "7"], "d": ["01/02/2024", "soon", "2024-03-25"]}
    table = open_table(pa.table(values | {"tags": ["1,2"] * 3, "y": ["1,408"] * 3}))
    (partition,) = table.iter_partitions(ReadRequest(("n",), ("d",), lenient=frozenset(values)))
    (chunk,) = partition.iter_chunks()
    np.testing.assert_array_equal(chunk.numbers["n"], [np.nan, np.nan, 7])
    np.testing.assert_array_equal(chunk.numbers["d"], [np.nan, np.nan, get_epoch_days(2024, 3, 25)])
    (partition,) = table.iter_partitions(ReadRequest(("tags", "y"), lenient=frozenset({"tags"})))
    with pytest.raises(InputError, match=r"'y' contains '1,408'.*--decimal"):
        next(partition.iter_chunks())


@pytest.mark.parametrize(
    ("values", "column_type"),
    [
        (["3/25/24"], "date"),
        ([1], "number"),
        ([b"north"], "label"),
        *[(values, None) for values in ([[1]], [{"a": 1}], [b"\xff"], [None], [""], [np.nan])],
    ],
)
def test_head_type_of_unusable_column_is_none(values, column_type):
    assert open_column(values).infer_head_type("x") == column_type
    assert open_table(pa.table([values, values], ["x", "x"])).infer_head_type("x") is None


def test_decimal_comma_in_sliced_array_is_parsed():
    values = pa.array(["10,25", None, "1,5", "-2,75", None, "3"])[2:]
    np.testing.assert_array_equal(read_column(values), [1.5, -2.75, np.nan, 3])
