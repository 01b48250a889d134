"""A shallow policy tree on the features, which needs no model. The report's "short rule"."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..aggregation.binning import Binner
from ..arrays import Floats, Ints, Mask, round_to_scale, sum_by_bin
from ..diagnostics.inputs.samples import Samples
from ..nuisance.features import Features
from ..nuisance.learning import trees
from ..nuisance.scored_batch import ScoredBatch
from ..results.regions import MISSING_ONLY_THRESHOLD, Condition, Rule
from .policies import TreatmentPolicy
from .recalibration import ALL_FOLDS, FOLD_COUNT, MIN_ROWS_PER_BIN, TRAINING_FOLDS
from .rewards import RewardScorer, clear_ineligible_arms

MAX_LEAVES = 4
MAX_FEATURES = 8
MAX_NAMED_CATEGORIES = 4
"""One side of a categorical split has at most this many categories, so that it can be described."""
BIN_COUNT = 32
MIN_LEAF_FRACTION = 0.02
MIN_CHI_SQUARE = 15.0
NEAR_BEST_FRACTION = 0.85
"""Splits with at least this fraction of a feature's best chi-square are ranked by gain."""

Leaves = tuple[tuple[Rule, int], ...]
"""Pairs of a leaf's conditions and its arm. Rows that match no leaf get arm 0."""


def apply_leaves(leaves: Leaves, features: Features) -> Ints:
    arms = np.zeros(len(features), np.int8)
    for rule, arm in leaves:
        arms += trees.match_rule(rule, features) * np.int8(arm)
    return arms


@dataclass(frozen=True, eq=False)
class TreePolicy(TreatmentPolicy):
    rewards: RewardScorer
    by_fold: tuple[Leaves, ...]  # each fitted without its fold
    final: Leaves
    uses_model: bool = False

    def _compute_arms(self, scored: ScoredBatch, final: bool) -> Ints:
        if final:
            arms = apply_leaves(self.final, scored.features)
        else:
            arms, folds = (
                np.zeros(len(scored.batch), np.int8),
                scored.all_rows.assign_folds(FOLD_COUNT),
            )
            arms_by_tree = {tree: apply_leaves(tree, scored.features) for tree in set(self.by_fold)}
            for fold, tree in enumerate(self.by_fold):
                arms += arms_by_tree[tree] * (folds == fold)
        return clear_ineligible_arms(arms, self.rewards.get_eligibility(scored))


def fit_tree_policy(samples: Samples, rewards: RewardScorer) -> TreePolicy | None:
    """Return the cross-fitted tree, or None without features or if all leaves have one arm."""
    if samples.main.scored.batch.features is None:
        return None
    learner = _TreeLearner(samples, rewards)
    leaves = learner.fit(ALL_FOLDS)
    if len({arm for _, arm in leaves}) < 2:
        return None
    by_fold = tuple(_merge_treated_leaves(learner.fit(folds)) for folds in TRAINING_FOLDS)
    return TreePolicy(rewards, by_fold, _merge_treated_leaves(leaves))


def _merge_treated_leaves(leaves: Leaves) -> Leaves:
    """Drop the leaves of arm 0, and merge adjacent leaves that have the same arm."""
    return tuple(
        (rule, arm)
        for arm in sorted({arm for _, arm in leaves} - {0})
        for rule in trees.merge_rules([rule for rule, leaf_arm in leaves if leaf_arm == arm])
    )


@dataclass(frozen=True)
class _Split:
    leaf: Rule
    chi_square: float
    gain: float  # from assigning each child its best arm
    conditions: tuple[Condition, Condition]


