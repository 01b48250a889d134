"""Regression trees on the raw feature columns, and their leaves as readable rules."""

import math
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from ...arrays import Floats, Mask, round_to_scale
from ...results.regions import MISSING_ONLY_THRESHOLD, Condition, Rule
from ..features import MAX_STANDARDIZED, Features, FeatureScaler, build_tree_matrix, rank_categories

ROUNDING_TOLERANCE = 0.01
"""The fraction of rows that rounding a threshold may move to its other side."""


def match_condition(condition: Condition, features: Features) -> Mask:
    column = features.get_column_index(condition.feature)
    if condition.levels is not None:
        allowed = np.zeros(len(features.columns[column].levels), bool)
        allowed[list(condition.levels)] = True
        return allowed.take(features.get_codes(column))
    values = features.get_numbers(column)
    low = (
        -np.inf
        if condition.low is None
        else np.inf
        if condition.low == MISSING_ONLY_THRESHOLD
        else condition.low
    )
    result: Mask = values > low
    if condition.high not in (None, MISSING_ONLY_THRESHOLD):
        result &= values <= condition.high
    return result | np.isnan(values) if condition.missing else result


def match_rule(rule: Rule, features: Features) -> Mask:
    """Return the mask of the rows that satisfy every condition of `rule`."""
    mask = np.ones(len(features), bool)
    for condition in rule:
        mask &= match_condition(condition, features)
    return mask


def add_condition(rule: Rule, condition: Condition) -> Rule:
    """Return `rule` with `condition`, intersected with any condition on the same feature."""
    by_feature = {existing.feature: existing for existing in rule}
    existing = by_feature.get(condition.feature)
    by_feature[condition.feature] = existing.intersect(condition) if existing else condition
    return tuple(by_feature.values())


def merge_rules(rules: list[Rule]) -> list[Rule]:
    """Merge the `rules` that differ in one condition. The result matches the same rows."""
    for first, second in combinations(rules, 2):
        only_first, only_second = {*first} - {*second}, {*second} - {*first}
        if len(only_first) == len(only_second) == 1:
            left, right = only_first.pop(), only_second.pop()
            if left.feature == right.feature and (union := left.merge(right)):
                conditions = (union if condition == left else condition for condition in first)
                merged = tuple(
                    condition
                    for condition in conditions
                    if condition != Condition(condition.feature, missing=True)  # always true
                )
                return merge_rules(
                    [merged, *(rule for rule in rules if rule not in (first, second))]
                )
    return rules


@dataclass(frozen=True)
class Tree:
    """A scikit-learn regression tree with one input for each raw feature column."""

    category_ranks: list[Floats]
    model: Any
    scaling: FeatureScaler | None  # for float64 features, since the tree computes in float32

    @staticmethod
    def fit(
        features: Features, target: Floats, weights: Floats, seed: int, **parameters: Any
    ) -> Tree:
        """Fit a tree to `target`. `parameters` are passed to `DecisionTreeRegressor`."""
        from sklearn.tree import DecisionTreeRegressor

        category_ranks = [
            rank_categories(codes, len(column.levels), target)
            for codes, column in zip(features.codes, features.categorical_columns, strict=True)
        ]
        scaling = None if features.numbers.dtype == np.float32 else FeatureScaler.fit(features)
        tree = Tree(category_ranks, DecisionTreeRegressor(random_state=seed, **parameters), scaling)
        tree.model.fit(tree.build_matrix(features), target, weights / weights.mean())
        return tree

    def build_matrix(self, features: Features) -> Floats:
        """Return `features` as the (rows, columns) input of `model`."""
        numbers = features.numbers
        if scaling := self.scaling:
            numbers = (numbers - scaling.centre) / scaling.scale
            numbers = numbers.clip(-MAX_STANDARDIZED, MAX_STANDARDIZED)
        return build_tree_matrix(numbers, features.codes, self.category_ranks)

    def extract_rules(
        self, features: Features, tolerance: float = ROUNDING_TOLERANCE
    ) -> list[Rule]:
        """Return a rule for each leaf. Together they partition the rows.

        Thresholds are rounded as far as moves at most the fraction `tolerance` of `features`' rows.
        """
        return [self.extract_rule(leaf, features, tolerance) for leaf in self._list_leaves(0)]

    def get_children(self, node: int) -> tuple[int, ...]:
        nodes = self.model.tree_
        left, right = int(nodes.children_left[node]), int(nodes.children_right[node])
        return (left, right) if left >= 0 else ()

    def _list_leaves(self, node: int) -> list[int]:
        children = self.get_children(node)
        return [leaf for child in children for leaf in self._list_leaves(child)] or [node]

    def extract_rule(self, node: int, features: Features, tolerance: float) -> Rule:
        """Return the conditions on the path from the root to `node`."""
        if not node:
            return ()
        nodes = self.model.tree_
        parent = int(np.argmax((nodes.children_left == node) | (nodes.children_right == node)))
        conditions = self._extract_split(parent, features, tolerance)
        condition = conditions[self.get_children(parent).index(node)]
        return add_condition(self.extract_rule(parent, features, tolerance), condition)

    def _extract_split(
        self, node: int, features: Features, tolerance: float
    ) -> tuple[Condition, Condition]:
        """Return the conditions of the left and the right child of `node`."""
        nodes = self.model.tree_
        column, threshold = int(nodes.feature[node]), float(nodes.threshold[node])
        name = features.columns[column].name
        if features.columns[column].kind == "label":
            goes_left = self.category_ranks[column - len(features.numbers)] <= threshold
            left, right = (tuple(np.flatnonzero(mask).tolist()) for mask in (goes_left, ~goes_left))
            return Condition(name, levels=left), Condition(name, levels=right)
        rounded = MISSING_ONLY_THRESHOLD
        if threshold < MISSING_ONLY_THRESHOLD:
            if scaling := self.scaling:
                threshold = float(threshold * scaling.scale[column, 0] + scaling.centre[column, 0])
            rounded = round_threshold(threshold, features.get_numbers(column), tolerance)
        missing_goes_left = bool(nodes.missing_go_to_left[node])
        return (
            Condition(name, high=rounded, missing=missing_goes_left),
            Condition(name, low=rounded, missing=not missing_goes_left),
        )


def standardize_values(values: Floats, reference: Floats) -> Floats:
    """Standardize `values` by the mean and standard deviation of `reference`, without overflow."""
    extent = np.ptp(reference)
    return np.asarray((values - reference.mean()) / extent / (reference / extent).std())


def round_threshold(
    threshold: float, values: Floats, tolerance: float = ROUNDING_TOLERANCE
) -> float:
    """Round `threshold` as far as moves at most the fraction `tolerance` of `values` across it."""
    values = values[~np.isnan(values)]
    if (values == np.floor(values)).all() and (np.ptp(values) <= 200 or not tolerance):
        return float(np.floor(threshold))
    count_below, extent = np.count_nonzero(values <= threshold), float(np.ptp(values)) or 1.0
    std = float((values / extent).std(dtype=float)) * extent
    max_moved = math.ceil(tolerance * len(values))
    for digits in range(2, 12):
        rounded = round_to_scale(threshold, std, digits)
        if abs(np.count_nonzero(values <= rounded) - count_below) <= max_moved:
            break
    return rounded
