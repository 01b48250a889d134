"""Every listed confounder is adjusted for. The true effect is 0 in all of these designs."""

import numpy as np
import pandas as pd
import pytest
from experiments import FEATURES, build_first_treatment, build_results, make_experiment
from scipy.special import expit

from benchmarks import hard_designs as designs
from report_builder import build_report
from report_builder.nuisance import fitting, strata

NOON = pd.Timestamp("2025-03-01 12:00")


def build_design_results(design, **options):
    return build_report(design.frame, **design.options | options).results


def assert_adjusted(results):
    [treatment] = results.treatments
    unadjusted, adjusted = treatment.empirical.ate, treatment.adjusted.ate
    assert abs(unadjusted.value) > 5 * adjusted.se, (
        "the unadjusted bias must exceed 5 standard errors"
    )
    assert abs(adjusted.value) < 3 * adjusted.se
    assert results.summary[2].status != "good"


@pytest.mark.parametrize(
    ("count", "encode", "options"),
    [
        (300, designs.encode_as_label, {}),
        (300, designs.encode_as_large_integer, {}),
        (300, designs.encode_as_date, {}),
        (3_000, designs.encode_as_label, {}),
        (200, designs.encode_as_label, {"cluster": "place"}),
    ],
    ids=["stores", "numbered stores", "days", "small categories", "clusters as strata"],
)
def test_strata_confounding_by_store_or_day_is_adjusted(count, encode, options):
    results = build_design_results(
        designs.generate_strata(np.random.default_rng(1), 40_000, count, encode, **options)
    )
    assert_adjusted(results)
    assert results.method.strata == ("place",)
    assert results.treatments[0].randomization.carriers == ("place",)


def test_strata_timestamp_components_are_adjusted():
    results = build_design_results(
        designs.generate_stores_and_shifts(np.random.default_rng(2), 20_000)
    )
    assert_adjusted(results)
    assert "store" in results.method.strata
    assert any(name.endswith("of seen") for name in results.method.strata)


def test_strata_local_day_with_utc_offset_is_adjusted():
    assert_adjusted(
        build_design_results(designs.generate_local_days(np.random.default_rng(3), 9_000))
    )


def test_strata_sampled_input_is_balanced_on_all_rows():
    design = designs.generate_strata(np.random.default_rng(4), 240_000, 24_000)
    assert_adjusted(build_design_results(design, features=["place"]))


@pytest.mark.parametrize(
    "encode",
    [
        lambda x: pd.to_timedelta(1e5 + 6e3 * x, "s"),
        lambda x: (NOON + pd.to_timedelta(x, "h")).time,
        lambda x: NOON + pd.to_timedelta(x, "m"),
        lambda x: 1e9 + x,
        lambda x: (1.7e15 + 1e3 * x).astype(np.int64),
        lambda x: 1e-30 * x,
        lambda x: 1e60 * x,
    ],
    ids=["duration", "time", "timestamp", "offset", "microseconds", "tiny", "huge"],
)
def test_confounder_any_type_or_magnitude_is_adjusted(encode):
    assert_adjusted(
        build_design_results(
            designs.generate_single_confounder(np.random.default_rng(5), encode, 3_000)
        )
    )


def test_segments_numeric_date_keeps_all_digits():
    data = make_experiment()
    data["day"] = np.where(data.a > 0, 20240301, 20240303)
    segments = build_first_treatment(data, features=["day"]).segments.segments
    assert {segment.description for segment in segments} == {"day is 20240301", "day is 20240303"}


def test_strata_above_max_count_withhold_verdict(monkeypatch):
    monkeypatch.setattr(strata, "MAX_STRATA", 500)
    results = build_design_results(designs.generate_strata(np.random.default_rng(6), 12_000, 1_000))
    assert results.treatments[0].is_withheld and results.findings[0].id == "strata_too_thin"


def test_propensity_threshold_inside_bin_is_split_exactly():
    """The threshold lies inside a bin of boosted trees, and the outcome jumps there."""
    rng = np.random.default_rng(7)
    x = rng.random(150_000)
    is_above_threshold = x > 0.502
    treated = rng.random(len(x)) < 0.2 + 0.6 * is_above_threshold
    data = pd.DataFrame(
        {"x": x, "w": treated, "y": 40 * is_above_threshold + rng.normal(size=len(x))}
    )
    results = build_results(data, effect=None, features=["x"])
    assert_adjusted(results)
    assert results.method.sample_rows == len(data) and results.treatments[0].adjusted.ate.se < 0.01


def test_effect_shift_under_reduced_models_inflates_se(monkeypatch):
    data, rng = make_experiment(6_000), np.random.default_rng(8)
    pattern = np.sin(4 * data.a) * np.sin(4 * data.b)
    data["w"] = rng.random(len(data)) < expit(data.b + 2 * pattern)
    data["y"] = 3 * pattern + 0.3 * rng.normal(size=len(data))
    results = build_results(data, features=FEATURES)
    assert "effect_unsettled" in {finding.id for finding in results.findings}
    monkeypatch.setattr(fitting, "compute_effect_shifts", lambda *_: ())
    ratio = (
        results.treatments[0].adjusted.ate.se
        / build_first_treatment(data, features=FEATURES).adjusted.ate.se
    )
    assert ratio == pytest.approx(results.method.widening) and ratio > 1.2


def test_summary_post_treatment_feature_is_named_with_both_effects():
    results = build_design_results(
        designs.generate_post_treatment_feature(np.random.default_rng(9), 12_000)
    )
    text = " ".join(results.summary[2].sentences)
    assert "Was visits recorded after treatment?" in text and "unadjusted, it would be +" in text
    assert results.treatments[0].randomization.carriers == ("visits",)
