"""Prediction for boosted trees by table lookups, several times as fast as tree traversal.

Each leaf of a tree has a bit, from left to right. A split that sends a row right clears the bits
of its left subtree, and the row ends in the leftmost leaf whose bit is still set (QuickScorer,
Lucchese et al., 2015). All splits on one column form one table, indexed by the column's bin.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...aggregation.binning import Binner
from ...arrays import Floats

MAX_LEAVES, ALL_LEAVES = 32, 2**32 - 1
MAX_COLUMNS = 64
"""Each column costs a lookup for every tree, so with many more, traversal is faster."""
_BLOCK_ELEMENTS = 250_000


@dataclass(frozen=True)
class LeafTables:
    intercept: float
    leaf_values: Floats  # by tree and leaf
    columns: dict[int, tuple[Binner, NDArray[np.uint32]]]  # leaf bitmasks, by bin and tree

    @staticmethod
    def from_model(model: Any) -> LeafTables | None:
        """Compile a fitted HistGradientBoosting `model`; None if it uses over `MAX_COLUMNS`.

        Its nodes are private API; tests/test_private_parts.py checks them.
        """
        trees = [predictor.nodes for [predictor] in model._predictors]
        leaf_values, splits = np.zeros((len(trees), MAX_LEAVES)), defaultdict(list)
        for tree_index, nodes in enumerate(trees):
            is_leaf = nodes["is_leaf"] > 0
            leaf_values[tree_index, : is_leaf.sum()] = nodes["value"][is_leaf]
            first_leaf = is_leaf.cumsum() - is_leaf  # nodes are stored depth first, left first
            inner = nodes[~is_leaf]
            left_bits = (1 << first_leaf[inner["right"]]) - (1 << first_leaf[inner["left"]])
            thresholds = np.nextafter(inner["num_threshold"], np.inf)
            for column, threshold, mask in zip(
                inner["feature_idx"].tolist(), thresholds, ALL_LEAVES - left_bits, strict=True
            ):
                splits[column].append((threshold, tree_index, mask))
        if len(splits) > MAX_COLUMNS:
            return None
        columns = {}
        for column, column_splits in splits.items():
            thresholds, tree_indices, masks = map(np.array, zip(*column_splits, strict=True))
            edges, edge_indices = np.unique(thresholds, return_inverse=True)
            table = np.full((len(edges) + 1, len(trees)), ALL_LEAVES, np.uint32)
            np.bitwise_and.at(table, (edge_indices + 1, tree_indices), masks.astype(np.uint32))
            columns[column] = Binner(edges), np.bitwise_and.accumulate(table)
        return LeafTables(float(model._baseline_prediction.item()), leaf_values, columns)

    def predict(self, matrix: Floats) -> Floats:
        """Return the raw prediction for a (rows, columns) `matrix` of finite values."""
        lookups = [
            (binner(matrix[:, column]), table) for column, (binner, table) in self.columns.items()
        ]
        tree_count, result = len(self.leaf_values), np.empty(len(matrix))
        block_rows = max(_BLOCK_ELEMENTS // tree_count, 1)
        offsets = np.arange(tree_count) * MAX_LEAVES - 1
        for start in range(0, len(matrix), block_rows):
            rows = slice(start, start + block_rows)
            masks = np.full((len(result[rows]), tree_count), ALL_LEAVES, np.uint32)
            for bins, table in lookups:
                masks &= table.take(bins[rows], axis=0)
            masks ^= masks - 1  # the lowest set bit, and all bits below it
            result[rows] = self.leaf_values.take(np.bitwise_count(masks) + offsets).sum(axis=1)
        return result + self.intercept
