"""The structure of a saved report, for validation on load and for the published JSON Schema."""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter

from ..report import FORMAT_VERSION, Results


@dataclass(frozen=True)
class SavedLook:
    """How the report was presented. The logo is a PNG in Base64."""

    title: str | None
    author: str | None
    notes: str | None
    logo: str | None
    accent: str
    paper: str
    sections: tuple[str, ...]
    interactive: bool
    unit: str | None = None
    currency: str | None = None
    label: tuple[dict[str, str], ...] = ()


@dataclass(frozen=True, kw_only=True)
class SavedReport(Results):
    """A report's results and look. The digest is the SHA-256 of every other key."""

    look: SavedLook
    digest: str


def build_json_schema() -> dict[str, Any]:
    schema = TypeAdapter(SavedReport).json_schema()
    schema["properties"]["format_version"]["const"] = FORMAT_VERSION
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
