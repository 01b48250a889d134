"""The audit of a table: each defect is corrected or reported, and clean trials are left alone."""

import numpy as np
import pandas as pd
import pytest
from experiments import covers_value

from benchmarks import audit_tables as tables
from benchmarks.audit import AUDIT_FINDING_IDS
from report_builder import InputError, UsageError, build_report, verify_report
from report_builder.data import profiling
from report_builder.data.audit import units

pytestmark = pytest.mark.quick
ROW_COUNT = 3_000
UNCORRECTABLE = [
    name for name, (_, finding_id) in tables.DEFECTS.items() if "dropped" not in (finding_id or "")
]
UNCORRECTABLE.remove("realized cost")


def build_results(frame, **options):
    return build_report(frame, **tables.Trial(frame, options).get_arguments()).results


def get_levels(results):
    return {finding.id: finding.level for finding in results.findings}


def make_customers(seed=0, row_count=ROW_COUNT, effect=0.3):
    frame = tables.generate_customers(np.random.default_rng(seed), row_count)
    group = np.arange(row_count) % 2
    return frame.assign(group=group, y=(frame.y + effect * group + 5).round(3))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", UNCORRECTABLE)
def test_defect_withholds_verdict_and_names_cause(name, seed):
    generate_trial, finding_id = tables.DEFECTS[name]
    trial = generate_trial(np.random.default_rng(seed), ROW_COUNT)
    results = build_results(trial.frame, **trial.options)
    assert get_levels(results)[finding_id] == "critical"
    assert results.treatments[0].is_withheld and results.summary[2].status == "bad"


@pytest.mark.parametrize("seed", range(12))
def test_clean_trial_has_no_audit_finding(seed):
    trial = tables.generate_clean_trial(np.random.default_rng(seed))
    assert not AUDIT_FINDING_IDS & set(get_levels(build_results(trial.frame, **trial.options)))


@pytest.mark.parametrize("period_format", tables.PERIOD_FORMATS)
def test_drift_is_found_in_every_period_format(period_format):
    trial = tables.generate_drift(np.random.default_rng(3), ROW_COUNT, period_format)
    assert get_levels(build_results(trial.frame))["share_drifts"] == "critical"
    assert "share_drifts" not in get_levels(build_results(trial.frame, ignore="x7"))


def test_duplicates_and_totals_give_results_of_clean_table():
    clean = make_customers()
    doubled = pd.concat([clean, clean[clean.y > 5.5]])
    totals = doubled.drop(columns="ref").groupby("group", as_index=False).sum()
    results, expected = build_results(pd.concat([doubled, totals])), build_results(clean)
    assert {"duplicates_dropped", "totals_dropped"} <= set(get_levels(results))
    assert results.n_rows == ROW_COUNT
    assert results.provenance.inputs[0].rows == len(doubled) + 2
    assert results.treatments[0].empirical.ate == expected.treatments[0].empirical.ate


def test_equal_rows_with_distinct_event_ids_are_kept():
    frame = pd.concat([make_customers()] * 2).assign(time=np.linspace(0, 0.9, 2 * ROW_COUNT))
    results = build_results(frame, id="ref")
    assert results.n_rows == 2 * ROW_COUNT and results.method.cluster == "ref"


