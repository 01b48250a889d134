"""Adjustment for confounding: runs the `stages`, from a sample to the nuisance models."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ..arrays import Mask
from .batch import Batch
from .learning.cross_fitting import HoldoutTest
from .learning.propensity import CONFOUNDED_P_VALUE, PropensityModel
from .learning.user_estimators import UserEstimator
from .nuisance_models import NuisanceModels
from .population import InMemoryPopulation, Population
from .stages.balance import ConfoundingGrouping, stratify
from .stages.calibrate import calibrate_propensities
from .stages.encode import encode_sample
from .stages.fit import attach_predictions, fit_models
from .stages.overlap import readmit_small_strata, trim_extreme_propensities
from .stages.segments import exclude_segments
from .stages.stability import compute_effect_shifts


@dataclass(frozen=True)
class NuisanceFit:
    """The fitted nuisance models, and the evidence of confounding collected while fitting them."""

    nuisance_models: NuisanceModels
    sample: Batch  # with the models' predictions
    population: Population
    training_row_count: int
    independent_mask: Mask | None  # the independently assigned rows of `sample`; None means all
    confounded_treatments: Collection[int] = ()  # the indices of the confounded treatments
    holdouts: tuple[HoldoutTest, ...] = ()  # by treatment, like the two fields below
    confounding_groupings: tuple[tuple[ConfoundingGrouping, ...], ...] = ()
    effect_shifts: tuple[float, ...] = ()  # see `compute_effect_shifts`


def fit_nuisance_models(
    sample: Batch,
    constant: NuisanceModels,
    population: Population,
    seed: int,
    confounded: Collection[int] = (),
    estimators: Sequence[UserEstimator] = (),
) -> NuisanceFit:
    """Add models, overlap regions and strata to the `constant` nuisance estimates.

    `confounded` holds the indices of treatments that are already known not to be randomized.
    `estimators` replace the built-in models.
    """
    independent_mask = sample.find_independent_rows()
    if sample.features is None:
        nuisance = trim_extreme_propensities(constant, sample, seed)
        return NuisanceFit(nuisance, sample, population, len(sample), independent_mask)
    encoded = encode_sample(sample, seed, estimators)
    nuisance, holdouts = exclude_segments(
        encoded, replace(constant, scaling=encoded.scaling), independent_mask
    )

    confounded = {*confounded, *_find_confounded(holdouts)}
    if sample.known_propensities or not confounded:
        nuisance = fit_models(encoded, nuisance, holdouts, ())
        confounded |= _find_confounded(item.propensity for item in nuisance.comparisons)
    if is_thorough := bool(confounded) and not sample.known_propensities:
        encoded = encoded.expand(population, nuisance.arm_row_counts)
        nuisance = fit_models(encoded, nuisance, holdouts, confounded)
    predicted = attach_predictions(encoded.batch, nuisance)
    if len(predicted) == sum(constant.arm_row_counts):
        population = InMemoryPopulation(predicted)  # avoids reading and predicting the rows again
    sample = predicted if encoded.batch is sample else attach_predictions(sample, nuisance)

    calibrated = calibrate_propensities(nuisance, predicted)
    trimmed = trim_extreme_propensities(calibrated, sample, seed)
    stratified, groupings = stratify(trimmed, sample, independent_mask, population)
    return NuisanceFit(
        readmit_small_strata(stratified),
        sample,
        population,
        len(predicted),
        independent_mask,
        confounded,
        holdouts,
        tuple(map(tuple, groupings)),
        compute_effect_shifts(encoded, predicted, trimmed, stratified) if is_thorough else (),
    )


def _find_confounded(tests: Iterable[HoldoutTest | PropensityModel | None]) -> set[int]:
    return {index for index, test in enumerate(tests) if test and test.p_value < CONFOUNDED_P_VALUE}
