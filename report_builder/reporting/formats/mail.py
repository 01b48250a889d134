"""The verdict and the main charts as an e-mail, with the full report attached."""

import email.policy
import logging
from dataclasses import replace
from email.message import EmailMessage
from typing import Any

from ... import formatting
from ...errors import OutputError
from .. import render_workers, svg
from ..messages.decision import build_decision
from ..messages.restyling import restyle_results
from ..templating import get_title, render_template
from . import RenderContext

MAIN_CHARTS = ("summary", "review", "uplift", "net_gain")
MAX_PANELS = 3
CONTENT_ID_DOMAIN = "causal-report.invalid"  # the default would disclose the host name


def render_report(context: RenderContext) -> bytes:
    return build_message(context).as_bytes()


@render_workers.use_workers()
def build_message(context: RenderContext) -> EmailMessage:
    """Return the message, without a sender or recipient."""
    results, look, charts = context.results, context.look, context.get_charts()
    filename, mime_type, attachment = _render_attachment(context)
    # Gmail and Outlook drop SVG, and Gmail drops images that are not MIME parts.
    images = {
        name: render_workers.call_renderer(svg.render_png, charts[name].chart.to_spec(columns=1))
        for name in MAIN_CHARTS
        if name in charts and len(charts[name].panels) <= MAX_PANELS
    } | ({"logo": look.logo.png} if look.logo else {})
    variables = {
        "images": {name: f"cid:{name}@{CONTENT_ID_DOMAIN}" for name in images},
        "attachment": filename,
    }
    message = EmailMessage(email.policy.SMTP.clone(cte_type="7bit"))
    subject = (
        get_title(results, look)
        if look.title
        else build_decision(restyle_results(results, look)).text
    )
    # "=?" would start an RFC 2047 encoded word, which can hide a line break.
    message["Subject"] = formatting.shorten(subject.replace("=?", "= ?"), 200)
    message["X-Unsent"] = "1"  # makes Outlook open it as a draft
    message.set_content(render_template("mail.txt", results, look, **variables))
    message.add_alternative(render_template("mail.html", results, look, **variables), "html")
    body: Any = message.get_body(["html"])
    for name, png in images.items():
        cid = f"<{name}@{CONTENT_ID_DOMAIN}>"
        body.add_related(png, "image", "png", cid=cid, filename=f"{name}.png", disposition="inline")
        body.set_param("type", "text/html")  # RFC 2387 requires the type of the root part
    # Attached as bytes: a text part would get new line endings, which changes its checksum.
    message.add_attachment(attachment, *mime_type.split("/"), filename=filename)
    return message


def _render_attachment(context: RenderContext) -> tuple[str, str, bytes]:
    """Return the file name, MIME type and content of the PDF, or of the HTML if the PDF fails."""
    try:
        return "report.pdf", "application/pdf", context.render_format(".pdf")
    except OutputError as error:
        static_look = replace(context.look, interactive=False)  # mail filters block scripts
        page = replace(context, look=static_look).render_format(".html")
        logging.getLogger(__name__).warning("The mail has HTML attached, not a PDF. %s", error)
        return "report.html", "text/html", page
