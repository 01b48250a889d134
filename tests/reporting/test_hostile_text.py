import email
import email.policy
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import tools
from samples import reports

from report_builder import build_report, demo_campaign, load_report, verify_report
from report_builder.formatting import one_line

MARKUP = "<xss>\"'</title></style></template><script>xss=1</script><!--"
TITLE = f"{MARKUP} {{{{ 7*7 }}}} {{% raw %}} &amp;\r\nBcc: x =?utf-8?q?a=0ACc:_x?= \x1b[2J"
FIRST, SECOND = "<xss>'\"\\{{7*7}}{}", "a.b[0]\n</svg><xss>&lt;"
CONTROL, OUTCOME, FEATURE = "<xss on=1>", '" xss="1', "f.g['h']<xss>\n{#"


@pytest.fixture(scope="module")
def report():
    groups = {"Discount": FIRST, "Reminder": SECOND, "No offer": CONTROL}
    columns = {"purchase": OUTCOME, "channel": FEATURE, "response_score": "<xss>'\\r"}
    data = demo_campaign(3_000).replace({"offer": groups, "channel": {"app": "]]><xss>\u2028`"}})
    return build_report(
        data.rename(columns=columns),
        treatment="offer",
        control=CONTROL,
        outcome=OUTCOME,
        effect={FIRST: "discount_uplift", SECOND: "reminder_uplift"},
        features=[FEATURE, "days_inactive"],
        rival=columns["response_score"],
        by=FEATURE,
        unit="<xss>{}",
        currency="'<xss>",
        label={"days_inactive": MARKUP + "{x}"},
        value=60,
        cost=1,
        title=TITLE,
        author=MARKUP,
        notes=f"{MARKUP}\ncausal-report-sha256:{'0' * 64}",
    )


@pytest.fixture(scope="module")
def output_paths(report, tmp_path_factory):
    tools.require_pango()
    directory = tmp_path_factory.mktemp("hostile")
    return report.write(directory / "r.pdf", directory / "r.eml")


def assert_text_is_escaped(source):
    page = tools.Page(source)
    assert not page.tags & {"xss", "script"}
    assert page.get_attribute_values("xss") == []
    for text in (TITLE, FIRST, SECOND, OUTCOME):
        assert one_line(text) in page.text


def test_html_hostile_text_is_escaped_and_round_trips(report, tmp_path):
    (path,) = report.write(tmp_path / "r.html")
    assert_text_is_escaped(path.read_text("utf-8"))
    assert verify_report(path).ok
    assert load_report(path).results == report.results
    assert load_report(path).look.title == TITLE


def test_pdf_hostile_text_is_literal(output_paths):
    text = "".join(tools.extract_pdf_text(output_paths[0]).split())
    for expected in (TITLE, FIRST, SECOND, FEATURE):
        assert one_line(expected).replace(" ", "").replace("-", "") in text.replace("-", "")
    assert verify_report(output_paths[0]).ok


def test_mail_hostile_text_adds_no_header_or_markup(output_paths):
    message = email.message_from_bytes(output_paths[1].read_bytes(), policy=email.policy.default)
    assert set(message) == {"Subject", "X-Unsent", "MIME-Version", "Content-Type"}
    assert message["Subject"] == one_line(TITLE).replace("=?", "= ?")
    assert_text_is_escaped(message.get_body(["html"]).get_content())
    assert message.get_body(["plain"]).get_content().splitlines()[0] == one_line(TITLE)


def test_interactive_charts_hostile_text_is_not_executed(report, tmp_path):
    with tools.launch_chromium() as browser:
        (path,) = reports.restyle_report(report, title=TITLE, interactive=True).write(
            tmp_path / "r.html"
        )
        page = browser.new_page()
        page.goto(path.as_uri())
        assert "<xss>" in page.inner_text("#chart-randomization output")
        assert page.locator("xss").count() == 0
        assert page.evaluate("window.xss") is None


def test_style_option_with_surrogates_verifies(tmp_path):
    report = reports.restyle_report(reports.get_small_report(), title="caf\udce9", notes="\udcff")
    for path in report.write(tmp_path / "r.html", tmp_path / "r.json"):
        assert verify_report(path).ok


def test_pdf_external_resources_are_not_fetched(tmp_path):
    tools.require_pango()
    requests = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    (secret := tmp_path / "secret.txt").write_text("secret")
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        markup = (
            f'<img alt="a" src="http://127.0.0.1:{server.server_port}/a.png">'
            f'<link rel="attachment" href="{secret.as_uri()}">'
        )
        # Nothing may be fetched, even if a template leaves markup unescaped.
        (tmp_path / "page.html").write_text('<html lang="en">{{ look.notes | safe }}')
        pdf = reports.restyle_report(
            reports.get_small_report(), notes=markup, templates=tmp_path
        ).to_pdf()
        server.shutdown()
    assert requests == []
    assert list(tools.read_pdf(pdf).attachments) == ["results.json"]
