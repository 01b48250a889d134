"""The sentences of a report's saved decision. They use no statistical terms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ... import formatting as fmt
from ...diagnostics.breakdowns import find_conflicting_stratified_effect
from ...results.common import Skipped
from ...results.decision import Decision, GuardrailHarm
from ...results.estimates import Estimate
from ...results.policy import Policy
from ...results.report import Results, Status
from ...results.review import Review
from .answers import describe_required_sample
from .catalog import format_message, format_plural
from .labels import get_secondary_outcome, get_treatment_labels
from .policy import policy_descriptions
from .policy.assumptions import describe_assumptions
from .policy.gains import PLAIN_INTERVAL, describe_gain, describe_outcome_change
from .policy.recommendation import describe_loss_probability

MAX_INSTRUCTION_LENGTH = 150  # characters; a longer policy tree is only referred to
MAX_SIZED_GUARDRAILS = 3


@dataclass(frozen=True)
class DecisionText:
    status: Status
    headline: str
    justification: str  # the expected gain, or the reason why there is no decision
    notes: tuple[str, ...] = ()  # assumptions and the next step
    caveat: str = ""  # the end of the headline, in smaller type
    warnings: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        """One line. The warnings precede the gain, because a mail subject is truncated."""
        parts = [self.headline, self.caveat, *self.warnings, self.justification]
        return fmt.one_line(" ".join(parts))


def build_decision(results: Results) -> DecisionText:
    """Return the sentences that state the decision of `results`, its gain and its caveats."""
    decision = results.get_decision()
    if decision.is_withheld:
        return _describe_withheld_decision(results, decision)
    assert decision.gain is not None
    total = decision.gain.scale(decision.audience)
    warnings = [*_describe_guardrails(results, decision)]
    if results.review:
        text = _describe_review(results, results.review, total)
    else:
        if isinstance(results.policy, Skipped):
            text = _describe_effect_decision(results, decision, total)
        else:
            text = _describe_policy_decision(results, results.policy, decision, total)
        if decision.design != "checked":
            text = replace(text, caveat=format_message(f"decision.design.{decision.design}"))
        warnings += _describe_harmful_treatments(results, decision)
    status = "bad" if decision.harms_guardrail else text.status
    if warning := _describe_confounded_breakdown(results):
        status, warnings = "caution" if status == "good" else status, [warning, *warnings]
    return replace(text, status=status, warnings=tuple(warnings))


def _describe_withheld_decision(results: Results, decision: Decision) -> DecisionText:
    rows = results.words.rows
    problem = format_message("decision.no_overlap", rows=rows)
    next_step = format_message("decision.next_step.randomize", rows=rows)
    if decision.blocking_findings:
        problem = format_message(f"cautions.problem.{decision.blocking_findings[0]}", rows=rows)
        next_step = format_message(f"cautions.next_step.{decision.blocking_findings[0]}", rows=rows)
    return DecisionText("bad", format_message("decision.undecided"), problem, (next_step,))


def _describe_guardrails(results: Results, decision: Decision) -> Iterator[str]:
    """Yield a warning on the guardrails that the decision harms, then on those that it avoids."""
    labels = get_treatment_labels(results)
    for is_avoided in (False, True):
        if harms := [harm for harm in decision.guardrails if harm.is_avoided == is_avoided]:
            causes = dict.fromkeys(labels[name] for harm in harms for name in harm.treatments)
            variant = "avoided" if is_avoided else "harmed" if causes else "harmed_by_rule"
            sizes = [
                _describe_rise(results, harm, decision.audience) for harm in harms if harm.rise
            ]
            sentences = [
                format_message(
                    f"decision.guardrails.{variant}",
                    treatments=fmt.treatments(list(causes), 3, "or"),
                    guardrails=fmt.listed([results.words.quoted(h.guardrail) for h in harms], 4),
                )
            ]
            if sizes:
                tense = "realized" if results.review else "expected"
                changes = fmt.listed(sizes[:MAX_SIZED_GUARDRAILS])
                sentences.append(format_message(f"decision.guardrails.{tense}", changes=changes))
            yield " ".join(sentences)


def _describe_rise(results: Results, harm: GuardrailHarm, audience: int) -> str:
    [guardrail] = (item for item in results.other_outcomes if item.name == harm.guardrail)
    outcome = get_secondary_outcome(results, guardrail)
    assert harm.rise is not None
    benefit = harm.rise.scale(audience * outcome.sign)
    return describe_outcome_change(replace(results, outcome=outcome), benefit, PLAIN_INTERVAL)


def _describe_harmful_treatments(results: Results, decision: Decision) -> Iterator[str]:
    """Yield a warning that names each harmful treatment, unless the headline does."""
    labels, names = get_treatment_labels(results), decision.harmful_treatments
    if decision.action == "treat nobody" and len(names) == len(labels):
        names = () if decision.rule or len(names) == 1 else names
    for variant, is_given in (("given", True), ("avoided", False)):
        if selected := [labels[n] for n in names if (n in decision.treatments) == is_given]:
            yield format_plural(
                f"decision.harm.{variant}",
                len(selected),
                treatments=fmt.treatments(selected, 4),
                rows=results.words.rows,
            )


def _describe_confounded_breakdown(results: Results) -> str | None:
    """Return a warning if a breakdown's column predicts treatment and contradicts the ATE."""
    treatment, unit = results.featured_treatment, results.outcome.unit
    ate = treatment.headline.ate
    for breakdown in treatment.breakdowns:
        if (
            isinstance(ate, Estimate)
            and (stratified := find_conflicting_stratified_effect(ate, breakdown)) is not None
        ):
            return format_message(
                "decision.confounded_breakdown",
                column=results.words.quoted(breakdown.column),
                stratified_effect=unit.with_suffix(unit.beside(stratified, ate)),
                effect=unit.value(ate),
            )
    return None


