"""The results, the style and their digest as JSON."""

from ...results.storage import serialization
from . import RenderContext


def render_report(context: RenderContext) -> bytes:
    return serialization.serialize_json(
        serialization.to_document(context.results, context.look)
    ).encode()
