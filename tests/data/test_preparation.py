"""`prepare` against a row-by-row reference, and its handling of ids, times and bad input."""

import gzip

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from report_builder import (
    InputError,
    UsageError,
    build_report,
    load_report,
    prepare_table,
    verify_report,
)
from report_builder.cli import main

pytestmark = [pytest.mark.quick, pytest.mark.filterwarnings("error::UserWarning")]
ORIGIN, DAY = pd.Timestamp("2026-03-01"), pd.Timedelta(days=1)
WINDOW = {"id": "id", "sum": "revenue", "start": "start", "event_time": "time", "window": 7}


def make_tables(unit_count=300, seed=0):
    """Return an assignment log and orders on a grid of 6 hours, so that many hit a boundary."""
    rng = np.random.default_rng(seed)
    ids = np.array([f"{index:05}" for index in range(unit_count + 20)])
    assignment = pd.DataFrame(
        {
            "id": ids[:unit_count],
            "group": rng.choice(["control", "mail"], unit_count),
            "start": ORIGIN + rng.integers(0, 120, unit_count) * DAY / 4,
        }
    )
    orders = pd.DataFrame(
        {
            "id": rng.choice(ids, 5 * unit_count),
            "time": ORIGIN + rng.integers(-40, 130, 5 * unit_count) * DAY / 4,
            "revenue": rng.lognormal(3, 1, 5 * unit_count).round(2),
        }
    )
    return assignment, orders


def prepare_slowly(assignment, orders, window, pre_window, as_of):
    rows = []
    for unit in assignment.itertuples():
        if unit.start + window * DAY <= as_of:
            days = (orders.time[orders.id == unit.id] - unit.start) / DAY
            after = orders.revenue[days.index[(days >= 0) & (days < window)]]
            before = orders.revenue[days.index[(days >= -pre_window) & (days < 0)]]
            rows.append(
                (unit.id, after.sum(), len(after), int(len(after) > 0), before.sum(), len(before))
            )
    names = ["id", "revenue", "event_count", "has_event", "pre_revenue", "pre_event_count"]
    return pd.DataFrame(rows, columns=names)


@pytest.mark.parametrize(("seed", "window", "as_of"), [(0, 7, None), (1, 2.5, "2026-03-20")])
def test_sums_match_reference(seed, window, as_of):
    assignment, orders = make_tables(seed=seed)
    options = WINDOW | {"window": window, "pre_window": 5, "as_of": as_of}
    actual = prepare_table(assignment, events=orders, **options)
    cutoff = pd.Timestamp(as_of) if as_of else orders.time.max()
    expected = prepare_slowly(assignment, orders, window, 5, cutoff)
    assert 100 < len(expected) < len(assignment)
    pd.testing.assert_frame_equal(actual.drop(columns=["group", "start"]), expected)


def write_european_csv(frame, path):
    text = frame.to_csv(sep=";", decimal=",", date_format="%d/%m/%Y %H:%M", index=False)
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(f"Export\n\n{text}".encode("utf-16")))
    return path.with_suffix(".csv.gz")


def write_with(method, suffix, **options):
    def write(frame, path):
        getattr(frame, method)(path.with_suffix(suffix), index=False, **options)
        return path.with_suffix(suffix)

    return write


@pytest.mark.parametrize(
    "convert",
    [
        write_european_csv,
        write_with("to_csv", ".csv"),
        write_with("to_parquet", ".parquet"),
        write_with("to_excel", ".xlsx"),
        write_with("to_json", ".jsonl", orient="records", lines=True, date_format="iso"),
        lambda frame, _: pl.from_pandas(frame).lazy(),
        lambda frame, _: duckdb.connect().from_df(frame),
        lambda frame, _: frame.astype({"id": "category"}),
    ],
)
def test_input_format_does_not_change_table(tmp_path, convert):
    assignment, orders = make_tables(60)
    scores = assignment[["id"]].assign(score=np.linspace(-1, 1, 60).round(4), zip="01067")[::-1]
    expected = prepare_table(assignment, join=scores, events=orders, **WINDOW)
    actual = prepare_table(
        convert(assignment, tmp_path / "assignment"),
        join=convert(scores, tmp_path / "scores"),
        events=convert(orders, tmp_path / "orders"),
        **WINDOW,
    )
    assert actual.to_dict("list") == expected.to_dict("list")
    assert actual.id[0].startswith("000") and actual.zip[0] == "01067"


