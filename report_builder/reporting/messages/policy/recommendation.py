"""The saved answer to "Whom should we treat?"."""

from collections.abc import Iterator

from .... import formatting as fmt
from ....inference.intervals import ALPHA
from ....results.common import Skipped
from ....results.policy import Policy
from ....results.report import Answer, Results, Status
from ..catalog import format_message
from ..labels import get_treatment_labels
from . import policy_descriptions
from .gains import describe_gain


def build_policy_answer(results: Results) -> Answer:
    """Return the recommended policy, its gain and its caveats as an `Answer`."""
    question, rows = format_message("recommendation.question"), results.words.rows
    decision = results.get_decision()
    if isinstance(policy := results.policy, Skipped):
        return Answer(
            question, "unknown", policy_descriptions.NOT_ASSESSED, (policy.skipped, policy.remedy)
        )
    if decision.is_withheld:
        verdict = format_message("recommendation.withheld")
        return Answer(question, "bad", verdict, (format_message("answers.caveat.bad"),))
    recommendation, is_shown = policy.recommendation, decision.evidence == "shown"
    status: Status = "good" if is_shown else "unknown"
    if recommendation.rule == "nobody":
        sentences = list(_explain_treating_nobody(results, policy))
    else:
        sentences = list(_explain_recommended_rule(results, policy))
        if not is_shown and (loss_probability := recommendation.chance_of_loss) is not None:
            sentences.append(describe_loss_probability(loss_probability))
            status = "good" if loss_probability < ALPHA / 2 else "caution"
    if results.has_leakage:
        sentences.append(format_message("recommendation.leakage", rows=rows))
        status = "caution" if status == "good" else status
    if policy.share_without_recommendation:
        share = fmt.share(policy.share_without_recommendation)
        sentences.append(format_message("recommendation.no_overlap", share=share, rows=rows))
    if policy.value is None:
        sentences.append(format_message("answers.unpriced"))
    if harms := [
        finding.message for finding in results.findings if finding.id == "guardrail_harmed"
    ]:
        sentences += harms[:2]
        status = "bad" if decision.harms_guardrail else status
    audience = _describe_audience(results, policy)
    verdict = format_message(
        "recommendation.shown" if is_shown else "recommendation.best_guess",
        audience=fmt.opening(audience) if is_shown else audience,
    )
    return Answer(question, status, verdict, tuple(sentences))


def describe_loss_probability(probability: float) -> str:
    """Return a sentence on the `probability` that the recommended policy has a negative gain."""
    variant = "negligible" if probability < 0.01 else "approximate"
    return format_message(f"recommendation.loss.{variant}", probability=fmt.share(probability))


def _describe_audience(results: Results, policy: Policy) -> str:
    """Return a noun phrase for the rows that the recommended policy treats."""
    recommendation = policy.recommendation
    if recommendation.rule == "nobody":
        return format_message("recommendation.audience.nobody")
    if recommendation.rule == "everybody":
        rule = policy.best_simple_rule
        variant = "named_treatment" if len(results.treatments) > 1 else "only_treatment"
        return format_message(
            f"recommendation.audience.{variant}",
            audience=policy_descriptions.describe_audience(results, rule),
            treatment=get_treatment_labels(results)[rule.treatment],
        )
    scope = "all" if recommendation.share_treated == 1 else "some"
    return format_message(
        f"recommendation.audience.{recommendation.rule}.{scope}",
        share=fmt.share(recommendation.share_treated),
        everybody=policy_descriptions.describe_everybody(results),
    )


def _explain_treating_nobody(results: Results, policy: Policy) -> Iterator[str]:
    best = policy.best_simple_rule
    variant, amount = describe_gain(results, best.gain.scale(policy.audience))
    model_variant, model_amount = "no_model", ""
    if policy.gain and policy.share_treated and not results.has_leakage:
        model_variant, model_amount = describe_gain(results, policy.gain.scale(policy.audience))
    yield format_message(
        f"recommendation.nobody.{variant}.{model_variant}",
        audience=results.words.count(policy.audience),
        simple_rule=policy_descriptions.describe_best_simple_rule(results, policy),
        amount=amount,
        model_amount=model_amount,
    )
    if best.gain.value > 0:
        yield format_message("recommendation.selection_bias")


def _explain_recommended_rule(results: Results, policy: Policy) -> Iterator[str]:
    recommendation = policy.recommendation
    if recommendation.rule == "short":
        instruction = fmt.opening(policy_descriptions.describe_short_rule(results, policy))
        yield format_message("policy.instruction", instruction=instruction)
    elif (
        recommendation.rule == "model"
        and len(results.treatments) > 1
        and (mix := policy_descriptions.describe_treatment_mix(results, policy))
    ):
        yield format_message("recommendation.mix", mix=mix)
    variant, amount = describe_gain(results, recommendation.gain.scale(policy.audience))
    yield format_message(
        f"recommendation.total.{variant}.{'with_cost' if recommendation.cost else 'free'}",
        audience=results.words.count(policy.audience),
        amount=amount,
        cost=policy_descriptions.format_total_cost(results, policy, recommendation.cost),
    )
    model_advantage = policy.best_simple_rule.model_advantage
    if advantage := recommendation.lead:
        yield policy_descriptions.describe_advantage(
            results, policy, advantage, "recommended_vs_simple"
        )
    elif model_advantage and not results.has_leakage:
        yield policy_descriptions.describe_advantage(
            results, policy, model_advantage, "model_vs_simple"
        )
