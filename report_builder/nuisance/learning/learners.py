"""Model selection for nuisance models: linear, with quadratic terms, or with boosted trees.

Every input row needs a prediction, so a costlier model must reduce the validation loss.
"""

import threading
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Floats, Mask, apply_weights
from ...runtime.threads import limit_openmp_threads
from ..features import DesignMatrix, build_tree_matrix, rank_categories
from .leaf_tables import LeafTables
from .linear import LinearModel, Terms, TrainingData, can_fit, fit_linear, list_interactions

MAX_SELECTION_ELEMENTS = 1_000_000
MAX_COLUMNS_FOR_PRODUCTS = 15
MIN_INTERACTION_Z_SCORE = 1.5
"""Interactions add hundreds of coefficients, so their gain must exceed its noise."""

type Split = tuple[int, float]
"""The index of a dense design column, and a threshold on it."""


@dataclass(frozen=True)
class SearchConfig:
    """The budget of model selection, and the improvement that a more complex model must show."""

    max_rows: int
    min_rows_for_trees: int
    max_iter: int
    n_iter_no_change: int
    max_leaf_nodes: int
    max_bins: int
    is_exhaustive: bool  # whether to try products, and trees on several base models
    min_gain_z_score: float  # the reduction in loss, in its standard errors
    min_relative_gain: float  # the same, as a fraction of the loss
    exact_splits: tuple[Split, ...] = ()  # offered to the trees in addition to their bin edges


QUICK = SearchConfig(
    max_rows=18_000,
    min_rows_for_trees=300,
    max_iter=120,
    n_iter_no_change=4,
    max_leaf_nodes=8,
    max_bins=63,
    is_exhaustive=False,
    min_gain_z_score=1.0,
    min_relative_gain=0.0,
)
PARSIMONIOUS = replace(QUICK, min_relative_gain=0.02)
"""Without confounding, an outcome model only narrows intervals: 2% of its loss is 1% of a width."""
THOROUGH = SearchConfig(
    max_rows=45_000,
    min_rows_for_trees=100,
    max_iter=200,
    n_iter_no_change=8,
    max_leaf_nodes=31,
    max_bins=255,
    is_exhaustive=True,
    min_gain_z_score=0.0,
    min_relative_gain=0.001,
)
"""With confounding, any pattern that both nuisance models miss becomes bias."""

_import_lock = threading.Lock()


def load_scikit_learn() -> None:
    """Import scikit-learn before threads need it. It is slow, and unused without features."""
    with _import_lock:
        import sklearn.linear_model  # noqa: F401


@dataclass(frozen=True)
class ModelSpec:
    """A linear base model with `terms`, plus up to `max_iter` boosted trees."""

    binary: bool  # if so, predictions are log odds
    terms: Terms = "linear"
    max_iter: int = 0
    config: SearchConfig = QUICK

    @property
    def name(self) -> str:
        if self.max_iter:
            return "gradient-boosted trees"
        family = "logistic regression" if self.binary else "linear regression"
        suffixes = {
            "squares": " with squared terms",
            "products": " with squares and products",
            "crosses": " with interactions of categories",
            "slopes": " with slopes by category",
        }
        return f"ridge {family}{suffixes.get(self.terms, '')}"


@dataclass(frozen=True)
class BoostedModel:
    """Boosted trees on the features and on the prediction of `base`.

    A regressor fits the residuals of `base`. A classifier predicts the log odds by itself.
    """

    base: LinearModel
    category_ranks: list[Floats]
    trees: Any
    binary: bool
    exact_splits: tuple[Split, ...] = ()
    tables: LeafTables | None = None

    def build_inputs(self, design: DesignMatrix) -> tuple[Floats, Floats]:
        """Return the input matrix of `trees`, and the prediction of `base`."""
        base_prediction = self.base.predict(design)
        indicators = [design.dense[column] > threshold for column, threshold in self.exact_splits]
        numbers = [*design.dense, base_prediction, *indicators]
        return build_tree_matrix(numbers, design.codes, self.category_ranks), base_prediction

    def predict(self, design: DesignMatrix) -> Floats:
        matrix, base_prediction = self.build_inputs(design)
        if self.tables:
            return self.tables.predict(matrix) + (0 if self.binary else base_prediction)
        with limit_openmp_threads():
            if self.binary:
                return np.asarray(self.trees.decision_function(matrix))
            return np.asarray(base_prediction + self.trees.predict(matrix))


Model = LinearModel | BoostedModel


def fit_model(
    spec: ModelSpec, train: TrainingData, seed: int, validation: TrainingData | None = None
) -> Model:
    """Fit `spec`. With `validation`, boosting stops early, and is dropped unless it helps."""
    base = fit_linear(train, spec.terms, spec.binary)
    if not (spec.max_iter and can_fit(train.target, spec.binary)):
        return base
    if validation is None or not can_fit(validation.target, spec.binary):
        return _fit_spec_trees(spec, base, train, seed)
    boosted = _fit_spec_trees(spec, base, train, seed, validation)
    boosted_loss, base_loss = (
        _evaluate_model(model, validation, spec.binary).mean() for model in (boosted, base)
    )
    return boosted if boosted_loss < base_loss else base


