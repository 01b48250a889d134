"""Assigning new_rows rows from a report, and reviewing the campaign's outcomes."""

import json

import numpy as np
import pandas as pd
import pytest
import tools
from experiments import FEATURES, ROLES, make_experiment

from benchmarks import campaigns
from report_builder import InputError, UsageError, build_report, load_report, verify_report
from report_builder.cli import main

pytestmark = pytest.mark.quick
NEW_ROWS = make_experiment(5_000, 7).rename_axis("id").reset_index()


@pytest.fixture(scope="module")
def report():
    return build_report(make_experiment(12_000), **ROLES, features=FEATURES, value=2, cost=1.2)


@pytest.fixture(scope="module")
def campaign(report):
    assignments = report.assign(NEW_ROWS, id="id", holdout=0.3)
    return assignments, NEW_ROWS[["id"]].assign(
        y=NEW_ROWS.b + NEW_ROWS.score * (assignments.treatment == "1")
    )


def test_assign_holdout_is_seeded_random_subset(report, campaign):
    assignments, without_holdout = campaign[0], report.assign(NEW_ROWS, id="id")
    assert " ".join(assignments) == "id treatment recommended expected_gain chance report"
    assert assignments.recommended.equals(without_holdout.treatment) and set(
        without_holdout.chance
    ) == {0, 1}
    is_recommended = assignments.recommended == "1"
    is_held_out = assignments.treatment[is_recommended] == "0"
    assert is_held_out.mean() == pytest.approx(0.3, abs=0.03) and set(
        assignments.treatment[~is_recommended]
    ) == {"0"}
    assert assignments.chance[is_recommended].unique().tolist() == [0.7]
    assert np.abs(NEW_ROWS[is_recommended][["id", "score"]].corrwith(is_held_out)).max() < 0.07
    assert assignments.equals(report.assign(NEW_ROWS, id="id", holdout="30%"))


@pytest.mark.parametrize(("top", "row_count"), [(0.9, 4_500), (700, 700), ("5%", 250)])
@pytest.mark.parametrize("transform", [lambda score: score, lambda score: 100 * score.rank()])
def test_assign_top_selects_highest_scores_on_any_scale(report, top, row_count, transform):
    assignments = report.assign(NEW_ROWS.assign(score=transform(NEW_ROWS.score)), id="id", top=top)
    best = NEW_ROWS.nlargest(row_count, "score")
    assert set(assignments.id[assignments.treatment == "1"]) == set(best.id)
    assert assignments.expected_gain.sum() == pytest.approx(
        (2 * best.score - 1.2).sum(), abs=0.1 * row_count
    )


@pytest.mark.parametrize(
    "expression", ["100 * score", "score / 100", "score + 50", "10 * score - 5"]
)
def test_assign_rescaled_scores_raises_input_error(report, expression):
    with pytest.raises(InputError, match=r"runs from .* use --top"):
        report.assign(NEW_ROWS.eval(f"score = {expression}"), id="id", rule="model")


def test_assign_score_subset_passes_scale_check(report):
    for rows in (
        NEW_ROWS.nlargest(200, "score"),
        NEW_ROWS.query("0.45 < score < 0.55"),
        NEW_ROWS[:1],
    ):
        assert len(report.assign(rows, id="id", rule="model")) == len(rows)


def test_assign_rule_option_selects_policy(report):
    everybody = report.assign(NEW_ROWS[["id"]], id="id", rule="everybody")
    assert set(everybody.treatment) == {"1"}
    gain = report.results.policy.simple_rules[0].gain.value
    assert everybody.expected_gain.mean() == pytest.approx(gain, abs=1e-4)
    short = report.assign(NEW_ROWS[["id", *FEATURES]], id="id", rule="short")
    assert ((short.treatment == "1") == (NEW_ROWS.score > 0.6)).mean() > 0.9
    with pytest.raises(InputError, match="no short rule"):
        build_report(make_experiment(), **ROLES).assign(NEW_ROWS, id="id", rule="short")
    with pytest.raises(UsageError, match="needs 10 held-out and 10 treated"):
        report.assign(NEW_ROWS, id="id", holdout=9_000)


def test_assign_fitted_on_matches_original_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_experiment(slope=1).to_csv("test.csv", index=False)
    NEW_ROWS[["id", *FEATURES]].to_csv("new.csv", index=False)
    options = {"effect": None, "fit": True, "features": FEATURES, "value": 1, "cost": 0.5}
    report = build_report("test.csv", **ROLES | options, output="report.json")
    command = [
        "assign",
        "report.json",
        "new.csv",
        "--id",
        "id",
        "--rule",
        "model",
        "-o",
        "list.csv",
    ]
    assert main(command) == 1 and "--fitted-on" in capsys.readouterr().err
    assert main([*command, "--fitted-on", "test.csv"]) == 0
    expected = report.assign("new.csv", id="id", rule="model")
    assert pd.read_csv("list.csv").expected_gain.tolist() == expected.expected_gain.tolist()
    assert (
        "at a cost of" in (stdout := capsys.readouterr().out) and "Expected net gain: +" in stdout
    )
    make_experiment(seed=1).to_csv("test.csv", index=False)
    assert main([*command, "--fitted-on", "test.csv"]) == 1
    assert "SHA-256 differs" in capsys.readouterr().err


