"""Descriptions of treatment policies, for the policy section and for an assignment list."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .... import formatting as fmt
from ....results.estimates import Estimate
from ....results.policy import BudgetPoint, Policy, SimpleRule
from ....results.report import Results
from ..catalog import format_message
from ..labels import get_treatment_labels
from .assumptions import describe_assumptions as describe_assumptions  # for the templates
from .gains import describe_gain, describe_outcome_change, get_outcome_type

if TYPE_CHECKING:
    from ....policy.assignment_table import Assignments, Exploration

NOT_ASSESSED = format_message("answers.not_assessed")
MAX_MIX_LENGTH = 80  # characters; a longer breakdown by treatment is left to the table


def get_gain_heading(results: Results) -> str:
    """Return the heading for a policy's gain: money if `results` has prices, else outcomes."""
    if results.is_priced:
        return format_message("gains.heading.net_gain")
    return get_benefit_heading(results)


def get_benefit_heading(results: Results) -> str:
    """Return the heading for a total change of the outcome in its preferred direction."""
    direction = "lower" if results.outcome.lower_is_better else "higher"
    return format_message(
        f"gains.heading.{get_outcome_type(results)}.{direction}",
        rows=results.words.rows,
        outcome=results.outcome.name,
    )


def format_total_cost(results: Results, policy: Policy, cost_per_row: float) -> str:
    """Format `cost_per_row` times the audience size.

    A total within 1% of the budget is shown as the budget: the difference is sampling noise.
    """
    total = cost_per_row * policy.audience
    if policy.budget and abs(total - policy.budget) < 0.01 * policy.budget:
        return results.money.number(policy.budget, 9)
    return results.money.number(total)


def describe_everybody(results: Results) -> str:
    """Return "everybody", or "every customer" if the user named the unit."""
    row = results.words.row
    return format_message("policy.everybody" if row == "row" else "policy.every_unit", row=row)


def describe_audience(results: Results, rule: SimpleRule) -> str:
    """Return a noun phrase for the rows that the treat-all `rule` treats."""
    rows = results.words.rows
    if rule.afforded < 1 - 1e-9:
        return format_message("policy.random_rows", share=fmt.share(rule.share_treated), rows=rows)
    if rule.share_treated > 1 - 1e-9:
        return describe_everybody(results)
    return format_message("policy.comparable_rows", rows=rows)


def describe_best_simple_rule(results: Results, policy: Policy) -> str:
    """Return the best treat-all rule as the object of "give", such as "Discount to everybody"."""
    rule = policy.best_simple_rule
    return format_message(
        "policy.simple_rule",
        treatment=get_treatment_labels(results)[rule.treatment],
        audience=describe_audience(results, rule),
    )


def describe_short_rule(results: Results, policy: Policy) -> str:
    """Return the policy tree as an imperative clause, in lower case and without a full stop."""
    assert policy.short_rule is not None
    conditions_by_label: dict[str, list[str]] = {}
    for leaf in policy.short_rule.leaves:
        label = get_treatment_labels(results)[leaf.treatment]
        conditions_by_label.setdefault(label, []).append(leaf.description)
    separator = format_message("policy.short_rule.condition_separator")
    branches = (
        format_message(
            "policy.short_rule.branch", treatment=label, conditions=separator.join(conditions)
        )
        for label, conditions in conditions_by_label.items()
    )
    scope = "comparable" if any(option.region for option in policy.targeting.options) else "all"
    budget = "rationed" if policy.short_rule.afforded < 1 else "unlimited"
    return format_message(
        f"policy.short_rule.{scope}.{budget}",
        branches="; ".join(branches),
        rows=results.words.rows,
        share=fmt.share(policy.short_rule.afforded),
    )


def describe_treatment_mix(results: Results, policy: Policy) -> str:
    """Return the fraction that the model assigns to each treatment, or "" if that is too long."""
    labels = get_treatment_labels(results).values()
    items = [
        format_message("policy.mix.item", treatment=label, share=fmt.share(fraction))
        for fraction, label in sorted(zip(policy.mix, labels, strict=True), reverse=True)
        if fraction
    ]
    if not 0 < len(items) <= 3 or len("".join(items)) > MAX_MIX_LENGTH:
        return ""
    first_item = format_message("policy.mix.first_item", item=items[0], rows=results.words.rows)
    return fmt.listed([first_item, *items[1:]])


