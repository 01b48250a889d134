"""Rows without overlap are excluded, however few, and the verdict applies to the others."""

import numpy as np
import pytest
from experiments import (
    FEATURES,
    TWO_TREATMENT_EFFECTS,
    build_results,
    covers_value,
    make_experiment,
    make_two_treatment_experiment,
)

from benchmarks import hard_designs as designs
from report_builder import Skipped, build_report

pytestmark = pytest.mark.quick
PROPENSITY_SOURCES = [{"features": FEATURES}, {"propensity": "chance"}]


@pytest.mark.parametrize("fraction", [0.03, 0.004])
def test_small_segment_without_controls_is_excluded_and_reported(fraction):
    design = designs.generate_always_treated(np.random.default_rng(1), 20_000, fraction)
    report = build_report(design.frame, **design.options)
    [treatment], summary = report.results.treatments, report.results.summary
    assert treatment.positivity.extreme_share == pytest.approx(fraction, rel=0.1)
    assert abs(treatment.adjusted.ate.value) < 3 * treatment.adjusted.ate.se
    assert treatment.verdict.effect != "withheld" and summary[2].status == "caution"
    assert "where spend is over" in summary[2].sentences[0]
    assert sum(treatment.positivity.treated_left_out) == treatment.positivity.treated[-1]


@pytest.mark.parametrize(
    ("query", "group", "expected_text"),
    [
        ("kind == 'red' and a > 1", 1, "kind is red"),
        ("0.5 < b < 0.6", 0, "up to 0.6"),
        ("sparse != sparse", 1, "sparse is missing"),
    ],
)
def test_single_arm_segment_is_consistent_in_estimates_text_and_assignments(
    query, group, expected_text
):
    data = make_experiment(10_000).assign(sparse=lambda rows: rows.a.where(rows.index % 40 > 0))
    is_excluded = data.eval(query)
    data.loc[is_excluded, ["w", "y"]] = group, 30
    report = build_report(
        data, treatment="w", outcome="y", effect="score", features=[*FEATURES, "sparse"]
    )
    results, assignments = report.results, report.assign(data.reset_index(), id="index").treatment
    [treatment] = results.treatments
    assert expected_text in treatment.overlap.left_out[0]
    assert (
        assignments[is_excluded].isna().all() and assignments.isna().sum() < is_excluded.sum() + 20
    )
    assert treatment.adjusted.ate == treatment.overlap.ate
    assert abs(treatment.overlap.ate.value - 0.5) < 3 * treatment.overlap.ate.se
    fractions = (1 - treatment.overlap.share, results.policy.share_without_recommendation)
    assert [*fractions, assignments.isna().mean()] == pytest.approx(
        [treatment.positivity.extreme_share] * 3
    )


@pytest.mark.parametrize("declared", [True, False])
def test_overlap_propensities_of_20_and_80_percent_not_violated(declared):
    design = designs.generate_uneven_propensity(np.random.default_rng(2), declared)
    [treatment] = build_report(design.frame, **design.options).results.treatments
    assert not treatment.positivity.violated and treatment.verdict.effect == "positive"


def test_overlap_two_treatments_have_separate_regions():
    data = make_two_treatment_experiment(9_000).query("w != 'B' or b > -1")
    first, second = build_results(data, features=FEATURES, **TWO_TREATMENT_EFFECTS).treatments
    assert not first.positivity.violated and second.positivity.violated
    assert second.overlap.n_treated == pytest.approx(second.n_treated, abs=3)


@pytest.mark.parametrize("source", PROPENSITY_SOURCES)
def test_verdict_majority_overlap_applies_to_overlap_region(source):
    results = build_results(
        make_experiment(12_000, confounding=3, slope=0).eval("score = a"), **source
    )
    [treatment] = results.treatments
    assert treatment.positivity.violated and any(treatment.positivity.offending)
    assert covers_value(treatment.adjusted.ate, 0.5)
    assert "among the rows that can be compared" in results.summary[0].short


@pytest.mark.parametrize("source", PROPENSITY_SOURCES)
def test_ate_minority_overlap_is_withheld_in_all_outputs(source):
    data = make_experiment(12_000, confounding=12, slope=0).eval("score = a")
    report = build_report(data, treatment="w", outcome="y", effect="score", **source)
    [treatment] = report.results.treatments
    assert isinstance(treatment.adjusted.ate, Skipped)
    assert isinstance(report.results.overall.adjusted.ate, Skipped)
    assert (treatment.verdict.effect, treatment.verdict.ranking) == ("withheld", "withheld")
    assert abs(treatment.overlap.ate.value - 0.5) < 3 * treatment.overlap.ate.se
    assert report.results.summary[3].status != "good"
    unadjusted = report.results.outcome.unit.interval(treatment.empirical.ate)
    assert unadjusted not in report.to_html().partition("<template")[0]
    saved = "".join(table.to_csv() for table in report.tables.values())
    assert f"{treatment.empirical.ate.value}"[:8] not in saved


def test_separated_arms_skip_effect_and_policy():
    data = make_experiment()
    results = build_results(data.assign(sent=data.w), features=[*FEATURES, "sent"])
    assert isinstance(results.treatments[0].overlap, Skipped)
    assert isinstance(results.policy, Skipped)
    finding_ids = {finding.id for finding in results.findings}
    assert {"positivity_violated", "feature_reveals_treatment"} <= finding_ids