def test_without_times_all_events_are_summed():
    assignment = pd.DataFrame({"id": [1, 2, 3], "group": ["a", "b", "a"]})
    orders = pd.DataFrame({"id": [1, 1, 3, None, 9], "revenue": [2, 3, None, 7, 11]})
    with pytest.warns(UserWarning, match="'revenue' is empty in 1 event"):
        table = prepare_table(assignment, id="id", events=orders, sum=["revenue"])
    assert table.revenue.tolist() == [5, 0, 0] and table.has_event.tolist() == [1, 0, 1]


@pytest.mark.parametrize("role", ["events", "join"])
@pytest.mark.parametrize(
    ("ids", "other_ids", "message"),
    [
        (["007", "12"], [7, 12], "'007' as '7'"),
        (["+4915", "12"], [4915, 12], "'\\+4915' as '4915'"),
        (["Ab", "cd"], ["ab", "cd"], "'Ab' as 'ab'"),
        (["a", "b"], ["c", "d"], "none of the 2 ids"),
        (["491512345678901", "b"], ["4.91512E+14", "b"], "scientific notation"),
    ],
)
def test_mismatched_ids_raise(role, ids, other_ids, message):
    assignment = pd.DataFrame({"id": ids, "group": [0, 1]})
    with pytest.raises(InputError, match=message):
        prepare_table(assignment, id="id", **{role: pd.DataFrame({"id": other_ids})})


def test_case_sensitive_ids_stay_distinct():
    assignment = pd.DataFrame({"id": ["ab", "aB", "cd"], "group": [0, 1, 1]})
    with pytest.warns(UserWarning, match="treated as different ids"):
        table = prepare_table(assignment, id="id", events=pd.DataFrame({"id": ["aB", "CD"]}))
    assert table.event_count.tolist() == [0, 1, 0]


def test_repeated_assignments_keep_earliest_start():
    assignment, orders = make_tables()
    log = pd.concat([assignment.assign(start=assignment.start + 3 * DAY), assignment])
    expected = prepare_table(assignment, events=orders, **WINDOW)
    pd.testing.assert_frame_equal(prepare_table(log, events=orders, **WINDOW), expected)
    log["device"] = np.arange(len(log))
    with pytest.raises(InputError, match="repeated rows that differ in 'device'"):
        prepare_table(log, events=orders, **WINDOW)
    table = prepare_table(log, events=orders, treatment="group", **WINDOW)
    assert table.device.min() >= len(assignment)


def test_unit_in_two_groups_raises():
    log = pd.DataFrame({"id": [1, 2, 1, 2], "group": ["control", "mail", "mail", "Mail"]})
    with pytest.raises(
        InputError, match="1 unit in two groups of 'group', such as '1' at rows 1, 3"
    ):
        prepare_table(log, id="id")


def test_join_checks_repeats_names_and_match_rates():
    assignment, _ = make_tables()
    scores = assignment.assign(score=1.0)
    assert list(prepare_table(assignment, id="id", join=scores)) == list(scores)
    with pytest.raises(InputError, match=r"repeats an earlier id.*--events"):
        prepare_table(assignment, id="id", join=pd.concat([scores, scores[:1]]))
    with pytest.raises(InputError, match=r"'group' from .* with other values"):
        prepare_table(assignment, id="id", join=scores.assign(group="x"))
    with pytest.warns(UserWarning, match="no row for 30 units. They are kept"):
        assert prepare_table(assignment, id="id", join=scores[30:]).score.isna().sum() == 30
    with pytest.warns(UserWarning, match="match rate differs between groups.*100% of 'mail'"):
        prepare_table(assignment, id="id", join=scores.query("group == 'mail' or index > 60"))


def test_time_zones_are_applied():
    assignment, orders = make_tables()
    expected = prepare_table(assignment, events=orders, **WINDOW)
    assignment["start"] = assignment.start.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
    times = orders.time.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    for time in (times, times.astype(str), times.dt.strftime("%d %b %Y %I:%M %p %z")):
        actual = prepare_table(assignment, events=orders.assign(time=time), **WINDOW)
        assert actual.revenue.tolist() == expected.revenue.tolist()


def test_missing_time_zone_raises():
    assignment, orders = make_tables()
    zoned = orders.assign(time=orders.time.astype(str) + "+02:00")
    for events, options, message in [
        (zoned, {}, "'time' in .* has a time zone, and --start 'start' has none"),
        (orders, {"as_of": "2026-03-20T00:00Z"}, "--as-of has a time zone"),
        (pd.concat([zoned, orders.astype({"time": str})]), {}, "Only some times"),
    ]:
        with pytest.raises(InputError, match=message):
            prepare_table(assignment, events=events, **WINDOW, **options)


