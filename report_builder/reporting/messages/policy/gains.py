"""Noun phrases for gains and outcome totals, with their intervals."""

from .... import formatting as fmt
from ....results.estimates import Estimate
from ....results.report import Results
from ..catalog import format_message

PLAIN_INTERVAL = format_message("gains.plain_interval")
"""Replaces "95% interval" on the first screen, which uses no statistical terms."""


def get_outcome_type(results: Results) -> str:
    """Return the key segment that selects the messages for a class or a numeric outcome."""
    return "class" if results.outcome.is_class else "numeric"


def describe_outcome_change(
    results: Results, benefit: Estimate, interval_name: str = fmt.INTERVAL
) -> str:
    """Return a total `benefit` as a noun phrase, such as "2,400 more customers with visits"."""
    outcome, outcome_type = results.outcome, get_outcome_type(results)
    change = benefit.scale(outcome.sign)
    amount = outcome.total_unit.value(change.magnitude, signed=False)
    return format_message(
        f"gains.change.{outcome_type}.{'more' if change.value >= 0 else 'less'}",
        amount=amount,
        rows=results.words.row if amount == "1" else results.words.rows,
        outcome=outcome.name,
        interval_name=interval_name,
        interval=_format_unsigned_interval(outcome.total_unit, change, outcome_type),
    )


def describe_gain(
    results: Results, total: Estimate, interval_name: str = fmt.INTERVAL
) -> tuple[str, str]:
    """Return the sentence variant for a `total` gain, and its unsigned amount as a noun phrase.

    The variant is "gain" or "loss" for money, and "outcomes" if `results` has no prices.
    """
    if not results.is_priced:
        return "outcomes", describe_outcome_change(results, total, interval_name)
    return "loss" if total.value < 0 else "gain", format_message(
        "gains.money",
        amount=results.money.full(total.magnitude, signed=False),
        interval_name=interval_name,
        interval=_format_unsigned_interval(results.money, total, "money"),
    )


def _format_unsigned_interval(unit: fmt.Unit, change: Estimate, quantity: str) -> str:
    """Return the interval of `change` without signs. If it spans 0, words give the directions."""
    if not change.low < 0 < change.high:
        return unit.interval(change.magnitude, signed=False)
    return format_message(
        f"gains.interval_across_zero.{quantity}",
        low=unit.beside(-change.low, change, signed=False),
        high=unit.beside(change.high, change, signed=False),
    )
