"""Cross-fitting of outcome and propensity models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, Ints, take_optional
from ...inference.discrimination import compute_one_sided_p_value, estimate_excess_auc
from ..batch import Batch
from ..features import DesignMatrix
from .learners import QUICK, BoostedModel, Model, ModelSpec, SearchConfig, fit_model, select_spec
from .linear import TrainingData, compute_prior_log_odds
from .user_estimators import UserEstimator

MAX_ROWS_FOR_FIVE_FOLDS = 10_000
MAX_EARLY_STOPPING_ROWS = 30_000


class FoldedDesign:
    """A design matrix split by fold once, for all the models that predict on it."""

    def __init__(self, design: DesignMatrix, fold_index: Ints, fold_count: int) -> None:
        self.row_count = len(design)
        self.fold_rows = [np.flatnonzero(fold_index == fold) for fold in range(fold_count)]
        self.designs = [design[rows] for rows in self.fold_rows]


@dataclass(frozen=True)
class CrossFittedModel:
    """One model for each fold, trained on the other folds."""

    spec: ModelSpec
    models: Sequence[Model | UserEstimator]
    offsets: list[float]  # subtracted from each fold's predictions
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @property
    def has_trees(self) -> bool:
        return any(isinstance(model, BoostedModel) for model in self.models)

    @property
    def name(self) -> str:
        names = (model.name for model in self.models if isinstance(model, UserEstimator))
        return next(names, (self.spec if self.has_trees else replace(self.spec, max_iter=0)).name)

    def predict(self, folded: FoldedDesign) -> Floats:
        """Return out-of-fold predictions, clipped to `bounds`."""
        result = np.empty(folded.row_count)
        folds = zip(self.models, self.offsets, folded.fold_rows, folded.designs, strict=True)
        for model, offset, rows, design in folds:
            if len(rows):
                result[rows] = model.predict(design) - offset
        return result.clip(*self.bounds, out=result)


@dataclass(frozen=True)
class LearningTask:
    """The training problem of one nuisance model: `target`, on `rows` of `sample`."""

    sample: Batch
    design: DesignMatrix  # for all rows of `sample`, like `target`
    rows: Ints
    target: Floats
    binary: bool
    seed: int
    estimator: UserEstimator | None = None  # replaces the built-in models in `fit_folds`

    @property
    def fold_count(self) -> int:
        return 5 if len(self.sample) <= MAX_ROWS_FOR_FIVE_FOLDS else 2

    @property
    def fold_index(self) -> Ints:
        return self.sample.draws[self.rows].assign_folds(self.fold_count)

    def select_spec(self, config: SearchConfig) -> ModelSpec:
        rows = self.subsample_rows(self.rows, config.max_rows)
        is_validation = self.sample.draws[rows].get_validation_mask()
        return select_spec(self.binary, self.get_data(rows), is_validation, config, self.seed)

    def fit_folds(self, spec_or_config: ModelSpec | SearchConfig) -> CrossFittedModel:
        """Cross-fit a spec, or the spec that a search with this config selects."""
        if self.estimator:
            spec, stops_early = ModelSpec(self.binary), False
        elif isinstance(spec_or_config, ModelSpec):
            spec, stops_early = spec_or_config, False
        else:
            spec = self.select_spec(config := spec_or_config)
            # Far more rows than the selection used may support more trees, or a first one.
            stops_early = config.is_exhaustive and len(self.rows) > 2 * config.max_rows
        if stops_early:
            spec = replace(spec, max_iter=2 * spec.config.max_iter)
        fold_index, models, offsets = self.fold_index, [], []
        for fold in range(self.fold_count):
            rows, validation = self.rows[fold_index != fold], None
            if stops_early:
                held_out = self.subsample_rows(
                    rows[self.sample.draws[rows].get_validation_mask()],
                    min(MAX_EARLY_STOPPING_ROWS, len(rows) // 8),
                )
                rows = np.setdiff1d(rows, held_out, assume_unique=True)
                validation = self.get_data(held_out)
            train = self.get_data(rows)
            model = (
                self.estimator.fit(train, self.seed)
                if self.estimator
                else fit_model(spec, train, self.seed, validation)
            )
            models.append(model)
            # Log odds are comparable between folds only relative to each fold's base rate.
            offsets.append(
                compute_prior_log_odds(train.target, train.weights) if self.binary else 0
            )
            if stops_early and isinstance(model, BoostedModel):
                spec = replace(spec, max_iter=max(model.trees.n_iter_, 1) * 2)
            del train  # before the next fold's copy is made
        if self.binary or not len(self.rows):
            return CrossFittedModel(spec, models, offsets)
        low, high = float(self.target.min()), float(self.target.max())
        return CrossFittedModel(spec, models, offsets, (2 * low - high, 2 * high - low))

    def predict(self, model: CrossFittedModel) -> Floats:
        return model.predict(FoldedDesign(self.design[self.rows], self.fold_index, self.fold_count))

    def compute_auc_p_value(self, log_odds: Floats) -> float:
        """Test the null that `log_odds`, one for each of `rows`, do not predict treatment."""
        treated, clusters = self.target[self.rows] > 0, self.sample.take_clusters(self.rows)
        weights = take_optional(self.sample.weights, self.rows)
        return compute_one_sided_p_value(estimate_excess_auc(log_odds, treated, clusters, weights))

    def get_data(self, rows: Ints) -> TrainingData:
        return TrainingData(self.design, self.target, self.sample.weights)[rows]

    def subsample_rows(self, rows: Ints, max_rows: int) -> Ints:
        if len(rows) <= max_rows:
            return rows
        return np.sort(np.random.default_rng(self.seed).choice(rows, max_rows, replace=False))


@dataclass(frozen=True)
class HoldoutTest:
    """A propensity model's log odds on sample rows used neither to select nor to fit it."""

    spec: ModelSpec
    rows: Ints
    log_odds: Floats
    training_row_count: int
    p_value: float

    @staticmethod
    def run(task: LearningTask, marginal_odds: float) -> HoldoutTest:
        """Select and fit a model on one half of the rows of `task`, and test it on the other."""
        half_index = task.sample.draws[task.rows].assign_folds(2)
        train, test = (replace(task, rows=task.rows[half_index == half]) for half in (1, 0))
        spec = train.select_spec(QUICK)
        # Arms are sampled at different rates, which only shifts the log odds.
        log_odds = np.full(len(test.rows), np.log(marginal_odds))
        if len(test.rows):
            data = task.get_data(train.rows)
            log_odds += fit_model(spec, data, task.seed).predict(task.design[test.rows])
            log_odds -= compute_prior_log_odds(data.target, data.weights)
        return HoldoutTest(
            spec, test.rows, log_odds, len(train.rows), test.compute_auc_p_value(log_odds)
        )
