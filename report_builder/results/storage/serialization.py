"""Serialize results as strict JSON, with the report's style and a digest of both."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any

from ...config.settings import ReportStyle, serialize_options
from ..report import Results

PDF_ATTACHMENT_NAME = "results.json"
HTML_ELEMENT_ID = "causal-report-results"


def _get_fields(instance: Any) -> dict[str, Any]:
    return {
        field.name: getattr(instance, field.name)
        for field in dataclasses.fields(instance)
        if "omit_if_empty" not in field.metadata or getattr(instance, field.name)
    }


def serialize_json(value: Any, sort_keys: bool = False) -> str:
    """Return `value` as compact JSON, with dataclasses as objects. NaN raises `ValueError`."""
    text = json.dumps(
        value,
        default=_get_fields,
        allow_nan=False,
        ensure_ascii=False,
        separators=(",", ":"),
        sort_keys=sort_keys,
    )
    return text.encode(errors="replace").decode()  # command-line arguments may hold surrogates


def compute_digest(document: Mapping[str, Any]) -> str:
    """Return the SHA-256 of all keys but "digest", including keys unknown to this release."""
    content = {key: value for key, value in document.items() if key != "digest"}
    return hashlib.sha256(serialize_json(content, sort_keys=True).encode()).hexdigest()


def to_document(results: Results, look: ReportStyle) -> dict[str, Any]:
    """Return the saved form of a report: the fields of `results`, "look" and "digest"."""
    style = serialize_options(look) | {"logo": look.logo and look.logo.base64}
    del style["templates"]  # a local path to executable code
    document = _get_fields(results) | {"look": style}
    return document | {"digest": compute_digest(document)}
