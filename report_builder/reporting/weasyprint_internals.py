"""All uses of WeasyPrint's private API. tests/test_private_parts.py checks that they still work."""

from typing import Any


def get_font_families(document: Any) -> list[str]:
    """Return the font families that `document` uses. Call `write_pdf` first."""
    return [font.family for font in document.fonts.values()]


def find_missing_characters(document: Any) -> list[int]:
    """Return the code points of `document` that have no glyph. Call `write_pdf` first."""
    return sorted({code for font in document.fonts.values() for code in font.missing})


def add_metadata(document: Any, rdf: bytes) -> None:
    """Insert `rdf` into the RDF block, in which WeasyPrint declares only one PDF standard."""
    generate, end_tag = document.metadata.generate_rdf_metadata, b"</rdf:RDF>"
    document.metadata.generate_rdf_metadata = lambda *arguments: generate(*arguments).replace(
        end_tag, rdf + end_tag
    )


def disable_image_interpolation(document: Any, pdf: Any) -> None:
    """Remove /Interpolate, which PDF/A forbids, from images. Used as a `write_pdf` finisher."""
    for pdf_object in pdf.objects:
        getattr(pdf_object, "extra", {}).pop("Interpolate", None)
