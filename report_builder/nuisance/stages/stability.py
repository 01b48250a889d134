"""How far the effects depend on the capacity of the nuisance models: a sign of residual bias."""

import math
from dataclasses import replace

import numpy as np

from ...arrays import MIN_ROW_COUNT, Floats, apply_weights
from ...inference.moments import infer_mean
from ...runtime.threads import open_thread_pool
from ..batch import Batch
from ..learning.cross_fitting import CrossFittedModel, LearningTask
from ..nuisance_models import NuisanceModels
from ..population import compute_sample_weights
from ..scored_batch import ScoredBatch
from .balance import stratify_like
from .calibrate import calibrate_propensities
from .encode import EncodedSample
from .fit import attach_predictions

REDUCED_ROW_FRACTION, REDUCED_MAX_BINS = 0.25, 63


def compute_effect_shifts(
    encoded: EncodedSample, sample: Batch, nuisance: NuisanceModels, stratified: NuisanceModels
) -> tuple[float, ...]:
    """Refit the trees on fewer rows and bins, and return each effect's shift in standard errors.

    `sample` holds the rows of `encoded` with the predictions of `nuisance`. Both fits are balanced
    within the strata of `stratified`. The result is empty if no model has trees.
    """
    if not any(model.has_trees for model in nuisance.models):
        return ()
    keep_mask = sample.draw_uniforms() < REDUCED_ROW_FRACTION

    def refit_reduced(task: LearningTask, model: CrossFittedModel) -> CrossFittedModel:
        if not model.has_trees:
            return model
        spec = replace(model.spec, config=replace(model.spec.config, max_bins=REDUCED_MAX_BINS))
        return replace(task, rows=task.rows[keep_mask[task.rows]]).fit_folds(spec)

    outcome_tasks, propensity_tasks = encoded.build_tasks(nuisance)
    with open_thread_pool() as executor:
        models = list(
            executor.map(refit_reduced, outcome_tasks + propensity_tasks, nuisance.models)
        )
    reduced = replace(nuisance, outcome_models=tuple(models[: len(outcome_tasks)]))
    for treatment, model in enumerate(models[len(outcome_tasks) :]):
        propensity = nuisance.comparisons[treatment].propensity
        assert propensity is not None
        reduced = reduced.replace_comparison(treatment, propensity=replace(propensity, model=model))
    reduced_sample = attach_predictions(sample, reduced)
    reduced = calibrate_propensities(reduced, reduced_sample)
    fits = [
        ScoredBatch(batch, stratify_like(stratified, fitted, batch))
        for batch, fitted in ((sample, nuisance), (reduced_sample, reduced))
    ]
    return tuple(
        _compute_effect_shift(fits[0], fits[1], treatment)
        for treatment in range(fits[0].treatment_count)
    )


def _compute_effect_shift(full: ScoredBatch, reduced: ScoredBatch, treatment: int) -> float:
    pair, overlap_mask = full.get_overlap_view(treatment), reduced.get_overlap_mask(treatment)
    if len(pair) < MIN_ROW_COUNT:
        return 0.0
    reduced_scores = np.zeros(len(full.batch))
    reduced_scores[reduced.get_overlap_view(treatment).rows] = reduced.get_overlap_view(
        treatment
    ).dr_scores
    differences = pair.dr_scores - reduced_scores[pair.rows]
    differences *= overlap_mask is None or overlap_mask[pair.rows]
    weights = compute_sample_weights(full.batch, full.nuisance_models)[pair.rows]

    def compute_se(values: Floats, scale: Floats) -> float:
        deviations = (values - np.average(values, weights=weights)) * scale / weights.mean()
        return infer_mean(deviations, pair.treated_mask, pair.clusters).se

    # Reduced models are also noisier, and that part of the shift does not indicate bias.
    noise = 2 * compute_se(differences, weights)
    squared_shift = float(np.average(differences, weights=weights) ** 2 - noise**2)
    population_se = compute_se(pair.dr_scores, np.sqrt(apply_weights(weights, pair.weights)))
    return math.sqrt(max(squared_shift, 0)) / population_se if population_se else 0.0
