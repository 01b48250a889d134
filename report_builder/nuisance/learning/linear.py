"""Ridge and logistic regression on a design matrix, with penalties chosen from the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, combinations, product
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from ...arrays import MIN_ROW_COUNT, Floats, Ints, RowIndex, apply_weights, take_optional
from ..features import DesignMatrix

MAX_MATRIX_ELEMENTS = 12_000_000
"""A larger expanded matrix is subsampled, to no fewer than 100,000 rows."""

type Terms = Literal["intercept", "linear", "squares", "products", "crosses", "slopes"]
"""The richest terms of a linear model. "products" includes "squares". "crosses" adds pairs of
categorical columns to "linear", and "slopes" then adds each category's slope on dense columns."""
MAX_INTERACTION_COLUMNS = 600
INTERACTION_PENALTY_FACTOR = 0.1
"""Interactions are undersmoothed: a shrunken cell mean predicts well, but leaves confounding."""


@dataclass(frozen=True)
class TrainingData:
    design: DesignMatrix
    target: Floats
    weights: Floats | None = None

    def __getitem__(self, rows: RowIndex) -> TrainingData:
        return TrainingData(self.design[rows], self.target[rows], take_optional(self.weights, rows))

    @property
    def normalized_weights(self) -> Floats | None:
        return None if self.weights is None else self.weights / self.weights.mean()

    @property
    def target_mean(self) -> float:
        return float(np.average(self.target, weights=self.weights)) if len(self.target) else 0.0


class Interaction(NamedTuple):
    """The categorical column `left`, crossed with a categorical or a dense column `right`."""

    left: int
    right: int
    is_slope: bool
    width: int  # the number of coefficients

    def encode(self, design: DesignMatrix) -> tuple[Ints, Floats | float]:
        """Return each row's coefficient index, and the value that multiplies that coefficient."""
        if self.is_slope:
            return design.codes[self.left], design.dense[self.right]
        stride = design.level_counts[self.right]
        return design.codes[self.left] * stride + design.codes[self.right], 1.0


def list_interactions(design: DesignMatrix, terms: Terms) -> list[Interaction]:
    """Return the first interactions of `terms` that fit in `MAX_INTERACTION_COLUMNS`."""
    counts, selected, total_width = design.level_counts, [], 0
    crosses = (
        Interaction(left, right, False, counts[left] * counts[right])
        for left, right in combinations(range(len(counts)), 2)
    )
    slopes = (
        Interaction(left, right, True, counts[left])
        for right, left in product(range(len(design.dense)), range(len(counts)))
    )
    for interaction in {"crosses": crosses, "slopes": chain(crosses, slopes)}.get(terms, ()):
        if total_width + interaction.width <= MAX_INTERACTION_COLUMNS:
            selected.append(interaction)
            total_width += interaction.width
    return selected


@dataclass(frozen=True)
class LinearModel:
    """A fitted linear model. For a binary target, it predicts log odds."""

    intercept: float
    coefficients: Floats  # by dense design column
    quadratic: Floats | None  # the coefficients of products; squares are on the diagonal
    level_coefficients: list[Floats]  # by categorical column and level
    interactions: tuple[tuple[Interaction, Floats], ...] = ()  # each with its coefficients

    def predict(self, design: DesignMatrix) -> Floats:
        result = self.coefficients @ design.dense
        if self.quadratic is not None:
            result += np.einsum("ij,ij->j", self.quadratic @ design.dense, design.dense)
        for coefficients, codes in zip(self.level_coefficients, design.codes, strict=True):
            result += coefficients.take(codes)
        for interaction, coefficients in self.interactions:
            codes, values = interaction.encode(design)
            result += coefficients.take(codes) * values
        return np.asarray(np.add(result, self.intercept, dtype=np.float64))


