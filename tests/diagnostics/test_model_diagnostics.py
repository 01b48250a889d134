"""The distribution, calibration, importance and segments."""

import numpy as np
import pandas as pd
import pytest
from experiments import FEATURES, build_first_treatment, covers_value, make_experiment

pytestmark = pytest.mark.quick


def test_distribution_outliers_are_counted_outside_histogram():
    data = make_experiment()
    data.loc[:4, "score"] = 1e6
    distribution = build_first_treatment(data).distribution
    assert distribution.outliers_above == 5 and distribution.edges[-1] < 4
    assert sum(
        distribution.counts
    ) + distribution.outliers_above + distribution.outliers_below == len(data)
    assert distribution.counts == tuple(np.histogram(data.score, distribution.edges)[0])
    assert (distribution.share_gaining, distribution.share_losing) == (
        (data.score > 0).mean(),
        (data.score < 0).mean(),
    )
    assert distribution.main_low == pytest.approx(data.score.quantile(0.05), abs=0.01)


def test_calibration_deciles_match_groupby():
    data = make_experiment(3_000)
    deciles = data.groupby(pd.qcut(-data.score, 10), observed=True)
    observed = deciles.apply(lambda rows: rows.y[rows.w == 1].mean() - rows.y[rows.w == 0].mean())
    calibration = build_first_treatment(data).calibration
    assert [decile.predicted for decile in calibration.deciles] == pytest.approx(
        list(deciles.score.mean())
    )
    assert [decile.observed.value for decile in calibration.deciles] == pytest.approx(
        list(observed)
    )
    assert calibration.slope.value == pytest.approx(
        np.polyfit(deciles.score.mean(), observed, 1)[0]
    )
    assert calibration.verdict == "calibrated"


def test_calibration_slope_scaled_outcome_is_invariant():
    data = make_experiment()
    unscaled, scaled = (
        build_first_treatment(
            data.assign(y=data.y * unit, score=data.score * unit)
        ).calibration.slope
        for unit in (1, 1e12)
    )
    assert (scaled.value, scaled.se) == pytest.approx((unscaled.value, unscaled.se))


def test_calibration_scaled_scores_verdict_off():
    data = make_experiment(8_000)
    treatment = build_first_treatment(data.assign(score=4 * data.score))
    assert treatment.verdict.ranking == "positive" and treatment.calibration.verdict == "off"
    assert covers_value(treatment.calibration.slope, 0.25)


def test_importance_mixed_column_types_match_variance_fractions():
    data, rng = make_experiment(), np.random.default_rng(3)
    days = rng.integers(0, 1_000, len(data))
    data["joined"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    data["code"] = [f"id {number}" for number in range(len(data))]
    data.loc[::3, "b"] = np.nan
    data["score"] = 3 * (data.kind == "green") + 2 * (days > 500) + data.b.isna()
    importance = build_first_treatment(data, features=[*FEATURES, "joined", "code"]).importance
    assert [feature.name for feature in importance.features[:3]] == ["kind", "joined", "b"]
    variances = np.array([9 * 2 / 9, 4 / 4, 2 / 9, 0, 0])
    assert [feature.gini for feature in importance.features] == pytest.approx(
        variances / variances.sum(), abs=0.03
    )
    assert [feature.permutation for feature in importance.features] == pytest.approx(
        2 * variances / variances.sum(), abs=0.12
    )
    assert importance.fidelity > 0.99 and importance.source == "evaluated"


def test_importance_training_data_is_used_as_source():
    train = make_experiment(seed=1).rename(columns=str.upper)
    importance = build_first_treatment(
        make_experiment(), features=FEATURES, train=train.assign(SCORE=train.B)
    ).importance
    assert (importance.source, importance.features[0].name) == ("training", "b")


def test_importance_low_fidelity_is_not_faithful():
    importance = build_first_treatment(make_experiment(), features=["b", "kind"]).importance
    assert importance.fidelity < 0.1 and not importance.is_faithful


def test_segments_heterogeneous_effect_identify_harmed_rows():
    data = make_experiment(9_000, slope=0, mean=0)
    data["score"] = np.where(data.kind == "red", -0.5, np.where(data.a > 0, 1.0, 0.3))
    data["y"] += data.w * data.score
    result = build_first_treatment(data, features=FEATURES).segments
    best, *_, worst = result.segments
    assert (worst.description, worst.harmed, worst.rows) == (
        "kind is red",
        True,
        (data.kind == "red").sum(),
    )
    assert best.description == "kind is blue or green and a is over 0" and covers_value(
        best.observed, 1
    )
    assert sum(segment.share for segment in result.segments) == pytest.approx(1)
    assert [segment.description for segment in result.by_feature[0].segments] == [
        "blue",
        "green",
        "red",
    ]
    assert (result.profile[0].trait, result.profile[0].first, result.profile[0].second) == (
        "kind is red",
        "0%",
        "100%",
    )


@pytest.mark.parametrize("rare_fraction", [0.01, 0.02, 0.99])
@pytest.mark.parametrize("dtype", [float, "timedelta64[D]"])
def test_segments_rare_flag_with_missing_values_drops_single_segment(rare_fraction, dtype):
    data, rng = make_experiment(2_000), np.random.default_rng(3)
    flag = pd.Series((rng.random(len(data)) < rare_fraction).astype(int).astype(dtype))
    data["flag"] = flag.mask(rng.random(len(data)) < 0.5)
    data["score"] = np.where(data.flag == data.flag.value_counts().idxmin(), 1.0, 0.5)
    segments = build_first_treatment(data, features=["b", "flag"], by="flag").segments
    assert sum(segment.rows for segment in segments.segments) == len(data)
    assert all(len(effect.segments) > 1 for effect in segments.by_feature)
