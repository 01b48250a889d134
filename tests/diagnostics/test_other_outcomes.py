import numpy as np
import pytest
from experiments import (
    FEATURES,
    ROLES,
    TWO_TREATMENT_EFFECTS,
    build_first_treatment,
    build_results,
    covers_value,
    make_experiment,
    make_two_treatment_experiment,
)

from report_builder import FindingsError, InputError, Skipped, UsageError, build_report
from report_builder.reporting.messages import optional_sections
from report_builder.reporting.messages.decision import build_decision

pytestmark = pytest.mark.quick


def add_secondary_outcomes(data, seed=0):
    """Add `spend`, which treatment raises, `left`, which it raises for low `a`, and null `calm`."""
    rng, treated = np.random.default_rng(seed), ~data.w.isin([0, "control"])
    return data.assign(
        spend=10 + 2 * data.b + treated + rng.normal(size=len(data)),
        left=rng.random(len(data)) < 0.1 + 0.15 * treated * (data.a < -0.5),
        calm=rng.random(len(data)) < 0.1,
    )


DATA = add_secondary_outcomes(make_experiment(6_000))


@pytest.mark.parametrize("options", [{}, {"cluster": "team"}, {"lower_is_better": True}])
def test_secondary_outcome_estimates_match_separate_report(options):
    data = add_secondary_outcomes(make_two_treatment_experiment()).assign(
        team=lambda rows: rows.index // 7
    )
    results = build_results(
        data, outcome=["y", "spend", "left"], **TWO_TREATMENT_EFFECTS, **options
    )
    assert [(outcome.name, outcome.is_class) for outcome in results.other_outcomes] == [
        ("spend", False),
        ("left", True),
    ]
    for outcome in results.other_outcomes:
        separate = build_results(data, outcome=outcome.name, effect=None, **options).treatments
        for actual, expected in zip(outcome.treatments, separate, strict=True):
            for name in ("ate", "relative", "base"):
                assert vars(getattr(actual, name)) == pytest.approx(
                    vars(getattr(expected.empirical, name))
                )


def test_secondary_outcome_confounded_is_adjusted_independently():
    data = add_secondary_outcomes(make_experiment(8_000, confounding=1))
    baseline, extended = (
        build_results(data, features=FEATURES, outcome=names) for names in ("y", ["y", "spend"])
    )
    [effect] = extended.other_outcomes[0].treatments
    assert (
        covers_value(effect.ate, 1) and effect.ate.se < 0.04 and covers_value(effect.relative, 0.1)
    )
    assert baseline.treatments == extended.treatments


def test_secondary_outcome_policy_effect_counts_only_assigned_rows():
    data = DATA.assign(id=DATA.index)
    report = build_report(data, **ROLES | {"outcome": ["y", "spend", "left"]}, value=1, cost=0.5)
    share = report.results.policy.recommendation.share_treated
    spend, left = report.results.other_outcomes
    assert covers_value(spend.under_rule, share) and 0.4 < share < 0.6
    assert (left.treatments[0].change, left.change_under_rule) == ("rises", "unclear")


def test_guardrail_harmed_raises_findings_error_and_appears_in_summary():
    build_report(DATA, **ROLES, guardrail="calm", fail_on="critical")
    with pytest.raises(FindingsError, match="raises the “left” rate") as error_info:
        build_report(DATA, **ROLES, guardrail=["calm", "left"], fail_on="critical")
    assert {finding.id for finding in error_info.value.findings} == {"guardrail_harmed"}
    assert "“left”" in " ".join(error_info.value.report.results.summary[-1].sentences)
    assert error_info.value.report.results.summary[-1].status == "bad"


def test_guardrails_null_effects_control_familywise_error():
    rng = np.random.default_rng(0)
    false_positive_count = 0
    for _ in range(25):
        noise = {f"g{index}": rng.normal(size=400) for index in range(20)}
        results = build_results(DATA[:400].assign(**noise), effect=None, guardrail=list(noise))
        false_positive_count += any(
            outcome.treatments[0].change != "unclear" for outcome in results.other_outcomes
        )
    assert false_positive_count <= 4


def test_guardrail_zero_events_change_unclear():
    [outcome] = build_results(
        DATA.assign(fraud=0), guardrail="fraud", features=FEATURES
    ).other_outcomes
    assert outcome.treatments[0].change == "unclear" and isinstance(
        outcome.treatments[0].relative, Skipped
    )


def test_secondary_outcome_withheld_ate_is_withheld():
    data = DATA.assign(w=(DATA.score > 0.5) * 1)
    [effect] = build_results(data, guardrail="spend").other_outcomes[0].treatments
    assert isinstance(effect.ate, Skipped) and effect.change == "withheld"


