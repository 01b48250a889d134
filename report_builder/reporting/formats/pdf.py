"""The HTML page as a tagged PDF/A-3, with the results attached as JSON."""

import contextlib
import datetime
import io
from typing import Any

from ...errors import OutputError
from ...results.storage import serialization
from ...results.storage.checksums import embed_pdf_checksum
from .. import fonts
from ..messages.restyling import restyle_results
from ..templating import TEMPLATE_DIRECTORY, render_template
from ..weasyprint_internals import add_metadata, disable_image_interpolation
from . import RenderContext


def require_weasyprint() -> Any:
    """Return the weasyprint module, or raise `OutputError` if it cannot load Pango."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # a failed import prints a banner
            import weasyprint
    except (ImportError, OSError) as error:
        raise OutputError(
            "PDF output requires the Pango library, which was not found. Install it (Debian or "
            "Ubuntu: apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0 "
            "fonts-liberation; macOS: brew install pango; Windows: install MSYS2, and in its "
            "UCRT64 shell run pacman -S mingw-w64-ucrt-x86_64-pango), or write .html instead."
        ) from error
    return weasyprint


def render_report(context: RenderContext) -> bytes:
    weasyprint, results, look = require_weasyprint(), context.results, context.look
    saved_report = serialization.to_document(results, look)
    charts = fonts.match_installed_font(restyle_results(results, look), context.get_charts())
    page = render_template(
        "page.html", results, look, charts=charts, digest=saved_report["digest"], for_pdf=True
    )
    created = datetime.datetime.fromisoformat(results.provenance.created)
    attachment = weasyprint.Attachment(
        string=serialization.serialize_json(saved_report),
        name=serialization.PDF_ATTACHMENT_NAME,
        description="The results of this report",
        created=created,
        modified=created,
        relationship="Data",
    )
    data_url_fetcher = weasyprint.URLFetcher(allowed_protocols=["data"])
    options = {"pdf_variant": "pdf/a-3b", "pdf_tags": True, "output_intent": "srgb"}
    document = weasyprint.HTML(string=page, url_fetcher=data_url_fetcher).render(**options)
    add_metadata(document, (TEMPLATE_DIRECTORY / "pdf-ua.xmp").read_bytes())
    pdf = document.write_pdf(
        finisher=disable_image_interpolation, attachments=[attachment], **options
    )
    fonts.require_glyphs(document)
    return embed_pdf_checksum(pdf)
