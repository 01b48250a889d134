"""The status badge of each section in the table of contents."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ...results.common import Skipped
from ...results.report import Results, Status
from ...results.segments import Breakdown
from .catalog import format_message, format_plural
from .decision import build_decision
from .review import get_displayed_standing
from .selection import get_computed_sections, get_finding_ids

type Badge = tuple[Status, str]

DEFAULT_BADGE: Badge = ("unknown", format_message("contents.details"))
NOT_COMPUTED_BADGE: Badge = ("unknown", format_message("contents.not_computed"))

_VERDICT_STATUSES: dict[str, Status] = {
    "positive": "good",
    "negative": "bad",
    "unclear": "unknown",
    "withheld": "bad",
    "untested": "unknown",
}
# For each topic, its states in order of precedence, and the status of each.
_STATUSES: dict[str, Mapping[str, Status]] = {
    "effect": _VERDICT_STATUSES,
    "ranking": _VERDICT_STATUSES,
    "rivals": {"rival": "caution", "model": "good", "unclear": "unknown"},
    "calibration": {"off": "caution", "unclear": "unknown", "calibrated": "good"},
    "segments": {"segment_harmed": "caution"},
    "importance": {"unfaithful": "caution"},
    "data": {"good": "good", "caution": "caution", "bad": "bad", "unknown": "unknown"},
    "randomization": {"clear": "caution", "weak": "good", "none": "good"},
    "balance": {"unbalanced": "caution", "balanced": "good"},
    "trend": {"model_decayed": "bad", "scores_drifted": "caution"},
    "outcomes": {"guardrail_harmed": "bad"},
    "breakdown": {"confounded": "caution", "differs": "good", "similar": "unknown"},
}


def build_badges(results: Results) -> dict[str, Badge]:
    """Return the badge of each section, by anchor.

    Descriptive sections have no entry, nor do those that declare a badge on their heading.
    """
    treatments, finding_ids = results.treatments, get_finding_ids(results)
    rankings = [treatment.verdict.ranking for treatment in treatments]
    effect = _select_verdict_badge("effect", [treatment.verdict.effect for treatment in treatments])
    ranking = _select_verdict_badge("ranking", rankings)
    is_unbalanced = "imbalance_remains" in finding_ids or any(
        balance.unbalanced_after and treatment.is_confounded
        for treatment, balance in get_computed_sections(results, "balance")
    )

    def get_values(section: str, field: str) -> list[object]:
        return [getattr(result, field) for _, result in get_computed_sections(results, section)]

    badges = {
        "summary": (
            build_decision(results).status,
            format_message("contents.decision"),
        ),
        "findings": _build_findings_badge(results),
        "performance": effect if set(rankings) == {"untested"} else ranking,
        "overall-metrics": effect,
        "uplift-curve": ranking,
        "rival-scores": _select_badge(
            "rivals", [rival.winner for treatment in treatments for rival in treatment.rivals]
        ),
        "calibration": _select_badge("calibration", get_values("calibration", "verdict")),
        "who-responds": _select_badge("segments", finding_ids),
        "importance": _select_badge(
            "importance", [] if all(get_values("importance", "is_faithful")) else ["unfaithful"]
        ),
        "treatment": _select_badge("data", [results.summary[2].status]),
        "randomization": _select_badge("randomization", get_values("randomization", "evidence")),
        "balance": _select_badge("balance", ["unbalanced" if is_unbalanced else "balanced"]),
        "trend": _select_badge("trend", finding_ids),
        "outcomes": _select_badge("outcomes", finding_ids),
    }
    if not isinstance(results.policy, Skipped):
        evidence = "best_guess" if results.get_decision().evidence == "best guess" else "shown"
        label = format_message(f"contents.policy.{evidence}")
        badges["policy"] = badges["rules"] = results.summary[-1].status, label
    if results.review:
        label = format_message(f"contents.review.{get_displayed_standing(results.review)}")
        badges["review"] = results.summary[1].status, label
    breakdowns = [breakdown for treatment in treatments for breakdown in treatment.breakdowns]
    badges["breakdowns"] = _select_badge("breakdown", map(_get_breakdown_state, breakdowns))
    columns = dict.fromkeys(breakdown.column for breakdown in breakdowns)
    return badges | {
        f"by-{number}": _select_badge(
            "breakdown",
            [_get_breakdown_state(item) for item in breakdowns if item.column == column],
        )
        for number, column in enumerate(columns, 1)
    }


def _select_badge(topic: str, observed_states: Iterable[object]) -> Badge:
    """Return the badge of the state in `observed_states` that has the highest precedence."""
    observed = set(observed_states)
    for state, status in _STATUSES[topic].items():
        if state in observed:
            return status, format_message(f"contents.state.{topic}.{state}")
    return DEFAULT_BADGE


def _select_verdict_badge(topic: str, verdicts: Sequence[str]) -> Badge:
    """Return the badge for one verdict per treatment. Mixed `verdicts` give a count."""
    if "positive" in verdicts and set(verdicts) - {"positive", "untested"}:
        return "caution" if "negative" in verdicts else "good", format_message(
            "contents.mixed", count=verdicts.count("positive"), total=len(verdicts)
        )
    return _select_badge(topic, verdicts)


def _build_findings_badge(results: Results) -> Badge:
    counts = Counter(finding.level for finding in results.findings)
    if counts["critical"]:
        return "bad", format_plural("counts.critical", counts["critical"])
    if counts["warning"]:
        return "caution", format_plural("counts.warnings", counts["warning"])
    return ("unknown", format_plural("counts.notes", counts["info"])) if counts else DEFAULT_BADGE


def _get_breakdown_state(breakdown: Breakdown) -> str:
    if breakdown.follows_treatment:
        return "confounded"
    return "differs" if breakdown.differs else "similar"
