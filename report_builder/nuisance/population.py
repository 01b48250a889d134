"""The interface to all rows, which need not fit in memory, and the weights of their samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np

from ..aggregation.plan import Aggregator
from ..arrays import Floats, apply_weights
from ..runtime.threads import open_thread_pool
from .batch import Batch
from .nuisance_models import NuisanceModels
from .scored_batch import ScoredBatch

CHUNK_ROW_COUNT = 131_072


class Population(Protocol):
    def aggregate(
        self, nuisance_models: NuisanceModels, aggregators: Sequence[Aggregator]
    ) -> list[Any]:
        """Return the result of each of `aggregators` over all rows, in one pass."""

    def draw_sample(self, row_count: int) -> Batch:
        """Return about `row_count` rows, sampled at random within each arm."""


def aggregate_batch(
    batch: Batch, nuisance_models: NuisanceModels, aggregators: Sequence[Aggregator]
) -> list[Any]:
    scored = ScoredBatch(batch, nuisance_models)
    return [aggregator(scored) for aggregator in aggregators]


def merge_aggregates(left: list[Any], right: list[Any]) -> list[Any]:
    return [
        left_aggregate + right_aggregate
        for left_aggregate, right_aggregate in zip(left, right, strict=True)
    ]


@dataclass(frozen=True)
class InMemoryPopulation:
    """A population that is one batch in memory, aggregated in parallel chunks."""

    batch: Batch

    def aggregate(
        self, nuisance_models: NuisanceModels, aggregators: Sequence[Aggregator]
    ) -> list[Any]:
        if len(self.batch) <= CHUNK_ROW_COUNT:
            return aggregate_batch(self.batch, nuisance_models, aggregators)
        starts = range(0, len(self.batch), CHUNK_ROW_COUNT)
        chunks = (self.batch[start : start + CHUNK_ROW_COUNT] for start in starts)
        with open_thread_pool() as executor:
            return reduce(
                merge_aggregates,
                executor.map(
                    lambda chunk: aggregate_batch(chunk, nuisance_models, aggregators), chunks
                ),
            )

    def draw_sample(self, row_count: int) -> Batch:
        return self.batch


def compute_sample_weights(sample: Batch, nuisance_models: NuisanceModels) -> Floats:
    """Return the number of population rows that each row of `sample` represents."""
    arm_weights = np.array(nuisance_models.arm_sizes) / np.bincount(sample.arm, sample.weights)
    return np.asarray(apply_weights(arm_weights[sample.arm], sample.weights))


def compute_sampling_odds_ratios(sample: Batch, nuisance_models: NuisanceModels) -> Floats:
    """Return each treatment's odds in `sample` divided by its odds in the population."""
    sizes = np.bincount(sample.arm, sample.weights, len(nuisance_models.arm_sizes))
    rates = np.where(sizes, sizes, 1) / np.array(nuisance_models.arm_sizes)
    return np.asarray(rates[1:] / rates[0])
