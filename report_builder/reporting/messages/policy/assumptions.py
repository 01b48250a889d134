"""The sentence that states the prices and the budget behind a policy's gain."""

from collections.abc import Sequence

from .... import formatting as fmt
from ....results.policy import Policy
from ....results.report import Results
from ..catalog import format_message
from .gains import get_outcome_type

MAX_LISTED_COSTS = 3


def describe_assumptions(results: Results, policy: Policy) -> str:
    """Return the value, costs and budget that `policy` was evaluated with, as one sentence."""
    if policy.value is None:
        return format_message("assumptions.unpriced")
    prices, outcome, row = policy.prices, results.outcome, results.words.row
    outcome_unit = format_message(
        f"assumptions.outcome_unit.{get_outcome_type(results)}", row=row, outcome=outcome.name
    )
    variant = "money" if outcome.currency else "avoided" if outcome.lower_is_better else "gained"
    clauses = [
        format_message(
            f"assumptions.value.{variant}",
            outcome=outcome.name,
            outcome_unit=outcome_unit,
            price=_describe_price(results, prices.value, policy.value),
        )
    ]
    if any(prices.costs):
        costs = [
            _describe_price(results, cost, option.cost)
            for cost, option in zip(prices.costs, policy.targeting.options, strict=False)
        ]
        clauses.append(_describe_costs(results, costs, row))
    elif not prices.pays_per_outcome:
        clauses.append(format_message("assumptions.cost.free"))
    if prices.pays_per_outcome:
        costs = [_describe_price(results, cost) for cost in prices.costs_per_outcome]
        clauses.append(_describe_costs(results, costs, outcome_unit))
    if policy.budget:
        budget = results.money.number(policy.budget, 9)
        clauses.append(format_message("assumptions.budget", budget=budget))
    return format_message("assumptions.sentence", clauses="; ".join(clauses))


def _describe_price(results: Results, price: float | str, mean: float | None = None) -> str:
    """Describe `price`: a constant, or the name of a column whose average is `mean`."""
    if not isinstance(price, str):
        return results.money.number(price, 6)
    return format_message(
        "assumptions.price.column" if mean is None else "assumptions.price.column_with_mean",
        column=results.words.quoted(price),
        mean=results.money.number(mean or 0),
    )


def _describe_costs(results: Results, costs: Sequence[str], unit: str) -> str:
    """Return a clause that states each treatment's formatted cost per `unit`."""
    if len(set(costs)) == 1:
        return format_message("assumptions.cost.equal", cost=costs[0], unit=unit)
    if len(costs) > MAX_LISTED_COSTS:
        return format_message("assumptions.cost.many", unit=unit)
    return fmt.listed(
        [
            format_message(
                "assumptions.cost.further_item" if index else "assumptions.cost.first_item",
                treatment=treatment.label,
                cost=cost,
                unit=unit,
            )
            for index, (treatment, cost) in enumerate(zip(results.treatments, costs, strict=True))
        ]
    )
