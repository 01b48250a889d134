"""From profiled inputs to an `AnalysisContext`: the groups, samples and nuisance models."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..config.constraints import get_weight_scale
from ..config.settings import Settings
from ..data.dataset import Dataset
from ..data.fingerprints import count_shared_rows
from ..data.population import create_population
from ..data.roles import TreatmentPrice, get_one_per_treatment, group_by_treatment
from ..data.training import TrainingSample
from ..diagnostics.inputs.experiment import Experiment, Group, Treatment
from ..diagnostics.inputs.samples import Sample, Samples, TrainingSummary
from ..errors import InputError, UsageError
from ..estimands.ate import AverageTreatmentEffect
from ..estimands.difference_in_means import DifferenceInMeans
from ..inference.sparsity import compute_se_inflation
from ..nuisance.fitting import fit_nuisance_models
from ..nuisance.learning.user_estimators import UserEstimator
from ..nuisance.nuisance_models import NuisanceModels
from ..nuisance.population import compute_sample_weights
from ..nuisance.scored_batch import ScoredBatch
from ..reporting.messages import labels
from ..results.common import Outcome
from ..results.targeting import Prices
from ..results.terminology import Terminology
from ..runtime.progress import Progress
from .context import AnalysisContext
from .inputs import ProfiledInputs
from .secondary_outcomes import prepare_secondary_outcomes


def prepare_context(
    profiled: ProfiledInputs,
    words: Terminology,
    progress: Progress,
    estimators: Mapping[str, Any],
    confounded: Collection[int] = (),
) -> AnalysisContext:
    """Fit the nuisance models. `confounded` indexes treatments known not to be randomized.

    `estimators` holds the user's scikit-learn estimators, by option name.
    """
    dataset, training, settings = profiled.dataset, profiled.training, profiled.settings
    profile, roles, names = dataset.profile, dataset.roles, dataset.treatment_names
    effects = get_one_per_treatment(roles.effects, names, "--effect", shared=False)
    rivals = group_by_treatment(roles.rivals, names, "--rival", shared=True)
    costs = _resolve_costs(roles.costs, names, "--cost")
    outcome_costs = _resolve_costs(roles.outcome_costs, names, "--cost-per-outcome", default=0.0)
    control, *groups = (_build_group(dataset, key) for key in dataset.group_names)
    known_propensities = dataset.batcher.known_propensities or (None,) * len(names)

    progress.start_stage("Fitting helper models")
    means = (
        settings.sign * (group.mean - dataset.batcher.outcome_mean) for group in (control, *groups)
    )
    constant_models = NuisanceModels.from_arm_statistics(
        dataset.arm_row_counts, dataset.arm_weight_sums, tuple(means)
    )
    columns = tuple(dict.fromkeys(name for name in known_propensities if isinstance(name, str)))
    fit = fit_nuisance_models(
        dataset.samples[0],
        replace(
            constant_models,
            declared_columns=columns,
            secondary_outcomes=prepare_secondary_outcomes(dataset, constant_models, settings),
        ),
        create_population(dataset, progress),
        settings.seed,
        confounded,
        _wrap_estimators(estimators, dataset, settings.sign),
    )
    sample = Sample(
        ScoredBatch(fit.sample, fit.nuisance_models),
        compute_sample_weights(fit.sample, constant_models),
    )
    large_sample = sample
    if len(dataset.samples) > 1:
        largest = dataset.samples[1]
        large_sample = Sample(
            ScoredBatch(largest, constant_models), compute_sample_weights(largest, constant_models)
        )
    is_adjusted = bool(dataset.batcher.features or dataset.batcher.known_propensities)
    treatments = tuple(
        Treatment(
            index=index,
            group=groups[index],
            effect_column=effects[index],
            rivals=tuple(dict.fromkeys(rivals[index])),
            declared_propensity=known_propensities[index],
            comparison=fit.nuisance_models.comparisons[index],
            estimand=AverageTreatmentEffect(index) if is_adjusted else DifferenceInMeans(index),
            is_weighted=sample.scored.is_weighted(index),
            has_varying_declared_propensity=known_propensities[index] is not None
            and _has_varying_odds(sample, index),
            sparsity_inflation=_compute_se_inflation(
                large_sample, index, (control, groups[index]), profile.is_binary
            ),
            model_sensitivity=fit.effect_shifts[index] if fit.effect_shifts else 0.0,
        )
        for index in range(len(names))
    )
    name = labels.get_outcome_label(roles.outcome, settings.positive_class or None)
    experiment = Experiment(
        outcome=Outcome(roles.outcome, name, profile.is_binary, settings.lower_is_better),
        outcome_mean=dataset.batcher.outcome_mean,
        control=control,
        treatments=treatments,
        features=dataset.batcher.features,
        is_adjusted=is_adjusted,
        weight_scale=get_weight_scale(dataset.mean_weight),
    )
    return AnalysisContext(
        settings=settings,
        words=words,
        dataset=dataset,
        experiment=experiment,
        samples=Samples(sample, large_sample, settings.level),
        fit=fit,
        training=_build_training(dataset, training, settings) if training else None,
        prices=Prices(roles.value or 1.0, tuple(costs), tuple(outcome_costs)),
    )


def _has_varying_odds(sample: Sample, treatment_index: int) -> bool:
    odds = sample.scored.get_full_view(treatment_index).odds
    return bool(np.ptp(odds) > 1e-3 * odds.max())


def _compute_se_inflation(
    sample: Sample, treatment_index: int, groups: Sequence[Group], is_binary: bool
) -> float:
    view, row_counts = (
        sample.scored.get_full_view(treatment_index),
        np.array([group.row_count for group in groups], float),
    )
    values = None if is_binary and view.weights is None else view.outcome
    nonzero_fractions = np.array([group.nonzero_count for group in groups]) / row_counts
    return compute_se_inflation(
        view.treated_mask.astype(np.intp), values, view.weights, row_counts, nonzero_fractions
    )


def _resolve_costs(
    prices: Sequence[TreatmentPrice],
    names: Mapping[str, str],
    option: str,
    default: float | None = None,
) -> list[float | str]:
    """Return each treatment's cost. Without a `default`, `option` must cover all or none."""
    costs = get_one_per_treatment(prices, names, option, shared=True)
    if prices and default is None and None in costs:
        missing_name = list(names.values())[costs.index(None)]
        raise InputError(f"{option} is not given for {missing_name!r}. Set it, even if it is 0.")
    return [cost or 0.0 for cost in costs]


