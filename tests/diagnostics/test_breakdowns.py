import numpy as np
import pandas as pd
import pytest
from experiments import (
    FEATURES,
    ROLES,
    TWO_TREATMENT_EFFECTS,
    build_finding_ids,
    build_first_treatment,
    build_results,
    covers_value,
    make_experiment,
    make_two_treatment_experiment,
)
from scipy import stats

from report_builder import UsageError, build_report
from report_builder.reporting.messages.decision import build_decision

pytestmark = pytest.mark.quick
DATA = make_experiment(6_000)


def get_subgroups(data, by, **options):
    return {
        group.label: group
        for group in build_first_treatment(data, by=by, **options).breakdowns[0].groups
    }


@pytest.mark.parametrize("sign", [1, -1])
def test_subgroup_ate_matches_difference_in_means(sign):
    groups = get_subgroups(DATA, "kind", lower_is_better=sign < 0)
    assert list(groups) == ["blue", "green", "red"]
    for label, rows in DATA.groupby("kind"):
        treated, control = rows.y[rows.w == 1], rows.y[rows.w == 0]
        assert (groups[label].rows, groups[label].share) == (len(rows), len(rows) / len(DATA))
        assert groups[label].ate.value == pytest.approx(treated.mean() - control.mean())
        assert groups[label].ate.se == pytest.approx(
            np.hypot(treated.sem(), control.sem()), rel=1e-3
        )


def test_breakdown_p_value_matches_wald_test():
    [breakdown] = build_first_treatment(DATA, by="kind").breakdowns
    effects, precisions = np.array(
        [(group.ate.value, group.ate.se**-2) for group in breakdown.groups]
    ).T
    statistic = precisions @ (effects - np.average(effects, weights=precisions)) ** 2
    assert breakdown.p_value == pytest.approx(stats.chi2.sf(statistic, 2), abs=0.002)


@pytest.mark.parametrize("features", [[], FEATURES])
def test_breakdown_differs_only_for_effect_modifier(features):
    by_a, by_kind = build_first_treatment(DATA, by=["a", "kind"], features=features).breakdowns
    assert by_a.differs and not by_kind.differs
    assert len(by_a.groups) == 5 and by_a.groups[0].label.startswith("up to −0.8")
    assert covers_value(by_a.groups[-1].ate, DATA.score[DATA.a > DATA.a.quantile(0.8)].mean())


def test_subgroup_auuc_matches_separate_report():
    noise = np.random.default_rng(0).permutation(DATA.score)
    data = DATA.assign(score=np.where(DATA.kind == "red", noise, DATA.score))
    groups = get_subgroups(data, "kind", features=["a", "b"])
    assert [group.ranking for group in groups.values()] == ["positive", "positive", "unclear"]
    separate = build_first_treatment(data[data.kind == "blue"], features=["a", "b"]).adjusted.auuc
    assert groups["blue"].auuc.value == pytest.approx(separate.value, abs=separate.se / 2)


def test_subgroup_share_treated_matches_assignments():
    data = make_two_treatment_experiment().assign(
        id=lambda rows: rows.index, high=lambda rows: rows.a > 0.5
    )
    report = build_report(data, **ROLES | TWO_TREATMENT_EFFECTS, by="high", value=1, cost=0.3)
    assignments = report.assign(data, id="id").treatment
    for treatment in report.results.treatments:
        shares = [group.share_treated for group in treatment.breakdowns[0].groups]
        assert shares == pytest.approx(
            list((assignments == treatment.name).groupby(data.high).mean())
        )


@pytest.mark.parametrize(
    ("days", "labels"),
    [
        (3, ["2024-01-01", "2024-01-02", "2024-01-03"]),
        (21, ["week of 2024-01-01", "week of 2024-01-08", "week of 2024-01-15"]),
        (182, ["2024-01", "2024-02", "2024-03", "2024-04", "2024-05", "2024-06"]),
    ],
)
@pytest.mark.parametrize("step", ["D", "h"])
def test_breakdown_date_column_groups_by_calendar_period(days, labels, step):
    start = pd.Timestamp("2024-01-01")
    timestamps = pd.date_range(start, start + pd.Timedelta(days=days), freq=step, inclusive="left")
    data = DATA.assign(day=np.random.default_rng(0).choice(timestamps, len(DATA)))
    groups = get_subgroups(data, "day")
    periods = data.day.dt.to_period({3: "D", 21: "W", 182: "M"}[days])
    assert {label: group.rows for label, group in groups.items()} == dict(
        zip(labels, data.groupby(periods).size(), strict=True)
    )


