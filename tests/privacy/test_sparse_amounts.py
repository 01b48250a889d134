"""Outcomes that are mostly zero: no saved estimate, or difference of estimates, gives an amount.

The attacker knows each row's score, features and group, and which rows have an amount.
"""

import json

import numpy as np
import pandas as pd
import pytest
from experiments import ROLES, TWO_TREATMENT_EFFECTS, make_experiment, make_two_treatment_experiment
from hypothesis import example, given
from hypothesis import strategies as st

from report_builder import build_report, uplift_metrics
from report_builder.privacy import disclosure
from report_builder.privacy.rounding import round_amounts

FLOOR = 10
PERTURBATION = 1e-4


def add_amounts(data, counts, seed=0):
    """Return `data` with `counts[group]` log-normal amounts in each group, and zeros elsewhere."""
    rng, amounts = np.random.default_rng(seed), np.zeros(len(data))
    for group, count in counts.items():
        rows = np.flatnonzero(data.w == group)
        weights = np.exp(data.score.to_numpy()[rows] * (group != 0))
        buyers = rng.choice(rows, count, replace=False, p=weights / weights.sum())
        amounts[buyers] = rng.lognormal(4, 0.7, count).round(2)
    return data.assign(y=amounts)


def flatten_floats(value, path=""):
    if isinstance(value, float):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten_floats(item, f"{path}.{key}")


def compute_max_leverage(data, options, column="y"):
    """Return the largest fraction of one amount's variance that the saved numbers determine.

    Each number that responds smoothly to the amounts, standard errors included, is one equation.
    """
    amounts = data[column].to_numpy()

    def build_numbers(values):
        report = build_report(data.assign(**{column: values}), **ROLES | options)
        return pd.Series(dict(flatten_floats(json.loads(report.to_json()))))

    base, derivatives = build_numbers(amounts), []
    for row in np.flatnonzero(amounts):
        perturbed = amounts.copy()
        perturbed[row] *= 1 + PERTURBATION
        derivatives.append((build_numbers(perturbed) - base).reindex(base.index).fillna(0))
    jacobian = np.array(derivatives).T / base.abs().clip(lower=1e-4).to_numpy()[:, None]
    norms = np.linalg.norm(jacobian, axis=1)
    # Smaller responses are noise in the last digit, and larger ones cross a rounding boundary.
    is_smooth = (norms > 1e-6) & (norms < 30 * PERTURBATION)
    _, singular_values, directions = np.linalg.svd(jacobian[is_smooth] / norms[is_smooth, None])
    return np.square(directions[: np.count_nonzero(singular_values > 0.01)]).sum(axis=0).max()


def make_stratified_trial(propensity):
    """One tenth of the rows have another `propensity`, and a single treated amount."""
    data = add_amounts(make_experiment(1_500, 3), {0: 22, 1: 22})
    in_stratum = np.arange(len(data)) < 150
    treated = np.random.default_rng(0).random(len(data)) < propensity
    data = data.assign(chance=np.where(in_stratum, propensity, 0.5), y=data.y.mask(in_stratum, 0))
    data["w"] = np.where(in_stratum, treated, data.w)
    data.loc[treated.argmax(), "y"] = 73.19
    return data


def make_flag_trial(column, has_untied_top=False):
    """`column` marks the first tenth of the rows, which holds one amount of each group."""
    data = add_amounts(make_experiment(1_500, 4), {0: 22, 1: 22})
    is_flagged = np.arange(len(data)) < 150
    data[column] = is_flagged * (np.exp(data.a) if has_untied_top else 1.0)
    data["y"] = data.y.mask(is_flagged, 0)
    data.loc[[data.w.idxmin(), data.w.idxmax()], "y"] = 137.42, 61.17
    return data


DECLARED = {"propensity": 0.5, "value": 1, "cost": 0.2}
ATTACK_CASES = {
    "declared": (add_amounts(make_experiment(1_500), {0: 22, 1: 28}), DECLARED | {"by": "kind"}),
    "low_level": (
        add_amounts(make_experiment(1_501, 1), {0: 20, 1: 24}),
        DECLARED | {"level": 0.05},
    ),
    "one_control_amount": (add_amounts(make_experiment(1_000, 2), {0: 1, 1: 35}), DECLARED),
    "two_treatments": (
        add_amounts(make_two_treatment_experiment(1_500), {"control": 20, "A": 20, "B": 1}),
        TWO_TREATMENT_EFFECTS | {"value": 1, "cost": 0.2, "cost_per_outcome": 0.1},
    ),
    "flag_score": (make_flag_trial("score"), DECLARED),
    "mostly_tied_score": (make_flag_trial("score", has_untied_top=True), DECLARED),
    "flag_rival": (make_flag_trial("flag"), DECLARED | {"rival": "flag"}),
    "outside_overlap": (make_stratified_trial(1.0), {"propensity": "chance"}),
    "two_propensities": (make_stratified_trial(0.75), {"propensity": "chance"}),
}


@pytest.mark.parametrize("case", ATTACK_CASES)
def test_saved_numbers_sparse_outcome_determine_no_amount(case):
    assert compute_max_leverage(*ATTACK_CASES[case]) < 0.999


def test_saved_numbers_without_amount_floor_determine_an_amount(monkeypatch):
    monkeypatch.setattr(disclosure.DisclosureControl, "can_save_exactly", lambda *_: True)
    assert compute_max_leverage(*ATTACK_CASES["low_level"]) > 0.9999


