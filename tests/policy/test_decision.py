"""Every output agrees with the saved decision."""

import html
import re

import numpy as np
import pytest
import tools
from experiments import (
    FEATURES,
    ROLES,
    TWO_TREATMENT_EFFECTS,
    make_experiment,
    make_two_treatment_experiment,
)

from report_builder import InputError, Skipped, build_report, load_report
from report_builder.cli import main
from report_builder.reporting.templating import render_template

pytestmark = pytest.mark.quick


def build_random_report(seed):
    """Return a report on a random design, with random prices and faults, and its data."""
    rng = np.random.default_rng(seed)
    options = dict(ROLES)
    if seed % 4 == 3:
        data = make_two_treatment_experiment(2_000, seed)
        options |= TWO_TREATMENT_EFFECTS
    else:
        mean, slope = rng.choice([-0.3, 0.1, 0.6]), rng.choice([0.01, 0.5])
        confounding = 5 if seed % 8 == 1 else rng.choice([0, 0, 0.7])
        data = make_experiment(2_000, seed, confounding=confounding, mean=mean, slope=slope)
    data = data.assign(id=data.index, harm=data.b + (data.w == data.w.max()))
    for probability, extra in [
        (1 if seed % 8 == 1 else 0.5, {"features": FEATURES}),
        (0.3, {"effect": None}),
        (0.5 * (seed % 4 == 2), {"propensity": "chance"}),
        (0.3, {"value": 2, "cost": 0.4, "budget": 150}),
        (0.6, {"value": 1, "cost": 0.3}),
        (0.25, {"guardrail": "harm"}),
    ]:
        options |= extra if rng.random() < probability else {}
    return build_report(data, **options), data


def get_headline(report):
    summary = render_template("sections/summary.html", report.results, report.look, **BARE_PAGE)
    return tools.Page(re.search(r'<h2 id="decision">.*?</h2>', summary)[0]).text


BARE_PAGE = {"charts": {}, "for_pdf": False}


@pytest.mark.filterwarnings("ignore:Critical finding")
@pytest.mark.parametrize("seed", range(20))
def test_all_outputs_agree_with_decision(seed, tmp_path, capsys):
    report, data = build_random_report(seed)
    decision, policy = report.results.decision, report.results.policy
    [path] = report.write(tmp_path / "report.json")
    assert load_report(path).results.decision == decision

    headline = get_headline(report)
    assert main(["render", str(path), "-o", str(tmp_path / "copy.json")]) == 0
    mail = render_template("mail.txt", report.results, report.look, images={}, attachment="")
    for text in (capsys.readouterr().out, html.unescape(mail)):
        assert headline in " ".join(text.split())
    assert ("cannot support" in headline) == decision.is_withheld
    assert headline.startswith("Best guess") == (decision.evidence == "best guess")
    is_unchecked = decision.design == "unchecked" and not decision.is_withheld
    assert ("Randomization not checked" in headline) == is_unchecked
    assert is_unchecked or report.results.summary[2].short != "Not checked." or decision.is_withheld
    answer = report.results.summary[-1].short
    assert answer.startswith("Best guess") == (decision.evidence == "best guess")

    tables = report.tables
    assert tables["decision"].action.item() == decision.action
    if decision.is_withheld or isinstance(policy, Skipped):
        assert tables["simple_rules"].empty and decision.rule is None
        with pytest.raises(InputError):
            report.assign(data, id="id")
        return
    total = decision.gain.value * decision.audience
    assert tables["decision"].total_gain_value.item() == pytest.approx(total)
    rules = {"model": policy, "short": policy.short_rule, "everybody": policy.best_simple_rule}
    if rule := rules.get(decision.rule):
        assert (rule.gain, rule.share_treated) == (decision.gain, decision.share_treated)
    if decision.harms_guardrail:
        with pytest.raises(InputError, match="harm"):
            report.assign(data, id="id")
    assignments = report.assign(data, id="id", force=decision.harms_guardrail)
    is_treated = assignments.treatment.isin(decision.treatments)
    assert (is_treated == (assignments.chance > 0)).all()
    assert is_treated.mean() == pytest.approx(decision.share_treated, abs=0.02)
    assert assignments.expected_gain.sum() == pytest.approx(total, rel=0.1)


@pytest.mark.parametrize("finding_id", ["positivity_violated", "evaluated_on_training_rows"])
def test_withheld_decision_recommends_nothing_anywhere(finding_id):
    data = make_experiment(3_000, confounding=5 * (finding_id == "positivity_violated"))
    data = data.assign(y=data.y + 2 * data.a * data.w, harm=data.a + data.w)
    extra = {"train": data} if finding_id == "evaluated_on_training_rows" else {}
    options = {"value": 1, "cost": 0.1, "by": "kind", "guardrail": "harm", "rival": "b"}
    report = build_report(data, **ROLES, features=FEATURES, **options, **extra)
    assert report.results.decision.blocking_findings == (finding_id,)
    assert not isinstance(report.results.policy, Skipped)
    text = tools.Page(report.to_html()).text
    assert not re.search(r"Best guess|[Rr]ecommended|would gain|Follow the", text)


def test_guardrail_rise_is_sized_for_audience():
    data = make_experiment(mean=3)
    data["harm"] = np.random.default_rng(1).random(len(data)) < 0.1 + 0.2 * data.w
    for prices in ({"value": 1, "cost": 1}, {"effect": None}):
        report = build_report(data, **ROLES | prices, guardrail="harm", audience=50_000)
        summary = render_template("sections/summary.html", report.results, report.look, **BARE_PAGE)
        count = re.search(r"expect ([\d,]+) more rows with “harm”", summary)[1]
        assert int(count.replace(",", "")) == pytest.approx(10_000, rel=0.15)


def test_harmful_treatment_is_named():
    data = make_two_treatment_experiment()
    data["y"] -= 3 * (data.w == "B")
    report = build_report(data, **ROLES | {"effect": None}, value=1, cost=0.1)
    assert report.results.decision.harmful_treatments == ("B",)
    summary = render_template("sections/summary.html", report.results, report.look, **BARE_PAGE)
    assert "Note that B does harm." in summary


def test_tie_with_treating_everybody_selects_everybody():
    """The score is noise, and leaves out a few rows that all just break even."""
    leads = []
    for seed in range(8):
        data = make_experiment(2_000, seed, slope=0)
        data["y"] -= 0.4 * data.w * (is_left_out := data.a < -1.6)
        data["score"] = np.where(is_left_out, 0, 0.5)
        policy = build_report(data, **ROLES, value=1, cost=0.1).results.policy
        if 0 < (lead := policy.best_simple_rule.model_advantage).value < 0.9 * lead.se:
            leads.append(policy.recommendation.rule)
    assert leads and set(leads) == {"everybody"}


def test_budget_limits_quoted_shares_and_flags_table_rows():
    report = build_report(make_experiment(), **ROLES, value=1, cost=0.1, budget=100)
    steps = report.tables["net_gain"]
    assert steps.within_budget.tolist() == (steps.total_cost <= 100).tolist()
    text = tools.Page(report.to_html()).text
    assert "Within the budget, in hindsight the top 20% did best" in text
    assert "30% (over budget)" in text