class _TreeLearner:
    """Fits trees to the sample's net gain scores, from histograms that all folds share."""

    def __init__(self, samples: Samples, rewards: RewardScorer) -> None:
        scored, weights = samples.main.scored, samples.main.weights
        gains = rewards.compute_eligible_gains(scored)
        gains = gains / (np.abs(gains).max() or 1) * weights
        # Axis 0 has the weight, each treatment's gain, and then each treatment's squared gain.
        self._statistics = np.vstack([weights, gains, np.square(gains)])
        self._gains, self._squares = slice(1, 1 + len(gains)), slice(1 + len(gains), None)
        min_fraction = max(MIN_LEAF_FRACTION, MIN_ROWS_PER_BIN / min(samples.effective_row_counts))
        self._min_leaf_weight = weights.sum() * min_fraction
        self._features, self._folds = scored.features, scored.all_rows.assign_folds(FOLD_COUNT)
        binned = [
            _bin_feature(self._features, index) for index in range(len(self._features.columns))
        ]
        self._codes = [codes for codes, _ in binned]
        self._thresholds = [thresholds for _, thresholds in binned]
        self._histograms: dict[tuple[Rule, int], Floats] = {}
        self._leaf_rows: dict[Rule, tuple[Ints, Floats]] = {}

    def fit(self, folds: list[int]) -> Leaves:
        """Grow a tree greedily on `folds`, and assign each leaf its best arm."""
        root_splits = (self._find_split((), column, folds) for column in range(len(self._codes)))
        strengths = np.array([split.chi_square if split else 0.0 for split in root_splits])
        columns = np.argsort(-strengths, kind="stable")[:MAX_FEATURES].tolist()
        leaves: list[Rule] = [()]
        while len(leaves) < MAX_LEAVES:
            splits = [
                split
                for leaf in leaves
                for column in columns
                if (split := self._find_split(leaf, column, folds))
                and split.chi_square > MIN_CHI_SQUARE
            ]
            if not splits:
                break
            # The root split ignores the gain, which may appear only after a further split.
            best = max(splits, key=lambda split: (split.gain * bool(split.leaf), split.chi_square))
            leaves.remove(best.leaf)
            leaves += [trees.add_condition(best.leaf, condition) for condition in best.conditions]
        totals = (self._get_histogram(leaf, columns[0], folds).sum(axis=1) for leaf in leaves)
        arms = (int(np.append(0, total[self._gains]).argmax()) for total in totals)
        return tuple(zip(leaves, arms, strict=True))

    def _get_histogram(self, leaf: Rule, column: int, folds: list[int]) -> Floats:
        """Return the statistics of the rows in `leaf` and `folds`, summed by bin of `column`."""
        if leaf not in self._leaf_rows:
            rows: Ints = np.flatnonzero(trees.match_rule(leaf, self._features))
            self._leaf_rows[leaf] = rows, self._statistics.take(rows, axis=1)
        if (leaf, column) not in self._histograms:
            (rows, statistics), thresholds = self._leaf_rows[leaf], self._thresholds[column]
            feature = self._features.columns[column]
            bin_count = len(feature.levels) if thresholds is None else len(thresholds) + 2
            bins = self._codes[column].take(rows).astype(np.intp)
            cells = bins * FOLD_COUNT + self._folds.take(rows)
            sums = np.array(
                [sum_by_bin(cells, vector, bin_count * FOLD_COUNT) for vector in statistics]
            )
            self._histograms[leaf, column] = sums.reshape(len(statistics), bin_count, FOLD_COUNT)
        return np.asarray(self._histograms[leaf, column][..., folds].sum(axis=2))

    def _find_split(self, leaf: Rule, column: int, folds: list[int]) -> _Split | None:
        """Return the split with the highest gain among those with a near-best chi-square."""
        histogram = self._get_histogram(leaf, column, folds)
        orders = np.array(list(self._iter_bin_orders(column, histogram)))
        left, total = histogram[:, orders].cumsum(axis=2), histogram.sum(axis=1)[:, None, None]
        right = total - left
        is_valid = np.minimum(left[0], right[0]) >= self._min_leaf_weight * len(folds) / FOLD_COUNT
        penalty = np.zeros(is_valid.shape)
        if self._thresholds[column] is None:  # penalize the search over subsets of categories
            left_counts = (histogram[0] > 0)[orders].cumsum(axis=1)
            category_count = left_counts[:, -1:]
            subset_sizes = np.minimum(left_counts, category_count - left_counts)
            is_valid &= subset_sizes <= MAX_NAMED_CATEGORIES
            size_ratios = np.maximum(category_count / np.maximum(subset_sizes, 1), 1)
            penalty = 2 * subset_sizes * np.log(size_ratios)
        if not is_valid.any():
            return None
        fraction = left[0] / total[0]
        contrast = left[self._gains] - total[self._gains] * fraction
        variance = left[self._squares] * (1 - fraction) ** 2 + right[self._squares] * fraction**2
        chi_squares = (contrast**2 / np.maximum(variance, 1e-12)).max(axis=0)
        chi_squares = np.maximum(chi_squares - penalty, 0) * is_valid
        left_gain, right_gain, parent_gain = (
            sums[self._gains].max(axis=0, initial=0) for sums in (left, right, total)
        )
        gains = ((left_gain + right_gain - parent_gain) / total[0]).round(9) * total[0]
        is_near_best = is_valid & (chi_squares >= NEAR_BEST_FRACTION * chi_squares.max())
        ranking = np.lexsort([chi_squares.ravel(), np.where(is_near_best, gains, -1).ravel()])
        order_index, cut = divmod(int(ranking[-1]), histogram.shape[1])
        conditions = self._make_conditions(column, orders[order_index], cut)
        return _Split(leaf, float(chi_squares.max()), float(gains[order_index, cut]), conditions)

    def _iter_bin_orders(self, column: int, histogram: Floats) -> Iterator[Ints]:
        """Order categories by each mean gain, and numeric bins with missing last or first."""
        if self._thresholds[column] is None:
            mean_gains = histogram[self._gains] / np.maximum(histogram[0], 1e-300)
            yield from np.argsort(mean_gains, kind="stable")
        else:
            yield (bins := np.arange(histogram.shape[1]))
            if histogram[0, -1]:
                yield np.roll(bins, 1)

    def _make_conditions(self, column: int, order: Ints, cut: int) -> tuple[Condition, Condition]:
        """Return the conditions for the bins `order[: cut + 1]`, and for the remaining bins."""
        name, thresholds = self._features.columns[column].name, self._thresholds[column]
        if thresholds is None:
            left, right = (tuple(sorted(codes.tolist())) for codes in np.split(order, [cut + 1]))
            return Condition(name, levels=left), Condition(name, levels=right)
        if (last_bin := int(order[cut])) >= len(thresholds):  # separates only the missing values
            threshold, is_missing_left = MISSING_ONLY_THRESHOLD, False
        else:
            threshold, is_missing_left = thresholds[last_bin], bool(order[0])
        return (
            Condition(name, high=threshold, missing=is_missing_left),
            Condition(name, low=threshold, missing=not is_missing_left),
        )


def _bin_feature(features: Features, column: int) -> tuple[Ints, list[float] | None]:
    """Return each row's bin, and the rounded thresholds between bins (None if categorical).

    The last bin of a numeric feature has the missing values.
    """
    if features.columns[column].kind == "label":
        return features.get_codes(column), None
    values = features.get_numbers(column)
    missing_mask: Mask = np.isnan(values)
    sample = np.sort(values[~missing_mask][:: max(len(values) // 2_000, 1)]).astype(float)
    cuts = sample[np.arange(1, BIN_COUNT) * len(sample) // BIN_COUNT] if len(sample) else sample
    is_integer = bool((sample == np.floor(sample)).all())
    bin_width = float(np.ptp(cuts)) / BIN_COUNT if len(cuts) else 0.0
    thresholds = sorted(
        {round_to_scale(cut, max(bin_width, is_integer), 1) for cut in cuts.tolist()}
    )
    edges = np.nextafter(np.array(thresholds, values.dtype), np.inf)
    codes = Binner(edges)(np.where(missing_mask, 0, values)).astype(np.uint8)
    codes[missing_mask] = len(thresholds) + 1
    return codes, thresholds
