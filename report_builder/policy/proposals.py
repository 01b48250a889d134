"""Applying a saved rule to new rows: what each would get, before any budget or holdout."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..io.table import Table
from ..results.policy import Policy, PolicyTree, RuleName, SimpleRule
from ..results.report import Results
from ..results.targeting import GainCostThreshold, NumericColumns
from .allocation import BudgetPath, allocate, select_best_treatment
from .audience import EffectPredictor, read_features, read_scores
from .policies import compute_payoff
from .policy_trees import apply_leaves
from .rewards import clear_ineligible_arms, select_by_arm


@dataclass(frozen=True)
class Audience:
    """The rows to assign, and the report whose policy applies to them."""

    results: Results
    policy: Policy
    table: Table
    price_columns: NumericColumns
    eligibility: Mask  # by treatment and row; false for an excluded row
    tie_breakers: Floats


@dataclass(frozen=True)
class Proposal:
    """Each row's arm, and the expectations by treatment and row that a budget is spent by."""

    arms: Ints
    costs: Floats
    gains: Floats  # net of cost; NaN where the rule predicts none
    correction: float = 0.0  # added to a recommended row's gain
    is_ranked: bool = True  # false if a budget selects rows at random, as the report assumed
    can_switch: bool = False  # whether a budget may move a row to a cheaper treatment

    def keep_top(self, row_count: int, *sort_keys: Floats) -> Proposal:
        """Keep the treated rows with the highest gain. `sort_keys` break ties, as in lexsort."""
        order = np.lexsort([*sort_keys, select_by_arm(self.gains, self.arms), self.arms > 0])
        arms = self.arms.copy()
        arms[order[::-1][row_count:]] = 0
        return replace(self, arms=arms, is_ranked=True, can_switch=False)

    def fit_budget(
        self, budget: float, sent_mask: Mask, other_costs: Floats, tie_breakers: Floats
    ) -> Ints:
        """Return the arms of as many of the best rows as `budget` covers.

        A selected row costs nothing outside `sent_mask`. Any other row costs `other_costs`.
        """
        arms = self.arms
        if self.can_switch and sent_mask.any():
            values = self.gains + self.costs
            path = BudgetPath(values, self.costs, sent_mask * 1.0)
            for _ in range(3):  # `other_costs` depend on which rows the threshold leaves out
                available = max(budget - other_costs @ (arms == 0), 0) / sent_mask.sum()
                arms = allocate(values, self.costs, path.find_threshold(available), tie_breakers)
        costs, rows = select_by_arm(self.costs, arms), np.flatnonzero(arms)
        with np.errstate(over="ignore"):
            ratios = select_by_arm(self.gains, arms)[rows] / np.maximum(costs[rows], 1e-300)
        sort_keys = [tie_breakers[rows], *[-ratios] * self.is_ranked, costs[rows] > 0]
        order = rows[np.lexsort(sort_keys)]
        totals = other_costs.sum() + np.append(0, (costs * sent_mask - other_costs)[order].cumsum())
        affordable_count = np.flatnonzero(totals <= budget * (1 + 1e-9)).max(initial=0)
        arms = arms.copy()
        arms[order[affordable_count:]] = 0
        return arms


def propose_treatments(
    audience: Audience, rule: RuleName, top_count: int | None, predict: EffectPredictor | None
) -> Proposal:
    if rule == "model":
        return _propose_by_model(audience, top_count, predict)
    proposal = _propose_without_model(audience, rule)
    return proposal if top_count is None else proposal.keep_top(top_count, audience.tie_breakers)


def _propose_by_model(
    audience: Audience, top_count: int | None, predict: EffectPredictor | None
) -> Proposal:
    policy, options = audience.policy, audience.policy.targeting.options
    scores = read_scores(
        audience.table, audience.results, options, predict, allow_rescaling=top_count is not None
    )
    option_scores = list(zip(options, scores, strict=True))
    payoff = compute_payoff(
        policy.prices,
        audience.price_columns,
        [option.predict_benefits(vector) for option, vector in option_scores],
        [option.rate(vector) for option, vector in option_scores if option.rate],
        audience.eligibility,
    )
    proposal = Proposal(
        allocate(*payoff, GainCostThreshold()),
        payoff.cost,
        payoff.net_gain,
        policy.returns.correction if policy.returns else 0.0,
        can_switch=len(options) > 1,
    )
    if top_count is None:
        return proposal
    treatments, best_gains = select_best_treatment(payoff.net_gain)
    arms = (treatments + 1) * np.isfinite(best_gains)
    return replace(proposal, arms=arms).keep_top(
        top_count, audience.tie_breakers, select_by_arm(scores, arms)
    )


def _propose_without_model(audience: Audience, rule: RuleName) -> Proposal:
    """Apply the policy tree or the best treat-all policy, assuming a constant effect."""
    policy, columns = audience.policy, audience.price_columns
    names = [option.treatment for option in policy.targeting.options]
    saved: PolicyTree | SimpleRule = policy.best_simple_rule
    arm = (rule != "nobody") * (1 + names.index(policy.best_simple_rule.treatment))
    arms: Ints = np.full(len(audience.tie_breakers), arm)
    if rule == "short" and (tree := policy.short_rule):
        leaves = tuple((leaf.rule, 1 + names.index(leaf.treatment)) for leaf in tree.leaves)
        chunks = read_features(audience.table, tree.columns, "the report's short rule")
        saved, arms = tree, np.hstack([apply_leaves(leaves, features) for features in chunks])
    recommended_returns = policy.recommendation.rule == rule and policy.recommendation.returns
    if returns := recommended_returns or saved.returns:
        benefit, correction = returns.extra_outcomes.value, returns.correction
        outcome_rate = max(returns.outcome_rate or 0.0, 0.0)
    else:  # a rule without returns has constant prices, so its gain determines the benefit
        benefit, correction = (saved.gain.value + saved.cost) / (policy.value or 1), 0.0
        outcome_rate = 0.0
    costs = policy.prices.compute_cost(outcome_rate, columns)
    gross_values = policy.prices.compute_gross_value(
        np.full(1, benefit / max(saved.share_treated, 1e-300)), columns
    )
    arms = clear_ineligible_arms(arms, audience.eligibility)
    gains = np.where(arms > 0, gross_values - costs, np.nan)
    return Proposal(arms, costs, gains, correction, is_ranked=False)
