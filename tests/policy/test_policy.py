"""Policy gains, budgets and assignments against direct computations."""

import numpy as np
import pandas as pd
import pytest
from experiments import (
    FEATURES,
    TWO_TREATMENT_EFFECTS,
    build_results,
    covers_value,
    make_experiment,
    make_two_treatment_experiment,
)

from report_builder import InputError, Skipped
from report_builder.config.campaign_options import AssignOptions
from report_builder.config.settings import Dialect
from report_builder.policy.assignment import assign_treatments

pytestmark = pytest.mark.quick


def assign_rows(results, data, **options):
    rows = data.rename_axis("id").reset_index()
    return assign_treatments(results, rows, "id", Dialect(), AssignOptions(**options))


def assign_groups(results, data):
    return assign_rows(results, data).table["treatment"].to_pandas()


def test_policy_gain_equals_effect_minus_cost():
    data = make_experiment(8_000)
    policy = build_results(data, value=10, cost=4).policy
    selected = data[10 * data.score > 4]
    effect = selected.y[selected.w == 1].mean() - selected.y[selected.w == 0].mean()
    assert policy.share_treated == pytest.approx(len(selected) / len(data))
    assert policy.gain.value == pytest.approx((10 * effect - 4) * policy.share_treated)
    [everybody] = policy.simple_rules
    assert everybody.gain.value == pytest.approx(10 * data.groupby("w").y.mean().diff()[1] - 4)
    assert everybody.model_advantage.value == pytest.approx(
        policy.gain.value - everybody.gain.value
    )
    assert policy.recommendation.rule == "model"
    assert policy.curve.steps[-1].net_gain.value == pytest.approx(everybody.gain.value)


def test_gain_curve_step_matches_top_rows():
    data = make_experiment(5_000)
    step = build_results(data, value=10, cost=4).policy.curve.steps[2]
    top = data.nlargest(1_500, "score")
    assert (step.share, step.cut_off) == (0.3, pytest.approx(top.score.min(), abs=0.01))
    assert step.extra_outcomes == pytest.approx(0.3 * top.groupby("w").y.mean().diff()[1])
    assert step.cost == pytest.approx(0.3 * 4)


@pytest.mark.parametrize(
    "options", [{}, {"features": FEATURES}, {"propensity": {"A": 0.5, "B": 0.2}}]
)
def test_assign_multiple_treatments_selects_best_net_gain(options):
    data = make_two_treatment_experiment(20_000)
    results = build_results(
        data, value=1, cost={"A": 0.5, "B": 0.3}, **TWO_TREATMENT_EFFECTS, **options
    )
    net_gains = np.array([0 * data.a, data.score - 0.5, data.score_b - 0.3])
    assert covers_value(results.policy.gain, net_gains.max(axis=0).mean())
    assert covers_value(
        results.policy.simple_rules[1].model_advantage,
        (net_gains.max(axis=0) - net_gains[2]).mean(),
    )
    assert list(assign_groups(results, data)) == list(
        np.array(["control", "A", "B"])[net_gains.argmax(axis=0)]
    )


@pytest.mark.parametrize(
    ("mean", "rule", "group"), [(0.6, "everybody", "1"), (-0.6, "nobody", "0")]
)
def test_recommendation_uninformative_model_selects_simple_policy(mean, rule, group):
    data = make_experiment(mean=mean, slope=0).eval("score = b")
    results = build_results(data)
    assert results.policy.recommendation.rule == rule
    assert set(assign_groups(results, data)) == {group}


def test_recommendation_null_treatments_corrects_selection_bias():
    reported_gains, max_gains = [], []
    for seed in range(25):
        data = make_experiment(1_500, seed, mean=0, slope=0)
        data["w"] = np.random.default_rng(seed).integers(0, 6, len(data))
        policy = build_results(data, effect=None, value=1).policy
        reported_gains.append(policy.recommendation.gain.value)
        max_gains.append(max(0, *(rule.gain.value for rule in policy.simple_rules)))
    assert np.mean(reported_gains) < np.mean(max_gains) / 2


def test_policy_miscalibrated_scores_are_recalibrated():
    data = make_experiment(20_000)
    shrunk = data.assign(score=data.score / 20 - 1)  # without recalibration, no row is treated
    results = build_results(shrunk, value=1, cost=0.5)
    assert results.policy.targeting.options[0].is_recalibrated
    assert covers_value(results.policy.gain, (data.score - 0.5).clip(lower=0).mean())
    assert ((assign_groups(results, shrunk) == "1") == (data.score > 0.5)).mean() > 0.95


def test_policy_lower_is_better_treats_negative_scores():
    data = make_experiment(8_000).eval("y = -y").eval("score = -score")
    results = build_results(data, lower_is_better=True, value=1, cost=0.5)
    assert results.policy.gain.low > 0 and results.policy.curve.steps[0].cut_off < -1
    assert ((assign_groups(results, data) == "1") == (data.score < -0.5)).all()