def test_breakdown_merges_small_groups_and_keeps_missing_values():
    area = DATA.kind.mask(DATA.index < 7, "islet").mask(
        (DATA.index >= 7) & (DATA.index < 22), "cape"
    )
    data = DATA.assign(area=area.mask(DATA.index > 5_500))
    groups = get_subgroups(data, "area")
    assert "islet" not in str(groups) and sum(group.rows for group in groups.values()) == len(data)
    assert "(missing)" in str(groups) and min(group.rows for group in groups.values()) >= 20


def test_breakdowns_differing_by_single_row_are_merged():
    data = DATA.assign(first=DATA.b > 0, second=(DATA.b > 0) ^ (DATA.index == 5))
    first, second = build_first_treatment(data, by="first,second").breakdowns
    assert (len(first.groups), len(second.groups), second.p_value) == (2, 1, None)


@pytest.mark.parametrize("control_rate", [0, 0.25])
def test_breakdown_post_treatment_column_yields_finding(control_rate):
    probability = np.where(DATA.w, 0.35, control_rate)
    data = DATA.assign(
        opened=(np.random.default_rng(0).random(len(DATA)) < probability * 2 * (DATA.a > 0))
    )
    results = build_results(data, by="opened", features=FEATURES)
    assert "breakdown_follows_treatment" in {finding.id for finding in results.findings}
    assert not results.treatments[0].breakdowns[0].differs
    assert "breakdown_follows_treatment" not in build_finding_ids(data, by=["kind", "a"])


def test_breakdown_leaves_main_estimates_unchanged():
    baseline, extended = (
        build_first_treatment(DATA, features=FEATURES, by=by) for by in ([], ["b", "kind"])
    )
    assert (baseline.adjusted.ate, baseline.adjusted.auuc) == (
        extended.adjusted.ate,
        extended.adjusted.auuc,
    )


def test_breakdown_categorical_integer_column_keeps_categories():
    data = DATA.assign(store=np.arange(len(DATA)) % 15 + 100)
    assert len(get_subgroups(data, "store", categorical="store", ignore="store")) == 15


@pytest.mark.parametrize("column", ["w", "y"])
def test_breakdown_treatment_or_outcome_raises_usage_error(column):
    with pytest.raises(UsageError, match="cannot also be in --by"):
        build_results(DATA, by=column)


def test_subgroup_single_nonzero_amount_is_merged():
    region = np.where(DATA.index < 60, "isle", DATA.kind)
    spend = (DATA.y.clip(lower=0) * (region != "isle")).mask(DATA.index == 3, 1234.56)
    assert "isle" not in get_subgroups(DATA.assign(region=region, y=spend), "region")
    assert "isle" in get_subgroups(DATA.assign(region=region), "region")


def test_decision_simpsons_paradox_yields_warning():
    rng, is_red = np.random.default_rng(0), DATA.kind == "red"
    data = DATA.assign(w=rng.random(len(DATA)) < 0.3 + 0.5 * is_red, y=DATA.b + 2 * is_red)
    decision = build_decision(build_results(data, by="kind"))
    assert decision.status == "caution" and "within its groups is" in decision.warnings[0]
    assert not build_decision(build_results(DATA, by="kind")).warnings


@pytest.mark.parametrize("options", [{"cluster": "shop"}, {}])
def test_breakdown_cluster_column_raises_usage_error(options):
    data = DATA.assign(shop=DATA.index % 40, w=DATA.index % 2)
    with pytest.raises(UsageError, match="would name a cluster"):
        build_results(data, by="shop", **options)


@pytest.mark.parametrize("time_format", [None, "%Y-%m-%d %H:%M%z", "%d %b %Y %I:%M:%S %p %z"])
@pytest.mark.parametrize(("zone", "clock"), [("Asia/Tokyo", "00:30"), ("America/Lima", "23:30")])
def test_breakdown_zoned_timestamps_group_by_local_date(time_format, zone, clock):
    when = pd.Timestamp(f"2024-01-01 {clock}", tz=zone) + pd.to_timedelta(DATA.index % 3, "D")
    data = DATA.assign(when=when.strftime(time_format) if time_format else when)
    assert list(get_subgroups(data, "when")) == ["2024-01-01", "2024-01-02", "2024-01-03"]