def compute_prior_log_odds(target: Floats, weights: Floats | None = None) -> float:
    """Return the log odds of the mean of `target`, with half a pseudo-row in each class."""
    rate = float(np.average(target, weights=weights)) if len(target) else 0.0
    return float(special.logit((rate * len(target) + 0.5) / (len(target) + 1)))


def can_fit(target: Floats, binary: bool) -> bool:
    """Return whether `target` has enough rows and variation to fit more than an intercept."""
    if len(target) < MIN_ROW_COUNT or np.ptp(target) == 0:
        return False
    return not binary or min(float(target.sum()), float((1 - target).sum())) >= 3


def fit_linear(train: TrainingData, terms: Terms = "linear", binary: bool = False) -> LinearModel:
    """Fit a ridge regression with `terms`, or a logistic regression if `binary`."""
    width, is_quadratic = len(train.design.dense), terms in ("squares", "products")
    pairs = np.triu_indices(width) if terms == "products" else np.diag_indices(width * is_quadratic)
    interactions = list_interactions(train.design, terms)
    interaction_widths = [interaction.width for interaction in interactions]
    # The end of the dense block of the expanded matrix, then the end of each one-hot block.
    offsets = np.cumsum([width + len(pairs[0]), *train.design.level_counts, *interaction_widths])
    subsample, row_count = train, len(train.target)
    if row_count > (max_rows := max(MAX_MATRIX_ELEMENTS // int(offsets[-1]), 100_000)):
        rows = np.random.default_rng(0).choice(row_count, max_rows, replace=False, shuffle=False)
        subsample = train[rows]
    if terms != "intercept" and can_fit(subsample.target, binary):
        matrix = _expand_design(subsample.design, pairs, offsets, interactions)
        intercept, coefficients = (
            _fit_logistic(matrix, subsample)
            if binary
            else _fit_ridge(matrix, subsample, INTERACTION_PENALTY_FACTOR if interactions else 1.0)
        )
    else:
        intercept = (
            compute_prior_log_odds(train.target, train.weights) if binary else train.target_mean
        )
        coefficients = np.zeros(offsets[-1])
    dense, *blocks, _ = np.split(coefficients.astype(np.float32), offsets)
    quadratic = None
    if is_quadratic:
        quadratic = np.zeros((width, width), np.float32)
        quadratic[pairs] = dense[width:]
    label_count = len(train.design.codes)
    fitted_interactions = tuple(zip(interactions, blocks[label_count:], strict=True))
    return LinearModel(
        intercept, dense[:width], quadratic, [*blocks[:label_count]], fitted_interactions
    )


def encode_one_hot(design: DesignMatrix) -> Floats:
    """Return a (rows, columns) matrix: the dense columns, and an indicator for each category."""
    offsets = np.cumsum([len(design.dense), *design.level_counts])
    return _expand_design(design, np.diag_indices(0), offsets)


def _expand_design(
    design: DesignMatrix,
    pairs: tuple[Ints, ...],
    offsets: Ints,
    interactions: Sequence[Interaction] = (),
) -> Floats:
    """Return the dense columns, products of `pairs`, one-hot codes and `interactions`, by row."""
    width, row_count = design.dense.shape
    columns = np.zeros((offsets[-1], row_count), np.float32)
    columns[:width] = design.dense
    left, right = design.dense[pairs[0]], design.dense[pairs[1]]
    products = columns[width : int(offsets[0])]
    np.multiply(left, right, out=products)
    blocks = [
        *((codes, 1.0) for codes in design.codes),
        *(term.encode(design) for term in interactions),
    ]
    for offset, (codes, values) in zip(offsets[:-1], blocks, strict=True):
        columns[codes + offset, np.arange(row_count)] = values
    return columns.T


def _subtract_means(matrix: Floats, weights: Floats | None) -> Floats:
    """Centre the columns of `matrix` in place, and return their means."""
    means: Floats = (
        matrix.mean(axis=0)
        if weights is None
        else weights.astype(np.float32) @ matrix / len(matrix)
    )
    matrix -= means
    return means


def _fit_ridge(matrix: Floats, train: TrainingData, penalty_factor: float) -> tuple[float, Floats]:
    """Return the intercept and coefficients, at `penalty_factor` times the penalty of GCV.

    scikit-learn's RidgeCV took 80 times as long on 100,000 rows, and a report fits dozens.
    """
    row_count, weights, target_mean = len(matrix), train.normalized_weights, train.target_mean
    means, target = _subtract_means(matrix, weights), train.target - target_mean
    if weights is not None:
        matrix *= np.sqrt(weights)[:, None]
        target *= np.sqrt(weights)
    target_std = np.sqrt(target @ target / row_count)
    target /= target_std
    eigenvalues, eigenvectors = _compute_gram_eigenpairs(matrix)
    projections = eigenvectors.T @ (target.astype(np.float32) @ matrix)
    penalties = (np.logspace(-1, 7, 25) + 1e-6 * eigenvalues[-1])[:, None]
    penalized = eigenvalues + penalties
    explained = (projections**2 * (eigenvalues + 2 * penalties) / penalized**2).sum(axis=1)
    degrees_of_freedom = row_count - 1 - 1.2 * (eigenvalues / penalized).sum(axis=1)
    errors = np.maximum(row_count - explained, 0) / np.maximum(degrees_of_freedom, 1e-6) ** 2
    best = np.argmin(np.where(degrees_of_freedom > 1, errors, np.inf))
    denominators = eigenvalues + penalty_factor * penalties[best]
    coefficients = eigenvectors @ (projections / denominators) * target_std
    return float(target_mean - means @ coefficients), coefficients


def _compute_gram_eigenpairs(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the ascending eigenvalues of `matrix.T @ matrix`, and their eigenvectors.

    `matrix @ matrix.T` has the same non-zero eigenvalues, and is smaller if `matrix` is wide.
    """
    is_wide = matrix.shape[1] > len(matrix)
    gram = matrix @ matrix.T if is_wide else matrix.T @ matrix
    eigenvalues, eigenvectors = np.linalg.eigh(gram.astype(float))
    eigenvalues = np.maximum(eigenvalues, 0)
    if is_wide:
        norms = np.where(eigenvalues > 1e-6 * eigenvalues[-1], np.sqrt(eigenvalues), np.inf)
        eigenvectors = matrix.T @ (eigenvectors / norms).astype(np.float32)
    return eigenvalues, eigenvectors


def _fit_logistic(matrix: Floats, train: TrainingData) -> tuple[float, Floats]:
    """Return the intercept and coefficients, with an empirical Bayes L2 penalty.

    The prior variance follows how far the columns' score statistics exceed their null expectation.
    """
    from sklearn.linear_model import LogisticRegression

    target, weights, rate = train.target, train.normalized_weights, train.target_mean
    means = _subtract_means(matrix, weights)
    information = np.einsum("ij,ij->j", matrix, matrix) * rate * (1 - rate)
    varies = information > 1e-9
    if not varies.any():
        return compute_prior_log_odds(target, weights), np.zeros(len(means))
    residuals = apply_weights(target - rate, weights).astype(np.float32)
    if weights is not None:  # unequal weights inflate the score statistics
        residuals /= np.sqrt(np.square(weights).mean())
    statistics = (residuals @ matrix)[varies] ** 2 / information[varies]
    excess = max(statistics.sum() - len(statistics), np.sqrt(2 * len(statistics)))
    prior_variance = 2 * excess / information.sum()
    # Scaling every sample weight by the prior variance is equivalent to setting C to it.
    sample_weight = apply_weights(np.full(len(target), prior_variance), weights)
    model = LogisticRegression(max_iter=300).fit(matrix, target, sample_weight)
    coefficients = model.coef_[0].astype(float)
    return float(model.intercept_[0] - means @ coefficients), coefficients
