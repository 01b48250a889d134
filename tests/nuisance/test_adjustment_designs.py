"""Designs of the adjustment benchmark, one experiment each, against their known effect."""

import numpy as np
import pandas as pd
import pytest
from experiments import FEATURES, build_finding_ids, build_results, covers_value, make_experiment

from benchmarks import adjustment_designs as designs
from report_builder import build_report


def build_design(generate, **parameters):
    design = generate(np.random.default_rng(0), **parameters)
    return design.frame, build_report(design.frame, **design.options).results


def assert_unbiased(treatment):
    ate = treatment.headline.ate
    assert abs(ate.value - designs.EFFECT) < 3 * ate.se and not treatment.is_withheld


@pytest.mark.parametrize(
    ("generate", "parameters"),
    [
        (designs.generate_households, {}),
        (designs.generate_households, {"propensity": 0.5}),
        (designs.generate_households, {"repeat_fraction": 0.03, "digits": 2}),
        (designs.generate_duplicated_rows, {}),
        (designs.generate_duplicated_rows, {"fraction": 0.3}),
    ],
)
def test_clean_trial_repeated_feature_values_lose_no_rows(generate, parameters):
    [treatment] = build_design(generate, **parameters)[1].treatments
    assert_unbiased(treatment)
    assert treatment.positivity.extreme_share == 0


def test_cluster_detection_fully_duplicated_rows_keep_standard_error():
    data = make_experiment(2_000)
    single, doubled = (
        build_results(frame, features=FEATURES).treatments[0].headline.ate
        for frame in (data, data.loc[data.index.repeat(2)])
    )
    assert doubled.se == pytest.approx(single.se, rel=0.05)


@pytest.mark.parametrize(("ignore", "expected"), [([], "income"), (["income"], None)])
def test_cluster_detection_shared_feature_value_follows_ignore(ignore, expected):
    assert build_design(designs.generate_households, ignore=ignore)[1].method.cluster == expected


@pytest.mark.parametrize("confounding", [0, 1, 8])
def test_cluster_detection_rounded_feature_is_no_cluster(confounding):
    data = make_experiment(confounding=confounding).round({"a": 3, "b": 3})
    assert build_results(data, features=FEATURES).method.cluster is None


@pytest.mark.parametrize(
    "generate",
    [designs.generate_crossed_labels, designs.generate_store_slopes, designs.generate_tiny_stores],
)
def test_adjustment_confounding_within_categories_is_removed(generate):
    [treatment] = build_design(generate)[1].treatments
    assert_unbiased(treatment)
    assert abs(treatment.empirical.ate.value - designs.EFFECT) > 3 * treatment.headline.ate.se


def test_skewed_pre_period_outcome_is_neither_clipped_nor_called_leak():
    frame, results = build_design(designs.generate_skewed_feature)
    assert results.treatments[0].headline.ate.se == pytest.approx(2 / np.sqrt(len(frame)), rel=0.1)
    assert "feature_reveals_outcome" not in {finding.id for finding in results.findings}


def test_outlier_clipping_sentinel_values_keep_precision():
    parameters = {"value": -999, "fraction": 0.002, "strength": 0}
    frame, results = build_design(designs.generate_corrupt_feature, **parameters)
    assert results.treatments[0].headline.ate.se == pytest.approx(2 / np.sqrt(len(frame)), rel=0.1)


@pytest.mark.parametrize("is_post_treatment", [False, True])
def test_leakage_check_strong_predictor_is_reported_only_if_arms_differ(is_post_treatment):
    data = make_experiment(mean=0.2, slope=0, noise=0.2)
    noise = np.random.default_rng(1).normal(0, 0.2, len(data))
    data["predictor"] = data.y + noise if is_post_treatment else data.b
    ids = build_finding_ids(data, features=["a", "predictor"])
    assert ("feature_reveals_outcome" in ids) == is_post_treatment


def test_small_single_arm_strata_stay_comparable_in_every_estimate():
    design = designs.generate_tiny_stores(np.random.default_rng(1), 6_000)
    frame = design.frame.assign(doubled=2 * design.frame.y)
    results = build_report(frame, **design.options | {"outcome": ["y", "doubled"]}).results
    [treatment] = results.treatments
    assert treatment.positivity.extreme_share == 0 and "store" in results.method.strata
    assert treatment.headline.ate.value == pytest.approx(designs.EFFECT, abs=0.1)
    assert treatment.on_treated.value == pytest.approx(designs.EFFECT, abs=0.1)
    assert results.other_outcomes[0].treatments[0].ate.value == pytest.approx(1, abs=0.2)


def test_small_strata_assigned_whole_are_excluded():
    rng = np.random.default_rng(2)
    store = np.repeat(np.arange(800), 8)
    level = rng.normal(size=800)[store]
    is_randomized = store % 5 < 3
    treated = np.where(is_randomized, rng.random(len(store)) < 0.5, level > 0)
    frame = pd.DataFrame({"store": store.astype(str), "w": treated, "y": level + treated})
    options = {"effect": None, "features": ["store"], "categorical": ["store"]}
    [treatment] = build_results(frame, **options).treatments
    assert treatment.positivity.extreme_share == pytest.approx(0.4, abs=0.02)


def test_trimming_reports_both_effects_each_for_its_own_rows():
    design = designs.generate_weak_overlap(np.random.default_rng(0), 8_000)
    report = build_report(design.frame, **design.options)
    overlap = report.results.treatments[0].overlap
    half_width = design.frame.x0.abs().quantile(overlap.share)
    trimmed_effect = (0.75 - 0.25 * design.frame.x0**2)[design.frame.x0.abs() < half_width].mean()
    assert abs(overlap.ate.value - trimmed_effect) < 3 * overlap.ate.se < trimmed_effect - 0.5
    assert covers_value(overlap.untrimmed, design.effect)
    assert report.results.outcome.unit.phrase(overlap.untrimmed) in report.to_html()


def test_untrimmed_effect_is_absent_for_rows_without_counterparts():
    _, results = build_design(designs.generate_forced_segment, query="x0 > 1.5")
    assert results.treatments[0].overlap.untrimmed is None