@pytest.mark.parametrize("decimals", [0, 9])
def test_policy_cost_stays_within_budget(decimals):
    data = make_two_treatment_experiment(12_000).round({"score": decimals, "score_b": decimals})
    results = build_results(
        data, value=5, cost={"A": 2, "B": 1}, budget=3_000, **TWO_TREATMENT_EFFECTS
    )
    policy = results.policy
    assert 2_900 < policy.cost * policy.audience <= 3_000 + 1e-6
    assert [rule.share_treated for rule in policy.simple_rules] == [0.125, 0.25]
    costs = [point.spend for point in policy.spending]
    assert costs == sorted(costs) and policy.spending[-1].gain.low > policy.spending[0].gain.high
    for audience in (data, pd.concat([data, data], ignore_index=True)):
        assert 2_900 < assign_rows(results, audience).cost <= 3_000


def test_assign_audience_subset_gets_proportional_budget():
    data = make_experiment(slope=0).assign(score=0.5)
    results = build_results(data, value=10, cost=1, budget=4_000, audience=40_000)
    assert results.policy.recommendation.share_treated == 0.1
    assert (assign_groups(results, data) == "1").mean() == 0.1


@pytest.mark.parametrize("seed", range(12))
def test_recommendation_gain_is_nonnegative(seed):
    data = make_experiment(600, seed, slope=0).eval("score = b")
    assert build_results(data, value=1, cost=0.5).policy.recommendation.gain.value >= 0


@pytest.mark.parametrize("seed", range(6))
def test_curve_points_keep_min_distance_from_policy_cutoff(seed):
    results = build_results(make_experiment(1_000, seed), value=1, cost=0.55)
    for shares in (results.treatments[0].empirical.curves.shares, results.policy.curve.shares):
        distances = np.abs(np.array(shares) - results.policy.share_treated).round(6) * 1_000
        assert not ((distances > 0) & (distances < 9.9)).any()


def test_assign_without_fitted_model_raises_input_error():
    data = make_experiment(slope=1)
    results = build_results(data, effect=None, fit=True, features=FEATURES)
    with pytest.raises(InputError, match="fitted model"):
        assign_rows(results, data.assign(effect=1), rule="model")


def test_policy_gain_per_row_is_invariant_to_audience_size():
    small, large = (
        build_results(
            make_experiment(), value=5, cost=1, budget=800 * factor, audience=4_000 * factor
        ).policy
        for factor in (1, 100)
    )
    assert small.gain == large.gain and large.audience == 400_000


def test_policy_incomplete_scores_is_skipped():
    data = make_two_treatment_experiment()
    results = build_results(
        data.assign(score_b=data.score_b.mask(data.w == "A")), **TWO_TREATMENT_EFFECTS
    )
    assert isinstance(results.policy, Skipped) and "of B" in results.policy.skipped
    assert results.treatments[1].empirical.auuc.low > 0
    with pytest.raises(InputError, match="recommends no policy"):
        assign_rows(results, data)


@pytest.mark.parametrize("options", [{"features": FEATURES}, {"propensity": "chance"}])
def test_assign_outside_overlap_returns_null(options):
    results = build_results(make_experiment(12_000, confounding=3), **options)
    new_rows = make_experiment(seed=5, confounding=3)
    groups = assign_groups(results, new_rows)
    assert groups[(new_rows.chance < 0.03) | (new_rows.chance > 0.97)].isna().all()
    assert groups[new_rows.chance.between(0.2, 0.8)].notna().mean() > 0.98


def test_assign_csv_preserves_ids_and_escapes_formulas(tmp_path):
    results = build_results(make_experiment(8_000), value=1, cost=0.5)
    input_path, output_path = tmp_path / "new.csv", tmp_path / "list.csv"
    input_path.write_text("id,score\n007,2\n=1+1,-1\n+4412,2\n")
    assign_treatments(results, input_path, "id", Dialect(), AssignOptions()).write(output_path)
    written = pd.read_csv(output_path, dtype=str).iloc[:, :2].to_numpy().tolist()
    assert written == [["007", "1"], ["'=1+1", "0"], ["+4412", "1"]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1\na,2", "repeats an earlier id in 1 row, first at line 3"),
        ("a,1\nb,", "has no score"),
        ("a,1\n,2", "is empty"),
    ],
)
def test_assign_invalid_rows_raise_input_error(tmp_path, rows, message):
    (tmp_path / "new.csv").write_text(f"id,score\n{rows}\n")
    with pytest.raises(InputError, match=message):
        assign_treatments(
            build_results(make_experiment(8_000), value=1, cost=0.5),
            tmp_path / "new.csv",
            "id",
            Dialect(),
            AssignOptions(),
        )
