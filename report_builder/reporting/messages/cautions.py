"""Findings about the data, restated without statistical terms for the first screen."""

from ...diagnostics.findings import filter_by_severity
from ...results.findings import Finding
from ...results.report import Results
from .catalog import format_message, load_catalog


def get_data_findings(results: Results) -> list[Finding]:
    """Return the warnings and critical findings about the data, most severe first.

    A finding is about the data if the catalog has a caution for its id.
    """
    return [
        finding
        for finding in filter_by_severity("warning", results.findings)
        if f"cautions.problem.{finding.id}" in load_catalog()
    ]


def describe_problem(results: Results, finding: Finding) -> str:
    """Return the plain-language statement of a `finding` about the data."""
    return format_message(f"cautions.problem.{finding.id}", rows=results.words.rows)
