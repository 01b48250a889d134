"""Findings: diagnostics yield their data, and the message layer renders it as text."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..config.finding_levels import FINDING_LEVELS, LEVELS, Level
from ..results.findings import Finding


@dataclass(frozen=True)
class FindingData:
    """The data of a finding, before it is rendered as text."""

    kind: str  # selects the message: a finding id, or `id__cause` if it has several causes
    treatment: str | None
    facts: Mapping[str, Any]  # the keyword arguments of that message
    is_mild: bool  # lowers the severity by one level

    @property
    def id(self) -> str:
        return self.kind.partition("__")[0]

    @property
    def level(self) -> Level:
        return LEVELS[LEVELS.index(FINDING_LEVELS[self.id]) - self.is_mild]


def make_finding(
    kind: str, treatment: str | None = None, is_mild: bool = False, **facts: Any
) -> FindingData:
    """Return the data of a finding of `kind`, with `facts` as the arguments of its message."""
    return FindingData(kind, treatment, facts, is_mild)


def sort_by_severity(findings: Iterable[FindingData]) -> list[FindingData]:
    """Return `findings` by descending severity, and then in registry order."""
    ids = list(FINDING_LEVELS)
    return sorted(
        findings, key=lambda finding: (-LEVELS.index(finding.level), ids.index(finding.id))
    )


def filter_by_severity(level: str, findings: Iterable[Finding]) -> list[Finding]:
    """Return the `findings` whose severity is `level` or higher."""
    return [finding for finding in findings if finding.level in LEVELS[LEVELS.index(level) :]]


def filter_by_gates(gates: Collection[str], findings: Sequence[Finding]) -> list[Finding]:
    """Return the `findings` that match `gates`, each a finding id or a minimum severity."""
    severe = [
        finding
        for gate in gates
        if gate in LEVELS
        for finding in filter_by_severity(gate, findings)
    ]
    return [finding for finding in findings if finding.id in gates or finding in severe]