def test_review_gain_equals_difference_in_means(report, campaign):
    assignments, outcomes = campaign
    results = report.review(assignments, outcomes.sample(frac=1, random_state=0), id="id").results
    rows = assignments.merge(outcomes).query("recommended == '1'")
    by_group, review = rows.groupby("treatment").y, results.review
    assert review.delivered.value == pytest.approx(2 * by_group.mean().diff()["1"] - 1.2)
    assert review.delivered.se == pytest.approx(2 * np.hypot(*by_group.sem()), rel=0.02)
    assert review.promised.value == pytest.approx(rows.expected_gain.mean(), abs=1e-5)
    assert [answer.status for answer in results.summary] == ["good"] * 3
    assert sum(tier.rows for tier in review.tiers) == len(rows) and review.top_tier_lead.low > 0


def test_review_zero_effect_reports_loss_and_shortfall(report, campaign):
    results = report.review(campaign[0], NEW_ROWS[["id"]].assign(y=NEW_ROWS.b), id="id").results
    assert [answer.short for answer in results.summary[:2]] == [
        "No, it made a loss.",
        "No, it fell short.",
    ]


def test_review_absent_means_fills_missing_ids():
    design = campaigns.generate_row_prices(rng := np.random.default_rng(1), 20_000)
    report = design.build_report()
    assignments = report.assign(design.frame, id="id", holdout=0.4)
    outcomes = assignments[["id"]].assign(y=design.sample_outcomes(rng, assignments.treatment))
    buyers = outcomes.query("y == 1").astype({"id": float})
    with pytest.raises(
        InputError, match=r"lacks [\d,]+ of the [\d,]+ recommended ids.*--absent-means"
    ):
        report.review(assignments, buyers, id="id")
    review = report.review(assignments, buyers, id="id", absent_means=0).results.review
    assert (
        review.delivered == report.review(assignments, outcomes, id="id").results.review.delivered
    )
    true_gain = design.compute_true_gains().mail[assignments.chance > 0].mean()
    assert abs(review.delivered.value - true_gain) < 3 * review.delivered.se and review.rows_absent


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (
            lambda assignments, outcomes: (
                assignments.assign(treatment=assignments.recommended),
                outcomes,
            ),
            "has no holdout",
        ),
        (
            lambda assignments, outcomes: (assignments, pd.concat([outcomes, outcomes[:3]])),
            "repeats an earlier id in 3 rows",
        ),
        (
            lambda assignments, outcomes: (pd.concat([assignments, assignments[:2]]), outcomes),
            "repeats an earlier id in 2 rows",
        ),
        (
            lambda assignments, outcomes: (assignments, outcomes.assign(id=-1 - outcomes.id)),
            "Check --id",
        ),
        (
            lambda assignments, outcomes: (
                assignments,
                outcomes.assign(y=outcomes.y.mask(outcomes.id > 99)),
            ),
            "'y' is empty",
        ),
        (lambda assignments, outcomes: (outcomes, assignments), "has no column 'treatment'"),
        (
            lambda assignments, outcomes: (assignments.assign(treatment="1"), outcomes),
            "not what was recommended",
        ),
        (
            lambda assignments, outcomes: (assignments.replace("1", "Gift"), outcomes),
            "names no group of the report",
        ),
        (
            lambda assignments, outcomes: (
                assignments.query("treatment == '0' or id % 2 == 0"),
                outcomes,
            ),
            "'chance' does not explain",
        ),
    ],
)
def test_review_invalid_inputs_raise_input_error(report, campaign, corrupt, message):
    with pytest.raises(InputError, match=message):
        report.review(*corrupt(*campaign), id="id", absent_means=0)


def test_review_output_loads_and_verifies(report, tmp_path, monkeypatch):
    tools.require_pango()
    monkeypatch.chdir(tmp_path)
    report.write("report.json")
    new_rows = NEW_ROWS.assign(id="=c" + NEW_ROWS.id.astype(str))
    new_rows.to_csv("new.csv", index=False)
    assert (
        main(
            ["assign", "report.json", "new.csv", "--id", "id", "--holdout", "0.3", "-o", "list.csv"]
        )
        == 0
    )
    treatments = pd.read_csv("list.csv").treatment
    new_rows.assign(Y=new_rows.b + new_rows.score * treatments)[["id", "Y"]].to_csv(
        "outcomes.csv", sep=";", decimal=","
    )
    formats = [
        part for suffix in ("html", "pdf", "eml", "json") for part in ("-o", f"review.{suffix}")
    ]
    assert main(["review", "report.json", "list.csv", "outcomes.csv", "--id", "id", *formats]) == 0
    assert "Did the campaign pay? Yes." in tools.extract_pdf_text(tmp_path / "review.pdf")
    assert "=c1" not in (tmp_path / "review.html").read_text(encoding="utf-8")
    assert load_report("review.pdf").results == load_report("review.json").results
    assert main(["verify", "review.html", "outcomes.csv", "--list", "list.csv"]) == 0
    new_rows.assign(y=new_rows.b)[["id", "y"]].to_csv("outcomes.csv")
    assert not verify_report("review.html", "outcomes.csv", sent="list.csv").ok
    saved = json.loads((tmp_path / "review.json").read_bytes())
    assert saved["review"]["terms"]["report_digest"] == json.loads(report.to_json())["digest"]
    assert main(["assign", "review.json", "new.csv", "--id", "id", "-o", "again.csv"]) == 1


