"""The cards of the first screen: each has a saved answer, one large figure and one sentence."""

from dataclasses import dataclass

from ... import formatting as fmt
from ...results.common import Skipped
from ...results.estimates import Estimate
from ...results.report import Answer, Results, TreatmentResult
from ...results.review import Review
from .catalog import format_message, format_plural
from .cautions import describe_problem, get_data_findings
from .labels import join_labels
from .policy import policy_descriptions
from .policy.gains import get_outcome_type
from .selection import has_declared_propensity

type CardContent = tuple[str, str]  # the figure, which may be empty, and the sentence


@dataclass(frozen=True)
class Card:
    answer: Answer
    figure: str
    sentence: str
    section: str  # the anchor of the section with the details


def build_cards(results: Results) -> list[Card]:
    """Return one card for each answer in `results.summary`."""
    if review := results.review:
        contents = [
            (*_describe_realized_gain(results, review), "review"),
            (*_describe_expected_gain(results, review), "review"),
            (*_describe_data_quality(results), "answers"),
        ]
    else:
        contents = [
            (*_describe_effect(results), "overall-metrics"),
            (*_describe_ranking(results), "uplift-curve"),
            (*_describe_data_quality(results), "treatment"),
            (*_describe_policy(results), "policy"),
        ]
    return [
        Card(answer, *content) for answer, content in zip(results.summary, contents, strict=False)
    ]


def _append_direction_note(results: Results, sentence: str) -> str:
    if results.outcome.lower_is_better:
        return f"{sentence} {format_message('cards.lower_is_better')}"
    return sentence


def _describe_effect(results: Results) -> CardContent:
    treatment, outcome = results.featured_treatment, results.outcome
    estimates, unit = treatment.headline, outcome.unit
    if treatment.is_withheld or not isinstance(ate := estimates.ate, Estimate):
        return _describe_subpopulation_effect(results, treatment)
    figure, base = unit.brief(ate), estimates.base
    direction = "raises" if ate.value > 0 else "lowers"
    if treatment.verdict.effect == "unclear":
        sentence = format_message(
            "cards.effect.unclear",
            treatment=treatment.label,
            mean=outcome.mean_name,
            interval=unit.interval(ate),
        )
    elif base and base.value > 0 and isinstance(estimates.relative, Estimate):
        figure = fmt.PERCENT.value(estimates.relative)
        sentence = format_message(
            f"cards.effect.relative.{direction}",
            treatment=treatment.heading,
            mean=outcome.mean_name,
            before=unit.level(base.value, ate),
            after=unit.level(base.value + ate.value, ate),
        )
    else:
        sentence = format_message(
            f"cards.effect.absolute.{direction}",
            treatment=treatment.heading,
            mean=outcome.mean_name,
        )
    return figure, _append_direction_note(results, sentence)


def _describe_subpopulation_effect(results: Results, treatment: TreatmentResult) -> CardContent:
    """Describe the ATT or the effect in the overlap region, in place of a withheld ATE."""
    treated_fraction, unit = treatment.on_treated_share or 1, results.outcome.unit
    if isinstance(treatment.on_treated, Estimate):
        effect = treatment.on_treated
        population = "some_treated" if treated_fraction < 0.995 else "all_treated"
    elif not isinstance(treatment.overlap, Skipped):
        effect = treatment.overlap.ate
        population = "overlap"
    else:
        return "", format_message("cards.effect.unknown", treatment=treatment.label)
    sentence = format_message(
        f"cards.effect.{population}",
        mean=results.outcome.mean_name,
        share=fmt.share(treated_fraction),
        rows=results.words.rows,
        interval=unit.interval(effect),
    )
    return unit.brief(effect), _append_direction_note(results, sentence)


