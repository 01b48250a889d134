"""Allocating treatments by predicted net gain, optionally under a budget.

The budget path is that of Sverdrup, Wu, Athey and Wager, "Qini Curves for Multi-Armed Treatment
Rules". Each row moves along the upper convex hull of its (cost, gross value) points, and the hull
segments of all rows are funded in descending order of incremental value per unit of cost.
"""

import math

import numpy as np

from ..arrays import Floats, Ints, round_significant
from ..results.targeting import GainCostThreshold


def select_best_treatment(net_gains: Floats) -> tuple[Ints, Floats]:
    """Return the argmax and the maximum of `net_gains` over treatments (axis 0)."""
    best_indices, best_gains = np.zeros(net_gains.shape[1], np.intp), net_gains[0]
    for index in range(1, len(net_gains)):
        np.maximum(best_indices, (net_gains[index] > best_gains) * index, out=best_indices)
        best_gains = np.maximum(best_gains, net_gains[index])
    return best_indices, best_gains


def allocate(
    gross_values: Floats,
    costs: Floats,
    threshold: GainCostThreshold,
    uniforms: Floats | None = None,
) -> Ints:
    """Return each row's arm. Arrays are by treatment and row, and `uniforms` break ties."""
    ratio: Floats | float = threshold.high
    if threshold.lenient_share and uniforms is not None:
        ratio = ratio - (uniforms < threshold.lenient_share) * (threshold.high - threshold.low)
    net_gains = gross_values - costs * ratio if costs.any() else gross_values
    if len(costs) == 1:
        return np.asarray(net_gains[0] > 0, np.intp)
    cost_order = np.argsort(costs.mean(axis=1), kind="stable")
    best_indices, best_gains = select_best_treatment(net_gains[cost_order])
    return np.asarray((cost_order + 1).take(best_indices) * (best_gains > 0))


class BudgetPath:
    """The hull segments of all rows, in the order in which an increasing budget funds them."""

    def __init__(self, gross_values: Floats, costs: Floats, weights: Floats) -> None:
        rows, costs = np.arange(gross_values.shape[1]), np.broadcast_to(costs, gross_values.shape)
        self.max_cost, self.has_free_treatment = float(costs.max(initial=0)), not costs.all()
        current_value = gross_values.max(axis=0, initial=0, where=costs == 0)
        current_cost: Floats = np.zeros(len(rows))
        segment_ratios: list[Floats] = [np.empty(0)]
        segment_costs: list[Floats] = [np.empty(0)]
        while len(rows):
            extra_value = gross_values[:, rows] - current_value
            extra_cost = costs[:, rows] - current_cost
            ratios = np.zeros(extra_value.shape)
            np.divide(extra_value, extra_cost, out=ratios, where=extra_cost > 0)
            treatments, best_ratios = select_best_treatment(ratios)
            improves = best_ratios > 0
            rows, treatments = rows[improves], treatments[improves]
            segment_ratios.append(best_ratios[improves])
            segment_costs.append((costs[treatments, rows] - current_cost[improves]) * weights[rows])
            current_value, current_cost = gross_values[treatments, rows], costs[treatments, rows]
        order = np.argsort(-np.concatenate(segment_ratios))
        self._ratios = np.concatenate(segment_ratios)[order]
        self._cumulative_costs = (
            np.append(0, np.concatenate(segment_costs)[order].cumsum()) / weights.sum()
        )

    def get_cost(self, min_ratio: float) -> float:
        """Return the cost per row of all segments whose value-cost ratio exceeds `min_ratio`."""
        return float(self._cumulative_costs[np.count_nonzero(self._ratios > min_ratio)])

    def find_threshold(self, budget: float, min_ratio: float = 1.0) -> GainCostThreshold:
        """Return the threshold, of at least `min_ratio`, that spends up to `budget` per row."""
        if self.get_cost(min_ratio) <= budget:
            return GainCostThreshold(min_ratio, min_ratio)
        marginal = float(self._ratios[np.searchsorted(self._cumulative_costs, budget, "right") - 1])
        low = max(round_significant(marginal * (1 - 1e-9), 7, math.floor), min_ratio)
        high = round_significant(marginal * (1 + 1e-9), 7, math.ceil)
        fraction = (budget - self.get_cost(high)) / (self.get_cost(low) - self.get_cost(high))
        return GainCostThreshold(low, high, fraction)
