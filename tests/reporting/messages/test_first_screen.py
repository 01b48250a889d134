"""The decision, the four answers, and the user's terminology."""

import re
from pathlib import Path

import pytest
import tools
from experiments import FEATURES, ROLES, make_experiment
from samples import reports

from report_builder import UsageError, build_report, load_report, verify_report
from report_builder.config.settings import ReportStyle
from report_builder.results.terminology import Terminology

pytestmark = pytest.mark.quick
DATA = make_experiment(3_000)
BINARY_DATA = DATA.assign(y=DATA.y > 0.5, score=DATA.score / 4)
TERMINOLOGY = {
    "unit": "patient",
    "currency": "€",
    "label": {"y": "recovery", "w": "the drug", "a": "age"},
}
PRICES = {"value": 10, "cost": 5}
CASES = {
    "everybody": (DATA.assign(y=DATA.y + 3 * DATA.w), PRICES, "Give the drug to every patient."),
    "the model": (DATA, PRICES, r"Give the drug to the \d\d% of patients that the model picks\."),
    "nobody": (DATA, {"value": 1, "cost": 9}, r"Treat nobody\..* would lose €"),
    "unpriced": (BINARY_DATA, {}, r"Expected: [\d,]+ more patients with recovery \(from "),
    "lower is better": (
        BINARY_DATA.assign(y=~BINARY_DATA.y, score=-BINARY_DATA.score),
        {"lower_is_better": True},
        r"fewer patients with recovery .*Lower is better\.",
    ),
    "no model": (DATA, {"effect": None}, "if the gain is worth its cost.*Next step: state"),
    "harm": (DATA.assign(y=-DATA.y), {"effect": None}, "Do not give the drug: it does harm."),
    "unclear": (
        DATA.assign(y=DATA.b),
        {"effect": None},
        "cannot tell whether the drug works.*Next step",
    ),
    "not random": (
        DATA.assign(w=(DATA.score > 0.5) * 1),
        PRICES,
        "cannot support a decision.*Next step",
    ),
    "no overlap": (
        make_experiment(3_000, confounding=5),
        {"features": FEATURES},
        "cannot support a decision",
    ),
    "confounded": (
        make_experiment(confounding=1),
        PRICES | {"features": FEATURES},
        "a hidden factor could",
    ),
    "guardrail": (
        DATA.assign(harm=DATA.w + DATA.b),
        PRICES | {"guardrail": "harm"},
        "raises “harm”, which must not",
    ),
}


def get_first_screen_text(page):
    markup = re.sub(r"<title>.*?</title>", "", page[page.index("<header>") : page.index("<nav")])
    return tools.Page(re.sub(r"</(p|h2|text)>", " ", markup)).text


@pytest.mark.parametrize("name", CASES)
def test_first_screen_states_decision_without_jargon(name):
    data, options, expected = CASES[name]
    page = build_report(data, **ROLES | TERMINOLOGY | options).to_html()
    text = get_first_screen_text(page)
    assert re.search(expected, text)
    assert not re.search(r"\bp [=<]|--|AU(U?C|TOC)|Qini|propensity|positivity|interval", text)
    body_text = tools.Page(page[: page.index('id="provenance"')]).text
    assert not re.search(
        r"\brows?\b|“[yw]”|(gains?|adds?|loses?) −|(?<![\d.])1 percentage points", body_text, re.I
    )


def test_first_screen_shows_assumptions_and_charted_gain():
    text = get_first_screen_text(reports.get_full_report().to_html())
    assert (
        "worth $60; Discount costs $3 per customer and Reminder $0.50; the budget is $9,000" in text
    )
    gain = re.search(r"Expected net gain: (\$[\d,]+) \(from", text)[1]
    assert "(recommended)" in text and f"+{gain}" in text


def test_omissions_shared_reason_listed_once():
    text = tools.Page(
        build_report(DATA, **ROLES | {"effect": None}, features=FEATURES).to_html()
    ).text
    assert text.count("Name their column with --effect") == 1
    assert "Feature importance Not computed" in text


def test_page_omits_unrequested_sections():
    text = tools.Page(build_report(DATA, **ROLES).to_html()).text
    assert not re.search(
        "Other outcomes|Breakdowns|earlier report|capped|Weights|on the treated", text
    )


def test_mail_subject_states_decision_in_custom_terminology():
    message = build_report(CASES["everybody"][0], **ROLES | TERMINOLOGY | PRICES).to_email()
    assert message["Subject"].startswith(
        "Give the drug to every patient. Randomization not checked. Expected net gain: €"
    )
    assert "The drug raises average recovery" in message.get_body(["plain"]).get_content()


def test_saved_report_new_terminology_still_verifies(tmp_path):
    [saved] = build_report(BINARY_DATA, **ROLES, **PRICES, unit="shop").write(tmp_path / "r.json")
    [page] = load_report(saved, **TERMINOLOGY).write(tmp_path / "r.html")
    assert "For 3,000 patients." in get_first_screen_text(load_report(page).to_html())
    assert "shop" not in get_first_screen_text(page.read_text("utf-8"))
    assert verify_report(page, BINARY_DATA).ok


@pytest.mark.parametrize("version", [1, 2])
def test_old_format_renders_decision_and_saved_answers(version):
    report = load_report(Path(__file__).parents[2] / "samples" / f"results-v{version}.json")
    page = report.to_html()
    assert "Expected net gain: " in get_first_screen_text(page)
    assert all(
        sentence in tools.Page(page).text
        for answer in report.results.summary
        for sentence in answer.sentences
    )


@pytest.mark.parametrize(
    "forms",
    [
        "customer customers",
        "company companies",
        "day days",
        "business businesses",
        "person people",
        "branch branches",
    ],
)
def test_unit_singular_or_plural_infers_both_forms(forms):
    for unit in (*forms.split(), forms.replace(" ", "/")):
        words = Terminology().apply_style(ReportStyle(unit=unit))
        assert f"{words.row} {words.rows}" == forms


@pytest.mark.parametrize(
    ("label", "message"), [("kinds=x", "Did you mean 'kind'"), ("kind", "COLUMN=TEXT")]
)
def test_label_invalid_raises_usage_error(label, message):
    with pytest.raises(UsageError, match=message):
        build_report(DATA, **ROLES, label=label)


def test_truncated_treatment_labels_remain_distinct():
    report = reports.get_many_treatments_report()
    page = report.to_html()
    uplift = page[page.index('id="chart-uplift"') : page.index('id="qini-curve"')]
    assert all(f"</span>{treatment.name}</p>" in uplift for treatment in report.results.treatments)
    axis = report.charts["randomization"].to_dict()["layer"][0]["encoding"]["y"]["axis"][
        "labelExpr"
    ]
    assert len(set(re.findall(r'\["[^\]]*\]', axis))) == 10
