"""Conversion of chunks to batches: arm indices, signed outcomes and encoded features."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Hashes, Ints, RandomDraws, hash_splitmix64
from ..inference.moments import MAX_CLUSTER_COUNT, ClusterIndex
from ..io.table import Chunk
from ..nuisance.batch import Batch
from ..results.regions import Feature
from .complete_rows import filter_complete_rows
from .encoding import encode_features
from .fingerprints import Sketch, hash_categories
from .roles import Roles

MAX_CLUSTER_BUCKETS = 6_400  # summed over all treatments


@dataclass(frozen=True)
class Clustering:
    """A map from clusters to the `count` units whose sums give standard errors.

    With too many clusters, `cluster_hashes` is None and clusters are hashed into buckets.
    """

    cluster_hashes: Hashes | None
    count: int

    @staticmethod
    def plan(clusters: Sketch, treatment_count: int) -> Clustering:
        max_units = max(512, MAX_CLUSTER_COUNT // treatment_count)
        if len(clusters.hashes) <= max_units:
            return Clustering(clusters.hashes, len(clusters.hashes))
        # Buckets of many clusters each are balanced in size, so fewer of them suffice.
        bucket_count = min(
            max_units, MAX_CLUSTER_COUNT // 2, MAX_CLUSTER_BUCKETS // treatment_count
        )
        is_balanced = len(clusters.hashes) >= 8 * bucket_count
        return Clustering(None, bucket_count if is_balanced else max_units)

    def assign_units(self, hashes: Hashes, seed: int) -> tuple[ClusterIndex, RandomDraws]:
        """Return each row's unit and random draw, from the `hashes` of the rows' clusters."""
        if self.cluster_hashes is None:
            return ClusterIndex.from_codes(hashes, self.count), RandomDraws(
                hash_splitmix64(hashes, seed)
            )
        index = np.searchsorted(self.cluster_hashes, hashes)
        return ClusterIndex(index, self.count), RandomDraws.assign_round_robin(
            hash_splitmix64(self.cluster_hashes, seed)
        )[index]


@dataclass(frozen=True)
class Replacement:
    """Values that replace those of an outcome `column` at the ascending row `positions`."""

    column: str
    positions: Ints
    values: Floats


@dataclass(frozen=True)
class Batcher:
    """A callable that converts a chunk to a batch. It holds no rows, so workers can receive it."""

    roles: Roles
    group_keys: tuple[str, ...]  # of the groups, control first
    sign: int
    outcome_mean: float
    seed: int
    features: tuple[Feature, ...]
    known_propensities: tuple[
        str | float, ...
    ]  # each treatment's propensity: a column or a constant
    clustering: Clustering | None
    has_holdout: bool
    unassigned_dates: tuple[Feature, ...]
    constant_scores: Mapping[str, tuple[float, float]]  # column -> (constant, tolerance)
    score_limits: Mapping[str, float]  # column -> the magnitude that replaces extreme scores
    mean_weight: float | None  # None if all weights are equal
    breakdowns: tuple[Feature, ...]
    replacements: tuple[Replacement, ...] = ()

    def apply_replacements(self, batch: Batch) -> Batch:
        for replacement in self.replacements:
            rows = np.flatnonzero(np.isin(batch.positions, replacement.positions))
            values = replacement.values[replacement.positions.searchsorted(batch.positions[rows])]
            if replacement.column == self.roles.outcome:
                batch = replace(batch, outcome=batch.outcome.copy())
                batch.outcome[rows] = self.sign * (values - self.outcome_mean)
            if (column := replacement.column) in batch.numbers:
                batch = replace(
                    batch, numbers=batch.numbers | {column: batch.numbers[column].copy()}
                )
                batch.numbers[column][rows] = values
        return batch

    def __call__(self, chunk: Chunk, with_features: bool = True) -> Batch:
        """Return the complete rows of `chunk`."""
        rows = filter_complete_rows(chunk, self.roles)
        chunk, positions, arm = rows.chunk, rows.positions, rows.get_arms(self.group_keys)
        if self.clustering and self.roles.cluster:
            cluster_hashes = hash_categories(chunk.labels[self.roles.cluster])
            units, draws = self.clustering.assign_units(cluster_hashes, self.seed)
        else:
            # A separate seed makes a row's fold independent of its sampling priority.
            units, draws = None, RandomDraws(hash_splitmix64(positions, ~self.seed))
        numbers = {
            column: chunk.numbers[column].astype(float, copy=False)
            for column in self.roles.get_required_columns()
        }
        for column, (constant, tolerance) in self.constant_scores.items():
            values = numbers[column]
            numbers[column] = np.where(np.abs(values - constant) <= tolerance, constant, values)
        for column, limit in self.score_limits.items():
            numbers[column] = numbers[column].clip(-limit, limit)
        propensities = [
            numbers[source] if isinstance(source, str) else np.broadcast_to(source, len(arm))
            for source in self.known_propensities
        ]
        if self.sign < 0:
            numbers |= {column: -numbers[column] for column in self.roles.score_columns}
        features = self.features if with_features else ()
        dates, weight = self.unassigned_dates, self.roles.weight
        batch = Batch(
            positions=positions,
            arm=arm,
            outcome=rows.outcome - self.outcome_mean
            if self.sign > 0
            else self.outcome_mean - rows.outcome,
            draws=draws,
            clusters=units,
            numbers=numbers,
            known_propensities=propensities or None,
            features=encode_features(chunk, features) if features else None,
            evaluation_mask=draws.get_holdout_mask() if self.has_holdout else None,
            unassigned_dates=encode_features(chunk, dates) if dates else None,
            weights=numbers[weight] / self.mean_weight if weight and self.mean_weight else None,
            breakdowns=encode_features(chunk, self.breakdowns) if self.breakdowns else None,
        )
        return self.apply_replacements(batch)
