"""The SHA-256 of a whole HTML or PDF file, embedded in a comment inside that file."""

import hashlib

MARKER = b"causal-report-sha256:"
HEX_DIGEST_LENGTH = 64


def _insert_checksum(prefix: bytes, suffix: bytes) -> bytes:
    return prefix + hashlib.sha256(prefix + suffix).hexdigest().encode() + suffix


def embed_html_checksum(page: str) -> bytes:
    return _insert_checksum(page.encode(errors="replace") + b"\n<!-- " + MARKER, b" -->\n")


def embed_pdf_checksum(pdf: bytes) -> bytes:
    # PDF/A allows nothing after the trailer. A comment before `startxref` shifts no offset.
    offset = pdf.rindex(b"startxref")
    return _insert_checksum(pdf[:offset] + b"%" + MARKER, b"\n" + pdf[offset:])


def has_valid_checksum(content: bytes) -> bool:
    prefix, marker, suffix = content.rpartition(MARKER)
    return bool(marker) and content == _insert_checksum(prefix + marker, suffix[HEX_DIGEST_LENGTH:])
