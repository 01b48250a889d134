"""A batch of validated rows, as the estimators receive it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import (
    Floats,
    Ints,
    Mask,
    RandomDraws,
    RowIndex,
    apply_weights,
    hash_splitmix64,
    take_optional,
)
from ..inference.moments import ClusterIndex
from .features import Features, take_rows

MIN_CLUSTER_KAPPA = 0.9
"""Assignment counts as cluster-level if Cohen's kappa of the arms within clusters reaches this."""
MAX_CAPPED_WEIGHT_FRACTION = 0.03
"""The fraction of the total weight that capping may remove when rows are subsampled by weight."""


@dataclass(frozen=True)
class Batch:
    """A batch of rows. Outcomes and scores are signed so that higher is better.

    Arm 0 is control, and arm t + 1 is treatment t.
    """

    positions: Ints
    arm: Ints
    outcome: Floats  # minus the overall mean, so that sums of squares keep their precision
    draws: RandomDraws  # shared by the rows of a cluster
    clusters: ClusterIndex | None
    numbers: dict[str, Floats]  # predicted effects, rival scores and propensities, by column
    known_propensities: list[Floats] | None  # each treatment's declared propensity
    features: Features | None
    evaluation_mask: Mask | None  # the rows on which the model is evaluated; None for all
    unassigned_dates: Features | None = None  # dates that no option names
    predictions: Floats | None = None  # the nuisance models' predictions, if precomputed
    weights: Floats | None = None  # sampling weights, whose mean over all rows is 1
    breakdowns: Features | None = None  # the columns of --by

    def __len__(self) -> int:
        return len(self.arm)

    def __getitem__(self, rows: RowIndex) -> Batch:
        return Batch(
            self.positions[rows],
            self.arm[rows],
            self.outcome[rows],
            self.draws[rows],
            self.take_clusters(rows),
            {column: values[rows] for column, values in self.numbers.items()},
            self.known_propensities and [values[rows] for values in self.known_propensities],
            None if self.features is None else self.features[rows],
            None if self.evaluation_mask is None else self.evaluation_mask[rows],
            None if self.unassigned_dates is None else self.unassigned_dates[rows],
            None if self.predictions is None else take_rows(self.predictions, rows),
            take_optional(self.weights, rows),
            None if self.breakdowns is None else self.breakdowns[rows],
        )

    @staticmethod
    def concat(batches: Sequence[Batch]) -> Batch:
        first = batches[0]
        features = [batch.features for batch in batches if batch.features is not None]
        dates = [batch.unassigned_dates for batch in batches if batch.unassigned_dates is not None]
        cluster_indices = [batch.clusters.index for batch in batches if batch.clusters]
        masks = [batch.evaluation_mask for batch in batches if batch.evaluation_mask is not None]
        propensities = [batch.known_propensities for batch in batches if batch.known_propensities]
        weights = [batch.weights for batch in batches if batch.weights is not None]
        breakdowns = [batch.breakdowns for batch in batches if batch.breakdowns is not None]
        return Batch(
            np.hstack([batch.positions for batch in batches]),
            np.hstack([batch.arm for batch in batches]),
            np.hstack([batch.outcome for batch in batches]),
            RandomDraws(np.hstack([batch.draws.hashes for batch in batches])),
            first.clusters and ClusterIndex(np.hstack(cluster_indices), first.clusters.count),
            {name: np.hstack([batch.numbers[name] for batch in batches]) for name in first.numbers},
            list(np.hstack(propensities)) if propensities else None,
            Features.concat(features) if features else None,
            np.hstack(masks) if masks else None,
            Features.concat(dates) if dates else None,
            weights=np.hstack(weights) if weights else None,
            breakdowns=Features.concat(breakdowns) if breakdowns else None,
        )

    def draw_uniforms(self) -> Floats:
        """Return a uniform draw for each row, independent even within a cluster."""
        return RandomDraws(hash_splitmix64(self.positions, 0)).get_uniforms()

    def take_clusters(self, rows: RowIndex) -> ClusterIndex | None:
        return self.clusters and ClusterIndex(self.clusters.index[rows], self.clusters.count)

    def find_independent_rows(self) -> Mask | None:
        """Return the mask of a subsample of independently assigned rows; None if all rows are.

        A test of the assignment must count a cluster-randomized cluster once. Rows that were
        sampled by outcome appear confounded until they are subsampled to equal weights.
        """
        if not self.clusters and self.weights is None:
            return None
        uniforms = self.draw_uniforms()
        if self.clusters:
            # With exponential keys, each cluster's first row is drawn in proportion to its weight.
            order = np.argsort(-np.log1p(-uniforms) / apply_weights(1.0, self.weights))
            _, first, cluster = np.unique(
                self.draws.hashes[order], return_index=True, return_inverse=True
            )
            if compute_cohen_kappa(cluster, self.arm[order]) >= MIN_CLUSTER_KAPPA:
                mask = np.zeros(len(self), bool)
                mask[order[first]] = True
                return mask
        if self.weights is None:
            return None
        arms = range(int(self.arm.max()) + 1)
        weight_caps = np.array([_find_weight_cap(self.weights[self.arm == arm]) for arm in arms])
        return np.asarray(uniforms * weight_caps.take(self.arm) < self.weights)

    def select_independent_rows(self, independent_mask: Mask | None) -> Batch:
        """Return the rows of `independent_mask`, which need no weights."""
        return (
            self
            if independent_mask is None
            else replace(self[np.flatnonzero(independent_mask)], weights=None)
        )


def _find_weight_cap(weights: Floats) -> float:
    """Return the lowest cap that removes at most `MAX_CAPPED_WEIGHT_FRACTION` of `weights`."""
    descending = -np.sort(-weights)
    excess = descending.cumsum() - descending * np.arange(1, len(descending) + 1)
    return float(descending[excess <= MAX_CAPPED_WEIGHT_FRACTION * descending.sum()][-1])


def compute_cohen_kappa(cluster: Ints, arm: Ints) -> float:
    """Return Cohen's kappa of the arms of two rows of a cluster: 0 by chance, 1 if always equal."""
    order = np.argsort(cluster, kind="stable")
    cluster, arm = cluster[order], arm[order]
    is_repeat = cluster[1:] == cluster[:-1]
    expected_agreement = float(np.square(np.bincount(arm) / len(arm)).sum())
    if not is_repeat.any() or expected_agreement == 1:
        return 0.0
    return (float((arm[1:] == arm[:-1])[is_repeat].mean()) - expected_agreement) / (
        1 - expected_agreement
    )