def _describe_ranking(results: Results) -> CardContent:
    evaluated = [
        treatment
        for treatment in results.treatments
        if treatment.verdict.ranking not in ("untested", "withheld") and treatment.headline.curves
    ]
    if not evaluated:
        has_model = any(
            treatment.verdict.ranking != "untested"
            or not isinstance(treatment.distribution, Skipped)
            for treatment in results.treatments
        )
        reason = "leakage" if results.has_leakage else "withheld" if has_model else "no_model"
        return "", format_message(f"cards.ranking.{reason}", rows=results.words.rows)
    best = min(
        evaluated,
        key=lambda treatment: (
            treatment.verdict.ranking != "positive",
            treatment.verdict.ranking_p_value,
        ),
    )
    curves, net_uplift = best.headline.curves, best.headline.net_uplift
    assert curves is not None and isinstance(net_uplift, Estimate)
    top_minus_rest = net_uplift.scale(1 / (curves.level * (1 - curves.level)))
    direction = "less" if top_minus_rest.value < 0 else "more"
    sentence = format_message(
        f"cards.ranking.{direction}.{'unclear' if best.verdict.ranking == 'unclear' else 'clear'}",
        share=format_message("cards.half") if curves.level == 0.5 else fmt.share(curves.level),
        treatment=best.label,
    )
    names = {finding.treatment for finding in results.findings if finding.id == "model_decayed"}
    if decayed := [treatment for treatment in results.treatments if treatment.name in names]:
        sentence += " " + format_message(
            f"cards.ranking.decayed.{'named' if len(results.treatments) > 1 else 'only'}",
            treatments=join_labels(decayed, 3),
        )
    return results.outcome.unit.brief(top_minus_rest.magnitude, signed=False), sentence


def _describe_data_quality(results: Results) -> CardContent:
    if findings := get_data_findings(results):
        worst = findings[0]
        id_count = len({finding.id for finding in findings if finding.level == worst.level})
        if worst.level == "critical":  # the decision already states the problem
            return format_plural("counts.problems", id_count), format_message("cards.data.critical")
        return format_plural("counts.concerns", id_count), describe_problem(results, worst)
    if results.review:
        design = "holdout"
    elif all(isinstance(treatment.randomization, Skipped) for treatment in results.treatments):
        assumption = "declared" if results.method.estimator == "weighted" else "randomized"
        return "", format_message(f"cards.data.assumed.{assumption}")
    else:
        design = "declared" if has_declared_propensity(results) else "randomized"
    sentence = format_message(f"cards.data.checked.{design}", rows=results.words.rows)
    return format_message("cards.data.no_faults"), sentence


def _describe_policy(results: Results) -> CardContent:
    if isinstance(policy := results.policy, Skipped):
        is_withheld = results.get_decision().is_withheld
        return "", format_message(f"cards.policy.{'withheld' if is_withheld else 'missing_inputs'}")
    recommendation = policy.recommendation
    if results.get_decision().action == "treat nobody":
        return results.words.count(0), format_message("cards.policy.nobody")
    figure = results.words.count(recommendation.share_treated * policy.audience)
    if advantage := recommendation.lead:
        variant = "unclear" if advantage.low <= 0 else "money" if results.is_priced else "outcomes"
        return figure, format_message(
            f"cards.policy.advantage.{variant}",
            margin=results.money.value(advantage.scale(policy.audience), signed=False),
            simple_rule=policy_descriptions.describe_best_simple_rule(results, policy),
        )
    if policy.best_simple_rule.model_advantage and not results.has_leakage:
        return figure, format_message("cards.policy.no_model_advantage")
    return figure, format_message(
        "cards.policy.cost" if recommendation.cost else "cards.policy.free",
        cost=policy_descriptions.format_total_cost(results, policy, recommendation.cost),
    )


def _describe_realized_gain(results: Results, review: Review) -> CardContent:
    outcome, money = results.outcome, results.money
    if not results.is_priced:
        sentence = format_message("cards.realized.change", mean=outcome.mean_name)
        effect = review.extra_outcomes.scale(outcome.sign)
        return outcome.unit.brief(effect), _append_direction_note(results, sentence)
    return money.value(review.delivered), format_message(
        "cards.realized.with_cost" if review.cost else "cards.realized.free",
        row=results.words.row,
        cost=money.number(review.cost),
    )


def _describe_expected_gain(results: Results, review: Review) -> CardContent:
    """Give the realized gain as a percentage of the expected gain, if that is clearly positive."""
    expected = review.promised.scale(review.rows_sent)
    realized = review.delivered.scale(review.rows_sent)
    amount = results.money.beside(expected.value, realized, signed=False)
    quantity = "money" if results.is_priced else get_outcome_type(results)
    sentence = format_message(
        f"cards.expected.{'amount' if expected.low <= 0 else 'ratio'}.{quantity}",
        amount=amount,
        rows=results.words.rows,
        outcome=results.outcome.name,
    )
    if expected.low <= 0:
        return amount, sentence
    return fmt.PERCENT.value(realized.scale(1 / expected.value), signed=False), sentence
