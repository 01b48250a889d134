"""Deriving a report's `Decision` from its estimates and findings."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..diagnostics.findings import FindingData
from ..results.common import Skipped
from ..results.decision import Action, Decision, Design, GuardrailHarm
from ..results.estimates import Estimate
from ..results.findings import Finding
from ..results.policy import Policy, RuleName
from ..results.report import Results

GUARDRAIL_FINDING = "guardrail_harmed"
"""The only critical finding that is about an effect. The others are about the data."""

_ACTIONS: dict[str, Action] = {"positive": "treat if it pays", "negative": "treat nobody"}


def add_decision(results: Results) -> Results:
    """Return `results` with its decision. One that was saved with them is kept."""
    return results if results.decision else replace(results, decision=_make_decision(results))


def is_blocking(finding: Finding | FindingData) -> bool:
    """Return whether `finding` withholds the decision."""
    return finding.level == "critical" and finding.id != GUARDRAIL_FINDING


def drop_rule_claims(findings: Sequence[FindingData]) -> list[FindingData]:
    """Return `findings` without what they say of a recommended rule, if they withhold it."""
    if not any(map(is_blocking, findings)):
        return list(findings)
    return [
        replace(finding, facts={**finding.facts, "given": None})
        if finding.id == "segment_harmed"
        else finding
        for finding in findings
        if finding.kind != f"{GUARDRAIL_FINDING}__rule"
    ]


def get_rule_treatments(policy: Policy, rule: RuleName) -> tuple[str, ...]:
    """Return the names of the treatments that `rule` gave to any evaluated row."""
    names = [option.treatment for option in policy.targeting.options]
    if rule == "model":
        return tuple(name for name, share in zip(names, policy.mix, strict=True) if share)
    if rule == "short" and policy.short_rule:
        return tuple(dict.fromkeys(leaf.treatment for leaf in policy.short_rule.leaves))
    return (policy.best_simple_rule.treatment,) if rule == "everybody" else ()


def _make_decision(results: Results) -> Decision:
    policy, finding_ids = results.policy, {finding.id for finding in results.findings}
    # A review checks its holdout against the list.
    is_checked = results.review or any(
        not isinstance(treatment.randomization, Skipped) for treatment in results.treatments
    )
    design: Design = "checked" if is_checked else "unchecked"
    if "not_randomized" in finding_ids:
        design = "observational"
    audience = results.provenance.settings.get("audience") or results.method.population
    if results.review:
        audience = results.review.rows_sent
    decision = Decision("withheld", design, audience or results.n_rows)
    if blocking_ids := dict.fromkeys(
        finding.id for finding in filter(is_blocking, results.findings)
    ):
        return replace(decision, blocking_findings=tuple(blocking_ids))
    if isinstance(policy, Skipped):
        decision = _decide_from_effect(results, decision)
    else:
        recommendation = policy.recommendation
        decision = replace(
            decision,
            action="treat nobody" if recommendation.rule == "nobody" else "treat",
            audience=policy.audience,
            rule=recommendation.rule,
            treatments=get_rule_treatments(policy, recommendation.rule),
            share_treated=recommendation.share_treated,
            gain=recommendation.gain,
            evidence=recommendation.evidence,
        )
    harmful = (item.name for item in results.treatments if item.verdict.effect == "negative")
    return replace(
        decision,
        guardrails=tuple(_find_guardrail_harms(results, decision)),
        harmful_treatments=tuple(harmful),
    )


def _decide_from_effect(results: Results, withheld: Decision) -> Decision:
    """Decide from the featured treatment's average effect or, in a review, the realized gain."""
    treatment, overlap = results.featured_treatment, results.featured_treatment.overlap
    if treatment.is_withheld or not isinstance(ate := treatment.headline.ate, Estimate):
        return withheld
    share = 1.0 if isinstance(overlap, Skipped) else overlap.share
    action = _ACTIONS.get(treatment.verdict.effect, "undecided")
    gain = ate.scale(results.outcome.sign * share)
    if review := results.review:
        action = "treat" if review.pays == "positive" else _ACTIONS.get(review.pays, "undecided")
        gain = review.delivered
    is_given = bool(results.review) or action != "treat nobody"
    return replace(
        withheld,
        action=action,
        treatments=(treatment.name,) * is_given,
        share_treated=share * is_given,
        gain=gain,
        evidence=None if action == "undecided" else "shown",
    )


def _find_guardrail_harms(results: Results, decision: Decision) -> Iterator[GuardrailHarm]:
    for outcome in filter(lambda outcome: outcome.is_guardrail, results.other_outcomes):
        raising = [effect for effect in outcome.treatments if effect.change == "rises"]
        given = [effect for effect in raising if effect.name in decision.treatments]
        names = tuple(effect.name for effect in given or raising)
        if given or outcome.change_under_rule == "rises":
            rise = outcome.under_rule
            if not decision.rule and isinstance(ate := given[0].ate, Estimate):
                rise = ate.scale(decision.share_treated or 0)
            yield GuardrailHarm(outcome.name, names[: len(given)], False, rise)
        elif raising:
            yield GuardrailHarm(outcome.name, names, True, None)
