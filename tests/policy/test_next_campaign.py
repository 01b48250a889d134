"""A list, its outcomes, the report on them, and the next list."""

import numpy as np
import pandas as pd
import pytest

from report_builder import InputError, build_report, prepare_table

OPTIONS = {"effect": "score", "value": 20, "cost": 1}


def make_customers(seed, row_count=6_000):
    index = np.tanh(np.random.default_rng(seed).normal(size=row_count))
    return pd.DataFrame({"id": np.arange(row_count), "score": 0.08 + 0.1 * index})


def draw_purchases(customers, is_treated):
    rate = 0.14 + 0.8 * customers.score + is_treated * customers.score
    return np.random.default_rng(9).random(len(customers)) < rate


def build_trial_report(customers, group=None):
    group = np.where(customers.id % 2, "mail", "control") if group is None else group
    trial = customers.assign(group=group, bought=draw_purchases(customers, group == "mail"))
    return build_report(trial, treatment="group", outcome="bought", **OPTIONS)


@pytest.fixture(scope="module")
def report():
    return build_trial_report(make_customers(0))


def build_next_report(customers, sent):
    orders = customers.loc[draw_purchases(customers, sent.treatment == "mail"), ["id"]]
    units = prepare_table(sent, id="id", treatment="treatment", join=customers, events=orders)
    roles = {"treatment": "treatment", "outcome": "has_event", "propensity": "chance"}
    return build_report(units, **roles, **OPTIONS)


@pytest.mark.parametrize("explore", [0.05, None])
def test_next_report_ignores_recommendation_column(report, explore):
    customers = make_customers(1)
    sent = report.assign(customers, id="id", holdout=0.2, explore=explore)
    assert not build_next_report(customers, sent).results.decision.is_withheld


def test_next_list_needs_opt_outs_again(report):
    customers = make_customers(1)
    opt_outs = customers.head(900)
    sent = report.assign(customers, id="id", holdout=0.2, explore=0.2, exclude=opt_outs)
    next_report = build_next_report(customers, sent)
    for exclude in (None, opt_outs.head(10)):
        with pytest.raises(InputError, match="left out 15% of its rows by their propensity"):
            next_report.assign(customers, id="id", exclude=exclude)
    with pytest.warns(UserWarning, match="every row that is not excluded"):
        is_mailed = next_report.assign(customers, id="id", exclude=opt_outs).treatment == "mail"
    assert not is_mailed[:900].any() and is_mailed[900:].mean() > 0.4


def test_list_clips_extreme_score_like_report():
    customers = make_customers(0)
    trial = customers.assign(group=customers.id % 2)
    trial["bought"] = draw_purchases(customers, trial.group)
    trial.loc[5, "score"] = 9_999
    report = build_report(trial, treatment="group", outcome="bought", **OPTIONS)
    total_gain = report.assign(trial, id="id").expected_gain.sum()
    assert total_gain == pytest.approx(report.results.decision.gain.value * len(trial), rel=0.01)


def test_review_outcomes_of_one_group_raises(report):
    customers = make_customers(1)
    sent = report.assign(customers, id="id", holdout=0.2)
    outcomes = customers.assign(bought=draw_purchases(customers, 0))[sent.treatment == "mail"]
    with pytest.raises(InputError, match="none of the held-out ids"):
        report.review(sent, outcomes, id="id", absent_means=0)


def test_holdout_without_detected_cluster_column_warns():
    customers = make_customers(0)
    store = customers.id * 7 % 200
    report = build_trial_report(
        customers.assign(store=store), np.where(store % 2, "mail", "control")
    )
    with pytest.warns(UserWarning, match="assigned by 'store'"):
        report.assign(customers, id="id", holdout=0.2)
