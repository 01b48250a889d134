"""Selection of the recommended policy, and the evidence reported for it."""

import numpy as np
import pytest
from experiments import FEATURES, ROLES, build_results, covers_value, make_experiment
from scipy import stats

from benchmarks import campaigns
from report_builder import build_report, demo_campaign
from report_builder.demo import DEMO_OPTIONS

pytestmark = pytest.mark.quick


def compute_gain_fraction(design, **options):
    report = design.build_report()
    gains, treatments = (
        design.compute_true_gains(),
        report.assign(design.frame, id="id", **options).treatment,
    )
    return report, campaigns.compute_realized_gains(gains, treatments).mean() / gains.max(
        axis=1
    ).clip(lower=0).mean()


@pytest.mark.parametrize(("row_count", "top"), [(60_000, 0.05), (600_000, 0.005)])
def test_recalibration_top_only_effect_recovers_gain(row_count, top):
    report, gain_fraction = compute_gain_fraction(
        campaigns.generate_few_responders(np.random.default_rng(1), row_count, 2.5, top)
    )
    assert gain_fraction > 0.9 and report.results.policy.targeting.options[0].is_recalibrated


@pytest.mark.parametrize("transform", [np.exp, np.cbrt, lambda score: (9 * score).round() + 700])
def test_recalibration_monotone_transform_preserves_policy(transform):
    data = make_experiment(20_000)
    policy = build_results(data.assign(score=transform(data.score * 3)), value=1, cost=0.7).policy
    assert policy.share_treated == pytest.approx((data.score > 0.7).mean(), abs=0.08)
    assert np.all(np.diff(policy.targeting.options[0].benefit.values) >= 0)


def test_recommendation_insignificant_gain_is_best_guess():
    reports = [
        campaigns.generate_break_even(np.random.default_rng(seed), 4_000).build_report()
        for seed in range(20)
    ]
    model_reports = [
        report for report in reports if report.results.policy.recommendation.rule == "model"
    ]
    assert len(model_reports) >= 8
    report = min(model_reports, key=lambda report: report.results.policy.gain.value)
    recommendation, answer = report.results.policy.recommendation, report.results.summary[3]
    assert recommendation.evidence == "best guess" and answer.short.startswith("Best guess: the ")
    expected = stats.norm.cdf(-recommendation.gain.value / recommendation.gain.se)
    assert (
        recommendation.chance_of_loss == pytest.approx(expected, abs=0.002)
        and answer.status != "good"
    )


def test_recommendation_uninformative_model_keeps_coverage():
    reports = [
        campaigns.generate_useless_model(np.random.default_rng(seed), 3_000).build_report()
        for seed in range(40)
    ]
    policies = [report.results.policy for report in reports]
    assert sum(policy.recommendation.evidence == "shown" for policy in policies) <= 2
    recommendations = [policy.recommendation for policy in policies]
    assert (
        sum(covers_value(result.gain, -0.5 * result.share_treated) for result in recommendations)
        >= 36
    )


def test_assign_restricted_treatment_allows_other_treatments():
    design = campaigns.generate_restricted_treatment(np.random.default_rng(2), 20_000)
    design.options["cost"]["call"] = 0
    report = design.build_report()
    treatments, rows = report.assign(design.frame, id="id", force=True).treatment, design.frame
    assert treatments.notna().all() and (treatments[rows.web == 1] == "mail").mean() > 0.95
    assert rows.spend[treatments == "call"].min() > rows.spend.quantile(0.74)
    assert covers_value(
        report.results.policy.simple_rules[1].gain, design.compute_true_gains().mail.mean()
    )


def test_assign_rows_without_controls_returns_null():
    design = campaigns.generate_restricted_treatment(np.random.default_rng(3), 20_000)
    design.frame.loc[is_old := design.frame.age > 72, "w"] = "mail"
    assignments = design.build_report().assign(design.frame, id="id", force=True)
    assert assignments.treatment[is_old].isna().all()


def test_recommendation_weak_model_selects_tree_policy():
    design = campaigns.generate_weak_model(np.random.default_rng(4))
    report, gain_fraction = compute_gain_fraction(design)
    policy = report.results.policy
    assert policy.recommendation.rule == "short" and gain_fraction > 0.85
    assert len(policy.short_rule.leaves) <= 4 and policy.short_rule.model_advantage.high < 0
    assert "web is yes" in report.results.summary[3].sentences[0]
    assignments = report.assign(design.frame[["id", "web", "age", "spend", "tenure"]], id="id")
    assert assignments.expected_gain.mean() == pytest.approx(
        policy.recommendation.gain.value, rel=0.1
    )


def test_tree_policy_reports_model_advantage():
    report = build_report(make_experiment(20_000), **ROLES, features=FEATURES, value=1, cost=0.7)
    policy = report.results.policy
    [leaf] = policy.short_rule.leaves
    assert (leaf.rule[0].feature, leaf.rule[0].low) == ("a", pytest.approx(0.4, abs=0.25))
    lead = policy.gain.value - policy.short_rule.gain.value
    assert policy.short_rule.model_advantage.value == pytest.approx(lead)


def test_rival_scores_report_net_gain_difference():
    data = make_experiment(10_000).eval("rank = 100 * a + 500")
    noise, equivalent = (
        build_results(data, rival=["b", "rank"], value=1, cost=0.5).treatments[0].rivals
    )
    assert noise.gain_difference.low > 0 and covers_value(noise.gain, 0)
    assert abs(equivalent.gain_difference.value) < 0.02 and equivalent.gain.low > 0.1


def test_recommendation_without_model_depends_on_cost():
    for cost, rule in ((0.2, "everybody"), (0.9, "nobody")):
        results = build_results(make_experiment(), effect=None, value=1, cost=cost)
        recommendation = results.policy.recommendation
        assert (recommendation.rule, recommendation.evidence, results.policy.gain) == (
            rule,
            "shown",
            None,
        )


def test_average_effect_with_fit_is_consistent():
    results = build_results(make_experiment(), effect=None, fit=True, features=FEATURES)
    [treatment], policy = results.treatments, results.policy
    curves = treatment.adjusted.curves
    values = [
        policy.simple_rules[0].gain.value,
        policy.curve.steps[-1].net_gain.value,
        curves.uplift.value[-1],
        (curves.top.value + curves.rest.value) / 2,
        treatment.calibration.mean_observed.value,
    ]
    assert values == pytest.approx([treatment.adjusted.ate.value] * 5)


def test_harmed_segment_finding_matches_assignments():
    report = build_report(demo_campaign(), **DEMO_OPTIONS)
    [harmed] = (finding for finding in report.results.findings if finding.id == "segment_harmed")
    data = demo_campaign().query("channel == 'store' and member")
    assert harmed.message.endswith("The recommended rule does not give it to them.")
    assert harmed.treatment not in set(report.assign(data, id="customer").treatment)


def test_summary_low_power_reports_required_rows():
    data = make_experiment(1_000, 3, slope=0, mean=0)
    data["y"] += data.w * (0.13 - data.groupby("w").y.mean().diff()[1])
    results = build_results(data, effect=None)
    required_rows = 1_000 * (2.8 * results.treatments[0].empirical.ate.se / 0.13) ** 2
    assert f"about {round(required_rows, -2):,.0f} rows" in results.summary[0].sentences[-1]
    rare = build_results(data.assign(y=data.groupby("w").cumcount() < 10), effect=None)
    assert rare.findings[0].next_step.startswith("Collect about 3,000 rows")
