import base64
import io

import pytest
import tools
from PIL import Image
from samples import reports

from report_builder import OutputError, UsageError, load_report, verify_report
from report_builder.cli import main
from report_builder.config.settings import ReportStyle, parse_group

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="60" height="20"><path d="M0 0h60v20z"/></svg>'


def make_styled_report(**look):
    return reports.restyle_report(reports.get_small_report(), **look)


def extract_logo(page):
    (source,) = tools.Page(page).get_attribute_values("src")
    return Image.open(io.BytesIO(base64.b64decode(source.removeprefix("data:image/png;base64,"))))


def test_config_file_style_options_are_applied(tmp_path):
    reports.demo_campaign(900).to_csv(tmp_path / "data.csv", index=False)
    (tmp_path / "logo.svg").write_text(SVG)
    (tmp_path / "house").mkdir()
    (tmp_path / "house" / "custom.css").write_text("h1 { letter-spacing: 1px; }")
    (tmp_path / "team.toml").write_text(
        'treatment = "offer"\ncontrol = "No offer"\noutcome = "purchase"\noutput = "r.html"\n'
        'author = "Growth team"\nnotes = "First.\\n\\nSecond."\nlogo = "logo.svg"\n'
        'accent = "#C30"\ntemplates = "house"\n'
    )
    assert main(["build", str(tmp_path / "data.csv"), "--config", str(tmp_path / "team.toml")]) == 0
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Growth team · 900 rows" in tools.Page(page).text
    assert "<p>First.</p>" in page
    assert "<p>Second.</p>" in page
    assert "--brand: #cc3300" in page
    assert "letter-spacing: 1px" in page
    assert extract_logo(page).size == (240, 80)


def test_logo_oversized_is_downscaled():
    page = make_styled_report(logo=reports.make_logo("RGB", "JPEG", (3_000, 600))).to_html()
    assert extract_logo(page).size == (480, 96)


@pytest.mark.parametrize(("paper", "points"), [(None, [595, 842]), ("letter", [612, 792])])
def test_paper_option_sets_page_size(paper, points):
    tools.require_pango()
    for page in tools.read_pdf(make_styled_report(paper=paper).to_pdf()).pages:
        assert [round(page.mediabox.width), round(page.mediabox.height)] == points


def test_sections_option_filters_and_orders():
    page = tools.Page(make_styled_report(sections="methods, performance").to_html())
    sections = [attributes["id"] for tag, attributes in page.elements if tag == "section"]
    assert sections == ["summary", "findings", "answers", "not-computed", "methods", "performance"]
    assert {link[1:] for link in page.get_attribute_values("href") if link[0] == "#"} <= set(
        page.get_attribute_values("id")
    )


def test_custom_template_extends_or_replaces_default(tmp_path):
    (tmp_path / "sections").mkdir()
    (tmp_path / "sections" / "methods.html").write_text("<p>All {{ results.n_rows }} rows.</p>")
    (tmp_path / "page.html").write_text(
        '{% extends "default/page.html" %}{% block footer %}Internal{% endblock %}'
    )
    text = tools.Page(make_styled_report(templates=tmp_path).to_html()).text
    assert text.endswith("All 900 rows. Internal")
    assert "Does the treatment work?" in text
    assert "Internal" not in reports.get_small_report().to_html()


def test_custom_page_template_loads_and_verifies(tmp_path):
    (tmp_path / "page.html").write_text("<h1>{{ title }}</h1>")
    (path,) = make_styled_report(templates=tmp_path).write(tmp_path / "r.html")
    assert verify_report(path).ok
    assert load_report(path).results == reports.get_small_report().results


@pytest.mark.parametrize("source", ["\n{{ no_such_name }}", "\n{% if %}", "\n{{ 1 / 0 }}"])
def test_custom_template_error_names_file_and_line(source, tmp_path):
    (tmp_path / "page.html").write_text(source)
    with pytest.raises(OutputError, match=r"template page\.html, line 2 failed"):
        make_styled_report(templates=tmp_path).write(tmp_path / "r.html")
    assert not (tmp_path / "r.html").exists()


@pytest.mark.parametrize(
    ("look", "message"),
    [
        ({"accent": "red; }"}, "--accent takes a colour"),
        ({"paper": "A9"}, "'A4', 'Letter'"),
        ({"sections": "policy,polcy"}, "'performance', 'policy'"),
        ({"logo": "no-such-logo.png"}, "--logo takes a file that can be read"),
        ({"logo": reports.make_logo()[:45]}, "--logo takes an undamaged"),
        ({"templates": "no-such-directory"}, "an existing directory"),
        ({"notes": "x" * 20_001}, "at most 20,000 characters"),
    ],
)
def test_style_option_invalid_raises_usage_error(look, message):
    with pytest.raises(UsageError, match=message):
        parse_group(ReportStyle, look)
