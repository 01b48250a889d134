"""The sections that were not computed, grouped by reason."""

from collections import defaultdict
from dataclasses import dataclass
from operator import attrgetter

from ... import formatting as fmt
from ...results.common import Skipped
from ...results.report import (
    STANDALONE_DIAGNOSTICS,
    Results,
    TreatmentResult,
    list_standalone_diagnostics,
)
from .catalog import format_message
from .labels import join_labels

# Attribute paths in `TreatmentResult`, in the order of the list.
SECTION_PATHS = (
    "adjusted",
    "headline.ate",
    "headline.relative",
    "on_treated",
    "headline.auuc",
    "empirical.qini",
    "headline.normalized",
    *list_standalone_diagnostics("performance"),
    "calibration",
    "segments",
    "importance",
    "randomization",
    *list_standalone_diagnostics("treatment"),
    "balance",
)


@dataclass(frozen=True)
class Omission:
    sections: str  # their names, as a list in prose
    reason: Skipped


def list_omissions(results: Results) -> list[Omission]:
    """Return one `Omission` for each distinct reason why a section of `results` is missing."""
    if results.review:
        return []
    sections_by_reason = defaultdict[Skipped, list[str]](list)
    for path in SECTION_PATHS:
        for reason, treatments in _group_by_skip_reason(results, path).items():
            entry = STANDALONE_DIAGNOSTICS.get(path)
            name = entry.label if entry else format_message(f"omissions.section.{path}")
            if len(treatments) < len(results.treatments):
                labels = join_labels(treatments, 3)
                name = format_message("omissions.scoped", section=name, treatments=labels)
            sections_by_reason[reason].append(name)
    if isinstance(results.policy, Skipped):
        sections_by_reason[results.policy].append(format_message("omissions.policy"))
    if results.provenance.settings.get("by"):
        for reason in _group_by_skip_reason(results, "headline.ate"):
            sections_by_reason[reason].append(format_message("omissions.breakdowns"))
    return [
        Omission(fmt.opening(fmt.listed(names, 20)), reason)
        for reason, names in sections_by_reason.items()
    ]


def _group_by_skip_reason(results: Results, path: str) -> dict[Skipped, list[TreatmentResult]]:
    """Return the treatments that lack the section at `path`, by reason."""
    groups = defaultdict(list)
    for treatment in results.treatments:
        if reason := _get_skip_reason(treatment, path):
            groups[reason].append(treatment)
    return groups


def _get_skip_reason(treatment: TreatmentResult, path: str) -> Skipped | None:
    """Return why the section of `treatment` at `path` is not shown, or None if it is."""
    section = attrgetter(path)(treatment)
    needs_scores = path.endswith(("auuc", "qini", "normalized"))
    if needs_scores and isinstance(treatment.empirical.auuc, Skipped):
        return treatment.empirical.auuc
    if isinstance(section, Skipped):
        return section
    if path == "empirical.qini" and not treatment.is_empirical_valid:
        return _get_skip_reason(treatment, "headline.ate") or _build_skip_reason("confounded")
    # Without features, unadjusted estimates are saved even if the verdict is withheld.
    if path.startswith("headline.") and section is not None and treatment.is_withheld:
        att = treatment.on_treated
        return att if isinstance(att, Skipped) else _build_skip_reason("withheld")
    return None


def _build_skip_reason(cause: str) -> Skipped:
    return Skipped(
        format_message(f"omissions.{cause}.reason"), format_message(f"omissions.{cause}.remedy")
    )
