"""The saved answers of a campaign review."""

from ...results.report import Answer, Results, Status
from ...results.review import Review, ReviewParameters
from .catalog import format_message, format_plural
from .cautions import get_data_findings
from .policy.gains import describe_outcome_change
from .trust import create_trust_answer

_PAYOFF_STATUSES: dict[str, Status] = {"positive": "good", "negative": "bad", "unclear": "unknown"}
_STANDING_STATUSES: dict[str, Status] = {
    "above": "good",
    "in line": "good",
    "short": "caution",
    "below": "bad",
    "loss": "bad",
    "unclear": "unknown",
}


def get_campaign_label(terms: ReviewParameters) -> str:
    """Return the name of the campaign's only treatment, or a generic label if it had several."""
    return terms.treatments[0] if len(terms.treatments) == 1 else format_message("labels.campaign")


def build_review_answers(results: Results, review: Review) -> tuple[Answer, ...]:
    """Return whether the campaign paid, whether it met its forecast, and if the data is sound."""
    return (
        _build_payoff_answer(results, review),
        _build_forecast_answer(results, review),
        _build_trust_answer(results, review),
    )


def get_displayed_standing(review: Review) -> str:
    """Return `review.standing`, unless the campaign is not shown to have paid."""
    if review.pays == "positive" or review.standing == "below":
        return review.standing
    return "loss" if review.pays == "negative" else "unclear"


def summarize_review_history(results: Results, review: Review) -> str:
    """Return the totals that all reviews of the series promised and delivered."""
    total = sum(item.delivered.value * item.rows_sent for item in review.history)
    promised = sum(item.promised.value * item.rows_sent for item in review.history)
    return format_message(
        "review.history",
        count=len(review.history),
        expected=results.money.number(promised, 2, signed=True),
        realized=results.money.number(total, 2, signed=True),
    )


def _build_payoff_answer(results: Results, review: Review) -> Answer:
    treated_count, money = review.rows_sent, results.money
    outcomes = format_message(
        "review.payoff.outcomes",
        treated_rows=results.words.count(treated_count),
        change=describe_outcome_change(results, review.extra_outcomes.scale(treated_count)),
    )
    net_gain = format_message("answers.unpriced")
    if review.terms.is_priced:
        net_gain = format_message(
            "review.payoff.with_cost" if review.cost else "review.payoff.free",
            amount=money.phrase(review.delivered.scale(treated_count)),
            cost=money.number(review.cost * treated_count),
        )
    return Answer(
        format_message("review.payoff.question"),
        _PAYOFF_STATUSES[review.pays],
        format_message(f"review.payoff.verdict.{review.pays}"),
        (outcomes, net_gain),
    )


def _build_forecast_answer(results: Results, review: Review) -> Answer:
    money = results.money
    sentences = [
        format_message(
            "review.forecast.totals",
            expected=money.phrase(review.promised.scale(review.rows_sent)),
            realized=money.value(review.delivered.scale(review.rows_sent)),
        )
    ]
    if difference := review.top_tier_lead:
        order = "expected" if difference.value > 0 else "reversed"
        sentences.append(
            format_message(
                f"review.forecast.tiers.{'unclear' if difference.covers_zero else order}",
                top=money.value(review.tiers[0].delivered),
                bottom=money.value(review.tiers[-1].delivered),
                row=results.words.row,
            )
        )
    standing = get_displayed_standing(review)
    return Answer(
        format_message("review.forecast.question"),
        _STANDING_STATUSES[standing],
        format_message(f"review.forecast.verdict.{standing}"),
        tuple(sentences),
    )


def _build_trust_answer(results: Results, review: Review) -> Answer:
    holdout_rows = results.words.count(review.rows_held_out)
    sentences = [format_message("review.design", holdout_rows=holdout_rows)]
    if review.rows_absent:
        sentences.append(
            format_plural(
                "review.absent_ids",
                review.rows_absent,
                outcome=results.outcome.name,
                fill_value=results.provenance.settings["absent_means"],
            )
        )
    if review.rows_explored:
        explored_rows = results.words.count(review.rows_explored)
        sentences.append(format_message("review.explored", explored_rows=explored_rows))
    findings = get_data_findings(results)
    sentences += [finding.message for finding in findings[:2]]
    return create_trust_answer("caution" if findings else "good", sentences)
