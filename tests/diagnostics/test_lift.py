"""The relative lift, and the effect on the treated."""

import numpy as np
import pytest
from experiments import FEATURES, build_first_treatment, covers_value, make_experiment
from scipy import stats

from report_builder import Skipped

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_relative_lift_interval_inverts_t_test(lower_is_better):
    data = make_experiment(600).assign(y=lambda rows: rows.y + 1)
    treated, control = data.y[data.w == 1], data.y[data.w == 0]
    result = build_first_treatment(data, lower_is_better=lower_is_better).empirical
    assert result.base.value == pytest.approx(control.mean())
    assert result.relative.value == pytest.approx(treated.mean() / control.mean() - 1)
    critical = stats.t.ppf(0.975, min(len(treated), len(control)) - 1)
    for limit in (result.relative.low, result.relative.high):
        scaled = control * (1 + limit)
        error = np.hypot(treated.sem(), scaled.sem())
        assert abs(treated.mean() - scaled.mean()) / error == pytest.approx(critical)


def test_relative_lift_zero_base_is_skipped():
    data = make_experiment(600)
    result = build_first_treatment(data.assign(y=data.y - data.y[data.w == 0].mean()))
    assert isinstance(result.empirical.relative, Skipped)


def test_adjusted_base_confounded_data_estimates_all_rows():
    result = build_first_treatment(
        make_experiment(8_000, confounding=1).assign(y=lambda rows: rows.y + 5), features=FEATURES
    )
    assert result.mean_control < 4.7
    assert covers_value(result.adjusted.base, 5) and covers_value(result.adjusted.relative, 0.1)


def test_att_randomized_data_equals_ate():
    result = build_first_treatment(make_experiment())
    assert (result.on_treated, result.on_treated_share) == (result.empirical.ate, 1)


@pytest.mark.parametrize("options", [{"features": FEATURES}, {"propensity": "chance"}])
def test_att_confounded_data_covers_treated_mean(options):
    data = make_experiment(30_000, confounding=1)
    data["y"] += data.w * data.b
    expected = (data.score + data.b)[data.w == 1].mean()
    result = build_first_treatment(data, **options)
    assert covers_value(result.on_treated, expected) and not covers_value(
        result.adjusted.ate, expected
    )


def test_att_withheld_ate_is_reported():
    data = make_experiment(12_000, seed=3)
    data["w"] *= data.b > 0.6
    data["y"] = data.b + data.w * (1 + data.b) + np.random.default_rng(0).normal(size=len(data))
    result = build_first_treatment(data, features=FEATURES)
    assert result.is_withheld and result.on_treated_share > 0.99
    assert covers_value(result.on_treated, 1 + data.b[data.w == 1].mean())


def test_att_treated_rows_without_overlap_are_excluded():
    data = make_experiment(12_000, seed=4)
    data["w"] |= data.b > 1.3
    data["y"] = data.b + data.w * np.where(data.b > 1.3, 9, 1) + data.a
    result = build_first_treatment(data, features=FEATURES)
    assert result.on_treated.value == pytest.approx(1, abs=0.05)
    assert result.on_treated_share == pytest.approx((data.b <= 1.3)[data.w == 1].mean(), abs=0.01)