def describe_advantage(
    results: Results, policy: Policy, advantage: Estimate, comparison: str
) -> str:
    """Return a sentence on the per-row `advantage` of one policy over another.

    `comparison` names the two policies, as a table under `policy.advantage` in the catalog.
    """
    variant = "less" if advantage.value < 0 else "more"
    if advantage.covers_zero:
        variant = "less_unclear" if advantage.value < 0 else "more_unclear"
    return format_message(
        f"policy.advantage.{comparison}.{variant if advantage.value else 'equal'}",
        margin=results.money.phrase(advantage.magnitude.scale(policy.audience), signed=False),
        simple_rule=describe_best_simple_rule(results, policy),
    )


def summarize_rules(results: Results, policy: Policy) -> str:
    """Return the lead of the table that compares the candidate policies."""
    recommendation = policy.recommendation
    if recommendation.rule == "nobody":
        return format_message("policy.rules.nobody")
    evidence = "not_best" if recommendation.evidence == "best guess" else "shown"
    if recommendation.gain.low <= 0:
        evidence = "not_profitable"
    return format_message(
        f"policy.rules.{recommendation.rule}.{evidence}",
        share=fmt.share(policy.share_treated),
        rows=results.words.rows,
        simple_rule=describe_best_simple_rule(results, policy),
    )


def summarize_returns(results: Results, policy: Policy) -> str:
    """Return the recommended policy's extra outcomes and return on spend, or "" without prices."""
    returns, money = policy.recommendation.returns, results.money
    if returns is None or policy.value is None:
        return ""
    change = describe_outcome_change(results, returns.extra_outcomes.scale(policy.audience))
    sentences = [format_message("policy.returns.outcomes", change=change)]
    if returns.cost_per_extra_outcome and results.outcome.is_class:
        variant = "avoided" if results.outcome.lower_is_better else "gained"
        cost = money.phrase(returns.cost_per_extra_outcome, signed=False)
        sentences.append(format_message(f"policy.returns.unit_cost.{variant}", cost=cost))
    if returns.return_on_spend:
        amount = money.phrase(returns.return_on_spend, signed=False)
        sentences.append(
            format_message("policy.returns.on_spend", spend=money.number(1), amount=amount)
        )
    return " ".join(sentences)


def describe_next_holdout(results: Results, policy: Policy) -> str:
    """Return the holdout size that would confirm the recommended gain, and what it costs."""
    plan = policy.recommendation.next_holdout
    assert plan is not None
    return format_message(
        "policy.holdout.underpowered" if plan.needed else "policy.holdout.sufficient",
        campaign_rows=results.words.count(plan.recommended),
        required_count=fmt.count(plan.needed or 0),
        holdout_count=fmt.count(plan.rows),
        recommended_count=fmt.count(plan.recommended),
        rows=results.words.rows,
        cost=results.money.number(plan.cost, 2),
    )


def summarize_short_rule(results: Results, policy: Policy) -> str:
    """Return the lead of the policy tree's section: the tree, and how it compares to the model."""
    assert policy.short_rule is not None
    instruction = describe_short_rule(results, policy)
    if policy.recommendation.rule == "short":
        sentence = format_message("policy.instruction", instruction=fmt.opening(instruction))
    else:
        sentence = format_message("policy.short_rule.alternative", instruction=instruction)
    if (model_advantage := policy.short_rule.model_advantage) is None or results.has_leakage:
        return sentence
    advantage = describe_advantage(results, policy, model_advantage.scale(-1), "short_vs_model")
    return f"{sentence} {advantage}"


def summarize_gain_curve(results: Results, policy: Policy) -> str:
    """Return the lead of the gain curve: the treated fraction with the highest gain."""
    assert policy.curve is not None
    steps = [step for step in policy.curve.steps if policy.is_affordable(step.cost)]
    if not steps:
        return format_message("policy.curve.over_budget")
    best = max(reversed(steps), key=lambda step: step.net_gain.value)
    if best is policy.curve.steps[-1]:
        return format_message("policy.curve.no_peak", everybody=describe_everybody(results))
    total = policy.curve.get_net_gain(best.share).scale(policy.audience)
    variant, amount = describe_gain(results, total, format_message("gains.band"))
    return format_message(
        f"policy.curve.peak.{variant}",
        scope=format_message(
            f"policy.curve.{'any' if len(steps) == len(policy.curve.steps) else 'affordable'}_share"
        ),
        share=fmt.share(best.share),
        amount=amount,
    )


