"""The effect model of --fit, trained on one half of the rows and evaluated on the other."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import MIN_ROW_COUNT, Floats, Ints, apply_weights, take_optional
from ..data.dataset import Dataset
from ..data.encoding import encode_features
from ..data.roles import build_column_request
from ..errors import InputError
from ..io.execution import Job, LocalReader
from ..io.factory import open_table
from ..io.parsing.inference import ColumnType
from ..io.table import Chunk, Table
from ..nuisance.batch import Batch
from ..nuisance.features import FeatureScaler
from ..nuisance.fitting import fit_nuisance_models
from ..nuisance.nuisance_models import NuisanceModels
from ..nuisance.population import InMemoryPopulation
from ..nuisance.scored_batch import ScoredBatch
from ..nuisance.views import TreatmentControlView
from ..reporting.messages.baseline import BaselineTrainingSummary
from ..results.regions import Feature
from ..runtime.progress import NullProgress
from ..runtime.threads import limit_blas_threads
from .meta_learners import FOLD_COUNT, Ensemble, fit_ensemble

MIN_TRAINING_ROWS = 25
MIN_CLUSTERS_PER_HALF = 2


@dataclass(frozen=True)
class Baseline:
    """A fitted effect model. It holds no rows, and can be pickled."""

    control: str
    treatments: tuple[str, ...]
    columns: tuple[str, ...]  # the output columns of `predict`, by treatment
    features: tuple[Feature, ...] = field(repr=False)
    scaling: FeatureScaler = field(repr=False)
    ensembles: tuple[Ensemble, ...] = field(repr=False)  # by treatment
    outcome_scale: float = field(repr=False)  # converts predictions to the outcome's unit and sign

    def predict(self, data: Any, **dialect: str) -> pd.DataFrame:
        """Predict each row's effects, treated minus control, in one column for each treatment.

        `data` is a path or a frame with the features. A pandas frame's index is kept. A text file
        may need `encoding`, `separator` or `decimal`.
        """
        expected = [feature.name for feature in self.features]
        table = open_table(data, expected_columns=expected, default_dialect=None, **dialect)
        index = data.index if isinstance(data, pd.DataFrame) else None
        return pd.DataFrame(self.predict_table(table).T, index, list(self.columns))

    def predict_table(self, table: Table) -> Floats:
        """Return the effects for `table`, with the shape (treatments, rows)."""
        model = self.resolve_features(table)
        reader = LocalReader(
            table, build_column_request(model.required_columns), NullProgress(), use_cache=False
        )
        with limit_blas_threads():
            chunks = reader.run(Job(lambda chunk: [model.predict_chunk(chunk)], list.__add__))
        return np.hstack(chunks) if chunks else np.empty((len(self.ensembles), 0))

    def resolve_features(self, table: Table) -> Baseline:
        """Return a copy whose feature names are the matching column names of `table`."""
        features = (
            replace(feature, name=table.resolve_column(feature.name, "--features"))
            for feature in self.features
        )
        return replace(self, features=tuple(features))

    @property
    def required_columns(self) -> list[tuple[str, ColumnType]]:
        return [(feature.name, feature.kind) for feature in self.features]

    def predict_chunk(self, chunk: Chunk) -> Floats:
        design = self.scaling.transform(encode_features(chunk, self.features))
        # Sum in float64 and round to float32, so that equal rows tie at any position in a chunk.
        design = replace(design, dense=design.dense.astype(float))
        effects = np.array([ensemble.predict(design) for ensemble in self.ensembles], np.float32)
        return np.asarray(effects.astype(float) * self.outcome_scale)


def fit_baseline(
    dataset: Dataset, columns: tuple[str, ...], seed: int
) -> tuple[Baseline, BaselineTrainingSummary]:
    """Return the fitted model, whose output has `columns`, and a summary of its training."""
    _validate_split(dataset)
    train, outcome_std = _build_training_batch(dataset)
    assert train.features is not None
    row_counts, sizes = np.bincount(train.arm), np.bincount(train.arm, train.weights)
    means = np.bincount(train.arm, apply_weights(train.outcome, train.weights)) / sizes
    constant = NuisanceModels.from_arm_statistics(
        tuple(row_counts.tolist()), tuple(sizes.tolist()), tuple(means)
    )
    fit = fit_nuisance_models(train, constant, InMemoryPopulation(train), seed)
    scaling, scored = fit.nuisance_models.scaling, ScoredBatch(fit.sample, fit.nuisance_models)
    assert scaling is not None
    pairs = (
        _select_training_rows(scored, treatment) for treatment in range(scored.treatment_count)
    )
    ensembles = tuple(fit_ensemble(pair, scored.design[pair.rows], seed) for pair in pairs)
    control, *treatments = dataset.group_names.values()
    features, outcome_scale = train.features.columns, dataset.batcher.sign * outcome_std
    baseline = Baseline(
        control, tuple(treatments), columns, features, scaling, ensembles, outcome_scale
    )
    return baseline, BaselineTrainingSummary(
        row_count=sum(dataset.arm_row_counts),
        training_row_count=len(train),
        is_sampled=len(dataset.samples[0]) < sum(dataset.arm_row_counts),
        cluster=dataset.roles.cluster,
        fold_count=FOLD_COUNT,
        learners={name: model.weights for name, model in zip(treatments, ensembles, strict=True)},
    )


def _select_training_rows(scored: ScoredBatch, treatment: int) -> TreatmentControlView:
    """Return the overlap region or, if it is too small to evaluate the model on, all rows."""
    pair = scored.get_overlap_view(treatment)
    has_enough_rows = np.bincount(pair.treated_mask, minlength=2).min() >= MIN_ROW_COUNT
    return pair if has_enough_rows else scored.get_full_view(treatment)


def _validate_split(dataset: Dataset) -> None:
    """Raise InputError unless each arm has enough rows and clusters in both halves."""
    sample = dataset.samples[0]
    is_held_out = sample.draws.get_holdout_mask()
    hint = "Pass more data, or pass an external model's predictions with --effect."
    for arm, name in enumerate(dataset.group_names.values()):
        train, test = (
            np.flatnonzero((sample.arm == arm) & mask) for mask in (~is_held_out, is_held_out)
        )
        if sample.clusters:
            counts = [len(np.unique(sample.clusters.index[rows])) for rows in (train, test)]
            if min(counts) < MIN_CLUSTERS_PER_HALF:
                raise InputError(
                    f"--fit splits the clusters of {name!r} into {counts[0]} for training and "
                    f"{counts[1]} for evaluation, and needs {MIN_CLUSTERS_PER_HALF} of each. {hint}"
                )
        if len(train) < MIN_TRAINING_ROWS or len(test) < MIN_ROW_COUNT:
            if len(train) + len(test) < dataset.arm_row_counts[arm]:
                hint = "The sample shrinks as features are added: list fewer in --features."
            raise InputError(
                f"--fit has {len(train)} training rows and {len(test)} evaluation rows of "
                f"{name!r}, and needs at least {MIN_TRAINING_ROWS} and {MIN_ROW_COUNT}. {hint}"
            )


def _build_training_batch(dataset: Dataset) -> tuple[Batch, float]:
    """Return the sample's training half with standardized outcomes, and the outcome's std."""
    sample = dataset.samples[0]
    assert sample.features is not None
    rows = np.flatnonzero(~sample.draws.get_holdout_mask())
    # The sample's outcome is centred on the mean of all rows, held-out ones included. Subtracting
    # one training row cancels that mean, and rounding to float32 removes its rounding error.
    outcome = (sample.outcome[rows] - sample.outcome[rows[0]]).astype(np.float32).astype(float)
    if not (outcome_std := float(outcome.std())):
        raise InputError(
            f"The outcome {dataset.roles.outcome!r} is constant in all {len(rows):,} training rows "
            "of --fit. Pass more data, or an outcome that is less rare."
        )
    train = Batch(
        positions=sample.positions[rows],
        arm=sample.arm[rows],
        outcome=(outcome - outcome.mean()) / outcome_std,
        draws=sample.draws[rows],
        clusters=sample.take_clusters(rows),
        numbers={},
        known_propensities=_compute_sample_propensities(dataset, rows),
        features=sample.features[rows],
        evaluation_mask=None,
        weights=take_optional(sample.weights, rows),
    )
    return train, outcome_std


def _compute_sample_propensities(dataset: Dataset, rows: Ints) -> list[Floats] | None:
    """Return the declared propensities of `rows`, corrected for each arm's sampling rate."""
    sample = dataset.samples[0]
    if not sample.known_propensities:
        return None
    treated = np.array([propensity[rows] for propensity in sample.known_propensities])
    propensities = np.vstack([1 - treated.sum(axis=0), treated])
    propensities *= (np.bincount(sample.arm) / dataset.arm_row_counts)[:, None]
    return list(propensities[1:] / propensities.sum(axis=0))
