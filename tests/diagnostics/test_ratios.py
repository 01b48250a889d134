"""Ratio outcomes, against sums and the textbook delta method."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.ratios_and_counts import ORDER_VALUE_EFFECT, generate_orders
from report_builder import InputError, UsageError, build_report, load_report, verify_report
from report_builder.data import profiling
from report_builder.results.common import Skipped

pytestmark = pytest.mark.quick
OPTIONS = {"treatment": "group", "outcome": "revenue", "ratio": "value=revenue/orders"}
ORDERS = generate_orders(np.random.default_rng(0))


def estimate_ratio(data, **options):
    return build_report(data, **OPTIONS | options).results.other_outcomes[-1].treatments[0]


def compute_ratio_and_variance(rows, unit):
    totals = rows.groupby(unit)[["revenue", "orders"]].sum()
    ratio = totals.revenue.sum() / totals.orders.sum()
    return ratio, np.square(totals.revenue - ratio * totals.orders).sum() / totals.orders.sum() ** 2


@pytest.mark.parametrize("sample_rows", [100_000, 1_000])
@pytest.mark.parametrize("cluster_count", [0, 300])
def test_ratio_matches_delta_method(cluster_count, sample_rows, monkeypatch):
    monkeypatch.setattr(profiling, "SAMPLE_ROWS", sample_rows)
    data = generate_orders(np.random.default_rng(1), cluster_count=cluster_count)
    effect = estimate_ratio(data, cluster="store" if cluster_count else None)
    control, treated = (
        compute_ratio_and_variance(rows, "store") for _, rows in data.groupby("group")
    )
    assert effect.base.value == pytest.approx(control[0])
    assert effect.ate.value == pytest.approx(treated[0] - control[0])
    assert effect.relative.value == pytest.approx(treated[0] / control[0] - 1)
    assert effect.ate.se == pytest.approx((control[1] + treated[1]) ** 0.5, rel=0.03)


def test_weighted_ratio_divides_weighted_sums():
    data = ORDERS.assign(weight=np.exp(ORDERS.activity / 3))
    sums = data[["revenue", "orders"]].mul(data.weight, axis=0).groupby(data.group).sum()
    expected = (sums.revenue / sums.orders).diff()[1]
    assert estimate_ratio(data, weight="weight").ate.value == pytest.approx(expected)


def test_features_remove_confounding_of_ratio():
    data = generate_orders(np.random.default_rng(0), 20_000, confounding=0.6)
    adjusted = estimate_ratio(data, features="activity").ate
    assert adjusted.low < ORDER_VALUE_EFFECT < adjusted.high < estimate_ratio(data).ate.low


def test_ratio_on_order_rows_is_given_while_main_verdict_is_withheld():
    data = generate_orders(np.random.default_rng(0), order_rate=2)
    buyers = data[data.orders > 0]
    rows = buyers.loc[buyers.index.repeat(buyers.orders)].eval("revenue = revenue / orders")
    results = build_report(rows.assign(orders=1), cluster="store", **OPTIONS).results
    assert results.treatments[0].is_withheld
    assert results.other_outcomes[0].treatments[0].ate.value == pytest.approx(
        estimate_ratio(data).ate.value
    )


@pytest.mark.parametrize("control_orders", [0, np.resize([1, -1], len(ORDERS))])
def test_denominator_near_zero_withholds_ratio(control_orders):
    effect = estimate_ratio(
        ORDERS.assign(orders=ORDERS.orders.where(ORDERS.group == 1, control_orders))
    )
    assert isinstance(effect.ate, Skipped) and effect.change == "withheld"


def test_ratio_with_other_outcomes_renders_and_verifies(tmp_path):
    data = ORDERS.rename(columns={"orders": "orders/month"})
    options = OPTIONS | {"outcome": ["revenue", "orders/month"], "cap": 0.99, "value": 1}
    options |= {"ratio": {"<i>mean": "revenue/orders/month"}, "effect": "activity"}
    report = build_report(data, output=tmp_path / "report.html", **options)
    assert "total “revenue” over total “orders/month”" in (tmp_path / "report.html").read_text()
    assert "<i>mean" not in (tmp_path / "report.html").read_text().partition("<script")[0]
    assert load_report(tmp_path / "report.html").results == report.results
    assert set(report.tables["other_outcomes"].outcome) == {"orders/month", "<i>mean"}
    assert verify_report(tmp_path / "report.html", data).ok


@pytest.mark.parametrize(
    ("ratio", "message"),
    [
        ("revenue/orders", "NAME=NUMERATOR/DENOMINATOR"),
        ("value=revenue/order", "no such column"),
        ("value=orders/orders", "by itself"),
        ("revenue=revenue/orders", "Rename it"),
        ("value=revenue/group", "is the treatment"),
        (["a=revenue/orders", "a=orders/revenue"], "twice"),
    ],
)
def test_invalid_ratio_raises_clear_error(ratio, message):
    with pytest.raises((InputError, UsageError), match=message):
        estimate_ratio(ORDERS, ratio=ratio)


def test_mostly_missing_denominator_raises_input_error():
    data = ORDERS.assign(orders=ORDERS.orders.replace(0, pd.NA))
    with pytest.raises(InputError, match="causal-report prepare"):
        estimate_ratio(data, drop_missing=True)