@pytest.mark.parametrize("quantile", [0.99, "99%", 0.01])
def test_cap_three_outliers_removes_spurious_effect(quantile):
    data = DATA.assign(y=np.exp(DATA.b))
    data.loc[data.index[data.w == 1][:3], "y"] = 5_000
    results = build_results(data, cap=quantile)
    [capped] = results.capped
    assert capped.limit == pytest.approx(data.y.quantile(0.99), rel=0.02)
    expected = build_first_treatment(data.assign(y=data.y.clip(upper=capped.limit))).empirical.ate
    assert capped.treatments[0].ate.value == pytest.approx(expected.value, abs=expected.se / 10)
    assert (
        results.treatments[0].empirical.ate.value > 4 and capped.treatments[0].change == "unclear"
    )
    assert capped.share == (data.y > capped.limit).mean()


def test_cap_sparse_outcome_uses_positive_values():
    data = DATA.assign(spend=np.exp(DATA.b + 4) * (DATA.a > 2))
    [capped] = build_results(data, outcome=["left", "spend"], cap=0.99).capped
    assert capped.name == "spend" and 10 <= (data.spend > capped.limit).sum() <= 12


def test_skewed_outcome_finding_recommends_cap_option():
    [finding] = [
        finding
        for finding in build_results(DATA.assign(y=np.exp(2 * DATA.b))).findings
        if finding.id == "skewed_outcome"
    ]
    assert "--cap" in finding.next_step


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"outcome": "left", "cap": 0.99}, UsageError, "for numeric outcomes"),
        ({"cap": 1}, UsageError, "a quantile such as"),
        ({"guardrail": "y"}, UsageError, "is the outcome already"),
        ({"guardrail": "b", "features": FEATURES}, UsageError, "cannot also be in --features"),
        ({"guardrail": "kind"}, InputError, "must be a number"),
        ({"outcome": ["y", "spent"]}, InputError, "spend"),
    ],
)
def test_outcome_options_invalid_raise_error(options, error, message):
    with pytest.raises(error, match=message):
        build_results(DATA, **options)


def test_decision_harmed_guardrails_are_listed_first():
    data, rng = make_two_treatment_experiment(), np.random.default_rng(5)
    data["y"] += 2 * (data.w == "B")
    guardrails = {
        f"g{index}": rng.random(len(data)) < 0.1 + 0.2 * (data.w == arm)
        for index, arm in enumerate("AAAB")
    }
    roles = ROLES | {"effect": None}
    report = build_report(data.assign(**guardrails), **roles, guardrail=list(guardrails))
    harmed, avoided = (decision := build_decision(report.results)).warnings
    assert "B raises “g3”" in harmed and "A raises “g0”, “g1” and “g2”" in avoided
    assert decision.status == "bad" and harmed in decision.text
    decision = build_decision(
        build_report(data.assign(**guardrails), **roles, guardrail="g0").results
    )
    assert decision.status == "good" and decision.warnings[0].endswith("avoids that.")


@pytest.mark.parametrize(
    ("change", "limit"),
    [(lambda spend: -spend * (spend > 12), 0), (lambda spend: spend.clip(upper=11.99), 11.99)],
)
def test_cap_tied_maximum_caps_no_rows(change, limit):
    results = build_results(DATA.assign(y=change(DATA.spend)), cap=0.99)
    assert (results.capped[0].limit, results.capped[0].share) == (limit, 0)
    assert "changes nothing" in optional_sections.summarize_cap(results, results.capped[0])


def test_cap_summary_withheld_ate_reports_withheld():
    results = build_results(make_experiment(confounding=8), features=FEATURES, cap=0.99)
    assert "withheld" in optional_sections.summarize_cap(results, results.capped[0])


def test_secondary_outcome_missing_values_cannot_change_main_result():
    options = {"outcome": ["y", "spend"], "drop_missing": True}
    with pytest.raises(InputError, match=r"'spend' is missing.*would change the result for 'y'"):
        build_results(DATA.assign(spend=DATA.spend.where(DATA.y > 0)), **options)
    keep_mask = DATA.index >= 600
    data = DATA.assign(y=DATA.y.where(keep_mask), spend=DATA.spend.where(DATA.index >= 605))
    assert build_results(data, **options).n_rows == len(DATA) - 605


def test_secondary_outcome_single_amount_raises_input_error():
    with pytest.raises(InputError, match="could reveal"):
        build_results(DATA.assign(spend=1234.56 * (DATA.index == 7)), outcome=["y", "spend"])
