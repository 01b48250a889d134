"""Verdicts are corrected for multiple tests, and do not overstate their evidence."""

import numpy as np
import pandas as pd
import pytest
from experiments import (
    FEATURES,
    build_finding_ids,
    build_first_treatment,
    build_results,
    make_experiment,
)
from scipy import stats

from benchmarks import hard_designs as designs
from report_builder import build_report

pytestmark = pytest.mark.quick


def make_shifted_groups(group_count, z_scores, row_count=400):
    """Return groups with identical outcomes, each shifted by `z_scores` standard errors."""
    noise = stats.norm.ppf((np.arange(row_count) + 0.5) / row_count)
    shifts = np.array([0, *z_scores, *[0] * (group_count - 1 - len(z_scores))]) * np.sqrt(
        2 / row_count
    )
    return pd.DataFrame(
        {"w": np.repeat(range(group_count), row_count), "y": np.add.outer(shifts, noise).flat}
    )


def test_effect_p_values_several_treatments_use_holm_correction():
    treatments = build_results(make_shifted_groups(6, [3, 2.3]), effect=None).treatments
    raw_p_values = [
        2 * stats.t.sf(treatment.empirical.ate.value / treatment.empirical.ate.se, 399)
        for treatment in treatments
    ]
    assert [treatment.verdict.effect_p_value for treatment in treatments[:2]] == pytest.approx(
        [5 * raw_p_values[0], 4 * raw_p_values[1]]
    )
    assert treatments[1].empirical.ate.low > 0
    assert [treatment.verdict.effect for treatment in treatments[:2]] == ["positive", "unclear"]


def test_ranking_p_values_several_treatments_use_holm_correction():
    data = make_experiment(3_000, slope=0.15)
    duplicated = pd.concat([data, data[data.w == 1].assign(w=2)])
    single_p_value = build_first_treatment(data).verdict.ranking_p_value
    corrected_p_value = build_first_treatment(
        duplicated, effect={1: "score", 2: "score"}
    ).verdict.ranking_p_value
    assert 1e-9 < single_p_value < 0.4 and corrected_p_value == pytest.approx(2 * single_p_value)


def test_randomization_p_value_corrects_for_two_tests():
    test = build_first_treatment(make_experiment(confounding=0.12), features=FEATURES).randomization
    smaller = min(test.accuracy_p_value, test.auc_p_value)
    assert 1e-9 < smaller < 0.4 and test.corrected_p_value == pytest.approx(2 * smaller)


@pytest.mark.parametrize(("z_score", "is_harmed"), [(-2.25, False), (-3.2, True)])
def test_harmed_segment_corrects_for_segment_count(z_score, is_harmed):
    parts = [
        make_shifted_groups(2, [z_score if index == 0 else 0]).assign(x=index, score=index)
        for index in range(5)
    ]
    worst = build_first_treatment(pd.concat(parts), features=["x"]).segments.segments[-1]
    assert worst.observed.high < 0 and worst.harmed == is_harmed


def test_rival_interval_corrects_for_rival_count():
    data = make_experiment().eval("c = a + b").eval("d = a - b")
    [first, *_] = build_first_treatment(data, rival=["b", "c", "d"]).rivals
    width = (first.corrected.high - first.corrected.value) / first.auuc_difference.se
    assert width == pytest.approx(stats.norm.isf(0.025 / 3), abs=0.01)


def test_summary_weak_randomization_evidence_keeps_good_status():
    runs = (build_results(make_experiment(1_500, seed), features=FEATURES) for seed in range(200))
    results = next(run for run in runs if run.treatments[0].randomization.rejected)
    assert results.treatments[0].randomization.evidence == "weak"
    assert [answer.status for answer in results.summary[:3]] == ["good"] * 3
    assert (
        "faintly"
        in next(
            finding for finding in results.findings if finding.id == "randomization_doubted"
        ).message
    )


@pytest.mark.parametrize("has_features", [True, False])
def test_summary_in_sample_scores_lose_good_status(has_features):
    design = designs.generate_t_learner_scores(np.random.default_rng(1), 6_000)
    options = design.options | ({} if has_features else {"features": []})
    results = build_report(design.frame, **options).results
    assert "scores_look_fitted" in {finding.id for finding in results.findings}
    assert "good" not in (results.summary[1].status, results.summary[3].status)


def test_summary_out_of_sample_scores_keep_status_and_state_assumption():
    design = designs.generate_t_learner_scores(
        np.random.default_rng(1), 6_000, in_sample=False, strength=0.3
    )
    ranks = build_report(design.frame, **design.options).results.summary[1]
    assert ranks.status == "good" and "assumed not to have seen" in ranks.sentences[-1]


def test_leakage_check_shrunken_scores_reports_no_finding():
    data = make_experiment(20_000).eval("score = score / 3")
    assert "scores_look_fitted" not in build_finding_ids(data, features=FEATURES)


def test_ate_interval_sparse_revenue_keeps_coverage():
    runs = [
        designs.generate_sparse_revenue(np.random.default_rng(seed)).frame for seed in range(120)
    ]
    effects = [build_first_treatment(data, effect=None).empirical.ate for data in runs]
    assert np.mean([ate.covers_zero for ate in effects]) >= 0.9


def test_policy_status_confounded_data_downgrades_to_caution():
    randomized = build_results(make_experiment(), features=FEATURES).summary
    confounded = build_results(make_experiment(confounding=0.5), features=FEATURES).summary
    assert [answer.status for answer in randomized[2:]] == ["good", "good"]
    assert [answer.status for answer in confounded[2:]] == ["caution", "caution"]


@pytest.mark.parametrize("propensity", [0.5, "half"])
def test_constant_propensity_confounded_data_withholds_effect(propensity):
    data = make_experiment(confounding=0.5).assign(half=0.5)
    results = build_results(data, features=FEATURES, propensity=propensity)
    assert results.findings[0].id == "propensity_contradicted"
    assert results.treatments[0].is_withheld


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_score_with_rounding_noise_counts_as_constant(precision):
    data = make_experiment()
    baseline = data.y.to_numpy(precision)  # so that the rounding follows the outcome
    data["score"] = ((baseline + precision(0.3)) - baseline).astype(float)
    treatment = build_first_treatment(data)
    assert data.score.nunique() > 1 and treatment.distribution.is_constant
    assert treatment.empirical.auuc.value == 0
