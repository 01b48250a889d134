import email
import email.policy
import io
import sys
from dataclasses import replace
from email.message import EmailMessage

import pytest
import tools
from PIL import Image
from samples import reports

from report_builder import OutputError, Report, verify_report


def parse_message(content):
    return email.message_from_bytes(content, policy=email.policy.default)


@pytest.fixture(scope="module")
def mail_bytes(tmp_path_factory):
    tools.require_pango()
    return (
        reports.get_full_report().write(tmp_path_factory.mktemp("mail") / "r.eml")[0].read_bytes()
    )


@pytest.fixture
def no_pango(monkeypatch):
    monkeypatch.setitem(sys.modules, "weasyprint", None)


def test_mail_is_well_formed_draft(mail_bytes):
    message = parse_message(mail_bytes)
    assert message["Subject"] == reports.OPTIONS["title"]
    assert set(message) == {"Subject", "X-Unsent", "MIME-Version", "Content-Type"}
    assert [defect for part in message.walk() for defect in part.defects] == []
    assert mail_bytes.isascii()
    assert max(map(len, mail_bytes.split(b"\r\n"))) <= 998


def test_mail_both_bodies_contain_verdict(mail_bytes):
    message, results = parse_message(mail_bytes), reports.get_full_report().results
    plain, page = (message.get_body([subtype]).get_content() for subtype in ("plain", "html"))
    for text in (plain, tools.Page(page).text):
        for answer in results.summary:
            assert answer.short in text
            assert " ".join(answer.sentences) in text
        assert text.index("Expected net gain: $") < text.index(results.summary[0].question)
        assert all(finding.message in text for finding in results.findings[:6])
        assert "Growth team" in text
        assert "attached as report.pdf" in text


def test_mail_html_body_has_only_inline_styles_and_png(mail_bytes):
    message = parse_message(mail_bytes)
    page = tools.Page(message.get_body(["html"]).get_content())
    assert not page.tags & {"svg", "style", "script", "link"}
    assert page.get_attribute_values("class") == []
    images = {
        "cid:" + part["Content-ID"].strip("<>"): Image.open(io.BytesIO(part.get_content()))
        for part in message.walk()
        if part.get_content_maintype() == "image"
    }
    assert sorted(page.get_attribute_values("src")) == sorted(images)
    assert len(page.get_attribute_values("alt")) == len(images) == 4  # the logo and three charts
    for source, image in images.items():
        assert image.format == "PNG"
        assert "logo" in source or image.convert("L").getextrema()[0] < 100


def test_mail_related_part_declares_root_type(mail_bytes):
    (related,) = (
        part for part in parse_message(mail_bytes).walk() if part.get_content_subtype() == "related"
    )
    assert related.get_param("type") == related.get_payload(0).get_content_type() == "text/html"


def test_pdf_without_pango_error_covers_each_platform(no_pango):
    with pytest.raises(OutputError, match=r"apt install.*brew install.*Windows.*pacman -S"):
        reports.get_small_report().to_pdf()


def test_mail_attachment_equals_pdf(mail_bytes):
    (attached,) = parse_message(mail_bytes).iter_attachments()
    assert (attached.get_filename(), attached.get_content_type()) == (
        "report.pdf",
        "application/pdf",
    )
    assert attached.get_content() == reports.get_full_pdf()


def test_mail_without_pango_attaches_static_html(no_pango, tmp_path, caplog):
    message = reports.restyle_report(reports.get_small_report(), interactive=True).to_email()
    assert isinstance(message, EmailMessage)
    assert "Pango" in caplog.text
    (attached,) = parse_message(message.as_bytes()).iter_attachments()
    path = tmp_path / attached.get_filename()
    path.write_bytes(attached.get_payload(decode=True))
    assert path.name == "report.html"
    assert b"<script" not in path.read_bytes()
    assert verify_report(path).ok


@pytest.mark.parametrize("letter", ["割", '"'])
def test_mail_body_with_long_text_is_under_80_kb(no_pango, letter):
    results, long_text = reports.get_small_report().results, letter * 1_000
    answers = tuple(
        replace(answer, short=long_text, sentences=(long_text,) * 9) for answer in results.summary
    )
    findings = (replace(reports.get_full_report().results.findings[0], message=long_text),) * 200
    verbose_report = Report(replace(results, summary=answers, findings=findings))
    message = reports.restyle_report(
        verbose_report, title=long_text, author=long_text, notes=long_text * 20
    ).to_email()
    body = message.get_body(["html"])
    assert len(body.as_bytes()) < 80_000
    assert "194 more findings" in body.get_content()
