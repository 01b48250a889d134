"""Single-arm segments, which are excluded before any model is fitted or tested."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...arrays import MIN_ROW_COUNT, Floats, Mask, take_optional
from ...results.regions import MISSING_ONLY_THRESHOLD, Condition, Rule
from ...runtime.threads import open_thread_pool
from ..features import Features
from ..learning.cross_fitting import HoldoutTest
from ..learning.trees import Tree, match_rule, round_threshold
from ..nuisance_models import NuisanceModels, SingleArmSegment
from ..population import compute_sampling_odds_ratios
from ..splits import select_predictive_features
from .encode import EncodedSample

TREE_SEARCH_P_VALUE = 0.01
"""If the features predict treatment at this level, a tree searches for single-arm segments."""
MIN_LOG_LIKELIHOOD_RATIO = 20.0
"""For a segment against its neighbours. A million segments of a randomized test reach about 14."""
MAX_SEGMENTS = 24


def exclude_segments(
    encoded: EncodedSample, nuisance: NuisanceModels, independent_mask: Mask | None
) -> tuple[NuisanceModels, tuple[HoldoutTest, ...]]:
    """Exclude single-arm segments, and test whether the features predict treatment elsewhere."""
    sample, tasks = encoded.batch, encoded.build_tasks(nuisance)[1]
    odds_ratios = search_odds_ratios = compute_sampling_odds_ratios(sample, nuisance)
    if independent_mask is not None and sample.weights is not None:
        search_odds_ratios = compute_sampling_odds_ratios(
            sample.select_independent_rows(independent_mask), nuisance
        )

    def run_test(treatment: int) -> tuple[NuisanceModels, HoldoutTest]:
        updated, task = nuisance, tasks[treatment]
        for use_tree in (False, True):
            comparison, segments = updated.comparisons[treatment], []
            rows = task.rows if independent_mask is None else task.rows[independent_mask[task.rows]]
            # Columns of declared propensities define overlap by themselves.
            if not nuisance.declared_columns and len(np.unique(sample.arm[rows])) > 1:
                assert sample.features is not None
                low, high = np.multiply(comparison.odds_bounds, search_odds_ratios[treatment])
                search = SegmentSearch(
                    sample.features[rows], sample.arm[rows] > 0, (low, high), task.seed
                )
                segments = search.find_tree_nodes() if use_tree else search.find_ranges()
            if segments:
                all_segments = (*comparison.segments, *segments)
                updated = updated.replace_comparison(treatment, segments=all_segments)
                task = encoded.build_tasks(updated)[1][treatment]
                weights = take_optional(sample.weights, task.rows)
                control_size, treated_size = np.bincount(sample.arm[task.rows] > 0, weights, 2)
                odds = max(treated_size, 1) / max(control_size, 1) / odds_ratios[treatment]
                updated = updated.replace_comparison(treatment, odds=float(odds))
            if segments or not use_tree:
                holdout = HoldoutTest.run(task, updated.comparisons[treatment].odds)
            if holdout.p_value > TREE_SEARCH_P_VALUE:
                break
        return updated, holdout

    with open_thread_pool() as executor:
        updates, holdouts = zip(*executor.map(run_test, range(len(tasks))), strict=True)
    comparisons = tuple(updated.comparisons[index] for index, updated in enumerate(updates))
    return replace(nuisance, comparisons=comparisons), holdouts


@dataclass(frozen=True)
class SegmentSearch:
    """A search for single-arm segments, in independently assigned treated and control rows."""

    features: Features
    treated: Mask
    odds_bounds: tuple[float, float]  # on the scale of this sample's odds
    seed: int

    def find_ranges(self) -> list[SingleArmSegment]:
        """Return the segments that are a range of one numeric feature, however narrow."""
        segments: list[SingleArmSegment] = []
        # Shuffle, so that the input's order cannot create a run among tied values.
        permutation = np.random.default_rng(self.seed).permutation(len(self.treated))
        treated = self.treated[permutation]
        for column in range(len(self.features.numbers)):
            values = self.features.get_numbers(column)[permutation]
            order = np.argsort(values)
            segments += self._find_runs(column, values[order], treated[order])
        return self._deduplicate(segments)

    def _find_runs(self, column: int, values: Floats, treated: Mask) -> Iterator[SingleArmSegment]:
        """Yield the improbably long runs of one arm in the sorted `values` of `column`."""
        name, rate = self.features.columns[column].name, float(treated.mean())
        valid_count = int(np.searchsorted(values, np.nan))  # NaN sorts last
        if self._is_significant(treated[valid_count:], treated[:valid_count]):
            is_missing = Condition(name, low=MISSING_ONLY_THRESHOLD, missing=True)
            yield SingleArmSegment((is_missing,), bool(treated[valid_count:].mean() > rate))
        values, treated = values[:valid_count], treated[:valid_count]
        edges = np.flatnonzero(np.diff(treated, prepend=~treated[:1], append=~treated[-1:]))
        probabilities: Floats = np.where(treated[edges[:-1]], rate, 1 - rate)
        log_probabilities: Floats = np.log(probabilities)
        log_probabilities *= np.diff(edges)
        for run in np.flatnonzero(-log_probabilities > MIN_LOG_LIKELIHOOD_RATIO).tolist():
            start, stop = int(edges[run]), int(edges[run + 1])
            # Exclude a boundary value that also occurs in the other arm.
            start = start and int(np.searchsorted(values, values[start - 1], "right"))
            stop = int(np.searchsorted(values, values[stop])) if stop < valid_count else stop
            width = max(stop - start, 100)
            before, after = treated[max(start - width, 0) : start], treated[stop : stop + width]
            if self._is_significant(treated[start:stop], np.append(before, after)):
                low, high = (
                    round_threshold(float(values[edge - 1 : edge + 1].mean(dtype=float)), values, 0)
                    if 0 < edge < valid_count
                    else None
                    for edge in (start, stop)
                )
                yield SingleArmSegment((Condition(name, low, high),), bool(treated[start]))

    def find_tree_nodes(self) -> list[SingleArmSegment]:
        """Return the segments that several features, or several categories, define together."""
        names = select_predictive_features(self.features, self.treated)
        features, target = self.features.select_columns(names), self.treated.astype(float)
        parameters = {"max_leaf_nodes": 32, "min_samples_leaf": MIN_ROW_COUNT}
        tree = Tree.fit(features, target, np.ones(len(target)), self.seed, **parameters)
        paths = tree.model.decision_path(tree.build_matrix(features)).tocsc()
        node_rows = np.split(paths.indices, paths.indptr[1:-1])
        segments, stack = [], [0]
        while stack:
            children = tree.get_children(stack.pop())
            for node, sibling in zip(children, children[::-1], strict=True):
                treated, neighbours = (
                    self.treated[node_rows[node]],
                    self.treated[node_rows[sibling]],
                )
                rule = tree.extract_rule(node, features, 0) if self._is_single_arm(treated) else ()
                # The tree could choose any subset of categories, which costs one bit for each.
                penalty = math.log(2) * sum(
                    len(features.columns[features.get_column_index(condition.feature)].keys)
                    for condition in rule
                )
                if rule and self._is_significant(treated, neighbours, penalty):
                    is_treated = bool(treated.mean() > neighbours.mean())
                    segments.append(SingleArmSegment(self._prune_rule(rule), is_treated))
                else:
                    stack.append(node)
        return self._deduplicate(segments)

    def _is_single_arm(self, treated: Mask) -> bool:
        treated_count, (low, high) = int(treated.sum()), self.odds_bounds
        control_count = len(treated) - treated_count
        is_extreme = treated_count < control_count * low or treated_count > control_count * high
        return is_extreme and min(treated_count, control_count) < MIN_ROW_COUNT <= len(treated)

    def _is_significant(self, treated: Mask, neighbours: Mask, penalty: float = 0.0) -> bool:
        """Return whether `treated` is single-arm, and its rate differs from `neighbours`'."""
        if not (self._is_single_arm(treated) and len(neighbours)):
            return False
        separate = _compute_log_likelihood(treated) + _compute_log_likelihood(neighbours)
        pooled = _compute_log_likelihood(np.append(treated, neighbours))
        return separate - pooled > MIN_LOG_LIKELIHOOD_RATIO + penalty

    def _prune_rule(self, rule: Rule) -> Rule:
        """Drop each condition of `rule` without which the segment is still single-arm."""
        for condition in rule:
            pruned = tuple(other for other in rule if other is not condition)
            mask = match_rule(rule, self.features)
            added = self.treated[match_rule(pruned, self.features) & ~mask]
            is_treated = self.treated[mask].mean() > self.treated.mean()
            if pruned and np.count_nonzero(added != is_treated) <= len(added) // 1_000:
                rule = pruned
        return rule

    def _deduplicate(self, segments: list[SingleArmSegment]) -> list[SingleArmSegment]:
        """Return `segments`, largest first, without those that larger ones nearly cover."""
        masks = [match_rule(segment.rule, self.features) for segment in segments]
        covered, selected = np.zeros(len(self.treated), bool), []
        for index in np.argsort([-mask.sum() for mask in masks], kind="stable"):
            if np.count_nonzero(masks[index] & ~covered) >= MIN_ROW_COUNT:
                covered |= masks[index]
                selected.append(segments[index])
        return selected[:MAX_SEGMENTS]


def _compute_log_likelihood(treated: Mask) -> float:
    counts = np.bincount(treated, minlength=2)
    return float(special.xlogy(counts, counts / len(treated)).sum())
