"""The saved answer to "Can this data be trusted?"."""

from collections.abc import Iterable

from ...results.report import Answer, Results, Status
from .catalog import format_message, format_plural
from .cautions import get_data_findings
from .selection import get_computed_sections, has_declared_propensity


def create_trust_answer(status: Status, sentences: Iterable[str]) -> Answer:
    """Return an `Answer` with the question, and the verdict that belongs to `status`."""
    verdict = format_message(f"trust.verdict.{status}")
    return Answer(format_message("trust.question"), status, verdict, tuple(sentences))


def build_trust_answer(results: Results) -> Answer:
    """Return the most severe findings about the data, and what the estimates assume."""
    findings = get_data_findings(results)
    first_messages: dict[str, str] = {}  # by finding id
    for finding in findings:
        first_messages.setdefault(finding.id, finding.message)
    sentences = list(first_messages.values())[:2]
    if omitted_count := len(findings) - len(sentences):
        sentences.append(format_plural("trust.more_findings", omitted_count))
    if results.get_decision().blocking_findings:
        return create_trust_answer("bad", sentences)

    evidence = {test.evidence for _, test in get_computed_sections(results, "randomization")}
    if "not_randomized" in first_messages:
        sentences.append(format_message("trust.adjusted"))
    elif has_declared_propensity(results):
        sentences.insert(0, format_message("trust.declared"))
    elif not evidence:
        sentences.insert(0, format_message("findings.randomization_unchecked"))
    elif not findings:
        variant = "weak" if "weak" in evidence else "none"
        sentences.append(format_message(f"trust.evidence.{variant}", row=results.words.row))
    elif "share_drifts" not in first_messages:
        sentences.append(format_message("trust.otherwise_random"))

    if findings or evidence:
        return create_trust_answer("caution" if findings else "good", sentences)
    remedy = format_message("next_steps.randomization_unchecked")
    return create_trust_answer("unknown", [*sentences, remedy])
