"""Per-row values and costs, and costs per outcome."""

import numpy as np
import pytest
from experiments import (
    ROLES,
    TWO_TREATMENT_EFFECTS,
    build_results,
    covers_value,
    make_experiment,
    make_two_treatment_experiment,
)
from scipy import optimize, sparse

from benchmarks import campaigns
from report_builder import InputError, build_report

pytestmark = pytest.mark.quick


def make_purchase_data(row_count=6_000, seed=0):
    data, rng = make_experiment(row_count, seed), np.random.default_rng(seed + 100)
    data["score"] = 0.1 + 0.08 * np.tanh(data.a)
    return data.assign(y=(rng.random(row_count) < 0.3 + data.w * data.score) * 1)


def test_cost_per_outcome_applies_to_all_treated_outcomes():
    data = make_purchase_data()
    [rule] = build_results(data, value=50, cost=1, cost_per_outcome=8).policy.simple_rules
    net_values = 50 * data.y - data.w * (1 + 8 * data.y)
    by_group = net_values.groupby(data.w)
    assert rule.gain.value == pytest.approx(by_group.mean().diff()[1])
    assert rule.gain.se == pytest.approx(np.hypot(*by_group.sem()), rel=0.005)
    assert rule.cost == pytest.approx(1 + 8 * data.y[data.w == 1].mean())


def test_returns_standard_errors_match_bootstrap():
    data, rng = make_purchase_data(), np.random.default_rng(1)
    returns = (
        build_results(data, value=50, cost=1, cost_per_outcome=8).policy.simple_rules[0].returns
    )

    def compute_returns(rows):
        control, treated = rows.groupby("w").y.mean()
        return treated - control, 50 * (treated - control) / (1 + 8 * treated)

    bootstrap_errors = np.std(
        [compute_returns(data.sample(frac=1, replace=True, random_state=rng)) for _ in range(400)],
        0,
    )
    estimates = returns.extra_outcomes, returns.return_on_spend
    assert [estimate.value for estimate in estimates] == pytest.approx(compute_returns(data))
    assert [estimate.se for estimate in estimates] == pytest.approx(bootstrap_errors, rel=0.12)
    price = returns.cost_per_extra_outcome
    assert (price.value, price.low) == pytest.approx(
        (50 / estimates[1].value, 50 / estimates[1].high)
    )


def test_cost_per_extra_outcome_zero_effect_is_none():
    policy = build_results(make_experiment(mean=0, slope=0), value=1, cost=0.1).policy
    assert policy.simple_rules[0].returns.cost_per_extra_outcome is None


def test_constant_price_columns_match_scalar_prices():
    data = make_two_treatment_experiment().assign(margin=3.0, postage=1.2)
    flat = build_results(data, value=3, cost={"A": 1.2, "B": 0.5}, **TWO_TREATMENT_EFFECTS).policy
    per_row = build_results(
        data, value="margin", cost={"A": "postage", "B": 0.5}, **TWO_TREATMENT_EFFECTS
    ).policy
    assert (per_row.mix, per_row.value) == (flat.mix, 3)
    assert (per_row.gain.value, per_row.cost) == pytest.approx((flat.gain.value, flat.cost))


def test_per_row_prices_match_true_gains():
    design = campaigns.generate_row_prices(np.random.default_rng(1))
    report, gains = design.build_report(), design.compute_true_gains().mail
    policy, assignments = report.results.policy, report.assign(design.frame, id="id")
    assert gains[assignments.treatment == "mail"].sum() > 0.98 * gains.clip(lower=0).sum()
    assert abs(policy.gain.value - gains.clip(lower=0).mean()) < 3 * policy.gain.se
    top, everybody = policy.curve.steps[1], policy.curve.steps[-1]
    assert abs(top.net_gain.value - gains.nlargest(8_000).sum() / 40_000) < 3 * top.net_gain.se
    simple = policy.simple_rules[0]
    assert (everybody.net_gain.value, everybody.cost, everybody.extra_outcomes) == pytest.approx(
        (simple.gain.value, simple.cost, simple.returns.extra_outcomes.value)
    )
    assert assignments.expected_gain.mean() == pytest.approx(policy.gain.value, rel=0.03)


@pytest.mark.parametrize("budget", [300, 1_500])
def test_budget_allocation_matches_linear_program(budget):
    data, rng = make_two_treatment_experiment(3_000), np.random.default_rng(2)
    data["y"] = data.score * (data.w == "A") + data.score_b * (data.w == "B") + 0.1 * data.b
    data[["margin", "cost_a", "cost_b"]] = rng.uniform([2, 0.5, 0.1], [8, 3, 1.5], (3_000, 3))
    prices = {"value": "margin", "cost": {"A": "cost_a", "B": "cost_b"}, "budget": budget}
    report = build_report(data, **ROLES | TWO_TREATMENT_EFFECTS | prices)
    treatments = report.assign(data.reset_index(), id="index").treatment
    costs = data[["cost_a", "cost_b"]].to_numpy()
    gains = data[["score", "score_b"]].mul(data.margin, axis=0).to_numpy() - costs
    row_constraints = sparse.kron(sparse.eye(3_000), np.ones((1, 2)))
    constraints = (
        sparse.vstack([row_constraints, costs.reshape(1, -1)]),
        np.append(np.ones(3_000), budget),
    )
    optimum = -optimize.linprog(-gains.ravel(), *constraints).fun
    is_assigned = np.column_stack([treatments == "A", treatments == "B"])
    assert (
        costs[is_assigned].sum() <= budget
        and optimum - gains.max() <= gains[is_assigned].sum() <= optimum
    )
    assert covers_value(report.results.policy.gain, optimum / 3_000)


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        ({"value": "revenue"}, "'revenue' is 0 in nearly all rows with no outcome"),
        ({"value": 9, "cost": "spent"}, "'spent' is 0 in nearly all rows in the control group"),
        ({"value": 9, "cost": "b"}, "cost is below zero in .* Correct 'b'"),
        ({"value": "incomplete"}, "'incomplete' in 1 row"),
        ({"value": "12,5"}, "--value names '12,5', but .* no such column"),
    ],
)
def test_invalid_price_raises_input_error(prices, message):
    data = make_purchase_data(1_000).eval("revenue = y * exp(b)").eval("spent = 2 * w")
    with pytest.raises(InputError, match=message):
        build_results(data.assign(incomplete=data.a.mask(data.index == 5)), **prices)
