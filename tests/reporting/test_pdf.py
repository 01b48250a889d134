import json
import logging
import re
import sys
from xml.sax.saxutils import escape

import pytest
import tools
from samples import reports

from report_builder import OutputError, build_report, demo_campaign
from report_builder.cli import main
from report_builder.config.settings import SECTIONS

NAMES = {"Discount": "割引クーポン", "Reminder": "Напоминание", "No offer": "Témoin"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    tools.require_pango()
    path = tmp_path_factory.mktemp("pdf") / "full.pdf"
    path.write_bytes(reports.get_full_pdf())
    return path


@pytest.fixture(scope="module")
def pdf(path):
    return tools.read_pdf(path.read_bytes())


@pytest.fixture(scope="module")
def non_ascii_report():
    tools.require_pango()
    data = demo_campaign(900).replace({"offer": NAMES})
    return build_report(data, **reports.SMALL | {"control": "Témoin"})


def walk_structure_tree(element):
    yield element
    for child in element["/K"]:
        if hasattr(child, "idnum") and "/S" in child.get_object():
            yield from walk_structure_tree(child.get_object())


def run_with_single_font(tmp_path, *arguments):
    """Run Python as on a machine whose only font is DejaVu Sans."""
    font = tools.find_font_file("DejaVu Sans:style=Book", "fonts-dejavu-core")
    (tmp_path / "fonts").mkdir()
    (tmp_path / "fonts" / "only.ttf").symlink_to(font)
    config, directory = tmp_path / "fonts.conf", escape(str(tmp_path))
    config.write_text(
        f"<fontconfig><dir>{directory}/fonts</dir><cachedir>{directory}/cache</cachedir></fontconfig>"
    )
    return tools.run_python(*arguments, FONTCONFIG_FILE=str(config))


def test_pdf_conforms_to_pdf_a_and_pdf_ua(path, non_ascii_report, tmp_path):
    tools.find_font_file(":lang=ja", "fonts-noto-cjk")
    other = reports.restyle_report(
        non_ascii_report, logo=reports.make_logo("CMYK", "JPEG"), title="Отчёт 報告"
    )
    assert tools.find_verapdf_failures(path, *other.write(tmp_path / "foreign.pdf")) == []


def test_pdf_has_results_attachment_and_metadata(pdf):
    assert json.loads(pdf.attachments["results.json"][0]) == json.loads(
        reports.get_full_report().to_json()
    )
    assert (pdf.metadata.title, pdf.metadata.author) == (reports.OPTIONS["title"], "Growth team")


def test_pdf_first_page_contains_summary(pdf):
    text = "".join(pdf.pages[0].extract_text().split())
    for answer in reports.get_full_report().results.summary:
        assert "".join(f"{answer.question}{answer.short}".split()) in text
    assert "Expectednetgain:$" in text and "Eachbaris" in text and "--" not in text


def test_pdf_pages_are_numbered_and_bookmarked(pdf):
    page_count = len(pdf.pages)
    assert page_count <= 14
    for number, page in enumerate(pdf.pages, 1):
        assert f"{number} / {page_count}" in page.extract_text()
    chapters = {
        bookmark.title: bookmark for bookmark in pdf.outline[1] if not isinstance(bookmark, list)
    }
    for heading in SECTIONS.values():
        number = pdf.get_destination_page_number(chapters[heading])
        assert heading in pdf.pages[number].extract_text()
        assert re.search(rf"{heading}\s+{number + 1}\b", pdf.pages[0].extract_text())


def test_pdf_contains_every_table_value(path):
    cells = re.findall(r"<td[^>]*>([^<]+)", reports.get_full_report().to_html())
    text = tools.extract_pdf_text(path)
    assert len(cells) > 200
    assert [cell for cell in cells if tools.Page(cell).text not in text] == []


def test_pdf_charts_are_vector_figures_with_alt_text(pdf):
    elements = walk_structure_tree(pdf.root_object["/StructTreeRoot"]["/K"][0].get_object())
    alt_texts = [element["/Alt"] for element in elements if element["/S"] == "/Figure"]
    page = tools.Page(reports.get_full_report().to_html())
    labels = [
        attributes["aria-label"]
        for _, attributes in page.elements
        if attributes.get("role") == "img" and "hidden" not in attributes
    ]
    assert alt_texts == ["Logo", *labels]
    assert len(pdf.pages[0].images) == 1  # all pages share their resources, and it is the logo


def test_pdf_pages_are_filled_without_trailing_heading(path, pdf):
    *filled, last = (
        (pixels[:-24] < 200).any(axis=1).nonzero()[0][-1] / len(pixels)  # above the page number
        for pixels in tools.rasterize_pdf(path)
    )
    assert min(filled) > 0.6 and last > 0.35
    headings = set(re.findall(r"<h[23][^>]*><a [^>]*>(.*?)<", reports.get_full_report().to_html()))
    for page in pdf.pages:
        assert page.extract_text().splitlines()[-2].strip() not in headings


def test_pdf_rendering_logs_no_warning(caplog):
    tools.require_pango()
    with caplog.at_level(logging.WARNING):
        reports.get_small_report().to_pdf()
    assert caplog.messages == []


def test_non_ascii_labels_appear_in_html_and_pdf(non_ascii_report, tmp_path):
    tools.find_font_file(":lang=ja", "fonts-noto-cjk")
    page, pdf = non_ascii_report.write(tmp_path / "r.html", tmp_path / "r.pdf")
    for name in NAMES.values():
        assert name in tools.extract_pdf_text(pdf)
        assert name in tools.Page(page.read_text("utf-8")).text


def test_pdf_missing_glyph_error_names_character_and_font(non_ascii_report, tmp_path):
    (saved_path,) = non_ascii_report.write(tmp_path / "r.json")
    target = tmp_path / "r.pdf"
    process = run_with_single_font(
        tmp_path, "-m", "report_builder", "render", saved_path, "-o", target
    )
    assert process.returncode == 1
    assert "割 (U+5272)" in process.stderr
    assert "fonts-noto-cjk" in process.stderr
    assert "Traceback" not in process.stderr
    assert not target.exists()


def test_pdf_without_liberation_measures_charts_in_installed_font(tmp_path):
    tools.require_pango()
    (saved_path,) = reports.get_small_report().write(tmp_path / "r.json")
    script = """
import re, sys
from report_builder import load_report
from report_builder.reporting import chart_rendering, fonts
results = load_report(sys.argv[1]).results
charts = chart_rendering.render_charts(results)
for chart in (charts["summary"], fonts.match_installed_font(results, charts)["summary"]):
    svg = chart.wide
    print(re.search(r'translate.([0-9]+)', svg)[1], re.search('family="(.*?)"', svg)[1])
"""
    process = run_with_single_font(tmp_path, "-c", script, saved_path)
    (narrow, _), (wide, font) = (line.split(" ", 1) for line in process.stdout.splitlines())
    assert font == "DejaVu Sans"
    assert int(wide) > int(narrow)


def test_pdf_without_pango_fails_before_reading_data(monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(sys.modules, "weasyprint", None)
    roles = ["--treatment", "a", "--outcome", "b"]
    assert main(["build", str(tmp_path / "absent.csv"), *roles, "-o", str(tmp_path / "r.pdf")]) == 1
    assert "apt install libpango" in capsys.readouterr().err
    with pytest.raises(OutputError, match="Pango"):
        reports.get_small_report().write(tmp_path / "r.html", tmp_path / "r.pdf")
    assert list(tmp_path.iterdir()) == []
    assert reports.get_small_report().write(tmp_path / "r.html")[0].exists()
