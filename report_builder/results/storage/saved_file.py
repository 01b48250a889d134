"""Read a saved report. Its content is only parsed: never executed, fetched or used as a path."""

import base64
import datetime
import io
import json
import logging
import os
from collections import Counter
from dataclasses import asdict, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

from ...config.parsers import expand_user_path
from ...config.settings import ReportStyle, parse_group
from ...errors import InputError
from ..report import FORMAT_VERSION, Results
from . import serialization
from .migrations import migrate_document

MAX_FILE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class SavedFile:
    path: Path
    content: bytes
    document: dict[str, Any]  # the JSON as saved: not migrated, and with any unknown fields

    @property
    def has_valid_digest(self) -> bool:
        return bool(self.document.get("digest") == serialization.compute_digest(self.document))

    def parse_verified_results(self) -> tuple[Results, dict[str, Any]]:
        """Like `parse_results`, but check the digest, so that edited values get no new one."""
        if not self.has_valid_digest:
            raise _make_damage_error(self.path, "its results do not match their digest")
        return self.parse_results()

    def parse_results(self) -> tuple[Results, dict[str, Any]]:
        """Return the migrated and validated results, and the saved style as a dict of options."""
        from pydantic import TypeAdapter, ValidationError

        from .schema import SavedReport

        document = self._migrate_copy()
        try:
            report = TypeAdapter(SavedReport).validate_json(serialization.serialize_json(document))
            datetime.datetime.fromisoformat(report.provenance.created)
            logo = base64.b64decode(report.look.logo) if report.look.logo else None
            parse_group(ReportStyle, style := asdict(report.look) | {"logo": logo})
        except ValidationError as error:
            detail = error.errors()[0]
            location = ".".join(map(str, detail["loc"]))
            raise _make_damage_error(self.path, f"{location}: {detail['msg'].lower()}") from None
        except ValueError as error:
            raise _make_damage_error(self.path, str(error).rstrip(".")) from None
        values = {field.name: getattr(report, field.name) for field in fields(Results)}
        return Results(**values), style

    def _migrate_copy(self) -> dict[str, Any]:
        """Return a copy of `document` in the current format. The digest covers the original."""
        document: dict[str, Any] = json.loads(serialization.serialize_json(self.document))
        try:
            migrate_document(document)
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:  # not yet validated
            reason = f"its results do not match format version {document['format_version']}"
            raise _make_damage_error(self.path, f"{reason} ({error!r})") from None
        return document


def read_saved_file(source: str | os.PathLike[str]) -> SavedFile:
    """Read the report at `source` and extract its JSON. The digest is not checked."""
    path = expand_user_path(source).absolute()
    if (extract_json := _JSON_EXTRACTORS.get(path.suffix.lower())) is None:
        raise InputError(
            f"{path.name} is not a saved report: expected a .json, .html or .pdf file. "
            "For an e-mail, save the attachment first."
        )
    try:
        with path.open("rb") as file:
            content = _check_size(path, file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise InputError(
            f"Cannot read {os.fspath(source)!r}: {error.strerror}. Check the path."
        ) from None
    text = _check_size(path, extract_json(path, content))
    try:
        document = json.loads(text, object_pairs_hook=partial(_reject_duplicate_keys, path))
        serialization.serialize_json(document)  # rejects NaN and infinity
    except InputError:
        raise
    except ValueError, RecursionError:
        raise _make_damage_error(path, "its results are not valid JSON") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise _make_damage_error(path, "it has no format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path.name} is in format version {version}, which is newer than this release reads "
            f"({FORMAT_VERSION}). Upgrade: pip install --upgrade causal-report."
        )
    return SavedFile(path, content, document)


def _reject_duplicate_keys(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Parsers disagree on which duplicate wins, so one digest would match two different documents.
    if len(mapping := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise _make_damage_error(path, f"its results have the key {key[:60]!r} twice")
    return mapping


def _check_size(path: Path, content: bytes) -> bytes:
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path.name} is over {MAX_FILE_BYTES // 2**20} MB, the size limit for a report. "
            "Pass the saved report, not the data."
        )
    return content


def _extract_from_html(path: Path, content: bytes) -> bytes:
    _, tag, remainder = content.rpartition(
        f'<template id="{serialization.HTML_ELEMENT_ID}">'.encode()
    )
    if not tag:
        raise _make_damage_error(path, "it holds no results")
    return remainder.partition(b"</template>")[0]


def _extract_from_pdf(path: Path, content: bytes) -> bytes:
    import pypdf

    # Without a handler, logging prints pypdf's warnings in addition to the error below.
    logging.getLogger("pypdf").addHandler(handler := logging.NullHandler())
    try:
        return pypdf.PdfReader(io.BytesIO(content)).attachments[serialization.PDF_ATTACHMENT_NAME][
            0
        ]
    except Exception as error:  # a malformed PDF can raise any exception type
        reason = f"it has no readable attachment {serialization.PDF_ATTACHMENT_NAME}"
        raise _make_damage_error(path, reason) from error
    finally:
        logging.getLogger("pypdf").removeHandler(handler)


def _make_damage_error(path: Path, reason: str) -> InputError:
    return InputError(
        f"{path.name} is damaged, changed or not a causal-report file: {reason}. "
        "Use the original, or build the report again."
    )


_JSON_EXTRACTORS = {
    ".json": lambda path, content: content,
    ".html": _extract_from_html,
    ".htm": _extract_from_html,
    ".pdf": _extract_from_pdf,
}