def select_spending_points(policy: Policy) -> list[BudgetPoint]:
    """Return the points of the spending table, which include the last within any budget."""
    points = list(policy.spending[2::3] or policy.spending)
    if policy.budget:
        points += [point for point in policy.spending if policy.is_affordable(point.spend)][-1:]
    return sorted(set(points), key=lambda point: point.spend)


def summarize_spending(results: Results, policy: Policy) -> str:
    """Return the lead of the spending curve, which quotes a column of its table."""
    points = select_spending_points(policy)
    affordable = [point for point in points if policy.is_affordable(point.spend)]
    if not affordable:
        return format_message("policy.spending.over_budget")
    point = affordable[-1] if policy.budget else points[(len(points) - 1) // 2]
    variant = "recommended" if policy.recommendation.rule == "model" else "for_comparison"
    return format_message(
        f"policy.spending.{variant}",
        spend=results.money.number(point.spend * policy.audience, 2),
        amount=results.money.phrase(point.gain.scale(policy.audience), signed=False),
    )


def describe_assignments(assignments: Assignments, results: Results) -> str:
    """Return a one-line summary of `assignments`: counts, cost, expected gain and caveats."""
    money, words, counts = results.money, results.words, assignments.group_counts
    groups = [
        format_message(
            "assignments.unassigned" if name is None else "assignments.group",
            count=row_count,
            treatment=name,
        )
        for name, row_count in counts.items()
        if row_count
    ]
    sentences = [
        format_message(
            "assignments.counts_with_cost" if assignments.cost else "assignments.counts",
            groups=fmt.listed(groups, 52),
            cost=money.number(assignments.cost, 6),
        ),
        _describe_list_gain(results, assignments.expected_gain, "recommended"),
    ]
    treated_count = sum(counts[name] for name in counts.keys() - {None, results.control})
    treated_count -= assignments.exploration.row_count if assignments.exploration else 0
    if (
        assignments.requested_count
        and treated_count + assignments.holdout_count < assignments.requested_count
    ):
        requested_rows = words.count(assignments.requested_count)
        sentences.append(format_message("assignments.below_top", requested_rows=requested_rows))
    if assignments.holdout_count:
        sentences.append(
            format_message("assignments.held_out", count=assignments.holdout_count, rows=words.rows)
        )
    if assignments.excluded_count:
        excluded_rows = words.count(assignments.excluded_count)
        sentences.append(format_message("assignments.excluded", excluded_rows=excluded_rows))
    if assignments.exploration:
        sentences += _describe_exploration(results, assignments.exploration)
        if not assignments.holdout_count:
            sentences.append(format_message("assignments.explored.no_holdout", rows=words.rows))
    if (planned_count := assignments.budgeted_row_count) and planned_count != len(
        assignments.table
    ):
        planned_rows = words.count(planned_count)
        sentences.append(format_message("assignments.other_audience", planned_rows=planned_rows))
    return fmt.one_line(" ".join(sentences))


def _describe_list_gain(results: Results, gain: float, subject: str) -> str:
    quantity = "money" if results.is_priced else get_outcome_type(results)
    sign = 1 if results.is_priced else results.outcome.sign
    return format_message(
        f"assignments.gain.{subject}.{quantity}",
        gain=results.money.number(gain * sign, signed=True),
        rows=results.words.rows,
        outcome=results.outcome.name,
    )


def _describe_exploration(results: Results, exploration: Exploration) -> Iterator[str]:
    yield format_message(
        f"assignments.explored.{'with_cost' if exploration.cost else 'free'}",
        explored_rows=results.words.count(exploration.row_count),
        cost=results.money.number(exploration.cost, 6),
    )
    if exploration.expected_gain:
        yield _describe_list_gain(results, exploration.expected_gain, "exploration")