@pytest.mark.parametrize("seed", range(20))
def test_heavy_tailed_or_symmetric_outcome_keeps_every_row(seed):
    rng = np.random.default_rng(seed)
    half = rng.pareto(0.7, 100) if seed % 2 else rng.normal(size=100)
    frame = pd.DataFrame(
        {"group": np.arange(400) // 200, "y": [*half, *(half * (-1) ** ~seed)] * 2}
    )
    assert build_results(frame).n_rows == 400


def test_cluster_sizes_fixed_before_treatment_can_be_ignored():
    frame = tables.generate_event_rows(np.random.default_rng(0), 1_000).frame
    [finding, *_] = build_results(frame, cluster="ref").findings
    assert "causal-report prepare" in finding.next_step
    assert not build_results(frame, cluster="ref", ignore="ref").treatments[0].is_withheld


def test_few_declared_ids_in_both_groups_only_warn():
    frame = make_customers()
    frame = pd.concat([frame, frame[:3].assign(group=1 - frame.group[:3])])
    results = build_results(frame, id="ref")
    assert get_levels(results)["units_in_both_groups"] == "warning"
    assert covers_value(results.treatments[0].empirical.ate, 0.3)


def test_always_treated_segment_is_not_taken_for_late_feature():
    frame = make_customers().assign(is_vip=lambda rows: rows.age > 70)
    frame = frame.assign(group=frame.group | frame.is_vip, y=frame.y + 2 * frame.is_vip)
    results = build_results(frame, features=["is_vip", "past_spend"])
    assert "feature_after_treatment" not in get_levels(results)
    assert not results.treatments[0].is_withheld


@pytest.mark.parametrize("seed", range(3))
def test_realized_cost_raises_input_error(seed):
    trial = tables.generate_realized_cost(np.random.default_rng(seed), ROW_COUNT)
    with pytest.raises(InputError, match=r"'paid' is 0 .* recorded after treatment"):
        build_results(trial.frame, **trial.options)


def test_rounded_declared_share_only_warns():
    frame = pd.DataFrame({"group": [1, 0, 0] * 2, "y": [0, 0, 0, 1, 1, 1], "n": 60_000})
    results = build_results(frame, count="n", propensity=0.33)
    assert get_levels(results)["sample_ratio_mismatch"] == "warning"


@pytest.mark.parametrize(("effect", "level"), [(2, "warning"), (0.2, "critical")])
def test_attrition_withholds_only_what_lost_outcomes_could_change(effect, level):
    frame = make_customers(effect=effect).assign(y=lambda rows: (rows.y > 6) * 1.0)
    frame["y"] = frame.y.mask((frame.group == 1) & (frame.age > 74))
    [finding, *_] = build_results(frame, drop_missing=True).findings
    assert (finding.id, finding.level) == ("differential_attrition", level)
    assert ("would lie between" in finding.message) == (level == "warning")


def test_missing_outcome_error_points_to_prepare():
    with pytest.raises(InputError, match="causal-report prepare"):
        build_results(make_customers().assign(y=lambda rows: rows.y.where(rows.age > 30)))


@pytest.mark.parametrize("extreme", [1e9, -1e300])
def test_extreme_score_is_clipped(extreme):
    frame = make_customers().assign(score=lambda rows: rows.past_spend / 200)
    expected = build_results(frame, effect="score").treatments[0].calibration
    frame.loc[5, "score"] = extreme
    results = build_results(frame, effect="score")
    assert "extreme_scores" in get_levels(results)
    assert results.treatments[0].calibration.mean_predicted == pytest.approx(
        expected.mean_predicted, rel=0.01
    )


def test_ties_in_integer_column_are_not_duplicates():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"income": rng.integers(0, 200_000, ROW_COUNT)})
    frame = frame.assign(group=frame.index % 2, y=frame.index < 30, score=frame.income / 1e6)
    assert build_results(frame, effect="score").n_rows == ROW_COUNT


def test_copies_without_id_become_clusters():
    frame = tables.generate_customers(np.random.default_rng(0), ROW_COUNT).drop(columns="ref")
    results, expected = build_results(pd.concat([frame] * 2)), build_results(frame)
    assert "repeated_rows" in get_levels(results)
    assert results.treatments[0].empirical.ate.se == pytest.approx(
        expected.treatments[0].empirical.ate.se, rel=0.05
    )


def test_unit_outcome_copied_to_its_events_withholds_verdict():
    frame = make_customers(effect=0)
    frame = frame.loc[frame.index.repeat(1 + 2 * (frame.y > 5))].reset_index(drop=True)
    results = build_results(frame.assign(order=frame.index))
    assert results.treatments[0].is_withheld and "join with orders" in results.findings[0].message


def test_feature_missing_for_all_controls_withholds_verdict():
    frame = make_customers().assign(clicks=lambda rows: (rows.age % 3).where(rows.group == 1))
    assert build_results(frame, features="clicks").treatments[0].is_withheld


