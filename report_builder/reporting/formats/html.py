"""The report as one self-contained HTML page."""

from typing import Any

from ...results.storage import serialization
from ...results.storage.checksums import embed_html_checksum
from ..chart_rendering import render_charts
from ..messages.restyling import restyle_results
from ..templating import render_template
from . import RenderContext


def render_report(context: RenderContext) -> bytes:
    results, look = context.results, context.look
    charts = (
        render_charts(restyle_results(results, look), dense=True)
        if look.interactive
        else context.get_charts()
    )
    document = serialization.to_document(results, look)
    page = render_template(
        "page.html", results, look, charts=charts, digest=document["digest"], for_pdf=False
    )
    specs = {
        name: rendered.chart.to_spec()
        for name, rendered in charts.items()
        if f'id="chart-{name}"' in page
    }
    # Inserted here rather than in a template, so that a template override cannot drop the data.
    data = _embed_json(serialization.HTML_ELEMENT_ID, document) + _embed_json(
        "causal-report-charts", specs
    )
    if look.interactive:
        data += f"<script>{render_template('interactive.js', results, look)}</script>\n"
    offset = page.rfind("</body>") if "</body>" in page else len(page)
    return embed_html_checksum(page[:offset] + data + page[offset:])


def _embed_json(element_id: str, value: Any) -> str:
    """Return a <template> with `value` as JSON, escaped so that HTML parsing leaves it as is."""
    text = serialization.serialize_json(value)
    for character in "<>&":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return f'<template id="{element_id}">{text}</template>\n'
