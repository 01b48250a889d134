"""Font checks for the PDF: charts are measured in their font, and no glyph is missing."""

from functools import cache
from typing import Any

from .. import formatting
from ..errors import OutputError
from ..results.report import Results
from .chart_rendering import RenderedCharts, render_charts
from .weasyprint_internals import find_missing_characters, get_font_families

# vl-convert bundles the first, and measures text in it unless a spec names another font.
METRIC_COMPATIBLE_FONTS = ("Liberation Sans", "Arial", "Arimo", "Helvetica")


def match_installed_font(results: Results, charts: RenderedCharts) -> RenderedCharts:
    """Return `charts`, rendered again if WeasyPrint would use a font with other metrics."""
    from .charts.components.theme import FONT

    family = _resolve_font_family(FONT)
    return charts if family in METRIC_COMPATIBLE_FONTS else render_charts(results, font=family)


@cache
def _resolve_font_family(css_families: str) -> str:
    """Return the installed font that WeasyPrint selects for `css_families`."""
    import weasyprint

    document = weasyprint.HTML(string=f'<p style="font-family: {css_families}">a').render()
    document.write_pdf()
    require_glyphs(document)
    return get_font_families(document)[0]


def require_glyphs(document: Any) -> None:
    """Raise `OutputError` if the written `document` has a character that no font covers."""
    if code_points := find_missing_characters(document):
        characters = formatting.listed([f"{chr(code)} (U+{code:04X})" for code in code_points], 12)
        raise OutputError(
            f"No installed font has {characters}, so the PDF would show boxes and not be PDF/A. "
            "Install a font that has them (Debian or Ubuntu: apt install fonts-liberation "
            "fonts-noto-core fonts-noto-cjk fonts-noto-color-emoji), or write .html, which uses "
            "the browser's fonts."
        )
