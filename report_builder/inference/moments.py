"""The variance engine: mergeable first and second moments, and the delta method on their totals.

A cell is a bin and a group: cell 2b holds the control rows of bin b, and cell 2b + 1 its treated.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from ..aggregation.autodiff import DifferentiableArray
from ..aggregation.bin_totals import BinTotals, LinearScore
from ..arrays import Floats, Ints, Mask, RowIndex, sum_by_bin
from ..results.estimates import Band
from .intervals import Inference, compute_simultaneous_band

MAX_CLUSTER_COUNT = 2048
RELATIVE_TOLERANCE = 1e-11
"""An estimate below this fraction of its inputs' magnitude is floating-point error."""


@dataclass(frozen=True)
class AdditiveAggregate:
    """Base class of an aggregate that merges by adding each field. A None field stays None."""

    def __add__(self, other: Self) -> Self:
        pairs = ((getattr(self, field.name), getattr(other, field.name)) for field in fields(self))
        return type(self)(*(None if left is None else left + right for left, right in pairs))


@dataclass(frozen=True)
class ClusterIndex:
    """The cluster index of each row, and the number of clusters."""

    index: Ints
    count: int

    @staticmethod
    def from_codes(codes: Ints, count: int) -> ClusterIndex:
        """Pool the clusters with these `codes` into `count` buckets, to keep aggregates small.

        Unions of independent clusters are independent, so standard errors stay valid.
        """
        return ClusterIndex((codes % count).astype(np.intp), count)


