"""The safeguards of `assign` and `review`, and the loop from one campaign to the next report."""

import json

import numpy as np
import pandas as pd
import pytest
import tools
from experiments import (
    ROLES,
    TWO_TREATMENT_EFFECTS,
    build_finding_ids,
    make_experiment,
    make_two_treatment_experiment,
)

from report_builder import InputError, UsageError, build_report, load_report, verify_report
from report_builder.cli import main
from report_builder.reporting.messages.decision import build_decision

pytestmark = pytest.mark.quick
TRIAL = make_experiment()
ROWS = make_experiment(6_000, 7).drop(columns="chance").assign(id=lambda rows: rows.index)
PRICES = {"value": 1, "cost": 0.5}


@pytest.fixture(scope="module")
def report():
    return build_report(TRIAL, **ROLES, **PRICES)


def simulate_outcomes(assignments, effect, seed=0):
    noise = np.random.default_rng(seed).normal(size=len(assignments))
    return assignments[["id"]].assign(y=noise + effect * (assignments.treatment == "1"))


def test_withheld_decision_needs_force(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    build_report(TRIAL, **ROLES, features=["a", "b"], train=TRIAL, output="report.json")
    ROWS.to_csv("rows.csv")
    command = ["assign", "report.json", "rows.csv", "--id", "id", "-o", "list.csv", "--quiet"]
    assert main(command) == 1 and not (tmp_path / "list.csv").exists()
    assert "evaluated_on_training_rows" in capsys.readouterr().err
    assert main([*command, "--force"]) == 0
    assert "warning: Critical finding evaluated_on_training_rows" in capsys.readouterr().err


def test_guardrail_forbids_only_lists_that_give_its_treatment():
    data = make_two_treatment_experiment().assign(id=lambda rows: rows.index)
    data["harm"] = data.b + (data.w == "B")
    costs = {"A": 0.1, "B": 9}
    report = build_report(
        data, **ROLES | TWO_TREATMENT_EFFECTS, value=1, cost=costs, guardrail="harm"
    )
    with pytest.warns(UserWarning, match="guardrail_harmed"):
        assert "B" not in set(report.assign(data, id="id").treatment)
    with pytest.raises(InputError, match=r"guardrail_harmed.*--force"):
        report.assign(data, id="id", explore=0.1)


def test_draws_depend_only_on_id_and_report(report, tmp_path):
    def assign(report, rows):
        assignments = report.assign(rows, id="id", holdout=0.3, explore=0.2)
        return assignments.treatment.set_axis(assignments.id.astype(int))

    expected = assign(report, ROWS)
    restyled = load_report(*report.write(tmp_path / "report.json"), title="Other")
    actual = assign(restyled, ROWS.sample(2_000, random_state=0).astype({"id": str}))
    assert actual.equals(expected[actual.index])
    other = assign(build_report(TRIAL[1:], **ROLES, **PRICES), ROWS)
    assert (other != expected).mean() > 0.3


def test_clusters_stay_whole_and_widen_review():
    report = build_report(TRIAL.assign(shop=TRIAL.index // 8), **ROLES, **PRICES, cluster="shop")
    rows = ROWS.assign(shop=ROWS.id // 30)
    assignments = report.assign(rows, id="id", holdout=0.4)
    recommended = assignments[assignments.chance > 0]
    assert recommended.groupby("shop").treatment.nunique().max() == 1
    outcomes = rows[["id"]].assign(y=np.random.default_rng(0).normal(size=200)[rows.shop])
    review = report.review(assignments, outcomes, id="id").results.review
    assert review.delivered.se == pytest.approx((1 / 80 + 1 / 120) ** 0.5, rel=0.25)
    with pytest.raises(InputError, match="no column 'shop'"):
        report.assign(ROWS, id="id", holdout=0.4)


def test_small_strata_with_one_group_are_left_alone():
    data = make_experiment(4_000, mean=2).assign(id=lambda rows: rows.index)
    store = np.r_[np.arange(3_000) // 100, 100 + np.arange(1_000) // 5]
    data = data.assign(store=[f"S{n}" for n in store], w=np.where(store >= 100, store % 2, data.w))
    report = build_report(data, **ROLES, **PRICES, features=["a", "store"])
    is_left_alone = report.assign(data, id="id").recommended.isna()
    share = report.results.policy.share_without_recommendation
    assert share > 0.2 and is_left_alone.mean() == pytest.approx(share, abs=0.005)
    [strata] = report.results.policy.targeting.options[0].open_strata
    assert len(strata.keys) <= 30


@pytest.mark.parametrize("holdout", [None, 0.25, 100])
@pytest.mark.parametrize("explore", [None, 0.02])
@pytest.mark.parametrize("rule", ["model", "everybody"])
def test_budget_is_spent_on_rows_that_are_sent(holdout, explore, rule):
    report = build_report(TRIAL, **ROLES, value=1, cost=0.2, budget=100)
    rows = ROWS.assign(score=ROWS.score - 0.3)
    opt_outs, standing = rows.nlargest(300, "score")[["id"]], rows[::10]
    assignments = report.assign(
        rows, id="id", rule=rule, holdout=holdout, explore=explore, exclude=[opt_outs, standing]
    )
    assert (assignments.treatment == "1").sum() == 500
    excluded = assignments[assignments.id.isin([*opt_outs.id, *standing.id])]
    assert set(excluded.treatment) == {"0"} and set(excluded.chance) == {0}
    if holdout == 100:
        assert (assignments.query("recommended == '1'").treatment == "0").sum() == 100
    if rule == "model":
        candidates = rows.score.drop(excluded.index)
        is_recommended = assignments.recommended[candidates.index] == "1"
        assert candidates[is_recommended].min() > candidates[~is_recommended].max()


def test_exclusions_that_may_be_missed_are_reported(report):
    with pytest.raises(InputError, match="another spelling"):
        report.assign(ROWS, id="id", exclude=pd.DataFrame({"id": ["007"]}))
    with pytest.warns(UserWarning, match="excludes nobody"):
        report.assign(ROWS, id="id", exclude=pd.DataFrame({"id": ["a@example.com"]}))


def test_exploration_matches_chance_and_states_cost(report, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    report.write("report.json")
    ROWS.to_csv("rows.csv")
    arguments = "assign report.json rows.csv --id id --holdout 0.2 --explore 20% -o list.csv"
    assert main(arguments.split()) == 0
    assignments = pd.read_csv("list.csv")
    rates = assignments.groupby("chance").treatment.mean()
    assert rates.to_dict() == pytest.approx({0.2: 0.2, 0.8: 0.8}, abs=0.025)
    explored = ROWS[(assignments.treatment == 1) & (assignments.recommended == 0)]
    printed = capsys.readouterr().out
    assert f"{len(explored)} rows not recommended, for {len(explored) / 2:g} of" in printed
    assert f"net gain by −{round((0.5 - explored.score).sum())}." in printed
    outcomes = simulate_outcomes(assignments.astype({"treatment": str}), ROWS.score)
    assert report.review("list.csv", outcomes, id="id").results.review.rows_explored == len(
        explored
    )
    rows = assignments.merge(outcomes).assign(score=ROWS.score, w=assignments.treatment)
    results = build_report(rows, **ROLES, propensity="chance", previous=report).results
    auuc = results.treatments[0].headline.auuc
    assert abs(auuc.value - 0.5 / (2 * np.pi**0.5)) < 3 * auuc.se and not results.findings
    with pytest.raises(UsageError, match="alone would cost more"):
        build_report(TRIAL, **ROLES, **PRICES, budget=20).assign(ROWS, id="id", explore=0.5)


def test_exploration_with_several_treatments_lists_each_chance():
    data = make_two_treatment_experiment().assign(id=lambda rows: rows.index)
    report = build_report(data, **ROLES | TWO_TREATMENT_EFFECTS, value=1, cost=0.6, budget=1_500)
    assignments = report.assign(data, id="id", holdout=0.2, explore=0.3)
    assert 1_470 < 0.6 * (assignments.treatment != "control").sum() <= 1_500
    for name in "AB":
        rates = (assignments.treatment == name).groupby(assignments[f"chance_{name}"]).mean()
        assert rates.to_dict() == pytest.approx({0: 0, 0.15: 0.15, 0.8: 0.8}, abs=0.04)


@pytest.mark.parametrize("top", [0.8, 0.5, 0.1])
@pytest.mark.parametrize("transform", [lambda a: a, np.exp, np.round])
def test_top_of_ranking_is_not_decay(top, transform):
    """The effect is a step, so it is flat within most of these tops."""
    before, after = (
        data.assign(score=transform(data.a), y=data.b + 3 * data.w * (data.a > -0.5))
        for data in (TRIAL, ROWS)
    )
    previous = build_report(before, **ROLES)
    rows = after[after.score >= after.score.quantile(1 - top)]
    assert "model_decayed" not in build_finding_ids(rows, previous=previous)


@pytest.mark.parametrize(
    "expression", ["b / 2 + 0.5", "b / 2 + 1", "b / 10 + 0.5", "100 * b + 900"]
)
def test_decay_with_moved_scores_is_flagged(report, expression):
    rows = ROWS.assign(y=ROWS.y - ROWS.b).eval(f"score = {expression}")
    assert "model_decayed" in build_finding_ids(rows, previous=report)


def test_rows_without_chance_of_treatment_are_not_decay(report):
    assignments = report.assign(ROWS.assign(score=ROWS.score + 0.2), id="id", holdout=0.3)
    rows = assignments.merge(simulate_outcomes(assignments, ROWS.score))
    rows = rows.assign(w=rows.treatment, score=ROWS.score)
    assert "model_decayed" not in build_finding_ids(rows, propensity="chance", previous=report)


def test_review_checks_report_of_list(report):
    assignments = report.assign(ROWS, id="id", holdout=0.3)
    outcomes, other = simulate_outcomes(assignments, 1), build_report(TRIAL, **ROLES, value=5)
    with pytest.raises(InputError, match="made from another report"):
        other.review(assignments, outcomes, id="id")
    assert report.review(assignments.drop(columns="report"), outcomes, id="id").results.review


def test_review_refuses_unknown_labels():
    def label_outcomes(rows):
        return rows.assign(y=np.where(rows.y > 0.5, "Bought", "none"))

    trial = label_outcomes(TRIAL)
    trial.loc[:2, "y"] = "a rare note"
    report = build_report(trial, **ROLES, positive_class="bought")
    assert "rare note" not in report.to_json()
    assignments = report.assign(ROWS, id="id", holdout=0.3)
    outcomes = label_outcomes(simulate_outcomes(assignments, 1))
    outcomes.loc[:5, "y"] = "a rare note"
    assert report.review(assignments, outcomes, id="id").results.review.pays == "positive"
    with pytest.raises(UsageError, match="takes 0, 'bought' or 'none'"):
        report.review(assignments, outcomes[9:], id="id", absent_means="buoght")
    outcomes.loc[::4, "y"] = "purchased"
    with pytest.raises(InputError, match=r"did not know.*'purchased'"):
        report.review(assignments, outcomes, id="id")


def test_review_of_loss_or_large_shortfall_is_not_good():
    trial = make_experiment(500, mean=0.8, slope=0.01)
    report = build_report(trial, **ROLES, value=1, cost=0.6)
    assignments = report.assign(ROWS, id="id", holdout=0.5, rule="everybody")
    outcomes = simulate_outcomes(assignments, 0).assign(y=lambda rows: rows.y / 10)
    promised, is_treated = assignments.expected_gain.mean(), assignments.treatment == "1"
    for fraction, status in ((1, "good"), (0.37, "caution"), (-0.1, "bad")):
        rows = outcomes.assign(y=outcomes.y + is_treated * (0.6 + fraction * promised))
        results = report.review(assignments, rows, id="id").results
        assert results.review.shortfall.covers_zero
        assert results.summary[1].status == build_decision(results).status == status


def test_review_shows_guardrails_and_earlier_reviews(report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report.write("report.json")
    report.assign(ROWS, id="id", holdout=0.3).to_csv("list.csv", index=False)
    assignments, previous = pd.read_csv("list.csv", dtype={"treatment": str}), []
    for month in range(3):
        outcomes = simulate_outcomes(assignments, ROWS.score, month)
        outcomes["quit"] = (ROWS.id % 10 < 1 + (assignments.treatment == "1")) * 1
        outcomes.to_csv("outcomes.csv", index=False)
        output = f"{month}.{'html' if month == 2 else 'json'}"
        command = "review report.json list.csv outcomes.csv --id id --guardrail quit -o"
        assert main([*command.split(), output, *previous]) == 0
        previous = ["--previous", output]
    review = load_report("2.html")
    first = json.loads((tmp_path / "0.json").read_bytes())
    assert review.results.review.history[0].digest == first["digest"]
    assert len(review.tables["review_history"]) == 3
    [harm] = review.results.decision.guardrails
    assert harm.rise.value == pytest.approx(0.1, abs=0.04)
    text = tools.Page((tmp_path / "2.html").read_text("utf-8")).text
    assert "Over 3 campaigns" in text and "more rows with “quit”" in text
    assert verify_report("2.html", "outcomes.csv", sent="list.csv").ok
    with pytest.raises(InputError, match="not the review of a campaign"):
        report.review("list.csv", "outcomes.csv", id="id", previous=report)