def test_next_holdout_size_gives_target_power():
    report = build_report(make_experiment(40_000), **ROLES, value=2, cost=1.2, audience=5_000)
    recommendation = report.results.policy.recommendation
    plan, gain = (
        recommendation.next_holdout,
        recommendation.gain.value / recommendation.share_treated,
    )
    variances = make_experiment(200_000, 1).query("score > 0.6").groupby("w").y.var() * 4
    error = np.sqrt(variances[0] / plan.rows + variances[1] / (plan.recommended - plan.rows))
    assert gain / error == pytest.approx(2.8, rel=0.03) and plan.needed is None
    assert plan.cost == pytest.approx(plan.rows * gain)
    small = build_report(make_experiment(40_000), **ROLES, value=2, cost=1.2, audience=300)
    needed = small.results.policy.recommendation.next_holdout.needed
    assert needed == pytest.approx(2 * variances.sum() * (2.8 / gain) ** 2, rel=0.05)


def make_responder_data(row_count=8_000):
    """Return data in which rows with x > 0.7 have a positive effect and a high base rate."""
    rng = np.random.default_rng(0)
    x, w = rng.random(row_count), rng.integers(0, 2, row_count)
    purchased = rng.random(row_count) < np.where(x > 0.7, 0.55 + 0.3 * w, 0.05)
    return pd.DataFrame(
        {
            "id": range(row_count),
            "x": x,
            "w": w,
            "y": purchased,
            "margin": 20 * rng.random(row_count),
        }
    )


def build_without_model(data, **options):
    return build_report(
        data, treatment="w", outcome="y", **{"features": ["x"], "value": 10} | options
    )


def test_assign_tree_policy_outcome_costs_match_budget():
    data = make_responder_data()
    report = build_without_model(data, cost_per_outcome=2, budget=2_000)
    is_treated = report.assign(data, id="id").treatment == "1"
    assert is_treated.mean() == pytest.approx(
        report.results.policy.recommendation.share_treated, rel=0.05
    )
    assert 2 * np.where(data.x > 0.7, 0.85, 0.05)[is_treated].sum() == pytest.approx(
        2_000, rel=0.05
    )


def test_assign_without_model_uses_tree_policy():
    data = make_responder_data()
    report = build_without_model(data, cost=1, budget=2_000)
    assert data.x[report.assign(data, id="id", top=0.1).treatment == "1"].min() > 0.65
    assert (report.assign(data.query("x > 0.7"), id="id").treatment == "1").sum() > 1_900


def test_assign_top_with_budget_selects_highest_values():
    data = make_responder_data()
    report = build_without_model(data, features=[], value="margin", cost=1, budget=500)
    is_treated = report.assign(data, id="id", top=1.0).treatment == "1"
    assert set(data.id[is_treated]) == set(data.nlargest(500, "margin").id)


@pytest.mark.parametrize("seed", range(4))
def test_recommendation_constant_score_selects_treat_all(seed):
    data = make_experiment(seed=seed).assign(score=0.5)
    policy = build_report(data, **ROLES, value=1, cost=0.1, budget=80).results.policy
    assert policy.recommendation.rule == "everybody"


def test_next_holdout_small_audience_requires_both_groups():
    report = build_report(make_experiment(mean=9), **ROLES, value=1, cost=1, budget=25)
    plan = report.results.policy.recommendation.next_holdout
    assert (plan.recommended, plan.needed) == (25, 60)


def test_review_ids_without_leading_zeros_raise_input_error(report, campaign):
    assignments, outcomes = campaign
    with pytest.raises(InputError, match=r"another spelling, such as '000\d' as '\d'"):
        report.review(
            assignments.assign(id=assignments.id.map("{:04}".format)),
            outcomes,
            id="id",
            absent_means=0,
        )


def test_review_mismatched_outcome_type_raises_error():
    data = make_responder_data()
    assignments = (report := build_without_model(data, cost=1)).assign(data, id="id", holdout=0.3)
    with pytest.raises(UsageError, match="takes 0 or 1"):
        report.review(assignments, data[data.y], id="id", absent_means=7)
    labeled_report = build_without_model(
        data.replace({"y": {True: "retained", False: "lost"}}), cost=1, positive_class="retained"
    )
    with pytest.raises(InputError, match="is 'retained', the report's --positive-class"):
        labeled_report.review(assignments.drop(columns="report"), data, id="id")
