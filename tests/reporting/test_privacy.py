import email
import email.policy
import json

import numpy as np
import pytest
import tools
from samples import reports

from report_builder import build_report, demo_campaign

ROWS = 4_000
IDENTIFIERS = ("zqname", "zqmail", "zqhouse", "zqid", "zqrare", "zqtown", "7654321", "7,654,321")
OPTIONS = reports.SMALL | {
    "effect": "discount_uplift",
    "features": ["name", "email", "town", "basket_value", "channel", "days_inactive"],
    "cluster": "household",
    "value": 60,
    "cost": 3,
}


def make_personal_data(seed, confounded):
    """Return data with identifiers, and a 9-row category with extreme scores and outcomes."""
    data = demo_campaign(ROWS, seed).replace({"offer": {"Reminder": "Discount"}})
    numbers, rng = np.arange(ROWS), np.random.default_rng(seed)
    data["customer"] = [f"zqid-{seed}-{number}" for number in numbers]
    data["name"] = [f"Zqname {number // 3}" for number in numbers]
    data["email"] = [f"zqmail{number}@example.org" for number in numbers]
    data["household"] = [f"zqhouse{number // 20}@example.org" for number in numbers]
    data["town"] = rng.choice(["Northfield", "Southfield"], ROWS)
    data.loc[9:100, "town"] = [f"Zqtown {number // 4}" for number in range(92)]
    data.loc[:8, ["town", "discount_uplift", "purchase", "offer"]] = ["Zqrare", 0.9, 1, "Discount"]
    data.loc[0, "basket_value"] = 7654321
    if confounded:
        data.loc[(data.town == "Northfield") & (rng.random(ROWS) < 0.99), "offer"] = "Discount"
    return data


@pytest.fixture(scope="module", params=[False, True], ids=["randomized", "without overlap"])
def report(request):
    return build_report(
        make_personal_data(0, request.param), train=make_personal_data(1, request.param), **OPTIONS
    )


def find_leaks(text):
    return [identifier for identifier in IDENTIFIERS if identifier in text.lower()]


def test_html_json_and_tables_contain_no_identifier(report):
    page = report.to_html()
    assert "Northfield" in page or "Southfield" in page  # common labels do show
    assert find_leaks(page) == []
    assert find_leaks(report.to_json()) == []
    assert find_leaks("".join(table.to_csv() for table in report.tables.values())) == []


def test_mail_and_pdf_contain_no_identifier(report, tmp_path):
    tools.require_pango()
    pdf, mail = report.write(tmp_path / "r.pdf", tmp_path / "r.eml")
    assert find_leaks(tools.extract_pdf_text(pdf)) == []
    assert (
        find_leaks(tools.read_pdf(pdf.read_bytes()).attachments["results.json"][0].decode()) == []
    )
    message = email.message_from_bytes(mail.read_bytes(), policy=email.policy.default)
    assert (
        find_leaks(
            "".join(message.get_body([subtype]).get_content() for subtype in ("plain", "html"))
        )
        == []
    )


def test_saved_results_have_no_row_level_arrays(report):
    def iter_lengths(value):
        children = value.values() if isinstance(value, dict) else value
        if isinstance(value, list | dict):
            yield len(value)
            yield from (length for child in children for length in iter_lengths(child))

    assert max(iter_lengths(json.loads(report.to_json()))) <= 200
    shares = report.results.treatments[0].empirical.curves.shares
    assert np.diff([0, *shares]).min() * ROWS >= 10 - 1e-6


@pytest.mark.parametrize(("row_count", "is_shown"), [(9, False), (10, True)])
def test_category_below_ten_rows_is_hidden(row_count, is_shown):
    data = demo_campaign(600).replace({"offer": {"Reminder": "Discount"}})
    data.loc[: row_count - 1, ["channel", "offer"]] = ["Zqrare", "No offer"]
    saved = build_report(data, features=["channel"], **reports.SMALL).to_json()
    assert ("Zqrare" in saved) == is_shown


@pytest.mark.parametrize(("household_count", "is_shown"), [(1, False), (2, True)])
def test_category_in_single_cluster_is_hidden(household_count, is_shown):
    data = demo_campaign(2_000).replace({"offer": {"Reminder": "Discount"}})
    data["household"] = data.index // 50
    data.loc[: 50 * household_count - 1, ["channel", "discount_uplift"]] = ["Zqhouse 1", 0.9]
    saved = build_report(data, **OPTIONS | {"features": ["channel"]}).to_json()
    assert ("Zqhouse" in saved) == is_shown
