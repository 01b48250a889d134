"""The provenance of a report. It names no user, host or directory."""

import datetime
import os
import platform
from collections.abc import Collection
from functools import cache
from importlib import metadata

from .. import __version__
from ..config.settings import Dialect, Settings, serialize_options
from ..errors import UsageError
from ..results.flow import Flow
from ..results.report import Input, Provenance

LIBRARIES = (
    "numpy",
    "pandas",
    "pyarrow",
    "scipy",
    "scikit-learn",
    "altair",
    "vl-convert-python",
    "jinja2",
    "weasyprint",
)


def get_creation_time() -> str:
    """Return the current UTC time, or SOURCE_DATE_EPOCH, which makes builds reproducible."""
    timestamp = datetime.datetime.now(datetime.UTC)
    if epoch := os.environ.get("SOURCE_DATE_EPOCH"):
        try:
            timestamp = datetime.datetime.fromtimestamp(int(epoch), datetime.UTC)
        except ValueError, OverflowError, OSError:
            raise UsageError(
                f"SOURCE_DATE_EPOCH is {epoch!r}. Set it to whole seconds since 1970, or unset it."
            ) from None
    return timestamp.strftime("%Y-%m-%dT%H:%M:%SZ")


@cache
def get_versions() -> dict[str, str]:
    versions = {"causal-report": __version__, "python": platform.python_version()}
    return versions | {name: metadata.version(name) for name in LIBRARIES}


def build_provenance(
    created: str,
    inputs: tuple[Input, ...],
    settings: Settings,
    dialect: Dialect,
    model: str | None,
    in_memory_options: Collection[str],
    flow: Flow | None,
) -> Provenance:
    """Return the provenance. Of the options that held arrays or models, only names are saved."""
    options = serialize_options(settings) | serialize_options(dialect)
    if len(settings.outcome) == 1:
        options["outcome"] = settings.outcome[0]
    if in_memory_options:
        options["given_in_python"] = sorted(in_memory_options)
    return Provenance(created, inputs, options, model, settings.seed, dict(get_versions()), flow)