def test_unusual_unassigned_columns_change_nothing():
    frame = make_customers()
    values = [np.inf, np.nan, "", 2**63 - 1, np.uint64(2**64 - 1), -frame.age]
    values += [pd.Series([value] * ROW_COUNT) for value in (b"\xff", {"a": 1}, [1])]
    untidy = frame.assign(**{f"extra {index}": value for index, value in enumerate(values)})
    assert build_results(untidy).treatments == build_results(frame).treatments


@pytest.mark.parametrize("value", [None, 7])
def test_empty_or_constant_id_raises_input_error(value):
    with pytest.raises(InputError, match="identifies each unit"):
        build_results(make_customers().assign(ref=value), id="ref")


def test_id_with_count_raises_usage_error():
    with pytest.raises(UsageError, match="Keep one"):
        build_results(make_customers(), id="ref", count="age")


@pytest.mark.parametrize("source", ["csv", "parquet", "dask"])
@pytest.mark.parametrize("name", ["duplicates", "totals", "event rows", "units in both groups"])
def test_streamed_input_gives_findings_of_frame(name, source, tmp_path, monkeypatch):
    generate_trial, finding_id = tables.DEFECTS[name]
    frame = generate_trial(np.random.default_rng(2), ROW_COUNT).frame
    expected = build_results(frame)
    monkeypatch.setattr(profiling, "SAMPLE_ROWS", 1_500)
    monkeypatch.setattr(units, "MAX_CENSUS_UNITS", 1_000)
    if source == "dask":
        data = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    else:
        getattr(frame, f"to_{source}")(data := tmp_path / f"test.{source}", index=False)
    report = build_report(data, **tables.Trial(frame).get_arguments())
    assert get_levels(report.results)[finding_id] == get_levels(expected)[finding_id]
    assert report.results.n_rows == expected.n_rows
    if source == "csv":
        report.write(tmp_path / "report.json")
        assert verify_report(tmp_path / "report.json", data).ok


def make_purchases(rng, propensity=0.5, base_rate=0.2, row_count=6_000):
    group = rng.random(row_count) < propensity
    bought = rng.random(row_count) < base_rate + 0.08 * group
    return pd.DataFrame({"group": group * 1, "y": bought * 1, "score": rng.random(row_count)})


def build_purchase_results(frame):
    return build_report(frame, treatment="group", outcome="y", effect="score").results


@pytest.mark.parametrize("blank_fraction", [0.12, 0.4])
def test_drift_along_partly_blank_date_withholds_verdict(blank_fraction):
    rng = np.random.default_rng(0)
    day = rng.integers(0, 56, 6_000)
    frame = make_purchases(rng, 0.2 + 0.4 * (day >= 28), 0.4 - 0.25 * (day >= 28))
    dates = pd.Series(pd.Timestamp("2026-03-01") + pd.to_timedelta(day, "D"))
    frame["assigned_at"] = dates.mask(rng.random(len(day)) < blank_fraction)
    assert get_levels(build_purchase_results(frame))["share_drifts"] == "critical"


def test_event_rows_without_id_are_found_by_score():
    rng = np.random.default_rng(1)
    frame = make_purchases(rng, row_count=3_000)
    sessions = frame.loc[frame.index.repeat(1 + rng.poisson(1 + frame.group))]
    results = build_purchase_results(sessions.assign(y=rng.random(len(sessions)) < 0.1))
    assert get_levels(results)["rows_per_unit_differ"] == "critical"


def test_unused_columns_derived_from_outcome_leave_trial_alone():
    rng = np.random.default_rng(2)
    frame = make_purchases(rng)
    days = np.where(frame.y, rng.integers(0, 14, len(frame)), -rng.integers(1, 200, len(frame)))
    frame["last_order_date"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(days, "D")
    frame["price_paid"] = frame.y * np.where(frame.group, 40, 50)
    frame["channel"] = np.where(frame.y, np.where(frame.group, "email", "organic"), "none")
    assert not get_levels(build_purchase_results(frame)).keys() & {*AUDIT_FINDING_IDS}