def _build_group(dataset: Dataset, key: str) -> Group:
    profile, name = dataset.profile, dataset.group_names[key]
    label = labels.get_treatment_label(key, name, is_only=len(dataset.group_names) == 2)
    if key == next(iter(dataset.group_names)):
        label = labels.get_control_label(key, name)
    weight_sum = dataset.arm_weight_sums[list(dataset.group_names).index(key)]
    mean = profile.outcome_sums[key] / profile.weight_sums[key]
    return Group(
        name,
        label,
        profile.row_counts[key],
        weight_sum,
        profile.nonzero_counts[key],
        mean,
        profile.dropped_counts[key],
    )


def _build_training(
    dataset: Dataset, training: TrainingSample, settings: Settings
) -> TrainingSummary:
    overlap = None
    if not settings.fit:  # a baseline is never trained on the evaluated rows
        ratio = training.row_count / dataset.profile.row_counts.total()
        overlap = count_shared_rows(dataset.profile.fingerprints, training.fingerprints, ratio)
    return TrainingSummary(training.features, training.effects, overlap)


def _wrap_estimators(
    estimators: Mapping[str, Any], dataset: Dataset, sign: int
) -> list[UserEstimator]:
    """Return the user's `estimators` as nuisance models. Raise `UsageError` if one cannot apply."""
    wrapped = []
    for option, estimator in estimators.items():
        model = UserEstimator(option, estimator)
        if not dataset.batcher.features:
            raise UsageError(f"{option}= needs features to learn from, got none. Pass features=.")
        if not model.is_propensity:
            model = replace(model, outcome_mean=dataset.batcher.outcome_mean, sign=sign)
            if model.is_classifier and not dataset.profile.is_binary:
                raise UsageError(
                    f"outcome_model= is a classifier ({model.name}), but {dataset.roles.outcome!r} "
                    "is numeric. Pass a regressor."
                )
        elif dataset.batcher.known_propensities:
            raise UsageError("propensity_model= and propensity= are both set. Omit one of them.")
        elif not model.is_classifier:
            raise UsageError(
                f"propensity_model= must have predict_proba, got {model.name}. Pass a classifier."
            )
        wrapped.append(model)
    return wrapped