@pytest.mark.quick
@given(
    row_count=st.integers(600, 3_000),
    control_count=st.integers(10, 80),
    treated_count=st.integers(10, 120),
    seed=st.integers(0, 1_000),
    options=st.sampled_from([{}, DECLARED, {"features": ["a", "b"], "rival": "b"}]),
)
@example(5_000, 35, 58, 0, DECLARED)
def test_curve_points_sparse_outcome_pass_floor_or_are_rounded(
    row_count, control_count, treated_count, seed, options
):
    data = add_amounts(make_experiment(row_count, seed), {0: control_count, 1: treated_count}, seed)
    empirical = build_report(data, **ROLES | options).results.treatments[0].empirical
    ranked = data.sort_values("score", ascending=False)
    tops = [ranked[: round(share * row_count)] for share in empirical.curves.shares]
    counts = np.array([(top.y != 0).groupby(top.w).sum() for top in tops])
    expected = np.array([top.y.groupby(top.w).mean().diff()[1] for top in tops])
    errors = np.abs(empirical.curves.uplift.value - expected * empirical.curves.shares)

    assert np.diff(counts.sum(axis=1), prepend=0).min() >= FLOOR
    assert np.diff(counts[errors < 1e-8], axis=0, prepend=0).min() >= FLOOR
    assert errors.max() < 0.3 * empirical.ate.se
    assert len(tops) >= min((control_count + treated_count) // (2 * FLOOR), 5)


@given(st.lists(st.floats(0.01, 1e6), min_size=1, max_size=FLOOR - 1), st.booleans())
def test_round_amounts_total_error_within_quarter_standard_error(magnitudes, has_refund):
    amounts = np.array(magnitudes)
    amounts[0] *= -1 if has_refund else 1
    rounded = round_amounts(amounts, np.ones(len(amounts)))
    assert abs(rounded.sum() - amounts.sum()) <= 0.2501 * np.linalg.norm(amounts)
    assert (np.sign(rounded) == np.sign(amounts)).all()


@pytest.mark.quick
@pytest.mark.parametrize("row_count", [2_000, 130_000])
@pytest.mark.parametrize("lower_is_better", [False, True])
def test_group_mean_single_amount_is_rounded(row_count, lower_is_better):
    data = add_amounts(make_experiment(row_count), {1: 40})
    data.loc[data.w.argmin(), "y"] = 73.19
    options = ROLES | {"outcome": ["y", "other"], "lower_is_better": lower_is_better}
    results = build_report(data.assign(other=2 * data.y), **options).results
    [treatment], [other] = results.treatments, results.other_outcomes[0].treatments
    assert treatment.mean_control * treatment.n_control == pytest.approx(64)
    assert treatment.empirical.base.value * treatment.n_control == pytest.approx(64)
    assert other.base.value * treatment.n_control == pytest.approx(128)
    assert treatment.mean_treated == pytest.approx(data.y[data.w == 1].mean())


def test_curve_many_amounts_beyond_sample_keeps_all_points():
    data = add_amounts(make_experiment(400_000), {0: 3_000, 1: 3_000})
    curves = build_report(data, **ROLES).results.treatments[0].empirical.curves
    assert len(curves.shares) >= 90


@pytest.mark.parametrize("holdout_count", [1, 25])
def test_review_sparse_outcome_ignores_cents_of_exposed_amount(holdout_count):
    report = build_report(make_experiment(), **ROLES, value=1)
    audience = make_experiment(4_000, 1).assign(customer=np.arange(4_000))
    sent = report.assign(audience, id="customer", rule="model", holdout=0.5)
    audience["w"] = np.where(sent.recommended == "0", -1, sent.treatment.astype(int))
    outcomes = add_amounts(audience, {0: holdout_count, 1: 50})
    before = report.review(sent, outcomes, id="customer").results.review
    outcomes.loc[outcomes.y.where(outcomes.w == 0).idxmax(), "y"] += 0.01
    after = report.review(sent, outcomes, id="customer").results.review
    assert len(before.tiers) > 1 and before.tiers == after.tiers
    assert (before.delivered == after.delivered) == (holdout_count < FLOOR)


@pytest.mark.parametrize(("amount_count", "is_exact"), [(1, False), (5, True)])
def test_auuc_twelve_tied_blocks_rounded_only_if_one_isolates_an_amount(amount_count, is_exact):
    data = add_amounts(make_experiment(6_000), {0: 300, 1: 300})
    data["score"] = np.arange(len(data)) % 12 / 10
    amount_rows = data.index[(data.score == 0.5) & (data.w == 0) & (data.y > 0)]
    data.loc[amount_rows[amount_count:], "y"] = 0
    saved = build_report(data, **ROLES).metrics["auuc"]
    assert (saved == pytest.approx(uplift_metrics(data.y, data.w, data.score)["auuc"])) == is_exact


@pytest.mark.quick
def test_page_suppressed_curve_shows_reason_and_no_straight_line():
    data = make_flag_trial("score")
    data.loc[data.w.idxmin(), "y"] = 0
    report = build_report(data, **ROLES | DECLARED)
    assert report.results.treatments[0].adjusted.curves.shares == (1.0,)
    assert report.results.policy.curve is None
    assert not {"uplift", "qini", "toc", "net_gain"} & set(report.charts)
    assert "No curve is drawn" in report.to_html()