def test_same_day_event_without_time_is_never_a_feature():
    assignment = pd.DataFrame({"id": [1, 2], "group": [0, 1], "start": "2026-03-01 14:00"})
    orders = pd.DataFrame({"id": [1, 2], "time": ["2026-03-01", "2026-02-28"], "revenue": 5})
    with pytest.warns(UserWarning, match="dates without times"):
        table = prepare_table(assignment, events=orders, pre_window=3, as_of="2026-04-01", **WINDOW)
    assert table.revenue.tolist() == [5, 0] and table.pre_revenue.tolist() == [0, 5]


def test_doubtful_as_of_is_reported():
    assignment, orders = make_tables()
    with pytest.raises(UsageError, match=r"would be left out\. Pass --as-of"):
        prepare_table(assignment, events=orders, **WINDOW | {"window": 25})
    misdated = pd.concat([orders, orders[:1].assign(time=pd.Timestamp("2062-03-01"))])
    with pytest.raises(UsageError, match="may be misdated"):
        prepare_table(assignment, events=misdated, **WINDOW)
    with pytest.warns(UserWarning, match="sums are too low"):
        prepare_table(assignment, events=orders, as_of="2026-06-01", **WINDOW)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("revenue", "free", "contains 'free' in line 12, which is not a number"),
        ("revenue", "inf", "'revenue' is infinite in 1 row, first at line 12"),
        ("time", "soon", "contains 'soon' in line 12, which is not a date"),
        ("time", "", "--event-time is empty in 1 row"),
    ],
)
def test_bad_event_fails_without_output(tmp_path, monkeypatch, capsys, column, value, message):
    monkeypatch.chdir(tmp_path)
    assignment, orders = make_tables()
    orders = orders.astype(str)
    orders.loc[10, ["id", column]] = "00001", value
    assignment.to_csv("assignment.csv", index=False)
    orders.to_csv("orders.csv", index=False)
    options = "--id id --events orders.csv --sum revenue --start start --event-time time"
    assert main(["prepare", "assignment.csv", *options.split(), "-o", "units.csv"]) == 1
    assert message in capsys.readouterr().err and len(list(tmp_path.iterdir())) == 2


def test_error_in_later_block_is_not_lost():
    orders = pd.DataFrame({"id": 1, "revenue": np.r_[np.ones(300_000), np.inf]})
    assignment = pd.DataFrame({"id": [1, 2], "group": [0, 1]})
    with pytest.raises(InputError, match="first at row 300001"):
        prepare_table(assignment, id="id", events=orders, sum="revenue")


def test_counts_reach_terminal_and_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assignment, orders = make_tables(600)
    assignment.replace({"mail": "<b>mail"}).to_csv("assignment.csv", index=False)
    orders.to_parquet("orders.parquet")
    options = "--id id --events orders.parquet --sum revenue --start start --event-time time"
    arguments = ["prepare", "assignment.csv", *options.split(), "--window", "7", "-o"]
    assert main([*arguments, "orders.parquet"]) == 1
    assert main([*arguments, "units.parquet"]) == 0
    table = pd.read_parquet("units.parquet")
    event_counts = table.groupby("group").event_count.sum().tolist()
    last_row = capsys.readouterr().out.splitlines()[-2].split()
    assert last_row[-3:] == [str(count) for count in (sum(event_counts), *event_counts)]
    build_report("units.parquet", treatment="group", outcome="revenue", output="report.html")
    flow = load_report("report.html").results.provenance.flow
    assert [step.count for step in flow.units] == [600, len(table)]
    assert f"&lt;b&gt;mail: {event_counts[0]}" in (tmp_path / "report.html").read_text("utf-8")
    assert verify_report("report.html", "units.parquet").ok
    frame = prepare_table(assignment, events=orders, **WINDOW)
    for rows, has_flow in ((frame, True), (frame[5:], False)):
        results = build_report(rows, treatment="group", outcome="revenue").results
        assert bool(results.provenance.flow) == has_flow


def test_prepare_event_a_month_after_all_others_asks_for_as_of():
    assignment, orders = make_tables()
    orders.loc[0, "time"] = orders.time.max() + 30 * DAY
    with pytest.raises(UsageError, match="may be misdated"):
        prepare_table(assignment, events=orders, **WINDOW)


def test_prepare_partial_event_export_warns():
    assignment, orders = make_tables()
    with pytest.warns(UserWarning, match="10 days after the first window opens"):
        prepare_table(assignment, events=orders[orders.time >= ORIGIN + 10 * DAY], **WINDOW)
    mailed_orders = orders[orders.id.isin(assignment.id[assignment.group == "mail"])]
    with pytest.warns(UserWarning, match="no event of any unit in 'control'"):
        prepare_table(assignment, events=mailed_orders, **WINDOW)