def select_spec(
    binary: bool, data: TrainingData, is_validation: Mask, config: SearchConfig, seed: int
) -> ModelSpec:
    """Return the simplest spec that no other improves on, in the `is_validation` rows of `data`."""
    width = len(data.design.dense)
    max_rows = min(config.max_rows, MAX_SELECTION_ELEMENTS // (width + len(data.design.codes)))
    rows = np.sort(np.random.default_rng(seed).permutation(len(data.target))[:max_rows])
    train, validation = data[rows[~is_validation[rows]]], data[rows[is_validation[rows]]]
    best_spec, train_count = ModelSpec(binary, config=config), len(train.target)
    if not (can_fit(train.target, binary) and can_fit(validation.target, binary)):
        return best_spec

    def is_improvement(candidate: Model, incumbent: Model, min_z_score: float = 0.0) -> bool:
        incumbent_losses = _evaluate_model(incumbent, validation, binary)
        gain = incumbent_losses - _evaluate_model(candidate, validation, binary)
        min_gain = max(
            max(config.min_gain_z_score, min_z_score) * gain.std() / np.sqrt(len(gain)),
            config.min_relative_gain * incumbent_losses.mean(),
        )
        return bool(gain.mean() > min_gain)

    candidate_terms: list[Terms] = ["squares"] if 0 < width <= min(100, train_count / 10) else []
    if config.is_exhaustive and 1 < width <= min(
        MAX_COLUMNS_FOR_PRODUCTS, np.sqrt(train_count / 5)
    ):
        candidate_terms.append("products")
    if config.is_exhaustive and (interactions := list_interactions(train.design, "slopes")):
        if not interactions[0].is_slope:
            candidate_terms.append("crosses")
        if interactions[-1].is_slope:
            candidate_terms.append("slopes")
    best_linear = first_order = fit_linear(train, "linear", binary)
    for terms in candidate_terms:
        candidate = fit_linear(train, terms, binary)
        if is_improvement(
            candidate, best_linear, MIN_INTERACTION_Z_SCORE * bool(candidate.interactions)
        ):
            best_spec, best_linear = replace(best_spec, terms=terms), candidate
    if train_count < config.min_rows_for_trees:
        return best_spec
    # A linear or quadratic base helps trees with smooth patterns, and hinders them with steps.
    bases: dict[Terms, LinearModel] = {best_spec.terms: best_linear}
    if config.is_exhaustive:
        bases |= {"linear": first_order, "intercept": fit_linear(train, "intercept", binary)}
    best_model: Model = best_linear
    for terms, base in bases.items():
        spec = ModelSpec(binary, terms, config.max_iter, config)
        boosted = _fit_spec_trees(spec, base, train, seed, validation)
        if is_improvement(boosted, best_model):
            best_spec, best_model = replace(spec, max_iter=boosted.trees.n_iter_), boosted
    return best_spec


def compute_losses(prediction: Floats, target: Floats, binary: bool) -> Floats:
    """Return each row's squared error or, if `binary`, its log loss from predicted log odds."""
    if binary:
        return np.logaddexp(0, prediction) - target * prediction
    return np.square(prediction - target)


def _evaluate_model(model: Model, data: TrainingData, binary: bool) -> Floats:
    """Return the weighted loss of `model` on each row of `data`."""
    losses = compute_losses(model.predict(data.design), data.target, binary)
    return np.asarray(apply_weights(losses, data.normalized_weights))


def _fit_spec_trees(
    spec: ModelSpec,
    base: LinearModel,
    train: TrainingData,
    seed: int,
    validation: TrainingData | None = None,
) -> BoostedModel:
    config, row_count = spec.config, len(train.target)
    return fit_boosted(
        base,
        train,
        validation,
        binary=spec.binary,
        exact_splits=config.exact_splits,
        learning_rate=0.2,
        max_iter=spec.max_iter,
        max_leaf_nodes=min(config.max_leaf_nodes, 6 + row_count // 1_000),
        min_samples_leaf=min(max(10, row_count // 500), 100),
        l2_regularization=5.0,
        max_bins=config.max_bins,
        n_iter_no_change=config.n_iter_no_change,
        tol=1e-4 * float(train.target.var()),
        random_state=seed,
    )


def fit_boosted(
    base: LinearModel,
    train: TrainingData,
    validation: TrainingData | None,
    binary: bool = False,
    exact_splits: tuple[Split, ...] = (),
    **parameters: Any,
) -> BoostedModel:
    """Add trees to `base`, stopping early on `validation`. `parameters` go to scikit-learn."""
    from .boosting import Classifier, Regressor

    category_ranks = [
        rank_categories(codes, level_count, train.target)
        for codes, level_count in zip(train.design.codes, train.design.level_counts, strict=True)
    ]
    trees = (Classifier if binary else Regressor)(early_stopping=bool(validation), **parameters)
    model = BoostedModel(base, category_ranks, trees, binary, exact_splits)

    def to_arrays(data: TrainingData) -> tuple[Floats, Floats, Floats | None]:
        matrix, base_prediction = model.build_inputs(data.design)
        target = data.target if binary else data.target - base_prediction
        return matrix, target, data.normalized_weights

    keywords = ("X_val", "y_val", "sample_weight_val")
    fit_params = dict(zip(keywords, to_arrays(validation), strict=True)) if validation else {}
    with limit_openmp_threads():
        trees.fit(*to_arrays(train), **fit_params)
    return replace(model, tables=LeafTables.from_model(trees))
