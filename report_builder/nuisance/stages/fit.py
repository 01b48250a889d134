"""Stage 2: cross-fitted models, with a search budget that follows the evidence of confounding."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import batched

import numpy as np

from ...runtime.threads import open_thread_pool
from ..batch import Batch
from ..learning.cross_fitting import HoldoutTest, LearningTask
from ..learning.learners import PARSIMONIOUS, QUICK, THOROUGH, Split
from ..learning.propensity import PropensityModel
from ..nuisance_models import NuisanceModels
from ..population import CHUNK_ROW_COUNT
from ..scored_batch import ScoredBatch
from ..splits import find_exact_splits
from .encode import EncodedSample

MIN_SPLIT_SEARCH_ROWS, MAX_SPLIT_SEARCH_ROWS, MAX_EXACT_SPLITS = 5_000, 200_000, 12


def fit_models(
    encoded: EncodedSample,
    nuisance: NuisanceModels,
    holdouts: Sequence[HoldoutTest],
    confounded: Collection[int],
) -> NuisanceModels:
    """Return `nuisance` with its models. They are THOROUGH if any treatment is `confounded`."""
    arm_tasks, propensity_tasks = encoded.build_tasks(nuisance)
    config = PARSIMONIOUS
    if confounded:
        splits = _select_exact_splits([propensity_tasks[index] for index in sorted(confounded)])
        config = replace(THOROUGH, exact_splits=splits)

    def fit_propensity(treatment: int) -> PropensityModel | None:
        task, holdout = propensity_tasks[treatment], holdouts[treatment]
        if encoded.batch.known_propensities:
            return None
        if treatment in confounded:
            return PropensityModel(task.fit_folds(config), 0.0)
        # In a small sample, selection on all rows may detect what it missed on half of them.
        is_small = holdout.training_row_count < QUICK.max_rows
        model = task.fit_folds(QUICK if is_small else holdout.spec)
        p_value = min(holdout.p_value, task.compute_auc_p_value(task.predict(model)))
        return PropensityModel(model, p_value)

    targets = (outcome.compute_values(encoded.batch) for outcome in nuisance.secondary_outcomes)
    tasks = arm_tasks + [
        replace(task, target=target, estimator=None) for target in targets for task in arm_tasks
    ]
    with open_thread_pool() as executor:
        propensities = executor.map(fit_propensity, range(len(propensity_tasks)))
        models = executor.map(lambda task: task.fit_folds(config), tasks)
        outcome_models, *secondary_models = batched(models, len(arm_tasks), strict=True)
        for treatment, propensity in enumerate(propensities):
            nuisance = nuisance.replace_comparison(treatment, propensity=propensity)
    secondary = zip(nuisance.secondary_outcomes, secondary_models, strict=True)
    return replace(
        nuisance,
        outcome_models=outcome_models,
        secondary_outcomes=tuple(replace(item, models=models) for item, models in secondary),
    )


def _select_exact_splits(propensity_tasks: list[LearningTask]) -> tuple[Split, ...]:
    gains: dict[Split, float] = {}
    for task in propensity_tasks:
        if len(task.rows) >= MIN_SPLIT_SEARCH_ROWS and (features := task.sample.features):
            rows = task.subsample_rows(task.rows, MAX_SPLIT_SEARCH_ROWS // len(propensity_tasks))
            treated = task.target[rows] > 0
            gains |= find_exact_splits(features[rows], task.design[rows], treated, task.seed)
    return tuple(sorted(gains, key=lambda split: -gains[split])[:MAX_EXACT_SPLITS])


def attach_predictions(sample: Batch, nuisance: NuisanceModels) -> Batch:
    """Return `sample` with the out-of-fold predictions of every model in `nuisance`."""
    predictions = np.empty((len(nuisance.models), len(sample)))

    def predict_chunk(start: int) -> None:
        rows = slice(start, start + CHUNK_ROW_COUNT)
        scored = ScoredBatch(replace(sample, predictions=None)[rows], nuisance)
        predictions[:, rows] = [scored.predict(model) for model in nuisance.models]

    with open_thread_pool() as executor:
        list(executor.map(predict_chunk, range(0, len(sample), CHUNK_ROW_COUNT)))
    return replace(sample, predictions=predictions)
