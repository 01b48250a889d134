"""Generated reports that several test modules share, each built once."""

import io
from functools import cache

from PIL import Image

from report_builder import Report, build_report, demo_campaign
from report_builder.config.settings import ReportStyle, parse_group
from report_builder.demo import DEMO_OPTIONS

ROWS = 12_000
OPTIONS = DEMO_OPTIONS | {"budget": 9_000, "author": "Growth team", "notes": "One.\nTwo."}
FOLLOW_UPS = {
    "outcome": ["purchase", "spend"],
    "guardrail": "complaint",
    "by": "channel",
    "cap": 0.99,
}
SMALL = {"treatment": "offer", "control": "No offer", "outcome": "purchase"}


def make_logo(mode="RGBA", image_format="PNG", size=(90, 30)):
    Image.new(mode, size, "teal").save(content := io.BytesIO(), image_format)
    return content.getvalue()


@cache
def get_full_report():
    """Return a report with two treatments and every option that adds to the page."""
    previous_report = build_report(
        demo_campaign(ROWS, seed=1), **OPTIONS | {"features": [], "title": "May"}
    )
    return build_report(
        make_multi_outcome_data(),
        **OPTIONS | FOLLOW_UPS,
        previous=previous_report,
        logo=make_logo(),
    )


def make_multi_outcome_data():
    data = demo_campaign(ROWS)
    return data.assign(spend=data.purchase * data.basket_value, complaint=data.customer % 50 == 0)


@cache
def get_many_treatments_report():
    """Return a report with ten treatments whose long names differ only in the middle."""
    data = demo_campaign(11_000)
    prefix, suffix = "Spring retention e-mail" + ", long" * 25, "with a voucher" + " for all" * 5
    names = [f"{prefix} variant {index} {suffix}" for index in range(10)]
    data["offer"] = [[*names, "No offer"][index % 11] for index in range(len(data))]
    scores = {"effect": dict.fromkeys(names, "discount_uplift"), "cost": 1, "currency": "EUR"}
    return build_report(data, **DEMO_OPTIONS | scores)


@cache
def get_full_pdf():
    return get_full_report().to_pdf()


@cache
def get_small_report():
    """Return a report without features or scores, which has one chart."""
    return build_report(demo_campaign(900), **SMALL)


def restyle_report(report, **look):
    return Report(report.results, parse_group(ReportStyle, look))