@dataclass(frozen=True)
class Moments(AdditiveAggregate):
    """Sums and cross products of weighted columns, from which any smooth function of the totals
    gets a standard error. Without clusters, the cluster axis has length 1."""

    sums: Floats  # (clusters, columns, cells)
    products: Floats  # (columns, columns, cells)
    row_counts: Floats | None = None  # (cells,) unweighted; None if rows have no weights
    nonzero_counts: Floats | None = None  # (cells,) None if non-zero outcomes are not counted
    # Set after merging.
    se_inflation: float | None = None
    fixed_degrees_of_freedom: float | None = None  # None derives them from each group's size

    @staticmethod
    def from_score(
        cells: Ints,
        score: LinearScore,
        bin_count: int,
        clusters: ClusterIndex | None,
        weights: Floats | None = None,
    ) -> Moments:
        """Aggregate the columns of `score` by cell."""
        cell_count, columns = 2 * bin_count, score.get_columns(weights)
        cluster_count = clusters.count if clusters else 1
        cluster_cells = clusters.index * cell_count + cells if clusters else cells
        sums = np.stack(
            [
                sum_by_bin(cluster_cells, column, cluster_count * cell_count).reshape(
                    -1, cell_count
                )
                for column in columns
            ],
            axis=1,
        )
        products = np.empty((len(columns), len(columns), cell_count))
        for left, right in combinations_with_replacement(range(len(columns)), 2):
            if left == 0 and weights is None:  # a product with the constant 1
                product = sums[:, right].sum(axis=0)
            else:
                product = sum_by_bin(cells, columns[left] * columns[right], cell_count)
            products[left, right] = products[right, left] = product
        return Moments(
            sums, products, None if weights is None else sum_by_bin(cells, 1.0, cell_count)
        )

    @staticmethod
    def from_matrix(columns: Floats, clusters: ClusterIndex | None) -> Moments:
        """Aggregate a (columns, rows) matrix in one cell. Set `fixed_degrees_of_freedom` after."""
        if clusters is None:
            return Moments(columns.sum(axis=1)[None, :, None], (columns @ columns.T)[..., None])
        sums = np.array([sum_by_bin(clusters.index, column, clusters.count) for column in columns])
        # A clustered covariance needs no cross products.
        squares = np.einsum("ij,ij->i", columns, columns)
        return Moments(sums.T[..., None], np.diag(squares)[..., None])

    def with_nonzero_counts(self, cells: Ints, nonzero_mask: Mask) -> Moments:
        return replace(
            self, nonzero_counts=sum_by_bin(cells[nonzero_mask], 1.0, self.sums.shape[2])
        )

    @property
    def is_clustered(self) -> bool:
        return len(self.sums) > 1

    @property
    def bin_count(self) -> int:
        return int(self.sums.shape[2]) // 2

    def get_totals(self) -> DifferentiableArray:
        """Return the totals, column after column, as the variables of differentiation."""
        return DifferentiableArray.from_variables(self.sums.sum(axis=0).ravel())

    def get_bin_totals(self, is_contrast: bool) -> BinTotals:
        totals, cell_count = self.get_totals(), self.sums.shape[2]
        columns = [
            totals[start : start + cell_count] for start in range(0, len(totals), cell_count)
        ]
        return BinTotals.from_cells(columns, self.row_counts, is_contrast)

    def get_nonzero_counts(self) -> Floats:
        """Return the counts by bin and group. If zeros were not counted, every row is non-zero."""
        counts = self.row_counts if self.nonzero_counts is None else self.nonzero_counts
        return (self.products[0, 0] if counts is None else counts).reshape(-1, 2)

    def _sum_by_group(self, values: Floats, bins: RowIndex | list[int] = slice(None)) -> Floats:
        return np.asarray(values.reshape(*values.shape[:-1], -1, 2)[..., bins, :].sum(axis=-2))

    def compute_group_variances(self) -> tuple[Floats, Floats]:
        """Return, by group, the variance of the score and the sum of squared row weights."""
        (weights, sums), (_, squares) = self._sum_by_group(self.products[:2, :2])
        weights = np.maximum(weights, 1e-300)
        return np.maximum(squares / weights - (sums / weights) ** 2, 0), weights

    def count_clusters(self, bins: list[int]) -> int:
        return int(self._sum_by_group(self.sums[:, 0], bins).any(axis=1).sum())

    def count_independent_rows(self, bins: RowIndex | list[int] = slice(None)) -> Floats:
        """Return each group's effective size in `bins`: Kish's number, capped by its clusters."""
        weights = self._sum_by_group(self.sums[:, 0], bins)
        counts = weights.sum(axis=0)
        if self.row_counts is not None:
            counts = counts**2 / np.maximum(self._sum_by_group(self.products[0, 0], bins), 1e-300)
        if self.is_clustered:
            counts = np.minimum(counts, (weights > 0).sum(axis=0))
        return np.asarray(np.maximum(counts, 2))

    def get_degrees_of_freedom(self, bins: RowIndex | list[int] = slice(None)) -> float:
        return self.fixed_degrees_of_freedom or float(self.count_independent_rows(bins).min() - 1)

    @cached_property
    def degrees_of_freedom(self) -> float:
        return self.get_degrees_of_freedom()

    def compute_cluster_influence(self, gradient: Floats) -> Floats:
        """Return the influence of each cluster on each estimate, with Bessel's correction."""
        influence = self.sums.reshape(len(self.sums), -1) @ gradient.T
        return np.asarray(influence * np.sqrt(1 + 1 / self.degrees_of_freedom))

    def compute_covariance(self, gradient: Floats) -> Floats:
        """Return the covariance of estimates whose derivatives by the totals are `gradient`.

        The estimates must not change when all totals are scaled alike, as a mean does not.
        """
        if self.is_clustered:
            influence = self.compute_cluster_influence(gradient)
            return np.asarray(influence.T @ influence)
        degrees_of_freedom = self.fixed_degrees_of_freedom or np.tile(
            self.count_independent_rows() - 1, self.bin_count
        )
        # A row's influence is linear in its columns, so its square expands into their products.
        by_column = gradient.reshape(len(gradient), *self.sums.shape[1:])
        products = self.products * (1 + 1 / degrees_of_freedom)
        scaled = np.einsum("eic,ijc->ejc", by_column, products).reshape(gradient.shape)
        return np.asarray(scaled @ gradient.T)

    def compute_variance_scale(self, gradient: Floats) -> Floats:
        """Return each estimate's variance if no terms cancelled, which bounds rounding error."""
        return np.asarray(gradient**2 @ np.diagonal(self.products).T.ravel())

    def infer(self, estimates: DifferentiableArray) -> list[Inference]:
        variances = np.maximum(np.diag(self.compute_covariance(estimates.gradient)), 0)
        return self.make_inferences(estimates.value, np.sqrt(variances))

    def make_inferences(self, values: Floats, standard_errors: Floats) -> list[Inference]:
        """Apply `se_inflation`, and set to zero what is only floating-point error."""
        mean_square = self.products[1, 1].sum() / max(float(self.products[0, 0].sum()), 1)
        numbers = np.array([values, standard_errors])
        numbers[np.abs(numbers) <= RELATIVE_TOLERANCE * np.sqrt(mean_square)] = 0
        return [
            Inference(value, standard_error * (self.se_inflation or 1), self.degrees_of_freedom)
            for value, standard_error in numbers.T.tolist()
        ]

    def compute_band(self, heights: DifferentiableArray, seed: int) -> Band:
        gradient = heights.gradient
        # Where outcomes have no spread, cancellation leaves rounding error of about this size.
        ridge = RELATIVE_TOLERANCE * self.compute_variance_scale(gradient).max()
        covariance = self.compute_covariance(gradient) + ridge * np.eye(len(heights))
        covariance *= (self.se_inflation or 1) ** 2
        return compute_simultaneous_band(heights.value, covariance, self.degrees_of_freedom, seed)


def infer_mean(
    values: Floats,
    treated_mask: Mask,
    clusters: ClusterIndex | None,
    weights: Floats | None = None,
    is_contrast: bool = False,
) -> Inference:
    """Return the mean of `values` or, with `is_contrast`, the treated mean minus the control's."""
    cells = treated_mask.astype(np.intp)
    moments = Moments.from_score(cells, LinearScore(values), 1, clusters, weights)
    return moments.infer(moments.get_bin_totals(is_contrast).effect)[0]