def _describe_total(results: Results, total: Estimate, tense: str) -> str:
    """Return a sentence on a `total` gain. `tense` is "expected" or "realized"."""
    if results.is_priced:
        amount = results.money.phrase(total, False, PLAIN_INTERVAL)
        return format_message(f"decision.total.{tense}.money", amount=amount)
    change = describe_outcome_change(results, total, PLAIN_INTERVAL)
    return format_message(f"decision.total.{tense}.outcomes", change=change)


def _describe_policy_decision(
    results: Results, policy: Policy, decision: Decision, total: Estimate
) -> DecisionText:
    words, loss_probability = results.words, policy.recommendation.chance_of_loss
    notes = [
        format_message(
            "decision.scope",
            audience=words.count(decision.audience),
            assumptions=describe_assumptions(results, policy),
        )
    ]
    if decision.action == "treat nobody":
        instruction, worth = _describe_treating_nobody(results, policy, decision)
    else:
        instruction = _describe_instruction(results, policy, decision)
        worth = _describe_total(results, total, "expected")
        if total.low <= 0 and loss_probability is not None:
            notes.insert(0, describe_loss_probability(loss_probability))
    headline = format_message("policy.instruction", instruction=fmt.opening(instruction))
    if decision.evidence == "best guess":
        headline = format_message("decision.best_guess", instruction=instruction)
    if policy.share_without_recommendation:
        share = fmt.share(policy.share_without_recommendation)
        notes.append(format_message("decision.excluded_rows", share=share, rows=words.rows))
    return DecisionText(results.summary[-1].status, headline, worth, tuple(notes))


