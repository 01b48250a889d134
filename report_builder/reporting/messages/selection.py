"""Queries on `Results` that select what the messages describe."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from ...results.common import Skipped
from ...results.report import Results, TreatmentResult


def get_finding_ids(results: Results) -> set[str]:
    return {finding.id for finding in results.findings}


def has_declared_propensity(results: Results) -> bool:
    """Return whether positivity was checked on propensities that the user declared."""
    positivity = results.treatments[0].positivity
    return not isinstance(positivity, Skipped) and positivity.source == "declared"


def get_computed_sections(results: Results, section: str) -> list[tuple[TreatmentResult, Any]]:
    """Return each treatment with its field `section`, omitting those where it is `Skipped`."""
    return [
        (treatment, result)
        for treatment in results.treatments
        if not isinstance(result := getattr(treatment, section), Skipped)
    ]


def group_by_verdict[V](
    treatments: Iterable[TreatmentResult], get_verdict: Callable[[TreatmentResult], V]
) -> defaultdict[V, list[TreatmentResult]]:
    """Return `treatments` grouped by `get_verdict`. An absent verdict gives an empty list."""
    groups = defaultdict(list)
    for treatment in treatments:
        groups[get_verdict(treatment)].append(treatment)
    return groups