def _describe_treating_nobody(
    results: Results, policy: Policy, decision: Decision
) -> tuple[str, str]:
    """Return the instruction and the justification of the decision to treat no rows."""
    treatments, gain = results.treatments, policy.best_simple_rule.gain
    evidence = "shown" if decision.evidence == "shown" else "provisional"
    if len(decision.harmful_treatments) == len(treatments):
        evidence = "all_harmful" if len(treatments) > 1 else "harmful"
    instruction = format_message(f"decision.nobody.{evidence}", treatment=treatments[0].label)
    if gain.value > 0:
        return instruction, format_message("decision.selection_bias")
    variant, amount = describe_gain(results, gain.scale(policy.audience), PLAIN_INTERVAL)
    return instruction, format_message(
        f"decision.treat_all.{'unclear' if gain.high >= 0 else 'clear'}.{variant}",
        simple_rule=policy_descriptions.describe_best_simple_rule(results, policy),
        amount=amount,
    )


def _describe_instruction(results: Results, policy: Policy, decision: Decision) -> str:
    """Return the recommended policy as an imperative clause in lower case."""
    rule, treated_fraction = decision.rule, decision.share_treated or 0
    if rule == "everybody":
        simple_rule = policy_descriptions.describe_best_simple_rule(results, policy)
        return format_message("decision.instruction.treat_all", simple_rule=simple_rule)
    if rule == "short":
        instruction = policy_descriptions.describe_short_rule(results, policy)
        if len(instruction) < MAX_INSTRUCTION_LENGTH:
            return instruction
    arity = "several" if len(results.treatments) > 1 else "single"
    mix = policy_descriptions.describe_treatment_mix(results, policy) if rule == "model" else ""
    if arity == "several" and mix:
        return format_message("decision.instruction.mix", mix=mix)
    return format_message(
        f"decision.instruction.{rule}.{arity}.{'all' if treated_fraction == 1 else 'some'}",
        treatment=results.treatments[0].label,
        share=fmt.share(treated_fraction),
        rows=results.words.rows,
        everybody=policy_descriptions.describe_everybody(results),
    )


def _describe_effect_decision(
    results: Results, decision: Decision, total: Estimate
) -> DecisionText:
    """Describe a `decision` that rests on an average effect, since no policy was evaluated."""
    treatment, words = results.featured_treatment, results.words
    scope, row_count = "all", float(decision.audience)
    if not isinstance(treatment.overlap, Skipped):
        scope, row_count = "comparable", row_count * treatment.overlap.share
    justification = format_message(
        f"decision.effect_total.{scope}",
        audience=words.count(row_count),
        change=describe_outcome_change(results, total, PLAIN_INTERVAL),
    )
    headline = format_message(f"decision.effect.{decision.action}", treatment=treatment.label)
    if decision.action == "treat nobody":
        return DecisionText("bad", headline, justification)
    if decision.action == "undecided":
        sample = describe_required_sample(results, [treatment])
        next_step = format_message(
            f"decision.next_step.{'sized_test' if sample else 'larger_test'}", sample=sample
        )
        return DecisionText("unknown", headline, justification, (next_step,))
    has_scores = any(other.verdict.ranking != "untested" for other in results.treatments)
    next_step = format_message(
        f"decision.next_step.{'score' if results.is_priced or has_scores else 'price'}",
        row=words.row,
    )
    return DecisionText(results.summary[0].status, headline, justification, (next_step,))


def _describe_review(results: Results, review: Review, total: Estimate) -> DecisionText:
    scope = format_message(
        "decision.review_scope",
        treated_rows=results.words.count(review.rows_sent),
        holdout_count=fmt.count(review.rows_held_out),
    )
    next_step = format_message(f"decision.review.{review.pays}.next_step")
    if review.pays != "negative" and results.get_decision().harms_guardrail:
        next_step = format_message("decision.next_step.weigh_guardrail")
    is_short = review.pays == "positive" and review.standing in ("short", "below")
    return DecisionText(
        "caution" if is_short else results.summary[0].status,
        format_message(f"decision.review.{review.pays}.headline"),
        _describe_total(results, total, "realized"),
        (scope, next_step),
        format_message("decision.review_shortfall") if is_short else "",
    )
